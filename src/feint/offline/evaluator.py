"""Evaluate policies on a log of any size, here or on a cluster.

A small log is held whole. A large one is read twice. The first pass draws a sample, on which the
checks run and each policy's estimator is settled. The second adds up every row, chunk by chunk.
The parts of a log are read independently and merged in order, so where they run changes nothing.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from feint.api import Bandit
from feint.bandit.driver import Progress
from feint.bandit.lift import Lift, LiftAccumulator
from feint.formats import Batch, Log
from feint.formats.holdout import holdout_sums
from feint.formats.joining import joined
from feint.formats.ordering import InOrder
from feint.formats.table import sorted_actions
from feint.offline.bandits import Replay
from feint.offline.census import Budget, Census, census_of, chunks
from feint.offline.continuous import Densities, checked_bandwidth, densities_of
from feint.offline.estimator import BySlot, PolicyEstimator
from feint.offline.judgement import Judgement, Setting, judgement
from feint.offline.pages import page_starts
from feint.offline.policies import Builtin, choices_of
from feint.offline.predictions import Predictor
from feint.offline.propensities import ProbabilityModel, estimated_probabilities
from feint.offline.rows import Layout, Rows
from feint.offline.tally import Tally
from feint.offline.unseen import first_unseen_row
from feint.offline.usable import left_out_notes, usable
from feint.simulation.executors import Workers

BUDGET = Budget()
_ESTIMATED = (
    "The probabilities are estimated from the context, not logged. The result holds only if the "
    "context has everything that the logger looked at, and the interval leaves out the error of "
    "that estimate."
)
_PAGES = "Values are for a whole page: the sum of its slots' rewards."
_SLATES = "Values are for a whole slate, whose reward is taken to be a sum of its slots' effects."


class Options(NamedTuple):
    """As `evaluate` describes them."""

    estimator: str = "auto"
    estimate_probabilities: bool = False
    reward_range: tuple[float, float] | None = None
    full_support: bool = False
    bandwidth: float | None = None


class _SecondPass(NamedTuple):
    """All that a worker needs besides its part of the log and the policies."""

    layout: Layout
    budget: Budget
    probabilities: ProbabilityModel | None
    bandwidth: float | None


class Evaluator:
    """`rows` are all the log's usable rows, or a sample of them. `dense` is as in `Budget`."""

    def __init__(
        self, log: Log, options: Options, pool: Workers, dense: bool, notes: Sequence[str] = ()
    ) -> None:
        self._options, self._pool, self._budget = options, pool, BUDGET._replace(dense=dense)
        start, self.is_whole = _start_of(log, self._budget)
        self._log, self._model, layout = log, None, None
        if self.is_whole:
            whole, left_out = joined(start), Counter[str]()
            self._log, batch = Log([whole], log.name), usable(whole, left_out)
            total, self._has_holdout = (
                len(batch),
                whole.held_out is not None and bool(whole.held_out.any()),
            )
            sample: Batch | None = batch
        else:
            pages = self._budget.sample * len(page_starts(start[0])) // self._budget.size(start[0])
            del start
            census = self._census(max(pages, 100))
            sample, total, left_out = census.sample, census.rows, census.left_out
            self._has_holdout = census.has_holdout
            layout = sorted_actions(census.actions), sorted_actions(census.offered - census.actions)
        self.notes = [*notes, *left_out_notes(left_out, total)]
        if sample is None or total < 2:
            raise ValueError(
                f"{log.name} has {'one usable row' if total else 'no usable rows'}, but an "
                "interval needs at least two. Log more randomised decisions. "
                + " ".join(self.notes)
            )
        if options.estimate_probabilities:
            self._model = None if self.is_whole else ProbabilityModel.of_sample(sample)
            sample = replace(
                sample, probabilities=estimated_probabilities(sample), distributions=None
            )
            self.notes.append(_ESTIMATED)
        self.rows = Rows(sample, Layout.of(sample, total, layout))
        self.notes += [_SLATES if sample.slate else _PAGES] * (self.rows.batch.slots is not None)
        self._bandwidth = checked_bandwidth(options.bandwidth, self.rows)
        self._judge = PolicyEstimator(self.rows, options.estimator, options.full_support)

    def _census(self, pages: int) -> Census:
        census = Census(pages)
        jobs = (
            (part, number, self._budget, pages, census.largest_key)
            for number, part in enumerate(self._log.parts)
        )
        for found in self._pool.in_order(census_of, jobs):
            census.merge(found)
        return census

    @cached_property
    def holdout(self) -> Lift | None:
        if not self._has_holdout:
            return None
        sums = (
            self._pool.in_order(holdout_sums, zip(self._log.parts))
            if not self.is_whole
            else [holdout_sums(self._log)]
        )
        return reduce(LiftAccumulator.merge, sums).lift()

    def for_policy(self, policy: Any) -> "Evaluator":
        """The rows that `policy` may be judged on: for a trained bandit, those new to it."""
        if not isinstance(policy, Bandit) or not policy.rounds:
            return self
        batches = self._log if self.is_whole else chunks(self._log, self._budget)
        batches = map(self._with_probabilities, batches)
        first, rows = first_unseen_row(batches, policy.provenance, policy.range)
        if first == 0:
            return self
        if first > rows - 2:
            raise ValueError(
                f"The bandit has learned from the rows of {self._log.name}, and would look better "
                "on them than it is. Evaluate it on rows that it has not learned from, or pass an "
                "untrained Bandit, which learns from earlier rows and is judged on later ones."
            )
        log, note = (
            self._log,
            f"Left out the first {first:,} rows: the bandit learned from that part.",
        )
        rest = Log(lambda: _after(log, first), log.name)
        return Evaluator(rest, self._options, self._pool, self._budget.dense, [note])

    def _with_probabilities(self, batch: Batch) -> Batch:
        if self._options.estimate_probabilities:
            estimate = self._model or estimated_probabilities
            return replace(batch, probabilities=estimate(batch))
        return batch

    def __call__(
        self, policies: Sequence[Any], progress: Progress | None = None
    ) -> list[Judgement]:
        """`Builtin.LOGGED` may be among the `policies`."""
        plans, tallies, notes = [], [], []
        for policy in policies:
            player = _player(policy, progress if self.is_whole else None)
            by_slot = _choices(self.rows, player, self._bandwidth)
            plan, own = self._judge.planned(by_slot)
            plans.append(plan)
            tallies.append(own)
            notes.append([n for each in by_slot if isinstance(each, Densities) for n in each.notes])
        if not self.is_whole:
            with threadpool_limits(1):  # as on a cluster, so that sums round alike
                tallies = self._second_pass(policies, [plan.predictor for plan in plans], progress)
        estimated, limits = self._options.estimate_probabilities, self._options.reward_range
        contradiction = None if estimated else self._judge.contradiction
        setting = Setting(
            self.rows.layout.scale,
            limits,
            contradiction,
            estimated,
            self.rows.batch.slate,
            self.notes,
        )
        return [
            judgement(
                plan,
                own,
                setting._replace(contradiction=None) if policy is Builtin.LOGGED else setting,
                said,
            )
            for policy, plan, own, said in zip(policies, plans, tallies, notes, strict=True)
        ]

    def _second_pass(
        self, policies: Sequence[Any], predictors: list[Predictor | None], progress: Progress | None
    ) -> list[list[Tally]]:
        common = _SecondPass(self.rows.layout, self._budget, self._model, self._bandwidth)
        frozen = [at for at, each in enumerate(policies) if not _learns(each)]
        tasks = [
            (each, own and own.without_rows())
            for each, own in zip(policies, predictors, strict=True)
        ]
        tallies: dict[int, list[Tally]] = {at: [] for at in frozen}
        parts = self._log.parts if frozen else []
        jobs = ((part, common, [tasks[at] for at in frozen]) for part in parts)
        for done, found in enumerate(self._pool.in_order(_tallies_of, jobs), 1):
            tallies = {
                at: _merged(tallies[at], more) for at, more in zip(frozen, found, strict=True)
            }
            if progress:
                progress(done, len(parts))
        # A bandit that learns needs the rows one after another, in the order of their decisions.
        for at in set(range(len(policies))) - set(frozen):
            if self.rows.was_reordered and self.rows.batch.slots is None:
                with InOrder(self._log) as ordered:
                    (tallies[at],) = _tallies_of(ordered, common, [tasks[at]])
            else:
                (tallies[at],) = _tallies_of(self._log, common, [tasks[at]])
        return [tallies[at] for at in range(len(policies))]


def _start_of(log: Log, budget: Budget) -> tuple[list[Batch], bool]:
    """The batches that fit in memory, and whether they are all."""
    start: list[Batch] = []
    size = 0
    for batch in log:
        size += budget.size(batch)
        if start and size > budget.whole:
            return start, False
        start.append(batch)
    if not start:
        raise ValueError(f"{log.name} has no rows, so there is nothing to evaluate a policy on.")
    return start, True


def _after(log: Log, skipped: int) -> Iterator[Batch]:
    for batch in log:
        if skipped < len(batch):
            yield batch.take(np.arange(skipped, len(batch))) if skipped else batch
        skipped = max(skipped - len(batch), 0)


def _learns(policy: Any) -> bool:
    return isinstance(policy, Bandit) and not policy.rounds


def _player(policy: Any, progress: Progress | None = None) -> Any:
    return Replay(policy, progress) if isinstance(policy, Bandit) else policy


def _choices(rows: Rows, player: Any, bandwidth: float | None) -> BySlot:
    if player is Builtin.LOGGED:
        return []
    if isinstance(player, Replay):
        return player.choices(rows)
    if rows.batch.interval:
        return [densities_of(slot, player, bandwidth) for slot in rows.by_slot]
    return choices_of(rows, player)


def _tallies_of(
    part: Iterable[Batch], common: _SecondPass, tasks: list[tuple[Any, Predictor | None]]
) -> list[list[Tally]]:
    """By policy and slot."""
    players = [_player(policy) for policy, _ in tasks]
    tallies: list[list[Tally]] = [[] for _ in tasks]
    for chunk in chunks(part, common.budget):
        if not len(batch := usable(chunk, Counter())):
            continue
        if common.probabilities:
            batch = replace(batch, probabilities=common.probabilities(batch), distributions=None)
        rows = Rows(batch, common.layout, in_order=any(_learns(policy) for policy, _ in tasks))
        judge = PolicyEstimator(rows)
        for at, (player, (_, predictor)) in enumerate(zip(players, tasks, strict=True)):
            more = judge.tallies(_choices(rows, player, common.bandwidth), predictor)
            tallies[at] = _merged(tallies[at], more)
    return tallies


def _merged(tallies: list[Tally], more: list[Tally]) -> list[Tally]:
    return [one.merged(other) for one, other in zip_longest(tallies, more, fillvalue=Tally())]

"""What a bandit would choose in each row of a log. The caller's bandit is never changed."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from feint.api import Bandit
from feint.bandit import Action, Actions
from feint.bandit.decision import in_slot
from feint.bandit.driver import Progress
from feint.features import read_rows
from feint.formats import Log, Offer
from feint.formats.batch import not_offered
from feint.formats.table import Floats, Integers, columns_of
from feint.offline.choices import Choices
from feint.offline.contexts import each_context, sliced
from feint.offline.continuous import Densities, logged_actions
from feint.offline.pages import page_starts
from feint.offline.reward_model import LARGEST_BLOCK
from feint.offline.rows import Rows

_FEWEST_ROWS = 4
_GROWTH = 0.05  # An untrained bandit learns again when it has met this share more rows.


class Replay:
    """A trained bandit stays as it is. An untrained one learns each block after choosing in it."""

    def __init__(self, bandit: Bandit, progress: Progress | None = None) -> None:
        self._bandit: Any = deepcopy(bandit)
        self._actions: list[Action] = bandit.range.names if bandit.range else bandit.actions
        self._learns, self._progress = not bandit.rounds, progress
        self._met, self._span = 0, bandit.range
        self._bandit.configure(costs=bandit.costs, budget=bandit.budget)  # Without its hold-out.

    def choices(self, rows: Rows) -> list[Any]:
        """By slot. Later calls go on from what this one taught."""
        self._bandit.expect_columns(columns_of(rows.batch.contexts))
        if rows.batch.interval or (self._span and not self._span.step):
            return [self._densities(rows)]
        default = self._default_actions(rows)
        parts = [
            self._in_run(rows, run, actions)
            for block in self._blocks(rows)
            for run, actions in _runs_of_one_offer(rows, block, default)
        ]
        chances, columns, sizes = map(np.concatenate, zip(*parts, strict=True))
        shape = len(rows), len(rows.actions)
        table = csr_array((chances, columns, np.r_[0, sizes.cumsum()]), shape=shape)
        if (slots := rows.batch.slots) is None:
            return [Choices(table, np.arange(len(rows)))]
        return [
            Choices(table[slots == slot], np.arange(len(own)))
            for slot, own in enumerate(rows.by_slot)
        ]

    def _densities(self, rows: Rows) -> Densities:
        span, interval = self._span, rows.batch.interval
        if not interval:
            raise ValueError(
                f"The bandit chooses from {span}, but {rows.batch.source} lists its actions. If "
                "its probabilities are densities, read it with read_log(actions=Range(low, high))."
            )
        if not span or span.step or span.low < interval[0] or span.high > interval[1]:
            raise ValueError(
                f"{rows.batch.source} has continuous actions from {interval[0]:g} to "
                f"{interval[1]:g}. Judge a bandit whose Range has no step, and lies within those."
            )
        actions, values = logged_actions(rows).tolist(), []
        for block in self._blocks(rows):
            contexts = each_context(sliced(rows.batch.contexts, block))
            for context, action in zip(contexts, actions[block], strict=True):
                values.append(self._bandit.probabilities(context, [action])[action])
        return Densities(np.array(values))

    def _blocks(self, rows: Rows) -> Iterator[slice]:
        """Runs of whole pages. Each is learned when the next is asked for."""
        edges, start = np.r_[page_starts(rows.batch), len(rows)], 0
        while start < len(rows):
            size = min(max(int(self._met * _GROWTH), _FEWEST_ROWS), LARGEST_BLOCK)
            stop = int(edges.take(edges.searchsorted(start + size), mode="clip"))
            yield slice(start, stop)
            self._met += stop - start
            if self._learns and self._met < rows.total:
                learned = rows.batch.take(np.arange(start, stop))
                self._bandit.fit(Log([learned], rows.batch.source, ordered=True))
            if self._progress:
                self._progress(stop, len(rows))
            start = stop

    def _in_run(
        self, rows: Rows, run: slice, actions: Actions
    ) -> tuple[Floats, Integers, Integers]:
        contexts = read_rows(list(each_context(sliced(rows.batch.contexts, run))))
        if rows.batch.slots is not None:
            contexts = list(map(in_slot, contexts, rows.batch.slots[run].tolist()))
        costs = rows.batch.costs[run] if rows.batch.costs else None
        if not self._bandit.explorer.uses_estimates:
            costs = None
        decisions = self._bandit.replay(contexts, None if self._span else actions, costs)
        # An action that the log does not know is left out, and so counts as unsupported.
        offered = np.array([rows.index.get(a, -1) for a in decisions[0].offer.actions])
        known, count = offered >= 0, len(contexts)
        table = np.frombuffer(b"".join([decision.chances for decision in decisions]))
        chances = table.reshape(count, -1)[:, known].ravel()
        return chances, np.tile(offered[known], count), np.full(count, known.sum())

    def _default_actions(self, rows: Rows) -> Actions:
        """What is offered where the log does not say: the bandit's actions, or else the log's."""
        if not self._actions:
            return rows.actions
        if not rows.states_offers and rows.index.keys().isdisjoint(self._actions):
            raise ValueError(
                f"{rows.batch.source} and the bandit share no action: "
                + not_offered(rows.actions[0], self._actions)
            )
        return list(self._actions)


def _runs_of_one_offer(
    rows: Rows, block: slice, default: Actions
) -> Iterator[tuple[slice, Actions]]:
    offers, start = rows.batch.offers, block.start
    if not isinstance(offers, list):
        yield block, default if offers is None else _as_actions(offers)
        return
    for _, same in groupby(offers[block], id):
        stop = start + len(list(same))
        yield slice(start, stop), _as_actions(offers[start])
        start = stop


def _as_actions(offer: Offer) -> Actions:
    if offer.features is None:
        return list(offer.actions)
    return dict(zip(offer.actions, offer.features, strict=True))

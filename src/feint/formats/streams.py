"""Teach a log to a bandit: check it, put it in order, and lay it out for the compiled loop."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np

from feint.bandit import Learner, Range, Stream, read_offer
from feint.bandit import Offer as ReadOffer
from feint.bandit.decision import in_slot
from feint.bandit.driver import Progress
from feint.features import Block, read_block
from feint.formats.batch import Batch, Offer, equal, not_offered
from feint.formats.confounding import correcting_weights
from feint.formats.counts import in_pieces
from feint.formats.entries import Entries
from feint.formats.log import Log
from feint.formats.messages import Notes, listed
from feint.formats.ordering import InOrder
from feint.formats.ranges import action_keys, as_numbers, range_offers
from feint.formats.table import Action, Floats, Integers, columns_of, sorted_actions
from feint.formats.times import DECISION_ID
from feint.models import MAX_ACTIONS
from feint.spellings import folded


class LogStreams:
    """The whole log is read and checked before its first row is learned.

    Where it does not say what was offered, that was all its actions and the `standing` offer.
    """

    def __init__(
        self, log: Log, learner: Learner, standing: ReadOffer | None, span: Range | None = None
    ) -> None:
        self._log, self._learner, self._standing, self._span = log, learner, standing, span
        self._own = set(() if span else learner.actions)
        self._known = {folded(action): action for action in (() if span else learner.actions)}
        self._columns: list[str] = []
        self._logged: set[Action] = set()  # The actions of rows that state no offer.
        self._strangers: dict[Action, str] = {}  # A few that the bandit lacks, and where they are.
        self._first: Offer | None = None
        self._one_offer = self._whole_context = True
        self._chances: set[float] = set()  # Enough of the probabilities to tell if they differ.
        self._thinned = False
        self._weight_sums = np.zeros(2)  # Of the weights and of their squares.
        self._provenance = None if log.ordered else deepcopy(learner.provenance)
        self._notes = Notes()

    @property
    def catalogue(self) -> ReadOffer | None:
        """The log's offer, if it states the same one in every row."""
        return self._read(self._first) if self._first and self._one_offer else None

    def learn(self, progress: Progress | None = None) -> None:
        log = self._log.for_learning()
        log = in_pieces(log) if log.counted else log
        with InOrder(log.map(self._checked)) as rows:
            self._report_strangers()
            weigh, done = self._importance(rows), 0
            for batch in rows:
                self._learner.run(self._stream(batch, weigh))
                done += len(batch)
                if progress:
                    progress(done, rows.rows)
        # `evaluate` recognises learned rows by their neighbours in the file, among other things.
        if self._provenance:
            self._learner.provenance.__setstate__(self._provenance.__getstate__())

    def _checked(self, batch: Batch) -> Batch:
        if self._span:
            batch = as_numbers(batch, self._span)
        elif batch.interval:
            low, high = batch.interval
            raise ValueError(
                f"{batch.source} has continuous actions, but the bandit has a list. Make it as "
                f"Bandit(feint.Range({low:g}, {high:g}))."
            )
        else:
            self._check_actions(batch)
        if batch.probabilities is not None:
            ends = batch.probabilities.min(), batch.probabilities.max()
            self._chances.update(ends if len(self._chances) < 2 else ())
        elif self._learner.explorer.needs_probabilities:
            raise ValueError(
                f"{batch.source} has no probabilities, and this explorer learns by reweighting "
                "with them. Name their column (probability), or choose an explorer that needs "
                "none, such as epsilon-greedy."
            )
        weights = batch.weights
        self._thinned = self._thinned or (weights is not None and batch.counts is None)
        self._weight_sums += len(batch) if weights is None else (weights.sum(), weights @ weights)
        for offer in batch.distinct_offers() if self._one_offer else ():
            self._first = self._first or offer
            self._one_offer = self._one_offer and equal(offer, self._first)
        self._whole_context = self._whole_context and batch.whole_context
        batch = self._respelled(batch)
        if isinstance(batch.contexts, list) and not batch.entries:
            read = _read_contexts(batch)
            entries = Entries.of(read.keys, read.values, read.starts)
            # Packing frees contexts parsed from a file's lines. The caller would keep any others.
            contexts = Entries.packed(batch.contexts) if batch.unit == "line" else batch.contexts
            batch = replace(batch, contexts=contexts, entries=entries)
        if batch.ids and re.match(DECISION_ID, batch.ids[0] or ""):
            self._provenance = None  # It is to be as if they had been learned live.
        if self._provenance:
            keys = action_keys(batch, self._span)[batch.chosen]
            marks, checksums = np.empty((2, len(batch)), np.int64)
            rewards = np.array(batch.rewards)
            self._provenance.trace(context_block(batch), keys, rewards, marks, checksums)
        return batch

    def _importance(self, rows: InOrder) -> Callable[[Batch], Floats] | None:
        reweights_itself = self._learner.explorer.needs_probabilities
        if reweights_itself or self._whole_context or len(self._chances) < 2:
            return None
        weigh = correcting_weights(rows.sample(), context_block)
        if weigh:
            self._notes.say(
                f"In {self._log.name}, rewards depend on the logged probabilities in a way that "
                "the context does not explain, so its rows are weighted by their inverse. If the "
                "logger saw more than this context, adding that would lose less."
            )
        return weigh

    def _stream(self, batch: Batch, weigh: Callable[[Batch], Floats] | None) -> Stream:
        offers, offer_of, positions = (
            range_offers(batch, self._span) if self._span else self._listed_offers(batch)
        )
        weights = batch.weights
        if self._thinned:  # Such a log tells no more than its effective sample size.
            total, squares = self._weight_sums
            weights = (np.ones(len(batch)) if weights is None else weights) * total / squares
        if weigh:
            weights = weigh(batch) * (1.0 if weights is None else weights)
        chances, times = batch.probabilities, batch.times
        if self._span and self._span.bin_width and chances is not None:
            chances = (chances * self._span.bin_width).clip(max=1)
        return Stream.log(
            context_block(batch),
            offers,
            positions,
            np.full(len(batch), np.nan) if chances is None else chances,
            batch.rewards,
            offer_of=offer_of,
            weights=weights,
            counts=batch.counts,
            times=None if times is None or np.isnan(times).any() else times,
        )

    def _listed_offers(self, batch: Batch) -> tuple[list[ReadOffer], Integers, Integers]:
        """The distinct offers, and by row which was made and the position chosen in it."""
        offers, offer_of = self._stated(batch) if batch.offers else self._assumed(batch)
        if len(offers) == 1:
            # A batch that was cut from another lists that one's actions too.
            places = [offers[0].positions.get(action, -1) for action in batch.actions]
            return offers, offer_of, np.array(places)[batch.chosen]
        rows = zip(offer_of.tolist(), batch.chosen.tolist(), strict=True)
        return (
            offers,
            offer_of,
            np.array([offers[at].positions[batch.actions[i]] for at, i in rows]),
        )

    def _respelled(self, batch: Batch) -> Batch:
        """A column that differs from a known feature only in its spelling is that feature."""
        # Decisions with ids were recorded by a program, and are learned as `learn` would.
        contexts, known = batch.some_contexts(), self._columns
        self._columns = [] if batch.ids else columns_of(contexts)
        spellings = self._learner.expect_columns(() if known == self._columns else self._columns)
        changes = spellings.changes(set(self._columns))
        if not isinstance(contexts, list):
            return replace(batch, contexts=contexts.rename(changes)) if changes else batch
        if not spellings or not spellings.may_change(batch.context_names()):
            return batch
        batch = batch.plain()
        return replace(batch, contexts=list(map(spellings.respelled, batch.contexts)))

    def _check_actions(self, batch: Batch) -> None:
        def where(action: Action) -> str:
            return batch.where(int(np.argmax(batch.chosen == batch.actions.index(action))))

        unknown = [action for action in batch.actions if action not in self._own]
        for action in unknown if self._known else ():
            # 14 beside "14" is a slip, and so is COAT for a listed coat. Others may be retired.
            alike = self._known.get(folded(action))
            listed_only = self._standing and not batch.offers
            if alike is not None and (str(alike) == str(action) or listed_only):
                raise ValueError(f"{where(action)}: {not_offered(action, self._learner.actions)}")
        if not batch.offers and len(self._logged) <= MAX_ACTIONS:
            self._logged.update(batch.actions)
        if self._standing and not self._strangers:
            self._strangers = {action: where(action) for action in unknown[:3]}

    def _report_strangers(self) -> None:
        if not self._strangers:
            return
        if self._logged and self._own.isdisjoint(self._logged):  # Another column, or another log.
            action, where = next(iter(self._strangers.items()))
            raise ValueError(f"{where}: {not_offered(action, self._learner.actions)}")
        self._notes.say(
            f"{self._log.name} has actions that the bandit does not list, such as "
            f"{listed(list(self._strangers))}. They are learned, but not offered unless you "
            "pass them to decide."
        )

    def _stated(self, batch: Batch) -> tuple[list[ReadOffer], Integers]:
        distinct = batch.distinct_offers()
        index = {id(offer): at for at, offer in enumerate(distinct)}
        offer_of = np.zeros(len(batch), np.int64)
        if isinstance(batch.offers, list):
            offer_of[:] = [index[id(offer)] for offer in batch.offers]
        offers: list[ReadOffer] = []
        try:
            for offer in distinct:
                offers.append(self._read(offer))
        except (TypeError, ValueError) as error:
            row = int(np.argmax(offer_of == len(offers)))
            raise type(error)(f"{batch.where(row)}: {error}") from None
        return offers, offer_of

    def _read(self, offer: Offer) -> ReadOffer:
        if offer.features is None:
            return read_offer(list(offer.actions), self._standing)
        return read_offer(dict(zip(offer.actions, offer.features, strict=True)))

    def _assumed(self, batch: Batch) -> tuple[list[ReadOffer], Integers]:
        listed_too = self._standing.positions if self._standing else {}
        actions = [*listed_too, *sorted_actions(self._logged.difference(listed_too))]
        if len(actions) > MAX_ACTIONS:
            # So many were never on offer together; each row then offers its own alone.
            return [read_offer([one], self._standing) for one in batch.actions], batch.chosen
        return [read_offer(actions, self._standing)], np.zeros(len(batch), np.int64)


def _read_contexts(batch: Batch) -> Block:
    if batch.entries:
        return batch.entries.block(batch.contexts)
    return read_block(batch.contexts, lambda row: f"{batch.where(row)}: ")


def context_block(batch: Batch) -> Block:
    """The batch's contexts as the engine sees them: each marked with its slot, as `rank` does."""
    block = _read_contexts(batch)
    if batch.slots is None or not batch.slots.any():
        return block
    rows = np.flatnonzero(batch.slots)
    slots, which = np.unique(batch.slots[rows], return_inverse=True)
    marks = [in_slot((b"", b"", {}), slot) for slot in slots.tolist()]
    keys = np.frombuffer(b"".join(mark[0] for mark in marks), np.int64)[which]
    values = np.frombuffer(b"".join(mark[1] for mark in marks))[which]
    ends = block.starts[rows + 1]
    return Block(
        np.insert(np.tile(block.keys, len(batch)) if block.shared else block.keys, ends, keys),
        np.insert(block.values, ends, values),
        block.starts + np.cumsum([0, *(batch.slots > 0)]),
        block.context,
    )

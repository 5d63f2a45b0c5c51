"""A log's batches, laid out for the engine's compiled loop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from feint.bandit import Learner, Stream, read_offer
from feint.bandit import Offer as ReadOffer
from feint.bandit.decision import in_slot
from feint.features import Block, read_block
from feint.formats.log import Batch, Log, Offer, equal, not_offered
from feint.formats.messages import Notes, listed
from feint.formats.table import Action, Integers, columns_of, sorted_actions
from feint.models import MAX_ACTIONS


class LateAction(Exception):
    """An action turned up after rows were learned as if it had not been on offer."""


class Lessons:
    """The streams that teach a log to one bandit.

    Where the log does not say what was offered, it was the bandit's `standing` offer, or else all
    the log's actions. To save a pass these are guessed from the first batch. If the guess proves
    wrong, iterating raises `LateAction`, and the next pass has them all.
    """

    def __init__(self, log: Log, learner: Learner, standing: ReadOffer | None) -> None:
        self._log, self._learner, self._standing = log, learner, standing
        self._needs_probabilities = learner.explorer.needs_probabilities
        self._known = {str(action): action for action in learner.actions}
        self._own = set(learner.actions)
        self._columns: list[str] = []
        self._assumed: Sequence[Action] | None = None
        self._warned = False
        self._notes = Notes()
        self._first: Offer | None = None
        self._one_offer = True

    @property
    def catalogue(self) -> ReadOffer | None:
        """The log's offer, if it states the same one in every row."""
        return self._read(self._first) if self._first and self._one_offer else None

    def __iter__(self) -> Iterator[Stream]:
        self._columns = []
        return map(self._stream, self._log)

    def _stream(self, batch: Batch) -> Stream:
        self._check_actions(batch)
        probabilities = batch.probabilities
        if probabilities is None:
            if self._needs_probabilities:
                raise ValueError(
                    f"{batch.source} has no probabilities, and this explorer learns by reweighting "
                    "with them. Name their column (probability), or choose an explorer that needs "
                    "none, such as epsilon-greedy."
                )
            probabilities = np.full(len(batch), np.nan)
        offers, offer_of = self._stated(batch) if batch.offers else self._unstated(batch)
        if len(offers) == 1:
            # A batch that was cut from another lists that one's actions too.
            places = [offers[0].positions.get(action, -1) for action in batch.actions]
            positions = np.array(places)[batch.chosen]
        else:
            rows = zip(offer_of.tolist(), batch.chosen.tolist(), strict=True)
            positions = np.array([offers[at].positions[batch.actions[i]] for at, i in rows])
        contexts = context_block(self._respelled(batch))
        return Stream.log(
            contexts, offers, positions, probabilities, batch.rewards, offer_of=offer_of
        )

    def _respelled(self, batch: Batch) -> Batch:
        """A column that differs from a known feature only in its spelling is that feature."""
        # Decisions with ids were recorded by a program, and are learned as `learn` would.
        contexts, known = batch.contexts, self._columns
        self._columns = [] if batch.ids else columns_of(contexts)
        spellings = self._learner.expect_columns(() if known == self._columns else self._columns)
        changes = spellings.changes(set(self._columns))
        if not isinstance(contexts, list):
            return replace(batch, contexts=contexts.rename(changes)) if changes else batch
        if not spellings or not spellings.may_change(batch.context_names()):
            return batch
        return replace(batch, contexts=list(map(spellings.respelled, contexts)))

    def _check_actions(self, batch: Batch) -> None:
        strangers = [action for action in batch.actions if action not in self._own]
        for action in strangers:
            # 14 beside "14" is a slip, whereas an action that the log offers may just be new.
            if str(action) in self._known or (self._standing and not batch.offers):
                row = int(np.argmax(batch.chosen == batch.actions.index(action)))
                raise ValueError(
                    f"{batch.where(row)}: {not_offered(action, list(self._known.values()))}"
                )
        if strangers and self._standing and not self._warned:
            self._warned = True
            self._notes.say(
                f"{batch.source} has actions that the bandit does not list, such as "
                f"{listed(strangers[:3])}. They are learned, but not offered unless you pass them "
                "to decide."
            )

    def _stated(self, batch: Batch) -> tuple[list[ReadOffer], Integers]:
        distinct = batch.distinct_offers()
        self._first = self._first or distinct[0]
        self._one_offer = self._one_offer and all(equal(one, self._first) for one in distinct)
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

    def _unstated(self, batch: Batch) -> tuple[list[ReadOffer], Integers]:
        if self._standing:
            return [self._standing], np.zeros(len(batch), np.int64)
        if self._assumed is None:
            self._assumed = sorted_actions(batch.actions)
        if len(self._assumed) > MAX_ACTIONS:
            # So many were never on offer together; each row then offers its own alone.
            return [read_offer([action]) for action in batch.actions], batch.chosen
        if not set(self._assumed).issuperset(batch.actions):
            self._assumed = self._log.actions
            raise LateAction
        return [read_offer(list(self._assumed))], np.zeros(len(batch), np.int64)


def context_block(batch: Batch) -> Block:
    """The batch's contexts as the engine sees them: each marked with its slot, as `rank` does."""
    block = read_block(batch.contexts, lambda row: f"{batch.where(row)}: ")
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

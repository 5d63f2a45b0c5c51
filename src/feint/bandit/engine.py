"""One round, from entries to a drawn action and back from its reward.

Single calls, batches, simulation and meta-training all come through `_decide` and `_learn`. Kernels
cannot allocate, so `_learn` answers NOT_READY, having changed nothing, when Python must `prepare`.
"""

from collections.abc import Callable

from feint.bandit.offer import Action, Offer
from feint.bandit.provenance import Provenance
from feint.bandit.stream import Stream
from feint.compiled import Floats, Ints, Part, Scratch, kernel
from feint.compiled.bits import RandomStream
from feint.compiled.objects import as_bytes, as_floats, as_ints, item_of
from feint.explorers import Explorer, add_uniform, favour_best
from feint.features import Row
from feint.features.backlog import Backlog
from feint.models import Turn
from feint.models.matching import Matcher

DRAW, DRAW_BEST, LOOK, ESTIMATE = range(4)
DONE, INFINITE, INVALID, NOT_READY, CHORES, UNFAMILIAR = 0, -1, -2, -3, -4, -5
_FEW_ACTIONS = 512  # Up to this many, an action is remembered as soon as it is offered.


class Engine(Part):
    turn: Turn
    explorer: Explorer
    sampler: RandomStream
    provenance: Provenance
    min_exploration: float
    unnamed: Scratch[bool]
    streaming: Scratch[bool]  # A stream's contexts are taken as they are.
    untouched: Scratch[bool]  # Whether nothing has been learned since the last draw.
    columns: tuple[str, ...] = ()  # Of the tables that it has learned from; see `Header`.

    def __init__(self, explorer: Explorer, seed: int | None) -> None:
        self.turn, self.explorer, self.sampler = Turn(seed or 0), explorer, RandomStream(seed)
        self.provenance = Provenance()
        self.matcher: Matcher | None = None  # Made when actions with features are first learned.
        self.action_names: list[Action | None] = [None] * self.turn.known_actions.capacity
        explorer.resize(self.turn.features.vocabulary.capacity, self.turn.known_actions.capacity)

    @kernel
    def decide(self, row: Row, offer: bytes, mode: int) -> tuple[int, bytes]:
        """What `_decide` returns, and the probabilities."""
        keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
        self.streaming = False
        position = self._decide(keys, values, as_ints(offer), mode)
        return position, as_bytes(self.turn.probabilities, self.turn.offered)

    @kernel
    def learn(
        self, row: Row, offer: bytes, position: int, chances: bytes, reward: float, latest: bool
    ) -> int:
        keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
        chance, self.streaming = as_floats(chances)[position], False
        return self._learn(keys, values, as_ints(offer), position, chance, reward, latest)

    @kernel
    def _read(self, keys: Ints, values: Floats, offer: Ints) -> bool:
        turn = self.turn
        rows, known = turn.rows, turn.known_actions.keys
        turn.offered = len(offer)
        for position in range(len(offer)):
            if known[rows[position]] != offer[position]:
                rows[position] = turn.known_actions.find(offer[position])
        return turn.features.encode(keys, values)

    @kernel
    def _decide(self, keys: Ints, values: Floats, offer: Ints, mode: int) -> int:
        """Returns the position drawn, or why there is none."""
        turn = self.turn
        self.untouched = False
        if not self._read(keys, values, offer):
            return INFINITE
        if not self.streaming and turn.features.is_unfamiliar():
            return UNFAMILIAR
        if mode == DRAW or mode == LOOK:  # noqa: SIM109
            self.explorer.distribute(turn)
            if self.min_exploration > 0.0:
                add_uniform(turn, self.min_exploration)
        else:
            self.explorer.estimate(turn)
            favour_best(turn, turn.means)
        probabilities, total = turn.probabilities, 0.0
        for position in range(turn.offered):
            total += probabilities[position] if probabilities[position] >= 0.0 else 2.0
        if not abs(total - 1.0) < 1e-9:
            return INVALID
        if mode >= LOOK:
            return DONE
        self.untouched = mode == DRAW
        position = self.sampler.choose(probabilities, turn.offered)
        if probabilities[position] > 1.0:  # By rounding.
            probabilities[position] = 1.0
        return position

    @kernel
    def _is_admitted(self, position: int) -> bool:
        turn = self.turn
        return position == turn.chosen or turn.known_actions.end + turn.offered <= _FEW_ACTIONS

    @kernel
    def _new_actions(self) -> int:
        count = 0
        for position in range(self.turn.offered):
            count += self.turn.rows[position] == 0 and self._is_admitted(position)
        return count

    @kernel
    def _learn(
        self,
        keys: Ints,
        values: Floats,
        offer: Ints,
        chosen: int,
        probability: float,
        reward: float,
        latest: bool,
    ) -> int:
        """`latest` says that this round is the one last drawn, whose work can be used again."""
        turn = self.turn
        features, actions, rows = turn.features, turn.known_actions, turn.rows
        turn.unchanged = latest and self.untouched
        self.untouched = False
        if not turn.unchanged:
            self._read(keys, values, offer)
            if not self.streaming and features.is_unfamiliar():
                return UNFAMILIAR
        turn.chosen, turn.probability, turn.raw_reward = chosen, probability, reward
        if turn.rounds == 0:
            turn.low = turn.high = reward
        new_features, new_actions = features.newcomers(), self._new_actions()
        in_range = turn.low <= reward <= turn.high
        if new_features > features.vocabulary.room or new_actions > actions.room or not in_range:
            return NOT_READY

        features.admit()
        all_admitted = self._is_admitted(-1)
        for position in range(turn.offered):
            if rows[position] != 0:
                actions.last_used[rows[position]] = turn.rounds + 1
            elif all_admitted or position == chosen:
                rows[position] = actions.admit(offer[position], turn.rounds + 1)
                self.unnamed = True
        if new_features:
            features.encode(keys, values)
        turn.unchanged = turn.unchanged and new_features + new_actions == 0
        turn.reward, turn.min_exploration = turn.to_unit(reward), self.min_exploration
        self.explorer.learn(turn)
        features.observe()
        turn.tally()
        self.provenance.record(keys, values, offer[chosen], reward)
        return self._chores()

    @kernel
    def _chores(self) -> int:
        turn = self.turn
        return CHORES if turn.upkeep_due or turn.features.unnamed or self.unnamed else DONE

    @kernel
    def run(self, stream: Stream, backlog: Backlog, stop: int) -> int:
        """Go on through a stream, until `stop` rounds are learned or Python is needed."""
        contexts, order, self.streaming = stream.contexts, stream.order, True
        while stream.learned < stop:
            deciding = stream.decided < len(order) and (
                stream.decided == stream.learned or stream.decided % stream.batch != 0
            )
            t = stream.decided if deciding else stream.learned
            row = order[t]
            (keys, values), (start, end) = contexts.entries(row), stream.offer_span(row)
            offer = stream.offer_keys[start:end]
            if deciding:
                stream.look_ahead(t)
                position = self._decide(keys, values, offer, DRAW)
                if position < 0:
                    return position
                stream.positions[t], stream.rewards[t] = position, stream.payoff(row, position)
                stream.probabilities[t] = self.turn.probabilities[position]
                stream.decided += 1
                continue
            chosen, chance, reward = stream.positions[t], stream.probabilities[t], stream.rewards[t]
            status = self._learn(keys, values, offer, chosen, chance, reward, stream.batch == 1)
            stream.learned += status != NOT_READY
            if status == CHORES and self.turn.features.unnamed:
                backlog.note(self.turn.features, values, row)
                status = self._chores()
            if status != DONE:
                return status
        return DONE

    def prepare(self) -> None:
        """Grow, evict and rescale as the round that was NOT_READY needs."""
        turn = self.turn
        features, actions = turn.features, turn.known_actions
        before = (features.vocabulary.capacity, actions.capacity)
        slots = features.make_room()
        rows = actions.make_room(self._new_actions(), turn.rows[: turn.offered])
        if len(rows) or actions.capacity > before[1]:
            turn.resize_tally(rows)
            self.action_names += [None] * (actions.capacity - before[1])
            for row in rows:
                self.action_names[row] = None
        learners = (self.explorer, self.matcher) if self.matcher else (self.explorer,)
        for learner in learners:
            if (features.vocabulary.capacity, actions.capacity) != before:
                learner.resize(features.vocabulary.capacity, actions.capacity)
            if len(slots) or len(rows):
                learner.forget(slots, rows)
        if not turn.low <= turn.raw_reward <= turn.high:
            change = turn.widen(turn.raw_reward)
            for learner in learners:
                learner.rescale(turn, *change)

    def do_chores(self, row: Callable[[], Row], offer: Offer) -> None:
        """Finish the round just learned: keep new names, and let the explorer do its slow work."""
        turn = self.turn
        if turn.features.unnamed:
            turn.features.name_features(row())
        if self.unnamed:
            self.unnamed, self.explorer.has_learned = False, True
            for position in (turn.chosen,) if turn.offered > _FEW_ACTIONS else range(turn.offered):
                if known_as := turn.rows[position]:
                    self.action_names[known_as] = offer.actions[position]
        if turn.upkeep_due:
            turn.upkeep_due = False
            self.explorer.upkeep(turn)

"""One round, from entries to a drawn action and back from its reward.

Single calls, batches, simulation and meta-training all come through `_decide` and `_learn`. Kernels
cannot allocate, so `_learn` answers NOT_READY, having changed nothing, when Python must make room.
After MAINTAIN, Python does the slow work that is due and calls `release`. See `maintenance`.
"""

from feint.bandit.provenance import Provenance
from feint.bandit.reorder import NEVER, ReorderBuffer
from feint.bandit.sequence import OWN
from feint.bandit.stream import Stream
from feint.compiled import Floats, Ints, Part, Scratch, kernel
from feint.compiled.bits import RandomStream, mix
from feint.compiled.bounds import at_least, at_most
from feint.compiled.objects import as_bytes, as_floats, as_ints, item_of
from feint.compiled.simd import clear
from feint.explorers import Explorer, add_uniform, favour_best
from feint.features import Row
from feint.features.backlog import Backlog
from feint.features.comparisons import TERMS
from feint.models import Turn
from feint.models._history import ACTION, COMPARISONS, CONTEXT, END, HELD, LEARNED, OFFER, OFFER_END

DRAW, DRAW_BEST, LOOK, ESTIMATE = range(4)
DONE, INFINITE, INVALID, NOT_READY, MAINTAIN, UNFAMILIAR = 0, -1, -2, -3, -4, -5
FEW_ACTIONS = 512  # Up to this many, an action is remembered as soon as it is offered.
_DELAY_KEPT = 0.9  # From one reward to the next.


class Outcome(Part):
    """The round being learned, beside its context and offer."""

    chosen: Scratch[int]
    probability: Scratch[float]
    reward: Scratch[float]
    weight: Scratch[float]
    count: Scratch[float]
    time: Scratch[float]
    stream: Scratch[int]
    serial: Scratch[int]
    beyond_range: Scratch[bool]  # Whether the unit scale is not to be stretched to the reward.


class Engine(Part):
    turn: Turn
    explorer: Explorer
    sampler: RandomStream
    provenance: Provenance
    buffer: ReorderBuffer
    outcome: Outcome
    min_exploration: float
    rewards: int  # How many have arrived, learned or held.
    outliers: int
    undecided: int  # Rewards learned since the last decision.
    pauses: bool  # Whether Python must see each round that is held, to keep its raw context.
    unnamed: bool
    streaming: Scratch[bool]  # A stream's contexts are taken as they are.
    untouched: Scratch[bool]  # Whether nothing has been learned since the last draw.
    columns: tuple[str, ...] = ()  # Of the tables that it has learned from; see `Header`.

    def __init__(self, explorer: Explorer, seed: int | None) -> None:
        self.turn, self.explorer, self.sampler = Turn(seed or 0), explorer, RandomStream(seed)
        self.provenance, self.buffer, self.outcome = Provenance(), ReorderBuffer(), Outcome()
        explorer.resize(self.turn.features.vocabulary.capacity, self.turn.known_actions.capacity)
        self.pauses = explorer.compiled_type is None
        if explorer.refits:
            self.turn.history.lengthen()

    @kernel
    def decide(self, row: Row, offer: bytes, mode: int) -> tuple[int, bytes, int]:
        """What `_decide` returns, the probabilities, and the decision's serial number."""
        keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
        self.streaming = False
        position = self._decide(keys, values, as_ints(offer), mode)
        chances = as_bytes(self.turn.probabilities, self.turn.offered)
        return position, chances, self.buffer.streams.drawn - 1

    @kernel
    def learn(
        self,
        row: Row,
        offer: bytes,
        position: int,
        chances: bytes,
        reward: float,
        latest: bool,
        stream: int,
        serial: int,
        time: float,
        weight: float,
        count: float,
    ) -> int:
        outcome = self.outcome
        outcome.chosen, outcome.probability = position, as_floats(chances)[position]
        outcome.reward, outcome.weight, outcome.count = reward, weight, count
        outcome.stream, outcome.serial, outcome.time = stream, serial, time
        keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
        self.streaming = False
        return self._learn(keys, values, as_ints(offer), latest)

    @kernel
    def _read(self, keys: Ints, values: Floats, offer: Ints) -> bool:
        turn = self.turn
        rows, known = turn.rows, turn.known_actions.keys
        turn.offered, turn.place = len(offer), -1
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
        self.untouched, self.undecided = mode == DRAW, 0
        self.buffer.streams.draw()
        position = self.sampler.choose(probabilities, turn.offered)
        if probabilities[position] > 1.0:  # By rounding.
            probabilities[position] = 1.0
        return position

    @kernel
    def _is_admitted(self, position: int) -> bool:
        turn = self.turn
        return position == turn.chosen or turn.known_actions.end + turn.offered <= FEW_ACTIONS

    @kernel
    def new_actions(self) -> int:
        count = 0
        for position in range(self.turn.offered):
            count += self.turn.rows[position] == 0 and self._is_admitted(position)
        return count

    @kernel
    def entries_needed(self) -> int:
        """The most that the history may take to store this round."""
        turn = self.turn
        actions, entries = turn.action_features, turn.features.count + turn.features.unseen
        if actions.present:
            entries += actions.starts[turn.chosen + 1] - actions.starts[turn.chosen] + TERMS
        return entries

    @kernel
    def _learn(self, keys: Ints, values: Floats, offer: Ints, latest: bool) -> int:
        """`latest` says that this round is the one last drawn, whose work can be used again."""
        turn, outcome, buffer = self.turn, self.outcome, self.buffer
        features, actions, rows, reward = (
            turn.features,
            turn.known_actions,
            turn.rows,
            outcome.reward,
        )
        turn.unchanged = latest and self.untouched
        self.untouched = False
        if not turn.unchanged:
            self._read(keys, values, offer)
            if not self.streaming and features.is_unfamiliar():
                return UNFAMILIAR
        turn.chosen = outcome.chosen
        if self.rewards == 0:
            turn.low = turn.high = reward
        new_features, new_actions = features.newcomers(), self.new_actions()
        if not (
            new_features <= features.vocabulary.room
            and new_actions <= actions.room
            and (turn.low <= reward <= turn.high or outcome.beyond_range)
            and turn.history.has_room(self.entries_needed(), turn.offered)
        ):
            return NOT_READY

        features.admit()
        all_admitted = self._is_admitted(-1)
        for position in range(turn.offered):
            if rows[position] != 0:
                actions.last_used[rows[position]] = self.rewards + 1
            elif all_admitted or position == turn.chosen:
                rows[position] = actions.admit(offer[position], self.rewards + 1)
                self.unnamed = True
        if new_features:
            features.encode(keys, values)
        turn.unchanged = turn.unchanged and new_features + new_actions == 0

        stream, serial = buffer.streams.locate(outcome.stream, outcome.serial)
        turn.order = buffer.arrive(stream, serial, outcome.time, reward)
        in_order = buffer.is_next(stream, serial, turn.order)
        if in_order:
            buffer.pass_on(stream, serial, reward)
            turn.probability, turn.weight = outcome.probability, outcome.weight
            self._teach(reward, outcome.count, stream, serial)
        features.observe()
        stride = turn.history.stride if in_order and buffer.undo_from == NEVER else 1
        if stride == 1 or mix(self.rewards) & (stride - 1) == 0:
            self._store(stream, serial, in_order, stride)
        self.provenance.record(keys, values, offer[turn.chosen], reward)
        self.rewards += round(outcome.count)
        outcome.beyond_range = False
        return MAINTAIN if features.unnamed or (self.pauses and not in_order) else self.release()

    @kernel
    def _store(self, stream: int, serial: int, learned: bool, stride: int) -> None:
        turn, outcome, history = self.turn, self.outcome, self.turn.history
        offer = turn.rows[: turn.offered]
        at = history.add(turn.features, turn.action_features, offer, turn.chosen)
        history.orders[at], history.streams[at], history.serials[at] = turn.order, stream, serial
        history.rewards[at], history.probabilities[at] = outcome.reward, outcome.probability
        history.counts[at], history.weights[at] = stride * outcome.count, stride * outcome.weight
        history.times[at], history.inflations[at] = outcome.time, stride
        history.offsets[at] = turn.offsets[turn.chosen]
        history.states[at] = LEARNED if learned else HELD
        if not learned:
            self.buffer.push(history, at)

    @kernel
    def _teach(self, reward: float, count: float, stream: int, serial: int) -> None:
        turn = self.turn
        pending = self.buffer.streams.decided - 1 - serial if stream == OWN else 0
        turn.delay = at_least(
            at_least(pending + 0.0, self.undecided + 0.0), _DELAY_KEPT * turn.delay
        )
        turn.delay = turn.delay if turn.delay > 1e-3 else 0.0
        self.undecided += 1
        turn.reward = at_least(at_most(turn.to_unit(reward), 1.0), 0.0)
        turn.count = count
        self.explorer.learn(turn)
        turn.tally(turn.rows[turn.chosen], turn.reward, count)

    @kernel
    def _teach_stored(self, place: int) -> None:
        """Teach a round from the history, where only the chosen action has its features."""
        turn, history = self.turn, self.turn.history
        features, actions, span = turn.features, turn.action_features, history.spans[place]
        history.states[place], self.untouched, turn.unchanged = LEARNED, False, False
        if history.rows[place] == 0:
            return
        turn.place, turn.chosen, turn.offered = place, 0, 1
        for position in range(span[OFFER_END] - span[OFFER]):
            turn.rows[position], turn.offered = history.offers[span[OFFER] + position], position + 1
            turn.chosen = position if turn.rows[position] == history.rows[place] else turn.chosen
        turn.rows[turn.chosen] = history.rows[place]
        for position in range(turn.offered if turn.has_prior else 0):
            turn.offsets[position] = history.offsets[place]
        out = features.slots[1:], features.raw[1:], features.values[1:]
        features.count = 1 + history.read(place, CONTEXT, features.scaler, out)
        features.values[0], features.raw[0], features.in_order = 1.0, 1.0, False
        if actions.present:
            out = actions.slots[0:], actions.raw[0:], actions.values[0:]
            count = history.read(place, ACTION, actions.encoder.scaler, out)
            for position in range(turn.offered):
                actions.starts[position + 1] = count if position >= turn.chosen else 0
                clear(actions.terms[position], TERMS)
            for at in range(span[COMPARISONS], span[END]):
                actions.terms[turn.chosen, history.slots[at] - 1] = history.values[at]
        turn.probability, turn.weight = history.probabilities[place], history.weights[place]
        turn.order = history.orders[place]
        stream, serial = history.streams[place], history.serials[place]
        self._teach(history.rewards[place], history.counts[place], stream, serial)

    @kernel
    def release(self) -> int:
        """Teach the held rounds that need wait no longer."""
        turn, buffer = self.turn, self.buffer
        while not (turn.upkeep_due or self.unnamed or buffer.undo_from != NEVER):
            place = buffer.pop(turn.history, turn.rounds)
            if place < 0:
                return DONE
            self._teach_stored(place)
        return MAINTAIN

    @kernel
    def replay(self, places: Ints) -> int:
        """Teach these rounds of the history until upkeep is due. Returns how many were taught."""
        for done in range(len(places)):
            if self.turn.upkeep_due:
                return done
            self._teach_stored(places[done])
        return len(places)

    @kernel
    def run(self, stream: Stream, backlog: Backlog, stop: int) -> int:
        """Go on through a stream, until `stop` rounds are learned or Python is needed."""
        contexts, order, outcome = stream.contexts, stream.order, self.outcome
        self.streaming = True
        streams, status = self.buffer.streams, self.release()
        while status == DONE and stream.learned < stop:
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
            outcome.chosen, outcome.probability = stream.positions[t], stream.probabilities[t]
            outcome.reward, (outcome.weight, outcome.count, outcome.time) = (
                stream.rewards[t],
                stream.extras(t),
            )
            outcome.stream = streams.id if stream.batch else 0
            outcome.serial = streams.drawn - (stream.decided - t)
            status = self._learn(keys, values, offer, stream.batch == 1)
            stream.learned += status != NOT_READY
            if status == MAINTAIN and self.turn.features.unnamed:
                backlog.note(self.turn.features, values, row)
                status = status if self.turn.features.unnamed else self.release()
        return status

"""The tasks that the learned explorer is trained on: a random world, and a way of paying in it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from feint.bandit import Stream, read_offer
from feint.compiled import Floats, Floats2, Ints
from feint.features import read_block
from feint.formats import Table
from feint.meta.catalogue_tasks import catalogue_task
from feint.meta.learned.field_tasks import LONGEST, MARKETS, Market
from feint.meta.learned.worlds import Random, draw_lines, draw_world, log_uniform, standardised
from feint.simulation.task import Task

_LONGEST = 6000
_STAKES = 0.3  # Usual ones, for rewards that have no zero.

KINDS = {
    "experiment": 0.3,
    "scoring": 0.09,
    "pricing": 0.06,
    "tuning": 0.05,
    "storefront": 0.06,
    "labels": 0.21,
    "noisy labels": 0.17,
    "numbers": 0.02,
    "linear": 0.02,
    "catalogue": 0.02,
}


class TrainingTask(NamedTuple):
    """A stream, with the mean reward of each position in each of its rounds."""

    kind: str
    stream: Stream
    expected: Floats2

    def fresh(self) -> Stream:
        return self.stream.replay(self.stream.order, self.stream.batch)

    @property
    def stakes(self) -> float:
        """What uniform play would lose, as a share of the best reward where rewards have a zero."""
        best = self.expected.max(axis=1).mean()
        return (
            float(1 - self.expected.mean() / best) if self.expected.min() >= 0 < best else _STAKES
        )

    def regret(self, played: Stream) -> float:
        """As a share of what uniform play would lose."""
        best = self.expected.max(axis=1).mean()
        earned = np.take_along_axis(self.expected, played.positions[:, None], 1).mean()
        return float((best - earned) / (best - self.expected.mean() + 1e-12))


def draw_task(random: Random, kind: str | None = None, rounds: int | None = None) -> TrainingTask:
    kind = kind or str(random.choice(list(KINDS), p=list(KINDS.values())))
    if kind == "catalogue":
        return TrainingTask(
            kind, *catalogue_task(random, rounds or int(log_uniform(random, 100, 600)))
        )
    if kind in MARKETS:
        market = MARKETS[kind](random, rounds or LONGEST)
        return _laid_out(kind, market, _batch(random, len(market.expected), 0.25, 3))
    shortest, longest = (100, 3000) if kind in ("labels", "numbers") else (1000, _LONGEST)
    rounds = rounds or int(log_uniform(random, shortest, longest))
    crowded = 0.2 if kind == "labels" else 0.04
    most = random.choice([3, 8, 16, 70], p=[0.38 - crowded / 2, 0.4 - crowded / 2, 0.22, crowded])
    actions = min(int(log_uniform(random, max(2, most / 4), most)), rounds // 8)
    contexts, scores = (draw_lines if kind == "linear" else draw_world)(random, rounds, actions)
    if kind != "labels" and random.random() < 0.2:
        scores = _drift(random, scores)
    expected, rewards = _PAYMENTS[kind](random, scores)
    market = Market(contexts, expected, rewards, None, _turnover(random, rounds, actions))
    return _laid_out(kind, market, _batch(random, rounds, 0.05 if kind == "labels" else 0.2, 10))


def _batch(random: Random, rounds: int, chance: float, fewest: int) -> int:
    return int(rounds / log_uniform(random, fewest, 100)) + 1 if random.random() < chance else 1


def _laid_out(kind: str, market: Market, batch: int) -> TrainingTask:
    contexts, expected, rewards, features, offered = market
    actions = range(expected.shape[1])
    offered = np.array([actions]) if offered is None else offered
    changes = np.r_[True, (offered[1:] != offered[:-1]).any(axis=1)]
    offer_of = np.zeros(len(expected), int) + changes.cumsum() - 1
    offers = [
        read_offer({name: features[name] for name in names} if features else names)
        for names in offered[changes].tolist()
    ]
    stream = Stream.task(
        read_block(contexts), actions, rewards, offers, offer_of=offer_of, batch=batch
    )
    columns = stream.columns.reshape(len(offers), -1)[offer_of]
    return TrainingTask(kind, stream, np.take_along_axis(expected, columns, 1))


def _drift(random: Random, scores: Floats2) -> Floats2:
    """The actions trade places, at once or by degrees."""
    time = np.linspace(0, 1, len(scores))[:, None] - random.uniform(0.25, 0.75)
    done = expit(time * random.choice([15, 1e4]))
    moved = np.roll(scores, random.integers(1, scores.shape[1]), axis=1)
    return np.where(random.random(done.shape) < done, moved, scores)


def _turnover(random: Random, rounds: int, actions: int) -> Ints:
    """By round, the actions on offer. In some tasks they are a window that slides along."""
    if actions < 6 or random.random() > 0.1:
        return np.tile(np.arange(actions), (rounds, 1))
    live = random.integers(3, actions - 1)
    return np.arange(live) + (np.arange(rounds) * (actions - live + 1) // rounds)[:, None]


def _right_actions(random: Random, scores: Floats2) -> tuple[Floats2, Floats2]:
    right = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return softmax(scores, axis=1), np.eye(scores.shape[1])[right]


def _mood(random: Random, scores: Floats2) -> Floats2:
    """Something about the context that moves all actions together."""
    mood = standardised(np.tanh(standardised(scores) @ random.normal(size=(scores.shape[1], 1))))
    return mood * random.choice([0.0, random.uniform(0.2, 1.2)])  # type: ignore[no-any-return]


def _sell(random: Random, chances: Floats2, sold: NDArray[np.bool_]) -> tuple[Floats2, Floats2]:
    """Sometimes a success has a price, which may differ by action and has a heavy tail."""
    if random.random() < 0.7:
        return chances, sold.astype(float)
    prices: Floats = np.exp(random.choice([0.0, 0.4]) * random.normal(size=chances.shape[1]))
    spread = random.uniform(0.2, 1.3)
    return chances * prices, sold * prices * random.lognormal(-(spread**2) / 2, spread, sold.shape)


def _noisy_labels(random: Random, scores: Floats2) -> tuple[Floats2, Floats2]:
    chances, right = _right_actions(random, scores)
    high = log_uniform(random, 0.1, 1.0)
    low, factor = high * random.uniform(0, 0.5), np.exp(_mood(random, scores) / 2)
    lows, highs = np.minimum(factor * low, 1), np.minimum(factor * high, 1)
    expected, now = (lows + (highs - lows) * share for share in (chances, right))
    return _sell(random, expected, random.random(now.shape) < now)


def _contrasts(scores: Floats2) -> Floats2:
    centred = np.maximum(scores - scores.max(axis=1, keepdims=True), -12)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred / (centred.std() or 1.0)  # type: ignore[no-any-return]


def _numbers(random: Random, scores: Floats2) -> tuple[Floats2, Floats2]:
    expected = _contrasts(scores) + 2 * _mood(random, scores)
    noise = random.standard_t(random.choice([2.2, 4, 50]), expected.shape)
    return expected, expected + log_uniform(random, 0.1, 4) * noise


def _linear(random: Random, scores: Floats2) -> tuple[Floats2, Floats2]:
    return scores, scores + log_uniform(random, 0.3, 4) * random.normal(size=scores.shape)


_PAYMENTS = {
    "labels": _right_actions,
    "noisy labels": _noisy_labels,
    "numbers": _numbers,
    "linear": _linear,
}


def trainable(table: Table) -> Task:
    if table.queries is not None:
        raise ValueError(f"{table.name} is ranking data, but training needs labels or rewards.")
    return Task(table)


def table_task(random: Random, table: Table) -> TrainingTask:
    """A shuffled pass over one of the user's tables, whose rewards stand in for their means."""
    stream = trainable(table).stream(int(random.integers(2**31)), rounds=_LONGEST)
    paid = stream.payoffs if table.labels is None else np.eye(len(table.actions))[table.labels]
    return TrainingTask("table", stream, paid[stream.order][:, stream.columns])

"""One past task's rounds, and the columns that several tasks share."""

import math
from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Ints, Singles2
from feint.features import Encoder
from feint.features.comparisons import COSINE, DOT, EQUAL, PRODUCTS
from feint.models import Turn
from feint.models._history import CONTEXT
from feint.models.bayes.likelihood import Likelihood
from feint.models.bayes.sample import Sample
from feint.models.prior.contents import Features
from feint.models.prior.model import FARTHEST, USUAL_DISTANCE

_LEAST_SHARE, _LEAST_USES = 0.01, 20  # A rarer feature may point to one person.
_MOST_BENT = 24
_CENTRE_STEPS = 64  # To a deviation.
_SAMPLED = 200_000  # Entries of one task, in choosing the columns.


class Entries(NamedTuple):
    rounds: Ints
    keys: Ints
    values: Floats


class PastTask:
    """It owns the `turn`, whose history must have rewards that differ."""

    def __init__(self, turn: Turn) -> None:
        self.turn, places = turn, turn.history.learned()
        self.sample = sample = Sample.of(turn, places, np.ones(len(places)))
        self.likelihood, counts = Likelihood(), turn.history.counts[sample.places]
        self.likelihood.resize(turn.known_actions.capacity)
        self.likelihood.refit(sample.rewards, sample.rows, sample.weights, counts, math.inf)

    def thin(self, most: int) -> None:
        if len(self.sample.rows) > most:
            sample, history = self.sample.thinned(most), self.turn.history
            history.weights[sample.places] = sample.weights
            history.inflations[sample.places] = sample.inflations
            history.keep(kept := np.sort(sample.places))
            self.sample = sample._replace(places=np.searchsorted(kept, sample.places))

    @property
    def action_keys(self) -> Ints:
        return self.turn.known_actions.keys[self.sample.rows]

    def outcomes(self, events: bool) -> Floats:
        """The rewards in standard units or, as `events`, in events of the usual size."""
        likelihood = self.likelihood
        standard = likelihood.standards(self.sample.rewards)
        return (standard - standard.min()) / likelihood.size if events else standard

    def entries(self, part: int, step: int = 1) -> Entries:
        """Of the contexts or the chosen actions, but for counters and clocks."""
        turn, history, places = self.turn, self.turn.history, self.sample.places[::step]
        encoder: Encoder = turn.features if part == CONTEXT else turn.action_features.encoder
        where = history.entries_of(places, part, part + 1)
        rounds = np.arange(len(places)).repeat(np.diff(history.spans[places])[:, part])
        slots = history.slots[where]
        kept = (slots > 0) & (encoder.scaler.counters[slots] == 0)
        keys = encoder.vocabulary.keys[slots[kept]]
        return Entries(rounds[kept], keys, np.where(keys & 1, 1.0, history.values[where[kept]]))

    def columns(self, part: int, features: Features) -> Singles2:
        """As `PriorColumns.read` gives them."""
        dense, count = np.zeros((len(self.sample.rows), features.width), "f4"), len(features.keys)
        dense[:, 0], entries, known = 1.0, self.entries(part), np.array(features.keys, int)
        found = np.isin(entries.keys, known)
        rounds, keys, values = entries.rounds[found], entries.keys[found], entries.values[found]
        at = np.argsort(known)[np.searchsorted(np.sort(known), keys)]
        scores = (values - np.array(features.centres)[at]) * np.array(features.gains)[at]
        dense[rounds, 1 + at] = scores = np.where(keys & 1, 1.0, scores.clip(-FARTHEST, FARTHEST))
        bent = at < features.bent
        dense[rounds[bent], 1 + count + at[bent]] = np.abs(scores[bent]) - USUAL_DISTANCE
        return dense

    def comparisons(self) -> Singles2:
        """Cosines and equal categories, each summed over the pairs of fields."""
        terms = self.sample.comparisons(self.turn)
        return np.c_[terms[:, COSINE:DOT].sum(axis=1), terms[:, EQUAL:PRODUCTS].sum(axis=1)]  # type: ignore[no-any-return]


def common_features(tasks: list[PastTask], part: int, most: int) -> Features:
    """The commonest that vary. Numbers that have more than two values come first, and are bent."""
    steps = [1 + task.turn.history.entries // _SAMPLED for task in tasks]
    sampled = [task.entries(part, step) for task, step in zip(tasks, steps, strict=True)]
    rounds = sum(len(task.sample.rows[::step]) for task, step in zip(tasks, steps, strict=True))
    _, keys, values = map(np.concatenate, zip(*sampled, strict=True))
    order = np.argsort(keys, kind="stable")
    keys, starts, uses = np.unique(keys[order], return_index=True, return_counts=True)
    found: list[tuple[bool, int, float, float]] = []
    for at in np.argsort(-uses, kind="stable").tolist():
        if uses[at] < max(_LEAST_USES, _LEAST_SHARE * rounds) or len(found) == most:
            break
        key, seen = int(keys[at]), values[order[starts[at] : starts[at] + uses[at]]]
        if key & 1:
            found += [(True, key, 0.0, 0.0)] if uses[at] < rounds else []
        elif scale := _scale(seen):
            found.append((len(np.unique(seen)) < 3, key, *scale))
    found.sort(key=lambda feature: feature[0])
    flat, kept, centres, gains = ([feature[i] for feature in found] for i in range(4))
    return Features(kept, centres, gains, min(flat.count(False), _MOST_BENT))  # type: ignore[arg-type]


def _scale(values: Floats) -> tuple[float, float] | None:
    """A centre and a gain that no outlier sways, rounded so that they give no value away."""
    values = values.clip(*np.quantile(values, [0.002, 0.998], method="nearest")).clip(-1e140, 1e140)
    deviation = float(f"{values.std():.3g}")
    if not deviation > max(1e-12 * abs(values.mean()), 1e-140):
        return None
    step = deviation / _CENTRE_STEPS
    return float(step * np.rint(values.mean() / step)), 1 / deviation

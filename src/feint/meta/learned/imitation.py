"""The first phase: AggreVaTe, as in MÊLÉE. The network learns to pick what the expert values most.

It is fitted to the value of its choice, not to each action's error, so that it spends nothing on
differences that would change no decision.
"""

import numpy as np
from scipy.special import softmax

from feint.compiled import Floats, Floats2
from feint.explorers.parts.network import CORRECTION, HIDDEN, INPUTS, Weights
from feint.meta.learned.expert import Advice

_STEPS, _BATCH, _RATE, _DECAY = 3000, 512, 0.004, 1.0
_SOFTNESS = 0.25  # The temperature of the choice while it is fitted, in the signals' unit.


def join(gathered: list[Advice]) -> Advice:
    return Advice(*map(np.concatenate, zip(*gathered, strict=True)))


def slopes(advice: Advice, hidden: Floats2, output: Floats) -> tuple[Floats2, Floats]:
    """The gradient, in both layers, of a soft choice's mean value plus its entropy."""
    active = np.maximum(advice.signals @ hidden, 0)
    warmth = _SOFTNESS * advice.units[:, :1]
    scores = advice.estimates + advice.units * (active @ output)
    chances = softmax(np.where(advice.units > 0, scores / warmth, -np.inf), axis=1)
    surprises = advice.values - scores
    pulls = chances * (surprises - (chances * surprises).sum(1)[:, None]) * advice.units / warmth
    pulls, active = pulls.ravel() / len(pulls), active.reshape(-1, HIDDEN)
    back = (active > 0) * np.outer(pulls, output)
    return advice.signals.reshape(-1, INPUTS).T @ back, pulls @ active


def imitate(weights: Weights, advice: Advice, seed: int) -> Weights:
    """Fit the correction, by Adam with weight decay (Loshchilov and Hutter, 2019)."""
    random, seen = np.random.default_rng(seed), advice.signals[advice.units > 0]
    centres, scales = seen.mean(axis=0, dtype=float), seen.std(axis=0, dtype=float) + 0.05
    centres[0], scales[0] = 0.0, 1.0  # The first signal is always 1.
    layers = [random.normal(0, 0.1, (INPUTS, HIDDEN)), random.normal(0, 0.02, HIDDEN)]
    means, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]
    picks = random.choice(
        len(advice.stakes), (_STEPS, _BATCH), p=advice.stakes / advice.stakes.sum()
    )
    for step, picked in enumerate(picks, 1):
        batch = Advice(*(column[picked] for column in advice))
        batch = batch._replace(signals=(batch.signals - centres) / scales)
        rate = _RATE * min(10 * step, _STEPS - step) / _STEPS
        for layer, slope, mean, square in zip(
            layers, slopes(batch, *layers), means, squares, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += (slope**2 - square) / min(step, 500)
            layer += rate * (mean / (np.sqrt(square) + 1e-9) - _DECAY * layer)
    hidden, outputs = layers[0] / scales[:, None], np.zeros_like(weights.outputs)
    hidden[0] -= centres @ hidden
    outputs[CORRECTION] = layers[1]
    return weights._replace(hidden=hidden, outputs=outputs)


def information_line(advice: Advice) -> Floats:
    """By signal, how the expert's value of information rises with it.

    That value is far noisier than the rest, so it gets a line, for the next phase to weigh.
    """
    offered = advice.units > 0
    signals, values = (
        advice.signals[offered].astype(float),
        advice.information[offered].clip(-60, 60),
    )
    gram = signals.T @ signals + len(signals) / 100 * np.eye(INPUTS)
    return np.linalg.solve(gram, values @ signals)

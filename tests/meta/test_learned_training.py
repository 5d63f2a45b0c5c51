from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import entr

import feint
from feint.explorers.parts.network import (
    BONUS,
    CORRECTION,
    HIDDEN,
    INPUTS,
    upper_confidence_weights,
)
from feint.meta import learned
from feint.meta.learned.evolution import Family, descend, play, probe
from feint.meta.learned.expert import Advice
from feint.meta.learned.imitation import imitate, information_line, slopes
from feint.meta.learned.tasks import KINDS, draw_lesson


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "catalogue"])
def test_a_lesson_s_rewards_have_the_means_that_it_claims(kind):
    for seed in range(6):
        lesson = draw_lesson(np.random.default_rng(seed), kind, 1500)
        stream = lesson.stream
        columns = stream.columns.reshape(len(stream.offers), -1)[stream.offer_of]
        errors = np.take_along_axis(stream.payoffs, columns, 1) - lesson.expected
        errors *= lesson.expected - lesson.expected.mean() + 0.1
        assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(errors.size)


def made_advice(count):
    """The truth is a known correction away, and the last candidate is often missing."""
    random = np.random.default_rng(0)
    signals = random.uniform(-1, 1, (count, 3, INPUTS))
    signals[..., 0] = 1.0
    units, estimates = random.uniform(0.5, 1, (count, 3)), random.normal(0, 0.3, (count, 3))
    units[::2, 2] = 0.0
    values = estimates + units * (np.abs(signals[..., 1]) - signals[..., 2])
    return Advice(signals, units, estimates, values, 2 * signals[..., 3], np.ones(count))


def test_imitation_s_gradient_is_that_of_its_objective():
    advice, random = made_advice(50), np.random.default_rng(1)

    def objective(hidden, output):
        scores = advice.estimates + advice.units * (np.maximum(advice.signals @ hidden, 0) @ output)
        warmth = 0.25 * advice.units[:, :1]
        chances = np.exp(scores / warmth) * (advice.units > 0)
        chances /= chances.sum(axis=1, keepdims=True)
        return (chances * advice.values + warmth * entr(chances)).sum(axis=1).mean()

    layers = random.normal(0, 0.2, (INPUTS, HIDDEN)), random.normal(0, 0.2, HIDDEN)
    moves = [1e-7 * random.normal(size=layer.shape) for layer in layers]
    rise = objective(*map(np.add, layers, moves)) - objective(*layers)
    assert sum(map(np.vdot, slopes(advice, *layers), moves)) == pytest.approx(rise, rel=1e-3)


def test_imitation_recovers_the_expert_s_rules():
    advice = made_advice(5000)
    weights = imitate(upper_confidence_weights(), advice, seed=0)
    corrections = np.maximum(advice.signals @ weights.hidden, 0) @ weights.outputs[CORRECTION]
    scores, missing = advice.estimates + advice.units * corrections, 100 * (advice.units == 0)
    assert np.mean((scores - missing).argmax(1) == (advice.values - missing).argmax(1)) > 0.9
    assert information_line(advice) == pytest.approx(2 * np.eye(INPUTS)[3], abs=0.1)


def test_evolution_finds_the_bonus_of_least_regret():
    zeros, random = np.zeros(INPUTS), np.random.default_rng(0)
    family = Family(upper_confidence_weights(), zeros, zeros, zeros + 100)
    point = np.zeros(family.size)
    with patch("feint.meta.learned.evolution.play", lambda w, *_: abs(w.direct[BONUS, 0] - 1)):
        for _ in range(40):
            point = descend(point, [probe(family, point, None, random) for _ in range(20)])
    assert family.at(point).direct[BONUS, 0] == pytest.approx(1, abs=0.1)


def test_a_run_s_regret_is_lower_for_a_sound_bonus_than_for_a_huge_one():
    lessons = [draw_lesson(np.random.default_rng(seed), "linear", 300) for seed in range(8)]
    sound, huge = (
        np.mean([play(upper_confidence_weights(width), lesson, 0) for lesson in lessons])
        for width in (1.0, 30.0)
    )
    assert 0 < sound < 0.7 * huge < 1


def test_an_interrupted_run_goes_on_to_the_same_weights(tmp_path):
    options = {"tables": [feint.read_table("iris")], "iterations": 2, "episodes": 2, "workers": 1}
    whole = learned.train(**options)

    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learned.train(**options, checkpoint=tmp_path / "progress", progress=interrupt)
    with pytest.raises(ValueError, match="other settings"):
        learned.train(**options, seed=1, checkpoint=tmp_path / "progress")
    steps = []
    resumed = learned.train(
        **options, checkpoint=tmp_path / "progress", progress=lambda done, _: steps.append(done)
    )
    assert steps[0] == 2
    assert np.array_equal(resumed.weights.direct, whole.weights.direct)
    resumed.save(tmp_path / "tuned")
    assert (
        feint.simulate("iris", explorer=f"learned:weights={tmp_path / 'tuned'}").mean_reward > 0.7
    )

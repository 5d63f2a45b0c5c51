import numpy as np
import pytest

import feint
from feint.explorers.parts.network import BONUS, upper_confidence_weights
from feint.meta import learned
from feint.meta.learned.evolution import Family, descend, probe
from feint.meta.learned.imitation import Advice, imitate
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


def test_imitation_recovers_the_expert_s_rules():
    start = upper_confidence_weights()
    signals = np.random.default_rng(0).uniform(-1, 1, (20_000, len(start.hidden)))
    signals[:, 0] = 1.0
    corrections = np.abs(signals[:, 1]) - signals[:, 2]
    advice = Advice(signals, corrections, 2 * signals[:, 3], np.ones(len(signals)))
    weights, line = imitate(start, [advice], seed=0)
    fitted = (
        np.maximum(signals @ weights.hidden, 0) @ weights.outputs[0] + signals @ weights.direct[0]
    )
    assert np.std(fitted - corrections) < 0.15
    assert line == pytest.approx(2 * np.eye(len(line))[3], abs=0.1)


def test_evolution_narrows_a_bonus_that_is_too_wide():
    start = upper_confidence_weights(3.0)
    zeros = np.zeros(len(start.hidden))
    family, random = Family(start, zeros, zeros, zeros + 100), np.random.default_rng(0)
    point = np.zeros(family.size)
    lessons = [draw_lesson(random, "labels", 100) for _ in range(60)]
    # Scaled up, so that a few short lessons are enough to tell.
    wide = family._replace(look_ahead=np.eye(len(zeros))[0] * 15)
    point = descend(point, [probe(wide, point, lesson, random) for lesson in lessons])
    assert wide.at(point).direct[BONUS, 0] < 2.5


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

from unittest.mock import Mock, patch

import numpy as np
import pytest

import feint
from feint.explorers.parts.learned_weights import starting_weights, weights_file
from feint.explorers.parts.rule import upper_confidence
from feint.meta import learned
from feint.meta.learned import beliefs, evolution
from feint.meta.learned.hyperpriors import fit_hyperpriors
from feint.meta.learned.tasks import KINDS, draw_task
from feint.models.bayes.hyperprior import GRID, GROUPS
from feint.models.bayes.settings import starting_settings


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "catalogue"])
def test_a_task_s_rewards_have_the_means_that_it_claims(kind):
    for seed in range(6):
        task = draw_task(np.random.default_rng(seed), kind, 1500)
        stream = task.stream
        columns = stream.columns.reshape(len(stream.offers), -1)[stream.offer_of]
        errors = np.take_along_axis(stream.payoffs, columns, 1) - task.expected
        errors *= task.expected - task.expected.mean() + 0.1
        by_round = errors.mean(axis=1)  # A round's actions may share their luck.
        assert abs(by_round.mean()) < 4 * by_round.std() / np.sqrt(len(by_round))


def test_hyperpriors_find_the_two_kinds_of_task_that_left_the_evidence():
    logs = np.log(GRID)
    truths = [np.log(0.002)] * 150 + [np.log(2.0)] * 50
    tasks = [{"rare": np.tile(np.exp(-((logs - t) ** 2)), (len(GROUPS), 1))} for t in truths]
    fitted = fit_hyperpriors(starting_settings(), tasks)
    prior = fitted.hyperprior("rare")
    assert prior.shares @ prior.chances[:, 0] @ (GRID < 0.06) == pytest.approx(0.75, abs=0.03)
    assert np.log(prior.usual()[0]) == pytest.approx(np.mean(truths), abs=0.2)
    assert fitted.hyperpriors["numbers"] == starting_settings().hyperpriors["numbers"]


def test_in_the_simulator_of_beliefs_a_sound_rule_beats_greedy_and_random_play():
    rules = [upper_confidence(1.0), upper_confidence(0.05, 0.01), upper_confidence(1.0, 100.0)]
    sound, greedy, hot = beliefs.regrets(rules, 600, np.random.default_rng(0)).mean(axis=0)
    assert 0 < sound < 0.9 * min(greedy, hot)


def test_the_gradient_of_whole_runs_points_to_more_regret_and_ignores_most_luck():
    origin, random = starting_weights(), np.random.default_rng(0)
    task = Mock(kind="any", stakes=1.0)

    def play(weights, *_):
        return weights.settings.values["pull"] * random.uniform(0.5, 1.5), {}

    with patch.object(evolution, "play", play):
        pairs = [evolution.play_pair(origin, task, random) for _ in range(400)]
    gradient = evolution.run_gradient(pairs)
    assert gradient[list(origin.settings.values).index("pull")] == pytest.approx(0.25, abs=0.06)
    assert np.mean(gradient == 0) > 0.5


def test_a_run_s_regret_is_lower_for_a_sound_temperature_than_for_a_huge_one():
    tasks = [draw_task(np.random.default_rng(seed), "linear", 300) for seed in range(8)]
    sound, huge = (
        np.mean([evolution.play(weights, task, 0)[0] for task in tasks])
        for temperature in (0.03, 100.0)
        for weights in [starting_weights()._replace(rule=upper_confidence(1.0, temperature))]
    )
    assert 0 < sound < 0.8 * huge < 1


def test_an_interrupted_run_goes_on_to_the_same_weights(tmp_path):
    options = {"tables": [feint.read_table("iris")], "iterations": 2, "episodes": 2, "workers": 1}
    whole = learned.train(**options)

    def interrupt(done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learned.train(**options, checkpoint=tmp_path / "progress", progress=interrupt)
    with pytest.raises(ValueError, match="other settings"):
        learned.train(**options, seed=1, checkpoint=tmp_path / "progress")
    steps = []
    resumed = learned.train(
        **options, checkpoint=tmp_path / "progress", progress=lambda done, _: steps.append(done)
    )
    assert steps == [2, 3]
    assert weights_file(resumed.weights, {}) == weights_file(whole.weights, {})
    resumed.save(tmp_path / "tuned")
    assert (
        feint.simulate("iris", explorer=f"learned:weights={tmp_path / 'tuned'}").mean_reward > 0.7
    )

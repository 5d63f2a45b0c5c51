import numpy as np

import feint
from feint.meta.catalogue_tasks import catalogue_task


def test_expected_rewards_are_those_of_the_positions_drawn_and_can_be_learned():
    errors, shares = [], []
    for seed in range(8):
        task = catalogue_task(np.random.default_rng(seed), 300)
        played = task.stream.replay(task.stream.order)
        feint.Bandit(explorer="linucb:alpha=0.4", seed=0).run(played)
        noise = played.rewards - task.expected[np.arange(300), played.positions]
        errors.append(noise.mean() / noise.std() * 300**0.5)
        uniform = task.expected.max(1) - task.expected.mean(1)
        shares.append(task.regrets(played).sum() / uniform.sum())
    assert np.abs(errors).max() < 3.5
    assert np.mean(shares) < 0.65

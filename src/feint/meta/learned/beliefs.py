"""A simulator of beliefs alone, in which a whole run of the rule takes well under a millisecond.

Rewards are linear and Gaussian, the learner's posterior is exact, and each step stands for many
rounds. So the only thing left to get right is how much to explore.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Floats3, Ints, Part, kernel
from feint.compiled.bits import RandomStream
from feint.explorers.parts.rule import Rule, RuleWeights
from feint.meta.learned.worlds import Random, log_uniform
from feint.models import Turn

_MOST_TRAITS = 6
_STEPS, _STEPS_PER_ACTION = 240, 8


class Beliefs(Part):
    """One task. A context is a 1 followed by some traits, and the noise of a step is `noise`."""

    noise: float
    batch: int
    priors: Floats  # By input.
    contexts: Floats2  # By step, as are the next two.
    expected: Floats2
    luck: Floats2  # By action and by how often it has been played, so that twin runs share it.
    weights: Floats2  # By action, as are the next two.
    covariances: Floats3
    plays: Ints
    chosen: Ints
    gain: Floats
    sampler: RandomStream

    def __init__(self, random: Random) -> None:
        actions = int(log_uniform(random, *((2.3, 15) if random.random() < 0.85 else (15, 120))))
        traits = int(random.integers(1, _MOST_TRAITS + 1)) * (random.random() < 0.5)
        steps, personal = (
            max(_STEPS, _STEPS_PER_ACTION * actions),
            random.uniform(0.1, 1) * bool(traits),
        )
        self.priors = np.r_[1 - personal, np.full(traits, personal / max(traits, 1))]
        # An action's precision after an even share of the rounds, over its prior's.
        self.information = log_uniform(random, 0.7, 500 if actions < 30 else 50)
        self.noise = steps / actions / self.information
        batched = random.random() < 0.3
        self.batch = int(steps / log_uniform(random, 3, 30)) if batched else 1
        self.contexts = np.c_[np.ones(steps), random.normal(size=(steps, traits))]
        # The learner's prior is not quite right, as in life.
        truth = random.standard_t(8, (actions, 1 + traits)) * np.sqrt(0.75 * self.priors)
        self.expected = self.contexts @ truth.T * random.lognormal(0, 0.4)
        self.luck = random.normal(size=(actions, steps)) * math.sqrt(self.noise)
        self.weights, self.covariances = 0 * truth, np.zeros((actions, 1 + traits, 1 + traits))
        self.plays, self.chosen = np.zeros(actions, int), np.zeros(steps, int)
        self.gain, self.sampler = np.zeros(1 + traits), RandomStream(int(random.integers(2**31)))

    def regret(self, rule: Rule, turn: Turn) -> float:
        """As a share of uniform play's, scaled up in long runs so that all lengths count alike."""
        self.weights[:], self.covariances[:], self.plays[:] = 0.0, np.diag(self.priors), 0
        self.sampler.draws = 0
        usual = (self.expected.max(axis=1) - self.expected.mean(axis=1)).mean()
        return float(self._play(rule, turn) * (1 + self.information) ** 0.3 / (0.5 * usual + 0.5))

    @kernel
    def _predict(self, turn: Turn, step: int) -> None:
        context, size, prior = self.contexts[step], len(self.priors), 0.0
        for action in range(turn.offered):
            mean = variance = 0.0
            for i in range(size):
                mean += self.weights[action, i] * context[i]
                for j in range(size):
                    variance += context[i] * self.covariances[action, i, j] * context[j]
            turn.means[action], turn.variances[action] = mean, variance
        for i in range(size):
            prior += self.priors[i] * context[i] * context[i]
        turn.diagnostics.prior_variance = prior
        turn.diagnostics.personal_share = 1.0 - self.priors[0] / prior

    @kernel
    def _learn(self, step: int) -> None:
        action, context, gain = self.chosen[step], self.contexts[step], self.gain
        covariance, weights, variance = self.covariances[action], self.weights[action], self.noise
        error = self.expected[step, action] + self.luck[action, self.plays[action]]
        for i in range(len(gain)):
            gain[i] = 0.0
            for j in range(len(gain)):
                gain[i] += covariance[i, j] * context[j]
            variance += gain[i] * context[i]
            error -= weights[i] * context[i]
        for i in range(len(gain)):
            weights[i] += gain[i] * error / variance
            for j in range(len(gain)):
                covariance[i, j] -= gain[i] * gain[j] / variance
        self.plays[action] += 1

    @kernel
    def _play(self, rule: Rule, turn: Turn) -> float:
        turn.offered, turn.diagnostics.noise, turn.delay = (
            len(self.plays),
            self.noise,
            self.batch - 1.0,
        )
        steps, regret = len(self.chosen), 0.0
        for step in range(steps):
            turn.diagnostics.rounds = step - step % self.batch + 0.25
            self._predict(turn, step)
            rule.distribute(turn)
            self.chosen[step] = self.sampler.choose(turn.probabilities, turn.offered)
            best = self.expected[step, 0]
            for action in range(turn.offered):
                best = self.expected[step, action] if self.expected[step, action] > best else best
                regret -= turn.probabilities[action] * self.expected[step, action]
            regret += best
            for earlier in range(
                step + 1 - self.batch, step + 1 if (step + 1) % self.batch == 0 else -steps
            ):
                self._learn(earlier)
        return regret / steps


def regrets(rules: list[RuleWeights], tasks: int, random: Random) -> Floats2:
    """By task and rule. All rules meet the same tasks and the same luck."""
    turn, parts = Turn(), [Rule(weights) for weights in rules]
    return np.array(
        [[task.regret(rule, turn) for rule in parts] for task in map(Beliefs, [random] * tasks)]
    )

"""A simulator of beliefs alone, in which a whole run of the rule takes well under a millisecond.

Rewards are Gaussian, the learner fits a line to each action, and each step stands for many rounds,
which are shared out as the rule says. So the only thing left to get right is how to explore. As in
life, the context and the time also move all actions in ways that the learner cannot fit. A rule
with too little chance in it plays each action in contexts and times of its own, and then takes
those effects for the action's.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Floats3, Part, kernel
from feint.explorers.parts.rule import Rule, RuleWeights
from feint.meta.learned.worlds import Random, log_uniform
from feint.models import Turn

_MOST_TRAITS = 6
_LEAST_SHARE = 0.003  # Less teaches too little to be worth the time.
_STEPS, _STEPS_PER_ACTION = 240, 8


class Beliefs(Part):
    """One task. A context is a 1 followed by some traits, and the noise of a step is `noise`."""

    noise: float
    batch: int
    one_right: bool
    priors: Floats  # By input.
    contexts: Floats2  # By step, as are the next three.
    expected: Floats2
    luck: Floats2
    shares: Floats2
    weights: Floats2  # By action, as is the next.
    covariances: Floats3
    gain: Floats

    def __init__(self, random: Random) -> None:
        actions = int(log_uniform(random, *((2.3, 15) if random.random() < 0.85 else (15, 120))))
        traits = int(random.integers(1, _MOST_TRAITS + 1)) * (random.random() < 0.7)
        steps, personal = (
            max(_STEPS, _STEPS_PER_ACTION * actions),
            log_uniform(random, 0.1, 1) * bool(traits),
        )
        # Where one action is right, as a classifier finds, nothing can move all actions together.
        self.one_right = bool(traits) and random.random() < 0.25
        personal = random.uniform(0.6, 1) if self.one_right else personal
        self.priors = np.r_[1 - personal, np.full(traits, personal / max(traits, 1))]
        # An action's precision after an even share of the rounds, over its prior's.
        self.information = log_uniform(random, 0.7, 500 if actions < 30 else 50)
        self.noise = steps / actions / self.information
        batched = random.random() < 0.3
        self.batch = int(steps / log_uniform(random, 3, 30)) if batched else 1
        self.contexts = np.c_[np.ones(steps), random.normal(size=(steps, traits))]
        # The learner's prior is not quite right, as in life.
        truth = random.standard_t(8, (actions, 1 + traits)) * np.sqrt(0.75 * self.priors)
        truth[:, 1:] *= 1.0 if self.one_right else random.choice([0.0, 1.4])
        self.expected = self.contexts @ truth.T * random.lognormal(0, 0.4)
        self.luck = random.normal(size=(steps, actions))
        last = self.contexts[:, -1]
        unfitted = random.uniform(0, 3) * (np.sign(last) - 0.8 * last) * bool(traits)
        swings = np.sin(np.linspace(0, log_uniform(random, 3, 60), steps) + random.uniform(0, 7))
        unfitted += random.choice([0, 0, 0, 0.7]) * swings
        unfitted *= not self.one_right
        self.expected += unfitted[:, None]
        self.weights, self.covariances = 0 * truth, np.zeros((actions, 1 + traits, 1 + traits))
        self.shares, self.gain = np.zeros((steps, actions)), np.zeros(1 + traits)

    def regret(self, rule: Rule, turn: Turn) -> float:
        """As a share of uniform play's, scaled up in long runs so that all lengths count alike."""
        self.weights[:], self.covariances[:] = 0.0, np.diag(self.priors)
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
    def _learn(self, step: int, action: int) -> None:
        context, gain, share = self.contexts[step], self.gain, self.shares[step, action]
        if share < _LEAST_SHARE:
            return
        covariance, weights = self.covariances[action], self.weights[action]
        variance = self.noise / share
        error = self.expected[step, action] + self.luck[step, action] * math.sqrt(variance)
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

    @kernel
    def _play(self, rule: Rule, turn: Turn) -> float:
        turn.offered, turn.diagnostics.noise, turn.delay = (
            len(self.weights),
            self.noise,
            self.batch - 1.0,
        )
        turn.diagnostics.classifier_weight = 0.6 if self.one_right else 0.0
        steps, regret = len(self.shares), 0.0
        for step in range(steps):
            turn.diagnostics.rounds = step - step % self.batch + 0.25
            self._predict(turn, step)
            rule.distribute(turn)
            best = self.expected[step, 0]
            for action in range(turn.offered):
                best = self.expected[step, action] if self.expected[step, action] > best else best
                self.shares[step, action] = turn.probabilities[action]
                regret -= turn.probabilities[action] * self.expected[step, action]
            regret += best
            for earlier in range(
                step + 1 - self.batch, step + 1 if (step + 1) % self.batch == 0 else -steps
            ):
                for action in range(turn.offered):
                    self._learn(earlier, action)
        return regret / steps


def regrets(rules: list[RuleWeights], tasks: int, random: Random) -> Floats2:
    """By task and rule. All rules meet the same tasks and the same luck."""
    turn, parts = Turn(), [Rule(weights) for weights in rules]
    turn.plays[0], turn.reward_means[0] = 1e12, 1.0  # Gaussian rewards leave no success rare.
    return np.array(
        [[task.regret(rule, turn) for rule in parts] for task in map(Beliefs, [random] * tasks)]
    )

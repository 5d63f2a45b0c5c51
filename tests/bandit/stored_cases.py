"""The tasks that the stored bandits were trained on, and the user's classes that some hold.

A task gives round `t`'s context, its offer (None for the bandit's own) and each action's chance of
paying. Tasks draw only from `Random.random`, whose sequence Python keeps between versions. Saved
files name this module and its classes, so neither may be renamed.
"""

from random import Random

import numpy as np

from feint.explorers import Explorer, ModelExplorer
from feint.models import Model
from feint.policies import Functions, PolicyClass

GARMENTS = ["coat", "cap", "umbrella"]
DRINKS = {
    "tea": {"price": 3.0, "served": "hot"},
    "cola": {"price": 2.0, "served": "cold"},
    "soup": {"price": 5.0, "served": "hot"},
}
PRIZE = 5.0
RETIRED_AT = 2500  # The last round of `seasons` in which hail is seen, until the bandit is saved.
SEASONS_ROUNDS = 12_000


def pick(random, choices):
    return choices[int(random.random() * len(choices))]


def one_best(actions, best):
    return {action: 0.9 if action == best else 0.1 for action in actions}


def weather(random, t):
    sky, wind = pick(random, ["snow", "sun"]), 40 * random.random()
    context = {"sky": sky, "wind": wind, "user": {"tags": ["app", pick(random, ["new", "old"])]}}
    return context, None, one_best(GARMENTS, "coat" if sky == "snow" else "cap")


def seasons(random, t):
    """Only the rounds that have left the default's history show that hail needs an umbrella."""
    context, _, chances = weather(random, t)
    if not RETIRED_AT <= t < SEASONS_ROUNDS and random.random() < 0.3:
        return context | {"sky": "hail"}, None, one_best(GARMENTS, "umbrella")
    return context, None, chances


def vectors(random, t):
    """No line divides the two actions."""
    context = [2 * random.random() - 1 for _ in range(6)]
    return context, None, one_best([0, 1], int(context[0] * context[1] > 0))


def labels(random, t):
    """Exactly one action pays."""
    context = [random.random() for _ in range(4)]
    return context, None, {action: float(context[action] == max(context)) for action in range(4)}


def no_context(random, t):
    return None, None, {"coat": 0.2, "cap": 0.6, "umbrella": 0.3}


def churn(random, t):
    """Passing tags and actions overflow the budgets of both."""
    context, _, chances = weather(random, t)
    chances |= {f"offer{t}": 0.0}
    tags = [f"t{t // 2}-{n}" for n in range(24)]
    return context | {"tags": tags}, list(chances), chances


def drinks(random, t):
    degrees = 35 * random.random()
    wanted = "cold" if degrees > 18 else "hot"
    chances = {
        name: 0.6 * (drink["served"] == wanted) + 0.05 * (6 - drink["price"])
        for name, drink in DRINKS.items()
    }
    return {"degrees": degrees}, None, chances


def stories(random, t):
    """Every round has new actions, which only their features describe."""
    topics = ["arts", "sport", "money"]
    context = {"follows": pick(random, topics), "taste": [random.random() - 0.5 for _ in range(3)]}
    offer = {
        f"story{t}-{n}": {"topic": topic, "style": [random.random() - 0.5 for _ in range(3)]}
        for n, topic in enumerate(topics)
    }
    chances = {
        name: 0.3
        + 0.4 * (story["topic"] == context["follows"])
        + 0.4 * float(np.dot(story["style"], context["taste"]))
        for name, story in offer.items()
    }
    return context, offer, chances


def towns(random, t):
    """Contexts spell in lower case what the fitted table had as `AGE` and `Home Town`."""
    age, town = 20 + 50 * random.random(), pick(random, ["New York", "San Juan", "Oslo"])
    best = "umbrella" if town == "New York" else "coat" if age > 45 else "cap"
    return {"age": age, "home_town": town}, None, one_best(GARMENTS, best)


def play(bandit, task, first, rounds, *, learn=True):
    """The mean expected reward of the actions taken. Without `learn`, they are the best ones."""
    random, total = Random(first), 0.0
    for t in range(first, first + rounds):
        context, offer, chances = task(random, t)
        decision = bandit.decide(context, offer, explore=learn)
        total += PRIZE * chances[decision.action]
        paid = random.random() < chances[decision.action]
        if learn:
            bandit.learn(decision, PRIZE * paid)
    return total / rounds


class Softmax(ModelExplorer):
    def __init__(self, sharpness=10.0, model="ridge"):
        super().__init__(model)
        self.sharpness = sharpness

    def distribute(self, turn):
        self.estimate(turn)
        means = turn.means[: turn.offered]
        weights = np.exp(self.sharpness * (means - means.max()))
        turn.probabilities[: turn.offered] = weights / weights.sum()


class StayIfPaid(Explorer):
    """It has no model, and keeps every kind of state that a file can hold."""

    def __init__(self):
        self.wins, self.latest, self.notes = {}, [], ("stay", 0.1, None, np.arange(3))

    def distribute(self, turn):
        weights = np.array([1.0 + self.wins.get(action, 0) for action in turn.actions])
        turn.probabilities[: turn.offered] = weights / weights.sum()

    def learn(self, turn):
        action = turn.actions[turn.chosen]
        self.wins[action] = self.wins.get(action, 0) + int(turn.reward > 0.5)
        self.latest = [*self.latest[-4:], action]


class RecentMean(Model):
    def __init__(self, rate=0.1):
        self.rate, self.means = rate, np.zeros(0)

    def resize(self, features, actions):
        self.means = np.append(self.means, np.full(actions - len(self.means), 0.5))

    def forget(self, slots, rows):
        self.means[rows] = 0.5

    def rescale(self, turn, factor, shift):
        tried = turn.plays > 0
        self.means[tried] = factor * self.means[tried] + shift

    def predict(self, turn):
        turn.means[: turn.offered] = self.means[turn.rows[: turn.offered]]

    def learn(self, turn):
        row = turn.rows[turn.chosen]
        self.means[row] += self.rate * (turn.reward - self.means[row])


class Forecasters(Functions):
    functions = (
        lambda context, actions: "coat" if context["sky"] == "snow" else "cap",
        lambda context, actions: {"coat": 0.3, "umbrella": 0.7},
    )


class Constants(PolicyClass):
    def apply(self, policy, examples):
        return examples.play_of(np.full(len(examples), policy))

    def argmax(self, examples, rewards):
        return max(examples.action_keys.tolist(), key=lambda a: self.apply(a, examples) @ rewards)

    def log_size(self, examples):
        return np.log(len(examples.action_keys))

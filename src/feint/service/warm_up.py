"""Take a bandit through all that a service asks of it, which compiles every kernel on the way."""

import random

from feint.api import Bandit

ROUNDS = 1500  # enough for each model's first refit


def warm_up(bandit: Bandit) -> None:
    draw = random.Random(0)
    for number in range(ROUNDS):
        x = draw.random()
        context = {"x": x, "day": draw.choice("MTWF"), "note": "a few words"}
        featured = {name: {"price": draw.random(), "kind": name} for name in "abc"}
        decision = bandit.decide(context, featured if number > ROUNDS // 2 else list(featured))
        bandit.learn(decision, float(draw.random() < x * (decision.action == "b")))
    copy = Bandit.from_bytes(bandit.to_bytes())
    copy.rank(context, 2, featured)
    copy.summary()
    costs = dict.fromkeys(featured, 1.0) if copy.explorer.uses_estimates else None
    copy.configure(holdout=0.5, costs=costs)
    copy.decide_many([context] * 20, featured)
    copy.forget_history()

"""The public bandit: one that decides, reads logs and gives its reasons."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from feint import explorers
from feint.bandit import Actions, Offer, Range
from feint.bandit.driver import Progress
from feint.bandit.engine import ESTIMATE
from feint.bandit.prior import PriorSource, interpolated
from feint.bandit.summary import Summary
from feint.compiled import Floats
from feint.features import Context, read_context
from feint.production.controls import Controls
from feint.production.decider import Decider, GivenCosts, refuse_bounds
from feint.production.draws import price_of

if TYPE_CHECKING:
    from feint.production.estimates import Estimate, Explanation


class Bandit(Decider):
    """Chooses among actions from a context, and learns from the reward of the one chosen.

    `actions` are strings or integers, a mapping from each to its features, or a `Range`.
    `explorer` is a name with optional parameters, such as `"linucb:alpha=0.5"`, or an object from
    `feint.explorers`, which is copied without anything that it has learned.
    `min_exploration` is a share of the probability that is spread evenly over the offered actions.
    With a `wait`, the bandit learns each decision by itself when that time has passed: with the sum
    of what `reward` has reported for it, or else with `default_reward`.
    `prior` is from `learn_prior`, or its file, or a mapping from actions to guesses of their means.
    The share `holdout` of all units gets the `baseline` action, or else an even draw: see `lift`.
    `costs`, by action, are taken off the rewards. With a `budget`, which is a mean cost per
    decision, they may be in any unit, and the reward is maximised within it.
    """

    def __init__(
        self,
        actions: Actions | Range | None = None,
        *,
        explorer: str | explorers.Explorer = explorers.DEFAULT,
        min_exploration: float = 0.0,
        seed: int | None = None,
        wait: float | timedelta | None = None,
        default_reward: float = 0.0,
        prior: PriorSource | None = None,
        holdout: float = 0.0,
        baseline: Any = None,
        costs: Mapping[Any, float] | None = None,
        budget: float | None = None,
    ) -> None:
        refuse_bounds(actions)
        if isinstance(actions, Range) and isinstance(prior, Mapping):
            prior = interpolated(prior, actions)
        super().__init__(
            actions.offer().as_given() if isinstance(actions, Range) else actions,
            explorer=explorer,
            min_exploration=min_exploration,
            seed=seed,
            wait=wait,
            default_reward=default_reward,
            prior=prior,
        )
        if isinstance(actions, Range):
            self._use(Controls(actions))
        self.configure(holdout=holdout, baseline=baseline, costs=costs, budget=budget)

    def _listed(self, actions: Any) -> Offer:
        """The actions to estimate. Those of a range are any of its numbers."""
        if span := self.range:
            return span.offer_of(span.listed(actions))
        return self._offered(actions)

    def _charges(self, offer: Offer, given: GivenCosts) -> Floats | float:
        costs = self._controls.costs_of(offer, given)
        return costs.charges(price_of(self._driver, costs, self.pacing)) if costs else 0.0

    def expected_rewards(self, context: Context = None, actions: Any = None) -> dict[Any, float]:
        """Each action's estimated reward, in the rewards' own units and within their range."""
        row, offer = read_context(context), self._listed(actions)
        with self._lock:
            self._driver.decide(row, offer, ESTIMATE)
            turn = self._driver.engine.turn
            return offer.by_action(turn.from_unit(turn.means[: turn.offered].clip(0, 1)).tolist())

    def estimates(
        self, context: Context = None, actions: Any = None, *, costs: GivenCosts = None
    ) -> "dict[Any, Estimate]":
        """For each action: `mean`, its 95% interval from `low` to `high`, and `best`, its chance
        of being the best once any costs are off."""
        from feint.production.estimates import estimates

        row, offer = read_context(context), self._listed(actions)
        with self._lock:
            return estimates(self._driver, row, offer, self._charges(offer, costs))

    def explain(
        self, context: Context = None, actions: Any = None, *, costs: GivenCosts = None
    ) -> "Explanation":
        """For each of the context's keys, how much it adds to the best action's lead over the next.

        The result is a dict that also has `action`, `runner_up` and `lead`.
        """
        from feint.production.estimates import explain

        row, offer = read_context(context), self._listed(actions)
        with self._lock:
            return explain(self._driver, row, offer, self._charges(offer, costs))

    def summary(self) -> Summary:
        summary = super().summary()
        if not (span := self.range):
            return summary
        points: dict[Any, Any] = dict(zip(span.names, span.points(), strict=True))

        def named(one: Any, *fields: str) -> Any:
            names = {field: getattr(one, field) for field in fields}
            return one._replace(**{field: points.get(name, name) for field, name in names.items()})

        features = [
            named(one, "favours", "disfavours")._replace(
                effects={points.get(name, name): effect for name, effect in one.effects.items()}
            )
            for one in summary.features
        ]
        return summary._replace(
            actions=[named(one, "action") for one in summary.actions],
            features=features,
            changes=[named(one, "action") for one in summary.changes],
        )

    def fit(self, log: Any, *, progress: Progress | None = None, **options: Any) -> Self:
        """Learn from decisions that any policy made. It is all or nothing.

        `log` is a log, or any source that `read_log` takes with these `options`. Rows are learned
        in the order of their decisions if the log tells it, and otherwise in a fixed shuffle.
        With `label` or `rewards`, it is a table of examples, as for `read_table`.

        >>> rows = [{"action": "tea", "reward": 0}, {"action": "soda", "reward": 1}]
        >>> Bandit(explorer="greedy").fit(rows).decide().action
        'soda'
        """
        from feint.formats.examples import training_log
        from feint.formats.holdout import holdout_sums
        from feint.formats.streams import LogStreams

        log = training_log(log, self.actions, options, self.range)
        with self._lock:
            streams, rounds = LogStreams(log, self, self._offer, self.range), self.rounds
            group = self._controls.holdout
            sums = group and holdout_sums(one for one in log if one.held_out is not None)
            with self._undone_on_error() as checkpoint:
                checkpoint.keep_history()  # `progress` may do anything to the bandit.
                streams.learn(progress)
            if group and sums:
                group.sums = group.sums.merge(sums)
            # A new bandit keeps the log's catalogue, since it remembers names but not features.
            catalogue = streams.catalogue
            if catalogue and catalogue.features and not (self._offer or rounds):
                self._offer = catalogue
        return self


def load(path: str | os.PathLike[str], *, seed: int | None = None) -> Bandit:
    """Open a saved bandit. `seed` starts a new random stream in place of the saved one."""
    return Bandit.load(path, seed=seed)

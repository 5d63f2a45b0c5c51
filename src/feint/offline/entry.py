"""`evaluate`: what another policy would have earned on a log."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from feint.api import Bandit
from feint.formats import read_log
from feint.offline.evaluation import Evaluation
from feint.offline.evaluator import Evaluator, Options
from feint.simulation.executors import here_or_on


def evaluate(
    log: Any,
    policy: Any,
    *,
    estimator: str = "auto",
    estimate_probabilities: bool = False,
    reward_range: tuple[float, float] | None = None,
    full_support: bool = False,
    bandwidth: float | None = None,
    cluster: str | None = None,
    **columns: Any,
) -> Evaluation:
    """Estimate a policy's mean reward, and its lift over the policy that made the log.

    `log` is a `Log`, or anything that `read_log` takes, with its options as further keywords.
    `policy` is an action, `"uniform"`, a mapping from action to probability, a ranked list of
    actions, a function `(context, actions)` that returns one of those, or a `Bandit`.
    A trained bandit is judged frozen, on rows that it has not learned from. An untrained one learns
    from earlier rows and is judged on later ones.

    `estimator` is `auto`, `ips`, `snips`, `dm` or `dr`. `estimate_probabilities` replaces the
    logged probabilities, or stands in for missing ones. `reward_range` gives the lowest and highest
    possible rewards, which are otherwise inferred from the log. `full_support` says that the logger
    gave every offered action a chance in every context, where the log itself cannot show it.
    `bandwidth` is how far a logged continuous action may lie from the policy's and still count.
    `cluster` is the address of a Dask scheduler, whose workers then read a large log's files.

    >>> log = [{"action": a, "reward": float(a == "b"), "probability": 0.5} for a in "abba" * 100]
    >>> print(evaluate(log, "b"))
    value 1.000 (0.982 to 1.000), lift +0.500 (+0.447 to +0.550), 200 effective rows of 400
    """
    if is_bandit := isinstance(policy, Bandit):
        policy = deepcopy(policy)  # Another thread may go on teaching the original.
    options = Options(estimator, estimate_probabilities, reward_range, full_support, bandwidth)
    source = read_log(log, **{"known_actions": _named_actions(policy)} | columns)
    with here_or_on(cluster) as pool:
        evaluator = Evaluator(source, options, pool, dense=is_bandit)
        (judged,) = evaluator.for_policy(policy)([policy])
        evaluation = replace(judged.evaluation, holdout=evaluator.holdout)
    if judged.page is None:
        warnings.warn(" ".join(evaluation.notes), stacklevel=2)
    return evaluation


def _named_actions(policy: Any) -> Any:
    """What tells a file without types whether its action 14 is a number or a text."""
    if isinstance(policy, Bandit):
        span = policy.range  # A grid's log is one of listed actions, with probabilities.
        return span.names if span and span.step else policy.actions
    named = policy if isinstance(policy, Mapping | list | tuple) else [policy]
    return [action for action in named if isinstance(action, str)]

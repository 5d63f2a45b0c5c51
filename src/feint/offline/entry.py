"""`evaluate`: what another policy would have earned on a log."""

import reprlib
import warnings
from collections.abc import Mapping
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np

from feint.bandit import Learner
from feint.bandit.driver import Progress
from feint.formats import Batch, read_log
from feint.offline import policies
from feint.offline.bandits import from_bandit
from feint.offline.choices import Choices
from feint.offline.evaluation import Evaluation
from feint.offline.judge import Judge
from feint.offline.merging import merged
from feint.offline.propensities import estimated_probabilities
from feint.offline.rows import Rows, probabilities_of
from feint.offline.unseen import first_unseen_row


def evaluate(
    log: Any,
    policy: Any,
    *,
    estimator: str = "auto",
    estimate_probabilities: bool = False,
    reward_range: tuple[float, float] | None = None,
    full_support: bool = False,
) -> Evaluation:
    """Estimate a policy's mean reward, and its lift over the policy that made the log.

    `log` is a `Log`, or anything that `read_log` takes. `policy` is an action, `"uniform"`, a
    mapping from action to probability, a function `(context, actions)` that returns an action or
    such a mapping, or a `Bandit`. A trained bandit is judged frozen, on rows that it has not
    learned from. An untrained one learns from earlier rows and is judged on later ones.

    `estimator` is `auto`, `ips`, `snips`, `dm` or `dr`. `estimate_probabilities` replaces the
    logged probabilities, or stands in for missing ones. `reward_range` gives the lowest and highest
    possible rewards, which are otherwise inferred from the log. `full_support` says that the logger
    gave every offered action a chance in every context, where the log itself cannot show it.

    >>> log = [{"action": a, "reward": float(a == "b"), "probability": 0.5} for a in "abba" * 100]
    >>> print(evaluate(log, "b"))
    value 1.000 (0.982 to 1.000), lift +0.500 (+0.447 to +0.550), 200 effective rows of 400
    """
    if isinstance(policy, Learner):
        policy = deepcopy(policy)  # Another thread may go on teaching the original.
    batch = merged(read_log(log, known_actions=_named_actions(policy)))
    rows = rows_for(batch, policy, estimate_probabilities)
    judge = Judge(rows, estimator, reward_range, full_support)
    evaluation, intervals, *_ = judge(choices_of(rows, policy))
    if intervals is None:
        warnings.warn(" ".join(evaluation.notes), stacklevel=2)
    return evaluation


def _named_actions(policy: Any) -> list[Any]:
    """What tells a file without types whether its action 14 is a number or a text."""
    if isinstance(policy, Learner):
        return policy.actions
    return list(policy) if isinstance(policy, Mapping) else [policy] * isinstance(policy, str)


def rows_for(
    batch: Batch, policy: Any, estimate_probabilities: bool, everything: Rows | None = None
) -> Rows:
    """The rows that `policy` may be judged on: for a trained bandit, those that are new to it."""
    if not isinstance(policy, Learner) or not policy.rounds:
        return everything or Rows(batch, estimate_probabilities)
    chances = estimated_probabilities(batch) if estimate_probabilities else probabilities_of(batch)
    first = first_unseen_row(batch, chances, policy.provenance)
    if first == 0:
        return everything or Rows(batch, estimate_probabilities)
    if first > len(batch) - 2:
        raise ValueError(
            f"The bandit has learned from the rows of {batch.source}, and would look better on "
            "them than it is. Evaluate it on rows that it has not learned from, or pass an "
            "untrained Bandit, which learns from earlier rows and is judged on later ones."
        )
    rows = Rows(batch.take(np.arange(first, len(batch))), estimate_probabilities)
    rows.notes.append(f"Left out the first {first:,} rows: the bandit learned from that part.")
    return rows


def choices_of(rows: Rows, policy: Any, progress: Progress | None = None) -> Choices:
    if isinstance(policy, Learner):
        return from_bandit(rows, policy, progress)
    if isinstance(policy, str) and policy == "uniform" and policy not in rows.index:
        return rows.uniform
    if isinstance(policy, str | Integral) and not isinstance(policy, bool):
        return policies.fixed_action(rows, policy if isinstance(policy, str) else int(policy))
    if isinstance(policy, Mapping):
        return policies.fixed_distribution(rows, policy)
    if callable(policy):
        return policies.from_function(rows, policy)
    raise TypeError(
        f"The policy is {reprlib.repr(policy)}, but must be an action, a mapping from action to "
        "probability, a function (context, actions), or a Bandit."
    )

"""The usual question of a log: would a fixed action, chance or a bandit have earned more?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feint.api import Bandit
from feint.bandit.driver import Progress
from feint.bandit.lift import Lift
from feint.formats import read_log
from feint.offline.evaluation import decimals, holdout_dict
from feint.offline.evaluator import Evaluator, Options
from feint.offline.intervals import Estimate
from feint.offline.policies import Builtin
from feint.offline.rows import Rows
from feint.offline.verdict import Finding, advice, conclusion, finding
from feint.simulation.executors import here_or_on

MOST_FIXED_ACTIONS = 200
_POINTS_OF_A_RANGE = 9
HEADER = (
    *("policy", "value", "95% interval", "lift", "95% interval"),
    *("effective rows", "unsupported", "verdict"),
)


@dataclass(frozen=True)
class Survey:
    """Many policies on one log, the most promising first. `notes` are those that hold for all."""

    source: str
    rows: int
    context: list[str]
    logged: Estimate
    findings: list[Finding]
    notes: list[str]
    holdout: Lift | None
    named: list[str]  # the policies that the caller gave

    @property
    def advice(self) -> str:
        return advice(self.findings)

    @property
    def conclusion(self) -> str:
        return conclusion(self.findings)

    def table(self) -> list[list[str]]:
        """Cells under `HEADER`: the logged policy's row, and then one for each finding."""
        places = decimals(self.logged.high - self.logged.low)

        def cells(value: float, low: float, high: float, sign: str = "") -> list[str]:
            form = f"{sign}z,.{places}f"
            return [f"{value:{form}}", f"{low:{form}} to {high:{form}}"]

        return [["as logged", *cells(*self.logged), "", "", f"{self.rows:,}", "", ""]] + [
            [
                each.name,
                *cells(each.result.value, each.result.low, each.result.high),
                *cells(each.result.lift, each.result.lift_low, each.result.lift_high, "+"),
                f"{each.result.effective_rows:,.0f}",
                f"{each.result.unsupported:.0%}" if each.result.unsupported > 0.005 else "",
                each.verdict,
            ]
            for each in self.findings
        ]

    def leading(self, most: int) -> list[bool]:
        """Which findings to show first: the caller's own, and the best that the log can judge."""
        informative = any(each.is_informative for each in self.findings)
        return [
            each.name in self.named or (rank < most and (each.is_informative or not informative))
            for rank, each in enumerate(self.findings)
        ]

    def own_notes(self, each: Finding) -> list[str]:
        return [note for note in each.result.notes if note not in self.notes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "context": self.context,
            "logged": self.logged._asdict(),
            "policies": [
                {"policy": each.name, "verdict": each.verdict, "rows_needed": each.rows_needed}
                | each.result.to_dict()
                for each in self.findings
            ],
            "holdout": holdout_dict(self.holdout),
            "advice": self.advice,
            "conclusion": self.conclusion,
            "notes": self.notes,
        }


def survey(
    log: Any,
    policies: Mapping[str, Any] | None = None,
    *,
    estimator: str = "auto",
    estimate_probabilities: bool = False,
    reward_range: tuple[float, float] | None = None,
    full_support: bool = False,
    bandwidth: float | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Survey:
    """Evaluate each fixed action, the uniform policy and the named `policies`, as `evaluate` does.

    The verdicts allow for how many are compared, so the luckiest is not called better.
    """
    source, named = read_log(log), dict(policies or {})
    options = Options(estimator, estimate_probabilities, reward_range, full_support, bandwidth)
    with here_or_on(cluster) as pool:
        dense = any(isinstance(policy, Bandit) for policy in named.values())
        evaluator, judged = Evaluator(source, options, pool, dense), {}
        for name, policy in named.items():
            try:
                (judged[name],) = evaluator.for_policy(policy)([policy], progress)
            except ValueError as error:
                raise ValueError(f"Cannot judge {name}. {error}") from None
        simple, remarks = _simple_policies(evaluator.rows)
        logged, *others = evaluator([Builtin.LOGGED, *simple.values()], progress)
        holdout = evaluator.holdout
    every = [*judged.items(), *zip(simple, others, strict=True)]
    findings = sorted((finding(*each, len(every)) for each in every), key=Finding.rank)
    notes = [n for n in findings[0].result.notes if all(n in f.result.notes for f in findings)]
    notes = list(dict.fromkeys([*notes, *evaluator.notes, *remarks]))
    own, context = logged.evaluation, evaluator.rows.batch.context_names()
    earned = Estimate(own.value, own.low, own.high)
    return Survey(source.name, own.rows, context, earned, findings, notes, holdout, list(named))


def _simple_policies(rows: Rows) -> tuple[dict[str, Any], list[str]]:
    """The uniform policy and the fixed actions, by name, and notes on them."""
    policies: dict[str, Any] = {"uniform": Builtin.UNIFORM}
    if interval := rows.batch.interval:
        points = np.linspace(*interval, _POINTS_OF_A_RANGE + 2)[1:-1].tolist()
        return policies | {f"near {point:.10g}": point for point in points}, []
    first, notes = rows.by_slot[0], []
    offered = np.flatnonzero(first.uniform.table.sum(axis=0))
    for index in offered[np.argsort(-first.times_chosen[offered], kind="stable")][
        :MOST_FIXED_ACTIONS
    ]:
        action = rows.actions[index]
        name = f"always {action}" + " first" * (first is not rows)
        policies[name if name not in policies else f"{name} ({action!r})"] = action
    if len(offered) > MOST_FIXED_ACTIONS:
        notes.append(
            f"Of {len(offered):,} actions, only the {MOST_FIXED_ACTIONS} most logged are used."
        )
    if len(first.offers) > 1:
        notes.append("Where a fixed action was not offered, one is drawn evenly from the offer.")
    if first is not rows:
        notes.append("A fixed action takes the first slot, and the logged policy fills the rest.")
    return policies, notes

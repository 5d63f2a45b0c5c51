"""The usual question of a log: would a fixed action, chance or a bandit have earned more?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feint.bandit.driver import Progress
from feint.formats import read_log
from feint.offline.choices import Choices
from feint.offline.entry import choices_of, rows_for
from feint.offline.evaluation import decimals
from feint.offline.intervals import Estimate
from feint.offline.judge import Judge
from feint.offline.merging import merged
from feint.offline.policies import fixed_action
from feint.offline.rows import Rows
from feint.offline.verdict import Finding, conclusion, finding

MOST_FIXED_ACTIONS = 200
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
    progress: Progress | None = None,
) -> Survey:
    """Evaluate each fixed action, the uniform policy and the named `policies`, as `evaluate` does.

    The verdicts allow for how many are compared, so the luckiest is not called better.
    """
    batch, policies = merged(read_log(log)), policies or {}
    rows = Rows(batch, estimate_probabilities)
    options = estimator, reward_range, full_support
    judge = Judge(rows, *options)
    fixed = np.argsort(-rows.times_chosen, kind="stable")[:MOST_FIXED_ACTIONS].tolist()

    def candidates() -> Iterator[tuple[str, Judge, Choices]]:
        for name, policy in policies.items():
            try:
                own = rows_for(batch, policy, estimate_probabilities, rows)
                choices = choices_of(own, policy, progress)
            except ValueError as error:
                raise ValueError(f"Cannot judge {name}. {error}") from None
            yield name, judge if own is rows else Judge(own, *options), choices
        yield "uniform", judge, rows.uniform
        for action in map(rows.actions.__getitem__, fixed):
            yield f"always {action}", judge, fixed_action(rows, action)

    compared = len(policies) + 1 + len(fixed)
    findings = [finding(name, own(choices), compared) for name, own, choices in candidates()]
    findings.sort(key=lambda each: -each.result.lift_low)
    notes = [n for n in findings[0].result.notes if all(n in f.result.notes for f in findings)]
    if len(fixed) < len(rows.actions):
        notes.append(
            f"Of {len(rows.actions):,} actions, only the {len(fixed)} most logged are tried."
        )
    if len(rows.offers) > 1:
        notes.append("Where a fixed action was not offered, one is drawn evenly from the offer.")
    return Survey(batch.source, len(rows), batch.context_names(), judge.logged(), findings, notes)

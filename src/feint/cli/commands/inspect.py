"""`feint inspect`: what a saved bandit has learned, in plain terms."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from feint.cli.terminal import AsJson, print_json, print_table

if TYPE_CHECKING:
    from feint.bandit.summary import FeatureEffect, Summary


def run(
    model: Annotated[Path, Argument(help="A saved bandit.")],
    top: Annotated[int, Option(min=1, help="Show this many actions and features.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Show what a saved bandit has learned: its actions' records and the features that matter."""
    from feint import load

    summary = load(model).summary()
    if not as_json:
        return _show(summary, top)
    features = [
        one._asdict() | {"effects": [{"action": a, "effect": e} for a, e in one.effects.items()]}
        for one in summary.features[:top]
    ]
    actions = [record._asdict() for record in summary.actions]
    print_json(summary._asdict() | {"actions": actions, "features": features})


def _show(summary: "Summary", top: int) -> None:
    if not summary.rounds:
        print(f"This {summary.explorer} bandit has learned nothing yet, and chooses uniformly.")
        return
    print(
        f"This {summary.explorer} bandit has learned from {summary.rounds:,} rounds, with rewards "
        f"from {summary.lowest_reward:.4g} to {summary.highest_reward:.4g}.\n"
    )
    print_table(
        ("action", "rounds", "share", "mean reward", "expected reward"),
        (
            (
                _printable(one.action),
                f"{one.rounds:,}",
                f"{one.share:.1%}",
                "" if one.mean_reward is None else f"{one.mean_reward:.4g}",
                f"{one.expected_reward:.4g}",
            )
            for one in summary.actions[:top]
        ),
    )
    if len(summary.actions) > top:
        print(f"and {len(summary.actions) - top:,} more actions")
    print(
        "\nThe mean is what an action earned where it was chosen. The expected reward is the "
        "estimate\nfor an average context.\n"
    )
    if not summary.features:
        print("No feature changes which action is best.")
        return
    print("The features that most change which action is best, and what they add to its reward:\n")
    print_table(
        ("feature", "when", "best for", "worst for", "importance"),
        map(_feature_row, summary.features[:top]),
    )


def _feature_row(one: "FeatureEffect") -> tuple[str, ...]:
    when = "present" if one.step is None else f"up by {one.step:.3g}"
    sides = (f"{_printable(a)} {one.effects[a]:+.3g}" for a in (one.favours, one.disfavours))
    return _printable(one.name), when, *sides, f"{one.importance:.3g}"


def _printable(name: object) -> str:
    """Names come from logs, and must not steer the terminal."""
    return str(name) if str(name).isprintable() else repr(name)

"""`feint inspect`: what a saved bandit has learned, in plain terms."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from feint.cli.terminal import AsJson, print_json, print_table
from feint.collector import starting_up

if TYPE_CHECKING:
    from feint.bandit.summary import FeatureEffect, Summary


def run(
    model: Annotated[Path, Argument(help="A saved bandit.")],
    top: Annotated[int, Option(min=1, help="Show this many actions and features.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Show what a saved bandit has learned: its actions' records and the features that matter."""
    with starting_up():
        from feint import load

    summary = load(model).summary()
    if not as_json:
        return _show(summary, top)
    features = [
        one._asdict() | {"effects": [{"action": a, "effect": e} for a, e in one.effects.items()]}
        for one in summary.features[:top]
    ]
    actions = [record._asdict() for record in summary.actions]
    of_actions = [one._asdict() for one in summary.action_features[:top]]
    changes = [one._asdict() for one in summary.changes]
    lists = {
        "changes": changes,
        "actions": actions,
        "features": features,
        "action_features": of_actions,
    }
    print_json(summary._asdict() | lists)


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
    for round, action, discount in summary.changes:
        whose = "Rewards" if action is None else f"The rewards of {_printable(action)}"
        print(f"{whose} changed after round {round:,}. Earlier rounds count for {discount:.0%}.\n")
    if summary.held:
        print(f"{summary.held:,} rewards wait for those of earlier decisions.\n")
    _show_features(summary, top)


def _show_features(summary: "Summary", top: int) -> None:
    if summary.features:
        print("The features that most change which action is best, and what they add to it:\n")
        print_table(
            ("feature", "when", "best for", "worst for", "importance"),
            map(_feature_row, summary.features[:top]),
        )
    else:
        print("No feature of the context changes which action is best.")
    if summary.action_features:
        print("\nThe features of actions that matter most, and what they add to the reward:\n")
        print_table(
            ("feature", "when", "adds", "importance"),
            (
                (_printable(name), _when(step), f"{effect:+.3g}", f"{importance:.3g}")
                for name, step, importance, effect in summary.action_features[:top]
            ),
        )


def _when(step: float | None) -> str:
    return "present" if step is None else f"up by {step:.3g}"


def _feature_row(one: "FeatureEffect") -> tuple[str, ...]:
    sides = (f"{_printable(a)} {one.effects[a]:+.3g}" for a in (one.favours, one.disfavours))
    return _printable(one.name), _when(one.step), *sides, f"{one.importance:.3g}"


def _printable(name: object) -> str:
    """Names come from logs, and must not steer the terminal."""
    return str(name) if str(name).isprintable() else repr(name)

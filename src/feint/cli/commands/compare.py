"""`feint compare`: many explorers on many tables, as terminal tables, CSV and an HTML page."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from feint.cli.playing import Batch, Label, MinExploration, Rewards, Rounds
from feint.cli.terminal import AsJson, note, print_json, print_table, progress_bar
from feint.collector import starting_up

if TYPE_CHECKING:
    from feint.simulation.comparison import Comparison

_MOST_COLUMNS = 4


def run(
    tables: Annotated[
        list[str] | None, Argument(help="Files, or folders of them. By default, built-in tables.")
    ] = None,
    label: Label = None,
    rewards: Rewards = None,
    explorer: Annotated[
        list[str] | None, Option(help="A name with any parameters, or all. Repeat it for each.")
    ] = None,
    seeds: Annotated[int, Option(help="How many shuffles of each table to play.")] = 10,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    rounds: Rounds = None,
    batch: Batch = 1,
    min_exploration: MinExploration = 0.0,
    workers: Annotated[int | None, Option(help="How many cores to use. By default, all.")] = None,
    cluster: Annotated[str | None, Option(help="Or the address of a Dask scheduler.")] = None,
    out: Annotated[
        Path, Option(help="The folder for the report, the CSV files and the finished runs.")
    ] = Path("feint-comparison"),
    as_json: AsJson = False,
) -> None:
    """Play explorers on tables, and show which earn the most. An interrupted run resumes."""
    if not tables and (label or rewards):
        raise ValueError("A column was named, but no table. Use: feint compare TABLE --label NAME")
    inputs = [path.resolve() for path in map(Path, tables or ()) if path.exists()]
    if any(out.resolve() == (path if path.is_dir() else path.parent) for path in inputs):
        raise ValueError(f"--out is {out}, where the tables are. Choose a folder of its own.")

    with starting_up():
        from feint import compare

    if not tables:
        note("Playing the built-in tables. For your own: feint compare TABLE... --label NAME")
    with progress_bar("Comparing") as progress:
        comparison = compare(
            tables or None,
            explorer or None,
            label=label,
            rewards=rewards,
            seeds=seeds,
            seed=seed,
            rounds=rounds,
            batch=batch,
            min_exploration=min_exploration,
            workers=workers,
            cluster=cluster,
            checkpoint=out / "checkpoint.sqlite",
            progress=progress,
        )
    (_print_json if as_json else _show)(comparison)
    for name, reason in comparison.failures.items():
        note(f"Left out {name}: {reason}")

    from feint.reports.comparison import write_comparison

    write_comparison(comparison, out)
    note(f"\nWrote {out / 'report.html'}, with CSV files beside it.")


def _print_json(comparison: "Comparison") -> None:
    overall = comparison.scores().items()
    print_json(
        {
            "explorers": [
                {"explorer": name, "mean_reward": mean, "low": low, "high": high}
                for name, (mean, low, high) in overall
            ],
            "seeds": comparison.seeds,
            "pairing": comparison.pairing,
            "scores": comparison.table_scores().to_dicts(),
            "wins": comparison.records().to_dicts(),
            "conclusion": comparison.conclusion(),
            "failures": comparison.failures,
        }
    )


def _show(comparison: "Comparison") -> None:
    scores, wins = comparison.scores(), comparison.win_matrix()
    shown = comparison.tables if 1 < len(comparison.tables) <= _MOST_COLUMNS else []
    by_table = [table.scores() for table in shown]
    sizes = f"Tables: {len(comparison.tables)}. Seeds: {len(comparison.seeds)}."
    print(f"Mean reward while learning. {sizes}\n")
    print_table(
        ["explorer", "overall", *(table.name for table in shown)],
        [
            [name, score, *(f"{table[name].mean:#.3g}" for table in by_table)]
            for name, score in scores.items()
        ],
    )
    print(f"\nWins less losses, row against column (t-test by {comparison.pairing}, p < 0.01).\n")
    order = [comparison.index(name) for name in scores]
    print_table(
        ["explorer", *(str(place + 1) for place in range(len(order))), "total"],
        [
            [
                f"{place} {comparison.explorers[row]}",
                *("" if row == column else _signed(wins[row, column]) for column in order),
                _signed(wins[row].sum()),
            ]
            for place, row in enumerate(order, 1)
        ],
    )
    print(f"\n{comparison.conclusion()}")


def _signed(net: int) -> str:
    return f"{net:+d}" if net else "0"

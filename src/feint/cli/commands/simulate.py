"""`feint simulate`: play a table, and show how fast the explorer learns it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from feint.cli import log_options
from feint.cli.playing import Batch, Label, MinExploration, Rewards, Rounds
from feint.cli.terminal import AsJson, Seed, note, print_json, progress_bar
from feint.collector import starting_up

if TYPE_CHECKING:
    from feint.simulation import Simulation

_PICTURES = (".png", ".svg", ".pdf")


def run(
    table: Annotated[
        str | None, Argument(help="A file, or a built-in table's name. By default, digits.")
    ] = None,
    label: Label = None,
    rewards: Rewards = None,
    query: Annotated[
        str | None, Option(help="Rows that share this column are one round's actions.")
    ] = None,
    context: log_options.Context = None,
    format: log_options.Format = None,
    explorer: Annotated[
        str | None, Option(help="A name with any parameters, such as linucb:alpha=0.5.")
    ] = None,
    seed: Seed = 0,
    shuffle: Annotated[bool, Option(help="Play the rows in random order.")] = True,
    batch: Batch = 1,
    rounds: Rounds = None,
    min_exploration: MinExploration = 0.0,
    plot: Annotated[Path | None, Option(help="Draw the curve to a PNG, SVG or PDF file.")] = None,
    save: Annotated[Path | None, Option(help="Save the trained bandit to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play a table as a bandit task, and show the learning curve."""
    if plot and plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot is {plot}, but must end in one of {', '.join(_PICTURES)}.")
    if table is None and (label or rewards or query or context):
        raise ValueError("A column was named, but no table. Use: feint simulate TABLE --label NAME")
    for path in filter(None, (plot, save)):
        log_options.check_output(path, *filter(None, [table]))

    with starting_up():
        from feint import explorers, simulate

    if table is None:
        note("Playing the built-in table digits. For your own: feint simulate TABLE --label NAME")
    explorer = explorers.DEFAULT if explorer is None else explorer
    with progress_bar("Playing") as progress:
        result = simulate(
            "digits" if table is None else table,
            label=label,
            rewards=rewards,
            query=query,
            context=log_options.names(context),
            format=format,
            explorer=explorer,
            seed=seed,
            shuffle=shuffle,
            batch=batch,
            rounds=rounds,
            min_exploration=min_exploration,
            progress=progress,
        )
    title = f"{explorer} on {result.name}"
    if save:
        log_options.save_bandit(result.bandit, save)
    if plot:
        from feint.reports.learning import save_learning_curve

        save_learning_curve(result, title, plot)
    if not as_json:
        return _show(result, title)
    spans = zip(*(column.tolist() for column in result.curve()), strict=True)
    print_json(
        {
            "table": result.name,
            "explorer": explorer,
            "seed": seed,
            "rounds": result.rounds,
            "mean_reward": result.mean_reward,
            "uniform_reward": result.uniform_reward,
            "curve": [{"round": end, "mean_reward": reward} for end, reward in spans],
        }
    )


def _show(result: "Simulation", title: str) -> None:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table

    ends, means = result.curve(12)
    low, high = min(0.0, means.min()), means.max()
    columns = Column("rounds", justify="right"), Column("reward", justify="right")
    curve = Table(*columns, "", box=None, pad_edge=False)
    for start, end, mean in zip([0, *ends], ends, means, strict=False):
        bar = ProgressBar(high - low or 1.0, mean - low, width=50, finished_style="bar.complete")
        curve.add_row(f"{start + 1:,} to {end:,}", f"{mean:#.3g}", bar)
    print(f"{title}\n")
    Console().print(curve)
    print(
        f"\nMean reward {result.mean_reward:.4g} over {result.rounds:,} rounds. "
        f"Uniform play earns {result.uniform_reward:.4g}."
    )

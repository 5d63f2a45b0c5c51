"""`feint fit`: learn from a log of past decisions, and save the bandit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from feint.cli import log_options
from feint.cli.terminal import AsJson, print_json, progress_bar
from feint.collector import starting_up

if TYPE_CHECKING:
    from feint.formats import Batch

_MOST_NAMES = 10_000


def run(
    command: Context,
    log: log_options.Source,
    out: Annotated[Path, Option(help="Save the bandit to this file.")],
    model: Annotated[
        Path | None, Option(help="Continue this saved bandit. It may be the same file as --out.")
    ] = None,
    explorer: Annotated[
        str | None, Option(help="For a new bandit: a name with any parameters.")
    ] = None,
    min_exploration: Annotated[
        float | None, Option(help="A share of probability spread evenly.")
    ] = None,
    seed: Annotated[int | None, Option(help="Seed of the saved bandit's draws.")] = None,
    action: log_options.Action = "action",
    reward: log_options.Reward = "reward",
    probability: log_options.Probability = "probability",
    context: log_options.Context = None,
    actions: log_options.Actions = None,
    slot: log_options.Slot = None,
    time: log_options.Time = None,
    count: log_options.Count = None,
    default_reward: log_options.DefaultReward = None,
    format: log_options.Format = None,
    label: Annotated[
        str | None, Option(help="For a table of examples: the column with the right action.")
    ] = None,
    rewards: Annotated[
        list[str] | None, Option(help="Or a column of rewards for each action, with commas.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn from a log of past decisions, and save the bandit."""
    if model and explorer:
        raise ValueError("A saved bandit keeps its explorer. Give --model or --explorer, not both.")
    log_options.check_output(out, log)

    with starting_up():
        from feint import Bandit, Range, explorers, load

    if model:
        bandit = load(model, seed=seed)
        source = log_options.read(command, bandit.actions, bandit.range)
    else:
        chosen = explorers.make(explorers.DEFAULT if explorer is None else explorer)
        source = log_options.read(command, ())
        interval = next(iter(source.for_learning())).interval
        bandit = Bandit(interval and Range(*interval), explorer=chosen, seed=seed)
    if min_exploration is not None:
        bandit.min_exploration = min_exploration
    names: dict[str, None] = {}

    def noted(batch: "Batch") -> "Batch":
        if len(names) < _MOST_NAMES:
            names.update(dict.fromkeys(batch.context_names()))
        return batch

    before = bandit.rounds
    with progress_bar("Learning") as progress:
        bandit.fit(source.for_learning().map(noted), progress=progress)
    log_options.save_bandit(bandit, out, model)
    log_options.note_context(list(names), context)
    rows = bandit.rounds - before
    offered = bandit.range.points() if bandit.range else bandit.actions
    if as_json:
        result = {"rows": rows, "rounds": bandit.rounds, "actions": offered}
        return print_json(result | {"context": list(names), "model": str(out)})
    print(
        f"Learned {rows:,} rows. {out} now holds {bandit.rounds:,} rounds and "
        f"{len(offered):,} actions."
    )

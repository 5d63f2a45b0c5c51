"""`feint meta-train`: learn an explorer's weights, on generated tasks or on the user's tables, or
a prior from the user's logs.

`feint.meta.NAME` trains the explorer NAME. Its `train(tables, seed=, workers=, cluster=,
progress=)` returns an object with `save(path)`, `settings` and `check()`, and its
`trainable(table)` raises a ValueError for a table that it cannot use.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from feint.cli import log_options
from feint.cli.terminal import AsJson, Seed, note, print_json, print_table, progress_bar
from feint.collector import starting_up

if TYPE_CHECKING:
    from feint.formats import Table

TRAINABLE = ["learned", "melee"]  # The first is the default.
_FOR_LOGS = ("action", "reward", "probability", "context", "actions", "count", "default_reward")
_FOR_WEIGHTS = (
    "explorer", "tables", "label", "seed", "iterations", "episodes", "roll_out", "model", "mu",
    "workers", "cluster",
)  # fmt: skip


def run(
    command: Context,
    explorer: Annotated[str, Option(help=f"One of: {', '.join(TRAINABLE)}.")] = TRAINABLE[0],
    out: Annotated[
        Path | None,
        Option(help="The file to write. By default, EXPLORER.weights or learned.prior."),
    ] = None,
    tables: Annotated[
        Path | None, Option(help="A folder of labelled tables. By default, tasks are generated.")
    ] = None,
    label: Annotated[str | None, Option(help="The tables' label column.")] = None,
    seed: Seed = 0,
    iterations: Annotated[int | None, Option(help="How often the policy is updated.")] = None,
    episodes: Annotated[int | None, Option(help="Tasks played in each iteration.")] = None,
    roll_out: Annotated[str | None, Option(help="For melee: immediate or look-ahead.")] = None,
    model: Annotated[str | None, Option(help="For melee: the reward model.")] = None,
    mu: Annotated[float | None, Option(help="For melee: the share of uniform roll-in.")] = None,
    workers: Annotated[int | None, Option(help="Local processes. By default, all cores.")] = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    logs: Annotated[
        Path | None,
        Option(
            help="Learn a prior instead, from a folder with a log, store or bandit for each task."
        ),
    ] = None,
    action: log_options.Action = "action",
    reward: log_options.Reward = "reward",
    probability: log_options.Probability = "probability",
    context: log_options.Context = None,
    actions: log_options.Actions = None,
    count: log_options.Count = None,
    default_reward: log_options.DefaultReward = None,
    as_json: AsJson = False,
) -> None:
    """Train an explorer on simulated tasks and check it on fresh ones, or learn a prior."""
    defaults = {option.name: option.default for option in command.command.params}
    for name in _FOR_WEIGHTS if logs else _FOR_LOGS:
        if command.params[name] not in (defaults[name], ()):
            flag = f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} applies only {'without' if logs else 'with'} --logs.")
    if logs:
        out = _destination(out, "learned.prior")
        return _learn_prior(logs, out, log_options.changed_options(command), as_json)

    with starting_up():
        from inspect import signature

        from feint.models._catalogue import unknown

    if explorer not in TRAINABLE:
        raise unknown("trainable explorer", explorer, TRAINABLE)
    if label is not None and tables is None:
        raise ValueError("A label column was named, but no tables. Add --tables FOLDER.")
    out = _destination(out, f"{explorer}.weights")
    trainer = import_module(f"feint.meta.{explorer}")
    options = dict(iterations=iterations, episodes=episodes, roll_out=roll_out, model=model, mu=mu)  # noqa: C408
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - signature(trainer.train).parameters.keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to {explorer}. Leave it out.")
    checkpoint = out.with_name(f"{out.name}.progress")
    if resumable := "checkpoint" in signature(trainer.train).parameters:
        given["checkpoint"] = str(checkpoint)
        note(f"{'Going on from' if checkpoint.exists() else 'Saving progress to'} {checkpoint}.")

    own = [] if tables is None else _read_folder(tables, label, out, trainer.trainable)
    with progress_bar(f"Training {explorer}") as progress:
        trained = trainer.train(
            own, seed=seed, workers=workers, cluster=cluster, progress=progress, **given
        )
    trained.save(out)
    if resumable:
        checkpoint.unlink()
    if as_json:
        check = trained.check()
        print_json({"explorer": explorer, "out": str(out), **trained.settings, "check": check})
    else:
        _show(trained.check())
    note(f"Use the result as: --explorer {explorer}:weights={out}")


def _learn_prior(folder: Path, out: Path, options: dict[str, Any], as_json: bool) -> None:
    if not folder.is_dir():
        raise NotADirectoryError(f"--logs is {folder}, but must be a folder of past tasks' logs.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{out} would be taken for one of the logs. Give an --out elsewhere.")

    from feint.priors import learn_prior

    with progress_bar("Reading past tasks") as progress:
        prior = learn_prior(folder, progress=progress, **options)
    prior.save(out)
    if as_json:
        return print_json({"out": str(out), "tasks": prior.tasks})
    print(f"Learned a prior from {prior.tasks:,} tasks.")
    note(f"Use it as: feint.Bandit(actions, prior={str(out)!r})")


def _destination(given: Path | None, default: str) -> Path:
    """Checked before training, so that its minutes are not lost."""
    out = given or Path(default)
    if given is None and out.exists():
        raise FileExistsError(f"{out} exists. Name another file, or this one, with --out.")
    if out.is_dir() or not out.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {out}. Give --out a file in a folder that exists.")
    return out


def _read_folder(
    folder: Path, label: str | None, out: Path, trainable: Callable[["Table"], object]
) -> list["Table"]:
    from feint.formats import read_table
    from feint.simulation.entrants import name_tables

    if not folder.is_dir():
        raise NotADirectoryError(f"--tables is {folder}, but must be a folder of labelled tables.")
    tables = []
    for path in name_tables(folder).values():
        try:
            trainable(table := read_table(path, label=label))
        except (ValueError, OSError) as fault:
            note(f"Skipping {path.name}: {fault}")
            continue
        if path.resolve() == out.resolve():
            raise ValueError(f"Writing {out} would replace a table. Choose another name.")
        tables.append(table)
    if not tables:
        raise ValueError(f"{folder} has no table to train on. Check the folder, and --label.")
    return tables


def _show(check: list[dict[str, Any]]) -> None:
    reward, gain = "{mean:.4f} ({low:.4f} to {high:.4f})", "{mean:+.4f} ({low:+.4f} to {high:+.4f})"
    rows = [
        (row["policy"], reward.format(**row["reward"]), gain.format(**row["gain"]) if at else "")
        for at, row in enumerate(check)
    ]
    print_table(("policy", "mean reward (95% interval)", "trained earns more by"), rows)

"""`feint evaluate`: what other policies would have earned on a log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import Annotated

from typer import Context, Option

from feint.cli import log_options
from feint.cli.terminal import AsJson, Seed, note, print_json, print_table, progress_bar
from feint.collector import starting_up

_MOST_LINES = 25


def run(
    command: Context,
    log: log_options.Source,
    model: Annotated[
        list[Path] | None, Option(help="A saved bandit to judge too. May be repeated.")
    ] = None,
    out: Annotated[Path, Option(help="Write the report here.")] = Path("feint-evaluation.html"),
    explorer: Annotated[
        str | None, Option(help='The explorer of the new bandit that is tried; "" to try none.')
    ] = None,
    estimator: Annotated[str, Option(help="auto, ips, snips, dm or dr.")] = "auto",
    estimate_probabilities: Annotated[
        bool, Option("--estimate-probabilities", help="For a log without trustworthy ones.")
    ] = False,
    reward_range: Annotated[
        tuple[float, float] | None, Option(help="The lowest and highest possible rewards.")
    ] = None,
    full_support: Annotated[
        bool, Option("--full-support", help="The logger gave every action a chance everywhere.")
    ] = False,
    bandwidth: Annotated[
        float | None, Option(help="How near a continuous action must be to a policy's to count.")
    ] = None,
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler, whose workers read a large log's files.")
    ] = None,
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
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate what each fixed action, the uniform policy and a bandit would have earned."""
    log_options.check_output(out, log, *model or ())

    with starting_up():
        from feint import Bandit, Range, explorers, load
        from feint.offline.evaluation import holdout_text
        from feint.offline.survey import HEADER, survey
        from feint.reports.evaluation import evaluation_page

    bandits = {f"model {path}": load(path) for path in model or ()}
    # A grid's log is one of listed actions. A continuous range's has densities.
    span = next((one.range for one in bandits.values() if one.range and not one.range.step), None)
    names = [n for one in bandits.values() for n in (one.range.names if one.range else one.actions)]
    with _warnings_kept() as warnings, progress_bar("Replaying") as progress:
        source = log_options.read(command, names, span)
        if explorer != "":
            ends = next((batch.interval for batch in source), None)
            offer = Range(*ends) if ends else None
            bandits["a new bandit"] = Bandit(
                offer, explorer=explorer or explorers.DEFAULT, seed=seed
            )
        found = survey(
            source,
            bandits,
            estimator=estimator,
            estimate_probabilities=estimate_probabilities,
            reward_range=reward_range,
            full_support=full_support,
            bandwidth=bandwidth,
            cluster=cluster,
            progress=progress,
        )
    said = list(dict.fromkeys(record.getMessage() for record in warnings))
    out.write_text(evaluation_page(found, said, context is not None), encoding="utf-8")

    log_options.note_context(found.context, context)
    for remark in found.notes:
        note(remark)
    shown = found.leading(_MOST_LINES)
    for each in found.findings[:1] + [each for each in found.findings[1:] if each.name in bandits]:
        for remark in found.own_notes(each):
            note(f"{each.name}: {remark}")
    note(f"Wrote {out}" + ("." if all(shown) else f", which lists all {len(shown)} policies."))
    if as_json:
        return print_json(found.to_dict() | {"report": str(out)})
    print_table(HEADER, compress(found.table(), [True, *shown]))
    if found.holdout:
        print(f"\n{holdout_text(found.holdout)}")
    print(f"\n{found.advice}\n{found.conclusion}")


@contextmanager
def _warnings_kept() -> Iterator[list[logging.LogRecord]]:
    """What the reader says of the log goes to the terminal, and belongs in the report too."""
    logger, handler = logging.getLogger("feint"), BufferingHandler(maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)

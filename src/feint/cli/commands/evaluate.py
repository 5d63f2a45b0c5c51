"""`feint evaluate`: what other policies would have earned on a log."""

from itertools import compress
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from feint.cli import log_options
from feint.cli.terminal import AsJson, Seed, note, print_json, print_table, progress_bar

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

    from feint import Bandit, explorers, load
    from feint.offline.survey import HEADER, survey
    from feint.reports.evaluation import evaluation_page

    bandits = {f"model {path}": load(path) for path in model or ()}
    if explorer != "":
        bandits["a new bandit"] = Bandit(explorer=explorer or explorers.DEFAULT, seed=seed)
    source = log_options.read(command, [name for one in bandits.values() for name in one.actions])
    with progress_bar("Replaying") as progress:
        found = survey(
            source,
            bandits,
            estimator=estimator,
            estimate_probabilities=estimate_probabilities,
            reward_range=reward_range,
            full_support=full_support,
            progress=progress,
        )
    out.write_text(evaluation_page(found), encoding="utf-8")

    log_options.note_context(found.context, context)
    for remark in found.notes:
        note(remark)
    shown = [rank < _MOST_LINES or each.name in bandits for rank, each in enumerate(found.findings)]
    for each in found.findings[:1] + [each for each in found.findings[1:] if each.name in bandits]:
        for remark in found.own_notes(each):
            note(f"{each.name}: {remark}")
    note(f"Wrote {out}" + ("." if all(shown) else f", which lists all {len(shown)} policies."))
    if as_json:
        return print_json(found.to_dict() | {"report": str(out)})
    print_table(HEADER, compress(found.table(), [True, *shown]))
    print(f"\n{found.conclusion}")

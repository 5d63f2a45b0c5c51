"""A loop's page. It reads running totals and the last events, so a long log does not slow it."""

import copy
import math
import time
from contextlib import suppress
from typing import Any

from feint.api import Bandit
from feint.reports.pages import render
from feint.service import timeline
from feint.service.follower import Follower, Status
from feint.service.metrics import backlog_of
from feint.service.progress import Progress
from feint.service.protocol import moment
from feint.service.recent import Recent, standings
from feint.service.routes import BASE
from feint.service.tally import Experiment, Tally
from feint.store.database import Unavailable
from feint.store.ledger import Ledger
from feint.store.settings import Settings
from feint.store.snapshots import Version

ACTIONS_LISTED, CHANGES_LISTED = 12, 10


def page(
    ledger: Ledger,
    follower: Follower,
    status: Status,
    bandit: Bandit | None,
    url: str,
    other_loops: list[str],
) -> str:
    """Without a `bandit`, the store cannot be reached, and the page says what memory holds."""
    loop = follower.loop
    with follower.lock:
        replay = follower.replay
        progress = copy.deepcopy(replay.progress) if replay else Progress(0, 0, tally=status.tally)
    tally, now, quiet = progress.tally, time.time_ns() // 1000, None
    versions: list[Version] = []
    recent, in_slots = Recent([], 0), False
    with suppress(Unavailable):
        head = ledger.head()
        now, versions = head.date, ledger.snapshots(loop).versions()
        recent = standings(ledger, loop, progress, status.position)
        for last in ledger.latest(loop, head.clock, 1):
            quiet, in_slots = timeline.duration(head.now - last.time), last.is_multi_slot
    rows = recent.rows
    by_share = sorted(rows, key=lambda row: -row.share)
    kept = {row.action for row in by_share[: ACTIONS_LISTED // 2]}
    for row in rows:
        if len(kept) < ACTIONS_LISTED:
            kept.add(row.action)
    actions = timeline.colours(tally, [row.action for row in by_share])
    marks = [timeline.Mark(one.date, "version") for one in versions if _is_a_switch(one)]
    changes = [
        (tally.date_of_round(change.round, progress.created), change)
        for change in (bandit.summary().changes[::-1][:CHANGES_LISTED] if bandit else ())
    ]
    marks += [timeline.Mark(date, "change") for date, _ in changes if date]
    return render(
        "dashboard.html",
        "feint.service",
        name=loop.name,
        may_recover=tally.last_late_decision > loop.origin and not loop.settings.frozen,
        wait=timeline.duration(loop.settings.rules.wait),
        settings=loop.settings,
        listed={name: _in_words(value) for name, value in loop.settings.as_dict().items()},
        tally=tally,
        reachable=bandit is not None,
        learned=bandit.rounds if bandit else progress.rounds,
        relearning=status.position < status.generation,
        backlog=backlog_of(ledger, loop, status),
        quiet=quiet,
        rows=[row for row in rows if row.action in kept],
        others=[row for row in rows if row.action not in kept],
        most_shown=by_share[0] if rows else None,
        recent=recent,
        places=_places([row.earnings.high - row.earnings.low for row in rows[:1] if row.earnings]),
        lift=_lift(tally, loop.settings),
        in_slots=in_slots,
        coloured=actions,
        timelines=timeline.timelines(tally, now, marks, actions) if tally.total.decisions else [],
        versions=versions,
        changes=changes,
        when=lambda date: moment(date).strftime("%d %b %Y, %H:%M"),
        endpoint=url + BASE,
        other_loops=other_loops,
    )


def _in_words(setting: object) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{action} {cost:g}" for action, cost in setting.items())
    return ", ".join(setting) if isinstance(setting, list) else str(setting)


def _is_a_switch(version: Version) -> bool:
    """Whether the loop went on with this version, and did not only keep it."""
    return version.reason not in ("created", "daily", "saved", "replaced")


def _lift(tally: Tally, settings: Settings) -> dict[str, Any]:
    """Over the hold-out if there is one, and else estimated from the baseline's random showings."""
    estimate: Any
    if settings.holdout:
        experiment = tally.experiment
        if experiment is None or experiment.id != settings.experiment:
            experiment = Experiment(settings.experiment)
        lift = experiment.accumulated().lift()
        estimate = lift if math.isfinite(lift.high - lift.low) else None
        over, rows, shown = "the hold-out", lift.decisions, None
    else:
        running, shown = tally.lift(), tally.times_baseline_shown
        estimate, over, rows = (
            running.estimate(),
            "always showing the baseline action",
            running.rows,
        )
    places = _places([estimate.high - estimate.low] if estimate else [])
    return {
        "estimate": estimate,
        "over": over,
        "rows": rows,
        "baseline_shown": shown,
        "places": places,
    }


def _places(widths: list[float]) -> int:
    """Decimals enough for two digits of an interval's width."""
    width = next(iter(widths), 0)
    return min(max(1 - math.floor(math.log10(width)), 0), 9) if 0 < width < math.inf else 2

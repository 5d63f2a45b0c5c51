"""The page at `/`. It is drawn from running totals, so the ledger's size does not slow it."""

from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from feint.offline.evaluation import decimals
from feint.offline.running import RunningLift
from feint.reports.figures import inline_svg
from feint.reports.pages import render
from feint.service.database import Unavailable
from feint.service.history import final_events
from feint.service.ledger import Ledger
from feint.service.protocol import moment
from feint.service.tally import SCALES, Period, Tally
from feint.service.trainer import Status

ACTIONS_LISTED = 15
FEWEST_PERIODS = 15  # on a chart
MOST_RECENT_EVENTS = 5000  # read from the ledger, for the lift


def page(ledger: Ledger, status: Status) -> str:
    tally, settings = status.progress.tally, status.head.settings
    running = _lift(ledger, status, tally)
    lift = running.estimate()
    shares = sorted(tally.shown.items(), key=lambda item: -item[1])[:ACTIONS_LISTED]
    return render(
        "dashboard.html",
        "feint.service",
        status=status,
        settings=settings,
        tally=tally,
        mean_reward=tally.total.mean_reward(settings.default_reward),
        lift=lift,
        lift_rows=running.rows,
        places=decimals(lift.high - lift.low) if lift else 0,
        shares=shares,
        others=tally.total.decisions - sum(count for _, count in shares),
        charts=_charts(tally, status.position, settings.default_reward),
    )


def _lift(ledger: Ledger, status: Status, tally: Tally) -> RunningLift:
    """The running sums end one wait ago. Later events join them while their rewards are final."""
    with suppress(Unavailable):
        era = status.progress.eras[-1]
        recent = final_events(ledger, status.head, max(status.position - era.rules.wait, era.after))
        return tally.lift_with((event, era.rules) for event in islice(recent, MOST_RECENT_EVENTS))
    return tally.lift_with([])


def _charts(tally: Tally, now: int, default_reward: float) -> list[dict[str, Any]]:
    """The latest minutes, and the finest scale that covers the whole history if that is longer."""
    charts = []
    for scale, (length, kept) in SCALES.items():
        periods = {
            n: period for n, period in tally.periods[scale].items() if n > now // length - kept
        }
        whole = sum(period.decisions for period in periods.values()) == tally.total.decisions
        if periods and (scale != "hour" or whole):
            draw = partial(_draw, periods, length, default_reward)
            charts.append({"scale": scale, "svg": inline_svg(draw, width=9.5, height=2.8)})
        if whole:
            break
    return charts


def _draw(periods: dict[int, Period], length: int, default_reward: float, traffic: Axes) -> None:
    numbers = range(min(*periods, max(periods) + 1 - FEWEST_PERIODS), max(periods) + 1)
    counts = [periods.get(number, Period()) for number in numbers]
    edges: Any = [moment(number * length) for number in range(numbers.start, numbers.stop + 1)]
    traffic.stairs([period.decisions for period in counts], edges, fill=True, color="#c7ddee")
    traffic.set_ylabel("decisions (bars)")
    traffic.grid(axis="x", visible=False)
    locator = AutoDateLocator(minticks=3)  # type: ignore[no-untyped-call]
    traffic.xaxis.set_major_locator(locator)
    traffic.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    reward = traffic.twinx()
    middles: Any = [moment(number * length + length // 2) for number in numbers]
    means: Any = [period.mean_reward(default_reward) for period in counts]
    reward.plot(middles, means, ".-", color="C1")
    reward.axhline(0, alpha=0)  # or small changes would fill the height
    reward.grid(visible=False)
    reward.set_ylabel("mean reward (line)", color="C1")

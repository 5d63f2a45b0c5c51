"""The dashboard's charts. Shapes stretch with the page, and labels are text that keeps its size."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from feint.service.protocol import moment
from feint.service.tally import SCALES, Period, Tally
from feint.store.clock import DAY, SECOND

FEWEST_PERIODS = 12
COLOURED_ACTIONS = 6
_MINUTE, _HOUR = 60 * SECOND, 3600 * SECOND
_TICK_STEPS = [
    *(n * SECOND for n in (30, 60, 120, 300, 900, 1800)),
    *(n * _HOUR for n in (1, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14, 30, 120)),
]
_AXIS_CHARACTERS = 30  # of labels, which a phone has room for
_NAMES = {"seconds": "5 seconds", "minute": "minute", "hour": "hour", "day": "day"}


class Mark(NamedTuple):
    date: int
    kind: str


class Timeline(NamedTuple):
    """Every coordinate runs from 0 to 100, and every path is SVG's."""

    period: str
    span: str
    ticks: list[tuple[float, str]]
    marks: list[tuple[float, str]]
    shares: list[tuple[str | None, str]]  # by action, and None for all others
    traffic: str
    most_traffic: int
    reward: str
    reward_range: tuple[float, float]


def timelines(
    tally: Tally, now: int, marks: Sequence[Mark], actions: Sequence[str]
) -> list[Timeline]:
    """The whole history at the finest scale that holds it. A long one also gets its last hours."""
    for scale, (length, kept) in SCALES.items():
        periods = tally.periods.get(scale, {})
        counted = sum(p.decisions for n, p in periods.items() if n > now // length - kept)
        if counted == tally.total.decisions:
            break
    scales = ["minute", scale] if length > _MINUTE else [scale]
    return [_timeline(tally, one, now, marks, actions) for one in scales]


def colours(tally: Tally, leaders: Sequence[str]) -> list[str]:
    """The actions that get a colour: first the present leaders, then the past ones."""
    ever: Counter[str] = Counter()
    for period in tally.periods.get("day", {}).values():
        ever.update(period.shown)
    ranked = [*leaders[: COLOURED_ACTIONS // 2], *(action for action, _ in ever.most_common())]
    return sorted(list(dict.fromkeys(ranked))[:COLOURED_ACTIONS])


def _timeline(
    tally: Tally, scale: str, now: int, marks: Sequence[Mark], actions: Sequence[str]
) -> Timeline:
    (length, kept), stored = SCALES[scale], tally.periods.get(scale, {})
    last = now // length
    first = max(min([*stored, last - FEWEST_PERIODS + 1]), last - kept + 1)
    periods = [stored.get(number, Period()) for number in range(first, last + 1)]
    start, end = first * length, (last + 1) * length

    def x(date: int) -> float:
        return round(100 * (date - start) / (end - start), 2)

    floors, shares = [0.0] * len(periods), []
    for action in [*actions, None]:
        tops = [
            bool(period.slots) if action is None else floor + _share(period, action)
            for floor, period in zip(floors, periods, strict=True)
        ]
        if path := _bars(floors, tops):
            shares.append((action, path))
        floors = tops
    most = max(period.decisions for period in periods)
    means = [period.mean_reward for period in periods]
    known = [mean for mean in means if mean is not None]
    low, high = min([0, *known]), max([0, *known])
    zero, height = [-low / (high - low or 1)] * len(periods), high - low or 1
    return Timeline(
        _NAMES[scale],
        duration(end - start),
        [(x(date), label) for date, label in _ticks(start, end) if 8 < x(date) < 84],
        [(x(date), kind) for date, kind in marks if start <= date <= end],
        shares,
        _bars([0] * len(periods), [period.decisions / (most or 1) for period in periods]),
        most,
        _bars(zero, [((mean or 0) - low) / height for mean in means]),
        (low, high),
    )


def duration(time: int) -> str:
    """Roughly, in words."""
    for length, unit in [(DAY, "day"), (_HOUR, "hour"), (_MINUTE, "minute")]:
        if time >= 2 * length:
            return f"{round(time / length):,} {unit}s"
    seconds = max(round(time / SECOND), 0)
    return f"{seconds} second{'s' * (seconds != 1)}"


def _share(period: Period, action: str) -> float:
    return period.shown.get(action, 0) / (period.slots or 1)


def _bars(floors: Sequence[float], tops: Sequence[float]) -> str:
    width = 100 / len(tops)
    return "".join(
        f"M{n * width:.2f} {100 - 100 * floor:.1f}V{100 - 100 * top:.1f}H{(n + 1) * width:.2f}"
        f"V{100 - 100 * floor:.1f}z"
        for n, (floor, top) in enumerate(zip(floors, tops, strict=True))
        if abs(top - floor) > 1e-9
    )


def _ticks(start: int, end: int) -> list[tuple[int, str]]:
    for step in _TICK_STEPS:
        form = "%H:%M:%S" if step < _MINUTE else "%H:%M"
        if (end - start) / step * len(form) <= _AXIS_CHARACTERS:
            break
    return [
        (date, moment(date).strftime(form if date % DAY else "%d %b"))
        for date in range(start - start % step + step, end, step)
    ]

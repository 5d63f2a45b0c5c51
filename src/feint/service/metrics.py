"""Metrics for Prometheus."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from feint.service.follower import Status
from feint.service.protocol import Reply
from feint.service.timings import BUCKETS, Timings
from feint.store.clock import SECOND
from feint.store.database import Unavailable
from feint.store.ledger import TABLES, Ledger
from feint.store.loops import Loop

Figure = tuple[str, str, float]


class Backlog(NamedTuple):
    entries: float
    seconds: float


def backlog_of(ledger: Ledger, loop: Loop, status: Status) -> Backlog:
    """What the learner has not come to. It is unknown while the store cannot be read."""
    with suppress(Unavailable):
        entries = sum(ledger.count(table, loop, status.position) for table in TABLES)
        if status.unlearned_after is not None:
            entries += ledger.count("decisions", loop, status.unlearned_after, status.position)
        if not entries:
            return Backlog(0, 0)
        first = min(ledger.nth_time(table, loop, status.position, 1) for table in TABLES)
        return Backlog(entries, max(ledger.head().now - first, 0) / SECOND)
    return Backlog(float("nan"), float("nan"))


def figures(status: Status, backlog: Backlog, learns: bool) -> Iterator[Figure]:
    """Each metric's name, meaning and value. The name of a counter ends in `_total`."""
    tally = status.tally
    yield "decisions_total", "Rank requests stored", tally.total.decisions
    yield "rewards_total", "Rewards stored", tally.rewards
    yield "late_rewards_total", "Rewards that came after the wait", tally.late_rewards
    yield "unmatched_rewards_total", "Rewards for unknown event ids", tally.unmatched_rewards
    yield "learned_events_total", "Events learned", tally.learned
    yield "unlearnable_events_total", "Events that the model refused", tally.unlearnable
    yield "never_activated_events_total", "Events never shown", tally.total.never_activated
    yield "waiting_events", "Events that wait for their reward or turn", tally.total.waiting
    yield "backlog_entries", "Ledger entries that the learner has not read", backlog.entries
    yield "lag_seconds", "How far the learner is behind the ledger", backlog.seconds
    yield "reward_sum", "The sum of final rewards", tally.total.reward
    yield "learned_here", "1 on the replica that learns the loop", learns


def exposition(timings: Timings, loops: Mapping[str | None, Iterable[Figure]]) -> Reply:
    """The timings are this replica's. The figures under None get no `loop` label."""
    requests = HistogramMetricFamily(
        "feint_request_seconds", "Time to answer a request", labels=["operation", "status"]
    )
    for (operation, status), (*counts, seconds) in timings.items():
        buckets = zip(map(floatToGoString, BUCKETS), accumulate(counts), strict=True)
        requests.add_metric([operation, str(status)], list(buckets), seconds)
    families: dict[str, Metric] = {requests.name: requests}
    for loop, some in loops.items():
        for name, meaning, value in some:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = families.setdefault(name, kind(f"feint_{name}", meaning))
            family.add_sample(f"feint_{name}", {"loop": loop} if loop else {}, float(value))
    text = generate_latest(_Fixed(families.values()))
    return Reply(200, text, [("content-type", CONTENT_TYPE_PLAIN_0_0_4)])


class _Fixed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics

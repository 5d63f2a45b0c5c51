"""Metrics for Prometheus."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from feint.service.follower import Status
from feint.service.protocol import Reply
from feint.service.publisher import Timing
from feint.store.clock import SECOND
from feint.store.database import Unavailable
from feint.store.ledger import TABLES, Ledger
from feint.store.loops import Loop

_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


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


def figures(status: Status, backlog: Backlog, learns: bool) -> Iterator[tuple[str, str, float]]:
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


class Metrics:
    """Requests are this replica's. The other figures are the whole store's."""

    def __init__(self) -> None:
        self._requests = Histogram(
            "feint_request_seconds",
            "Time to answer a request",
            ["operation", "status"],
            buckets=_BUCKETS,
            registry=None,
        )

    def observe(self, timings: list[Timing]) -> None:
        observers = {}
        for name, status, seconds in timings:
            if (name, status) not in observers:
                observers[name, status] = self._requests.labels(name, status).observe
            observers[name, status](seconds)

    def reply(self, loops: Mapping[str | None, Iterable[tuple[str, str, float]]]) -> Reply:
        """The figures under None get no `loop` label."""
        families: dict[str, Metric] = {}
        for loop, some in loops.items():
            for name, meaning, value in some:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = families.setdefault(name, kind(f"feint_{name}", meaning))
                family.add_sample(f"feint_{name}", {"loop": loop} if loop else {}, float(value))
        registry = CollectorRegistry()
        registry.register(self._requests)
        registry.register(_Fixed(families.values()))
        return Reply(200, generate_latest(registry), [("content-type", CONTENT_TYPE_PLAIN_0_0_4)])


class _Fixed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics

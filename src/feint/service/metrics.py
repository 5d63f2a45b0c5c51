"""Metrics for Prometheus."""

from collections.abc import Iterator

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from feint.service.bulletin import Timing
from feint.service.protocol import Reply
from feint.service.trainer import Trainer

_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """Requests are this replica's. The other figures are the whole store's."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._registry = trainer, CollectorRegistry()
        self._requests = Histogram(
            "feint_request_seconds",
            "Time to answer a request",
            ["operation", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._registry.register(self)

    def observe(self, timings: list[Timing]) -> None:
        observers = {}
        for name, status, seconds in timings:
            if (name, status) not in observers:
                observers[name, status] = self._requests.labels(name, status).observe
            observers[name, status](seconds)

    def reply(self) -> Reply:
        text = generate_latest(self._registry)
        return Reply(200, text, [("content-type", CONTENT_TYPE_PLAIN_0_0_4)])

    def collect(self) -> Iterator[Metric]:
        status = self._trainer.status
        tally = status.progress.tally
        counters = [
            ("decisions", "Rank requests stored", tally.total.decisions),
            ("rewards", "Rewards stored", tally.rewards),
            ("late_rewards", "Rewards that came after the wait", tally.late_rewards),
            ("unmatched_rewards", "Rewards for unknown event ids", tally.unmatched_rewards),
            ("learned_events", "Events learned", tally.learned),
            ("unlearnable_events", "Events that the model refused", tally.unlearnable),
            ("never_activated_events", "Deferred events dropped", tally.total.never_activated),
        ]
        gauges = [
            ("waiting_events", "Events whose reward is not final", tally.total.waiting),
            ("backlog_entries", "Ledger entries that the learner has not read", status.backlog),
            ("lag_seconds", "How far the learner is behind the ledger", status.lag_seconds),
            ("reward_sum", "The sum of final rewards", tally.total.reward),
        ]
        for name, meaning, count in counters:
            yield CounterMetricFamily(f"feint_{name}", meaning, count)
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"feint_{name}", meaning, value)

"""A store's events as a log, for fitting, evaluation and export."""

from collections.abc import Generator

from feint.service.events import Event
from feint.service.ledger import Head, Ledger

EVENTS_PER_PAGE = 1000


def final_events(ledger: Ledger, head: Head, after: int = 0) -> Generator[Event, None, int | None]:
    """The shown events after a time, up to the first that still waits.

    Returns that one's time. Going further would pick out the events that were rewarded,
    and flatter every policy.
    """
    rules, now = head.settings.rules, max(head.now, head.clock)
    while after < head.clock:
        through = min(ledger.nth_time("decisions", after, EVENTS_PER_PAGE) or now, head.clock)
        for event in ledger.events(after, through):
            event.signals = [signal for signal in event.signals if signal[0] <= head.clock]
            time, reward = event.outcome(rules)
            if reward is None:
                continue
            if time > now:
                return event.time
            yield event
        after = through
    return None

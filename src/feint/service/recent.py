"""How each action is doing now, from the last events in the ledger."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feint.service.progress import Progress
from feint.store.ledger import Ledger
from feint.store.loops import Loop

SHARE_EVENTS = (100, 1000)  # the least and the most; between them, a tenth of all
REWARD_EVENTS = 10_000
FIRST_WINDOW = 25
CHANGE_Z = 3.5  # standard errors by which older rewards must differ to be left out
Z = 1.96


class Earnings(NamedTuple):
    mean: float
    low: float
    high: float
    showings: int


class Standing(NamedTuple):
    action: str
    share: float
    earnings: Earnings | None


class Recent(NamedTuple):
    rows: list[Standing]  # by the lower end of their intervals, the highest first
    decisions: int  # behind the shares and the cost
    mean_cost: float | None = None
    net_of_costs: bool = False  # as the model takes rewards, when costs have no budget


def standings(ledger: Ledger, loop: Loop, progress: Progress, now: int) -> Recent:
    least, most = SHARE_EVENTS
    latest = ledger.latest(loop, now, min(max(progress.tally.total.decisions // 10, least), most))
    shown = Counter(draw.shown for event in latest for draw in event.draws)
    spent = [draw.cost for event in latest for draw in event.draws if draw.packed_costs]
    is_net = bool(spent) and loop.settings.budget is None
    # Only events that have had their turn: among later ones, the rewarded are final first.
    rewards, rules = defaultdict(list), loop.settings.rules
    for event in ledger.load_signals(ledger.latest(loop, progress.cursor, REWARD_EVENTS), now):
        if event.time not in progress.open:
            for draw, reward in zip(event.draws, event.outcome(rules).rewards, strict=False):
                rewards[draw.shown].append(reward - draw.cost * is_net)
    seen = [reward for some in rewards.values() for reward in some]
    low, high = min(seen, default=0), max(seen, default=0)
    if low == high:  # nothing says how rewards vary, so take them for clicks
        low, high = min(low, 0), max(high, 1)
    rows = [
        Standing(action, count / shown.total(), _earnings(rewards.get(action), low, high))
        for action, count in shown.items()
    ]
    rows.sort(key=lambda row: (-row.earnings.low if row.earnings else math.inf, -row.share))
    return Recent(rows, len(latest), sum(spent) / len(spent) if spent else None, is_net)


def _earnings(newest_first: list[float] | None, low: float, high: float) -> Earnings | None:
    """Agresti and Coull's interval, with its added observations at the ends of the range."""
    if not newest_first:
        return None
    rewards = _since_last_change(np.array(newest_first))
    padded = np.concatenate([rewards, [low, low, high, high]])
    centre, margin = padded.mean(), Z * padded.std() / math.sqrt(len(padded))
    mean = float(rewards.mean())
    ends = min(max(centre - margin, low), mean), max(min(centre + margin, high), mean)
    return Earnings(mean, *ends, len(rewards))


def _since_last_change(rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """Grow a window back in time until the rewards that would join it differ from those in it."""
    size = FIRST_WINDOW
    while len(older := rewards[size : size + size // 2]):
        spread = rewards[: size + len(older)].std() * math.sqrt(1 / size + 1 / len(older))
        if spread and abs(rewards[:size].mean() - older.mean()) > CHANGE_Z * spread:
            return rewards[: size * 2 // 3]  # the change may lie within the last growth
        size += len(older)
    return rewards

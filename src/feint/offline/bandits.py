"""What a bandit would choose in each row of a log. The caller's bandit is never changed."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from feint.bandit import Actions, Learner
from feint.bandit.driver import Progress
from feint.formats import Log, Offer
from feint.formats.log import not_offered
from feint.formats.table import columns_of
from feint.offline.choices import Choices
from feint.offline.merging import each_context, sliced
from feint.offline.reward_model import growing_blocks
from feint.offline.rows import Rows


def from_bandit(rows: Rows, bandit: Learner, progress: Progress | None = None) -> Choices:
    """A trained bandit stays as it is. An untrained one learns each block after choosing in it."""
    learning = bandit.rounds == 0
    own: Any = deepcopy(bandit)
    own.expect_columns(columns_of(rows.batch.contexts))
    default = _default_actions(rows, bandit)
    columns, chances, sizes = [], [], []
    for block in growing_blocks(len(rows), first=4, growth=1.05):
        for run, actions in _runs_of_one_offer(rows, block, default):
            contexts = list(each_context(sliced(rows.batch.contexts, run)))
            decisions = own.decide_many(contexts, actions)
            # An action that the log does not know is left out, and so counts as unsupported.
            offered = np.array([rows.index.get(a, -1) for a in decisions[0].offer.actions])
            known = offered >= 0
            table = np.frombuffer(b"".join([decision.chances for decision in decisions]))
            chances.append(table.reshape(len(decisions), -1)[:, known].ravel())
            columns.append(np.tile(offered[known], len(decisions)))
            sizes.append(np.full(len(decisions), known.sum()))
        if learning and block.stop < len(rows):
            learned = rows.batch.take(np.arange(block.start, block.stop))
            own.fit(Log([learned], rows.batch.source, ordered=True))
        if progress:
            progress(block.stop, len(rows))
    parts = (
        np.concatenate(chances),
        np.concatenate(columns),
        np.cumsum(np.concatenate([[0], *sizes])),
    )
    return Choices(csr_array(parts, shape=(len(rows), len(rows.actions))), np.arange(len(rows)))


def _default_actions(rows: Rows, bandit: Learner) -> Actions:
    """What is offered where the log does not say: the bandit's own actions, or else the log's."""
    if not bandit.actions:
        return rows.actions
    if rows.batch.offers is None and rows.index.keys().isdisjoint(bandit.actions):
        raise ValueError(
            f"{rows.batch.source} and the bandit share no action: "
            + not_offered(rows.actions[0], bandit.actions)
        )
    return bandit.actions


def _runs_of_one_offer(
    rows: Rows, block: slice, default: Actions
) -> Iterator[tuple[slice, Actions]]:
    offers, start = rows.batch.offers, block.start
    if not isinstance(offers, list):
        yield block, default if offers is None else _as_actions(offers)
        return
    for _, same in groupby(offers[block], id):
        stop = start + len(list(same))
        yield slice(start, stop), _as_actions(offers[start])
        start = stop


def _as_actions(offer: Offer) -> Actions:
    if offer.features is None:
        return list(offer.actions)
    return dict(zip(offer.actions, offer.features, strict=True))

"""What a log shows of the policy that made it: its reach, and whether its probabilities hold."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from feint.formats.table import Floats
from feint.offline.choices import Choices
from feint.offline.exclusions import excluded
from feint.offline.full_support import leaves_none_out
from feint.offline.intervals import Support
from feint.offline.rows import IMPLAUSIBLE, Rows, standard_errors_above

ROUNDING = 0.02  # probabilities written with two decimals are off by about this share
_LIGHT_WEIGHT = 100
_GLANCE = 10_000


class Reach(NamedTuple):
    """A policy split into what the logger could have chosen and what it could not."""

    weights: Floats  # the policy's chance of the logged action over the logger's
    blind: Floats | float
    supported: Choices | None = None  # None for continuous actions
    support: Support | None = None  # None if it is the logger's own, whatever the policy


class Logger:
    """Facts about the logging policy, worked out once for all the policies judged on a log.

    Only a whole log can show that an action was never taken. In a larger one, such a gap is left to
    show as weights that average too little.
    """

    def __init__(self, rows: Rows, full_support: bool = False) -> None:
        self._rows, self._full_support = rows, full_support
        self._chosen = rows.batch.chosen
        self._least, self._most = rows.probabilities.min(), rows.probabilities.max()

    def reach(self, choices: Choices) -> Reach:
        chances = choices.of_actions(self._chosen)
        if self._distributions is not None:
            return self._stated_reach(choices, chances, self._distributions)
        supported = Choices(choices.table.multiply(self._available).tocsr(), choices.which)
        if self._excluded is not None:
            table = supported.expanded(len(chances))
            supported = Choices(table - table.multiply(self._excluded), np.arange(len(chances)))
        shares = np.round(1 - supported.table.sum(axis=1), 9)
        blind = supported.per_row(shares) if shares.any() else 0.0
        if len(self._rows.certain):
            blind = np.full(len(chances), blind)
            blind[self._rows.certain] = 1 - chances[self._rows.certain]
        return Reach(np.divide(chances, self._rows.probabilities, out=chances), blind, supported)

    def _stated_reach(self, choices: Choices, chances: Floats, stated: csr_array) -> Reach:
        """A choice is out of reach if one row of it would outweigh the whole log."""
        rows = len(chances)
        wanted = choices.expanded(rows)
        weights = wanted.multiply(_reciprocal(stated))
        weights.data[weights.data > max(self._rows.total, _LIGHT_WEIGHT)] = 0
        supported = weights.multiply(stated).tocsr()
        blind = np.round(1 - supported.sum(axis=1), 9)
        logged = chances / self._rows.probabilities
        seen_all = weights.max() <= 2 * logged.max()
        support = Support.FULL if seen_all else Support.THIN
        return Reach(logged, blind, Choices(supported, np.arange(rows)), support)

    @cached_property
    def _distributions(self) -> csr_array | None:
        """The logger's whole distribution in every row, if the log has them all."""
        rows = self._rows
        stated = [part for part in rows.batch.distributions or () if part is not None]
        if len(stated) < len(rows):
            return None
        offers = [[rows.index[action] for action in offer] for offer in rows.offers]
        which = np.zeros(len(rows), int) if rows.offer_of_row is None else rows.offer_of_row
        table = Choices.of([offers[i] for i in which], stated, len(rows.actions), None).table
        table.eliminate_zeros()
        return table

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the probabilities show that it looked at neither contexts nor rewards."""
        return self._is_uniform or self._constant_chances is not None

    @cached_property
    def _is_uniform(self) -> bool:
        rows = self._rows
        sizes = rows.uniform.per_row(np.array([len(offer) for offer in rows.offers], float))
        chances = rows.probabilities if np.ndim(sizes) else np.array([self._least, self._most])
        return bool(np.abs(chances * sizes - 1).max() < ROUNDING)

    @cached_property
    def _constant_chances(self) -> Floats | None:
        """Each action's probability, if it is the same throughout and they add up to 1."""
        probabilities, chances = self._rows.probabilities, np.zeros(len(self._rows.actions))
        for part in (slice(_GLANCE), slice(None)):  # A glance settles it for most logs.
            if not chances.all():
                chances[self._chosen[part]] = probabilities[part]
            if not np.array_equal(chances.take(self._chosen[part]), probabilities[part]):
                return None
        return chances if abs(chances.sum() - 1) < ROUNDING else None

    @cached_property
    def _available(self) -> Floats:
        """1 for an action within reach. One never chosen is not, unless many are chosen once."""
        times = self._rows.times_chosen
        if not self._rows.is_whole or times.all():
            return np.ones(len(times))
        if np.mean(times[self._chosen] == 1) > 0.05 or self._is_uniform:
            return np.ones(len(times))
        return (times > 0).astype(float)

    @cached_property
    def _excluded(self) -> csr_array | None:
        """Where offers differ from row to row, they already say what was ruled out."""
        rows = self._rows
        return (
            excluded(rows)
            if rows.is_whole and not self.is_fixed and len(rows.offers) == 1
            else None
        )

    @cached_property
    def support(self) -> Support:
        rows = self._rows
        if self.is_fixed:
            return Support.FULL
        # On random rows, the inverse probabilities average the number of actions within reach.
        offered = rows.uniform.per_row((rows.uniform.table > 0) @ self._available)
        if self._excluded is not None:
            offered = np.maximum(offered - self._excluded.sum(axis=1), 1)
        weights = 1 / (rows.probabilities * offered)
        weights[self._rows.certain] = 1.0
        if rows.batch.weights is not None:
            weights = 1 + (weights - 1) * rows.batch.weights / rows.batch.weights.mean()
        errors = standard_errors_above(weights.sum(), weights @ weights, len(rows))
        if errors < -IMPLAUSIBLE and weights.mean() < 1 - ROUNDING:
            return Support.GAPS
        fewest, most = int(np.min(offered)), int(np.max(offered))
        proved = fewest == most and leaves_none_out(rows.probabilities, most)
        return Support.THIN if proved or self._full_support else Support.UNKNOWN

    @cached_property
    def contradiction(self) -> str | None:
        """How the probabilities disagree with the logged actions, if they do."""
        return self._chosen_too_often() or self._leader_chosen_too_often()

    def _chosen_too_often(self) -> str | None:
        """An action's inverse probabilities add up to the rows that offered it, at most."""
        rows = self._rows
        if rows.offer_of_row is None:
            decisions = np.array([np.sum(rows.counts) if np.ndim(rows.counts) else len(rows)])
        else:
            decisions = np.bincount(rows.offer_of_row, rows.batch.weights)
        offered = np.maximum(decisions @ (rows.uniform.table > 0), 1)
        totals, squares = self._inverse_sums()
        excess = totals / offered
        # The variance that the probabilities imply: a rarely offered action may win every time.
        errors = (totals - offered) / np.sqrt(np.maximum(squares - totals, 0) + 1)
        errors[excess < 1 + 2 * ROUNDING] = 0
        worst = int(errors.argmax())
        if errors[worst] <= IMPLAUSIBLE:
            return None
        return (
            f"{rows.actions[worst]!r} was logged {excess[worst]:.2f} times as often as its "
            "probabilities allow"
        )

    def _inverse_sums(self) -> tuple[Floats, Floats]:
        """For each action, the sum of its rows' inverse probabilities, and of their squares."""
        rows = self._rows
        if rows.batch.weights is None and (chances := self._constant_chances) is not None:
            inverse = 1 / np.where(chances > 0, chances, 1)
            return rows.times_chosen * inverse, rows.times_chosen * inverse**2
        inverse = rows.counts / rows.probabilities
        totals, squares = (
            np.asarray(np.bincount(self._chosen, terms, len(rows.actions)), float)
            for terms in (inverse, inverse * inverse)
        )
        return totals, squares

    def _leader_chosen_too_often(self) -> str | None:
        """Rows with a probability above a half imply others, where that action was not drawn."""
        probabilities = self._rows.probabilities
        counts = np.broadcast_to(self._rows.counts, probabilities.shape)
        leads = probabilities > 0.5 + ROUNDING
        chances, own = probabilities[leads], counts[leads]
        odds, leaders = own * (1 - chances) / chances, float(own.sum())
        implied, others = float(odds.sum()), float(counts.sum()) - leaders
        noise = IMPLAUSIBLE * float(np.sqrt(odds @ odds + odds @ own))
        if implied - others <= max(noise, ROUNDING / 2 * leaders):
            return None
        return (
            f"{leaders:,.0f} rows took the likeliest action, so about {implied:,.0f} should "
            f"have taken another, but {others:,.0f} did"
        )


def _reciprocal(table: csr_array) -> csr_array:
    return csr_array((1 / np.maximum(table.data, 1e-300), table.indices, table.indptr), table.shape)

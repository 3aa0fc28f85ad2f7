"""The odds that each cell of a table is wrong.

Each round fits a law for every column to the cells that seem clean so far, and weighs each cell
under that law against the slips that could have produced it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from skrobust._preprocessing._folds import assign_folds
from skrobust._utils._typing import Array
from skrobust.inspection._column import Column
from skrobust.inspection._guesses import Forest, linear_guesses
from skrobust.inspection._law import Law, Scale, blend, most_likely, refine
from skrobust.inspection._slips import blame, weigh_slips

_TREES_BY_ROUND = (0, 8, 20)  # Lines are cheap, and clear away the worst before trees are grown.
_TREES_FOR_GROUPS = 10
_FULL_FOREST_COLUMNS = 30  # More columns than this share the trees. Lines do well among so many.
_BLOCK = 200  # A column is compared with at most this many others, and with the target.
_LEAST_ROWS = 8  # With fewer clean cells, a column is judged by itself.
_LEAST_GROUP = 4
_MARGIN = 0.25  # Of the range of the clean cells. A cell further out than this is wild.
_ORDINARY = -4.0  # Log odds that raise no doubt
_SURE = 3.0  # Log odds that make a far-out cell wrong, even beside a worse one in its row


@dataclass(frozen=True)
class Verdict:
    """What is known of each cell. The arrays are indexed by row and column."""

    columns: list[Column]
    laws: list[Law]
    log_odds: Array  # That the cell is wrong
    slips: Array  # The slip that explains it, or -1
    in_group: Array  # It looked wrong, but so did that cell of most similar rows.

    @property
    def deviations(self) -> Array:
        """How far each cell lies from what is expected, in sizes of the noise. NaN if missing."""
        return np.column_stack(
            [
                np.where(column.is_present, law.deviations(column.values), np.nan)
                for column, law in zip(self.columns, self.laws, strict=True)
            ]
        )

    def quantiles(self, level: float) -> Array:
        """Return a quantile of each cell's clean law, in the user's units."""
        quantiles = np.column_stack([law.quantile(level) for law in self.laws])
        floors = [0 if (c.values[~c.is_far_out] >= 0).all() else -np.inf for c in self.columns]
        return quantiles.clip(floors) * [column.unit for column in self.columns]


class Opinion(NamedTuple):
    """What a regressor makes of each target, without having seen it."""

    expected: Array
    log_odds: Array  # That it is wrong. The first round starts from these.


def plan_rounds(n_columns: int) -> list[int]:
    """Return each round's trees for a column. A middle round that can afford none is left out."""
    pairs = [min(n, n * _FULL_FOREST_COLUMNS // n_columns) // 2 for n in _TREES_BY_ROUND]
    return [2 * n for n in (pairs[0], *filter(None, pairs[1:-1]), pairs[-1])]


def judge_cells(
    values: Array,
    context: Array,
    groups: Array,
    opinion: Opinion,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> Verdict:
    """Judge the columns of `values`, of which the last is the target. `context` only informs."""
    table = _Table([Column(column) for column in values.T], context, groups, rng)
    wrong = table.stack("is_far_out").astype(np.float64)
    expected = np.tile(
        [column.marginal.quantile(0.5) for column in table.columns], (len(values), 1)
    )
    wrong[opinion.log_odds > 0, -1] = 1
    in_group = np.zeros(values.shape, dtype=bool)
    for n_trees in plan_rounds(values.shape[1]):
        in_group |= (excused := table.local_majorities(wrong > 0.5))
        this = _Round(table, np.where(excused, 0, wrong), expected)
        laws = []
        for index in range(values.shape[1]):
            is_target = index == values.shape[1] - 1
            laws.append(this.fit_law(index, n_trees, opinion.expected if is_target else None))
            tick()
        log_odds, slips = weigh_slips(table.columns, laws)
        # A frequent value is not weighed here, but the regressor can tell a code from a cap.
        is_refused = ~table.columns[-1].is_judged & (opinion.log_odds > 0)
        log_odds[is_refused, -1] = opinion.log_odds[is_refused]
        wrong = np.where(this.is_outside & (log_odds > _SURE), 1, blame(log_odds))
        expected = np.column_stack([law.quantile(0.5) for law in laws])
    in_group &= table.stack("is_far_out")
    # Rows that lie apart in several columns predict each other well, and so raise no doubt.
    is_apart = table.stack("is_apart")
    in_group |= (
        is_apart & ((is_apart.sum(axis=1) > 1) & (log_odds.max(axis=1) < _ORDINARY))[:, None]
    )
    in_group |= table.local_majorities(wrong > 0.5)
    # The regressor has put its own suspects to a stricter test of the same thing.
    in_group[opinion.log_odds > 0, -1] = False
    return Verdict(table.columns, laws, log_odds, slips, in_group)


class _Table:
    """What stays the same in every round."""

    def __init__(
        self, columns: list[Column], context: Array, groups: Array, rng: np.random.Generator
    ) -> None:
        self.columns, self.context, self.forest = columns, context, Forest(groups, rng)
        self.values, self.is_present = self.stack("values"), self.stack("is_present")
        self.is_code = self.stack("is_code")
        self.ranks = rankdata(self.values, axis=0)
        self.folds = assign_folds(len(groups), rng, groups)

    def stack(self, name: str) -> Array:
        return np.column_stack([getattr(column, name) for column in self.columns])

    def block(self, index: int) -> Array:
        """Return the positions of the columns that are compared with one, and of itself."""
        start, target = index - index % _BLOCK, len(self.columns) - 1
        return np.r_[start : min(start + _BLOCK, target), target]

    def features(self, ranks: Array, index: int) -> Array:
        return np.column_stack([ranks[:, np.setdiff1d(self.block(index), index)], self.context])

    def local_majorities(self, suspects: Array) -> Array:
        """Mark the suspects among mostly suspect neighbours. There the fit is wrong, not they."""
        suspects, result = suspects & ~self.is_code, np.zeros_like(suspects)
        for index in np.flatnonzero(suspects.sum(axis=0) >= _LEAST_GROUP).tolist():
            flags, features = 1.0 * suspects[:, index], self.features(self.ranks, index)
            (shares,) = self.forest.neighbour_means(
                features, flags[None], self.is_present[:, index], _TREES_FOR_GROUPS
            )
            # Where many cells are wrong, chance alone gives some of them a bare majority.
            result[:, index] = suspects[:, index] & (shares > (1 + flags.mean()) / 2)
        return result


class _Round:
    """Learns from the table with its suspects repaired, and predicts from the table as given."""

    def __init__(self, table: _Table, wrong: Array, expected: Array) -> None:
        self.table, self.wrong, self.wrong_in_row = table, wrong, wrong.sum(axis=1)
        self.is_kept = table.is_present & (wrong < 0.5)
        self.is_kept |= table.is_present & ~self.is_kept.any(axis=0)
        self.low = table.values.min(axis=0, where=self.is_kept, initial=np.inf)
        high = table.values.max(axis=0, where=self.is_kept, initial=-np.inf)
        self.is_outside = (table.values < self.low) | (table.values > high)
        self.repaired = np.where(self.is_kept, table.values, expected.clip(self.low, high))
        self.high = high + (high - self.low) / 2  # Guesses may pass the top, but not the floor.
        # A wild cell is repaired too, or it would make the rest of its row look as wrong as itself.
        margin = _MARGIN * (high - self.low)
        is_wild = (table.values < self.low - margin) | (table.values > high + margin)
        is_read = table.is_present & ~table.is_code & ~is_wild
        given = np.where(is_read, table.values, self.repaired)
        self.ranks = rankdata(given, axis=0)
        self.lines = np.empty((2, *given.shape))
        for start in range(0, given.shape[1], _BLOCK):
            block = table.block(start)
            self.lines[:, :, block] = self._lines(given, block)

    def _lines(self, given: Array, block: Array) -> Array:
        """Return the guesses of sums, and of products, of the other columns."""
        table, both = self.table, np.array([self.repaired[:, block], given[:, block]])
        scale = Scale(np.array([table.columns[index].log_scale.knee for index in block]))
        sums = linear_guesses(both, table.context, table.folds)
        products = scale.inverse_transform(
            linear_guesses(scale.transform(both), table.context, table.folds)
        )
        return np.clip([sums, products], self.low[block], self.high[block])

    def fit_law(self, index: int, n_trees: int, own_guess: Array | None) -> Law:
        """Return the law of one column, given the others."""
        column, wrong = self.table.columns[index], self.wrong[:, index]
        values, marginal, ones = column.values, column.marginal, np.ones(len(wrong))
        # A row with another wrong cell says little of how well this one can be guessed.
        weights = column.is_judged * (1 - wrong) * (1 - (self.wrong_in_row - wrong).clip(0, 0.9))
        if weights.sum() < _LEAST_ROWS:
            return Law(marginal.scale, marginal.centre * ones, marginal.size * ones)
        guesses = list(self.lines[:, :, index])
        if own_guess is not None:
            guesses.append((own_guess / column.unit).clip(self.low[index], self.high[index]))

        def blended(scale: Scale) -> Law:
            field = np.array([*guesses, marginal.quantile(0.5) * ones])
            return blend(values, field, weights, scale, column.step)

        law = most_likely(list(map(blended, column.scales)), values, weights)
        hints = [np.sum(~self.table.is_present[:, self.table.block(index)], axis=1)]
        if n_trees:
            local_guesses, local_variances = self._neighbours(index, law, n_trees)
            guesses += list(local_guesses)
            law, hints = blended(law.scale), [*hints, *local_variances]
        disagreement = np.ptp(law.scale.transform(np.array(guesses)), axis=0)
        return refine(law, values, np.array([disagreement, *hints]), weights, column.step)

    def _neighbours(self, index: int, law: Law, n_trees: int) -> tuple[Array, Array]:
        """Return two guesses from similar rows, by their misfit and their value, with variances."""
        table = self.table
        misfit = law.deviations(table.values[:, index]).clip(-4, 4) * law.size
        level = law.scale.transform(self.repaired[:, index]) - np.median(law.centre)
        usable = self.is_kept[:, index] & (self.wrong_in_row < 0.5)
        means = table.forest.neighbour_means(
            np.column_stack([table.features(self.ranks, index), rankdata(law.centre)]),
            np.array([misfit, level, misfit**2, level**2]),
            usable if usable.mean() > 0.5 else self.is_kept[:, index],
            n_trees,
        )
        centres = np.array([law.centre + means[0], np.median(law.centre) + means[1]])
        return law.scale.inverse_transform(centres), means[2:] - means[:2] ** 2

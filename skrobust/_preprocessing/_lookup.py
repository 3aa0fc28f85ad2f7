"""The numbers that stand for each level of the categorical columns."""

import numpy as np

from skrobust._preprocessing._effects import Effects, level_effects
from skrobust._preprocessing._levels import FEW_LEVELS, Levels
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array

# A column for each level is the most accurate code, but costs time and memory. The columns of many
# levels share this many, or as many as make this many cells.
_MOST_ONE_HOT_COLUMNS = 256
_MOST_ONE_HOT_CELLS = 10**7
_LEAST_ROWS = 30  # For a common level to get its own column, where the others get an effect
# The rows of levels seen once count as much as the typical level when there are this many besides
# the first. Their mean is then within half a level's usual effect of the truth.
_STRAYS_FOR_HALF = 4


class LookupPlan:
    """Gives each level a column while they fit, and past that, one column of the levels' effects.

    A `doubtful` column also enters as numbers, so its levels are used only if they add to those.
    """

    def __init__(self, codes: list[Array], levels: list[Levels], doubtful: list[bool]) -> None:
        self.codes, self.sizes = codes, [each.n_codes for each in levels]
        self.doubtful = set(np.flatnonzero(doubtful).tolist())
        self.crowded: set[int] = set()  # Those that get effects
        self.chosen: dict[int, Array] = {}  # The codes that get a column
        room = min(_MOST_ONE_HOT_COLUMNS, _MOST_ONE_HOT_CELLS // len(codes[0])) if codes else 0
        for i in np.argsort(self.sizes, stable=True).tolist():
            counts = np.bincount(codes[i], minlength=self.sizes[i])[:-1]  # The unknown get none.
            chosen = np.flatnonzero(counts)
            if levels[i].are_many and len(chosen) > room:
                self.crowded.add(i)
                commonest = np.argsort(-counts, stable=True)[:FEW_LEVELS]
                chosen = np.sort(commonest[counts[commonest] >= _LEAST_ROWS])
            elif levels[i].are_many:
                room -= len(chosen)
            self.chosen[i] = chosen

    @property
    def n_columns(self) -> int:
        """The most columns that the tables will have."""
        return sum(map(len, self.chosen.values())) + len(self.crowded)

    def fit(self, rows: Rows, folds: Array, are_grouped: bool) -> tuple[list[Array], list[Array]]:
        """Return each column's table, and its training rows. `rows.X` holds the other columns."""
        tables = [
            (np.arange(size)[:, None] == self.chosen[i]).astype(np.float64)
            for i, size in enumerate(self.sizes)
        ]
        blocks = [table[code] for table, code in zip(tables, self.codes, strict=True)]
        for i, effects in self._effects(rows, blocks, folds, are_grouped).items():
            if effects is None and i in self.doubtful:
                tables[i], blocks[i] = tables[i][:, :0], blocks[i][:, :0]
            elif effects is not None and i in self.crowded:
                # Beside a level's own column, a held-out effect would give the row's target away.
                is_shared = ~np.isin(np.arange(self.sizes[i]), self.chosen[i])
                tables[i] = np.c_[tables[i], effects.of_levels * is_shared]
                blocks[i] = np.c_[blocks[i], effects.held_out * is_shared[self.codes[i]]]
        for i in set(range(len(tables))) - self.crowded:
            tables[i] = _with_typical_level(tables[i], self.codes[i], rows.weights)
        return tables, blocks

    def _effects(
        self, rows: Rows, blocks: list[Array], folds: Array, are_grouped: bool
    ) -> dict[int, Effects | None]:
        wanted = sorted(self.crowded | self.doubtful, key=lambda i: (self.sizes[i], i))
        if not wanted:
            return {}
        codes = [self.codes[i] for i in wanted]
        if not are_grouped:  # Dealt in the order of the levels, the folds split each level evenly.
            folds = folds[np.argsort(np.lexsort(codes))]
        others = np.hstack([rows.X, *(block for i, block in enumerate(blocks) if i not in wanted)])
        sizes = [self.sizes[i] for i in wanted]
        effects = level_effects(rows._replace(X=others), codes, sizes, folds)
        return dict(zip(wanted, effects, strict=True))


def _with_typical_level(table: Array, codes: Array, weights: Array) -> Array:
    """Return a one-hot `table` in which the codes with no column lie among the known levels.

    In training, levels seen once are all zeros, so a fit may learn anything there from a single
    row. A new level is the average of the known ones, and nears the zeros as such rows add up.
    """
    totals = np.bincount(codes, weights / weights.max(), len(table)) @ table
    if not totals.any():
        return table
    others = max(int(np.sum(codes == len(table) - 1)) - 1, 0)
    typical = totals / totals.sum() * _STRAYS_FOR_HALF / (_STRAYS_FOR_HALF + others)
    # Single precision hides the unit of the weights.
    return np.where(table.any(axis=1, keepdims=True), table, typical.astype(np.float32))

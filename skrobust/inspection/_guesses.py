"""What each cell should be, guessed from the rest of its row by fits that never saw that row."""

from collections.abc import Iterator

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from skrobust._utils._typing import Array

_PENALTIES = (1e-9, 1e-6, 1e-4, 2e-3, 2e-2, 0.2)  # From exact relations to weak ones
_MOST_TREE_ROWS = 3000
_MOST_TREE_FEATURES = 30
_LEAF_SIZE = 3


def linear_guesses(tables: Array, context: Array, folds: Array) -> Array:
    """Regress each column of the first of two `tables` on the rest, and predict from the second.

    One inverse of the covariance holds all of these regressions. Each column gets its own penalty.
    """
    repaired, given = tables
    n_columns = repaired.shape[1]
    centre, spread = repaired.mean(axis=0), repaired.std(axis=0)
    spread[spread == 0] = 1
    known, asked = (np.hstack([(each - centre) / spread, context]) for each in (repaired, given))
    total, sums = known.T @ known, known.sum(axis=0)
    fits = []
    for fold in np.unique(folds):
        inside = known[folds == fold]
        n_rows = len(known) - len(inside)
        mean = (sums - inside.sum(axis=0)) / n_rows
        covariance = (total - inside.T @ inside) / n_rows - np.outer(mean, mean)
        fits.append((folds == fold, mean, *np.linalg.eigh(covariance)))

    def errors(rows: Array, penalties: Array) -> Array:
        result = np.empty((len(rows), n_columns))
        for inside, mean, variances, axes in fits:
            shrunk = axes[:n_columns] / (variances.clip(0) + penalties[:, None])
            precision = shrunk @ axes.T
            result[inside] = (rows[inside] - mean) @ precision.T / np.diagonal(precision)
        return result

    losses = [np.sqrt(np.abs(errors(known, np.full(n_columns, p)))).mean(0) for p in _PENALTIES]
    best = np.take(_PENALTIES, np.argmin(losses, axis=0))
    return centre + spread * (asked[:, :n_columns] - errors(asked, best))


class Forest:
    """Finds rows that are alike in what matters to one column."""

    def __init__(self, groups: Array, rng: np.random.Generator) -> None:
        self.groups, self.rng = groups, rng
        self.seeds = np.random.RandomState(rng.integers(2**31))

    def neighbour_means(self, features: Array, values: Array, usable: Array, n_trees: int) -> Array:
        """Return the mean of each row of `values` over each row's neighbours in other groups.

        Neighbours share a leaf of a tree that learns `values[0]` from half of the `usable` rows.
        """
        overall = values[:, usable].mean(axis=1, keepdims=True)
        sums, counts = np.zeros_like(values), np.zeros(len(usable))
        features = np.ascontiguousarray(features, dtype=np.float32)
        target = (values[0] - overall[0]) / (values[0, usable].std() or 1)
        tree = ExtraTreeRegressor(
            min_samples_leaf=_LEAF_SIZE,
            max_features=min(features.shape[1], _MOST_TREE_FEATURES),
            random_state=self.seeds,
        )
        for inside in self._halves(n_trees if features.size else 0):
            train = self.rng.permutation(np.flatnonzero(usable & inside))[:_MOST_TREE_ROWS]
            if not train.size:
                continue
            with config_context(skip_parameter_validation=True):
                tree.fit(features[train], target[train], check_input=False)
            known, asked = (
                tree.apply(features[rows], check_input=False) for rows in (train, ~inside)
            )
            sizes = np.bincount(known).clip(1)
            sums[:, ~inside] += [(np.bincount(known, row[train]) / sizes)[asked] for row in values]
            counts += ~inside
        return np.where(counts > 0, sums / counts.clip(1), overall)

    def _halves(self, n_trees: int) -> Iterator[Array]:
        for _ in range(n_trees // 2):
            sides = self.rng.permutation(self.groups.max() + 1)[self.groups] % 2 == 0
            yield from (sides, ~sides)

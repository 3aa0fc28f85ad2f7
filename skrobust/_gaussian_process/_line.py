"""Lines: a ridge regression, and a start that no minority of rows can move."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV

from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._scaling import LINE_LIMIT, FeatureScaler
from skrobust._utils._typing import Array

_PENALTIES = np.logspace(-8, 4, 25)
_MOST_TUNING_ROWS = 3000
_N_STARTS = 400
_MOST_TRIMMED_ROWS = 400


@dataclass(frozen=True)
class Line:
    """A constant and the inputs, scaled so that a ridge of 1 is the one that suits them."""

    gain: float = 1.0
    # These are fields, and not constants, so that a saved model keeps them.
    intercept_gain: float = 1e3  # So wide a prior leaves the intercept free.
    limit: float = LINE_LIMIT

    def inputs(self, standardize: FeatureScaler, scaled: Array) -> Array:
        """Return what the features are functions of."""
        return scaled.clip(-self.limit, self.limit)

    def __call__(self, inputs: Array) -> Array:
        constant = np.full(len(inputs), self.intercept_gain)
        return np.column_stack([constant, self.gain * inputs.astype(float)])

    def unpack(self, coef: Array) -> tuple[float, Array]:
        """Return the intercept and the slopes that `coef` amounts to."""
        return float(self.intercept_gain * coef[0]), self.gain * coef[1:]


def tune_line(inputs: Array, y: Array, weights: Array) -> Line:
    """Return the line whose ridge has the lowest leave-one-out error."""
    rows = np.flatnonzero(weights > 1e-3 * weights.max())
    rows = rows[:: -(-len(rows) // _MOST_TUNING_ROWS)]
    if len(rows) < 3:
        return Line()
    ridge = RidgeCV(_PENALTIES).fit(inputs[rows].astype(float), y[rows], weights[rows])
    return Line(ridge.alpha_**-0.5)


def trimmed_rows(inputs: Array, y: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Mark the half of the rows that a line fits best, by least trimmed squares."""
    whole = np.column_stack([np.ones(len(y)), inputs])
    n_terms = whole.shape[1]
    rows = sample_index(len(y), max(_MOST_TRIMMED_ROWS, 4 * n_terms), rng)
    design, targets, weights = whole[rows], y[rows], weights[rows]
    level = min((len(rows) + n_terms + 1) / (2 * len(rows)), 1)
    # With many terms, no random start is clean, so more of them would only cost time.
    n_starts = int(np.clip(_N_STARTS * (8 / n_terms) ** 2, 2, _N_STARTS))
    chosen = rng.random((n_starts, len(rows))).argsort(axis=1) < n_terms
    chosen[0] = np.abs(targets) <= np.quantile(np.abs(targets), level)
    for step in range(8):
        weighted = design.T * (chosen * weights)[:, None]
        gram = weighted @ design + 1e-6 * np.eye(n_terms)
        coef = np.linalg.solve(gram, (weighted @ targets)[..., None])[..., 0]
        sizes = np.abs(targets - coef @ design.T)
        chosen = sizes <= np.quantile(sizes, level, axis=1, keepdims=True, method="lower")
        ranking = np.argsort((chosen * sizes**2) @ weights, kind="stable")
        chosen = chosen[ranking[:10]] if step else chosen
    sizes = np.abs(y - whole @ coef[ranking[0]])
    return sizes <= np.quantile(sizes, level, method="lower")

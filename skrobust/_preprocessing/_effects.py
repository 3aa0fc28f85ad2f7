"""The effect of each level on the target, beyond what the other columns explain.

One number for each level stands in for a one-hot code that would be too wide. The numbers come from
a robust additive model with a random effect for each level. Plain means of the target would also
hold the other columns' share, which for a level of a few rows is most of what they hold.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from skrobust._preprocessing._domain import feature_domain, is_continuous
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array

_N_ROUNDS = 8  # Of reweighting the rows and re-estimating the variances
_MOST_COVARIATES = 150  # A round costs the square of their number.
_ROWS_PER_COVARIATE = 10  # Curves are only allowed for where there are rows to spare.
_CAUCHY_WIDTH = 4.0  # In deviations. Wide enough to cost normal noise about 1%.
_PENALTY_RANGE = (1e-3, 1e3)  # Of noise variance over effect variance
_LEAST_EVIDENCE = 1.5  # In standard errors, on held-out rows


@dataclass(frozen=True)
class Effects:
    """What one column's levels add to the target."""

    of_levels: Array  # For each code
    held_out: Array  # For each row, from the other folds alone


def level_effects(
    rows: Rows, codes: list[Array], sizes: list[int], folds: Array
) -> list[Effects | None]:
    """Return the effects of each column of `codes`, or None where they predict nothing.

    `rows.X` holds the other columns. A column has `sizes` codes, of which the last has no effect.
    """
    covariates, weights = _covariates(rows), rows.weights / rows.weights.mean()
    model = _Model.start(covariates, codes, sizes, weights)
    # Effects may add up on the target's own scale or, if it is skewed, on a more even one.
    targets = [_standardise(rows.y[:, None])[:, 0], ndtri(rankdata(rows.y) / (len(rows.y) + 1))]
    results = [model.tune(target).cross_fit(target, folds) for target in targets]
    ranks = rankdata(rows.y)
    return min(results, key=lambda result: np.abs(rankdata(result[0]) - ranks) @ weights)[1]


@dataclass(frozen=True)
class _Model:
    covariates: Array
    indicators: sparse.csr_array  # One column for each code of each categorical column
    owners: Array  # The categorical column that each indicator belongs to
    weights: Array
    penalties: Array  # For each categorical column

    @classmethod
    def start(
        cls, covariates: Array, codes: list[Array], sizes: list[int], weights: Array
    ) -> "_Model":
        blocks = [
            sparse.eye_array(size, format="csr")[column].multiply((column < size - 1)[:, None])
            for column, size in zip(codes, sizes, strict=True)
        ]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        indicators = sparse.hstack(blocks, format="csr")
        return cls(covariates, indicators, owners, weights, np.ones(len(sizes)))

    def solve(self, target: Array, weights: Array) -> tuple[Array, Array]:
        """Return the covariates' part of each row's fit, and the effect of each code."""
        X, Z = self.covariates, self.indicators
        weighted = X * weights[:, None]
        ridge = np.r_[1e-9, np.full(X.shape[1] - 1, 0.1)]  # The first covariate is the intercept.
        inverse = linalg.pinvh(weighted.T @ X + np.diag(ridge))
        cross, counts = Z.T @ weighted, Z.T @ Z.multiply(weights[:, None])
        penalties = self.penalties[self.owners]
        system = LinearOperator(
            counts.shape, lambda b: counts @ b + penalties * b - cross @ (inverse @ (b @ cross))
        )
        sums = Z.T @ (weights * target) - cross @ (inverse @ (target @ weighted))
        jacobi = sparse.diags_array(1 / (counts.diagonal() + penalties))
        effects = cg(system, sums, rtol=1e-8, maxiter=300, M=jacobi)[0]
        return X @ (inverse @ (target @ weighted - effects @ cross)), effects

    def tune(self, target: Array) -> "_Model":
        """Return the model with wild rows weighted down, and each penalty set by the evidence."""
        model = replace(self, weights=self.weights * _cauchy_weights(target - np.median(target)))
        for _ in range(_N_ROUNDS):
            rest, effects = model.solve(target, model.weights)
            residuals = target - rest - self.indicators @ effects
            counts = model.weights @ self.indicators
            fitted_shares = counts / (counts + model.penalties[self.owners])
            # A level's own effect pulls its residuals in, and most where it has few rows.
            leverage = self.indicators @ (1 / (counts + model.penalties[self.owners]))
            residuals /= np.sqrt(np.maximum(1 - model.weights * leverage, 0.1))
            noise = np.average(residuals**2, weights=model.weights)
            squares = np.bincount(self.owners, effects**2) + 1e-300
            penalties = noise * np.bincount(self.owners, fitted_shares) / squares
            model = replace(
                self,
                weights=self.weights * _cauchy_weights(residuals),
                penalties=penalties.clip(*_PENALTY_RANGE),
            )
        return model

    def cross_fit(self, target: Array, folds: Array) -> tuple[Array, list[Effects | None]]:
        """Return each row's held-out prediction, and the effects."""
        membership = np.eye(len(self.penalties))[self.owners]
        rest, parts = np.empty(len(target)), np.empty((len(target), len(self.penalties)))
        for fold in np.unique(folds):
            inside = folds == fold
            fit, effects = self.solve(target, self.weights * ~inside)
            rest[inside] = fit[inside]
            parts[inside] = self.indicators[inside] @ (effects[:, None] * membership)
        prediction, effects = rest + parts.sum(axis=1), self.solve(target, self.weights)[1]
        agreement = self.weights[:, None] * parts * ((target - prediction)[:, None] + parts)
        is_useful = agreement.sum(axis=0) > _LEAST_EVIDENCE * np.linalg.norm(agreement, axis=0)
        return prediction, [
            Effects(effects[self.owners == column], parts[:, column]) if useful else None
            for column, useful in enumerate(is_useful)
        ]


def _cauchy_weights(residuals: Array) -> Array:
    sizes = np.abs(residuals)
    deviation = max(np.median(sizes) / 0.6745, 0.1 * sizes.mean()) or 1.0
    return 1 / (1 + np.square(sizes / (_CAUCHY_WIDTH * deviation)))


def _covariates(rows: Rows) -> Array:
    """Return an intercept, the columns most related to y, and curves in as many as fit."""
    X = _standardise(rows.X)
    ranks = rankdata(rows.y)
    X = X[:, np.argsort(-np.abs((ranks - ranks.mean()) @ X), stable=True)[:_MOST_COVARIATES]]
    splines = SplineTransformer(n_knots=4, include_bias=False).set_output(transform="default")
    spare = min(len(X) // _ROWS_PER_COVARIATE, _MOST_COVARIATES) - X.shape[1]
    curved = X[:, is_continuous(X)][:, : max(spare, 0) // 5]
    curves = [splines.fit_transform(curved)] if curved.size else []
    return np.column_stack([np.ones(len(X)), X, *curves])


def _standardise(X: Array) -> Array:
    """Scale the columns inside their domains. Single precision hides their units."""
    low, high = feature_domain(X)
    X = (X.clip(low, high) - low) / np.where(high > low, high - low, 1)
    X = np.ma.masked_invalid(X)
    return ((X - X.mean(axis=0)) / X.std(axis=0)).filled(0).astype(np.float32).astype(np.float64)

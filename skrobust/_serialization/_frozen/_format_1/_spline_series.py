"""The terms of format 1's spline series, and their posterior under an empirical Bayes prior."""

import numpy as np
from scipy.linalg import block_diag

from skrobust._serialization._frozen._format_1._numerics import (
    build_spline,
    compute_inverse_root,
    compute_loo_residuals,
)
from skrobust._serialization._frozen._statistics import compute_squared_norms
from skrobust._utils._typing import Array

MAX_TUNING_STEPS = 30
# The mean, the precision and the minimum of: a term's log variance, the exponent of its power-law
# decay, and the rate of its Gaussian decay along each column.
HYPERPRIOR = ((-3, 0.02, -30), (1.5, 0.3, 0.5), (0.1, 0.02, 0))


class Term:
    """The `max_size` smoothest products of orthogonal splines on `columns`."""

    def __init__(self, columns: list[int], distinct_counts: Array, max_size: int) -> None:
        sizes, max_sizes = np.full(len(columns), 2), distinct_counts[columns].clip(min=2)
        min_products = 1.3 ** (len(columns) - 1) * max_size
        while np.prod(sizes - 1) < min_products and (sizes < max_sizes).any():
            sizes = np.minimum(sizes + 1, max_sizes)
        orders = np.indices(tuple(sizes - 1)).reshape(len(columns), -1).T + 1
        self.orders = orders[np.argsort(compute_squared_norms(orders), kind="stable")[:max_size]]
        self.columns = columns
        self.splines = [build_spline(_compute_orthogonal_coefficients(size)) for size in sizes]
        self.hyperprior = np.repeat(HYPERPRIOR, [1, 1, len(columns)], axis=0)
        self.prior = self.hyperprior[:, 0]

    def build_prior_design(self) -> Array:
        """Return the matrix that maps `prior` to the log variance of each function."""
        power = np.log(compute_squared_norms(self.orders) / len(self.columns))
        gaussian = 10 * (self.orders**2 - 1) / self.orders.max() ** 2
        return np.column_stack([np.ones(len(power)), -power, -gaussian])

    def build_design(self, X: Array) -> Array:
        """Return the term's functions at each row of `X`."""
        design = np.ones((len(X), len(self.orders)))
        for column, spline, orders in zip(self.columns, self.splines, self.orders.T, strict=True):
            design *= spline(X[:, column])[:, orders]
        return design


def _compute_orthogonal_coefficients(size: int) -> Array:
    order = min(3, size)
    roughness = np.diff(np.eye(size), order, axis=0)
    polynomials = np.vander(np.linspace(-1, 1, size), order, increasing=True)
    directions = np.c_[polynomials, np.linalg.svd(roughness, full_matrices=False)[2][::-1].T]
    return np.linalg.qr(directions)[0] * np.sqrt(size)


class SeriesPosterior:
    """The posterior of a constant plus `terms`, whose priors it tunes in place."""

    def __init__(self, terms: list[Term], X: Array, y: Array, noise_variance: float) -> None:
        self.terms, self.y, self.noise_variance = terms, y, noise_variance
        design = self.build_design(X)
        self._gram, self._moment = design.T @ design, y @ design
        self._tune_priors()
        leverage = compute_squared_norms(design[:, self._active] @ self._root.T)
        residuals = y - design @ self.coef
        self.loo_residuals = compute_loo_residuals(residuals, leverage / self.noise_variance)

    def build_design(self, X: Array) -> Array:
        """Return the functions that `coef` multiplies."""
        return np.column_stack([np.ones(len(X)), *(term.build_design(X) for term in self.terms)])

    def sum_by_term(self, values: Array) -> Array:
        """Sum one value for each function over each term, without the constant."""
        starts = np.cumsum([1, *(len(term.orders) for term in self.terms[:-1])])
        return np.add.reduceat(values, starts)

    def select_terms(self, min_gain: float) -> list[Term]:
        """Return the terms that raise the log evidence by `min_gain`, or else the best one."""
        shrinkage = (1 - self._degrees_of_freedom).clip(min=1e-12)
        gains = self.sum_by_term(0.5 * (self._penalties / shrinkage + np.log(shrinkage)))
        return [self.terms[index] for index in np.flatnonzero(gains >= min(min_gain, gains.max()))]

    def _solve_posterior(self, variances: Array) -> float:
        """Set the posterior and `cost`, the negative log evidence. Return the squared error."""
        row_count, noise = len(self.y), self.noise_variance
        is_active = variances * self._gram.diagonal() > 1e-4 * noise
        active = self._active = np.flatnonzero(np.r_[True, is_active[1:]])
        gram = self._gram[np.ix_(active, active)] / noise
        root = self._root = compute_inverse_root(gram, 1 / variances[active])
        projection = root @ self._moment[active] / noise
        self.coef, self._degrees_of_freedom = np.zeros((2, len(variances)))
        self.coef[active] = projection @ root
        shrinkage = compute_squared_norms(root.T) / variances[active]
        self._degrees_of_freedom[active] = (1 - shrinkage).clip(0, 1)
        self._penalties = self.coef**2 / variances
        penalty = self._penalties.sum()
        explained = noise * (projection @ projection + penalty)
        error = max(self.y @ self.y - explained, 1e-11 * row_count)
        log_determinant = np.log(variances[active] / root.diagonal() ** 2).sum()
        self.cost = 0.5 * (error / noise + penalty + row_count * np.log(noise) + log_determinant)
        return error

    def _tune_priors(self) -> None:
        """Raise the evidence by Fisher scoring."""
        mean, precision, minimum = np.vstack([term.hyperprior for term in self.terms]).T
        prior = np.concatenate([term.prior for term in self.terms])
        design = block_diag(np.zeros((1, 0)), *(term.build_prior_design() for term in self.terms))
        previous_cost, step_size = np.inf, 1.0
        for remaining_steps in reversed(range(MAX_TUNING_STEPS)):
            error = self._solve_posterior(np.exp((design @ prior).clip(-40, 8)))
            if abs(previous_cost - self.cost) < 0.05 or not remaining_steps:
                break
            step_size /= 2 if self.cost > previous_cost else 1
            previous_cost, penalties, degrees = self.cost, self._penalties, self._degrees_of_freedom
            gradient = 0.5 * (penalties - degrees) @ design - precision * (prior - mean)
            information = 0.5 * (degrees + 0.5) * np.maximum(degrees, penalties)
            curvature = 0.5 * (design.T * information) @ design + np.diag(precision)
            free = (prior > minimum) | (gradient > 0)
            step = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
            prior[free] = np.maximum(prior[free] + step_size * step.clip(-2, 2), minimum[free])
            self.noise_variance = error / max(len(self.y) - degrees.sum(), 1)
        stops = np.cumsum([len(term.prior) for term in self.terms])
        for term, part in zip(self.terms, np.split(prior, stops[:-1]), strict=True):
            term.prior = part

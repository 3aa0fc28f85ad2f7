"""Terms of a spline series, and their Gaussian posterior under priors set by the evidence."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils import gen_batches

from skrobust._gaussian_process._bspline import unit_spline
from skrobust._preprocessing._folds import BATCH_SIZE
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import inverse_root, leave_one_out, squared_norms
from skrobust._utils._typing import Array

MAX_TUNING_STEPS = 30
# For a term's log variance, its power decay and its Gaussian decay along each column: the
# starting value, the strength of the pull back to it, and the lowest value.
HYPERPRIOR = np.array([[-3, 0.02, -30], [1.5, 0.3, 0.5], [0.1, 0.02, 0]])


@cache
def _waves(size: int) -> Array:
    """Return the B-spline coefficients of `size` orthogonal splines, the smoothest first.

    They diagonalise the roughness penalty: a constant, a line, a parabola, then ever faster waves.
    """
    order = min(3, size)
    roughness = np.diff(np.eye(size), order, axis=0)
    polynomials = np.vander(np.linspace(-1, 1, size), order, increasing=True)
    directions = np.c_[polynomials, np.linalg.svd(roughness, full_matrices=False)[2][::-1].T]
    return np.linalg.qr(directions)[0] * np.sqrt(size)


class Term:
    """A main effect or an interaction: the `limit` smoothest products of its columns' waves.

    `levels` counts the distinct values of every column. A basis is never finer than that.
    """

    def __init__(self, columns: list[int], levels: Array, limit: int) -> None:
        self.columns = columns
        self.sizes = np.full(len(columns), 2)
        finest = levels[columns].clip(min=2)
        enough = 1.3 ** (len(columns) - 1) * limit
        while np.prod(self.sizes - 1) < enough and (self.sizes < finest).any():
            self.sizes = np.minimum(self.sizes + 1, finest)
        orders = np.indices(tuple(self.sizes - 1)).reshape(len(columns), -1).T + 1
        self.orders = orders[np.argsort(squared_norms(orders), kind="stable")[:limit]]
        self.hyperprior = HYPERPRIOR.repeat([1, 1, len(columns)], axis=0)
        self.prior = self.hyperprior[:, 0]

    def traits(self) -> Array:
        """Return the matrix that turns `prior` into the log variance of each function.

        A variance that falls as a power of the frequency suits a rough term, and one that falls
        as a Gaussian suits an analytic term.
        """
        power = np.log(squared_norms(self.orders) / len(self.columns))
        gaussian = 10 * (self.orders**2 - 1) / self.orders.max() ** 2
        return np.column_stack([np.ones(len(power)), -power, -gaussian])

    def design(self, X: Array) -> Array:
        """Return the term's functions at each row of `X`."""
        design = np.ones((len(X), len(self.orders)))
        for column, size, orders in zip(self.columns, self.sizes, self.orders.T, strict=True):
            design *= unit_spline(_waves(size))(X[:, column])[:, orders]
        return design

    def spline_coefficients(self, coef: Array) -> Array:
        """Return the tensor of B-spline coefficients that `coef` amounts to."""
        tensor = np.zeros(self.sizes.tolist())
        tensor[tuple(self.orders.T)] = coef
        for size in self.sizes:
            tensor = np.tensordot(tensor, _waves(size), axes=(0, 1))
        return tensor


class SeriesFit:
    """The posterior of a constant plus `terms`, whose priors it tunes in place."""

    def __init__(self, terms: list[Term], rows: Rows, noise: float) -> None:
        self.terms = terms
        self.rows = rows
        self.noise = noise
        self._traits = block_diag(np.zeros((1, 0)), *(term.traits() for term in terms))
        size = len(self._traits)
        self._gram, self._moment = np.zeros((size, size)), np.zeros(size)
        for design, y in self._batches():
            self._gram += design.T @ design
            self._moment += y @ design
        self._tune()
        held_out = [
            leave_one_out(
                y - design @ self.coef,
                squared_norms(design[:, self._live] @ self._root.T) / self.noise,
            )
            for design, y in self._batches()
        ]
        self.held_out_residuals = np.concatenate(held_out) / np.sqrt(rows.weights)

    def by_term(self, vector: Array) -> list[Array]:
        """Split a vector with one entry per function by term, leaving out the constant."""
        return np.split(vector[1:], np.cumsum([len(term.orders) for term in self.terms])[:-1])

    def significant_terms(self, gain: float) -> list[Term]:
        """Return the terms that raise the log evidence by about `gain` or more, or the best one."""
        free = (1 - self.determined).clip(min=1e-12)
        by_function = 0.5 * (self._energy / free + np.log(free))
        gains = np.array([part.sum() for part in self.by_term(by_function)])
        return [self.terms[index] for index in np.flatnonzero(gains >= min(gain, gains.max()))]

    def _batches(self) -> Iterator[tuple[Array, Array]]:
        for batch in gen_batches(len(self.rows.y), BATCH_SIZE):
            X, y, weights = self.rows.take(batch)
            design = np.column_stack([np.ones(len(y)), *(term.design(X) for term in self.terms)])
            yield design * np.sqrt(weights)[:, None], y * np.sqrt(weights)

    def _solve(self, variances: Array) -> float:
        """Set the posterior and `cost`, minus the log evidence. Return the squared error."""
        n_rows, noise = len(self.rows.y), self.noise
        # Functions that the prior has switched off would only cost time.
        alive = variances * self._gram.diagonal() > 1e-4 * noise
        live = self._live = np.flatnonzero(np.r_[True, alive[1:]])
        self._root = inverse_root(self._gram[np.ix_(live, live)] / noise, 1 / variances[live])
        projection = self._root @ self._moment[live] / noise
        self.coef, self.determined = np.zeros((2, len(variances)))
        self.coef[live] = projection @ self._root
        self.determined[live] = (1 - squared_norms(self._root.T) / variances[live]).clip(0, 1)
        self._energy = self.coef**2 / variances
        penalty = self._energy.sum()
        explained = noise * (projection @ projection + penalty)
        squares = max(self.rows.weights @ self.rows.y**2 - explained, 1e-11 * n_rows)
        log_determinant = np.log(variances[live] / self._root.diagonal() ** 2).sum()
        self.cost = 0.5 * (squares / noise + penalty + n_rows * np.log(noise) + log_determinant)
        return squares

    def _tune(self) -> None:
        """Raise the evidence by Fisher scoring, taking the coefficients as independent."""
        center, stiffness, lowest = np.vstack([term.hyperprior for term in self.terms]).T
        prior = np.concatenate([term.prior for term in self.terms])
        traits, previous, rate = self._traits, np.inf, 1.0
        for steps_left in reversed(range(MAX_TUNING_STEPS)):
            variances = np.exp((traits @ prior).clip(-40, 8))
            squares = self._solve(variances)
            if abs(previous - self.cost) < 0.05 or not steps_left:
                break
            rate /= 2 if self.cost > previous else 1
            previous = self.cost
            energy = self._energy
            gradient = 0.5 * (energy - self.determined) @ traits - stiffness * (prior - center)
            information = 0.5 * (self.determined + 0.5) * np.maximum(self.determined, energy)
            curvature = 0.5 * (traits.T * information) @ traits + np.diag(stiffness)
            free = (prior > lowest) | (gradient > 0)
            step = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
            prior[free] = np.maximum(prior[free] + rate * step.clip(-2, 2), lowest[free])
            self.noise = squares / max(len(self.rows.y) - self.determined.sum(), 1)
        ends = np.cumsum([len(term.prior) for term in self.terms])
        for term, part in zip(self.terms, np.split(prior, ends[:-1]), strict=True):
            term.prior = part

"""Wavelet thresholding of scattered data."""

import numpy as np
import pywt
from scipy.interpolate import NdBSpline
from scipy.sparse import csr_array

from skrobust._preprocessing._folds import N_FOLDS, assign_folds
from skrobust._preprocessing._rows import Rows
from skrobust._utils._persistence import public
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._numerics._relevance import select_features

WAVELET = "sym4"
N_SHIFTS = 8
MAX_FEATURES = 16
PATIENCE = 4


def _axis(column: Array, size: int) -> Array:
    """Return up to `size` grid lines, which lie closer together where the values do."""
    quantiles = np.quantile(column, np.linspace(0, 1, 9))
    if quantiles[0] == quantiles[-1]:
        return np.array([0.0, 1.0])
    return np.unique(np.interp(np.linspace(0, 8, size), np.arange(9), quantiles))


def _interpolation(X: Array, axes: list[Array]) -> csr_array:
    """Return the matrix that interpolates the values of a grid linearly at the rows of `X`."""
    points = X.clip([axis[0] for axis in axes], [axis[-1] for axis in axes])
    knots = tuple(np.pad(axis, 1, mode="edge") for axis in axes)
    matrix = NdBSpline.design_matrix(np.ascontiguousarray(points), knots, 1)
    matrix.resize(len(X), np.prod([len(axis) for axis in axes]))
    return matrix


def _denoise(grids: Array, threshold: float) -> Array:
    """Shrink the wavelet details of grids stacked along the last axis, averaging over shifts."""
    axes = range(grids.ndim - 1)
    total = np.zeros(grids.shape)
    for shift in range(N_SHIFTS):
        widths = [(shift, 0)] * len(axes) + [(0, 0)]
        padded = np.pad(grids, widths, mode="symmetric")
        coarse, *levels = pywt.wavedecn(padded, WAVELET, axes=axes)
        for detail in (detail for level in levels for detail in level.values()):
            # Nearly a hard threshold, but continuous, so that the sweeps settle.
            detail *= 1 - (threshold / np.abs(detail).clip(min=threshold)) ** 4
        window = tuple(slice(shift, shift + size) for size in grids.shape[:-1])
        total += pywt.waverecn([coarse, *levels], WAVELET, axes=axes)[window]
    return total / N_SHIFTS


@public("skrobust.smoothers")
class WaveletSmoother(BaseSmoother):
    """Values on a grid whose small wavelet coefficients are set to zero.

    It suits jumps and spikes. One or two features share a grid. With more, the fit is a sum of
    one-feature grids over the 16 most useful features. Five-fold cross-validation sets the
    threshold, and the fit is averaged over shifts of the grid.

    Parameters
    ----------
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the choice of features.

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other folds, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import WaveletSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((1000, 1))
    >>> y = 1 + (X[:, 0] > 0.5) + rng.normal(scale=0.02, size=1000)
    >>> WaveletSmoother(random_state=0).fit(X, y).predict([[0.47], [0.53]]).round(1)
    array([1., 2.])
    """

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        X, y, weights = rows
        columns = select_features(rows, MAX_FEATURES, rng).tolist()
        self.groups_ = [columns] if len(columns) <= 2 else [[column] for column in columns]
        nodes = len(y) / (3 * len(self.groups_))
        size = int(np.clip(nodes ** (1 / len(self.groups_[0])), 2, 2048))
        self.axes_ = [[_axis(X[:, column], size) for column in group] for group in self.groups_]
        designs = self._designs(X)

        # The folds' fits and, last, the fit on all rows advance together along the last axis.
        fold = assign_folds(len(y), rng)
        fold_weights = weights[:, None] * (fold[:, None] != np.arange(N_FOLDS + 1))
        masses = [design.T @ fold_weights + 0.1 * len(y) / design.shape[1] for design in designs]
        grids = [np.zeros((*map(len, axes), N_FOLDS + 1)) for axes in self.axes_]
        residuals = np.repeat(y[:, None], N_FOLDS + 1, axis=1)
        best_error, failures = np.inf, 0
        for threshold in np.geomspace(2, 1e-4, 60):
            for index, (design, mass) in enumerate(zip(designs, masses, strict=True)):
                old = grids[index]
                step = design.T @ (fold_weights * residuals) / mass
                grids[index] = _denoise(old + step.reshape(old.shape), threshold)
                residuals -= design @ (grids[index] - old).reshape(step.shape)
            held_out = residuals[np.arange(len(y)), fold]
            error = weights @ held_out**2
            failures = failures + 1 if error > 1.02 * best_error else 0
            if error < best_error:
                best_error, best_residuals = error, held_out
                self.grids_ = [grid[..., -1].flatten() for grid in grids]
            if failures == PATIENCE:
                break
        return best_residuals

    def _designs(self, X: Array) -> list[csr_array]:
        pairs = zip(self.groups_, self.axes_, strict=True)
        return [_interpolation(X[:, group], axes) for group, axes in pairs]

    def _evaluate(self, X: Array) -> Array:
        pairs = zip(self._designs(X), self.grids_, strict=True)
        return np.sum([design @ grid for design, grid in pairs], axis=0)

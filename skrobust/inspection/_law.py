"""The law of a clean cell given the rest of its row: Student's, on a scale that suits it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.special import betaln, ndtri, stdtrit
from scipy.stats import rankdata

from skrobust._utils._typing import Array

_TAILS = (2.5, 4.0, 7.0, 15.0)  # Degrees of freedom. Real columns are never quite normal.
_FITTING_TAIL = 4.0
_MOST_FITTED_ROWS = 3000
_NEAR = 12.0  # In sizes. Only the cells within this shape the noise.
_N_CHOICES = 6  # About how many numbers a law fits, each of which flatters its errors
_SPACING_SHARE = 0.5  # Of the gap between neighbouring predictions, as their uncertainty
_BLEND_STEPS, _SIZE_STEPS = 3, 8
_SIZE_PRIOR = 10.0  # In rows. Pulls the noise towards one size for the whole column.


@dataclass(frozen=True)
class Scale:
    """Linear below the knee, and logarithmic above it."""

    knee: float | Array  # One for all values, or one for each column

    def transform(self, values: Array) -> Array:
        return self.knee * np.arcsinh(values / self.knee)

    def inverse_transform(self, scaled: Array) -> Array:
        return self.knee * np.sinh(np.clip(scaled / self.knee, -300, 300))

    def log_slope(self, values: Array) -> Array:
        return -np.log(np.hypot(1, values / self.knee))


@dataclass(frozen=True)
class Law:
    """One column's law for each row."""

    scale: Scale
    centre: Array
    size: Array
    tail: float = _FITTING_TAIL

    def deviations(self, values: Array) -> Array:
        """Return how far `values` lie from the centre, in sizes."""
        return (self.scale.transform(values) - self.centre) / self.size

    def log_density(self, values: Array) -> Array:
        spread = np.log(np.hypot(1, self.deviations(values) / np.sqrt(self.tail)))
        constant = betaln(self.tail / 2, 0.5) + np.log(self.tail) / 2
        return (
            self.scale.log_slope(values) - (self.tail + 1) * spread - np.log(self.size) - constant
        )

    def quantile(self, level: float) -> Array:
        return self.scale.inverse_transform(self.centre + self.size * stdtrit(self.tail, level))


def marginal_law(values: Array, scale: Scale, step: float) -> Law:
    """Return the law of a column by itself. Ties do not narrow it."""
    scaled = scale.transform(values)
    widths = [np.ptp(np.quantile(each, [0.2, 0.8])) for each in (scaled, np.unique(scaled))]
    centre = np.asarray(np.median(scaled))
    size = max(widths[0], widths[1] / 2) / np.ptp(stdtrit(_FITTING_TAIL, [0.2, 0.8]))
    return Law(
        scale, centre, np.maximum(size, _resolution(scale.inverse_transform(centre), scale, step))
    )


def blend(values: Array, guesses: Array, weights: Array, scale: Scale, step: float) -> Law:
    """Return the law of one size, around the mean of the rows of `guesses` that fits best."""
    rows = _fitted_rows(weights)
    scaled, weights = scale.transform(guesses), weights[rows]
    errors = scale.transform(values[rows]) - scaled[:, rows]
    shares = np.eye(len(guesses))[np.median(np.abs(errors), axis=1).argmin()]
    floor = _resolution(values[rows], scale, step)
    size = max(np.median(np.abs(shares @ errors)), floor.mean())
    for _ in range(_BLEND_STEPS):
        pull = weights * _student_weights(shares @ errors / size)
        shares = _least_variance_shares((errors * pull) @ errors.T / size**2)
        size = np.sqrt((pull * (shares @ errors) ** 2 + weights * floor**2).sum() / weights.sum())
    return Law(scale, shares @ scaled, np.full(len(values), size))


def refine(law: Law, values: Array, hints: Array, weights: Array, step: float) -> Law:
    """Let the size follow the centre and `hints` of each row's difficulty, and choose the tail."""
    rows = _fitted_rows(weights)
    ranks = rankdata(np.vstack([law.centre, hints]), axis=1)
    hints = ndtri(ranks / (len(values) + 1)).clip(-2.5, 2.5)
    design = np.vstack([np.ones(len(values)), hints, hints[0] ** 2 / 2 - 0.5]).T
    known, errors = design[rows], law.deviations(values)[rows]
    fitted = weights[rows]
    prior = np.diag(np.r_[0, np.full(len(hints) + 1, _SIZE_PRIOR)])
    # Fisher scoring for the logarithm of the size. A row's information is 8 / 7, and the larger
    # figure shortens the steps.
    information = np.linalg.inv(1.5 * (known.T * fitted) @ known + prior)
    floor = _resolution(law.scale.inverse_transform(law.centre), law.scale, step) / law.size
    slopes = np.zeros(design.shape[1])
    for _ in range(_SIZE_STEPS):
        squares = (errors**2 + floor[rows] ** 2) * np.exp(-2 * known @ slopes)
        # A few far cells must not buy themselves a size, or a tail, so large that it hides them.
        is_near = squares < max(_NEAR**2, np.sort(squares)[int(0.9 * len(squares))])
        score = fitted * is_near * (_student_weights(np.sqrt(squares)) * squares - 1)
        slopes += information @ (score @ known - prior @ slopes)
    size = law.size * np.maximum(np.exp(design @ slopes), floor) * (1 + _N_CHOICES / weights.sum())
    # Where few rows are predicted alike, as at the end of a range, the fit extrapolates.
    ordered = np.pad(np.sort(law.centre), 2, mode="reflect", reflect_type="odd")
    spacing = (ordered[4:] - ordered[:-4])[np.argsort(np.argsort(law.centre))] / 4
    size = np.hypot(size, spacing * _SPACING_SHARE)
    # A lighter tail goes with a larger size, for the same quartiles.
    quartiles = stdtrit([_FITTING_TAIL, *_TAILS], 0.75)
    laws = [
        replace(law, size=size * quartiles[0] / quartile, tail=tail)
        for tail, quartile in zip(_TAILS, quartiles[1:], strict=True)
        if tail <= max(_TAILS[0], weights.sum() / _N_CHOICES)
    ]
    is_near = np.abs(laws[0].deviations(values)) < _NEAR
    return most_likely(laws, values, weights * is_near)


def most_likely(laws: list[Law], values: Array, weights: Array) -> Law:
    """Return the law under which the weighted `values` are most likely."""
    return max(laws, key=lambda law: law.log_density(values) @ weights)


def _fitted_rows(weights: Array) -> Array:
    rows = np.flatnonzero(weights > 0.01)
    return rows[:: -(-len(rows) // _MOST_FITTED_ROWS)]


def _resolution(values: Array, scale: Scale, step: float) -> Array:
    """Return the noise that rounding to the column's `step` adds."""
    return step / np.sqrt(12) * np.exp(scale.log_slope(values))


def _student_weights(deviations: Array) -> Array:
    return (_FITTING_TAIL + 1) / (_FITTING_TAIL + deviations**2)


def _least_variance_shares(products: Array) -> Array:
    # Scaling the non-negative solution of this system to a sum of 1 gives the best shares.
    sizes = np.sqrt(np.diag(products)) + 1e-6
    root = np.linalg.cholesky(products / np.outer(sizes, sizes) + 0.01 * np.eye(len(sizes)))
    shares = nnls(root.T, np.linalg.solve(root, sizes.min() / sizes))[0] / sizes
    return shares / shares.sum()

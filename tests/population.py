"""Randomly composed tables, clean or with one kind of error, and what a fit of one must achieve."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tests.clean_tables import CleanTable, error_ratio

TEST_ROW_COUNT = 1500


def _draw_claims(rng, signal, side):
    is_large = rng.random(len(side)) < 0.6 * side**2
    return np.exp(0.3 * signal + rng.normal(0, 0.3, len(side))) * np.where(is_large, 12, 1)


# Each draws targets from a standardized signal, and a feature that is uniform on [0, 1].
DISTRIBUTIONS = {
    "student": lambda rng, signal, side: signal + 0.3 * rng.standard_t(4, len(side)),
    "uniform": lambda rng, signal, side: 10 + signal + rng.uniform(-1, 1, len(side)),
    "weibull": lambda rng, signal, side: np.exp(signal / 2) * rng.weibull(1.5, len(side)),
    "left skew": lambda rng, signal, side: 100 - rng.lognormal(2 + signal / 2, 0.5),
    "binomial": lambda rng, signal, side: rng.binomial(20, expit(signal + 1)) / 20,
    "overdispersed": lambda rng, signal, side: rng.negative_binomial(3, expit(-1 - signal / 2)),
    "excess zeros": lambda rng, signal, side: rng.poisson(
        np.exp(2 + signal / 3) * (rng.random(len(side)) > 0.3)
    ),
    "floor": lambda rng, signal, side: np.maximum(rng.normal(5 + signal, 0.4), 4.5),
    "rounded": lambda rng, signal, side: 5 * np.round(rng.normal(14 + 3 * signal, 1)),
    "large claims": _draw_claims,
}
# Each returns a wrong value for every row.
ERRORS = {
    "one-sided": lambda rng, y: y + y.std() * rng.uniform(8, 40, len(y)),
    "sentinel": lambda rng, y: np.full(len(y), 9999.0),
    "unit": lambda rng, y: 3600 * y,
    "offset": lambda rng, y: y - 8 * y.std(),
    "mixed": lambda rng, y: np.choose(
        rng.integers(3, size=len(y)), [1000 * y, -999 + 0 * y, y + 30 * y.std()]
    ),
}


class Sample(NamedTuple):
    clean: CleanTable  # The inliers, and new rows
    X: np.ndarray
    y: np.ndarray
    outlier_mask: np.ndarray


def draw_sample(seed, is_dirty, max_row_count=1500):
    """Draw a table. Ten consecutive seeds hold every distribution, and fifty every pair."""
    rng = np.random.default_rng(seed)
    row_count = round(np.exp(rng.uniform(np.log(60), np.log(max_row_count))))
    X = rng.random((row_count + TEST_ROW_COUNT, rng.integers(2, 7)))
    signal = np.sin(rng.uniform(1, 6) * X[:, -1]) + X @ rng.normal(0, 0.7, X.shape[1])
    distribution = list(DISTRIBUTIONS)[seed % len(DISTRIBUTIONS)]
    error = list(ERRORS)[(seed + seed // len(DISTRIBUTIONS)) % len(ERRORS)]
    signal = (signal - signal.mean()) / signal.std()
    y = DISTRIBUTIONS[distribution](rng, signal, X[:, 0]).astype(float)
    (X, X_new), (y, y_new) = np.split(X, [row_count]), np.split(y, [row_count])
    is_replaced = rng.random(row_count) < is_dirty * rng.uniform(0.03, 0.25)
    dirty_y = np.where(is_replaced, ERRORS[error](rng, y), y)
    mask = dirty_y != y
    name = f"{distribution}, {X.shape}" + is_dirty * f", {mask.mean():.0%} {error}"
    return Sample(CleanTable(name, X[~mask], y[~mask], X_new, y_new, y_new), X, dirty_y, mask)


def measure_fit(model, sample):
    """Return the figures of a fitted `model`. Each should be small."""
    clean = sample.clean
    low, high = model.predict_interval(clean.X_new, confidence_level=0.9).T
    errors = model.predict(clean.X) - clean.y
    return {
        "error_ratio": error_ratio(model, clean),
        "total_error_z": abs(errors.mean()) / errors.std() * len(errors) ** 0.5,
        "flagged_share": model.outliers_[~sample.outlier_mask].mean(),
        "miss_rate": np.mean((clean.y_new < low) | (clean.y_new > high)),
    }

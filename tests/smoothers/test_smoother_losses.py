"""Each loss estimates what it should."""

import numpy as np
import pytest
from scipy.stats import norm

from skrobust.smoothers import AutoSmoother, SplineSmoother
from skrobust.smoothers._auto import SMOOTHERS

GRID = np.linspace(0.01, 0.99, 500)[:, None]
every_smoother = pytest.mark.parametrize(
    "cls",
    [
        cls if cls is SplineSmoother else pytest.param(cls, marks=pytest.mark.slow)
        for cls in [*SMOOTHERS.values(), AutoSmoother]
    ],
)


def truth(X):
    return np.sin(6 * X[:, 0])


def largest_error(smoother, X, y):
    return np.abs(smoother.fit(X, y).predict(GRID) - truth(GRID)).max()


@every_smoother
def test_quantile_covers_its_share_where_the_noise_is_small_and_where_it_is_large(cls):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 1))
    y = truth(X) + (0.05 + 0.5 * X[:, 0]) * rng.normal(size=len(X))
    upper = cls(loss="quantile", quantile=0.9, random_state=0).fit(X, y).predict(GRID)
    coverage = norm.cdf(upper, truth(GRID), 0.05 + 0.5 * GRID[:, 0])
    assert 0.88 < coverage.mean() < 0.92
    assert all(0.86 < part.mean() < 0.94 for part in np.array_split(coverage, 3))


@pytest.mark.parametrize(
    "cls", [SplineSmoother, pytest.param(AutoSmoother, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("degrees_of_freedom", "ratio"), [(2, 0.7), (1, 0.5)])
def test_robust_losses_cut_the_largest_error_under_heavy_tails(cls, degrees_of_freedom, ratio):
    errors = {"squared": [], "absolute": [], "huber": [], "cauchy": []}
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.random((600, 1))
        y = truth(X) + 0.2 * rng.standard_t(degrees_of_freedom, len(X))
        for loss, values in errors.items():
            values.append(largest_error(cls(loss=loss, random_state=0), X, y))
    squared, *robust = map(np.mean, errors.values())
    assert max(robust) < ratio * squared


@pytest.mark.parametrize("loss", ["absolute", "huber", "cauchy"])
@pytest.mark.parametrize("size", [10, 1e12])
def test_gross_errors_do_no_harm(loss, size):
    rng = np.random.default_rng(0)
    X = rng.random((600, 1))
    y = truth(X) + rng.normal(scale=0.05, size=len(X))
    y[:60] = size * rng.choice([-1, 1], 60)
    assert largest_error(SplineSmoother(loss=loss, random_state=0), X, y) < 0.08


def test_absolute_loss_finds_the_median_of_skewed_noise():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 1))
    y = truth(X) + rng.exponential(size=len(X))
    shift = SplineSmoother(loss="absolute").fit(X, y).predict(GRID) - truth(GRID)
    assert shift.mean() == pytest.approx(np.log(2), abs=0.06)


@pytest.mark.parametrize("loss", ["absolute", "huber", "cauchy"])
def test_robust_loss_keeps_real_signal(loss):
    def peak(X):
        return np.exp(-1000 * (X[:, 0] - 0.4) ** 2)

    rng = np.random.default_rng(0)
    X = rng.random((1000, 1))
    smoother = SplineSmoother(loss=loss).fit(X, peak(X) + rng.normal(scale=0.02, size=len(X)))
    assert np.abs(smoother.predict(GRID) - peak(GRID)).max() < 0.05

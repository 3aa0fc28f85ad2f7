import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skrobust._preprocessing._rows import Rows
from skrobust.smoothers._band import critical_value, draw_maxima, why_no_band

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "band.py"))
uniform_band = BENCHMARK["uniform_band"]
GRID = np.linspace(0, 1, 101)[:, None]
TRUTH = np.sin(6 * GRID[:, 0])


def draw(n_rows=200, n_features=1, noise=lambda x: 0.1):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, n_features))
    y = np.sin(6 * X[:, 0]) + noise(X[:, 0]) * rng.normal(size=n_rows)
    return Rows(X, y, np.ones(n_rows))


def widths(rows, confidence_level=0.95):
    return np.diff(uniform_band(rows, GRID, confidence_level, 0))[:, 0]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_band_holds_the_function_and_is_narrow(noise):
    low, high = uniform_band(draw(noise=lambda x: noise), GRID, 0.95, 0).T
    assert np.all((low < TRUTH) & (high > TRUTH))
    assert np.mean(high - low) < 0.01 + 2 * noise


def test_value_at_a_point_ignores_the_other_points():
    whole = uniform_band(draw(), GRID, 0.95, 0)
    assert_allclose(uniform_band(draw(), GRID[[30]], 0.95, 0), whole[[30]], atol=1e-9)


def test_band_is_in_the_units_of_y():
    rows = draw()
    scaled = uniform_band(rows._replace(y=5 + 1e6 * rows.y), GRID, 0.95, 0)
    assert_allclose((scaled - 5) / 1e6, uniform_band(rows, GRID, 0.95, 0), atol=1e-7)


def test_width_follows_the_level_the_rows_and_the_noise():
    assert np.all(np.diff([widths(draw(), level) for level in (0.5, 0.95, 0.9999)], axis=0) > 0)
    assert widths(draw(800)).mean() < 0.7 * widths(draw()).mean()
    uneven = widths(draw(400, noise=lambda x: 0.02 + 0.4 * x))
    assert uneven[85] > 2.5 * uneven[15]


@pytest.mark.parametrize(("level", "exact"), [(0.95, 2.80), (0.9999, 4.42)])
def test_critical_value_of_ten_independent_errors(level, exact):
    value = critical_value(draw_maxima(np.eye(10), np.random.default_rng(0)), level)
    assert value == pytest.approx(exact, rel=0.05)


def test_unmet_assumption_is_named():
    assert why_no_band(draw(150, n_features=10).X) is None
    assert "1 to 10 features" in why_no_band(draw(n_features=11).X)
    assert "at least 150 distinct" in why_no_band(draw(149, n_features=10).X)
    assert "independent rows" in why_no_band(draw().X, groups=np.arange(200) // 2)
    with pytest.raises(ValueError, match="outside the training range"):
        uniform_band(draw(), GRID + 0.5, 0.95, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARK["CASES"])
def test_coverage_and_width_over_200_data_sets(name):
    case = BENCHMARK["CASES"][name]
    result = BENCHMARK["simulate"](case, 200)
    assert result["coverage"] >= 0.92
    assert result["width_ratio"] <= (2 if case.n_rows >= 30 * case.n_features else 5)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize

from skrobust._utils._ball import Ball

NORMS = [np.inf, 2, 1]
each_norm = pytest.mark.parametrize("norm", NORMS)


def unit_box_ball(norm, n_rows=60, n_features=2, radius=0.2):
    centres = np.random.default_rng(0).random((n_rows, n_features))
    return Ball(centres, radius, norm, scale=1, low=0, high=1)


def distances(ball, points):
    moves = np.nan_to_num(points - ball.centres) / np.where(ball.scale > 0, ball.scale, 1)
    return np.linalg.norm(moves, ord=ball.norm, axis=-1)


def project(ball, points):
    """The projection that every draw and every step of the ascent goes through."""
    return ball._points(ball._confine(ball._offsets(points)))


def hills(points):
    x, z = 7 * points[..., 0], 5 * points[..., 1]
    gradients = np.stack([7 * np.cos(x) * np.cos(z), -5 * np.sin(x) * np.sin(z)], axis=-1)
    return np.sin(x) * np.cos(z), gradients


def split_move_bounds(centre):
    """Bounds of the upward and the downward part of a move inside the unit box."""
    return [(0, room) for room in np.r_[1 - centre, centre]]


@each_norm
def test_projection_matches_a_general_optimiser(norm):
    ball = unit_box_ball(norm, n_rows=20, n_features=4, radius=0.5)
    points = np.random.default_rng(1).normal(0.5, 0.8, (20, 4))
    slack = {
        np.inf: lambda parts: 0.5 - parts,
        2: lambda parts: 0.25 - parts @ parts,
        1: lambda parts: 0.5 - parts.sum(),
    }[norm]
    for centre, point, projected in zip(ball.centres, points, project(ball, points), strict=True):
        parts = minimize(
            lambda parts, wanted: np.sum((parts[:4] - parts[4:] - wanted) ** 2),
            np.zeros(8),
            args=(point - centre,),
            bounds=split_move_bounds(centre),
            constraints={"type": "ineq", "fun": slack},
            tol=1e-12,
        ).x
        assert_allclose(projected, centre + parts[:4] - parts[4:], atol=1e-4)


@settings(max_examples=60)
@given(
    norm=st.sampled_from(NORMS),
    radius=st.sampled_from([0, 1e-3, 0.3, 5]),
    n_features=st.integers(1, 12),
    spread=st.sampled_from([0.1, 10, 1e12, 1e200]),
    seed=st.integers(0, 1000),
)
def test_every_point_is_a_member(norm, radius, n_features, spread, seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-3, 4, n_features)
    centres = units * rng.uniform(-0.3, 1.3, (15, n_features))
    centres[rng.random(centres.shape) < 0.1] = np.nan
    scale = units * (rng.random(n_features) < 0.8)
    ball = Ball(centres, radius, norm, scale, low=0, high=units)
    slopes = rng.normal(size=centres.shape)
    climbed, _ = ball.ascend(lambda at: (np.nansum(at * slopes, axis=1), slopes), centres, 3)
    projected = project(ball, centres + spread * slopes)

    for points in [projected, climbed, *ball.sample(3, rng)]:
        assert np.all(distances(ball, points) <= radius * (1 + 1e-9))
        assert not np.any((points < np.minimum(centres, 0)) | (points > np.maximum(centres, units)))
        assert_array_equal(points[:, scale == 0], centres[:, scale == 0])
        assert_array_equal(np.isnan(points), np.isnan(centres))
    assert_allclose(project(ball, projected) / units, projected / units, atol=1e-9)
    assert_array_equal(project(ball, centres), centres)


@each_norm
def test_search_matches_a_dense_grid(norm):
    ball = unit_box_ball(norm)
    grid = np.mgrid[-0.2:0.2:101j, -0.2:0.2:101j].reshape(2, -1).T
    grid = grid[np.linalg.norm(grid, ord=norm, axis=1) <= 0.2 + 1e-12]
    best_on_grid = hills(np.clip(ball.centres + grid[:, None], 0, 1))[0].max(axis=0)

    draws = np.vstack([ball.centres[None], ball.sample(96, np.random.default_rng(0))])
    starts = draws[hills(draws)[0].argmax(axis=0), np.arange(len(ball.centres))]
    points, values = ball.ascend(hills, starts, n_steps=12)

    assert_array_equal(values, hills(points)[0])
    assert np.quantile(best_on_grid - values, 0.9) < 0.003
    assert np.max(best_on_grid - values) < 0.05


@each_norm
def test_ascent_solves_a_linear_problem_in_many_features(norm):
    ball = unit_box_ball(norm, n_rows=5, n_features=50, radius=0.6)
    slopes = np.random.default_rng(1).normal(size=50)
    gradients = np.tile(slopes, (5, 1))
    _, values = ball.ascend(lambda at: (at @ slopes, gradients), ball.centres, 6)

    if norm == 1:
        costs, budget = np.r_[-slopes, slopes], {"A_ub": np.ones((1, 100)), "b_ub": 0.6}
        gains = [-linprog(costs, bounds=split_move_bounds(c), **budget).fun for c in ball.centres]
    else:
        gains = (project(ball, ball.centres + 1e9 * slopes) - ball.centres) @ slopes
    assert_allclose(values - ball.centres @ slopes, gains, rtol=0.01)


@each_norm
@pytest.mark.parametrize("factor", [-1, 0, np.nan])
def test_a_useless_gradient_never_makes_a_start_worse(norm, factor):
    ball = unit_box_ball(norm)
    starts = ball.sample(1, np.random.default_rng(0))[0]
    points, values = ball.ascend(lambda at: (hills(at)[0], factor * hills(at)[1]), starts, 4)
    assert np.all(values >= hills(starts)[0])
    assert np.isfinite(points).all()


@pytest.mark.parametrize(("norm", "n_extreme"), [(np.inf, 3), (1, 1)])
def test_samples_reach_the_corners_the_boundary_and_the_inside(norm, n_extreme):
    ball = Ball(np.zeros((100, 3)), 1, norm, scale=1)
    points = ball.sample(20, np.random.default_rng(0))
    assert points.shape == (20, 100, 3)
    assert 0.6 < np.isclose(distances(ball, points), 1).mean() < 0.75
    assert 0.25 < np.mean(np.sum(np.abs(points) == 1, axis=-1) == n_extreme) < 0.4


@each_norm
def test_take_keeps_each_rows_set(norm):
    ball, index = unit_box_ball(norm), np.array([7, 2, 2])
    points = 3 * ball.centres[::-1] - 1
    assert_allclose(project(ball.take(index), points[index]), project(ball, points)[index])


@pytest.mark.parametrize(
    ("radius", "norm", "cause"), [(1, 3, "norm"), (-1, 2, "radius"), (np.nan, 2, "radius")]
)
def test_bad_arguments_are_named(radius, norm, cause):
    with pytest.raises(ValueError, match=cause):
        Ball(np.zeros((1, 1)), radius, norm, scale=1)

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skrobust.datasets import corrupt, make_smooth, smooth_function
from skrobust.metrics import (
    adversarial_risk,
    ell_risk,
    ell_statistic,
    estimate_sigma,
    make_adversarial_scorer,
    make_ell_scorer,
    make_sup_scorer,
    select_by_ell_test,
    sup_risk,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MAKERS = {"ell": make_ell_scorer, "sup": make_sup_scorer, "attack": make_adversarial_scorer}
each_scorer = pytest.mark.parametrize("make_scorer", MAKERS.values())


def as_model(function, **attributes):
    return SimpleNamespace(predict=function, **attributes)


TRUE_MODEL = as_model(smooth_function)


def mixed_table(n_rows=60):
    rng = np.random.default_rng(0)
    size, grade = rng.random(n_rows), rng.integers(1, 5, n_rows)
    columns = {
        "size": [None if row % 9 == 0 else value for row, value in enumerate(size)],
        "year": [None if row % 7 == 0 else 1900 + 2 * row for row in range(n_rows)],
        "grade": grade,
        "flag": size > 0.5,
        "town": rng.choice(["a", "b", "c"], n_rows).tolist(),
        "note": [None if row % 2 else f"text {row}" for row in range(n_rows)],
    }
    return columns, 3 * size + grade + rng.normal(0, 0.1, n_rows)


def mixed_pipeline():
    encode = make_column_transformer((SimpleImputer(), [0, 1]), (OneHotEncoder(), [2, 3, 4]))
    return make_pipeline(encode, Ridge())


def shifted_line():
    """A line with a fifth of its targets too high, and a fit that follows them and one not."""
    X, _ = make_smooth(600, random_state=0)
    y = X @ [3, -2] + np.random.default_rng(0).normal(0, 0.1, 600)
    return *corrupt(X, y, kind="shift", random_state=0)[:2], [LinearRegression(), HuberRegressor()]


def test_ell_scorer_picks_the_better_model_on_corrupted_rows_and_r2_does_not():
    X, y, models = shifted_line()
    scoring = {"ell": make_ell_scorer(), "r2": "r2"}
    search = GridSearchCV(
        Pipeline([("model", Ridge())]), {"model": models}, scoring=scoring, refit=False, cv=3
    )
    results = search.fit(X, y).cv_results_
    errors = [np.abs(model.fit(X, y).predict(X) - X @ [3, -2]).mean() for model in models]

    assert errors[1] < errors[0] / 3
    assert_array_equal(results["rank_test_ell"], [2, 1])
    assert_array_equal(results["rank_test_r2"], [1, 2])


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_ell_test_rejects_the_fit_that_followed_the_outliers(sigma):
    X, y, models = shifted_line()
    fitted = [model.fit(X[:300], y[:300]) for model in [DummyRegressor(), *models]]
    selection = select_by_ell_test(iter(fitted), X[300:], y[300:], sigma=sigma)

    assert selection.best_estimator is fitted[selection.best_index] is models[1]
    assert_array_equal(selection.accepted, [False, False, True])
    predictions = [model.predict(X[300:]) for model in fitted]
    tests = [ell_statistic(y[300:], predictions[1], g, sigma=selection.sigma) for g in predictions]
    assert selection.statistics[1] == pytest.approx(max(tests), rel=1e-12)


def test_selection_takes_the_lowest_risk_within_the_tolerance():
    # With 20% of the rows far above, the test alone prefers a constant that leans towards them.
    y = np.r_[np.random.default_rng(0).normal(size=4000), np.full(1000, 50)]
    models = [as_model(lambda X, c=c: np.full(len(X), c)) for c in (0, 0.35)]
    assert select_by_ell_test(models, y[:, None], y, sigma=1, epsilon=0).best_index == 1
    assert select_by_ell_test(models, y[:, None], y, sigma=1, epsilon=0.1).best_index == 0


@pytest.mark.parametrize(
    ("kind", "share"), [("gross", 0), ("gross", 0.3), ("sentinel", 0.4), ("leverage", 0.1)]
)
def test_sigma_is_near_the_noise_despite_bad_rows(kind, share):
    X, y = make_smooth(2000, noise=0.3, random_state=0)
    X, y, _ = corrupt(X, y, kind=kind, share=share, random_state=0)
    assert 0.27 < estimate_sigma(X, y) < 0.45


def test_sigma_is_not_zero_for_zero_heavy_or_exact_targets():
    X, y = make_smooth(1000, noise=0.3, random_state=0)
    assert 0.27 < estimate_sigma(X, np.where(X[:, 0] > 0.7, y, 0)) < 0.45
    assert 0.001 < estimate_sigma(X[:, :1], X[:, 0]) < 0.02
    assert estimate_sigma(X, np.ones(1000)) == 1


def test_smoothing_finds_a_local_error_that_the_noise_hides():
    X, y = make_smooth(3000, noise=0.5, random_state=0)
    bumped = smooth_function(X) + 0.8 * (np.abs(X - 0.5).max(axis=1) < 0.1)
    models = TRUE_MODEL, as_model(lambda X: bumped)

    raw, smoothed, exact = (
        [-make_sup_scorer(**options)(model, X, y) for model in models]
        for options in ({"smooth": False}, {}, {"truth": smooth_function})
    )
    assert raw[0] == np.abs(y - smooth_function(X)).max()
    assert raw[0] > 1.5
    assert smoothed[0] < 0.35
    assert smoothed[1] == pytest.approx(0.8, rel=0.3)
    assert exact == pytest.approx([0, 0.8])


def test_smoothing_finds_a_wrong_category():
    groups = np.random.default_rng(0).choice(list("abcdefgh"), 1000)
    errors = np.random.default_rng(1).normal(size=1000) + 2 * (groups == "c")
    assert sup_risk(errors, np.zeros(1000), X=pl.DataFrame({"group": groups})) == pytest.approx(
        errors[groups == "c"].mean(), rel=0.1
    )


@pytest.mark.parametrize(("norm", "dual"), [(np.inf, 1), (2, 2), (1, np.inf)])
@pytest.mark.parametrize("n_features", [1, 40])
def test_attack_on_a_linear_model_reaches_the_dual_norm(norm, dual, n_features):
    rng = np.random.default_rng(0)
    units = 10.0 ** rng.integers(-3, 5, n_features)
    slopes, residuals = rng.normal(size=n_features), rng.normal(size=50)
    X = units * np.vstack([np.zeros(n_features), rng.uniform(0.1, 0.9, (48, n_features)), units**0])
    model = as_model(lambda X: X @ (slopes / units))
    # The first and the last row only set the range.
    weights = np.r_[1e-12, np.ones(48), 1e-12]

    y = model.predict(X) + residuals
    risk = adversarial_risk(model, X, y, epsilon=0.1, norm=norm, sample_weight=weights)
    worst = np.abs(residuals[1:-1]) + 0.1 * np.linalg.norm(slopes, dual)
    assert risk == pytest.approx(np.mean(worst**2), rel=0.005)


@pytest.mark.parametrize("truth", [None, smooth_function])
def test_attack_on_a_tree_comes_close_to_a_dense_grid(truth):
    X, y = make_smooth(150, random_state=0)
    tree = DecisionTreeRegressor(max_depth=6, random_state=0).fit(X, y)
    moves = np.mgrid[-0.05:0.05:31j, -0.05:0.05:31j].reshape(2, -1, 1).transpose(1, 2, 0)
    points = np.clip(X + moves * np.ptp(X, axis=0), X.min(axis=0), X.max(axis=0)).reshape(-1, 2)
    errors = tree.predict(points) - (truth(points) if truth else np.tile(y, len(moves)))
    on_grid = np.mean(np.max(errors.reshape(-1, 150) ** 2, axis=0))
    assert 0.9 * on_grid < adversarial_risk(tree, X, y, truth=truth) < 1.05 * on_grid


def test_a_moving_target_does_not_charge_for_a_true_slope():
    X, y = make_smooth(100, noise=0, random_state=0)
    assert adversarial_risk(TRUE_MODEL, X, y) > 0.05
    assert adversarial_risk(TRUE_MODEL, X, truth=smooth_function) == 0
    assert adversarial_risk(TRUE_MODEL, X, y + 2, epsilon=0) == pytest.approx(4)
    assert make_ell_scorer(truth=smooth_function)(TRUE_MODEL, X, y + 2) == 0


@pytest.mark.parametrize("features", [None, ["size"], [0]])
def test_attack_moves_only_continuous_columns_and_keeps_the_container(features):
    columns, y = mixed_table()
    X = pd.DataFrame(columns).astype({"size": "float32", "year": "Int16", "town": "category"})
    X.loc[1, "size"] = 1e30
    seen = []
    model = as_model(lambda rows: seen.append(rows) or np.zeros(len(rows)))
    adversarial_risk(model, X, y, features=features)

    moved = pd.concat(seen)
    original = X.loc[moved.index]
    assert moved.dtypes.equals(X.dtypes)
    assert moved.isna().equals(original.isna())
    assert moved.iloc[:, 2:].equals(original.iloc[:, 2:])
    assert 0.045 < (moved["size"] - original["size"]).abs().max() < 0.05
    assert (moved["year"] - original["year"]).abs().max() == (0 if features else 5)


@each_scorer
def test_every_container_gives_the_same_score(make_scorer):
    columns, y = mixed_table()
    frame = pd.DataFrame(columns, index=np.arange(60)[::-1] // 2)
    containers = [
        frame,
        frame.astype({"town": "category"}).set_axis(range(6), axis=1),
        pl.DataFrame(columns).cast({"town": pl.Categorical}),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
    ]
    before = frame.copy()
    scores = [make_scorer()(mixed_pipeline().fit(X, y), X, pd.Series(y)) for X in containers]
    assert scores[0] < 0
    assert_allclose(scores, scores[0])
    assert frame.equals(before)


@each_scorer
@pytest.mark.parametrize(
    "X",
    [
        [f"review {row}" for row in range(20)],
        np.linspace(0, 1, 20),
        np.linspace(0, 1, 80).reshape(20, 2, 2),
        pd.DataFrame({"day": pd.date_range("2020", periods=20), "x": [np.inf, *range(19)]}),
        pl.DataFrame({"tags": [[row] * (row % 3) for row in range(20)], "empty": None}),
    ],
    ids=["text", "vector", "images", "dates", "lists"],
)
def test_any_rows_that_the_model_takes_can_be_scored(make_scorer, X):
    y = np.arange(20)
    assert -np.inf < make_scorer()(DummyRegressor().fit(X, y), X, y) < 0


def test_sparse_rows_are_scored_but_not_attacked():
    X, y = make_smooth(50, random_state=0)
    model, X_sparse = Ridge().fit(X, y), sparse.coo_array(X)
    for scorer in (make_ell_scorer(), make_sup_scorer()):
        assert scorer(model, X_sparse, y) == pytest.approx(scorer(model, X, y))
    with pytest.raises(ValueError, match="sparse"):
        make_adversarial_scorer()(model, X_sparse, y)


@each_scorer
def test_scores_ignore_the_settings_of_the_estimator(make_scorer):
    X, y = make_smooth(50, random_state=0)
    boastful = as_model(smooth_function, sigma=100, scale_=100, epsilon=0)
    assert make_scorer()(boastful, X, y) == make_scorer()(TRUE_MODEL, X, y[:, None])


@pytest.mark.parametrize(("name", "power"), [("ell", 0), ("sup", 1), ("attack", 2)])
@settings(max_examples=8)
@given(n_rows=st.sampled_from([1, 2, 3, 10, 40]), unit=st.sampled_from([2.0**-40, 2.0**40]))
def test_scores_follow_the_units(name, power, n_rows, unit):
    X, y = make_smooth(n_rows, random_state=0)
    rescaled = as_model(lambda X: unit * smooth_function((X - 1.7e12) / 1e9))
    score = MAKERS[name]()(TRUE_MODEL, X, y)
    assert -np.inf < score < 0
    if n_rows > 1:
        in_new_units = MAKERS[name]()(rescaled, 1.7e12 + 1e9 * X, unit * y)
        assert in_new_units / unit**power == pytest.approx(score, rel=1e-3)


@each_scorer
def test_weights_count_as_copies(make_scorer):
    X, y = make_smooth(80, random_state=0)
    counts = np.random.default_rng(0).integers(4, size=80)
    X[counts == 0], y[counts == 0] = 5, 1e6
    model = as_model(lambda X: X @ [-2, -1])
    repeated = make_scorer()(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert make_scorer()(model, X, y, sample_weight=counts) == pytest.approx(repeated)


@each_scorer
@pytest.mark.parametrize("alias", [True, "score_weight"])
def test_weights_are_routed(make_scorer, alias):
    X, y = make_smooth(60, random_state=0)
    weights, split = np.linspace(0.1, 5, 60), [(np.arange(30), np.arange(30, 60))]
    expected = make_scorer()(Ridge().fit(X[:30], y[:30]), X[30:], y[30:], weights[30:])
    params = {"sample_weight" if alias is True else alias: weights}

    with config_context(enable_metadata_routing=True):
        scorer = pickle.loads(pickle.dumps(make_scorer().set_score_request(sample_weight=alias)))
        model = Ridge().set_fit_request(sample_weight=False)
        alone = cross_val_score(model, X, y, scoring=scorer, cv=split, params=params)
        search = GridSearchCV(model, {}, scoring={"risk": scorer}, cv=split, refit=False)
        in_dict = search.fit(X, y, **params).cv_results_["mean_test_risk"]
        options = {"cv": split, "params": {"sample_weight": weights}}
        by_default = cross_val_score(model, X, y, scoring=make_scorer(), **options)
        with (
            config_context(enable_metadata_auto_requests=False),
            pytest.raises(ValueError, match="sample_weight"),
        ):
            cross_validate(model, X, y, scoring=make_scorer(), **options)
    assert_allclose([alone, in_dict, by_default], expected)


def test_a_weighted_search_runs_without_routing():
    X, y = make_smooth(40, random_state=0)
    scoring = {name: make_scorer() for name, make_scorer in MAKERS.items()}
    search = GridSearchCV(Ridge(), {}, scoring=scoring, cv=2, refit="ell", error_score="raise")
    assert -1 < search.fit(X, y, sample_weight=np.arange(40)).best_score_ < 0
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        scoring["ell"].set_score_request(sample_weight=True)


def test_two_jobs_give_the_scores_of_one():
    columns, y = mixed_table()
    scoring = {name: make_scorer() for name, make_scorer in MAKERS.items()}
    serial, parallel = (
        cross_validate(
            mixed_pipeline(), pd.DataFrame(columns), y, scoring=scoring, cv=KFold(2), n_jobs=n_jobs
        )
        for n_jobs in (1, 2)
    )
    for name in MAKERS:
        assert_allclose(parallel[f"test_{name}"], serial[f"test_{name}"], equal_nan=False)


def test_the_attack_does_bounded_work_on_many_rows():
    X, y = make_smooth(300_000, random_state=0)
    sizes = []
    risk = adversarial_risk(as_model(lambda X: sizes.append(len(X)) or 0 * X[:, 0]), X, y)
    assert sum(sizes) < len(X)
    assert risk == pytest.approx(np.mean(y**2), rel=0.1)


ROWS = [[0.0], [0.5], [1.0]]
BROKEN_MODEL = as_model(lambda X: np.full(len(X), np.nan))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ell_risk([0], [0], sigma=0), "sigma"),
        (lambda: ell_risk([0], [np.nan], sigma=1), "y_pred contains NaN"),
        (lambda: ell_risk([], [], sigma=1), "0 sample"),
        (lambda: ell_statistic([0], [0], [0, 1], sigma=1), "inconsistent"),
        (lambda: sup_risk([[0, 1]], [[0, 1]]), "1d array"),
        (lambda: sup_risk([0], [1], X=ROWS), "inconsistent"),
        (lambda: sup_risk([0], [1], sample_weight=[-1]), "sample_weight"),
        (lambda: make_ell_scorer(sigma="auto"), "sigma"),
        (lambda: make_sup_scorer(smooth="no"), "smooth"),
        (lambda: make_sup_scorer(truth=[1, 2]), "truth"),
        (lambda: make_adversarial_scorer(epsilon=-1), "epsilon"),
        (lambda: make_adversarial_scorer(norm=3), "norm"),
        (lambda: make_adversarial_scorer(max_samples=0.5), "max_samples"),
        (lambda: adversarial_risk(TRUE_MODEL, ROWS), "y or truth"),
        (lambda: adversarial_risk(TRUE_MODEL, ROWS, [0, 1, 2], features=["x"]), "features"),
        (lambda: adversarial_risk(BROKEN_MODEL, ROWS, [0, 1, 2]), "y_pred contains NaN"),
        (lambda: select_by_ell_test([], ROWS, [0, 1, 2]), "one or more"),
        (lambda: select_by_ell_test([TRUE_MODEL, BROKEN_MODEL], ROWS, [0, 1, 2]), r"\[1\]"),
        (lambda: select_by_ell_test([TRUE_MODEL], ROWS, [0, 1, 2], epsilon=-1), "epsilon"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()

"""The estimators inside other tools."""

import joblib
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust.metrics import make_ell_scorer
from skrobust.smoothers import LinearSmoother, SplineSmoother
from tests.data import GRID, base_data, rmse, truth

X, y = base_data()


def assert_weights_are_routed(model):
    weights = np.tile([1, 0], 100)
    corrupted = np.where(weights, y, -y)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2, refit=False)
        assert search.fit(X, corrupted, sample_weight=weights).best_score_ > 0.95


def test_regressors_request_sample_weight_by_default(make):
    assert_weights_are_routed(make())


def test_smoothers_request_sample_weight_by_default():
    assert_weights_are_routed(SplineSmoother())
    assert_weights_are_routed(make_pipeline(SplineSmoother(), LinearSmoother()))


def test_routed_groups_reach_the_splitter_and_the_estimator(make, monkeypatch):
    seen, groups = [], np.arange(200) // 10
    fit = make.func._fit

    def spy(self, table, trainer):
        seen.append(np.unique(table.groups, return_counts=True)[1].tolist())
        return fit(self, table, trainer)

    monkeypatch.setattr(make.func, "_fit", spy)
    with config_context(enable_metadata_routing=True):
        model = make(max_epochs=1).set_fit_request(groups=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
        search = GridSearchCV(pipeline, {"model__width": [4]}, cv=GroupKFold(2))
        search.fit(X, y, groups=groups)
    pipeline.fit(X, y, model__groups=groups)
    assert seen == [[10] * 10] * 2 + [[10] * 20] * 2


def test_several_targets(make):
    model = MultiOutputRegressor(make()).fit(X, np.c_[y, -2 * y], sample_weight=np.ones(200))
    assert rmse(model.predict(GRID), np.outer(truth(GRID), [1, -2])) < 0.06


def test_inside_mapie(fitted):
    wrapper = SplitConformalRegressor(fitted, confidence_level=0.9, prefit=True)
    X_new, y_new = base_data(2000, seed=2)
    intervals = wrapper.conformalize(*base_data(1000, seed=1)).predict_interval(X_new)[1][..., 0]
    assert 0.86 < np.mean((intervals[:, 0] <= y_new) & (y_new <= intervals[:, 1])) < 0.94


@pytest.fixture(scope="module")
def dask_client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def test_dask_workers_give_the_serial_scores(make, dask_client):
    def scores(n_jobs):
        search = GridSearchCV(make(max_epochs=2), {"width": [4, 8]}, cv=2, n_jobs=n_jobs)
        return search.set_params(scoring=make_ell_scorer()).fit(X, y).cv_results_["mean_test_score"]

    with joblib.parallel_config(backend="dask"):
        remote = scores(-1)
    assert any(dask_client.run(lambda: "skrobust" in __import__("sys").modules).values())
    assert_array_equal(remote, scores(1))

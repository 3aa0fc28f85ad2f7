"""Saved models. Those in `saved/` come from earlier releases, and are never regenerated."""

import io
import pickle
import re
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.data import GRID, base_data, truth
from tests.saved import cases
from tests.saved.files import MODEL_PATHS, load_model
from tests.test_tables import messy_frame

SAVED = Path(__file__).parent / "saved"
# These files train a scale network in float32 on first use, which amplifies rounding. Between
# instruction sets, format 1's own code differs by 1e-2 on "interval" and by 4e-3 on "interval_50".
TRAINED_TOLERANCES = {
    (f"format-1/adversarial-{name}.pickle", key): tolerance
    for name in ("long-tail", "uneven-noise")
    for key, tolerance in (("interval", 5e-2), ("interval_50", 1e-2))
}
UNSAVED_CONSTANTS = {
    "MAX_CELL_COUNT",  # Only refuses input
    "MAX_COLUMN_COUNT",  # Only refuses input
    "MAX_EXPONENT",  # An overflow guard at 1e130
    "LARGEST_VALUE",  # An overflow guard at a million deviations
    "TINY",  # A guard against division by 0
    "_DAY",  # In seconds
}


def compute_outputs(model, X, y):
    results = {"predict": model.predict(X), "interval": model.predict_interval(X)}
    results["bounds"] = model.predict_bounds(X[:2])
    if smoother := getattr(model, "preprocessor_", None):
        results["smoother"] = smoother.predict(np.eye(2, smoother.n_features_in_) / 2 + 0.2)
    if hasattr(model, "outliers_"):
        results |= {"flags": model.outliers_, "proba": model.predict_inlier_proba(X, y)}
    elif model.n_features_in_ <= 2:
        results["band"] = model.predict_band(X)
    return results


def copy_by_pickle(model):
    return pickle.loads(pickle.dumps(model))


def copy_by_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def copy_by_skops(model):
    data = skops.io.dumps(model)
    untrusted = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith("skrobust.") and "._" not in name for name in untrusted), untrusted
    assert all(n.endswith((".npy", ".json")) for n in zipfile.ZipFile(io.BytesIO(data)).namelist())
    return skops.io.loads(data, trusted=untrusted)


@pytest.fixture(scope="module", params=["array", "frame"])
def case(request, make):
    X, y = base_data() if request.param == "array" else messy_frame()[:2]
    y = y + (np.arange(len(y)) % 2) * np.sin(np.arange(len(y))) * (np.asarray(y) > 0.5)
    return make(max_epochs=3).fit(X, y), X, y


@pytest.mark.parametrize("round_trip", [copy_by_pickle, copy_by_joblib, copy_by_skops])
def test_a_round_trip_changes_nothing(case, round_trip):
    model, X, y = case
    loaded = round_trip(model)
    np.testing.assert_equal(compute_outputs(loaded, X, y), compute_outputs(model, X, y))
    assert loaded.net_.history == model.net_.history


def test_what_a_call_has_cached_is_not_saved(case):
    model, X, y = case
    loaded = copy_by_pickle(model)
    before = pickle.dumps(loaded)
    compute_outputs(loaded, X, y)
    assert pickle.dumps(loaded) == before


def test_the_state_holds_no_torch_object(case):
    assert b"torch" not in pickle.dumps(case[0])


def test_a_users_module_round_trips(make):
    module = torch.nn.Sequential(
        torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1)
    )
    model = make(module=module, max_epochs=1).fit(*base_data())
    assert_array_equal(copy_by_pickle(model).predict(GRID), model.predict(GRID))


def test_a_thousand_rows_save_in_under_two_megabytes(make):
    X = np.random.default_rng(0).random((1000, 30))
    model = make(max_epochs=1).fit(X, np.sign(np.sin(30 * X[:, 0])))
    assert len(pickle.dumps(model)) < 2e6


def test_a_newer_format_is_refused(fitted):
    state = fitted.__getstate__() | {"_format_version": 99}
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        type(fitted)().__setstate__(state)


@pytest.mark.parametrize("name", ["ltype-1", "ltype-frame-1", "adversarial-1"])
def test_models_of_earlier_releases_open_whole(name):
    model = pickle.loads((SAVED / f"{name}.pickle").read_bytes())
    expected = dict(np.load(SAVED / f"{name}.npz"))
    X, y = expected.pop("X"), expected.pop("y")
    results = compute_outputs(model, messy_frame()[0][: len(y)] if "frame" in name else X, y)
    for key, values in expected.items():
        assert_allclose(results[key], values, rtol=1e-4, atol=1e-4, err_msg=key)


def format_path(path):
    return f"{path.parent.name}/{path.name}"


def assert_recorded_outputs(model, path):
    """Compare `model` with the results of the commit that saved it to `path`."""
    X, y = cases.CASES[path.stem][1]()
    results = cases.compute_outputs(model, X, y)
    for key, expected in np.load(path.with_suffix(".npz")).items():
        assert_allclose(results[key], expected, rtol=1e-5, atol=1e-5, err_msg=key)
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "predict_interval"):
        for key, expected in np.load(path.with_suffix(".uncertainty.npz")).items():
            result = cases.UNCERTAINTY_METHODS[key](model, X)
            tolerance = TRAINED_TOLERANCES.get((format_path(path), key), 1e-4)
            assert_allclose(result, expected, rtol=tolerance, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("path", MODEL_PATHS, ids=format_path)
def test_every_kind_of_saved_model_opens_whole_and_saves_again(path):
    X, y = cases.CASES[path.stem][1]()
    opened = load_model(path)
    assert not re.search(rb"skrobust[a-z.]*\._", pickle.dumps(opened))
    for model in opened, copy_by_pickle(opened):
        assert_recorded_outputs(model, path)

    model = getattr(model, "best_estimator_", model)
    prediction = model.predict(X)
    if hasattr(model, "predict_bounds") and model.module is None:
        low, high = model.predict_bounds(X[:2]).T
        assert np.all((low <= prediction[:2]) & (prediction[:2] <= high))
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(X).T
        detector = getattr(model, "preprocessor_", model)
        inlier_mask = ~getattr(detector, "outliers_", np.zeros(len(y), bool))
        assert np.mean(((low <= y) & (y <= high))[inlier_mask]) > 0.8
    if path.stem in ("adversarial-spline", "adversarial-ridge"):
        low, high = model.predict_band(X).T
        assert np.all((low <= truth(X)) & (truth(X) <= high))


@pytest.mark.parametrize("name", ["adversarial-1", "format-1/adversarial-uneven-noise"])
def test_format_1_evaluators_save_with_skops_and_without_their_caches(name):
    model, X = load_model(SAVED / f"{name}.pickle"), base_data(20)[0] * 0.5
    saved = pickle.dumps(model)
    with torch.inference_mode():
        expected = cases.compute_uncertainty(model, X)
    assert expected.keys() == cases.UNCERTAINTY_METHODS.keys()
    assert pickle.dumps(model) == saved
    np.testing.assert_equal(cases.compute_uncertainty(copy_by_skops(model), X), expected)


@pytest.mark.parametrize("name", ["adversarial-spline", "adversarial-ridge", "adversarial-relu"])
def test_format_1_standard_errors_cover_the_true_function(name):
    X = cases.CASES[name][1]()[0]
    prediction, std = load_model(SAVED / f"format-1/{name}.pickle").predict(X, return_std=True)
    errors = prediction - truth(X)
    assert np.mean(np.abs(errors) <= 2 * std) > 0.8
    assert np.linalg.norm(std) < 2 * np.linalg.norm(errors)


@pytest.mark.parametrize("name", ["format-1/line", "format-3/robust-line"])
def test_deviations_of_a_saved_model_single_out_its_outliers(name):
    model = load_model(SAVED / f"{name}.pickle")
    X, y = cases.line()
    deviations = model._calibration.deviations(X, y, model.predict(X))
    assert_array_equal(np.flatnonzero(deviations > 20), np.arange(5))


@pytest.mark.parametrize("name", ["format-1/search", "format-2/search"])
def test_migration_gives_every_ltype_regressor_its_contamination(name):
    search = load_model(SAVED / f"{name}.pickle")
    assert search.estimator.contamination == search.best_estimator_.contamination == "auto"
    model = load_model(SAVED / "format-1/adversarial-ltype.pickle")
    assert model.preprocessor.contamination == model.preprocessor_.contamination == "auto"
    assert "contamination" not in vars(model)


def replace_live_constants(monkeypatch):
    """Change every float and every count that a module outside `_serialization` defines."""
    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith("skrobust.") or "._serialization" in module_name:
            continue
        for name in vars(module).keys() - UNSAVED_CONSTANTS:
            value = getattr(module, name)
            if name.isupper() and isinstance(value, float):
                monkeypatch.setattr(module, name, 0.3)
            elif name.isupper() and isinstance(value, int) and value >= 100:
                monkeypatch.setattr(module, name, 64)


@pytest.mark.parametrize(
    "path", [path for path in MODEL_PATHS if path.suffix == ".pickle"], ids=format_path
)
def test_no_live_constant_changes_a_model_of_an_earlier_format(path, monkeypatch):
    replace_live_constants(monkeypatch)
    assert_recorded_outputs(load_model(path), path)


def test_no_live_constant_changes_a_model_of_the_current_format(case, monkeypatch):
    def compute_results(model):
        return cases.compute_outputs(model, X, y) | cases.compute_uncertainty(model, X)

    model, X, y = case
    saved, expected = pickle.dumps(model), compute_results(model)
    replace_live_constants(monkeypatch)
    results = compute_results(pickle.loads(saved))
    for key, values in expected.items():
        assert_allclose(results[key], values, rtol=1e-6, atol=1e-9, err_msg=key)

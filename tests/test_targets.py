"""Several targets at once."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Checkpoint

from skrobust import LTypeRegressor
from tests.data import GRID, base_data

X, y = base_data()
Y = np.c_[y, 100 * X[:, 0] ** 2 + y]
ROWS = GRID[:7] / 2


UNCALLED = "fit", "set_params", "to_onnx"


def public_methods(model):
    """Return the names of the methods that this library gives a fitted `model`."""
    names = [name for name in dir(type(model)) if name[0] != "_" and name not in UNCALLED]
    methods = {name: getattr(model, name, None) for name in names}
    return [
        name
        for name, method in methods.items()
        if inspect.ismethod(method) and method.__module__.startswith("skrobust")
    ]


def call(model, name, targets):
    """Call a method with its defaults, and whatever it requires."""
    method, values = getattr(model, name), {"X": ROWS, "y": targets}
    parameters = inspect.signature(method).parameters.values()
    return method(*(values.get(p.name, 3) for p in parameters if p.default is p.empty))


@pytest.fixture(scope="module")
def both(make):
    return make(max_epochs=2).fit(X, Y)


def test_each_column_is_fitted_as_it_would_be_alone(make, both):
    alone = make(max_epochs=2).fit(X, Y[:, 1])
    assert both.predict(GRID).shape == (1000, 2)
    assert_array_equal(both.predict(GRID)[:, 1], alone.predict(GRID))
    assert both.score(X, Y) > 0.9


def test_every_method_follows(both):
    """A new method that fails here needs the decorator `per_target`."""
    for name in public_methods(both):
        result = call(both, name, Y[:7])
        if name.startswith("predict"):
            assert_array_equal(result[:, 1], call(both.estimators_[1], name, Y[:7, 1]), name)
    std = both.predict(ROWS, return_std=True)[1]
    assert_array_equal(std[:, 1], both.estimators_[1].predict(ROWS, return_std=True)[1])
    low, high = both.attack(ROWS)
    for column in range(2):
        assert (both.predict(low[column]) < both.predict(high[column]))[:, column].all()
    assert_allclose(both.to_torch()(torch.tensor(ROWS)).detach(), both.predict(ROWS))


def test_flags_are_for_each_cell_of_y():
    spoiled = Y.copy()
    spoiled[3, 0] = spoiled[5, 1] = -999
    model = LTypeRegressor(random_state=0).fit(X, spoiled)
    assert model.outliers_[[3, 5]].tolist() == [[True, False], [False, True]]
    assert model.contamination_.shape == (2,)
    assert len(model.net_) == 2
    assert_array_equal(model.predict_inlier_proba(X[:6], y=spoiled[:6]) < 0.5, spoiled[:6] == -999)
    with pytest.raises(ValueError, match="2 columns"):
        model.predict_inlier_proba(X, y)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_any_table_of_targets(make, both, container):
    assert_array_equal(make(max_epochs=2).fit(X, container(Y)).predict(ROWS), both.predict(ROWS))


def test_saving(both):
    saved = skops.io.dumps(both)
    types = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in types if "skrobust._" in name]
    for loaded in (pickle.loads(pickle.dumps(both)), skops.io.loads(saved, trusted=types)):
        assert vars(loaded).keys() == vars(both).keys()
        assert_array_equal(loaded.predict_interval(ROWS), both.predict_interval(ROWS))


def test_a_refit_forgets_the_other_number_of_targets(make, both):
    model = make(max_epochs=1).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert vars(model.fit(X, Y)).keys() == vars(both).keys()
    assert vars(model.fit(X, y)).keys() == vars(both.estimators_[0]).keys()
    assert model.predict(ROWS).shape == (7,)


def test_a_bad_column_is_named_and_the_earlier_fit_stays(make):
    model = make(max_epochs=1).fit(X, y)
    with pytest.raises(ValueError, match="column 1 of y"):
        model.fit(X, np.c_[y, y * np.nan])
    assert model.predict(ROWS).shape == (7,)


def test_each_target_has_its_own_checkpoints(make, tmp_path):
    make(max_epochs=1, callbacks=[Checkpoint(dirname=tmp_path)]).fit(X, Y)
    assert (tmp_path / "params_target0.pt").exists()
    assert (tmp_path / "params_target1.pt").exists()

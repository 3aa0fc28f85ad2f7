"""Training on a GPU. Everything after the training runs on the host."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from skorch.callbacks import Checkpoint, EpochScoring, Freezer, GradientNormClipping

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor, NetworkClass
from skrobust.datasets import corrupt
from tests.data import GRID, base_data, error, rmse, truth

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
X, y = base_data()


def dropout_net(n_features):
    layers = torch.nn.Linear(n_features, 64), torch.nn.SiLU(), torch.nn.Dropout(0.01)
    return torch.nn.Sequential(*layers, torch.nn.Linear(64, 1))


@pytest.mark.parametrize("device", ["cuda", "cuda:0", "auto"])
def test_a_fit_is_accurate_and_lives_on_the_host(make, device):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    model = make(device=device).fit(X, y)
    assert torch.cuda.max_memory_allocated() > before
    assert error(model) < 0.035
    assert not any(each.is_cuda for each in model.net_.module_.state_dict().values())
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(GRID), model.predict(GRID))
    low, high = model.predict_bounds(GRID[:3]).T
    assert np.all((low <= model.predict(GRID[:3])) & (model.predict(GRID[:3]) <= high))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"activation": "relu"},
        {"module": dropout_net},
        {"constraints": NetworkClass(max_nonzero=300)},
        {"callbacks": [EpochScoring("r2"), Freezer("biases.0"), GradientNormClipping(1.0)]},
    ],
    ids=lambda params: next(iter(params), "default"),
)
def test_each_option_does_as_well_as_on_the_processor_and_repeats(make, params):
    state = torch.cuda.get_rng_state()
    first, second = (make(device="cuda", **params).fit(X, y) for _ in range(2))
    assert error(first) < 1.5 * error(make(**params).fit(X, y))
    assert_array_equal(first.predict(GRID), second.predict(GRID))
    assert torch.cuda.get_rng_state().equal(state)


def test_a_checkpoint_is_restored(make, tmp_path):
    callbacks = [Checkpoint(dirname=tmp_path, load_best=True)]
    assert error(make(device="cuda", callbacks=callbacks).fit(X, y)) < 0.05


def test_a_frame_with_levels_and_two_targets(make):
    frame, new = (pd.DataFrame(rows, columns=["a", "b"]).assign(up="no") for rows in (X, GRID))
    frame.loc[::2, "up"] = "yes"
    targets = np.c_[y + (frame["up"] == "yes"), -y]
    prediction = make(device="cuda").fit(frame, targets).predict(new)
    assert rmse(prediction, np.c_[truth(GRID), -truth(GRID)]) < 0.05


def test_wrong_rows_are_found():
    X, y, bad = corrupt(*base_data(400), kind="gross", share=0.2, random_state=0)
    model = LTypeRegressor(device="cuda", random_state=0).fit(X, y)
    assert np.mean(model.outliers_ != bad) < 0.01


@pytest.mark.parametrize("params", [{"preprocessor": None}, {"loss": "huber"}], ids=str)
def test_the_adversarial_variants_fit(params):
    model = AdversarialPreprocessedRegressor(device="cuda", random_state=0, **params)
    assert error(model.fit(X, y)) < 0.1

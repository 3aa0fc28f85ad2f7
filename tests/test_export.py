"""`to_torch` and ONNX give what `predict` gives."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import skrobust
from skrobust import LTypeRegressor
from skrobust._neural_network._export import Exported, write_onnx
from skrobust._neural_network._network import Branch, Network
from skrobust._neural_network._stack import ACTIVATIONS, BatchedMLP
from skrobust._preprocessing._encoding import TableEncoder
from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._preprocessing._target_transformer import TargetTransformer
from tests.data import GRID, base_data
from tests.test_nets import Small

X, y = base_data()


def sales(n_rows=300, seed=0):
    """Return a frame with a column of each kind, and a target that depends on all of them."""
    rng = np.random.default_rng(seed)
    hours, site = rng.integers(24 * 800, size=n_rows), rng.integers(20, size=n_rows)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", "airport"], n_rows),
            "price": rng.uniform(1, 5, n_rows),
            "time": pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(hours, "h"),
            "site": [f"site-{chr(97 + index)}" for index in site],
            "wait": pd.to_timedelta(rng.integers(600, size=n_rows), "s"),
            "receipt": [f"R{seed}x{index}" for index in range(n_rows)],
            "zip": (10_000 + 7 * rng.integers(30, size=n_rows)).astype(str),
        }
    )
    target = (
        9 / frame["price"] + 3 * (frame["shop"] == "airport") + np.sin(site) + np.sin(hours / 4)
    )
    return frame.mask(rng.random(frame.shape) < 0.03), target.to_numpy()


NEW = sales(40, seed=1)[0]
NEW.loc[0, "shop"], NEW.loc[1, "site"], NEW.iloc[2] = "harbour", "elsewhere", None


@pytest.fixture(scope="module")
def on_sales(make):
    frame, target = sales()
    return make(max_epochs=1, depth=1).fit(frame, np.c_[target, -frame["price"].fillna(2)])


def run_onnx(module, rows, output_directory):
    """Export `module`, and run the bytes of the file, so that it cannot read external data."""
    onnxruntime = pytest.importorskip("onnxruntime")
    write_onnx(module, path := output_directory / "model.onnx", torch.tensor(rows).dtype)
    assert list(output_directory.iterdir()) == [path]
    return onnxruntime.InferenceSession(path.read_bytes()).run(None, {"X": rows})[0]


def test_onnx_file_holds_no_source_path(make, tmp_path):
    make(module=Small, max_epochs=1).fit(X, y).to_onnx(path := tmp_path / "model.onnx")
    content = path.read_bytes()
    assert b"Tanh" in content
    assert b".py" not in content
    for source_file in (skrobust.__file__, torch.__file__, __file__, path):
        assert bytes(Path(source_file).parent) not in content


def test_to_torch_is_a_differentiable_copy(fitted):
    module, rows = fitted.to_torch(), torch.tensor(GRID[:5], requires_grad=True)
    assert_allclose(module(rows).detach(), fitted.predict(GRID[:5]), atol=1e-12)
    assert module(rows.float()).dtype == torch.float32
    assert torch.autograd.gradcheck(module, rows)
    assert not set(module.parameters()) & set(fitted.net_.module_.parameters())
    assert_array_equal(fitted.to_numeric(GRID), GRID)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_the_module_refuses_a_wrong_number_of_columns(fitted, n_columns):
    with pytest.raises(RuntimeError, match="size"):
        fitted.to_torch()(torch.zeros(3, n_columns))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_onnx_has_each_activation(activation, tmp_path):
    gappy = np.where(np.arange(200)[:, None] % [9, 201] == 1, np.nan, X).astype("f4")
    model = LTypeRegressor(activation=activation, depth=1, max_epochs=1, random_state=0).fit(
        gappy, y
    )
    assert_allclose(run_onnx(model.to_torch(), gappy, tmp_path), model.predict(gappy), atol=1e-5)


def test_categories_dates_and_several_targets_are_exported(on_sales, tmp_path):
    module, rows, expected = on_sales.to_torch(), on_sales.to_numeric(NEW), on_sales.predict(NEW)
    assert_allclose(module(torch.tensor(rows)).detach(), expected, atol=1e-7)
    assert_allclose(run_onnx(module, rows, tmp_path), expected, atol=1e-6)


def test_a_frame_of_levels_alone_is_exported(make):
    frame = pl.DataFrame({"sign": np.where(y > 0, "up", "down")})
    model = make(max_epochs=1).fit(frame, y)
    prediction = model.to_torch()(torch.tensor(model.to_numeric(frame)))
    assert_allclose(prediction.detach(), model.predict(frame), atol=1e-12)


def test_the_description_is_enough_to_make_the_input(on_sales):
    def make_input(entry):
        column = NEW[entry["column"]]
        if entry["kind"] == "level":
            return np.where(column.isna(), np.nan, pd.Index(entry["levels"]).get_indexer(column))
        if entry["kind"] == "date":
            column = column.dt.tz_convert(entry["zone"]).dt.tz_localize(None) - pd.Timestamp(0)
        return column.astype(float) if entry["kind"] == "number" else column.dt.total_seconds()

    inputs = json.loads(json.dumps(on_sales.to_torch().inputs))
    assert list(dict.fromkeys(entry["column"] for entry in inputs)) == list(NEW)
    assert_array_equal(np.column_stack(list(map(make_input, inputs))), on_sales.to_numeric(NEW))


def on_log_scales():
    """Return a module whose features and target both have a knee, and rows from tiny to vast."""
    ones, knees = np.ones(2), np.array([0.5, 0])
    standardize = FeatureScaler(0 * ones, ones, ones, np.array([0]), np.full(3, 20.0), knees)
    stack = BatchedMLP(2, 3, 2, 8, "silu", [0, 1], 2).randomize(torch.Generator(), 3)
    branch = Branch(
        standardize, [stack], np.ones(1), 2.0, True, np.full(3, 0.1), TargetTransformer(0.3)
    )
    rows = np.c_[[0, 1e-3, -40, 1e9, -1e25, np.nan], np.linspace(-30, 30, 6)]
    return Exported([(TableEncoder(), Network([branch]))], [0, 1]), rows


def test_log_scales_are_exported(tmp_path):
    module, rows = on_log_scales()
    expected = module(torch.tensor(rows)).detach()
    assert_allclose(run_onnx(module, rows, tmp_path), expected, rtol=1e-6)


def test_single_precision_is_exported(tmp_path):
    module, rows = on_log_scales()
    expected = module(torch.tensor(rows)).detach()
    assert_allclose(run_onnx(module.float(), rows.astype("f4"), tmp_path), expected, rtol=1e-4)


def check_torch_conventions(module, rows, tolerance):
    rows = torch.tensor(rows)
    expected, state = module(rows), module.state_dict()

    halved = {
        name: (value / 2).detach().requires_grad_() for name, value in module.named_parameters()
    }
    called = torch.func.functional_call(module, halved, rows)
    assert not called.allclose(expected)
    torch.autograd.grad(called.sum(), list(halved.values()))  # It raises if any is not used.
    assert module(rows).equal(expected)

    empty = copy.deepcopy(module).to("meta")
    empty.load_state_dict(state | halved, assign=True)
    assert empty(rows).equal(called)

    single = copy.deepcopy(module).float()(rows.float())
    assert single.dtype == torch.float32
    torch.testing.assert_close(single.double(), expected, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(module.double()(rows), expected, rtol=1e-5, atol=1e-5)


def test_torch_conventions_hold_on_log_scales():
    check_torch_conventions(*on_log_scales(), tolerance=1e-4)


def test_torch_conventions_hold_for_a_frame(on_sales):
    check_torch_conventions(on_sales.to_torch(), on_sales.to_numeric(NEW), tolerance=0.03)


@pytest.mark.parametrize("module", [None, Small])
def test_torch_conventions_hold_for_numbers(make, module):
    check_torch_conventions(make(module=module, max_epochs=1).fit(X, y).to_torch(), GRID, 1e-5)

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor
from skrobust._neural_network._certificate import certify
from skrobust._neural_network._network import Branch, Network
from skrobust._neural_network._relaxation import enclose, relax_activation, relax_sine
from skrobust._neural_network._stack import ACTIVATIONS, BatchedMLP
from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust.datasets import corrupt
from skrobust.exceptions import PlausibleOutliersWarning
from tests.data import GRID, base_data, truth

pytestmark = pytest.mark.filterwarnings("error")


def covers(intervals, values):
    return (intervals[:, 0] <= values) & (values <= intervals[:, 1])


def test_intervals_survive_gross_errors():
    X, y, _ = corrupt(*base_data(1000, noise=0.2), kind="gross", share=0.2, random_state=0)
    X_new, y_new = base_data(5000, seed=1, noise=0.2)
    with pytest.warns(PlausibleOutliersWarning):
        intervals = LTypeRegressor(random_state=0).fit(X, y).predict_interval(X_new, 0.9)
    assert 0.88 <= covers(intervals, y_new).mean() <= 0.93
    assert np.diff(intervals).mean() <= 1.15 * 2 * 1.645 * 0.2


def test_intervals_follow_the_noise(make):
    X = base_data(6000)[0]
    y = truth(X) + 0.1 * np.exp(1.2 * X[:, 1]) * np.random.default_rng(1).normal(size=6000)
    intervals = make().fit(X[:1000], y[:1000]).predict_interval(X[1000:], 0.9)
    covered, widths = covers(intervals, y[1000:]), np.diff(intervals)
    quiet, noisy = X[1000:, 1] < -0.5, X[1000:, 1] > 0.5
    assert_allclose([covered[quiet].mean(), covered[noisy].mean()], 0.9, atol=0.06)
    assert widths[noisy].mean() > 4 * widths[quiet].mean()


@pytest.mark.parametrize("level", [0, 1, 90, None])
def test_a_bad_level_is_named(fitted, level):
    with pytest.raises(ValueError, match="confidence_level"):
        fitted.predict_interval(GRID, confidence_level=level)


def test_the_band_holds_the_function_and_the_prediction():
    model = AdversarialPreprocessedRegressor(random_state=0).fit(*base_data(400))
    band = model.predict_band(GRID)
    assert covers(band, truth(GRID)).all()
    assert covers(band, model.predict(GRID)).all()
    assert np.diff(band).mean() < 0.2
    with pytest.raises(ValueError, match="range"):
        model.predict_band(5 * GRID)


@pytest.mark.parametrize(
    ("params", "message"), [({"preprocessor": None}, "preprocessor"), ({"loss": "huber"}, "mean")]
)
def test_the_band_is_refused_where_it_cannot_hold(params, message):
    model = AdversarialPreprocessedRegressor(max_epochs=1, **params).fit(*base_data())
    with pytest.raises(AttributeError) as caught:
        model.predict_band(GRID)
    assert message in str(caught.value.__cause__)


@pytest.mark.parametrize("name", [*ACTIVATIONS, "sine"])
def test_each_relaxation_holds_on_a_dense_grid(name):
    centres = torch.linspace(-8, 8, 321, dtype=torch.float64)[:, None, None]
    radii = torch.tensor([0, *np.geomspace(1e-4, 30, 60)])[:, None].expand(321, -1, -1)
    line = relax_sine(centres, radii) if name == "sine" else relax_activation(name, centres, radii)
    offsets = radii * torch.linspace(-1, 1, 101, dtype=torch.float64)
    gaps = ACTIVATIONS.get(name, torch.sin)(centres + offsets) - line.value - line.slope * offsets
    assert (gaps.abs() <= line.error + 1e-12).all()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    activation=st.sampled_from(list(ACTIVATIONS)),
    n_features=st.integers(1, 3),
    depth=st.integers(1, 3),
    epsilon=st.sampled_from([0, 1e-4, 0.02, 0.3]),
)
def test_no_point_escapes_the_bounds_of_a_random_network(
    seed, activation, n_features, depth, epsilon
):
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    X = rng.standard_cauchy((30, n_features))
    X[0, 0] = np.nan
    standardize = FeatureScaler.from_rows(X, np.ones(30), np.zeros(n_features, dtype=bool))
    stacks = [
        BatchedMLP(2, n_features + 1, depth, 6, activation, [0], n_waves).randomize(generator, 20)
        for n_waves in (0, 3)
    ]
    slopes = 0.01 * rng.normal(size=n_features + 1)
    warped = FeatureScaler(
        **standardize.get_arguments() | {"knees": rng.random(n_features).round()}
    )
    smooth = activation != "relu"
    branches = [
        Branch(standardize, stacks, rng.normal(size=2), 0.5, smooth, slopes),
        Branch(warped, stacks, rng.normal(size=2), -0.2, smooth, link=TargetTransformer(0.7)),
    ]
    network = Network(branches, [0.4, 0.6])
    bounds = certify(network, X[:4], epsilon)
    moves = np.clip(rng.uniform(-1.5, 1.5, (500, 4, n_features)), -1, 1)
    points = X[:4] + epsilon * standardize.span.numpy() * moves
    values = network.predict(points.reshape(-1, n_features)).reshape(500, 4)
    assert covers(bounds, values).all()
    rows, radius = torch.tensor(X[:4]), epsilon * standardize.span
    with torch.no_grad():  # `certify` may never need the fine enclosure.
        box = enclose(network, rows - radius, rows + radius, is_fine=True)
    assert covers(np.column_stack([box.low, box.high]), values).all()


def test_the_errors_of_a_wave_cancel_between_units():
    """Two equal units enter the next layer with opposite signs, so the wave cannot move it."""
    standardize = FeatureScaler.from_rows(np.arange(9.0)[:, None], np.ones(9), np.zeros(1, bool))
    stack = BatchedMLP(1, 1, 2, 2, "relu", [0], 1, gated=False).requires_grad_(False)
    stack.frequencies.fill_(1e6)  # No split resolves it.
    stack.biases[0].fill_(10)
    stack.biases[1].zero_()
    stack.weights[1][..., 1] = -1
    network = Network([Branch(standardize, [stack], np.ones(1), 0.0, smooth=False)])
    assert_allclose(certify(network, np.array([[4.0]]), 0.1), 1, atol=1e-6)


def test_bounds_are_near_the_attack_and_the_attack_near_a_dense_grid(fitted):
    rows, reach = GRID[:40], 0.02 * np.ptp(base_data()[0], axis=0)
    bounds, found = fitted.predict_bounds(rows, epsilon=0.02), fitted.attack(rows, epsilon=0.02)
    assert (np.abs(np.array(found) - rows) <= reach * (1 + 1e-9)).all()
    low, high = map(fitted.predict, found)
    points = rows + reach * (np.indices((21, 21)).reshape(2, -1, 1).transpose(1, 2, 0) / 10 - 1)
    dense = fitted.predict(points.reshape(-1, 2)).reshape(-1, 40)
    assert covers(bounds, np.vstack([dense, low, high])).all()
    assert_allclose(high - low, np.ptp(dense, axis=0), rtol=0.02)
    assert np.median(np.diff(bounds)[:, 0] / (high - low)) < 1.5

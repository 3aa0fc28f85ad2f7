"""The manual's recipes for explaining a model of a frame give the effects that the data has."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance

matplotlib.use("agg")
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "price": rng.uniform(1, 5, 200),
        "shop": rng.choice(["north", "south", "airport"], 200),
        "day": pd.date_range("2024-01-01", periods=200),
    }
)
EFFECTS = np.c_[-2 * FRAME["price"], 3 * (FRAME["shop"] == "airport"), np.zeros(200)]
TARGET = EFFECTS.sum(axis=1) + rng.normal(0, 0.05, 200)
SHAPLEY_VALUES = EFFECTS[:5] - EFFECTS[:20].mean(axis=0)


@pytest.fixture(scope="module")
def model(make):
    return make().fit(FRAME, TARGET)


def test_permutation_importance(model):
    price, shop, day = permutation_importance(model, FRAME, TARGET, random_state=0).importances_mean
    assert_allclose([price, shop, day], 2 * EFFECTS.var(axis=0) / TARGET.var(), atol=0.15)


def test_partial_dependence(model):
    display = PartialDependenceDisplay.from_estimator(
        model, FRAME, ["price", "shop"], categorical_features=["shop"], grid_resolution=5
    )
    price, shop = (result["average"][0] for result in display.pd_results)
    assert_allclose(np.diff(price), -2 * np.diff(display.pd_results[0]["grid_values"][0]), atol=0.1)
    assert_allclose(shop - shop[-1], [3, 0, 0], atol=0.1)
    dates = {"day": FRAME["day"].to_numpy()[::50]}
    assert np.ptp(partial_dependence(model, FRAME, ["day"], custom_values=dates)["average"]) < 0.1


def test_shap_by_row_numbers(model):
    def predict_from(row_numbers):
        columns = zip(FRAME, row_numbers.T.astype(int), strict=True)
        return model.predict(pd.DataFrame({name: FRAME[name].array[i] for name, i in columns}))

    row_numbers = np.indices(FRAME.shape)[0]
    explanation = shap.Explainer(predict_from, row_numbers[:20])(row_numbers[:5])
    assert_allclose(explanation.values, SHAPLEY_VALUES, atol=0.15)


def test_a_frames_bare_values_are_read_as_the_frame(model):
    with pytest.warns(UserWarning, match="feature names"):
        low, _ = model.attack(FRAME[:5].to_numpy())
    assert_allclose(model.predict(low), model.predict(model.attack(FRAME[:5])[0]))
    with pytest.raises(ValueError, match="encoded rows"):
        model.net_.predict(FRAME)


def test_shap_kernel_explainer_takes_the_frame(model):
    values = shap.KernelExplainer(model.predict, FRAME[:20]).shap_values(FRAME[:5], silent=True)
    assert_allclose(values, SHAPLEY_VALUES, atol=0.15)

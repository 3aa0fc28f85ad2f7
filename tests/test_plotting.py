import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor
from skrobust.datasets import corrupt, make_smooth
from skrobust.plotting import AttackDisplay, OutlierDisplay, SliceDisplay
from skrobust.smoothers import SplineSmoother

matplotlib.use("agg")
X, CLEAN = make_smooth(150, 1, random_state=0)
_, Y, WRONG = corrupt(X, CLEAN, kind="sentinel", random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def pipeline():
    return make_pipeline(StandardScaler(), "passthrough", LTypeRegressor(random_state=0)).fit(X, Y)


def legend(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def share_of_height(ax, values):
    heights = ax.transData.transform(np.c_[0 * values, values])[:, 1]
    return np.ptp(heights) / ax.bbox.height


def test_wild_targets_are_flagged_and_do_not_flatten_the_residuals(pipeline):
    display = OutlierDisplay.from_estimator(pipeline, X, Y)
    assert_array_equal(display.outliers, WRONG)
    assert legend(display) == ["Kept (120)", "Flagged (30)"]
    assert display.ax_.get_ylim()[0] < -999
    assert share_of_height(display.ax_, (Y - display.y_pred)[~WRONG]) > 0.1


def test_wild_prediction_is_drawn_at_the_edge():
    display = OutlierDisplay(y_true=[0, 1, 2], y_pred=[0.1, 0.9, 1e6], outliers=[0, 0, 1]).plot()
    assert display.ax_.collections[-1].get_offsets()[0, 0] == display.ax_.get_xlim()[1] < 2


@pytest.mark.parametrize("flagged", [False, True])
def test_zero_residuals_and_unanimous_flags_can_be_drawn(flagged):
    display = OutlierDisplay(y_true=[1, 1], y_pred=[1, 1], outliers=[flagged] * 2).plot()
    assert len(legend(display)) == 1


def test_slice_of_one_feature_shows_the_data_and_the_interval(pipeline):
    display = SliceDisplay.from_estimator(pipeline, X, Y, confidence_level=0.8)
    grid = display.grid[:, None]
    assert_allclose(display.points, np.c_[X, Y])
    assert_allclose(display.line_.get_ydata(), pipeline.predict(grid))
    assert_allclose(display.ends, pipeline[-1].predict_interval(pipeline[0].transform(grid), 0.8))
    assert legend(display) == ["Prediction", "80% interval", "Kept (120)", "Flagged (30)"]
    assert share_of_height(display.ax_, Y[~WRONG]) > 0.6


def test_slice_shows_the_band():
    model = AdversarialPreprocessedRegressor(preprocessor=SplineSmoother(), random_state=0)
    display = SliceDisplay.from_estimator(model.fit(X, CLEAN), X, kind="band")
    assert_allclose(display.ends, model.predict_band(display.grid[:, None]))
    assert legend(display) == ["Prediction", "95% band"]


def test_slice_of_any_regressor_removes_the_other_features_and_ignores_wild_rows():
    rows = np.random.default_rng(0).random((101, 3))
    y = rows @ [1, 2, 30]
    model = LinearRegression().fit(rows, y)
    y[:20] = -999
    display = SliceDisplay.from_estimator(model, rows.tolist(), y, feature=1, kind=None)
    rest = np.median(rows, axis=0) @ [1, 0, 30]
    assert_allclose(display.y_pred, 2 * display.grid + rest)
    assert_allclose(display.points[20:, 1], 2 * rows[20:, 1] + rest)
    assert np.ptp(display.ax_.get_ylim()) < 3


def test_infinite_interval_fills_the_view():
    display = SliceDisplay(grid=[0, 1], y_pred=[0, 1], ends=[[-np.inf, np.inf]] * 2).plot()
    heights = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == display.ax_.get_ylim()


def mixed_frame(library):
    columns = {
        "town": ["a", "b", "b"] * 20,
        "rooms": [1, 2, 3, 4, 5] * 12,
        "area": [None, *np.linspace(0, 1, 59).tolist()],
        "new": [True, True, False] * 20,
    }
    if library is pl:
        return pl.DataFrame(columns, schema_overrides={"town": pl.Categorical})
    return pd.DataFrame(columns, index=[7, 3] * 30).astype({"town": "category"})


@pytest.mark.parametrize("library", [pd, pl])
def test_other_columns_keep_their_type_at_a_typical_value(library):
    class Recorder(BaseEstimator):
        def predict(self, rows):
            self.rows = rows
            return np.zeros(len(rows))

    frame, recorder = mixed_frame(library), Recorder()
    SliceDisplay.from_estimator(recorder, frame, feature="area", kind=None, grid_resolution=3)
    assert list(recorder.rows.dtypes) == list(frame.dtypes)
    assert recorder.rows.to_numpy().tolist() == [["b", 3, area, True] for area in (0, 0.5, 1)]


@pytest.mark.parametrize("library", [pd, pl])
def test_displays_take_frames_as_they_are(library):
    frame, y = mixed_frame(library), library.DataFrame({"price": CLEAN[:60]})["price"]
    model = LTypeRegressor(max_epochs=1, random_state=0).fit(frame, y)
    display = SliceDisplay.from_estimator(model, frame, y, feature=2)
    assert len(display.points) == 59
    assert display.ax_.get_xlabel() == "area"
    assert display.ax_.get_ylabel().startswith("price")
    assert len(np.unique(SliceDisplay.from_estimator(model, frame, feature="rooms").y_pred)) > 5
    assert OutlierDisplay.from_estimator(model, frame, y).outliers.shape == (60,)
    errors = AttackDisplay.from_estimator(model, frame[:5], y[:5], epsilons=[0, 0.1]).errors
    assert errors[0] < errors[1]


def test_attack_starts_at_the_plain_error_and_stays_under_the_bound(pipeline):
    rows, y = X[:8], CLEAN[:8]
    display = AttackDisplay.from_estimator(pipeline, rows, y, epsilons=[0.05, 0, 0.01], bounds=True)
    assert_array_equal(display.epsilons, [0, 0.01, 0.05])
    assert_allclose(display.errors[0], np.abs(pipeline.predict(rows) - y).mean())
    assert (np.diff(display.errors) > 0).all()
    assert (display.errors <= display.bounds + 1e-9).all()


def test_names_stay_text_and_displays_share_axes():
    figure, ax = pyplot.subplots()
    for name in ("_first", r"$\nonsense{$"):
        display = AttackDisplay(epsilons=[0, 1], errors=[1, 2], name=name).plot(ax=ax)
    assert (display.ax_, display.figure_) == (ax, figure)
    assert legend(display) == [" _first: attack", r"\$\nonsense{\$: attack"]
    names = dict.fromkeys(["feature_name", "target_name", "ends_name"], "_$^^$")
    assert (
        len(legend(SliceDisplay(grid=[0, 1], y_pred=[0, 1], ends=np.eye(2), **names).plot())) == 2
    )


@pytest.mark.parametrize(
    ("display", "options", "message"),
    [
        (SliceDisplay, {"feature": "age"}, "feature must be"),
        (SliceDisplay, {"feature": 1}, "feature must be"),
        (SliceDisplay, {"kind": "tube"}, "kind must be"),
        (SliceDisplay, {"kind": "band"}, "needs predict_band"),
        (SliceDisplay, {"confidence_level": 90}, "confidence_level"),
        (SliceDisplay, {"grid_resolution": 0}, "grid_resolution"),
        (SliceDisplay, {"X": X[:, 0]}, "rows and columns"),
        (SliceDisplay, {"X": mixed_frame(pd), "feature": "town"}, "holds numbers"),
        (AttackDisplay, {"epsilons": []}, "epsilons"),
        (AttackDisplay, {"epsilons": [-0.1]}, "epsilons"),
        (AttackDisplay, {"y": Y[1:]}, "inconsistent numbers"),
        (AttackDisplay, {"estimator": LinearRegression()}, "needs attack"),
        (OutlierDisplay, {"estimator": LinearRegression()}, "needs predict_inlier_proba"),
    ],
)
def test_bad_input_names_its_cause(pipeline, display, options, message):
    with pytest.raises(ValueError, match=message):
        display.from_estimator(**{"estimator": pipeline, "X": X, "y": Y, **options})


@pytest.mark.parametrize("display", [OutlierDisplay, SliceDisplay, AttackDisplay])
def test_unfitted_estimator_is_refused(display):
    with pytest.raises(NotFittedError):
        display.from_estimator(LTypeRegressor(), X, Y)


def test_missing_matplotlib_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        AttackDisplay(epsilons=[0], errors=[1]).plot()

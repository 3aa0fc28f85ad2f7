"""scikit-learn's callbacks, and the progress bar of `verbose=1`."""

import pickle
import re

import numpy as np
import pytest
import rich
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.data import GRID, base_data

X, y = base_data(60)
Y = np.column_stack([y, -y])


class TaskRecorder(FitCallback):
    """Records each event, and requests a stop at the end of the epoch with index `last_epoch`."""

    def __init__(self, last_epoch=None):
        self.events, self.last_epoch = [], last_epoch

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}>")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"</{context.task_name}>")
        return context.task_name == "epoch" and context.task_id == self.last_epoch


RUNS = "(<training run>(<epoch></epoch>)+</training run>)+"


@pytest.mark.parametrize(
    ("target", "pattern"), [(y, RUNS), (Y, f"(<target>{RUNS}</target>){{2}}")], ids=["1", "2"]
)
def test_callbacks_receive_nested_tasks_and_leave_the_fit_unchanged(make, target, pattern):
    model = make(max_epochs=2).set_callbacks(recorder := TaskRecorder()).fit(X, target)
    assert re.fullmatch(f"setup<fit>{pattern}</fit>teardown", "".join(recorder.events))
    expected = make(max_epochs=2).fit(X, target).predict(GRID)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(GRID), expected)


def test_callback_stops_a_training_run(make):
    model = make(depth=1, max_epochs=9).set_callbacks(TaskRecorder(last_epoch=1)).fit(X, y)
    assert len(model.net_.history) == 2


def test_failed_fit_calls_teardown_and_restores_attributes(make):
    model = make().set_callbacks(recorder := TaskRecorder())
    expected = dict(vars(model))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y * np.nan)
    assert recorder.events == ["setup", "<fit>", "teardown"]
    assert vars(model) == expected


@pytest.mark.parametrize("routing", [False, True])
def test_scoring_monitor_logs_the_weighted_score(make, routing):
    weights = np.tile([1, 0], 30)
    corrupted = np.where(weights, y, -y)
    with config_context(enable_metadata_routing=routing):
        monitor = ScoringMonitor(scoring_train="r2")
        model = make(max_epochs=2).set_callbacks(monitor).fit(X, corrupted, weights)
    (entry,) = monitor.get_logs().train_scores
    assert entry["r2"] == pytest.approx(model.score(X, corrupted, weights))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: model.set_callbacks(ProgressBar()),
        make_pipeline,
        lambda model: GridSearchCV(model, {}, cv=2),
        lambda model: make_pipeline(model.set_params(verbose=0)).set_callbacks(ProgressBar()),
    ],
    ids=["alone", "with a ProgressBar", "pipeline", "search", "propagated"],
)
def test_progress_bars_end_at_100_percent(make, wrap, capsys, monkeypatch):
    monkeypatch.setattr(rich.get_console(), "width", 200)
    wrap(make(depth=1, max_epochs=1, verbose=1)).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert any(f"{make.func.__name__} - training run" in line for line in lines)
    assert all("100%" in line for line in lines if line)


def test_default_fit_prints_nothing(make, capsys):
    make(depth=1, max_epochs=1).fit(X, y)
    assert capsys.readouterr() == ("", "")

"""skorch's callbacks do what skorch documents, and `net_` works or refuses."""

import copy
import io
import pickle
import signal
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from skorch import callbacks as cb
from skorch.exceptions import SkorchTrainingImpossibleError

from skrobust import LTypeRegressor
from tests.data import GRID, base_data
from tests.test_nets import Small

X, y = base_data()


class Watch(cb.Callback):
    """Keeps the parameter called `name` as it is at the start and after each epoch."""

    def __init__(self, name):
        self.name, self.values = name, []

    def on_train_begin(self, net, **kwargs):
        self.values.append(dict(net.get_all_learnable_params())[self.name].detach().clone())

    on_epoch_end = on_train_begin


def moves(make, name, callbacks, **params):
    """Return whether the parameter moved in each of three epochs."""
    net = (
        make(callbacks=[*callbacks, ("watch", Watch(name))], max_epochs=3, **params).fit(X, y).net_
    )
    values = torch.stack(dict(net.callbacks_)["watch"].values)
    return values.diff(dim=0).flatten(1).any(dim=1).tolist()


def test_a_pattern_names_the_layers_of_a_users_module(make):
    module = Small()
    model = make(module=module, callbacks=[cb.Freezer("hidden.*")], max_epochs=2).fit(X, y)
    for member in model.net_.module_.stacks[0].members:
        assert member.hidden.weight.equal(module.hidden.weight)
        assert not member.out.weight.equal(module.out.weight)


@pytest.mark.parametrize(("name", "module"), [("weights.1", None), ("hidden.weight", Small)])
def test_freezing_and_unfreezing_start_at_their_epochs(make, name, module):
    callbacks = [cb.Freezer(name, at=2), cb.Unfreezer(name, at=3)]
    assert moves(make, name, callbacks, module=module) == [True, False, True]


def test_a_layer_that_came_frozen_can_be_unfrozen(make):
    module = Small()
    module.hidden.requires_grad_(False)
    callbacks = [cb.Unfreezer("hidden.*", at=2)]
    assert moves(make, "hidden.weight", callbacks, module=module) == [False, True, True]


class Tidy(cb.Callback):
    """Replaces every tensor that the optimiser has a view of, by an equal one or by None."""

    def on_batch_end(self, net, **kwargs):
        net.optimizer_.zero_grad()
        for parameter in net.module_.parameters():
            parameter.data = parameter.data.clone()

    def on_grad_computed(self, net, named_parameters, **kwargs):
        for _, parameter in named_parameters:
            parameter.grad = parameter.grad.clone()


@pytest.mark.parametrize("module", [None, Small])
def test_zero_grad_between_steps_changes_nothing(make, module):
    fits = [
        make(callbacks=[callback], module=module, max_epochs=1).fit(X, y).predict(GRID)
        for callback in (Tidy(), cb.Callback())
    ]
    assert_array_equal(*fits)


class SkipSecondEpoch(cb.Callback):
    def on_grad_computed(self, net, **kwargs):
        if len(net.history) == 2:
            net.module_.zero_grad()


def test_zero_grad_before_a_step_skips_it(make):
    assert moves(make, "weights.1", [SkipSecondEpoch()]) == [True, False, True]


class Stopper(cb.Callback):
    def on_epoch_end(self, net, **kwargs):
        if len(net.history) == 2:
            raise KeyboardInterrupt


def test_a_users_stopper_ends_the_run_and_not_the_fit(make):
    handler = signal.getsignal(signal.SIGINT)
    assert len(make(callbacks=[Stopper], max_epochs=9).fit(X, y).net_.history) == 2
    assert signal.getsignal(signal.SIGINT) is handler


def test_each_run_has_its_own_checkpoint(make, tmp_path):
    checkpoint = cb.Checkpoint(
        "train_loss_best", f_pickle="net.pkl", dirname=tmp_path, load_best=True
    )
    last = cb.TrainEndCheckpoint(f_params=str(tmp_path / "last.pt"), fn_prefix="", dirname=tmp_path)
    last.set_params(f_optimizer=None, f_criterion=None, f_history=None)
    model = make(callbacks=[checkpoint, last], max_epochs=2, verbose=1).fit(X, y)
    n_runs = len(list(tmp_path.glob("params*.pt")))
    assert n_runs > 1 if isinstance(model, LTypeRegressor) else n_runs == 1
    assert len(list(tmp_path.iterdir())) == 6 * n_runs
    assert checkpoint.f_params == "params.pt"

    used = dict(model.net_.callbacks_)["Checkpoint"]
    saved = pickle.loads((tmp_path / used.f_pickle).read_bytes())
    assert saved.history[:, "train_loss"] == model.net_.history[:, "train_loss"]
    torch.testing.assert_close(torch.load(tmp_path / used.f_params), saved.module_.state_dict())
    assert torch.load(tmp_path / used.f_optimizer)["moments"][0].any()
    with pytest.raises(ValueError, match="Checkpoint"):
        model.net_.load_params(checkpoint=used)


def test_several_runs_cannot_share_an_open_file():
    checkpoint = cb.Checkpoint(None, io.BytesIO(), None, None, None)
    with pytest.raises(ValueError, match="Checkpoint needs a file name as f_params"):
        LTypeRegressor(callbacks=[checkpoint], max_epochs=1).fit(X, y)


@pytest.mark.parametrize("callback", [cb.LoadInitState(cb.Checkpoint()), cb.InputShapeSetter()])
def test_a_callback_that_cannot_work_is_named(make, callback):
    with pytest.raises(ValueError, match=type(callback).__name__):
        make(callbacks=[("named", callback)]).fit(X, y)


def test_print_log_shows_each_epoch(make):
    lines = []
    make(callbacks=[cb.PrintLog(sink=lambda line: lines.append(line))], max_epochs=1).fit(X, y)
    assert "valid_loss" in lines[0]


def test_the_progress_bar_ends_full(make):
    net = make(callbacks=[cb.ProgressBar()], max_epochs=1).fit(X, y).net_
    bar = dict(net.callbacks_)["ProgressBar"].pbar_
    assert bar.n == bar.total == net.history[-1, "train_batch_count"] + 1


def test_scores_are_the_same_without_caching(make):
    callbacks = [
        cb.EpochScoring("r2", name="cached"),
        cb.EpochScoring(None, name="epoch", use_caching=False),
        cb.BatchScoring("r2", name="batch", use_caching=False),
        cb.EpochScoring("r2", name="train", use_caching=False, on_train=True),
    ]
    history = make(callbacks=callbacks, max_epochs=3).fit(X, y).net_.history
    assert_allclose(history[:, "epoch"], history[:, "cached"], rtol=1e-6)
    assert_allclose(history[:, "batch"], history[:, "cached"], rtol=1e-6)
    assert history[-1, "train"] > 0.9


def test_net_describes_the_training_before_and_after_saving(make):
    model = make(learning_rate=0.013, max_epochs=2, batch_size=17).fit(X, y)
    for net in (model.net_, copy.deepcopy(model).net_, pickle.loads(pickle.dumps(model.net_))):
        params = net.get_params()
        assert [params[name] for name in ("lr", "max_epochs", "batch_size")] == [0.013, 2, 17]
        assert net.optimizer.__name__ == "Soap"
        assert net.history[:, "epoch"] == [1, 2]
        assert net.history[0, "train_loss_best"]
        assert net.score(X, y) == pytest.approx(r2_score(y, model.predict(X)))


def test_net_unpickles_with_weights_only(fitted, monkeypatch):
    monkeypatch.setattr(torch, "load", load := Mock(wraps=torch.load))
    assert_array_equal(copy.deepcopy(fitted.net_).predict(GRID), fitted.net_.predict(GRID))
    assert {call.kwargs["weights_only"] for call in load.call_args_list} == {True}


@pytest.mark.parametrize("method", ["fit", "partial_fit", "initialize", "set_params", "get_loss"])
def test_net_refuses_to_train(fitted, method):
    before = fitted.predict(GRID)
    with pytest.raises(SkorchTrainingImpossibleError, match=method):
        getattr(fitted.net_, method)(X, y)
    assert_array_equal(fitted.predict(GRID), before)


def test_net_saves_and_loads_its_own_weights(fitted, tmp_path):
    model = copy.deepcopy(fitted)
    model.net_.save_params(f_params=tmp_path / "weights.pt")
    next(model.net_.module_.parameters()).detach().zero_()
    assert not np.allclose(model.predict(GRID), fitted.predict(GRID))
    model.net_.load_params(f_params=tmp_path / "weights.pt")
    assert_array_equal(model.predict(GRID), fitted.predict(GRID))

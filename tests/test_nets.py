"""The training core, as both estimators expose it."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochScoring, Freezer, GradientNormClipping, LRScheduler

from skrobust import NetworkClass
from skrobust._neural_network._backprop import Penalty, backpropagate
from skrobust._neural_network._folds import FoldObjective
from skrobust._neural_network._stack import ACTIVATIONS, BatchedMLP, ForwardCache
from skrobust._neural_network._trainer import Trainer, TrainingConfig
from skrobust._preprocessing._folds import assign_folds, draw_rows
from skrobust._utils._losses import huber
from tests.data import GRID, base_data, error

X, y = base_data()


def test_net_is_a_fitted_skorch_net_that_predict_uses(fitted):
    model = copy.deepcopy(fitted)
    assert isinstance(model.net_, NeuralNet)
    assert model.net_.history[-1, "train_loss"] < model.net_.history[0, "train_loss"]
    assert_allclose(model.net_.predict(GRID), model.predict(GRID), atol=1e-12)
    with torch.no_grad():
        for parameter in model.net_.module_.parameters():
            parameter.zero_()
    assert np.ptp(model.predict(GRID)) == 0


def test_a_stack_is_its_members_run_one_by_one():
    stack = BatchedMLP(3, 2, 2, 5, "tanh", [1], 2).randomize(torch.Generator().manual_seed(0), 4)
    rows = torch.tensor(X[:12]).float().view(3, 4, 2)
    for k in range(3):
        waves = torch.sin(rows[k][:, [1]] * stack.frequencies[k, 0].T + stack.phases[k, 0].T)
        hidden = (
            torch.cat([rows[k], waves * stack.amplitudes[k]], 1) * stack.gates[k, [0, 1, 1, 1], 0]
        )
        for layer, (weight, bias) in enumerate(zip(stack.weights, stack.biases, strict=True)):
            hidden = torch.nn.functional.linear(
                hidden.tanh() if layer else hidden, weight[k], bias[k, :, 0]
            )
        torch.testing.assert_close(stack(rows)[k], hidden[:, 0])


def test_the_form_for_prediction_drops_idle_waves_and_keeps_the_function():
    generator = torch.Generator().manual_seed(0)
    stack = BatchedMLP(2, 3, 2, 5, "silu", [0, 2], 3).randomize(generator, 4)
    with torch.no_grad():
        stack.gates.normal_(generator=generator)
        stack.amplitudes[:, 0, 1:] = 0
        stack.amplitudes[0, 1, 0] = 0  # The other member still uses this one.
    rows = torch.randn(7, 3, generator=generator)
    lean = stack.for_prediction()
    assert lean.wavy.tolist() == [0, 2, 2, 2]
    torch.testing.assert_close(lean.average(rows.double()).float(), stack.average(rows))


class Squares(FoldObjective):
    def losses(self, prediction, batch):
        return (prediction - batch.y) ** 2


def test_out_of_fold_predictions_never_saw_their_own_rows():
    folds, outputs = assign_folds(200, np.random.default_rng(0)), []
    for target in (y, np.where(folds == 2, 9, y)):
        trainer, recipe = Trainer(np.random.default_rng(0), np.arange(2)), TrainingConfig(2, 8, 32)
        objective = Squares(
            trainer.tensor(X), trainer.tensor(target), np.ones(200), folds, trainer.rng
        )
        stack = trainer.train(trainer.build(recipe, 5, 2), objective, recipe, 200).module_
        outputs.append(objective.out_of_fold(stack).numpy())
    assert_array_equal(outputs[0] == outputs[1], folds == 2)


@given(st.lists(st.integers(0, 9), min_size=1).filter(any), st.integers(1, 300))
def test_rows_are_drawn_in_proportion_to_their_weight(weights, n_draws):
    weights = np.array(weights, dtype=float)
    counts = np.bincount(
        draw_rows(weights, n_draws, np.random.default_rng(0)), minlength=len(weights)
    )
    assert np.abs(counts - n_draws * weights / weights.sum()).max() < 1


def test_huber_matches_torch_in_value_and_slope():
    residuals = torch.linspace(-3, 3, 50, requires_grad=True)
    ours, slopes = huber(residuals, 0.7)
    theirs = torch.nn.functional.huber_loss(residuals, torch.zeros(50), reduction="none", delta=0.7)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(slopes, torch.autograd.grad(theirs.sum(), residuals)[0])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("wavy", "gated"), [([0, 2], True), ([], True), ([], False)])
def test_backpropagation_matches_autograd(activation, wavy, gated):
    generator = torch.Generator().manual_seed(0)
    stack = BatchedMLP(2, 3, 2, 5, activation, wavy, 4, gated).randomize(generator, 4)
    rows, slopes = torch.randn(2, 7, 3, generator=generator), torch.randn(2, 7, generator=generator)
    loss = (stack(rows) * slopes).sum() + 0.1 * stack.weights[0].square().sum()
    if gated:
        loss += 0.1 * stack.gates.abs().sum()
    if wavy:
        loss += 0.3 / 30 * (30 * stack.amplitudes.abs()).log1p().sum()
    loss.backward()
    expected = [parameter.grad.clone() for parameter in stack.parameters()]
    with torch.no_grad():
        stack(rows, tape := ForwardCache())
        backpropagate(stack, tape, slopes, Penalty(0.1, 0.3))
    torch.testing.assert_close([parameter.grad for parameter in stack.parameters()], expected)


def test_a_trimmed_stack_loses_only_its_weakest_waves():
    generator = torch.Generator().manual_seed(0)
    stack = BatchedMLP(3, 3, 2, 5, "silu", [0, 2], 4).randomize(generator, 4).steady_waves()
    with torch.no_grad():
        stack.amplitudes.fill_(1)[:, 1, 1:] = 0
    few, rows = stack.trimmed(2), torch.randn(3, 7, 3, generator=generator)
    assert few.wavy.tolist() == [0, 0, 0, 0, 2]
    assert "frequencies" not in dict(few.named_parameters())
    torch.testing.assert_close(few(rows[:2]), stack(rows)[:2])


def test_skorch_callbacks_work(make):
    callbacks = [
        EpochScoring("r2", name="r2"),
        EpochScoring("r2", name="train_r2", on_train=True),
        LRScheduler("StepLR", step_size=2, gamma=0.5),
        GradientNormClipping(1.0),
    ]
    history = make(callbacks=callbacks, max_epochs=6).fit(X, y).net_.history
    assert min(history[-1, ["r2", "train_r2"]]) > 0.9
    assert_allclose(history[:, "event_lr"], np.repeat([0.02, 0.01, 0.005], 2))


def test_early_stopping_is_not_an_interrupt(make):
    stopper = EarlyStopping(patience=2, threshold=0.99, load_best=True)
    assert len(make(callbacks=[stopper], max_epochs=30).fit(X, y).net_.history) < 10


class Small(torch.nn.Module):
    def __init__(self, n_inputs=2):
        super().__init__()
        self.hidden, self.out = torch.nn.Linear(n_inputs, 32), torch.nn.Linear(32, 1)

    def forward(self, rows):
        return self.out(self.hidden(rows).tanh())


@pytest.mark.parametrize("module", [Small, Small(), lambda n_inputs: Small(n_inputs)])
def test_a_users_module_is_what_predicts(make, module):
    model = make(module=module, max_epochs=15).fit(X, y)
    assert any(isinstance(part, Small) for part in model.net_.module_.modules())
    assert error(model) < 0.2
    assert not hasattr(model, "predict_bounds")


def test_module_annotations_are_not_evaluated(make):
    def build_module(n_inputs: UndefinedType):  # noqa: F821
        return Small(n_inputs)

    model = make(module=build_module, max_epochs=1).fit(X, y)
    assert any(isinstance(part, Small) for part in model.net_.module_.modules())


def test_relu_is_piecewise_linear(make):
    model = make(activation="relu", depth=2, width=8).fit(X, y)
    values = model.predict(np.linspace([-1, -1], [1, 1], 20_000))
    assert np.mean(np.abs(np.diff(values, 2)) < 1e-12) > 0.98


def test_the_network_class_is_respected(make):
    limits = NetworkClass(max_output=1.2, max_weight=0.9, max_nonzero=150)
    model = make(activation="relu", constraints=limits, max_epochs=30).fit(X, y)
    (stack,) = model.net_.module_.stacks
    weights = torch.cat([parameter.flatten(1) for parameter in stack.parameters()], dim=1)
    assert weights.abs().max() <= 0.9
    assert weights.count_nonzero(dim=1).max() <= 150
    assert np.abs(model.predict(GRID)).max() == 1.2
    assert error(model) < 0.25


@pytest.mark.parametrize(
    ("fixed", "grid"), [({"depth": 1}, {"width": [1, 32]}), ({"width": 12}, {"depth": [1, 4]})]
)
@pytest.mark.slow
def test_a_search_finds_the_size_that_matters(make, fixed, grid):
    features = base_data(500)[0]
    target = np.sin(3 * features[:, 0]) * np.sin(3 * features[:, 1])
    model = make(activation="relu", max_epochs=12, **fixed)
    scores = GridSearchCV(model, grid, cv=2, refit=False).fit(features, target).cv_results_
    small, large = 1 - scores["mean_test_score"]
    assert large < small / 2


def test_the_auto_device_fits(make):
    assert error(make(device="auto").fit(X, y)) < 0.035


def test_a_frozen_parameter_stays(make):
    model = make(callbacks=[Freezer("biases.1")], depth=1, max_epochs=2).fit(X, y)
    assert not any(stack.biases[1].any() for stack in model.net_.module_.stacks)


class SinglePrecision(torch.nn.Linear):
    def forward(self, rows):
        return super().forward(rows.float())


def test_a_fitted_module_outlives_set_params(make):
    model = make(module=SinglePrecision(2, 1), max_epochs=1).fit(X, y)
    expected = model.predict(GRID)
    assert_array_equal(copy.deepcopy(model.set_params(module=None)).predict(GRID), expected)

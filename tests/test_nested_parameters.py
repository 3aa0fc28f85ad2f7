"""skorch's `module__*` and `callbacks__*`."""

import pickle

import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import EarlyStopping, EpochTimer

from skrobust import LTypeRegressor
from tests.data import GRID, base_data


class Perceptron(torch.nn.Sequential):
    def __init__(self, feature_count=2, unit_count=3):
        layers = torch.nn.Linear(feature_count, unit_count), torch.nn.Linear(unit_count, 1)
        super().__init__(*layers)


def build_perceptron(feature_count, unit_count):
    return Perceptron(feature_count, unit_count)


@pytest.mark.parametrize("module", [Perceptron, Perceptron(), build_perceptron])
def test_module_arguments_survive_clone_and_pickle(module):
    model = LTypeRegressor(max_epochs=1).set_params(module__unit_count=9, module=module)
    model = clone(model.set_params(module__unit_count=7)).fit(*base_data(30))
    assert model.net_.module_.stacks[0].members[0][0].out_features == 7
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(GRID), model.predict(GRID))


def test_a_search_sets_a_copy_of_the_callback(make):
    stopper = EarlyStopping(patience=50, threshold=0.999)
    model = make(module=Perceptron, callbacks=[stopper], max_epochs=6)
    search = GridSearchCV(model, {"callbacks__EarlyStopping__patience": [2]}, cv=2)
    assert len(search.fit(*base_data(30)).best_estimator_.net_.history) == 3
    assert stopper.patience == 50


def test_callbacks_are_named_replaced_and_removed_as_in_skorch():
    model = LTypeRegressor(callbacks=[EarlyStopping, EarlyStopping(), ("timer", EpochTimer())])
    model.set_params(
        callbacks__EarlyStopping_1__patience=1,
        callbacks__timer__patience=3,
        callbacks__timer=EarlyStopping(),
        callbacks__EarlyStopping_2=None,
    )
    patiences = {name: callback.patience for name, callback in model.callbacks}
    assert patiences == {"EarlyStopping_1": 1, "timer": 3}


@pytest.mark.parametrize(
    ("module", "key"),
    [
        (None, "module__unit_count"),
        (Perceptron, "module__units"),
        (None, "callbacks__stopper__patience"),
        (None, "callbacks__EarlyStopping__timeout"),
    ],
)
def test_an_unknown_nested_parameter_is_named(module, key):
    with pytest.raises(ValueError, match=key):
        LTypeRegressor(module=module, callbacks=[EarlyStopping()]).set_params(**{key: 1})

"""What a fit shares with the rest of its process: threads, generators, devices and modes."""

import copy
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn import clone
from threadpoolctl import threadpool_info, threadpool_limits

from skrobust._neural_network._stack import ModuleEnsemble
from skrobust._utils._threads import one_thread
from tests.data import GRID, base_data
from tests.test_targets import call, public_methods

X, y = base_data()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def overlap_two_limits():
    before = blas_threads()
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with one_thread():
            second_began.set()
            first_ended.wait(10)
            inside = blas_threads(), torch.get_num_threads()
        return inside, torch.get_num_threads()

    with ThreadPoolExecutor(1) as pool:
        torch.set_num_threads(2)
        with one_thread():
            result = pool.submit(second)
            second_began.wait(10)
            with one_thread():
                pass
            assert torch.get_num_threads() == 1
        first_ended.set()
        assert result.result() == (({1}, 1), 2)
        assert blas_threads() == before
        assert torch.get_num_threads() == in_new_thread(torch.get_num_threads) == 2
        with one_thread():
            assert blas_threads() == {1}


def limit_worker_under_outer_limit():
    get_limited_counts = one_thread()(blas_threads)
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(3):
            assert pool.submit(get_limited_counts).result() == {1}
            assert blas_threads() == {3}
        assert blas_threads() == {2}


def test_thread_limits_apply_in_any_thread_and_are_restored():
    """It needs a process of its own, since the tests hold this one to one thread."""
    code = f"from {__name__} import *; overlap_two_limits(); limit_worker_under_outer_limit()"
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    subprocess.run([sys.executable, "-c", code], env=os.environ | threads, check=True)


def with_dropout(n_inputs):
    layers = torch.nn.Linear(n_inputs, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1)
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize("module", [None, with_dropout])
def test_fits_in_threads_give_the_serial_result(make, module):
    def predictions(_):
        return copy.deepcopy(make(module=module, max_epochs=1).fit(X, y)).predict(GRID)

    expected, state = predictions(0), torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(predictions, range(2))), [expected] * 2)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("module", [None, with_dropout])
def test_the_processor_leaves_cuda_alone(make, module, monkeypatch):
    calls = [
        "device_count",
        "is_available",
        "init",
        "get_rng_state",
        "manual_seed",
        "manual_seed_all",
    ]
    make(max_epochs=1).fit(X, y)  # torch asks about GPUs when it first imports its own parts.
    for name in calls:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: pytest.fail(f"called {name}"))
    copy.deepcopy(make(module=module, max_epochs=1).fit(X, y)).attack(X[:2])


class Elsewhere(torch.nn.Linear):
    """Acts as if it were on a GPU: it refuses the host's rows until it has been moved."""

    moved = False

    def _apply(self, function):
        self.moved |= function.__qualname__.startswith(("Module.to.", "Module.cpu."))
        return super()._apply(function)

    def forward(self, rows):
        if not self.moved:
            raise RuntimeError("Expected all tensors to be on the same device")
        return super().forward(rows)


def test_a_module_on_another_device_is_accepted_and_stays_there(make):
    module = Elsewhere(2, 1)
    model = make(module=module, max_epochs=1).fit(X, y)
    assert_array_equal(copy.deepcopy(model).predict(GRID), model.predict(GRID))
    assert not module.moved


def test_copies_are_built_on_the_device():
    stack = ModuleEnsemble(torch.nn.Linear(2, 1), 3, 2, device="meta")
    assert all(parameter.is_meta for parameter in stack.parameters())


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("own_module", [False, True])
def test_fit_and_attack_need_no_gradient_mode(make, mode, own_module):
    with mode():
        model = make(module=with_dropout(2) if own_module else None, max_epochs=1)
        loaded = copy.deepcopy(model.fit(X, y))
        attacked = loaded.attack(X[:5])
    assert_array_equal(attacked, clone(model).fit(X, y).attack(X[:5]))
    assert_array_equal(attacked, loaded.attack(X[:5]))


def test_bounds_are_hidden_for_a_users_module(make):
    model = make(module=with_dropout, max_epochs=1)
    assert not hasattr(model, "predict_bounds")
    assert not hasattr(model.fit(X, y).set_params(module=None), "predict_bounds")
    assert hasattr(clone(model), "predict_bounds")


def test_no_method_changes_a_fitted_model(make):
    model = make(max_epochs=1).fit(X, y)
    before = joblib.hash(model)
    for name in public_methods(model):
        call(model, name, y[:7])
        assert joblib.hash(model) == before, name
    model.predict(X, return_std=True)
    assert joblib.hash(model) == before
    assert all(parameter.grad is None for parameter in model.net_.module_.parameters())

from functools import partial

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor
from tests.data import base_data

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.manual_seed(0)  # For the modules that are built when the tests are collected


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The tests run in parallel processes, which threads would only slow down."""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", params=[LTypeRegressor, AdversarialPreprocessedRegressor])
def make(request):
    """Builds each estimator in turn, seeded."""
    return partial(request.param, random_state=0)


@pytest.fixture(scope="session")
def fitted(make):
    """Each default estimator, fitted on the base data. Tests must not change it."""
    return make().fit(*base_data())

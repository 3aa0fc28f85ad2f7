"""The migration from format 3, which had no `contamination` and left constants in the code."""

from typing import Any

from skrobust import LTypeRegressor
from skrobust._serialization._codec import map_items
from skrobust._utils._persistence import State

_CONSTANTS_BY_KIND = {"Kernel": {"noise_floor": 1e-13}, "LocalFit": {"slope_penalty": 1e-5}}


def migrate(estimator: Any, state: State) -> State:
    """Return `state` in format 4. The estimators that it holds are migrated on their own."""
    parameters = {"contamination": "auto"} if isinstance(estimator, LTypeRegressor) else {}
    return parameters | _add_constants(state)


def _add_constants(value: Any) -> Any:
    if type(value) is dict and value.get("__kind__") in _CONSTANTS_BY_KIND:
        return value | _CONSTANTS_BY_KIND[value["__kind__"]]
    return map_items(_add_constants, value)

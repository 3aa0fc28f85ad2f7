"""The migration from format 1, which pickled private objects under the names of their files."""

from collections.abc import Callable
from typing import Any

from skrobust._serialization._format_1._adversarial import convert_training_rows
from skrobust._serialization._format_1._calibration import merge_contamination_model
from skrobust._serialization._format_1._encoder import convert_encoder
from skrobust._serialization._format_1._names import PRIVATE_CLASS_NAMES
from skrobust._serialization._format_1._network import convert_network
from skrobust._utils._persistence import State

# How the fields of a class differ in format 2
_CONVERTERS: dict[str, Callable[[State], State]] = {
    "CubeScaler": lambda fields: fields | {"margin": 0.05},
    "TableEncoder": convert_encoder,
}


def migrate(estimator: Any, state: State) -> State:
    """Return the state of a regressor or a smoother in format 2."""
    state = {name: _convert_objects(value) for name, value in state.items()}
    if net := state.pop("net_", None):
        # Format 1 kept no batch size but the user's own.
        settings = {"lr": state["learning_rate"], "batch_size": state["batch_size"]}
        settings["max_epochs"] = state["max_epochs"] or len(net["history"])
        state["_net"] = net | {"network": convert_network(net["network"]), "settings": settings}
    if "_contamination" in state:
        state["_calibration"] = merge_contamination_model(state)
    if "_evidence" in state:
        state |= convert_training_rows(state)
    private = [name for name in state if name.startswith("_") and name != "_sklearn_version"]
    state["_fitted"] = {name: state.pop(name) for name in private}
    return state


def _convert_objects(value: Any) -> Any:
    """Turn the private objects in `value` into the records of format 2."""
    if type(value) is list:
        return [_convert_objects(item) for item in value]
    name, module = type(value).__name__, type(value).__module__
    if name not in PRIVATE_CLASS_NAMES.values() or not module.startswith("skrobust."):
        return value
    fields = {key: _convert_objects(item) for key, item in vars(value).items()}
    return {"__kind__": name} | _CONVERTERS.get(name, dict)(fields)

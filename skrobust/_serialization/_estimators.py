"""The record of an estimator: its parameters, its fitted attributes and the format's version."""

from collections.abc import Callable
from typing import Any

import torch

from skrobust._multioutput import gather_attributes
from skrobust._neural_network._fitted import FittedNet
from skrobust._serialization import _format_1, _format_2, _format_3
from skrobust._serialization._codec import list_fields
from skrobust._serialization._network import dump_network, load_network
from skrobust._serialization._schemas import CODEC
from skrobust._utils._persistence import State

FORMAT_VERSION = 4
# Each turns the record of an estimator from the format of its key into the next.
_MIGRATIONS: dict[int, Callable[[Any, State], State]] = {
    1: _format_1.migrate,
    2: _format_2.migrate,
    3: _format_3.migrate,
}
# The undocumented fitted attributes of the estimators and the smoothers, by their saved key. The
# documented ones are saved under their names, which are part of the API.
_ATTRIBUTES_BY_KEY = list_fields(
    "_encoder _calibration _log_odds _fitted_module _fitted_loss _uncertainty _inputs "
    "_prior _n_features_out scaler_ link_ intercept_ y_scale_ series_ kernel_ columns_ centers_ "
    "dual_coef_ nets_ x_mean_ x_scale_ coef_ axes_ grids_ groups_ local_fit_"
)
_KEYS_BY_ATTRIBUTE = {attribute: key for key, attribute in _ATTRIBUTES_BY_KEY.items()}
_NET_SETTINGS = ("lr", "max_epochs", "batch_size")


def dump_estimator(estimator: Any, state: State) -> State:
    """Return the record of `estimator`, given the `state` that scikit-learn would save."""
    if "estimators_" in state:  # The other public attributes only repeat those of its members.
        state = {k: v for k, v in state.items() if k == "estimators_" or not k.endswith("_")}
    record: State = {"_fitted": {}, "_format_version": FORMAT_VERSION}
    if (net := state.pop("net_", None)) is not None:
        record["_fitted"]["_net"] = {
            "network": dump_network(net.module_, CODEC),
            "settings": {name: getattr(net, name) for name in _NET_SETTINGS},
            "history": net.history.to_list(),
        }
    for name, value in state.items():
        key = _KEYS_BY_ATTRIBUTE.get(name, name)
        is_private = key.startswith("_") and name in _KEYS_BY_ATTRIBUTE
        section = record["_fitted"] if is_private else record
        section[key] = CODEC.dump(value) if is_private or key.endswith("_") else value
    return record


@torch.inference_mode(False)  # Its tensors would have no gradient for `attack`.
def load_estimator(estimator: Any, record: State, set_state: Callable[[State], None]) -> None:
    """Restore `estimator` from a `record` of any format, through scikit-learn's `set_state`."""
    if (version := record.pop("_format_version", 1)) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of skrobust reads "
            f"formats up to {FORMAT_VERSION}. Upgrade skrobust to open it."
        )
    for source_version in range(version, FORMAT_VERSION):
        record = _MIGRATIONS[source_version](estimator, record)
    fitted = dict(record.pop("_fitted", {}))
    net = fitted.pop("_net", None)
    fitted |= {key: record.pop(key) for key in list(record) if key.endswith("_")}
    attributes = {_ATTRIBUTES_BY_KEY.get(key, key): value for key, value in fitted.items()}
    set_state(record | CODEC.load(attributes))
    if "estimators_" in attributes:
        gather_attributes(estimator)
    if net:
        network = load_network(net["network"], CODEC, fitted["_fitted_module"])
        estimator.net_ = FittedNet.from_record(network, net["settings"], net["history"])

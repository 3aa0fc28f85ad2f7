"""The training rows that an adversarial estimator of format 1 kept."""

import numpy as np

from skrobust._serialization._format_1._calibration import convert_calibration
from skrobust._serialization._network import load_network
from skrobust._serialization._schemas import CODEC
from skrobust._utils._persistence import State
from skrobust._utils._typing import Array


def convert_training_rows(state: State) -> State:
    """Return the attributes that replace "_evidence": evaluators that are fitted on first use."""
    attributes = dict.fromkeys(
        ["largest_gap_", "ignored_", "_calibration", "_uncertainty", "_inputs"]
    )
    if (evidence := state.pop("_evidence")) is None:
        return attributes
    network = state["_net"]["network"]
    (branch,) = network["branches"]
    rows = {
        "__kind__": "Format1TrainingRows",
        "scaler": branch["standardize"],
        "features": evidence["X"],
        "y": evidence["y"],
        "weights": evidence["weights"],
        "smoother": state["preprocessor_"],
        "domain_start": evidence["cube"]["low"],
        "domain_span": evidence["cube"]["span"],
        "seed": evidence["seed"],
    }
    if calibration := evidence["calibration"]:
        calibration = {"__kind__": "Format1Intervals", **convert_calibration(calibration, branch)}
    X = _invert_scaling(evidence["X"], branch["standardize"])
    calibrator = {
        "__kind__": "Format1AdversarialCalibrator",
        "rows": rows,
        "is_smooth": branch["smooth"],
        "prediction": load_network(network, CODEC, state["_fitted_module"]).predict(X),
        "oof_prediction": evidence["held_out"],
        "calibration": calibration,
    }
    is_mean = state["_fitted_loss"] == "squared"
    uncertainty = {"__kind__": "Format1Uncertainty", "rows": rows, "is_mean": is_mean}
    return attributes | {"_calibration": calibrator, "_uncertainty": uncertainty}


def _invert_scaling(features: Array, scaler: State) -> Array:
    """Return encoded rows that the record `scaler` standardizes to `features`."""
    center, gain, indicator_columns = scaler["centre"], scaler["gain"], scaler["flagged"]
    values, indicators = np.hsplit(features, [len(center)])
    X = center + values / np.where(gain > 0, gain, 1)
    X[:, indicator_columns] = np.where(indicators > 0, np.nan, X[:, indicator_columns])
    return X

"""The calibrations and the contamination models of format 1."""

from skrobust._serialization._format_1._network import convert_branch
from skrobust._utils._persistence import State


def convert_calibration(calibration: State, branch: State) -> State:
    """Return the fields of the intervals around the predictions of `branch`."""
    scale_network = calibration["spread"]["network"]
    return {
        **{key: branch[key] for key in ("standardize", "smooth")},
        **{key: calibration[key] for key in ("target", "errors", "weights")},
        "spread": scale_network and convert_branch(scale_network),
    }


def merge_contamination_model(state: State) -> State:
    """Return one record for the calibration and the "_contamination" of an `LTypeRegressor`."""
    (branch,) = state["_net"]["network"]["branches"]
    contamination = state.pop("_contamination")
    del contamination["__kind__"], contamination["mixture"]["__kind__"]
    intervals = convert_calibration(state["_calibration"], branch)
    return {"__kind__": "NoiseModel1", "contamination": contamination, **intervals}

"""The migration from format 2, whose mixtures had no range of ambiguous targets."""

import math
from typing import Any

from skrobust._utils._persistence import State


def migrate(estimator: Any, state: State) -> State:
    """Return `state` in format 3, with an empty range."""
    fitted = state.get("_fitted", {})
    if "law" not in (calibration := fitted.get("_calibration") or {}):
        return state
    law = calibration["law"] | {"ambiguous": (math.inf, -math.inf)}
    return state | {"_fitted": fitted | {"_calibration": calibration | {"law": law}}}

"""Which quantities might be better described on a log scale, and where that scale bends."""

import numpy as np

from skrobust._preprocessing._scaling import TargetScale
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

# A quantity that cannot be negative may still have this share of such errors.
MAX_NEGATIVE_TARGET_SHARE, MAX_NEGATIVE_FEATURE_SHARE = 0.35, 0.15
_NARROWEST_TARGET = 1.7  # Between deciles of a smaller ratio, the log is nearly a line.
_NARROWEST_FEATURE = 3.0
_LEAST_SKEW = 1.5  # The distance from the median to the upper decile, over that to the lower
_KNEE_LEVEL = 0.05


def scale_target(y: Array, weights: Array) -> tuple[TargetScale, TargetTransformer]:
    """Return the target's scaling, and a log scale for the scaled target if one might suit it."""
    target = TargetScale.from_rows(y, weights)
    knee = _knee(y, weights, _NARROWEST_TARGET, 0, MAX_NEGATIVE_TARGET_SHARE)
    if not (knee and target.scale):
        return target, TargetTransformer()
    return TargetScale(0.0, target.scale), TargetTransformer(
        max(float(np.float32(knee / target.scale)), 1e-6)
    )


def feature_knees(X: Array, weights: Array) -> Array:
    """Return the knee of a log scale for each positive, skewed column, and 0 for the others."""
    known = ~np.isnan(X.T)
    pairs = zip(X.T, known, strict=True)
    return np.array(
        [
            _knee(x[has], weights[has], _NARROWEST_FEATURE, _LEAST_SKEW, MAX_NEGATIVE_FEATURE_SHARE)
            for x, has in pairs
        ]
    )


def _knee(
    values: Array, weights: Array, narrowest: float, least_skew: float, max_negative_share: float
) -> float:
    positive = values > 0
    if positive.sum() < 3 or np.average(values < 0, weights=weights) > max_negative_share:
        return 0.0
    levels = np.array([_KNEE_LEVEL, 0.1, 0.25, 0.5, 0.75, 0.9]) + 1e-9
    knee, low, lower, middle, upper, high = weighted_quantile(
        values[positive], levels, weights[positive]
    )
    # The quartiles must lean too, or a tenth of wild values would pass for a skew.
    # The margin keeps rounding, and so the unit, from breaking ties.
    margin = 1e-9 * middle
    is_skewed = high - middle + margin >= least_skew * (
        middle - low
    ) and upper - middle + margin >= least_skew**0.25 * (middle - lower)
    return float(knee) if is_skewed and high / narrowest > low + margin else 0.0

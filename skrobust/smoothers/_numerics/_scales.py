"""The scales that a fit can choose from, and a measure of error that compares them fairly."""

from itertools import product

import numpy as np
from scipy.special import kl_div

from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._typing import Array
from skrobust.smoothers._numerics._scaling import STRAIGHT, CubeScaler

# The middle half of an even column spans 0.5 of its range, and of three even decades 0.17.
SKEWED = 0.2
# Over a narrower range of sizes than this, the logarithm is nearly a line.
SMALLEST_RATIO = 1.5
# The logarithm turns into a line this far below the largest size, where targets are as good as 0.
DEEPEST_KNEE = 1e-12


def candidate_scales(rows: Rows) -> list[tuple[CubeScaler, TargetTransformer]]:
    """Return the plain scales, and then those that draw in skewed features or a skewed y."""
    scalers = [CubeScaler(rows.X, widest=0)]
    if ((warped := CubeScaler(rows.X, widest=SKEWED)).strength > STRAIGHT).any():
        scalers.append(warped)
    links, sizes = [TargetTransformer()], np.abs(rows.y)
    has_one_sign = rows.y.min() >= 0 or rows.y.max() <= 0
    if has_one_sign and len(np.unique(sizes)) > 2 and sizes.max() / SMALLEST_RATIO > sizes.min():
        # Zeros need a knee at the next value. Otherwise it lies far enough below to play no part.
        knee = sizes.min() / 100 or sizes[sizes > 0].min()
        links.append(
            TargetTransformer(float(max(knee, DEEPEST_KNEE * sizes.max(), np.finfo(float).tiny)))
        )
    return list(product(scalers, links))


def deviance(rows: Rows, prediction: Array) -> float:
    """Return Poisson's deviance, with the targets moved to start a little above 0.

    The true mean minimises it, as it does the squared error, but that would leave the choice to the
    few largest targets.
    """
    start = rows.y.max() if rows.y.max() <= 0 else rows.y.min()
    unit = np.mean(rows.y - start) or 1
    with np.errstate(over="ignore"):
        y, fitted = (0.1 + (values - start) / unit for values in (rows.y, prediction))
    costs = kl_div(y, fitted.clip(0.01, 1e100))
    return float(np.average(costs, weights=rows.weights / rows.weights.max())) + 1e-14

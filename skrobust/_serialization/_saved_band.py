"""The simulation behind a saved band's critical value, whose settings no record holds."""

from functools import cached_property

import numpy as np
from scipy.stats import qmc

from skrobust._utils._typing import Array
from skrobust.smoothers._band import Band

DRAW_COUNT = 2000
GRID_SIZE = 1024
GRID_OVERHANG = 0.05


class SavedBand(Band):
    """A `Band` that simulates its largest errors as formats 2 to 4 do."""

    @cached_property
    def _largest_errors(self) -> Array:
        kernel, rng = self.design.kernel, np.random.default_rng(0)
        grid = qmc.Sobol(len(kernel.log_slopes), rng=rng).random(GRID_SIZE)
        grid = ((1 + 2 * GRID_OVERHANG) * grid - GRID_OVERHANG).clip(0, 1)
        variances, axes = np.linalg.eigh(self.design.covariance(kernel.warp(grid)))
        factors = axes * np.sqrt(variances.clip(min=0))
        directions = factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(min=1e-300)
        return np.abs(rng.standard_normal((DRAW_COUNT, GRID_SIZE)) @ directions.T).max(axis=1)

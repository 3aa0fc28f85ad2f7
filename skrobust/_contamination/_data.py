"""The rows that a contamination mixture is fitted to, or that it judges."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from skrobust._utils._typing import Array

GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class OutOfFoldData:
    """Standardized rows, each with a location that was estimated without its own target."""

    features: Array  # Of shape (n, d), with the log exposure last if it varies
    y: Array
    weights: Array
    location: Array  # Of the primary component, on the transformed scale
    std_inflation: Array  # The factor by which the variance of `location` widens the noise
    resolution: Array  # The step between counts or ratings, and 0 for a continuous target
    independence: Array  # 1 over the size of each row's group, as a group is one draw

    @cached_property
    def covariates(self) -> Array:
        """The columns that a scale or a rate may depend on: the features, then the location."""
        return np.column_stack([self.features, self.location])

    @cached_property
    def leverage(self) -> Array:
        """The largest standardized feature of each row."""
        return np.abs(self.features).max(axis=1)

    def append(self, other: "OutOfFoldData") -> "OutOfFoldData":
        """Return these rows, and then those of `other`."""
        names = [field.name for field in fields(self)]
        return OutOfFoldData(
            *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        )

    def take(self, index: Array | slice) -> "OutOfFoldData":
        """Return the rows at `index`."""
        return OutOfFoldData(*(getattr(self, field.name)[index] for field in fields(self)))


def dither_targets(data: OutOfFoldData) -> OutOfFoldData:
    """Spread each count over its step. Only then can densities of counts be compared."""
    return replace(data, y=data.y + (make_even_sequence(len(data.y)) - 0.5) * data.resolution)


def make_even_sequence(size: int) -> Array:
    """Return a deterministic sequence in (0, 1), of which every run is spread evenly."""
    return (np.arange(size) * GOLDEN_RATIO + 0.5) % 1

"""The first stage of a fit: from a user's table to encoded, merged rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skrobust._preprocessing._containers import convert_tensor
from skrobust._preprocessing._domain import is_continuous
from skrobust._preprocessing._encoding import TableEncoder
from skrobust._preprocessing._folds import assign_folds
from skrobust._preprocessing._groups import check_groups, find_copies, merge_within_groups
from skrobust._preprocessing._limits import check_shape
from skrobust._preprocessing._rows import Rows, merge_rows
from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._preprocessing._target import check_exposure, check_target
from skrobust._utils._typing import Array


@dataclass(frozen=True)
class EncodedTable:
    """The training rows, as the estimators fit them."""

    encoder: TableEncoder
    given: Rows  # As they came, read but not yet encoded
    rows: Rows  # Encoded, sorted and merged within groups, with weights of mean 1
    positions: Array  # The place of each given row among `rows`, or -1 if it has no weight
    groups: Array | None  # Numbers from 0. Rows that share one are held out together.
    categorical: Array  # Marks the encoded columns that came from categories, text or dates
    standardize: FeatureScaler
    original: Any  # The user's X
    exposure: Array  # Of each given row

    @property
    def varied(self) -> Array:
        """The encoded columns that hold more than two values."""
        continuous = self.standardize.span.numpy() > 0
        return np.flatnonzero(continuous | (self.categorical & is_continuous(self.rows.X)))


def read_table(
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    rng: np.random.Generator,
    exposure: ArrayLike | None = None,
) -> EncodedTable:
    """Check, encode and merge a user's rows."""
    check_shape(X, count_indicators=True)
    X, encoder = convert_tensor(X), TableEncoder()
    values, weights = encoder.learn(X, sample_weight)
    given = Rows(values, check_target(y, values), weights)
    exposure = check_exposure(exposure, len(values))
    rows, positions = merge_rows(*given)
    if len(rows.y) < 2:
        raise ValueError("Found 1 sample that is distinct and has weight: 2 are required.")
    if groups is None:
        labels = find_copies(rows)
    else:
        rows, positions, labels = merge_within_groups(given, check_groups(groups, weights))
    folds = assign_folds(len(rows.y), rng, labels)
    encoded, categorical = encoder.fit_transform(rows, folds, are_grouped=labels is not None)
    weights = np.maximum(rows.weights / rows.weights.max(), 1e-12)
    rows = Rows(encoded, rows.y, weights / weights.mean())
    standardize = FeatureScaler.from_rows(encoded, rows.weights, categorical)
    return EncodedTable(
        encoder, given, rows, positions, labels, categorical, standardize, X, exposure
    )

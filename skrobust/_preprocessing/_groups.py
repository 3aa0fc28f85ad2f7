"""Which rows are held out together: the user's groups, or records that were entered twice."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skrobust._preprocessing._rows import Rows, merge_rows
from skrobust._utils._typing import Array

# Rows are copies only if chance would give one of them a twin less often than this,
_LARGEST_CHANCE = 0.05
# if the table has this many times more such twins than chance would give,
_LEAST_EXCESS = 5
# and if twins in X agree on y this often, beyond chance.
_LEAST_AGREEMENT = 0.75


def check_groups(groups: ArrayLike, weights: Array) -> Array:
    """Return a number for each row's label."""
    labels = pd.Series(groups) if isinstance(groups, list | tuple) else np.asarray(groups)
    if labels.shape not in (weights.shape, (*weights.shape, 1)):
        raise ValueError(f"groups has shape {labels.shape}, expected {weights.shape}.")
    try:
        numbers = pd.factorize(np.ravel(labels))[0]
    except TypeError as error:
        raise ValueError(f"groups must hold one label for each row: {error}.") from error
    if (numbers[weights > 0] < 0).any():
        raise ValueError("groups has missing labels. Give each such row a label of its own.")
    if np.ptp(numbers[weights > 0]) == 0:
        raise ValueError("groups holds 1 group, but 2 are required to hold any out.")
    return numbers


def merge_within_groups(given: Rows, labels: Array) -> tuple[Rows, Array, Array]:
    """Like `merge_rows`, but keep equal rows of different groups apart. Also number the groups.

    The groups are numbered by their contents, so neither their names nor the row order matters.
    """
    used = np.flatnonzero(given.weights)
    merged, positions = merge_rows(*given)
    members = np.unique(labels[used], return_inverse=True)[1]
    pairs, _ = merge_rows(members[:, None], positions[used], given.weights[used])
    starts = np.flatnonzero(np.diff(pairs.X[:, 0])) + 1
    contents = [part.tolist() for part in np.split(np.c_[pairs.y, pairs.weights], starts)]
    numbers = np.argsort(sorted(range(len(contents)), key=contents.__getitem__))[members]
    parts, positions[used] = merge_rows(positions[used, None], numbers, given.weights[used])
    return merged.take(parts.X[:, 0])._replace(weights=parts.weights), positions, parts.y


def find_copies(rows: Rows) -> Array | None:
    """Number the records, if some of the distinct `rows` differ only in their identifiers.

    An identifier is a column in which no value recurs. So is a measurement, but beside one,
    rows only agree on all else by chance, as often as the frequencies of their values say.
    """
    n_rows = len(rows.y)
    targets = pd.factorize(rows.y)[0]
    if targets.max() == n_rows - 1:
        return None
    twins, log_chance, n_identifiers = np.zeros(n_rows, dtype=np.intp), np.zeros(n_rows), 0
    for column in rows.X.T:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if codes.max() == n_rows - 1:
            n_identifiers += 1
        else:
            twins = pd.factorize(twins * n_rows + codes)[0]
            log_chance += np.log(_match_chance(codes))
    records = pd.factorize(twins * n_rows + targets)[0]
    same_target = _match_chance(targets)
    chance = n_rows * np.exp(log_chance) * same_target
    is_rare = chance < _LARGEST_CHANCE
    is_copy = is_rare & (np.bincount(records)[records] > 1)
    if not n_identifiers or is_copy.sum() <= _LEAST_EXCESS * chance[is_rare].sum():
        return None
    # Columns that depend on each other make twins in X commoner than reckoned, but not in y too.
    n_twins = (np.bincount(twins)[twins] - 1)[is_rare]
    by_chance = np.sum(1 - (1 - same_target[is_rare]) ** n_twins)
    if is_copy.sum() - by_chance < _LEAST_AGREEMENT * (np.count_nonzero(n_twins) - by_chance):
        return None
    return pd.factorize(np.where(is_copy, records, -1 - np.arange(n_rows)))[0]


def _match_chance(codes: Array) -> Array:
    """Return the chance that another row has each row's value."""
    return np.maximum(np.bincount(codes)[codes] - 1, 1) / (len(codes) - 1)

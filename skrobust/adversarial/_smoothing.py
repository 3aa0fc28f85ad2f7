"""The first stage of the adversarial fit: from a table to a surrogate with held-out errors."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Memory
from sklearn.frozen import FrozenEstimator

from skrobust._neural_network._network import Network
from skrobust._preprocessing._domain import feature_domain
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._table import EncodedTable
from skrobust._utils._typing import Array
from skrobust._utils._warnings import LIBRARY_DIRECTORIES
from skrobust.adversarial._preprocessor import MOST_HELD_OUT_ROWS, fit_smoother, predict
from skrobust.adversarial._surrogate import Surrogate, UnitCube


@dataclass(frozen=True)
class Smoothing:
    """A surrogate, and a sample of its rows with what it predicts for them."""

    surrogate: Surrogate
    rows: Rows  # Encoded
    groups: Array | None
    fitted: Array
    held_out: Array

    @property
    def error(self) -> float:
        """The typical distance of the smoother from the function, which leaves out the noise.

        Fitting a row takes about as much off its squared error as holding it out adds.
        """
        held_out, fitted = (np.abs(self.rows.y - each) for each in (self.held_out, self.fitted))
        unit = held_out.max() or 1
        excess = np.average(
            (held_out / unit) ** 2 - (fitted / unit) ** 2, weights=self.rows.weights
        )
        return float(unit * np.sqrt(max(excess, 0) / 2))


def held_out_of_net(network: Network, rows: Rows, fitted: Array, held_out: Array) -> Array:
    """Return the smoother's `held_out` predictions, moved by the net's gap to its `fitted` ones."""
    moved = held_out + network.predict(rows.X) - fitted
    # A net may be nearer to y than its smoother only for having seen y, so take the worse.
    return np.where(np.abs(rows.y - moved) > np.abs(rows.y - held_out), moved, held_out)


def rows_in_domain(table: EncodedTable) -> Array:
    """Mark the rows that have no far-out feature value, and warn of the others.

    Such a row says nothing about the function inside the domain.
    """
    X = table.rows.X
    low, high = feature_domain(X, table.rows.weights)
    far_out = (low > X) | (high < X)
    inside = far_out.sum(axis=1) == 0
    if inside.mean() < 0.5:  # Then long tails are what the table is like.
        return np.ones(len(X), dtype=bool)
    if (ignored := np.flatnonzero(~inside[table.positions] & (table.positions >= 0))).size:
        warnings.warn(
            f"{ignored.size} row(s), starting with {ignored[:5].tolist()}, are left out of the "
            f"fit: each has a feature value, such as {X[far_out][0]:g}, far from all the others. "
            "ignored_ marks them. If the values are right, take the logarithm of that feature.",
            skip_file_prefixes=LIBRARY_DIRECTORIES,
        )
    return inside


def smooth(
    table: EncodedTable, index: Array, smoother: Any, memory: Memory, seed: int
) -> Smoothing:
    """Fit `smoother` to the rows of `table` at `index`."""
    rows = table.rows.take(index)
    scaled = table.standardize.rounded(rows.X)
    cube = UnitCube(*feature_domain(scaled, rows.weights))
    if isinstance(smoother, FrozenEstimator):
        cube = _cube_of_frozen(smoother, cube, table, scaled, rows.y)
    units = cube.transform(scaled)

    used = table.positions >= 0
    positions, given_weights = table.positions[used], table.given.weights[used]
    weights = np.bincount(positions, given_weights)[index]
    copies = None if np.ptp(given_weights) else np.bincount(positions)[index]
    groups = None if table.groups is None else table.groups[index]
    fitted, held_out = memory.cache(fit_smoother)(
        smoother,
        Rows(units, rows.y, weights if copies is None else copies.astype(float)),
        copies,
        groups,
        seed,
    )
    usable = np.flatnonzero(~np.isnan(held_out))
    kept = usable[sample_index(len(usable), MOST_HELD_OUT_ROWS, np.random.default_rng(seed))]
    return Smoothing(
        Surrogate(fitted, cube, table.standardize, rows),
        rows.take(kept),
        None if groups is None else groups[kept],
        predict(fitted, units[kept]),
        held_out[kept],
    )


def _cube_of_frozen(
    smoother: FrozenEstimator, cube: UnitCube, table: EncodedTable, scaled: Array, y: Array
) -> UnitCube:
    """Return `cube` or the map back to raw features, whichever `smoother` was fitted on."""
    standardize = table.standardize
    if table.encoder.converted or len(standardize.flagged):
        return cube
    centre, gain = standardize.centre.numpy(), standardize.gain.numpy()
    gain = np.where(gain > 0, gain, 1)
    raw = UnitCube(-centre * gain, (1 - centre) * gain)
    return min(
        raw, cube, key=lambda each: np.abs(predict(smoother, each.transform(scaled)) - y).mean()
    )

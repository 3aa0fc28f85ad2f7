"""The default radius: the largest at which the balls hold only points that are like the rows."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import NearestNeighbors

from skrobust._preprocessing._folds import sample_index
from skrobust._utils._ball import Ball
from skrobust._utils._typing import Array
from skrobust.adversarial._surrogate import Surrogate

_MOST_ROWS = 4000
_PROBES = 256
_MOST_HALVINGS = 6
_FARTHEST = 1.5  # In usual distances between neighbouring rows
_WIDEST_WITH_BIAS = 0.25  # Ordinary training flattens the function across each ball.


def default_radius(
    n_rows: int, make_ball: Callable[[Array, float], Ball], surrogate: Surrogate | None
) -> float:
    """Halve the radius that covers an even design, while the balls reach far from every row.

    The distance takes in the surrogate's value, which a small step can carry far from any row's
    where features move together.
    """
    rng = np.random.default_rng(0)
    index = sample_index(n_rows, _MOST_ROWS, rng)
    rows = make_ball(index, 0)
    spans = rows.scale.max(axis=0)
    if not (n_moving := np.count_nonzero(spans)):
        return 0.0
    radius = float((np.log(n_rows + 1) / n_rows) ** (1 / n_moving))
    if surrogate is None:
        return min(radius, _WIDEST_WITH_BIAS)
    values = surrogate.values(rows.centres)
    unit = np.ptp(values) / np.sqrt(n_moving) or 1  # The value counts as much as all the features.

    def place(points: Array) -> Array:
        heights = (surrogate.values(points) - values[0]) / unit
        return np.column_stack([points[:, spans > 0] / spans[spans > 0], heights])

    sites = np.unique(place(rows.centres).astype(np.float32), axis=0)
    if len(sites) < 2:
        return radius
    neighbours = NearestNeighbors(n_neighbors=1).fit(sites)
    usual = neighbours.kneighbors()[0].mean()
    for _ in range(_MOST_HALVINGS):
        points = make_ball(rng.choice(index, _PROBES), radius).sample_inside(rng)
        if neighbours.kneighbors(place(points))[0].mean() <= _FARTHEST * usual:
            break
        radius /= 2
    return radius

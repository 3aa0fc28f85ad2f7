"""Merged rows that stand for several observations."""

import numpy as np

from skrobust._preprocessing._rows import Rows, differs_from_previous
from skrobust._utils._typing import Array

# Past this many copies in all, each copy takes a larger weight. A rate is known to 1% by then.
MOST_COPIES = 10_000


def count_replicates(rows: Rows) -> Array:
    """Return how many observations each of the sorted, merged `rows` stands for.

    Equal rows are usually one record that was entered again, and count once. But where other
    outcomes share their x, and other x share their outcome, rows are equal by chance: 900 noes
    and 100 yeses are not two rows, and leaving one out must not remove a whole outcome.
    """
    sites = np.cumsum(differs_from_previous(rows.X))
    outcomes = np.unique(rows.y, return_inverse=True)[1]
    by_chance = (np.bincount(sites)[sites] > 1) & (np.bincount(outcomes)[outcomes] > 1)
    extra = by_chance * (rows.weights - 1).clip(0, 1e100)
    return 1 + np.round(extra * MOST_COPIES / max(extra.sum(), MOST_COPIES)).astype(int)

"""Folds, samples and batches of rows."""

import heapq
from collections.abc import Callable

import numpy as np

from skrobust._utils._typing import Array

N_FOLDS = 5
BATCH_SIZE = 4096


def assign_folds(
    n_rows: int, rng: np.random.Generator, groups: Array | None = None, n_folds: int = N_FOLDS
) -> Array:
    """Spread each run of `n_folds` sorted rows over the folds.

    `groups` stay whole: from the largest down, each joins a fold that has the fewest rows.
    """
    if groups is not None:
        _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        loads: list[tuple[int, float, int]] = sorted(
            (0, rng.random(), fold) for fold in range(n_folds)
        )
        folds = np.empty(len(sizes), dtype=int)
        for group in np.argsort(-sizes, stable=True):
            load, _, fold = loads[0]
            folds[group] = fold
            heapq.heapreplace(loads, (load + int(sizes[group]), rng.random(), fold))
        return folds[members]
    runs = np.tile(np.arange(n_folds), (-(-n_rows // n_folds), 1))
    return rng.permuted(runs, axis=1).ravel()[:n_rows]


def draw_rows(weights: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """Draw rows in random order, each as nearly in proportion to its weight as can be."""
    cumulative = np.cumsum(weights)
    marks = (np.arange(n_draws) + rng.random()) * (cumulative[-1] / n_draws)
    return rng.permutation(np.searchsorted(cumulative[:-1], marks, side="right"))


def sample_index(n_rows: int, size: int, rng: np.random.Generator) -> Array:
    """Return the sorted positions of at most `size` random rows."""
    return np.sort(rng.permutation(n_rows)[:size])


def in_batches(function: Callable[[Array], Array], X: Array, size: int = BATCH_SIZE) -> Array:
    """Apply `function` to `size` rows at a time, which bounds the memory that it takes."""
    return np.concatenate([function(X[start : start + size]) for start in range(0, len(X), size)])

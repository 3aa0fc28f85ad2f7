"""The next inputs to run: a batch that lowers the largest doubts most."""

from collections.abc import Sequence

import numpy as np

from skrobust._utils._typing import Array

N_CANDIDATES = 2048
MOST_SUGGESTIONS = N_CANDIDATES // 2


def choose_batch(doubts: Sequence[tuple[Array, Array]], size: int) -> Array:
    """Return the candidates to run, given the errors' covariance and the noise for each target.

    Each pick is where the variance is largest. How far a run lowers the variance elsewhere does not
    depend on its outcome, so the next pick allows for it.
    """
    variances = np.array([covariance.diagonal() for covariance, _ in doubts])
    factors = np.zeros((len(doubts), size, variances.shape[1]))  # Pivoted Cholesky factors
    chosen: list[int] = []
    for step in range(size):
        total = variances.sum(axis=0)
        total[chosen] = -1
        chosen.append(pick := int(total.argmax()))
        for (covariance, noise), left, factor in zip(doubts, variances, factors, strict=True):
            shared = covariance[pick] - factor[:step, pick] @ factor[:step]
            # Without noise, rounding could make a run explain more variance than is left.
            most = np.sqrt(left)
            factor[step] = (shared / np.sqrt(left[pick] + noise[pick])).clip(-most, most)
            left[:] = (left - factor[step] ** 2).clip(min=0)
    return np.array(chosen)

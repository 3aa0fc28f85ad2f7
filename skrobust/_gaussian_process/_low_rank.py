"""The posterior of a Gaussian process that is carried by its values at a few centres."""

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpstrf, dtrtri
from sklearn.utils import gen_batches

from skrobust._gaussian_process._kernel import Kernel
from skrobust._preprocessing._folds import BATCH_SIZE, sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import inverse_root, leave_one_out, squared_norms
from skrobust._utils._typing import Array

# What the centres miss of the process acts as noise, but nearby rows share much of it.
MISSED_SHARE = 0.25
KEPT_CELLS = 2**24  # So much of the design, 128 MB, is kept for the second pass over the rows.


def times_lower(lower: Array, matrix: Array) -> Array:
    """Return `matrix @ lower.T`, in half the time."""
    return dtrmm(1, lower, matrix.T, lower=True).T


class LowRankFit:
    """Bayesian linear regression of warped rows on the kernel at up to `max_centers` of them."""

    def __init__(
        self, kernel: Kernel, rows: Rows, max_centers: int, rng: np.random.Generator
    ) -> None:
        self.kernel = kernel
        self._choose_centers(rows.X[sample_index(len(rows.y), max_centers, rng)])
        batches = list(gen_batches(len(rows.y), BATCH_SIZE // 2))
        precision = np.empty(len(rows.y))
        gram, moment = np.zeros(self.whitener.shape), np.zeros(len(self.centers))
        kept = {}
        for batch in batches:
            design, missed = self._carried(rows.X[batch])
            if batch.stop * len(self.centers) <= KEPT_CELLS:
                kept[batch.start] = design
            precision[batch] = 1 / (kernel.noise / rows.weights[batch] + MISSED_SHARE * missed)
            moment += (precision[batch] * rows.y[batch]) @ design
            weighted = design * np.sqrt(precision[batch, None])
            gram += weighted.T @ weighted
        root = inverse_root(gram, 1)
        coef = root @ moment
        self.dual_coef = coef @ dtrmm(1, root, self.whitener, lower=True)

        self.held_out_residuals, self.degrees_of_freedom = np.empty(len(rows.y)), 0.0
        for batch in batches:
            is_kept = batch.start in kept
            design = kept.pop(batch.start) if is_kept else self._carried(rows.X[batch])[0]
            # Merging the root and the whitener would round otherwise, and spoil a leverage near 1.
            features = times_lower(root, design)
            leverage = squared_norms(features) * precision[batch]
            self.degrees_of_freedom += leverage.sum()
            residuals = rows.y[batch] - features @ coef
            self.held_out_residuals[batch] = leave_one_out(residuals, leverage)

    def _carried(self, points: Array) -> tuple[Array, Array]:
        """Return functions whose coefficients are white noise a priori, and the variance left."""
        design = times_lower(self.whitener, self.kernel.covariance(points, self.centers))
        return design, (self.kernel.variance - squared_norms(design)).clip(min=0)

    def _choose_centers(self, candidates: Array) -> None:
        """Add centres until what they miss of the process is small beside the noise."""
        variance = self.kernel.variance
        tolerance = min(0.01 * self.kernel.noise, 0.001 * variance)
        covariance = self.kernel.covariance(candidates, candidates)
        lower, pivots, rank, _ = dpstrf(covariance.T, tol=tolerance, lower=True, overwrite_a=True)
        self.centers = candidates[pivots[:rank] - 1]
        self.whitener = dtrtri(np.tril(lower[:rank, :rank]), lower=True)[0]

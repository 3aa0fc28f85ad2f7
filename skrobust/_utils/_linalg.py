"""Linear algebra of Gaussian posteriors."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from skrobust._utils._typing import Array

FLEXIBILITY_PRICE = 0.35


def cholesky(matrix: Array, diagonal: Array | float) -> Array:
    """Return the lower Cholesky factor of a Gram `matrix` plus a positive `diagonal`.

    Where rounding has left the sum indefinite, the diagonal grows until it is not.
    """
    for jitter in (0, 1e-12, 1e-9, 1e-6, 1e-5, 1e-4, 1e-2):
        total = matrix.copy()
        total.flat[:: len(total) + 1] += diagonal + jitter * matrix.diagonal()
        lower, failed = dpotrf(total.T, lower=True, overwrite_a=True)
        if not failed:
            return lower
    raise np.linalg.LinAlgError("The matrix is not positive definite.")


def inverse_root(matrix: Array, diagonal: Array | float) -> Array:
    """Return the lower triangular R for which `R.T @ R` inverts `matrix` plus `diagonal`."""
    return dtrtri(cholesky(matrix, diagonal), lower=True, overwrite_c=True)[0]


def squared_norms(matrix: Array) -> Array:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def leave_one_out(residuals: Array, leverage: Array) -> Array:
    """Return the residuals that a penalised least-squares fit would have without each row."""
    # A fit that interpolates has leverages near 1. Any floor above rounding would flatter it.
    return residuals / (1 - leverage).clip(min=100 * np.finfo(leverage.dtype).eps)


def allow_for_tuning(residuals: Array, n_tuned: float, degrees_of_freedom: float = 0) -> Array:
    """Enlarge leave-one-out residuals for `n_tuned` values that were chosen on all the rows.

    Tuning flatters a fit the more, the more `degrees_of_freedom` it had to work with.
    """
    return residuals * (1 + (n_tuned + FLEXIBILITY_PRICE * degrees_of_freedom) / len(residuals))

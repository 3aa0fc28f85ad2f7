"""The statistics that several frozen evaluators use."""

import numpy as np
from scipy.special import betaln

from skrobust._utils._typing import Array


def compute_student_log_density(values: Array, degrees_of_freedom: Array | float) -> Array:
    """Return the log density of Student's t at `values`."""
    log_peak = -betaln(0.5, degrees_of_freedom / 2) - np.log(degrees_of_freedom) / 2
    return log_peak - (degrees_of_freedom + 1) / 2 * np.log1p(values**2 / degrees_of_freedom)


def compute_squared_norms(matrix: Array) -> Array:
    """Return the squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def split_batches(rows: Array, batch_size: int = 256) -> list[Array]:
    """Return consecutive slices of `rows`, which bound the memory of a row-wise function."""
    return [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]

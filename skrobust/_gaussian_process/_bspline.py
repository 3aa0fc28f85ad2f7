"""B-splines with evenly spaced knots on the unit interval, and sums of their tensor products."""

import numpy as np
from scipy.interpolate import BSpline, NdBSpline

from skrobust._utils._typing import Array


def _knots_and_degree(size: int) -> tuple[Array, int]:
    """Describe a basis of `size` functions: cubic, unless there are too few for that."""
    degree = min(3, size - 1)
    return np.arange(-degree, size + 1) / (size - degree), degree


def unit_spline(coefficients: Array) -> BSpline:
    """Return the spline that has `coefficients` along their first axis."""
    knots, degree = _knots_and_degree(len(coefficients))
    return BSpline.construct_fast(knots, np.ascontiguousarray(coefficients), degree)


def bspline_basis(x: Array, size: int) -> Array:
    """Return the values of `size` basis functions at `x`, along a new last axis."""
    return unit_spline(np.eye(size))(x)


class TensorSum:
    """A sum of tensor-product splines, each on a few of the columns."""

    def __init__(self, columns: list[list[int]], coefficients: list[Array]) -> None:
        self.columns = columns
        self.coefficients = coefficients

    def evaluate(self, X: Array) -> Array:
        """Return the sum at each row of `X`."""
        values = np.zeros(len(X))
        for columns, coefficients in zip(self.columns, self.coefficients, strict=True):
            values += _tensor_spline(coefficients)(X[:, columns])
        return values

    def differentiate(self, X: Array) -> Array:
        """Return the gradient of the sum at each row of `X`."""
        gradient = np.zeros(X.shape)
        for columns, coefficients in zip(self.columns, self.coefficients, strict=True):
            spline = _tensor_spline(coefficients)
            for column, orders in zip(columns, np.eye(len(columns), dtype=int), strict=True):
                gradient[:, column] += spline(X[:, columns], nu=orders)
        return gradient


def _tensor_spline(coefficients: Array) -> NdBSpline:
    knots, degrees = zip(*map(_knots_and_degree, coefficients.shape), strict=True)
    # The copy is writable, which the compiled evaluation needs of a memory-mapped model.
    return NdBSpline(knots, np.array(coefficients), degrees)

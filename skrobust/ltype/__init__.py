"""The ℓ-type estimator, its contamination model and its tournament."""

from skrobust.ltype._estimator import LTypeRegressor

__all__ = ["LTypeRegressor"]

"""Self-tuning smoothers, which give the adversarial estimator its surrogate outputs."""

from skrobust._utils._losses import LOSSES
from skrobust.smoothers._auto import AutoSmoother
from skrobust.smoothers._gaussian_process import GaussianProcessSmoother
from skrobust.smoothers._linear import LinearSmoother
from skrobust.smoothers._local_polynomial import LocalPolynomialSmoother
from skrobust.smoothers._net import NetSmoother
from skrobust.smoothers._spline import SplineSmoother
from skrobust.smoothers._wavelet import WaveletSmoother

__all__ = [
    "LOSSES",
    "AutoSmoother",
    "GaussianProcessSmoother",
    "LinearSmoother",
    "LocalPolynomialSmoother",
    "NetSmoother",
    "SplineSmoother",
    "WaveletSmoother",
]

"""Neural regressors for dirty tables and for small worst-case error."""

from skrobust._neural_network._constraints import NetworkClass
from skrobust.adversarial import AdversarialPreprocessedRegressor
from skrobust.ltype import LTypeRegressor

# isort: split
from skrobust import _serialization  # noqa: F401  (Last, as it registers format 1's modules.)

__all__ = ["AdversarialPreprocessedRegressor", "LTypeRegressor", "NetworkClass"]
__version__ = "0.4.0"

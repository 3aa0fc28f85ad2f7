"""The schemas of the smoothers' parts, and of the adversarial estimator's uncertainty."""

from skrobust._gaussian_process._bspline import TensorSum
from skrobust._gaussian_process._design import Design
from skrobust._gaussian_process._kernel import Kernel
from skrobust._serialization._codec import Schema, list_fields
from skrobust._serialization._saved_band import SavedBand
from skrobust.adversarial._inputs import Axis, InputSpace
from skrobust.adversarial._surrogate import UnitCube
from skrobust.adversarial._uncertainty import Uncertainty
from skrobust.smoothers._band import Band
from skrobust.smoothers._local_polynomial import LocalFit
from skrobust.smoothers._numerics._scaling import CubeScaler
from skrobust.smoothers._numerics._small_net import SmallNet
from skrobust.smoothers._posterior import Posterior, Scales

_BAND_FIELDS = list_fields("scales design centers dual_coef degrees_of_freedom")
SCHEMAS = [
    Schema(
        "CubeScaler", CubeScaler, list_fields("columns low high center strength margin start span")
    ),
    Schema("TensorSum", TensorSum, list_fields("columns coefficients")),
    Schema("SmallNet", SmallNet, list_fields("sizes activations coef")),
    Schema(
        "LocalFit",
        LocalFit,
        list_fields("columns degree sites weights means n_neighbors slope_penalty"),
    ),
    Schema("Kernel", Kernel, list_fields("log_shape log_slopes noise_floor")),
    Schema("Design", Design, list_fields("kernel sites noises")),
    Schema("Scales", Scales, list_fields("scaler link centre scale")),
    Schema("Posterior", Posterior, list_fields("scales columns design factor")),
    Schema("Band", Band, _BAND_FIELDS),
    Schema("Band", SavedBand, _BAND_FIELDS),
    Schema("UnitCube", UnitCube, list_fields("low high span")),
    Schema(
        "Uncertainty",
        Uncertainty,
        list_fields("standardize cube posterior band refusal constant_error"),
    ),
    Schema("Axis", Axis, list_fields("name dtype low high knee choices is_category")),
    Schema("InputSpace", InputSpace, list_fields("axes library parsed")),
]

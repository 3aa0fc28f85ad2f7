"""The schemas of the contamination model and its calibration."""

from skrobust._contamination._calibration import ConformalCalibrator
from skrobust._contamination._location import LocationModel
from skrobust._contamination._mixture import ContaminationMixture, Copy
from skrobust._contamination._point_masses import PointMass
from skrobust._contamination._posterior import ContaminationModel
from skrobust._contamination._ramps import RampModel
from skrobust._contamination._training_data import ExposureScaler
from skrobust._gaussian_process._fourier_features import RandomFourierFeatures
from skrobust._gaussian_process._line import Line
from skrobust._gaussian_process._ridge_posterior import RidgePosterior
from skrobust._preprocessing._target_transformer import BoundedTransformer
from skrobust._serialization._codec import Schema, list_fields
from skrobust._utils._student import TwoPieceStudent

SCHEMAS = [
    Schema(
        "ConformalCalibrator",
        ConformalCalibrator,
        list_fields(
            "target exposure_scaler location_model model usual_variance "
            "roughness_factor levels row_count scale_factor std_factor ends"
        ),
    ),
    Schema(
        "ExposureScaler",
        ExposureScaler,
        list_fields("center gain default_weight is_given steps"),
        build=ExposureScaler,
    ),
    Schema(
        "LocationModel",
        LocationModel,
        list_fields("scaler transformer unit posterior limits mean_weight mean_offset"),
    ),
    Schema("RidgePosterior", RidgePosterior, list_fields("basis coef packed_root")),
    Schema("FourierBasis", RandomFourierFeatures, list_fields("frequencies amplitudes line")),
    Schema("LineBasis", Line, list_fields("gain intercept_gain limit")),
    Schema("ContaminationModel", ContaminationModel, list_fields("mixture point_masses threshold")),
    Schema("PointMass", PointMass, list_fields("value gate error_log_odds share")),
    Schema(
        "ContaminationMixture",
        ContaminationMixture,
        list_fields(
            "transformer zero location_coef scale_model shape weights copies gross_center "
            "gross_scale marginal "
            "swap_error_proba gross_shape min_scale rounding_scale high_leverage_z"
        ),
    ),
    Schema("Copy", Copy, list_fields("shift factor extra_scale is_fitted error_proba gate")),
    Schema("RampModel", RampModel, list_fields("coef terms penalty")),
    Schema("TwoPieceStudent", TwoPieceStudent, list_fields("degrees_of_freedom skew")),
    Schema("BoundedTransformer", BoundedTransformer, list_fields("low high")),
]

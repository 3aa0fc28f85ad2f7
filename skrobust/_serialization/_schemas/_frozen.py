"""The schemas of the frozen evaluators. The records inside them load into frozen classes too."""

from skrobust._serialization._codec import Codec, Schema, list_fields
from skrobust._serialization._frozen._format_1._adversarial_calibrator import (
    Format1AdversarialCalibrator,
)
from skrobust._serialization._frozen._format_1._calibrator import Format1Calibrator
from skrobust._serialization._frozen._format_1._intervals import Format1Intervals
from skrobust._serialization._frozen._format_1._training_rows import TrainingRows
from skrobust._serialization._frozen._format_1._uncertainty import Format1Uncertainty
from skrobust._serialization._frozen._format_3._calibrator import Format3Calibrator
from skrobust._serialization._frozen._format_3._mixture import (
    ContaminationMixture,
    PointMasses,
    ScaleModel,
)
from skrobust._serialization._frozen._format_3._predictive_variance import (
    FourierBasis,
    LinearBasis,
    PredictiveVariance,
)
from skrobust._serialization._frozen._scaling import FeatureScaler, TargetScaler, TargetTransformer

_INTERVAL_FIELDS = list_fields(
    "weights",
    standardize="scaler",
    smooth="is_smooth",
    target="target_scaler",
    spread="scale_network",
    errors="residuals",
)
NESTED_CODEC = Codec(
    [
        Schema(
            "Standardize",
            FeatureScaler,
            list_fields(
                "gain span limits",
                centre="center",
                flagged="indicator_columns",
                reach="max_magnitudes",
                knees="linear_widths",
            ),
        ),
        Schema("TargetScale", TargetScaler, list_fields("scale", centre="center")),
        Schema("Link", TargetTransformer, list_fields(knee="linear_width")),
        Schema(
            "Law",
            ContaminationMixture,
            list_fields(
                "mode",
                link="transformer",
                atoms="point_masses",
                line="location_coef",
                sizes="scale_model",
                sides="side_scales",
                degrees="degrees_of_freedom",
                shares="mixture_weights",
                span="gross_error_log_range",
                reach="min_gross_error",
                shift="offset",
                slips="scale_error_factors",
                marginal="marginal_density",
                codes="sentinel_values",
                ambiguous="ambiguous_range",
            ),
        ),
        Schema(
            "Atoms",
            PointMasses,
            list_fields("values zero", outcomes="inlier_values", step="lattice_step"),
        ),
        Schema("Sizes", ScaleModel, list_fields("ramps boxes coef")),
        Schema(
            "Doubt",
            PredictiveVariance,
            list_fields("basis", standardize="scaler", root="packed_root"),
        ),
        Schema(
            "Waves", FourierBasis, list_fields("frequencies amplitudes", line="linear_amplitudes")
        ),
        Schema("Line", LinearBasis, list_fields("gain")),
        Schema("Format1Intervals", Format1Intervals, _INTERVAL_FIELDS),
        Schema(
            "Format1TrainingRows",
            TrainingRows,
            list_fields("scaler features y weights smoother domain_start domain_span seed"),
        ),
    ]
)
SCHEMAS = [
    Schema(
        "NoiseModel",
        Format3Calibrator,
        list_fields(
            "ends",
            standardize="scaler",
            target="target_scaler",
            law="mixture",
            doubt="predictive_variance",
            usual_doubt="typical_std_inflation",
            errors="residual_quantiles",
            n_rows="effective_row_count",
            end_odds="end_logit_coef",
        ),
        nested_codec=NESTED_CODEC,
    ),
    Schema(
        "NoiseModel1",
        Format1Calibrator,
        _INTERVAL_FIELDS | list_fields("contamination"),
        nested_codec=NESTED_CODEC,
    ),
    Schema(
        "Format1AdversarialCalibrator",
        Format1AdversarialCalibrator,
        list_fields("rows is_smooth prediction oof_prediction calibration"),
        nested_codec=NESTED_CODEC,
    ),
    Schema(
        "Format1Uncertainty",
        Format1Uncertainty,
        list_fields("rows is_mean"),
        nested_codec=NESTED_CODEC,
    ),
]

"""The schemas of the encoder, the scalers and the target transform."""

from functools import partial
from typing import Any

from torch import Tensor

from skrobust._preprocessing._encoding import TableEncoder
from skrobust._preprocessing._levels import Levels
from skrobust._preprocessing._numbers import NumberFormat
from skrobust._preprocessing._scaling import FeatureScaler, TargetScale
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._preprocessing._times import Dates, Durations
from skrobust._serialization._codec import Schema, list_fields

# Formats 1 to 3 saved no `stray_fraction`. This one accepts every column that they trained on.
_FORMAT_3_STRAY_FRACTION = 0.5


def _convert_tensor(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value


SCHEMAS = [
    Schema("TableEncoder", TableEncoder, list_fields("parsers levels cycles tables")),
    Schema("Levels", Levels, list_fields("words is_complete number_format"), build=Levels),
    Schema(
        "NumberFormat",
        NumberFormat,
        list_fields("unit locale ambiguous_marks stray_fraction"),
        build=partial(NumberFormat, ambiguous_marks="", stray_fraction=_FORMAT_3_STRAY_FRACTION),
    ),
    Schema(
        "Dates",
        Dates,
        list_fields("pattern zone stray_fraction"),
        build=partial(Dates, stray_fraction=_FORMAT_3_STRAY_FRACTION),
    ),
    Schema("Durations", Durations, list_fields()),
    Schema(
        "Standardize",
        FeatureScaler,
        list_fields("centre gain span flagged reach knees limits"),
        build=FeatureScaler,
        convert=_convert_tensor,
    ),
    Schema("TargetScale", TargetScale, list_fields("centre scale")),
    Schema("Link", TargetTransformer, list_fields(knee="linear_width")),
]

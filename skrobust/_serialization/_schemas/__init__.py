"""The schema of every private class that a saved model holds."""

from skrobust._serialization._codec import Codec
from skrobust._serialization._schemas import _contamination, _frozen, _preprocessing, _smoothers

CODEC = Codec(
    [*_preprocessing.SCHEMAS, *_smoothers.SCHEMAS, *_contamination.SCHEMAS, *_frozen.SCHEMAS]
)

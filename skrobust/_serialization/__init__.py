"""The saved format: explicit schemas, migrations, and frozen evaluators for earlier formats."""

from skrobust._serialization._estimators import dump_estimator, load_estimator
from skrobust._serialization._format_1._names import register_names

register_names()

__all__ = ["dump_estimator", "load_estimator"]

"""The private modules by which the files of format 1 name classes and functions."""

import sys
from types import ModuleType
from typing import Any

from skrobust import (
    AdversarialPreprocessedRegressor,
    LTypeRegressor,
    NetworkClass,
    metrics,
    smoothers,
)

# The private classes, by their module. Only the attributes of their instances are read.
PRIVATE_CLASS_NAMES = {
    "adversarial._evidence": "Evidence",
    "adversarial._surrogate": "UnitCube",
    "ltype._contamination": "ContaminationModel",
    "ltype._mixture": "Mixture",
    "nets._encoding": "TableEncoder",
    "nets._scaling": "TargetScale",
    "smoothers._bspline": "TensorSum",
    "smoothers._kernel": "Kernel",
    "smoothers._local_polynomial": "LocalFit",
    "smoothers._scaling": "CubeScaler",
    "smoothers._small_net": "SmallNet",
    "uncertainty._conformal": "Calibration",
    "uncertainty._spread": "Spread",
}
_PUBLIC_OBJECTS: dict[str, Any] = {
    "adversarial._estimator.AdversarialPreprocessedRegressor": AdversarialPreprocessedRegressor,
    "ltype._estimator.LTypeRegressor": LTypeRegressor,
    "metrics._adversarial.adversarial_risk": metrics.adversarial_risk,
    "metrics._scorers.RiskScorer": metrics.RiskScorer,
    # A scorer no longer calls the function that it was saved with.
    "metrics._scorers._ell_risk_of": metrics.ell_risk,
    "metrics._scorers._sup_risk_of": metrics.sup_risk,
    "nets._constraints.NetworkClass": NetworkClass,
    "smoothers._auto.AutoSmoother": smoothers.AutoSmoother,
    "smoothers._gaussian_process.GaussianProcessSmoother": smoothers.GaussianProcessSmoother,
    "smoothers._linear.LinearSmoother": smoothers.LinearSmoother,
    "smoothers._local_polynomial.LocalPolynomialSmoother": smoothers.LocalPolynomialSmoother,
    "smoothers._net.NetSmoother": smoothers.NetSmoother,
    "smoothers._spline.SplineSmoother": smoothers.SplineSmoother,
    "smoothers._wavelet.WaveletSmoother": smoothers.WaveletSmoother,
}


def register_names() -> None:
    """Make each name that format 1 used importable, where the package no longer has it."""
    placeholders = {
        f"{module}.{name}": type(name, (), {"__module__": f"skrobust.{module}"})
        for module, name in PRIVATE_CLASS_NAMES.items()
    }
    for path, item in (placeholders | _PUBLIC_OBJECTS).items():
        package, module, name = path.split(".")
        for module_name in f"skrobust.{package}", f"skrobust.{package}.{module}":
            sys.modules.setdefault(module_name, ModuleType(module_name))
        vars(sys.modules[module_name]).setdefault(name, item)

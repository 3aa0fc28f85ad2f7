"""Risks, scorers and model selection for dirty rows and for worst-case error."""

from skrobust.metrics._adversarial import adversarial_risk
from skrobust.metrics._ell import EllSelection, ell_risk, ell_statistic, select_by_ell_test
from skrobust.metrics._scorers import (
    RiskScorer,
    make_adversarial_scorer,
    make_ell_scorer,
    make_sup_scorer,
)
from skrobust.metrics._sigma import estimate_sigma
from skrobust.metrics._sup import sup_risk

__all__ = [
    "EllSelection",
    "RiskScorer",
    "adversarial_risk",
    "ell_risk",
    "ell_statistic",
    "estimate_sigma",
    "make_adversarial_scorer",
    "make_ell_scorer",
    "make_sup_scorer",
    "select_by_ell_test",
    "sup_risk",
]

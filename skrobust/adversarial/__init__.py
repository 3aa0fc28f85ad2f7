"""The preprocessed adversarial estimator, its surrogate output and its objective."""

from skrobust.adversarial._estimator import AdversarialPreprocessedRegressor

__all__ = ["AdversarialPreprocessedRegressor"]

"""Gaussian processes, for arrays on the unit cube."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from benchmarks._measure import Factory, Models
from benchmarks.rivals._adapter import Adapter, deviation, on_scaled_target
from skrobust._utils._typing import Array


class _Noisy(Adapter):
    """A Matérn 5/2 process, with each feature's length set by marginal likelihood."""

    def fit(self, X: Array, y: Array) -> Self:
        matern = kernels.Matern([0.3 * X.shape[1] ** 0.5] * X.shape[1], nu=2.5)
        kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel(0.01, (1e-8, 10))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model_ = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
        return self


def gaussian_process(seed: int) -> Any:
    return on_scaled_target(make_pipeline(RobustScaler(), _Noisy(seed)))


class RelevancePursuit(Adapter):
    """BoTorch's robust process, which gives a noise of its own to each row that needs one."""

    def __init__(self, seed: int = 0, clip: float = np.inf) -> None:
        self.seed, self.clip = seed, clip

    def fit(self, X: Array, y: Array) -> Self:
        from botorch.fit import fit_gpytorch_mll
        from botorch.models.robust_relevance_pursuit_model import RobustRelevancePursuitSingleTaskGP
        from gpytorch.mlls import ExactMarginalLogLikelihood

        # Its priors expect targets of unit size, and its own scaling would follow the wrong ones.
        self.centre_, self.scale_ = np.median(y), deviation(y)
        scaled = ((y - self.centre_) / self.scale_).clip(-self.clip, self.clip)
        torch.manual_seed(self.seed)
        with warnings.catch_warnings(action="ignore"):
            model = RobustRelevancePursuitSingleTaskGP(
                torch.tensor(X), torch.tensor(scaled[:, None]), outcome_transform=None
            )
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        self.model_ = model
        return self

    def predict(self, X: Array) -> Array:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            means = [self.model_.posterior(part).mean for part in torch.tensor(X).split(250)]
        return self.centre_ + self.scale_ * torch.cat(means).numpy().ravel()


class Kriging(Adapter):
    """SMT's kriging, the usual surrogate of a simulator."""

    def __init__(self, seed: int = 0, kernel: str = "squar_exp") -> None:
        self.seed, self.kernel = seed, kernel

    def fit(self, X: Array, y: Array) -> Self:
        from smt.surrogate_models import KRG

        self.model_ = KRG(corr=self.kernel, print_global=False, hyper_opt="Cobyla", seed=self.seed)
        self.model_.set_training_values(X, y)
        self.model_.train()
        return self

    def predict(self, X: Array, return_std: bool = False) -> Any:
        parts = np.array_split(X, 1 + len(X) // 1000)
        mean = np.concatenate([self.model_.predict_values(part)[:, 0] for part in parts])
        if not return_std:
            return mean
        variances = np.concatenate([self.model_.predict_variances(part)[:, 0] for part in parts])
        return mean, np.sqrt(variances.clip(min=0))


class Interpolating(Adapter):
    """scikit-learn's process for noise-free data, with a Gaussian kernel."""

    def fit(self, X: Array, y: Array) -> Self:
        shape = kernels.RBF([0.3 * X.shape[1] ** 0.5] * X.shape[1], (1e-2, 1e3))
        kernel = kernels.ConstantKernel(1, (1e-3, 1e7)) * shape
        kernel += kernels.WhiteKernel(1e-4, (1e-10, 1))
        self.model_ = GaussianProcessRegressor(
            kernel, normalize_y=True, n_restarts_optimizer=1, random_state=self.seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model_.fit(X, y)
        return self

    def predict(self, X: Array, return_std: bool = False) -> Any:
        return self.model_.predict(X, return_std=return_std)

    def covariance(self, X: Array) -> Array:
        return self.model_.predict(X, return_cov=True)[1]


class OnLogs(Adapter):
    """Fits a process to the logarithm of the output, if every output is positive."""

    def __init__(self, factory: Factory, seed: int = 0) -> None:
        self.factory, self.seed = factory, seed

    def fit(self, X: Array, y: Array) -> Self:
        self.positive_ = bool(y.min() > 0)
        self.model_ = self.factory(self.seed).fit(X, np.log(y) if self.positive_ else y)
        return self

    def predict(self, X: Array, return_std: bool = False) -> Any:
        mean, std = self.model_.predict(X, return_std=True)
        if self.positive_:
            mean, std = np.exp(mean), np.exp(mean) * std
        return (mean, std) if return_std else mean

    def covariance(self, X: Array) -> Array:
        slopes = self.predict(X) if self.positive_ else np.ones(len(X))
        return np.outer(slopes, slopes) * self.model_.covariance(X)


SURROGATES: Models = {
    "SMT kriging": Kriging,
    "SMT kriging, Matérn kernel": partial(Kriging, kernel="matern52"),
    "SMT kriging, log output": partial(OnLogs, Kriging),
    "Gaussian process": Interpolating,
    "Gaussian process, log output": partial(OnLogs, Interpolating),
}

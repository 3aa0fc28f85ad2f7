"""The models in this directory, and the script that saves them: ``python -m tests.saved.cases``.

Run it once with each new format. It never replaces a file, as those of a format that has been
released stand for what users hold. Names of cases as arguments save only those.
"""

import pickle
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io
import torch
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import SplineTransformer

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor, NetworkClass, smoothers
from skrobust.metrics import make_adversarial_scorer, make_ell_scorer, make_sup_scorer
from tests.data import base_data

SAVED_DIRECTORY = Path(__file__).parent
SMALL = {"depth": 2, "width": 8, "max_epochs": 6, "random_state": 0}
ltype = partial(LTypeRegressor, **SMALL)
adversarial = partial(AdversarialPreprocessedRegressor, **SMALL)
LIMITS = NetworkClass(max_output=1.5, max_weight=1, max_nonzero=60)


def plain():
    return base_data(120)


def line():
    X, y = plain()
    return X, 2 * X[:, 0] + 0.01 * np.sin(50 * y) + 30 * (np.arange(120) < 5)


def long_tail():
    X, y = plain()
    X[:, 0] = np.exp(5 * X[:, 0] ** 3)
    return X, X[:, 0] + y


def uneven_noise():
    """Wrong targets, and noise that grows along a feature."""
    X, y = base_data(400, noise=0)
    y = np.maximum(y + 0.05 * np.exp(2 * X[:, 1]) * np.random.default_rng(1).normal(size=400), -0.7)
    y[:20], y[20:60] = -99, y[60:100]
    return X, y


def heteroscedastic():
    """Noise that grows along a feature, for which format 1 trains a scale network on first use."""
    X, y = base_data(400, noise=0)
    return X, y + 0.02 * np.exp(3 * X[:, 1]) * np.random.default_rng(1).normal(size=400)


def many_zeros():
    X, y = base_data(300)
    return X, np.where(np.arange(300) < 12, 99, np.maximum(y, 0) * (np.arange(300) % 5 > 0))


def shifted():
    X, y = base_data(200)
    return X, y + 0.5 * (np.arange(200) < 40)


def ambiguous():
    """Short runs of rows that have the target of another place."""
    rng = np.random.default_rng(0)
    x, run = np.linspace(-2, 2, 1200), np.arange(1200) // 3
    y = np.where((rng.random(400) < 0.1)[run], rng.uniform(-2, 2, 400)[run], x)
    return x[:, None], y + rng.normal(0, 0.05, 1200)


def many_levels():
    X, y = plain()
    site = np.arange(120) % 30
    columns = {
        "x": X[:, 0],
        "site": [f"Site {k}" if k else None for k in site],
        "spelled": ["?", *map(str, X[1:, 1].round(2))],
        "kind": np.array(["a", "A", "1.0"])[site % 3],
        "code": pd.Categorical(site % 4),
    }
    return pd.DataFrame(columns), y + np.sin(site)


def costs():
    """A skewed target with a jump, for the log scale and the closed forms."""
    X, y = long_tail()
    return X, np.exp(y - X[:, 0]) * X[:, 0] ** 0.3 + 5 * (X[:, 1] > 0.5)


def offset_claims():
    """Large claims whose rate depends on a feature, and a few negative targets."""
    X, y = base_data(300)
    is_large = np.random.default_rng(1).random(300) < 0.4 * (X[:, 1] > 0)
    return X, np.exp(y) * np.where(is_large, 8, 1) - 50 * (np.arange(300) < 15)


def proportions():
    X, y = base_data(200, noise=0.3)
    return X, 1 / (1 + np.exp(-3 - 2 * y))


def search():
    scoring = {
        "ell": make_ell_scorer(sigma=0.1),
        "sup": make_sup_scorer(),
        "attack": make_adversarial_scorer(max_samples=5),
    }
    return GridSearchCV(ltype(), {"width": [4, 8]}, scoring=scoring, refit="ell", cv=2)


def module():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))


SMOOTHERS = {
    "spline": smoothers.SplineSmoother,
    "process": smoothers.GaussianProcessSmoother,
    "net": smoothers.NetSmoother,
    "wavelet": smoothers.WaveletSmoother,
    "local": smoothers.LocalPolynomialSmoother,
}
CASES = {
    "line": (ltype, line),
    "long-tail": (ltype, long_tail),
    "uneven-noise": (ltype, uneven_noise),
    "many-zeros": (ltype, many_zeros),
    "counts": (ltype, lambda: (plain()[0], np.exp(plain()[1]).round())),
    "shifted": (ltype, shifted),
    "ambiguous": (ltype, ambiguous),
    "relu": (partial(ltype, activation="relu", constraints=LIMITS), plain),
    "module": (lambda: ltype(module=module()), plain),
    "levels": (ltype, many_levels),
    "robust-line": (partial(ltype, depth=0), line),
    "costs": (partial(LTypeRegressor, max_epochs=2, random_state=0), costs),
    "offset-claims": (ltype, offset_claims),
    "proportions": (ltype, proportions),
    "search": (search, plain),
    "adversarial-long-tail": (adversarial, long_tail),
    "adversarial-uneven-noise": (adversarial, heteroscedastic),
    "adversarial-levels": (adversarial, many_levels),
    "adversarial-relu": (partial(adversarial, activation="relu", constraints=LIMITS), plain),
    "adversarial-quantile": (partial(adversarial, loss="quantile", quantile=0.8), plain),
    "adversarial-ridge": (partial(adversarial, preprocessor=Ridge()), plain),
    "adversarial-basis": (partial(adversarial, preprocessor=SplineTransformer()), plain),
    "adversarial-ltype": (partial(adversarial, preprocessor=ltype()), line),
    "adversarial-none": (partial(adversarial, preprocessor=None), plain),
    **{
        f"adversarial-{name}": (partial(adversarial, preprocessor=smoother()), plain)
        for name, smoother in SMOOTHERS.items()
    },
    "smoother": (partial(smoothers.AutoSmoother, random_state=0), long_tail),
    "smoother-linear": (partial(smoothers.AutoSmoother, candidates=["linear"]), plain),
}
ALSO_BY_JOBLIB_AND_SKOPS = ["uneven-noise", "adversarial-levels", "adversarial-relu", "search"]


def perturb_rows(X):
    """Rescale the rows of an array, a tenth of them far enough to reach every limit."""
    if not isinstance(X, np.ndarray):
        return X
    return X * np.where(np.arange(len(X)) % 10, 0.97, np.geomspace(1, 1e3, len(X)))[:, None]


def compute_outputs(model, X, y):
    """Return the predictions, flags and probabilities, which `<case>.npz` records."""
    X = perturb_rows(X)
    results = {"predict": model.predict(X)}
    if isinstance(model, GridSearchCV):
        results["scores"] = [model.scorer_["ell"](model, X, y)]
        model = model.best_estimator_
    if smoother := getattr(model, "preprocessor_", None):
        results["smoother"] = smoother.predict(np.eye(2, smoother.n_features_in_) / 2 + 0.2)
    if hasattr(model, "outliers_"):
        results["flags"], results["training_proba"] = model.outliers_, model.inlier_proba_
        results["proba"] = model.predict_inlier_proba(X, y + np.linspace(-1, 1, len(y)) ** 3)
    return results


UNCERTAINTY_METHODS = {
    "interval": lambda model, X: model.predict_interval(perturb_rows(X)),
    "interval_50": lambda model, X: model.predict_interval(X, 0.5),
    "std": lambda model, X: model.predict(perturb_rows(X), return_std=True)[1],
    "band": lambda model, X: model.predict_band(X),
}


def compute_uncertainty(model, X):
    """Return those of `UNCERTAINTY_METHODS` that `model` supports, for `<case>.uncertainty.npz`."""
    results = {}
    for name, method in UNCERTAINTY_METHODS.items():
        with suppress(AttributeError, TypeError, ValueError):
            results[name] = method(getattr(model, "best_estimator_", model), X)
    return results


if __name__ == "__main__":
    version = ltype().__getstate__()["_format_version"]
    (directory := SAVED_DIRECTORY / f"format-{version}").mkdir()
    for name in sys.argv[1:] or CASES:
        make, data = CASES[name]
        model = make().fit(*data())
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(model))
        if name in ALSO_BY_JOBLIB_AND_SKOPS:
            joblib.dump(model, directory / f"{name}.joblib", compress=3)
            skops.io.dump(model, directory / f"{name}.skops", compression=8)
        np.savez_compressed(directory / f"{name}.npz", **compute_outputs(model, *data()))
        if uncertainty := compute_uncertainty(model, data()[0]):
            np.savez_compressed(directory / f"{name}.uncertainty.npz", **uncertainty)

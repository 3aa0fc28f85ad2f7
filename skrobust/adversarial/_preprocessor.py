"""Turns the `preprocessor` parameter into a fitted regressor and its held-out predictions."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline

from skrobust._preprocessing._folds import assign_folds, sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array
from skrobust._utils._validation import get_parameters
from skrobust._utils._warnings import LIBRARY_DIRECTORIES
from skrobust.smoothers import AutoSmoother
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._linear import PENALTIES

MOST_HELD_OUT_ROWS = 20_000
_FEWEST_ROWS_TO_REFIT = 10  # Many regressors refuse fewer, and no interval rests on so few.


def make_smoother(preprocessor: Any, loss: str, quantile: float, seed: int) -> Any:
    """Return an unfitted, seeded regressor for the estimator's `preprocessor`."""
    if isinstance(preprocessor, str) and preprocessor == "auto":
        return AutoSmoother(loss=loss, quantile=quantile, random_state=seed)
    if not (hasattr(preprocessor, "predict") or hasattr(preprocessor, "transform")):
        raise ValueError(
            f"preprocessor must be 'auto', None, a regressor or a transformer: {preprocessor!r}."
        )
    smoother = clone(preprocessor)
    if not hasattr(smoother, "predict"):
        smoother = make_pipeline(smoother, RidgeCV(PENALTIES))
    params = smoother.get_params()
    unseeded = [k for k, value in params.items() if k.endswith("random_state") and value is None]
    smoother.set_params(**dict.fromkeys(unseeded, seed))
    is_frozen = isinstance(smoother, FrozenEstimator)
    _check_loss_matches(smoother.estimator if is_frozen else smoother, loss, quantile)
    return smoother


def _check_loss_matches(smoother: Any, loss: str, quantile: float) -> None:
    """Every loss is least where the net equals the smoother, so the smoother decides the fit."""
    params = {key.split("__")[-1]: value for key, value in smoother.get_params().items()}
    implied = "quantile" if "quantile" in params else "unknown"
    its_loss = str(params.get("loss", params.get("objective", implied)))
    its_level = params.get("quantile", params.get("alpha", 0.9)) if its_loss == "quantile" else None
    if its_level != (quantile if loss == "quantile" else None) and "quantile" in (loss, its_loss):
        wanted = f"loss={loss!r}" + (f" with quantile={quantile}" if loss == "quantile" else "")
        raise ValueError(
            f"The net follows its preprocessor, and {smoother!r} does not fit {wanted}. "
            "Give both the same loss and quantile, or use preprocessor='auto'."
        )
    is_robust = hasattr(smoother, "predict_inlier_proba")
    if loss != "squared" and not (its_loss.startswith(loss) or is_robust):
        warnings.warn(
            f"loss={loss!r} is only as robust as the preprocessor, and {smoother!r} is not fitted "
            "under it. Give both the same loss, or use preprocessor='auto'.",
            skip_file_prefixes=LIBRARY_DIRECTORIES,
        )


def fit_smoother(
    smoother: Any, rows: Rows, copies: Array | None, groups: Array | None, seed: int
) -> tuple[Any, Array]:
    """Return a fitted clone, and its held-out predictions: NaN for the rows that it distrusts.

    `copies` says how often each of the merged `rows` was given, if they came without weights.
    """
    if isinstance(smoother, BaseSmoother):
        copies = None
    fitted, places = _fit(smoother, rows, copies, groups)
    if hasattr(fitted, "oof_prediction_") and fitted is not smoother:
        distrusted = getattr(fitted, "outliers_", False)
        return fitted, np.where(distrusted, np.nan, fitted.oof_prediction_)[places]
    return fitted, cross_predict(smoother, rows, copies, groups, np.random.default_rng(seed))


def cross_predict(
    smoother: Any, rows: Rows, copies: Array | None, groups: Array | None, rng: np.random.Generator
) -> Array:
    """Predict each of a sample of the rows from the other folds. The other rows get NaN."""
    held_out = np.full(len(rows.y), np.nan)
    used = sample_index(len(rows.y), MOST_HELD_OUT_ROWS, rng)
    folds = assign_folds(len(used), rng, None if groups is None else groups[used])
    for held in np.unique(folds)[:, None] == folds:
        if len(rest := used[~held]) < _FEWEST_ROWS_TO_REFIT:
            held_out[used[held]] = rows.y[rest].mean()
            continue
        other = _fit(smoother, rows.take(rest), None if copies is None else copies[rest], None)[0]
        held_out[used[held]] = predict(other, rows.X[used[held]])
    return held_out


def predict(smoother: Any, X: Array) -> Array:
    """Return a fitted smoother's finite predictions. A frozen one may know the columns' names."""
    if isinstance(smoother, FrozenEstimator) and hasattr(smoother, "feature_names_in_"):
        X = pd.DataFrame(X, columns=smoother.feature_names_in_)
    values = np.ravel(smoother.predict(X))
    if not np.isfinite(values).all():
        raise ValueError("The preprocessor predicts NaN or infinity near the training rows.")
    return values


@config_context(enable_metadata_routing=False)
def _fit(
    smoother: Any, rows: Rows, copies: Array | None, groups: Array | None
) -> tuple[Any, Array]:
    """Return a fitted clone, and the place of each of `rows` among those that it was fitted on."""
    params = {}
    index = np.arange(len(rows.y))
    if copies is not None:  # Equal rows go in as they came, since not every smoother takes weights.
        index = index.repeat(copies)
    elif not isinstance(smoother, FrozenEstimator):
        params[_weight_keyword(smoother)] = rows.weights
    if groups is not None and "groups" in get_parameters(smoother.fit):
        params["groups"] = groups[index]
    fitted = clone(smoother).fit(rows.X[index], rows.y[index], **params)
    return fitted, index.searchsorted(np.arange(len(rows.y)))


def _weight_keyword(smoother: Any) -> str:
    """Return the argument of `fit` that takes the weights to the last step of `smoother`."""
    if isinstance(smoother, Pipeline):
        name, final = smoother.steps[-1]
        return f"{name}__{_weight_keyword(final)}"
    parameters = get_parameters(smoother.fit)
    if "sample_weight" in parameters:
        return "sample_weight"
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        raise ValueError(f"The preprocessor {type(smoother).__name__} does not take sample_weight.")
    # A search passes its arguments on.
    return (
        _weight_keyword(smoother.estimator) if hasattr(smoother, "estimator") else "sample_weight"
    )

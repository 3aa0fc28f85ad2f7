"""Bayesian linear regression on fixed features, with exact held-out predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from skrobust._preprocessing._folds import BATCH_SIZE
from skrobust._utils._linalg import inverse_root, squared_norms
from skrobust._utils._typing import Array


class RidgeFit(NamedTuple):
    """The posterior of coefficients whose prior is white noise, under noise of variance 1."""

    coef: Array
    root: Array  # Of the posterior covariance
    held_out: Array  # Each row's prediction from the others
    doubt: Array  # Its error's deviation, over that of the noise


def fit_ridge(
    expand: Callable[[Array], Array], inputs: Array, y: Array, weights: Array, folds: Array | None
) -> RidgeFit:
    """Regress `y` on ``expand(inputs)``. Hold out one row at a time, or else the given `folds`."""
    parts = (
        [np.arange(len(y))]
        if folds is None
        else [np.flatnonzero(folds == k) for k in np.unique(folds)]
    )
    batches = [[part[batch] for batch in gen_batches(len(part), BATCH_SIZE)] for part in parts]
    grams, moments = [], []
    for part in batches:
        gram = moment = np.zeros(())
        for rows in part:
            roots = np.sqrt(weights[rows])
            design = expand(inputs[rows]) * roots[:, None]
            gram, moment = gram + design.T @ design, moment + (roots * y[rows]) @ design
        grams.append(gram)
        moments.append(moment)
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)
    coef, root = whole = _posterior(gram, moment)

    held_out, variances = np.empty((2, len(y)))
    for part, its_gram, its_moment in zip(batches, grams, moments, strict=True):
        its_coef, its_root = (
            whole if folds is None else _posterior(gram - its_gram, moment - its_moment)
        )
        for rows in part:
            design = expand(inputs[rows])
            held_out[rows], variances[rows] = design @ its_coef, squared_norms(design @ its_root.T)
    if folds is None:
        slack = (1 - weights * variances).clip(min=1e-9)
        held_out, variances = y - (y - held_out) / slack, variances / slack
    return RidgeFit(coef, root, held_out, np.sqrt(1 + variances))


def _posterior(gram: Array, moment: Array) -> tuple[Array, Array]:
    root = inverse_root(gram, 1)
    return root @ moment @ root, root

"""The rivals, each as a function from a seed to an unfitted regressor.

A rival's package is imported only when it is needed. The settings were chosen on tables that
skrobust was tuned on, and never on the held-out ones.
"""

from functools import partial

from benchmarks._measure import Models
from benchmarks.rivals.classic import huber, ridge, svr
from benchmarks.rivals.nets import bagged_realmlp, tabm
from benchmarks.rivals.trees import catboost, catboost_mae, extra_trees
from benchmarks.rivals.trimming import Trimmed

# Least squares is the one to beat on clean rows, and hopeless on the others.
CLEAN: Models = {
    "CatBoost": catboost,
    "CatBoost, absolute loss": catboost_mae,
    "extra trees": extra_trees,
    "SVR": svr,
    "ridge": ridge,
}
DIRTY: Models = {
    "CatBoost, trimmed": partial(Trimmed, catboost),
    "CatBoost, absolute loss": catboost_mae,
    "extra trees, trimmed": partial(Trimmed, extra_trees),
    "SVR": svr,
    "Huber's line": huber,
}
CLEAN_ON_GPU: Models = {"bagged RealMLP": bagged_realmlp, "TabM": tabm}
# With absolute loss and no trimming, these nets did worse on each of five tuning tables.
DIRTY_ON_GPU: Models = {
    "bagged RealMLP, trimmed": partial(Trimmed, bagged_realmlp),
    "bagged RealMLP, trimmed, absolute loss": partial(
        Trimmed, partial(bagged_realmlp, absolute=True)
    ),
    "TabM, trimmed": partial(Trimmed, tabm),
    "TabM, trimmed, absolute loss": partial(Trimmed, partial(tabm, absolute=True)),
}

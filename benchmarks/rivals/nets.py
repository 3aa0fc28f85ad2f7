"""RealMLP and TabM, from pytabkit. They take arrays and raw frames."""

import logging
from typing import Any

import torch
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks.rivals._adapter import Tidy, without_gaps


def _pipeline(kind: str, seed: int, absolute: bool, **params: Any) -> Pipeline:
    # pytabkit decorates functions with torch.jit.script, which torch 2.16 lacks. They run eagerly.
    if not hasattr(torch.jit, "script"):
        torch.jit.script = lambda function: function
    import pytabkit

    for package in ("lightning.pytorch", "pytorch_lightning"):  # They report on every fit.
        logging.getLogger(f"{package}.utilities.rank_zero").setLevel(logging.ERROR)
    params.setdefault("device", "cuda" if torch.cuda.is_available() else "cpu")
    if absolute:
        params |= {"train_metric_name": "mae", "val_metric_name": "mae"}
    model = getattr(pytabkit, kind)(n_threads=1, random_state=seed, **params)
    return make_pipeline(Tidy(), without_gaps(), model)


def realmlp(seed: int, absolute: bool = False, **params: Any) -> Pipeline:
    """Return one RealMLP with its tuned defaults."""
    return _pipeline("RealMLP_TD_Regressor", seed, absolute, **params)


def bagged_realmlp(seed: int, absolute: bool = False) -> Pipeline:
    """Return the mean of five RealMLPs, each stopped by the fold that it leaves out."""
    return realmlp(seed, absolute, n_cv=5)


def tabm(seed: int, absolute: bool = False) -> Pipeline:
    """Return TabM's ensemble of 32 nets, with piecewise-linear embeddings of the numbers."""
    return _pipeline("TabM_D_Regressor", seed, absolute, num_emb_type="pwl")

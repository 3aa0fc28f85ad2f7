"""Checks of parameters, whose errors name the parameter."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skrobust._utils._typing import Seed

# 4 is annotationlib.Format.STRING, under which `inspect.signature` evaluates no annotation.
_SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": 4} if sys.version_info >= (3, 14) else {}


def get_parameters(function: Callable) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of a user's `function`, whose annotations may use undefined names."""
    return inspect.signature(function, **_SIGNATURE_OPTIONS).parameters


def check_number(
    value: Any,
    name: str,
    kind: type,
    *,
    zero: bool = False,
    below: float = np.inf,
    allow: Collection[str | None] = (),
) -> None:
    """Require a positive number under `below`, or 0 if `zero`, or one of `allow`."""
    if (value is None or isinstance(value, str)) and value in allow:
        return
    is_number = isinstance(value, kind)
    if not (is_number and (value >= 0 if zero else value > 0) and value < below):
        noun = "an integer" if kind is Integral else "a number"
        choices = [f"{noun} in {'[' if zero else '('}0, {below})", *map(repr, allow)]
        raise ValueError(f"{name} must be {' or '.join(choices)}, got {value!r}.")


def check_share(value: Any, name: str) -> None:
    """Require a number from 0 to 1, both included."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number in [0, 1], got {value!r}.")


def check_option(value: Any, name: str, options: Collection) -> None:
    """Require one of `options`."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {list(options)}, got {value!r}.")


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a private generator. For None, scikit-learn would draw from numpy's global one."""
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(check_random_state(random_state).randint(2**31))

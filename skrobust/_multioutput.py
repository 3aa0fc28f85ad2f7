"""Several targets at once: one model of each, whose results are joined."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from numbers import Number
from typing import Any, TypeVar, cast

import numpy as np

from skrobust._neural_network._callbacks import tagged_copies
from skrobust._preprocessing._target import split_targets
from skrobust._utils._fit_tasks import FitTask

_Method = TypeVar("_Method", bound=Callable)
_ABOUT_X = ("n_features_in_", "feature_names_in_")
_side_by_side = partial(np.stack, axis=1)


def fit_targets(parent: Any, X: Any, y: Any, task: FitTask, **fit_params: Any) -> None:
    """Fit a model with the parameters of `parent` to each column of `y`, and hand them to it."""
    params, models = parent.get_params(deep=False), []
    for index, column in enumerate(split_targets(y)):
        callbacks = parent.callbacks and tagged_copies(parent.callbacks, f"target{index}")
        model = type(parent)(**params | {"callbacks": callbacks})
        unfitted = set(vars(model))
        try:
            with task.report_subtask("target", subtask_count=None) as target_task:
                model._fit_target(X, column, target_task, **fit_params)
        except ValueError as error:
            error.add_note(f"This happened in the fit of column {index} of y.")
            raise
        model.callbacks = parent.callbacks
        models.append(model)
    for name in (vars(models[0]).keys() - unfitted) | set(_ABOUT_X):
        vars(parent).pop(name, None)  # What an earlier fit of one target has left
    parent.estimators_ = models
    gather_attributes(parent)


def gather_attributes(parent: Any) -> None:
    """Give `parent` the public attributes of its `estimators_`: as arrays, or else as lists."""
    for name, first in vars(parent.estimators_[0]).items():
        if name in _ABOUT_X:
            setattr(parent, name, first)
        elif name.endswith("_") and not name.startswith("_"):
            values = [getattr(model, name) for model in parent.estimators_]
            numeric = all(isinstance(value, Number | np.ndarray) for value in values)
            if numeric and len({np.shape(value) for value in values}) == 1:
                setattr(parent, name, np.stack(values, axis=min(np.ndim(first), 1)))
            else:
                setattr(parent, name, values)


def per_target(join: Callable[[Sequence], Any] = _side_by_side) -> Callable[[_Method], _Method]:
    """Make a method of a model with several targets run for each, and `join` the results.

    An argument called `y` is split into its columns, and a tuple is joined item by item. By
    default, the targets lie along the second axis.
    """

    def decorate(method: _Method) -> _Method:
        signature = inspect.signature(method)

        @wraps(method)
        def run(self: Any, *args: Any, **kwargs: Any) -> Any:
            if not (models := vars(self).get("estimators_")):
                return method(self, *args, **kwargs)
            _, *given = signature.bind(self, *args, **kwargs).arguments.items()
            calls = [dict(given) for _ in models]
            if "y" in calls[0]:
                for call, column in zip(
                    calls, split_targets(calls[0]["y"], len(models)), strict=True
                ):
                    call["y"] = column
            results = [method(model, **call) for model, call in zip(models, calls, strict=True)]
            if isinstance(results[0], tuple):
                return tuple(map(join, zip(*results, strict=True)))
            return join(results)

        return cast(_Method, run)

    return decorate

"""The hooks by which pickle, joblib and skops reach `skrobust._serialization`."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator

State = dict[str, Any]


def public[Named: Callable](module: str) -> Callable[[Named], Named]:
    """Make saved models name a class by the public `module` that exports it."""

    def rename(item: Named) -> Named:
        item.__module__ = module
        return item

    return rename


class SavedEstimator(BaseEstimator):
    """An estimator that is saved in the current format, and opens every earlier one."""

    # The schemas name every fitted class, so they can only be imported once those are defined.

    def __getstate__(self) -> State:
        from skrobust._serialization import dump_estimator

        return dump_estimator(self, dict(super().__getstate__()))

    def __setstate__(self, state: State) -> None:
        from skrobust._serialization import load_estimator

        load_estimator(self, dict(state), super().__setstate__)

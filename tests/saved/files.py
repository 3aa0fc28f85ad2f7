"""Opens the saved models in this directory."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import skops.io
from scipy.interpolate import BSpline
from sklearn.preprocessing import SplineTransformer


class LegacyBSpline(BSpline):
    """Turns into a `BSpline` when it is given the state that SciPy 1.17 pickled."""

    def __setstate__(self, state):
        self.__class__ = BSpline
        self.__init__(state["_t"], state["_c"], state["k"], state["extrapolate"], state["axis"])


class LegacySplineTransformer(SplineTransformer):
    """Turns into a `SplineTransformer` when it is given the state of scikit-learn 1.9."""

    def __setstate__(self, state):
        self.__class__ = SplineTransformer
        is_constant = np.array([np.ptp(spline.t) == 0 for spline in state.get("bsplines_", [])])
        self.__setstate__(state | {"_unique_knot_mask": is_constant})


class LegacySplineUnpickler(pickle.Unpickler):
    """Repairs a user's `SplineTransformer`, which SciPy and scikit-learn no longer read."""

    def find_class(self, module, name):
        replacements = {
            "BSpline": LegacyBSpline,
            "SplineTransformer": LegacySplineTransformer,
            "asarray": np.asarray,
        }
        return replacements.get(name) or super().find_class(module, name)


def load_model(path):
    if path.suffix == ".skops":
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    if path.suffix == ".joblib":
        return joblib.load(path)
    with path.open("rb") as file:
        if (path.parent.name, path.stem) == ("format-1", "adversarial-basis"):
            return LegacySplineUnpickler(file).load()
        return pickle.load(file)


MODEL_PATHS = [
    path for path in sorted(Path(__file__).parent.glob("format-*/*")) if path.suffix != ".npz"
]

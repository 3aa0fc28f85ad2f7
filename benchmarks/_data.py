"""Tasks: training rows, and the right answers at test rows."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import minmax_scale

from skrobust._utils._typing import Array
from skrobust.datasets import composed_function, corrupt, smooth_function, uneven_function

_WRONG_TARGETS = ("gross", "shift", "sentinel", "swap", "unit", "sign")


class Curve(NamedTuple):
    """A known function on the unit cube."""

    name: str
    function: Callable[[Array], Array]
    n_features: int


SMOOTH = Curve("smooth", smooth_function, 2)
UNEVEN = Curve("uneven", uneven_function, 1)
COMPOSED = Curve("composed", composed_function, 5)


class Task(NamedTuple):
    """`y_test` is the noise-free function, or the held-out targets of a real table."""

    name: str
    seed: int
    X: Any  # An array or a frame
    y: Array
    X_test: Any
    y_test: Array
    corruption: str = "clean"

    @property
    def labels(self) -> dict[str, str | int]:
        return {"data": self.name, "corruption": self.corruption, "seed": self.seed}

    @property
    def checksum(self) -> str:
        """Tells whether records of different runs come from the same targets."""
        # Five digits, because the last bits of a sine differ between machines.
        return f"#{zlib.crc32(' '.join(f'{value:.4e}' for value in self.y).encode()):08x}"

    def corrupted(self, kind: str, share: float = 0.2) -> "Task":
        """Spoil rows as `corrupt` does. "mixed" draws one of six wrong targets for each."""
        if kind == "clean":
            return self
        if kind == "mixed":
            # A seed picks the same rows for every kind.
            spoiled = [self.corrupted(part, share).y for part in _WRONG_TARGETS]
            choices = np.random.default_rng(self.seed).integers(len(spoiled), size=len(self.y))
            return self._replace(y=np.choose(choices, spoiled), corruption=kind)
        X, y, _ = corrupt(self.X, self.y, kind=kind, share=share, random_state=self.seed)
        return self._replace(X=X, y=y, corruption=kind)


def draw(
    curve: Curve, n_rows: int, seed: int, noise: float = 0.1, degrees: float | None = None
) -> Task:
    """Draw noisy values of a curve. The noise is Gaussian, or Student-t if it has `degrees`."""
    for_rows, for_noise, for_test = np.random.default_rng(seed).spawn(3)
    # Column by column, so that more features leave the first ones as they were. The rows span the
    # cube exactly, so no test point is outside their range and a smoother sees them unchanged.
    X = np.ascontiguousarray(minmax_scale(for_rows.random((curve.n_features, n_rows)).T))
    X_test = for_test.random((curve.n_features, 10_000)).T
    errors = for_noise.standard_t(degrees, n_rows) if degrees else for_noise.normal(size=n_rows)
    y = curve.function(X) + noise * errors
    return Task(curve.name, seed, X, y, X_test, curve.function(X_test))


def draw_varying(n_rows: int, seed: int, slope: float) -> tuple[Task, Array]:
    """Draw the smooth curve with noise that grows along x0, in the test targets too.

    Also return the noise's standard deviation at each test row.
    """
    task, rng = draw(SMOOTH, n_rows, seed, noise=0), np.random.default_rng(seed)
    scales, test_scales = (0.1 + slope * X[:, 0] for X in (task.X, task.X_test))
    noisy = task._replace(y=rng.normal(task.y, scales), y_test=rng.normal(task.y_test, test_scales))
    return noisy, test_scales

"""Test functions with a known answer, and ways to spoil rows."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._containers import numeric_columns, replace_columns, replace_target
from skrobust._preprocessing._domain import feature_domain, is_continuous
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number, check_option, check_share

__all__ = [
    "CORRUPTIONS",
    "composed_function",
    "corrupt",
    "make_composed",
    "make_smooth",
    "make_uneven",
    "smooth_function",
    "uneven_function",
]

CORRUPTIONS = ("gross", "shift", "sentinel", "swap", "leverage", "unit", "sign", "cluster")


def smooth_function(X: ArrayLike) -> Array:
    """Evaluate sin(2π x0 + 2 x1) + cos(3 x1) (1 − x0), which has derivatives of every order.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Points of the unit cube. With one feature, x1 is 0. Features past x1 are ignored.

    Returns
    -------
    ndarray of shape (n_samples,)
        The noise-free targets of :func:`make_smooth`.

    Examples
    --------
    >>> from skrobust.datasets import smooth_function
    >>> smooth_function([[0.25, 0.0]])
    array([1.75])
    """
    x = _features(X, 1)
    x0, x1 = x[0], x[1] if len(x) > 1 else 0
    return np.sin(2 * np.pi * x0 + 2 * x1) + np.cos(3 * x1) * (1 - x0)


def composed_function(X: ArrayLike) -> Array:
    """Evaluate cos(3u) + 2v / (1 + u²), where u = x0 + x1 − 2 x2 and v = √(x3² + x4²).

    No step of the composition takes more than three inputs.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Points of the unit cube, with at least five features. Features past x4 are ignored.

    Returns
    -------
    ndarray of shape (n_samples,)
        The noise-free targets of :func:`make_composed`.

    Examples
    --------
    >>> from skrobust.datasets import composed_function
    >>> composed_function([[0.5, 0.5, 0.5, 0.3, 0.4]])
    array([2.])
    """
    x = _features(X, 5)
    u, v = x[0] + x[1] - 2 * x[2], np.hypot(x[3], x[4])
    return np.cos(3 * u) + 2 * v / (1 + u**2)


def uneven_function(X: ArrayLike) -> Array:
    """Evaluate a gentle curve with a cusp at x0 = 0.25 and a short, fast wave around x0 = 0.7.

    The formula is 2 √|x0 − 0.25| + exp(−(t / 0.06)²) sin(90t), where t = x0 − 0.7. No single
    bandwidth suits all of it.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Points of the unit cube. Features past x0 are ignored.

    Returns
    -------
    ndarray of shape (n_samples,)
        The noise-free targets of :func:`make_uneven`.

    Examples
    --------
    >>> from skrobust.datasets import uneven_function
    >>> uneven_function([[0.0]])
    array([1.])
    """
    x0 = _features(X, 1)[0]
    t = x0 - 0.7
    return 2 * np.sqrt(np.abs(x0 - 0.25)) + np.exp(-((t / 0.06) ** 2)) * np.sin(90 * t)


def make_smooth(
    n_samples: int = 1000, n_features: int = 2, *, noise: float = 0.1, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw noisy values of :func:`smooth_function`.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=2
        The number of features. Only the first two matter.
    noise : float, default=0.1
        The standard deviation of the Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        The seed of the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Features, uniform on the unit cube.
    y : ndarray of shape (n_samples,)
        Targets.

    Examples
    --------
    >>> from skrobust.datasets import make_smooth
    >>> X, y = make_smooth(200, random_state=0)
    >>> X.shape, y.shape
    ((200, 2), (200,))
    """
    return _draw(smooth_function, n_samples, n_features, noise, random_state)


def make_composed(
    n_samples: int = 1000, n_features: int = 5, *, noise: float = 0.1, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw noisy values of :func:`composed_function`.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=5
        The number of features, at least five. Only the first five matter.
    noise : float, default=0.1
        The standard deviation of the Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        The seed of the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Features, uniform on the unit cube.
    y : ndarray of shape (n_samples,)
        Targets.

    Examples
    --------
    >>> from skrobust.datasets import composed_function, make_composed
    >>> X, y = make_composed(n_features=20, noise=0, random_state=0)
    >>> bool((y == composed_function(X[:, :5])).all())
    True
    """
    return _draw(composed_function, n_samples, n_features, noise, random_state)


def make_uneven(
    n_samples: int = 1000, n_features: int = 1, *, noise: float = 0.1, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw noisy values of :func:`uneven_function`.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=1
        The number of features. Only the first matters.
    noise : float, default=0.1
        The standard deviation of the Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        The seed of the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Features, uniform on the unit cube.
    y : ndarray of shape (n_samples,)
        Targets.

    Examples
    --------
    >>> from skrobust.datasets import make_uneven, uneven_function
    >>> X, y = make_uneven(noise=0.2, random_state=0)
    >>> print((y - uneven_function(X)).std().round(1))
    0.2
    """
    return _draw(uneven_function, n_samples, n_features, noise, random_state)


def corrupt(
    X: Any, y: Any, *, kind: str = "gross", share: float = 0.2, random_state: Seed = None
) -> tuple[Any, Any, Array]:
    """Spoil a random share of the rows, and say which.

    Parameters
    ----------
    X : array-like or dataframe of shape (n_samples, n_features)
        Features. Only numeric columns with more than two values are ever spoiled.
    y : array-like of shape (n_samples,)
        Targets.
    kind : str, default="gross"
        What goes wrong, with s the standard deviation of `y`, or 1 if `y` is constant:

        - "gross": the target moves up or down by 3s to 30s.
        - "shift": the target moves up by 2s.
        - "sentinel": the target becomes -999.
        - "swap": the target comes from another row.
        - "leverage": one feature moves up or down by 5 to 50 times its range.
        - "unit": the target is multiplied by 1000.
        - "sign": the target changes sign.
        - "cluster": the rows gather 3 ranges above every feature, and 5s below the mean target.
    share : float, default=0.2
        The share of rows to spoil, from 0 to 1. It is rounded to a whole number of rows.
    random_state : int, RandomState instance or None, default=None
        The seed that picks the rows and the errors.

    Returns
    -------
    X : array-like or dataframe of shape (n_samples, n_features)
        The features: a spoiled copy for "leverage" and "cluster", and otherwise `X` itself.
    y : array-like of shape (n_samples,)
        A copy of the targets. Frames and series keep their type, names and index.
    mask : ndarray of bool of shape (n_samples,)
        The rows that were picked.

    Examples
    --------
    >>> from skrobust.datasets import corrupt, make_smooth
    >>> X, y = make_smooth(10, random_state=0)
    >>> X, dirty, mask = corrupt(X, y, kind="sentinel", random_state=0)
    >>> dirty[mask]
    array([-999., -999.])
    """
    check_option(kind, "kind", CORRUPTIONS)
    check_share(share, "share")
    check_eager(X)
    check_consistent_length(X, y)
    targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    targets = column_or_1d(targets).copy()
    rng = _generator(random_state)
    order = rng.permutation(len(targets))
    rows = order[: round(share * len(targets))]
    if kind in ("leverage", "cluster"):
        X = _move_features(X, rows, kind, rng)
    targets[rows] = _wrong_targets(targets[order], len(rows), kind, rng)
    return X, replace_target(y, targets), np.isin(np.arange(len(targets)), rows)


def _features(X: ArrayLike, at_least: int) -> Array:
    check_eager(X)
    points = check_array(X, dtype=np.float64, input_name="X")
    if points.shape[1] < at_least:
        raise ValueError(f"n_features must be at least {at_least}, got {points.shape[1]}.")
    return points.T


def _generator(random_state: Seed) -> np.random.RandomState:
    # check_random_state would hand out numpy's global generator for None.
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.RandomState(random_state)


def _draw(
    function: Callable[[Array], Array], n_samples: int, n_features: int, noise: float, seed: Seed
) -> tuple[Array, Array]:
    check_number(n_samples, "n_samples", Integral)
    check_number(n_features, "n_features", Integral)
    check_number(noise, "noise", Real, zero=True)
    rng = _generator(seed)
    errors = rng.normal(0, noise, n_samples)
    # Drawn last and column by column, extra features leave the others and y as they were.
    X = np.ascontiguousarray(rng.random((n_features, n_samples)).T)
    return X, function(X) + errors


def _either_way(low: float, high: float, size: int, rng: np.random.RandomState) -> Array:
    return rng.choice([-1, 1], size) * rng.uniform(low, high, size)


def _wrong_targets(y: Array, n_wrong: int, kind: str, rng: np.random.RandomState) -> Array:
    """Return spoiled versions of the first `n_wrong` targets."""
    first, spread = y[:n_wrong], y.std() if np.ptp(y) else 1.0
    match kind:
        case "gross":
            return first + spread * _either_way(3, 30, n_wrong, rng)
        case "shift":
            return first + 2 * spread
        case "sentinel":
            return np.full(n_wrong, -999.0)
        case "swap":
            return np.roll(y, 1)[:n_wrong]
        case "unit":
            return 1000 * first
        case "sign":
            return -first
        case "cluster":
            return y.mean() + spread * rng.normal(-5, 0.02, n_wrong)
    return first


def _move_features(X: Any, rows: Array, kind: str, rng: np.random.RandomState) -> Any:
    positions, values = numeric_columns(X)
    continuous = is_continuous(values)
    if not continuous.any():
        raise ValueError(f"kind={kind!r} needs a numeric column with more than two values.")
    values = values[:, continuous]
    low, high = feature_domain(values)
    if kind == "cluster":
        values[rows] = high + (high - low) * rng.normal(3, 0.02, values[rows].shape)
    else:
        columns = np.argmax(rng.random(values[rows].shape) + np.isfinite(values[rows]), axis=1)
        values[rows, columns] += (high - low)[columns] * _either_way(5, 50, len(rows), rng)
    return replace_columns(X, positions[continuous], values)

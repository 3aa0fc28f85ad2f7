"""The set of points near each row, and the search for the worst of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from skrobust._utils._typing import Array

# It takes one point per centre, and returns the values and the gradients.
Objective = Callable[[Array], tuple[Array, Array]]


def check_norm(norm: float) -> None:
    """Raise a ValueError unless a `Ball` can use `norm`."""
    if norm not in (np.inf, 2, 1):
        raise ValueError(f"norm must be numpy.inf, 2 or 1, got {norm!r}.")


class Ball:
    """The points within `radius` of each centre, optionally cut down to a box.

    Parameters
    ----------
    centres : ndarray of shape (n, d)
        One centre per row. A NaN coordinate stays NaN.
    radius : float
        The largest distance from a centre, in units of `scale`.
    norm : {numpy.inf, 2, 1}
        The norm that measures the distance.
    scale : array-like, broadcastable to (n, d)
        The unit of each coordinate. Where it is 0, the coordinate never moves.
    low, high : array-like, broadcastable to (n, d), default=None
        The box. For a centre outside it, it is widened just enough to hold that centre.

    Examples
    --------
    >>> ball = Ball(np.array([[0.0, 0.0]]), radius=0.5, norm=2, scale=[10, 10], high=[3, 9])
    >>> ball.sample(100, np.random.default_rng(0)).max(axis=0).round()
    array([[3., 5.]])
    """

    def __init__(
        self,
        centres: Array,
        radius: float,
        norm: float,
        scale: ArrayLike,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        check_norm(norm)
        if not 0 <= radius < np.inf:
            raise ValueError(f"The radius must be finite and not negative, got {radius!r}.")
        self.centres = np.asarray(centres, dtype=np.float64)
        self.radius = radius
        self.norm = norm
        self.scale = np.where(np.isnan(self.centres), 0.0, scale)
        self.low = np.minimum(self.centres, np.asarray(-np.inf if low is None else low))
        self.high = np.maximum(self.centres, np.asarray(np.inf if high is None else high))
        # The search works on offsets from the centres, in units that make the radius 1.
        self._unit = radius * self.scale
        self._lowest = np.maximum(self._offsets(self.low), -1)
        self._highest = np.minimum(self._offsets(self.high), 1)

    def take(self, index: Array | slice) -> "Ball":
        """Return the sets around the centres at `index`."""
        box = self.low[index], self.high[index]
        return Ball(self.centres[index], self.radius, self.norm, self.scale[index], *box)

    def sample(self, n_points: int, rng: np.random.Generator) -> Array:
        """Draw `n_points` members of each set, as an array of shape (n_points, n, d).

        About two thirds lie on the boundary, and half of those at a corner where there is one.
        """
        points = np.empty((n_points, *self.centres.shape))
        for index in range(n_points):
            points[index] = self._points(self._confine(self._draw_offsets(rng)))
        return points

    def sample_inside(self, rng: np.random.Generator) -> Array:
        """Draw one member of each set: uniformly, if the norm is infinity."""
        return self._points(self._confine(rng.uniform(self._lowest, self._highest)))

    def ascend(self, objective: Objective, starts: Array, n_steps: int) -> tuple[Array, Array]:
        """Climb from `starts`, which must be members, and return the best points and values.

        This is projected steepest ascent, with `n_steps + 1` calls to `objective`. A row keeps a
        step only if its value rises, and takes a shorter one next if it did not.
        """
        points, offsets = starts, self._offsets(starts)
        values, gradients = objective(points)
        steps = np.ones((len(starts), 1))
        for _ in range(n_steps):
            new_offsets = self._confine(offsets + steps * self._steepest(offsets, gradients))
            new_points = self._points(new_offsets)
            new_values, new_gradients = objective(new_points)
            rose = (new_values > values)[:, None]
            values = np.where(rose[:, 0], new_values, values)
            points = np.where(rose, new_points, points)
            offsets = np.where(rose, new_offsets, offsets)
            gradients = np.where(rose, new_gradients, gradients)
            steps = np.where(rose, np.minimum(1.5 * steps, 4), 0.35 * steps)
        return points, values

    def _offsets(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            moves = points - self.centres
            return np.divide(moves, self._unit, out=np.zeros_like(moves), where=self._unit > 0)

    def _points(self, offsets: Array) -> Array:
        # Clipping again undoes the rounding of the change of units.
        return np.clip(self.centres + offsets * self._unit, self.low, self.high)

    def _confine(self, offsets: Array) -> Array:
        """Project offsets on the unit ball and the box together."""
        boxed = np.clip(offsets, self._lowest, self._highest)
        if self.norm == np.inf:
            return boxed
        outside = np.linalg.norm(boxed, ord=self.norm, axis=1) > 1 + 1e-12
        shrink = _shrink_l2 if self.norm == 2 else _shrink_l1
        caps = boxed[outside]
        boxed[outside] = np.copysign(shrink(np.abs(offsets[outside]), np.abs(caps)), caps)
        return boxed

    def _steepest(self, offsets: Array, gradients: Array) -> Array:
        """Return the move of about one radius along which the objective rises fastest."""
        slopes = gradients * self.scale
        rooms = np.where(slopes > 0, self._highest, self._lowest)
        if self.norm == 1:
            # One coordinate at a time would stall at the box, so head for the best corner.
            return (_best_corner(slopes, rooms) - offsets) / 2
        signs = np.subtract(slopes > 0, slopes < 0, dtype=np.float64)
        if self.norm == np.inf:
            return signs
        return _to_unit_length(np.where(signs * (rooms - offsets) > 1e-9, slopes, 0), 2)

    def _draw_offsets(self, rng: np.random.Generator) -> Array:
        """Draw a corner, a point of the boundary or an inner point for each row."""
        n_rows = len(self.centres)
        draws = rng.uniform(-1, 1, self.centres.shape) * (self._unit > 0)
        kinds = rng.integers(3, size=(n_rows, 1))
        if self.norm == np.inf:
            draws = np.where(kinds == 0, np.sign(draws), draws)
        elif self.norm == 1:
            sizes = np.abs(draws)
            draws *= (kinds != 0) | (sizes == sizes.max(axis=1, keepdims=True))
        # Overshooting lets the projection find the corners where the ball meets the box.
        lengths = np.choose(kinds, [10, 1, rng.random((n_rows, 1))])
        return lengths * _to_unit_length(draws, self.norm)


def _to_unit_length(vectors: Array, norm: float) -> Array:
    lengths = np.linalg.norm(vectors, ord=norm, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _best_corner(slopes: Array, rooms: Array) -> Array:
    """Spend a length of 1 on the steepest coordinates first, each as far as its room allows."""
    order = np.argsort(-np.abs(slopes), axis=1)
    lengths = np.take_along_axis(np.abs(rooms), order, axis=1)
    left = 1 - np.cumsum(lengths, axis=1) + lengths
    corner = np.empty_like(slopes)
    np.put_along_axis(corner, order, np.clip(left, 0, lengths), axis=1)
    return np.copysign(corner, rooms)


def _shrink_l2(sizes: Array, caps: Array) -> Array:
    """Return min(t * sizes, caps), with the t that gives each row an L2 norm of 1."""
    squares, limits = _to_unit_length(sizes, np.inf) ** 2, caps**2
    capped = limits == 0
    # Capping a coordinate leaves more for the others, so the capped set only grows.
    while True:
        left = np.maximum(1 - np.sum(limits * capped, axis=1, keepdims=True), 0)
        shares = left * _to_unit_length(squares * ~capped, 1)
        reached = shares > limits
        if not reached.any():
            return np.where(capped, caps, np.sqrt(shares))
        capped |= reached


def _shrink_l1(sizes: Array, caps: Array) -> Array:
    """Return clip(sizes - t, 0, caps), with the t that gives each row an L1 norm of 1."""
    # As t falls, the norm grows linearly between the knots where a coordinate starts or stops.
    knots = np.hstack([sizes, sizes - caps])
    order = np.argsort(-knots, axis=1)
    knots = np.take_along_axis(knots, order, axis=1)
    n_growing = np.cumsum(np.where(order < sizes.shape[1], 1, -1), axis=1)
    norms = np.cumsum(n_growing[:, :-1] * -np.diff(knots, axis=1), axis=1)
    rows, piece = np.arange(len(sizes)), np.argmax(norms >= 1, axis=1)
    excess = (norms[rows, piece] - 1) / np.maximum(n_growing[rows, piece], 1)
    shrunk = np.clip(sizes - (knots[rows, piece + 1] + excess)[:, None], 0, caps)
    # Very distant points lose digits above, and must still land inside.
    return shrunk / np.maximum(shrunk.sum(axis=1, keepdims=True), 1)

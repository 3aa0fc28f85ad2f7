"""Levenberg-Marquardt training of a small net, with weight penalties set by the evidence."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy.linalg import cho_solve
from sklearn.utils import gen_batches

from skrobust._preprocessing._folds import BATCH_SIZE, sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import (
    cholesky,
    inverse_root,
    leave_one_out,
    squared_norms,
)
from skrobust._utils._typing import Array
from skrobust.smoothers._numerics._small_net import SmallNet

# This many units of rounding, times the curvature's diagonal, outweigh its error.
JITTER = 17
# The evidence of the linearised net ignores the search over its shape, and so overfits a little.
PENALTY_FACTOR = 1.5
PROBE_STEP = 0.2
STALLED = 0.9  # Of the squared error eight steps before


class Descent[Model: SmallNet]:
    """Levenberg-Marquardt steps on a net's weighted squared error plus a penalty on each weight."""

    def __init__(self, net: Model) -> None:
        self.net = net
        self.penalties = np.full(len(net.coef), 0.1)
        self._damping = np.inf

    def aim(self, rows: Rows, precision: type, damping: float) -> None:
        """Set the rows to fit, and lower the damping to `damping` for each of them."""
        self._inputs: Array = np.ascontiguousarray(rows.X.T, dtype=precision)
        self._y: Array = rows.y.astype(precision)
        self._root_weights: Array = np.sqrt(rows.weights).astype(precision)
        self._residuals = self._residuals_of(self.net)
        self._damping = min(damping * len(rows.y), self._damping)

    @property
    def error(self) -> float:
        """The weighted mean of the squared residuals."""
        return float(self._residuals @ self._residuals) / len(self._y)

    def curvature(self, rng: np.random.Generator) -> Array:
        """Return the Gauss-Newton matrix. A sample of the rows is enough for it."""
        if len(self._y) <= BATCH_SIZE:
            self._whole_jacobian: Array | None = self._jacobian(slice(None))
            return _gram(self._whole_jacobian)
        self._whole_jacobian, sample = None, sample_index(len(self._y), BATCH_SIZE, rng)
        return _gram(self._jacobian(sample)) * (len(self._y) / BATCH_SIZE)

    # A step that overflows has no finite cost, and is refused like any other bad one.
    @np.errstate(over="ignore", invalid="ignore")
    def descend(self, curvature: Array) -> bool:
        """Raise the damping until a step lowers the cost, and say whether one did.

        `curvature` must be the last one computed.
        """
        net = self.net
        cost = self._cost(net, self._residuals)

        def pull_back(residuals: Array) -> Array:
            if self._whole_jacobian is not None:
                return (self._whole_jacobian @ residuals).astype(float)
            return net.pull_back(self._inputs, self._root_weights * residuals).astype(float)

        descent = pull_back(self._residuals) - self.penalties * net.coef
        for _ in range(8):
            diagonal = self.penalties + self._damping + self._jitter(curvature)
            factor = cholesky(curvature, diagonal), True
            step = cho_solve(factor, descent, check_finite=False)
            # Geodesic acceleration: a second-order term lets the step follow a curved valley.
            ahead = self._residuals_of(net.with_coef(net.coef + PROBE_STEP * step))
            behind = self._residuals_of(net.with_coef(net.coef - PROBE_STEP * step))
            bend = (ahead + behind - 2 * self._residuals) / (2 * PROBE_STEP**2)
            step += cho_solve(factor, pull_back(bend), check_finite=False)
            trial = net.with_coef(net.coef + step)
            residuals = self._residuals_of(trial)
            if self._cost(trial, residuals) < cost:
                self.net, self._residuals = trial, residuals
                self._damping /= 2.5
                return True
            self._damping = max(4 * self._damping, self.penalties.min())
        return False

    def _cost(self, net: Model, residuals: Array) -> float:
        return float(np.square(residuals, dtype=float).sum() + self.penalties @ net.coef**2)

    def _jitter(self, curvature: Array) -> Array:
        return JITTER * float(np.finfo(self._y.dtype).eps) * curvature.diagonal()

    def _residuals_of(self, net: Model) -> Array:
        return self._root_weights * (self._y - net.forward(self._inputs)[0])

    def _jacobian(self, index: Array | slice) -> Array:
        return self.net.jacobian(self._inputs[:, index], self._root_weights[index])

    def _jacobians(self) -> Iterator[Array]:
        return map(self._jacobian, gen_batches(len(self._y), BATCH_SIZE))


class NetFit(Descent[SmallNet]):
    """A net in training, with one weight penalty for each input and for each later layer."""

    def __init__(self, net: SmallNet) -> None:
        super().__init__(net)
        self.groups = np.empty(len(net.coef), dtype=int)
        first, *later = net.layers(self.groups)
        first[:] = np.arange(len(first))[:, None]
        for index, layer in enumerate(later):
            layer[:] = len(first) + index

    def train(self, rows: Rows, n_steps: int, rng: np.random.Generator, extra: int = 0) -> None:
        """Continue training on `rows`, then set `held_out_residuals` and `degrees_of_freedom`.

        Up to `extra` more steps follow while the error still falls fast, as it does without noise.
        """
        self.aim(rows, np.float32, damping=0.1)  # Single precision halves the time.
        errors = []
        for step in range(n_steps + extra):
            errors.append(self.error)
            if step >= max(n_steps, 8) and errors[-1] > STALLED * errors[-9]:
                break
            curvature = self.curvature(rng)
            if step >= 8 and step % 4 == 0:
                self._update_penalties(curvature)
            if not self.descend(curvature):
                break

        root, determined = self._posterior(reduce(np.add, map(_gram, self._jacobians())))
        root = root.astype(np.float32)
        leverage = np.concatenate([squared_norms(part.T @ root.T) for part in self._jacobians()])
        self.held_out_residuals = leave_one_out(self._residuals, leverage) / np.sqrt(rows.weights)
        self.degrees_of_freedom = float(determined.sum())

    def _posterior(self, curvature: Array) -> tuple[Array, Array]:
        """Return a root of the weights' covariance, and how far the data determine each."""
        diagonal = self.penalties + self._jitter(curvature)
        root = inverse_root(curvature, diagonal)
        return root, (1 - diagonal * squared_norms(root.T)).clip(min=1e-6)

    def _update_penalties(self, curvature: Array) -> None:
        """Take a bounded step of MacKay's fixed-point rule."""
        determined = self._posterior(curvature)[1]
        noise = self._residuals @ self._residuals / max(len(self._y) - determined.sum(), 1)
        sizes = np.bincount(self.groups, self.net.coef**2) + 1e-12
        target = PENALTY_FACTOR * noise * np.bincount(self.groups, determined) / sizes
        bounded = target[self.groups].clip(self.penalties / 10, self.penalties * 10)
        self.penalties = bounded.clip(1e-7, 1e6)


def _gram(jacobian: Array) -> Array:
    return (jacobian @ jacobian.T).astype(np.float64, copy=False)

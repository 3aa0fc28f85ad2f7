"""The search for the inputs near a row that move the prediction most."""

import numpy as np

from skrobust._neural_network._network import Network, value_and_gradient
from skrobust._utils._ball import Ball
from skrobust._utils._typing import Array

_N_STARTS = 64
_N_STEPS = 15
_POINTS_AT_ONCE = 4096


def attack(network: Network, X: Array, epsilon: float) -> tuple[Array, Array]:
    """Return the points found with the lowest and the highest prediction near each row."""
    ball = Ball(X, epsilon, np.inf, network.span.numpy())
    # Each row gets two balls, one for each direction, so that one pass of the network serves both.
    both, signs = ball.take(np.tile(np.arange(len(X)), 2)), np.repeat([-1, 1], len(X))

    def objective(points: Array) -> tuple[Array, Array]:
        values, gradients = value_and_gradient(network, points)
        return signs * values, signs[:, None] * gradients

    points = both.ascend(objective, np.concatenate(_extreme_draws(network, ball)), _N_STEPS)[0]
    return points[: len(X)], points[len(X) :]


def _extreme_draws(network: Network, ball: Ball) -> Array:
    """Return the lowest and the highest of each centre and some draws from its ball."""
    rng, rows = np.random.default_rng(0), np.arange(len(ball.centres))
    points, values = ball.centres[None], network.predict(ball.centres)[None]
    size = max(_POINTS_AT_ONCE // len(rows), 1)
    for start in range(0, _N_STARTS, size):
        draws = ball.sample(min(size, _N_STARTS - start), rng)
        drawn_values = network.predict(np.concatenate(draws)).reshape(len(draws), -1)
        points, values = np.concatenate([points, draws]), np.concatenate([values, drawn_values])
        kept = np.array([values.argmin(axis=0), values.argmax(axis=0)])
        points, values = points[kept, rows], values[kept, rows]
    return points

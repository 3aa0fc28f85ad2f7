"""The second stage of the adversarial fit: a net that copies the surrogate."""

import numpy as np

from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._recipes import FINISHED_WIDTHS, adversarial_recipe, finished_recipe
from skrobust._neural_network._stack import BatchedEnsemble, BatchedMLP
from skrobust._utils._typing import Array
from skrobust.adversarial._finish import ExchangeRefiner
from skrobust.adversarial._objective import AdversarialObjective

# The largest gap to aim for is this share of the smoother's typical error, or of y's deviation.
_SHARE_OF_ERROR = 0.35
_SHARE_OF_DEVIATION = 5e-4
_LARGEST_ERROR = 20  # A smoother's largest error is seldom more than this many typical ones.
_SMALLEST_BUDGET = 4e10  # About a second
_MOST_FINISHED_WEIGHTS = 2000
_MOST_FINISHED_INPUTS = 50
_FEWEST_EPOCHS = 10  # Half of them finish the net, and fewer would leave it rough.
_FEW_ROWS = 400  # A smoother of so few has no more detail than the narrow net has weights.
_MOST_UNSEEN = 0.02  # The share of new rows that may bring a new combination of the fixed columns
# As shares of y's deviation: the error of a rough smoother, and the gap of a net that is too narrow
_ROUGH = 0.05
_FAILED = 0.15


def train_copy(
    objective: AdversarialObjective, movable: Array, error: float
) -> tuple[BatchedEnsemble, FastNet]:
    """Train a net on `objective`, whose surrogate has a typical `error` of its own.

    A precise or a simple surrogate gets a narrow net with a second-order finish. One that is rough
    and detailed, or that the narrow net cannot hold, gets a wide net and first-order steps.
    """
    trainer, n_rows = objective.trainer, len(objective.rows.y)
    attempts = []
    if _can_finish(objective, movable) and (
        n_rows <= _FEW_ROWS or error < _ROUGH * objective.deviation
    ):
        failed = max(_FAILED * objective.deviation, error)
        narrow, gap = _train_narrow(objective, movable, error, failed)
        # The gap is infinite if a callback has frozen weights, so that there was no finish.
        is_users_choice = (trainer.depth or trainer.width or trainer.max_epochs) and gap < np.inf
        if is_users_choice or narrow[1].was_stopped_ or gap < failed:
            return narrow
        attempts.append(narrow)
    recipe = adversarial_recipe(n_rows, movable, objective.surrogate is not None)
    stack = trainer.build(recipe, 1, len(movable))
    attempts.append((stack, trainer.train(stack, objective, recipe, n_rows)))
    if len(attempts) == 1:
        return attempts[0]
    return attempts[objective.closest([stack for stack, _ in attempts])]


def _can_finish(objective: AdversarialObjective, movable: Array) -> bool:
    trainer, recipe = objective.trainer, finished_recipe(int(movable.sum()))
    depth, width = trainer.depth or recipe.depth, trainer.width or recipe.width
    return (
        objective.surrogate is not None
        and objective.ball.radius > 0  # So exact a fit at the rows alone could swing between them.
        and trainer.activation in ("silu", "gelu", "tanh")
        and not trainer.is_restricted
        and (trainer.max_epochs or np.inf) >= _FEWEST_EPOCHS
        and len(movable) <= _MOST_FINISHED_INPUTS
        and width * (len(movable) + width * (depth - 1)) <= _MOST_FINISHED_WEIGHTS
        # No ball explores a fixed column, so only the wide net's prior can handle new combinations.
        and _unseen_share(objective.rows.X[:, ~movable]) <= _MOST_UNSEEN
    )


def _train_narrow(
    objective: AdversarialObjective, movable: Array, error: float, failed: float
) -> tuple[tuple[BatchedEnsemble, FastNet], float]:
    """Train a net that widens while its largest gap is large. Also return that gap."""
    trainer, n_rows = objective.trainer, len(objective.rows.y)
    recipe = finished_recipe(int(movable.sum()))
    tolerance = max(_SHARE_OF_ERROR * error, _SHARE_OF_DEVIATION * objective.deviation)
    # The budget keeps pace with the smoother's time, which is nearly flat from 500 to 2,000 rows.
    budget = _SMALLEST_BUDGET * max(np.clip(n_rows / 200, 1, 2.5) ** 0.4, (n_rows / 1000) ** 0.5)
    widths = [] if trainer.depth or trainer.width else list(FINISHED_WIDTHS[1:])
    if trainer.max_epochs:  # The user has set the length.
        tolerance, budget, widths = -np.inf, np.inf, []
    urgent = max(_LARGEST_ERROR * error, 2 * tolerance)
    finish = ExchangeRefiner(objective, tolerance, urgent, failed, budget)
    stack = trainer.build(recipe, 1, len(movable))
    while True:
        finish.can_grow = bool(widths)
        trained = trainer.train(stack, objective, recipe, n_rows, finish)
        if not finish.should_grow or trained.was_stopped_:
            return (stack, trained), finish.gap
        recipe = recipe._replace(width=widths.pop(0), n_epochs=0)
        stack = trainer.build(recipe, 1, len(movable))
        assert isinstance(stack, BatchedMLP)
        finish.move_to(stack)


def _unseen_share(fixed: Array) -> float:
    """Return Good and Turing's estimate of how many new rows have a new combination of values."""
    counts = np.unique(fixed, axis=0, return_counts=True)[1] if fixed.size else np.array([])
    return float(np.sum(counts == 1) / len(fixed))

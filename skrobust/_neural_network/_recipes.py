"""The shape, prior and training length of every network, by the size of its table."""

import numpy as np

from skrobust._neural_network._backprop import Penalty
from skrobust._neural_network._trainer import TrainingConfig
from skrobust._utils._typing import Array

_CANDIDATE_PACE = 1.75  # Short runs do best at a rate that would be too rough for a user's module.
# Below this error, over the target's deviation, the number of steps limits a fit more than noise.
_FINE_ERROR, _MOST_EFFORT = 0.15, 1.8


def effort_for(relative_error: float) -> float:
    """Return a factor on the steps of a run, given the error that the pilot has left."""
    return _FINE_ERROR / min(max(relative_error, _FINE_ERROR / _MOST_EFFORT), _FINE_ERROR)


def pilot_recipe(n_rows: float, is_restricted: bool) -> TrainingConfig:
    """Return the short first run, from whose weights the stiff net goes on."""
    # Its prior is weak, as what it cannot fit passes for noise and hides wrong rows.
    recipe = _narrow(n_rows, 0.27, Penalty(8e-3, 1.2e-2))
    return recipe._replace(pace=1.0) if is_restricted else recipe


def stiff_recipe(n_rows: float, effort: float) -> TrainingConfig:
    """Return a narrow net for smooth functions. It tunes a few waves, and closes the others."""
    return _narrow(n_rows, 0.42 * effort, Penalty(3e-2, 0.14, most_noise=0.25))


def detailed_recipe(n_rows: float, effort: float) -> TrainingConfig:
    """Return a net for the kinks and steps of real tables, with many fast waves and weak priors."""
    return _candidate(n_rows, 0.3 * effort, Penalty(7e-4, 5e-4))._replace(
        n_waves=12,
        top_frequency=100,
        wave_height=0.8,
        steady_waves=True,
        rotate_first=n_rows < 1000,
    )


def lone_recipe(n_rows: float) -> TrainingConfig:
    """Return a net that must serve for any function, as the only candidate."""
    recipe = _candidate(n_rows, 0.7, Penalty(1.5e-3, 1e-3))
    return recipe._replace(n_waves=4, top_frequency=14, pace=1.0)


def _narrow(n_rows: float, length: float, prior: Penalty) -> TrainingConfig:
    recipe = _candidate(n_rows, length, prior)
    width = 16 * (recipe.width // 24)
    return recipe._replace(width=width, n_waves=7, top_frequency=18, rotate_first=True)


def _candidate(n_rows: float, length: float, prior: Penalty) -> TrainingConfig:
    """Let the capacity grow with the rows, and the priors fade. `length` scales the steps."""
    affordable = n_rows * max(1.3, n_rows / 220)  # A small table should fit in about a second.
    usual = int(np.clip(min(affordable, max(170 * n_rows**0.25, 21 * n_rows**0.5)), 350, 5000))
    growth = float(np.clip((n_rows / 4000) ** 0.35, 1, 2))
    fade = (2000 / max(n_rows, 200)) ** 0.5 / max(n_rows / 4000, 1) ** 0.25
    n_steps = int(length * usual)
    return TrainingConfig(
        depth=3,
        width=16 * round(3 * growth),
        n_steps=n_steps,
        penalty=prior._replace(inputs=fade * prior.inputs, waves=fade * prior.waves),
        batch_size=64 if n_rows < 400 else 64 * round(2 * growth**1.5),
        n_epochs=int(np.clip(n_steps // 60, 4, 12)),
        pace=_CANDIDATE_PACE,
    )


# The widths that a finished net passes through, while its gap to the smoother stays too large
FINISHED_WIDTHS = (16, 24, 36)


def finished_recipe(n_continuous: int) -> TrainingConfig:
    """Return the adversarial estimator's narrow net, which second-order steps train."""
    return TrainingConfig(
        depth=2,
        width=FINISHED_WIDTHS[0],
        n_steps=25,
        n_waves=8 // max(n_continuous, 1),  # Each wave costs as many weights as a unit does.
        top_frequency=16,
        n_epochs=1,
        rotate_first=True,
        finish_epochs=40,
    )


def adversarial_recipe(n_rows: int, movable: Array, has_surrogate: bool) -> TrainingConfig:
    """Return the adversarial estimator's wide net, for where the narrow one cannot serve."""
    # Many features take many steps to tell apart, however few the rows.
    fewest_steps = np.clip(8 * movable.sum(), 160, 800)
    n_steps = int(np.clip(min(1.5 * n_rows, 45 * n_rows**0.5), fewest_steps, 5000))
    strength = 1e-3 * min(np.count_nonzero(~movable) / n_rows, 0.3) * has_surrogate
    return TrainingConfig(
        depth=3,
        width=48 if n_rows < 10_000 else 64,
        n_steps=n_steps,
        # A surrogate has no noise to overfit, so its copy can have fine detail.
        n_waves=8 if has_surrogate else 2,
        top_frequency=24 if has_surrogate else 3,
        # No ball explores a fixed column, so a prior has to close those that the smoother ignores.
        penalty=Penalty(strength, strength),
        n_epochs=int(np.clip(n_steps // 60, 4, 12)),
        rotate_first=True,
    )

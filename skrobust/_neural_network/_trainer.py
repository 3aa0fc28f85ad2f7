"""Builds and trains a stack from a recipe and the user's settings."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skrobust._neural_network._backprop import Penalty
from skrobust._neural_network._callbacks import copy_for_run
from skrobust._neural_network._constraints import NetworkClass, limits_weights, project_weights
from skrobust._neural_network._loop import FastNet, Finish, Objective
from skrobust._neural_network._optimizer import Soap
from skrobust._neural_network._stack import BatchedEnsemble, BatchedMLP, ModuleEnsemble
from skrobust._utils._fit_tasks import FitTask
from skrobust._utils._typing import Array

_FEWEST_STEPS_PER_EPOCH = 20
_MOST_WAVES = 256
_MOST_BASIS_CELLS = 200_000


class TrainingConfig(NamedTuple):
    """A network's shape, prior and training length, wherever the user has not set them."""

    depth: int
    width: int
    n_steps: int
    n_waves: int = 0
    top_frequency: float = 1.0
    penalty: Penalty = Penalty()
    batch_size: int = 128
    n_epochs: int = 16
    rotate_first: bool = False  # Whether the first layer takes second-order steps too
    finish_epochs: int = 0  # The most epochs of a `Finish`, after the `n_epochs`
    wave_height: float = 0.5  # At the start, of a wave whose frequency is 1
    steady_waves: bool = False  # Whether the waves keep their first frequencies and phases
    pace: float = 1.0  # A factor on the learning rate


@dataclass
class Trainer:
    """The settings of one fit. Where one is None, the recipe decides."""

    rng: np.random.Generator
    continuous: Array  # The inputs that may enter as waves
    device: str = "cpu"
    depth: int | None = None
    width: int | None = None
    activation: str = "silu"
    max_epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 0.02
    module: Callable | None = None
    callbacks: list | None = None
    limits: NetworkClass = field(default_factory=NetworkClass)
    task: FitTask = field(default_factory=FitTask)  # The parent of each training run
    run_numbers: Iterator[int] = field(default_factory=lambda: count(1))  # Of runs with callbacks

    @property
    def is_restricted(self) -> bool:
        """Whether the user has fixed a class of networks that a blend would leave."""
        return self.module is not None or limits_weights(self.limits)

    @property
    def is_smooth(self) -> bool:
        """Whether the networks are the smooth built-in ones, which get waves and soft clipping."""
        return self.module is None and self.activation != "relu"

    def auxiliary(self) -> "Trainer":
        """Return a trainer for small networks that are not part of the prediction."""
        return Trainer(self.rng, self.continuous, self.device, task=self.task)

    def without_callbacks(self) -> "Trainer":
        """Return a trainer whose runs the user's callbacks do not see."""
        return replace(self, callbacks=None)

    def tensor(self, values: Array) -> Tensor:
        """Return `values` in single precision on the device."""
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def build(self, recipe: TrainingConfig, n_members: int, n_inputs: int) -> BatchedEnsemble:
        """Return an untrained stack on the device."""
        if self.module is not None:
            return ModuleEnsemble(self.module, n_members, n_inputs, self.device)
        gated = not limits_weights(self.limits)
        wavy = self.continuous.tolist() if gated and self.is_smooth else []
        n_waves = min(recipe.n_waves, max(_MOST_WAVES // max(len(wavy), 1), 1))
        depth = self.depth or recipe.depth
        # Pruning more than about two thirds of the weights leaves few whole paths.
        affordable = math.sqrt(2 * (self.limits.max_nonzero or math.inf) / depth)
        width = self.width or math.ceil(min(recipe.width, affordable))
        stack = BatchedMLP(n_members, n_inputs, depth, width, self.activation, wavy, n_waves, gated)
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        stack.randomize(generator, recipe.top_frequency, recipe.wave_height)
        return (stack.steady_waves() if recipe.steady_waves else stack).to(self.device)

    def train(
        self,
        stack: BatchedEnsemble,
        objective: Objective,
        recipe: TrainingConfig,
        n_rows: int,
        finish: Finish | None = None,
    ) -> FastNet:
        """Train `stack` in place, and return the skorch net that did it."""
        batch_size = self.batch_size or recipe.batch_size
        all_epochs = self.max_epochs or recipe.n_epochs + recipe.finish_epochs
        finish_epochs = (
            min(self.max_epochs // 2, recipe.finish_epochs)
            if self.max_epochs
            else recipe.finish_epochs
        )
        n_epochs = all_epochs - finish_epochs
        n_steps = math.ceil(recipe.n_steps / max(n_epochs, 1))
        if self.max_epochs:
            n_steps = max(math.ceil(n_rows / batch_size), _FEWEST_STEPS_PER_EPOCH)
        matrices = stack.matrices()
        pruned = self.limits.max_nonzero is not None
        basis_cells = stack.n_members * matrices[0].shape[2] ** 2 if matrices else 0
        rotate_first = recipe.rotate_first and basis_cells <= _MOST_BASIS_CELLS
        # Rotated steps are dense, so they would keep reviving pruned weights.
        rotated = [] if pruned else matrices[0 if rotate_first else 1 :]
        limited = limits_weights(self.limits)
        callbacks = self.callbacks and copy_for_run(
            self.callbacks, next(self.run_numbers), n_steps + 1
        )
        net = FastNet(
            stack,
            optimizer=partial(
                Soap, total_steps=n_epochs * n_steps, rotated=rotated, pace=recipe.pace
            ),
            lr=self.learning_rate,
            max_epochs=all_epochs,
            finish=finish,
            finish_epochs=finish_epochs,
            steps_per_epoch=n_steps,
            batch_size=batch_size,
            penalty=recipe.penalty,
            project=partial(project_weights, stack, self.limits) if limited else None,
            callbacks=callbacks,
            device=self.device,
            verbose=0,
        )
        with self.task.report_subtask("training run", subtask_count=all_epochs) as task:
            net.fit(objective, task=task)
        stack.zero_grad()
        if limited:  # An early stop may have come before the budget was tight.
            project_weights(stack, self.limits, progress=1)
        return net

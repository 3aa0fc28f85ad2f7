"""The one training loop: skorch's, on batches sliced from tensors that stay on the device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

import torch
from sklearn.base import RegressorMixin
from skorch.callbacks import EpochTimer
from skorch.dataset import Dataset
from skorch.utils import TeeGenerator
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from skrobust._neural_network._backprop import Penalty, backpropagate
from skrobust._neural_network._callbacks import watch_ctrl_c
from skrobust._neural_network._pickling import PicklableNet
from skrobust._neural_network._stack import BatchedEnsemble, BatchedMLP, ForwardCache
from skrobust._utils._fit_tasks import FitTask

_CHUNK = 1024


class Batch(NamedTuple):
    """Inputs of shape (members, n, d), with their targets and row numbers."""

    X: Tensor
    y: Tensor
    rows: Tensor


class Objective(Dataset, ABC):
    """What a stack trains on: a skorch dataset that also draws its batches and scores them."""

    X: Tensor
    y: Tensor
    penalty_factor = 1.0
    is_validated = True

    @abstractmethod
    def batches(self, stack: BatchedEnsemble, n_steps: int, size: int) -> Iterator[Batch]:
        """Yield the batches of one epoch."""

    @abstractmethod
    def losses(self, prediction: Tensor, batch: Batch) -> Tensor:
        """Return the loss of each prediction."""

    def losses_and_slopes(self, prediction: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return `losses` and their derivatives. A closed form is worth an override."""
        with torch.enable_grad():
            prediction = prediction.detach().requires_grad_()
            losses = self.losses(prediction, batch)
            return losses.detach(), torch.autograd.grad(losses.sum(), prediction)[0]

    @abstractmethod
    def validate(self, stack: BatchedEnsemble, progress: float) -> tuple[Tensor, float]:
        """Return held-out predictions of `y`, and their loss. Called after each epoch."""


class Finish(Protocol):
    """Second-order training, which takes over from the optimiser for the last epochs."""

    @property
    def is_over(self) -> bool:
        """Whether another epoch on the same stack would not be worth its time."""

    def run_epoch(self, stack: BatchedMLP) -> Batch:
        """Move the weights of `stack`, and return the points that they were fitted to."""


class FastNet(RegressorMixin, PicklableNet):
    """A skorch net that trains an ensemble on an `Objective`. A step never waits for the host."""

    def __init__(
        self,
        module: BatchedEnsemble,
        *,
        steps_per_epoch: int,
        penalty: Penalty,
        project: Callable[[float], None] | None = None,
        finish: Finish | None = None,
        finish_epochs: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(module, criterion=torch.nn.Identity, **kwargs)
        self.steps_per_epoch = steps_per_epoch
        self.penalty = penalty
        self.project = project
        self.finish = finish
        self.finish_epochs = finish_epochs

    def get_default_callbacks(self) -> list:
        return [("epoch_timer", EpochTimer())]

    def get_all_learnable_params(self) -> Iterator[tuple[str, Tensor]]:
        return self.module_.named_member_parameters()

    def get_split_datasets(self, X: Objective, y: None = None) -> tuple[Objective, Dataset | None]:
        self.valid_ = Dataset(X.X.detach(), X.y)  # A new tensor, which `forward_iter` recognises
        return X, self.valid_ if X.is_validated else None

    def get_iterator(self, dataset: Dataset, training: bool = False) -> Objective:
        return self.objective_

    def partial_fit(self, X: Objective, y: None = None, *, task: FitTask, **_: Any) -> "FastNet":
        """Train as skorch does, but report each epoch to `task`, and let Ctrl-C through."""
        self.objective_ = X
        self.held_out_: Tensor | None = None
        was_stopped = False
        self.notify("on_train_begin", X=X, y=y)
        with watch_ctrl_c() if self.callbacks else nullcontext() as pressed:
            while not was_stopped and self._has_epochs_left():
                with task.report_subtask("epoch") as epoch_task:
                    try:
                        self.fit_loop(X, y, epochs=1)
                    except KeyboardInterrupt:  # skorch's callbacks raise it for an early stop.
                        if pressed is None or pressed.is_set():
                            raise
                        was_stopped = True
                was_stopped |= epoch_task.stop_requested
        last = parameters_to_vector(self.module_.parameters())
        self.notify("on_train_end", X=X, y=y)
        was_restored = not last.equal(parameters_to_vector(self.module_.parameters()))
        self.was_stopped_ = was_stopped
        # Further training would undo what such a callback has done.
        self.was_steered_ = was_stopped or was_restored or self._has_frozen_weights()
        return self

    @torch.no_grad()
    def forward_iter(self, X: Any, training: bool = False, device: str = "cpu") -> Iterator[Tensor]:
        """Predict for a callback: the members' mean, or held-out values for the validation rows."""
        rows = X.X if isinstance(X, Dataset) else X
        if self.held_out_ is not None and rows is self.valid_.X:
            yield self.held_out_.to(device)
            return
        was_training = self.module_.training
        rows = torch.as_tensor(rows, dtype=torch.float32, device=self.device)
        parts = [self.module_.train(training).average(chunk) for chunk in rows.split(_CHUNK)]
        self.module_.train(was_training)
        yield torch.cat(parts).to(device)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the data, for `Checkpoint(f_pickle=...)`."""
        return super().__getstate__() | dict.fromkeys(
            ["objective_", "finish", "held_out_", "valid_"]
        )

    @torch.no_grad()
    def run_single_epoch(self, iterator: Objective | None, training: bool, **_: Any) -> None:
        if iterator is None:
            return
        self.module_.train(training)
        if training:
            if len(self.history) > self.max_epochs - self.finish_epochs:
                losses = [self._finishing_step(iterator)]
            else:
                batches = iterator.batches(self.module_, self.steps_per_epoch, self.batch_size)
                losses = [self._step(iterator, batch) for batch in batches]
            loss = torch.stack(losses).mean().item()
            if not loss < torch.inf:
                raise ValueError(
                    f"Training diverged: lower the learning rate, learning_rate={self.lr}."
                )
            self._record("train_loss", loss)
            self.history.record("train_batch_count", len(losses))
            return
        batch = self.valid_.X, self.valid_.y
        self.notify("on_batch_begin", batch=batch, training=False)
        prediction, loss = iterator.validate(self.module_, self._progress())
        self.held_out_ = prediction
        self._record("valid_loss", loss)
        self.history.record("valid_batch_count", 1)
        self._end_batch(batch, prediction, torch.tensor(loss), training=False)

    def _record(self, name: str, loss: float) -> None:
        earlier = [epoch[name] for epoch in self.history[:-1]]
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss < min(earlier, default=torch.inf))

    def _step(self, objective: Objective, batch: Batch) -> Tensor:
        optimizer = self.optimizer_
        # Callbacks see the members' batches as one.
        seen = (batch.X.flatten(0, 1), batch.y.flatten()) if self.callbacks else None
        if seen:
            self.notify("on_batch_begin", batch=seen, training=True)
            optimizer.attach()
        prediction, losses = self._differentiate(objective, batch)
        if seen:
            for parameter in self.module_.parameters():
                if not parameter.requires_grad:  # The written-out gradient ignores freezing.
                    parameter.grad = None
            named = TeeGenerator(self.get_all_learnable_params())
            self.notify("on_grad_computed", named_parameters=named, batch=seen, training=True)
            optimizer.step()
        else:
            optimizer.update()
        if self.project:
            self.project(self._progress())
        loss = losses.mean()
        if seen:
            self._end_batch(seen, prediction.flatten(), loss, training=True)
        return loss

    def _has_epochs_left(self) -> bool:
        remaining_count = self.max_epochs - len(self.history)
        return remaining_count > self.finish_epochs or (remaining_count > 0 and self._can_finish())

    def _can_finish(self) -> bool:
        """A finish moves every weight, so it gives way to a callback that has frozen some."""
        return not (self.finish is None or self.finish.is_over or self._has_frozen_weights())

    def _has_frozen_weights(self) -> bool:
        return not all(parameter.requires_grad for parameter in self.module_.parameters())

    def _finishing_step(self, objective: Objective) -> Tensor:
        """Run an epoch of the finish, which callbacks see as one batch."""
        assert self.finish is not None
        batch = self.finish.run_epoch(self.module_)
        seen = (batch.X.flatten(0, 1), batch.y.flatten())
        self.notify("on_batch_begin", batch=seen, training=True)
        prediction = self.module_(batch.X)
        loss = objective.losses(prediction, batch).mean()
        self._end_batch(seen, prediction.flatten(), loss, training=True)
        return loss

    def _differentiate(self, objective: Objective, batch: Batch) -> tuple[Tensor, Tensor]:
        """Give each member the gradient of its mean loss. Return the predictions and losses."""
        stack, size = self.module_, batch.y.shape[1]
        if isinstance(stack, BatchedMLP):
            prediction = stack.forward(batch.X, tape := ForwardCache())
            losses, slopes = objective.losses_and_slopes(prediction, batch)
            penalty = self.penalty.under(objective.penalty_factor, min(1, 4 * self._progress()))
            backpropagate(stack, tape, slopes / size, penalty)
            return prediction, losses
        self.optimizer_.gradient.zero_()
        with torch.enable_grad():
            prediction = stack(batch.X)
            losses = objective.losses(prediction, batch)
            (losses.sum() / size).backward()
        return prediction.detach(), losses.detach()

    def _end_batch(self, batch: tuple, prediction: Tensor, loss: Tensor, training: bool) -> None:
        prefix = "train" if training else "valid"
        self.history.record_batch(f"{prefix}_loss", loss.item())
        self.history.record_batch(f"{prefix}_batch_size", len(prediction))
        self.notify("on_batch_end", batch=batch, training=training, loss=loss, y_pred=prediction)

    def _progress(self) -> float:
        return self.optimizer_.steps_taken / max(self.optimizer_.total_steps, 1)

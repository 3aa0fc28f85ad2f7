"""Out-of-fold training: each member of a stack leaves out a share of the rows."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from skrobust._neural_network._loop import Batch, Objective
from skrobust._neural_network._stack import BatchedEnsemble
from skrobust._preprocessing._folds import N_FOLDS, draw_rows
from skrobust._utils._typing import Array

_CHUNK = 512


class FoldObjective(Objective):
    """Rows that member k trains on, in proportion to their weight, unless they are in fold k."""

    def __init__(
        self, X: Tensor, y: Tensor, weights: Array, folds: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(X, y)
        self.weights, self.folds, self.rng = weights, folds, rng
        size = int(np.bincount(folds).max())
        held_out = [np.flatnonzero(folds == fold) for fold in range(N_FOLDS)]
        padded = np.stack([np.pad(rows, (0, size - len(rows))) for rows in held_out])
        places = np.empty(len(folds), dtype=np.int64)
        for fold, rows in enumerate(held_out):
            places[rows] = fold * size + np.arange(len(rows))
        self._held_out = torch.from_numpy(padded).to(X.device)
        self._places = torch.from_numpy(places).to(X.device)

    def release_folds(self) -> None:
        """Let every member train on every row, which leaves none to validate on."""
        self.folds, self.is_validated = np.full_like(self.folds, -1), False

    def batches(self, stack: BatchedEnsemble, n_steps: int, size: int) -> Iterator[Batch]:
        draws = [
            draw_rows(self.weights * (self.folds != member), n_steps * size, self.rng)
            for member in range(stack.n_members)
        ]
        steps = np.stack([rows.reshape(n_steps, size) for rows in draws], axis=1)
        for rows in torch.from_numpy(steps).to(self.X.device):
            X = self.X.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            yield Batch(X, self.y.take(rows), rows)

    @torch.no_grad()
    def out_of_fold(self, stack: BatchedEnsemble) -> Tensor:
        """Predict each row with the member that left it out."""
        chunks = [stack(self.X[rows]) for rows in self._held_out.split(_CHUNK, dim=1)]
        return torch.cat(chunks, dim=1).take(self._places)

    def validate(self, stack: BatchedEnsemble, progress: float) -> tuple[Tensor, float]:
        prediction = self.out_of_fold(stack)
        return prediction, self.mean_loss(prediction)

    def row_losses(self, prediction: Tensor) -> Array:
        """Return the losses of one prediction for each row."""
        rows = torch.arange(len(self.y), device=self.y.device)
        return to_array(self.losses(prediction, Batch(self.X, self.y, rows)))

    def mean_loss(self, prediction: Tensor) -> float:
        """Return the weighted mean of `row_losses`."""
        return float(np.average(self.row_losses(prediction), weights=self.weights))


def to_array(values: Tensor) -> Array:
    """Return a tensor as a double-precision array on the host."""
    return values.detach().cpu().numpy().astype(np.float64)

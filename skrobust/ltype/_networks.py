"""The candidates that are ensembles of networks, with one member for each fold."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skrobust._contamination._training_data import TransformedData
from skrobust._neural_network._folds import FoldObjective, to_array
from skrobust._neural_network._loop import Batch
from skrobust._neural_network._stack import BatchedEnsemble, BatchedMLP
from skrobust._neural_network._trainer import Trainer, TrainingConfig
from skrobust._preprocessing._folds import N_FOLDS
from skrobust._utils._typing import Array
from skrobust.ltype._candidates import Candidate, MeanProblem

REFIT_LEARNING_RATE_FACTOR = 0.85
BATCH_SIZE = 512


class _MeanObjective(FoldObjective):
    """The squared loss, under a prior whose strength follows the out-of-fold error."""

    def __init__(
        self, problem: MeanProblem, view: TransformedData, start: Array, trainer: Trainer
    ) -> None:
        targets, weights, self.unit = problem.transform(view)
        inputs = view.scaler.squash(torch.from_numpy(view.scaled), trainer.is_smooth).numpy()
        tensors = trainer.tensor(inputs), trainer.tensor(targets)
        super().__init__(*tensors, weights, problem.data.folds, trainer.rng)
        self._update_penalty(self.unit.rounded(view.transformer.transform(start)))

    def losses(self, prediction: Tensor, batch: Batch) -> Tensor:
        return self.losses_and_slopes(prediction, batch)[0]

    def losses_and_slopes(self, prediction: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        errors = prediction - batch.y
        return errors.square().mul_(0.5), errors

    def validate(self, stack: BatchedEnsemble, progress: float) -> tuple[Tensor, float]:
        output = self.out_of_fold(stack)
        self._update_penalty(to_array(output))
        return output, self.mean_loss(output)

    def _update_penalty(self, output: Array) -> None:
        mean_error = np.average(np.abs(to_array(self.y) - output), weights=self.weights)
        self.penalty_factor = np.pi / 2 * mean_error**2  # The variance, if errors are Gaussian


def train_ensemble(
    problem: MeanProblem,
    view: TransformedData,
    start: Array,
    trainer: Trainer,
    config: TrainingConfig,
    ensemble: BatchedEnsemble | None = None,
) -> Candidate:
    """Train a new ensemble, or go on training `ensemble`. `start` is the best prediction so far."""
    objective = _MeanObjective(problem, view, start, trainer)
    # Each run has fresh callbacks, so the weights that the last run's have frozen train again.
    ensemble = (
        ensemble.requires_grad_()
        if ensemble
        else trainer.build(config, N_FOLDS, view.scaled.shape[1])
    )
    net = trainer.train(ensemble, objective, config, len(start))
    with torch.no_grad():
        batches = objective.X.split(BATCH_SIZE)
        variances = [ensemble(rows.expand(N_FOLDS, -1, -1)).var(0) for rows in batches]
    candidate = Candidate(
        view,
        objective.unit,
        oof_output=to_array(objective.out_of_fold(ensemble)),
        ensemble=ensemble,
        net=net,
        config=config,
        member_variance=to_array(torch.cat(variances)),
    )
    return candidate.correct_mean(problem)


def refit_ensemble(
    candidate: Candidate, member_count: int, problem: MeanProblem, trainer: Trainer
) -> Candidate:
    """Go on training `member_count` members on all rows, as each has so far missed one fold."""
    net, config, ensemble = candidate.net, candidate.config, candidate.ensemble
    if net is None or net.was_steered_ or trainer.is_restricted:
        return candidate
    assert config is not None
    assert isinstance(ensemble, BatchedMLP)
    objective = _MeanObjective(problem, candidate.view, candidate.oof_prediction, trainer)
    objective.release_folds()
    ensemble = ensemble.trimmed(member_count)
    pace = REFIT_LEARNING_RATE_FACTOR * config.pace
    config = config._replace(n_steps=net.optimizer_.steps_taken, n_epochs=1, pace=pace)
    trainer = replace(trainer.without_callbacks(), max_epochs=None)
    trainer.train(ensemble, objective, config, len(problem.targets))
    return replace(candidate, ensemble=ensemble, unit=objective.unit)

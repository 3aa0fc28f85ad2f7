"""Format 1's ensemble of small MLPs, which predicts the log of the noise scale.

Each member is trained without one fold of the rows.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from skrobust._serialization._frozen._format_1._soap import Soap
from skrobust._utils._persistence import State
from skrobust._utils._typing import Array

FOLD_COUNT = 5
PERIODIC_COLUMNS_INDEX = 5  # In the "layout" of a record
MIN_ROWS = 100
WIDTH = 16
BATCH_SIZE = 128
MAX_LOG_SCALE = 4.0
MAX_INPUT = 10.0
DEGREES_OF_FREEDOM = 6.0
LOG_PEAK_DENSITY = -0.9604  # Of Student's t with DEGREES_OF_FREEDOM


Parameters = dict[str, Tensor]  # By their saved keys. The first axis is the member.


def predict_scale(record: State, inputs: Array) -> Array:
    """Return the geometric mean of the members' scales, given the `record` of their branch."""
    (ensemble,) = record["stacks"]
    parameters = {key: torch.tensor(values).double() for key, values in ensemble["arrays"].items()}
    periodic_columns = ensemble["layout"][PERIODIC_COLUMNS_INDEX]
    log_scales = [
        _predict_members(parameters, periodic_columns, batch.expand(FOLD_COUNT, -1, -1)).mean(0)
        for batch in torch.from_numpy(inputs.clip(-MAX_INPUT, MAX_INPUT)).split(4096)
    ]
    return torch.cat(log_scales).clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp().numpy()


def _predict_members(parameters: Parameters, periodic_columns: list[int], inputs: Tensor) -> Tensor:
    """Map inputs of shape (FOLD_COUNT, rows, columns) to each member's log scales."""
    values, first_weights = inputs.mT, parameters["weights.0"]
    if periodic_columns:
        periodic_inputs = values[:, periodic_columns, None]
        angles = torch.addcmul(parameters["phases"], parameters["frequencies"], periodic_inputs)
        values = torch.cat([values, angles.sin().flatten(1, 2)], dim=1)
    if (gates := parameters.get("gates")) is not None:  # Saved weights already include them.
        periodic_gates = gates[:, periodic_columns] * parameters["amplitudes"]
        first_weights = first_weights * torch.cat([gates.mT, periodic_gates.flatten(1)[:, None]], 2)
    values = torch.baddbmm(parameters["biases.0"], first_weights, values)
    for layer in 1, 2:
        weights, biases = parameters[f"weights.{layer}"], parameters[f"biases.{layer}"]
        values = torch.baddbmm(biases, weights, torch.nn.functional.silu(values))
    return values.squeeze(1)


@torch.inference_mode(False)
def fit_scale_network(
    inputs: Array,
    residuals: Array,
    weights: Array,
    folds: Array,
    periodic_columns: list[int],
    rng: np.random.Generator,
) -> tuple[State | None, Array]:
    """Return the record, or None if a constant scale is as good, and the out-of-fold scales."""
    if len(residuals) < MIN_ROWS:
        return None, np.ones(len(residuals))
    X, y = torch.tensor(inputs).float(), torch.tensor(residuals).float()
    parameters = _initialize_parameters(X.shape[1], len(periodic_columns), int(rng.integers(2**63)))
    step_count = int(np.clip(3 * len(y) ** 0.5, 60, 1000))
    draws = [
        _draw_rows(weights * (folds != fold), step_count * BATCH_SIZE, rng)
        for fold in range(FOLD_COUNT)
    ]
    batches = torch.from_numpy(np.stack(draws)).split(BATCH_SIZE, dim=1)
    _train_parameters(parameters, periodic_columns, X, y, batches)

    log_scales = _predict_members(
        parameters, periodic_columns, X.expand(FOLD_COUNT, -1, -1)
    ).detach()
    log_scales = log_scales[torch.tensor(folds), torch.arange(len(y))]
    log_scales = log_scales.clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE)
    constant = torch.full_like(y, np.average(log_scales.numpy(), weights=weights))
    gains = weights * (_compute_losses(constant, y) - _compute_losses(log_scales, y)).numpy()
    if gains.sum() <= 1.5 * np.linalg.norm(gains):
        return None, np.ones(len(residuals))
    arrays = {key: values.detach().numpy() for key, values in parameters.items()}
    ensemble = {"arrays": arrays, "layout": {PERIODIC_COLUMNS_INDEX: periodic_columns}}
    return {"stacks": [ensemble]}, log_scales.double().exp().numpy()


def _initialize_parameters(input_count: int, periodic_count: int, seed: int) -> Parameters:
    generator = torch.Generator().manual_seed(seed)
    frequency_count = int(np.clip(256 // max(periodic_count, 1), 1, 3))

    def allocate_tensor(*shape: int) -> Tensor:
        return torch.ones(FOLD_COUNT, *shape, dtype=torch.float32)

    parameters = {"gates": allocate_tensor(input_count, 1)}
    sizes = [input_count + periodic_count * frequency_count, WIDTH, WIDTH, 1]
    for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        weights, biases = allocate_tensor(fan_out, fan_in), allocate_tensor(fan_out, 1)
        parameters[f"weights.{layer}"] = weights.normal_(std=fan_in**-0.5, generator=generator)
        parameters[f"biases.{layer}"] = biases.normal_(std=0.3, generator=generator)
    parameters["weights.2"] *= 0.1
    parameters["biases.2"].zero_()
    frequencies, phases = (allocate_tensor(periodic_count, frequency_count, 1) for _ in range(2))
    frequencies.log_normal_(0, 0.3, generator=generator)
    frequencies *= torch.logspace(0, math.log10(6), frequency_count, dtype=torch.float32)[:, None]
    parameters["frequencies"] = frequencies
    parameters["phases"] = phases.uniform_(0, 2 * math.pi, generator=generator)
    parameters["amplitudes"] = 0.5 * frequencies[..., 0] ** -0.75
    return parameters


def _draw_rows(weights: Array, draw_count: int, rng: np.random.Generator) -> Array:
    """Draw row indices by systematic resampling, in random order."""
    cumulative = np.cumsum(weights)
    positions = (np.arange(draw_count) + rng.random()) * (cumulative[-1] / draw_count)
    return rng.permutation(np.searchsorted(cumulative[:-1], positions, side="right"))


def _compute_losses(log_scales: Tensor, residuals: Tensor) -> Tensor:
    """Return the negative log density of Student's t."""
    log_scales = log_scales.clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE)
    ratios = (residuals * (-log_scales).exp()).square() / DEGREES_OF_FREEDOM
    return -(LOG_PEAK_DENSITY - log_scales - (DEGREES_OF_FREEDOM + 1) / 2 * ratios.log1p())


@torch.enable_grad()
def _train_parameters(
    parameters: Parameters,
    periodic_columns: list[int],
    X: Tensor,
    y: Tensor,
    batches: tuple[Tensor, ...],
) -> None:
    optimizers = [
        Soap(values.requires_grad_(), len(batches), is_rotated=key == "weights.1")
        for key, values in parameters.items()
    ]
    for step, rows in enumerate(batches):
        log_scales = _predict_members(parameters, periodic_columns, X[rows])
        loss = _compute_losses(log_scales, y[rows]).sum() / BATCH_SIZE
        penalty = 3 * (parameters["gates"].abs().sum() + parameters["weights.0"].square().sum())
        penalty += 0.6 * (parameters["amplitudes"].abs() + 1 / 30).log().sum()
        loss += min(1, 4 * step / len(batches)) * penalty / len(y)
        gradients = torch.autograd.grad(loss, [*parameters.values()], materialize_grads=True)
        for optimizer, gradient in zip(optimizers, gradients, strict=True):
            optimizer.apply_gradient(gradient, step)

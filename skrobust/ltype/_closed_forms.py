"""The candidates whose output weights are solved for: lines, and one wide layer of sines.

They are held out by the folds of the networks, or they would look better than those.
"""

import numpy as np
import torch
from sklearn.decomposition import PCA

from skrobust._contamination._training_data import TransformedData
from skrobust._gaussian_process._fourier_features import (
    RandomFourierFeatures,
    draw_waves,
    tune_on_sample,
)
from skrobust._gaussian_process._line import Line, tune_line
from skrobust._gaussian_process._ridge import fit_ridge
from skrobust._neural_network._stack import BatchedMLP
from skrobust._neural_network._trainer import Trainer
from skrobust._utils._robust import residual_scale
from skrobust._utils._typing import Array
from skrobust.ltype._candidates import Candidate, MeanProblem
from skrobust.ltype._steps import fit_steps

_MOST_COLUMNS = 1000  # Solving takes the cube of this.
_MOST_WAVE_ROWS = 10_000  # By this size, the trained nets have left the sines no share.
_N_PAIRS = 256
_NEGLIGIBLE = 0.02  # Of the errors. The lowest sines, which add no more, only slow a prediction.
_TUNING_ROWS = 400
_N_COMPONENTS = 15
_COLLINEAR = 0.99  # Columns are nearly collinear if those components hold this share of them.
_SLOW = 1e-4  # A sine of this frequency is a line, to seven digits.


def fit_closed_forms(problem: MeanProblem, trainer: Trainer) -> dict[str, Candidate]:
    """Return each closed form, by its name. Only lines enter where the user has set a shape."""
    data, plain = problem.data, problem.data.views[0]
    if plain.scaled.shape[1] > _MOST_COLUMNS:
        return {}
    candidates = {f"{view.name}line": fit_line(problem, view, data.folds) for view in data.views}
    if trainer.depth or trainer.width or not trainer.is_smooth or len(data.y) > _MOST_WAVE_ROWS:
        return candidates
    candidates |= {
        f"{view.name}waves": _fit_sines(problem, view, trainer.rng) for view in data.views
    }
    inputs = RandomFourierFeatures.inputs(plain.scaler, plain.scaled)
    if steps := _fit_steps(problem, plain, inputs):
        candidates["steps"] = steps
    if (axes := _find_principal_axes(inputs, problem.weights)) is not None:
        candidates["components"] = _fit_sines(problem, plain, trainer.rng, axes)
    return candidates


def fit_line(problem: MeanProblem, view: TransformedData, folds: Array | None) -> Candidate:
    """Fit a ridge regression."""
    inputs, (z, weights, unit) = Line().inputs(view.scaler, view.scaled), problem.transform(view)
    line = tune_line(inputs, z, weights)
    fit = fit_ridge(line, inputs, z, weights, folds)
    offset, slopes = line.unpack(fit.coef)
    return Candidate(view, unit, fit.held_out, offset, slopes=slopes).correct_mean(problem)


def _fit_sines(
    problem: MeanProblem, view: TransformedData, rng: np.random.Generator, axes: Array | None = None
) -> Candidate:
    """Fit a layer of sines of the inputs, or of their images under the affine map `axes`."""
    inputs = RandomFourierFeatures.inputs(view.scaler, view.scaled)
    inputs = inputs if axes is None else inputs @ axes[:-1] + axes[-1]
    z, weights, unit = problem.transform(view)
    order = rng.permutation(problem.data.tuning_order)
    prior = tune_on_sample(
        inputs, z, weights, order, size=int(_TUNING_ROWS / len(problem.data.views) ** 0.5)
    )
    waves = draw_waves(prior, _N_PAIRS, int(rng.integers(2**31)))
    fit = fit_ridge(waves, inputs, z, weights, problem.data.folds)

    # Each sine and its cosine make one sine with a phase, and the line is one more, very slow.
    terms, sines, cosines = np.split(fit.coef, [len(waves.line), len(waves.line) + _N_PAIRS])
    offset, *slopes = terms * waves.line
    height = np.abs(slopes).sum() / _SLOW + 1e-30
    frequencies = np.column_stack([waves.frequencies, np.divide(slopes, height)])
    phases = np.r_[np.arctan2(cosines, sines), 0]
    heights = np.r_[waves.amplitudes * np.hypot(sines, cosines), height]
    order = np.argsort(heights**2, kind="stable")
    allowance = _NEGLIGIBLE * residual_scale(z - fit.held_out, weights)
    kept = np.sort(
        order[(np.cumsum(heights[order] ** 2 / 2) >= allowance**2) | (order == _N_PAIRS)]
    )
    frequencies, phases, heights = frequencies[:, kept], phases[kept], heights[kept]
    if axes is not None:
        frequencies, phases = axes[:-1] @ frequencies, phases + axes[-1] @ frequencies
    ensemble = _build_layer(
        "sine", [each[None] for each in (frequencies.T, heights, phases, np.zeros(1))]
    )
    return Candidate(view, unit, fit.held_out, float(offset), ensemble).correct_mean(problem)


def _fit_steps(problem: MeanProblem, view: TransformedData, inputs: Array) -> Candidate | None:
    """Fit a line with jumps, if there are any."""
    (z, weights, unit), folds = problem.transform(view), problem.data.folds
    if (layers := fit_steps(inputs, z, weights, folds, tune_line(inputs, z, weights))) is None:
        return None
    ensemble = _build_layer("tanh", layers)
    with torch.no_grad():
        outputs = ensemble(torch.tensor(inputs).double().expand(ensemble.n_members, -1, -1))
    return Candidate(view, unit, outputs.numpy()[folds, np.arange(len(z))], ensemble=ensemble)


def _build_layer(activation: str, layers: list[Array]) -> BatchedMLP:
    """Return a stack of one hidden layer with the given weights and then biases."""
    n_members, width, n_inputs = layers[0].shape
    stack = BatchedMLP(n_members, n_inputs, 1, width, activation, gated=False).double()
    with torch.no_grad():
        for parameter, values in zip([*stack.weights, *stack.biases], layers, strict=True):
            parameter.copy_(torch.tensor(values).view_as(parameter))
    return stack


def _find_principal_axes(inputs: Array, weights: Array) -> Array | None:
    """Return a map to a few whitened directions, if they hold nearly all of many inputs."""
    inputs = inputs[weights > 0.5 * weights.mean()].astype(float)
    n_components = min(_N_COMPONENTS, len(inputs) // 5)
    if not 2 <= n_components < inputs.shape[1] / 2 or not np.ptp(inputs, axis=0).any():
        return None
    pca = PCA(n_components, svd_solver="covariance_eigh").fit(inputs)
    if pca.explained_variance_ratio_.sum() < _COLLINEAR:
        return None
    axes = pca.components_.T / np.sqrt(pca.explained_variance_ + 1e-10 * pca.explained_variance_[0])
    return np.vstack([axes, -pca.mean_ @ axes])

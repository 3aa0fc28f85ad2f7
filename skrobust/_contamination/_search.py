"""Fits a `ContaminationMixture` from several starts, then tries larger versions of the best."""

from dataclasses import replace

import numpy as np

from skrobust._contamination._classification import classify_copies
from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._em import (
    GROSS_CENTER,
    GROSS_SCALE,
    MixtureEM,
    MixtureFit,
    estimate_marginal,
)
from skrobust._contamination._mixture import (
    FIRST_COPY,
    GROSS,
    MIN_SCALE,
    PRIMARY_COPY,
    TINY,
    ContaminationMixture,
    Copy,
    Noise,
)
from skrobust._contamination._ramps import RampModel, evaluate_ramps, find_boxes
from skrobust._preprocessing._target_transformer import Transformer
from skrobust._utils._robust import find_mode, residual_scale
from skrobust._utils._student import TwoPieceStudent
from skrobust._utils._typing import Array

RIGID_FACTORS = (-1, 1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3)  # A lost sign, or a moved decimal point
INLIER_Z_THRESHOLD = 3.0
RAW_RESIDUAL_FACTOR = 0.75  # Raw errors have heavier tails than transformed ones.
MIN_COPY_ROW_COUNT = 3
MIN_COPY_SHARE = 0.3  # Of the unexplained rows, for a proposed copy to start on


def search_mixture(
    em: MixtureEM,
    point_rows: OutOfFoldData,
    starts: list[ContaminationMixture],
    is_thorough: bool,
) -> MixtureFit:
    """Return the fit with the highest score. `point_rows` are those that `em` leaves out."""
    all_rows = em.data.append(point_rows)

    def run_all(mixtures: list[ContaminationMixture], *others: MixtureFit) -> MixtureFit:
        fits = [classify_copies(em.run(_remove_gates(each)), em, all_rows) for each in mixtures]
        return max([*others, *fits], key=lambda fit: fit.score)

    if not is_thorough:
        return run_all(starts)
    # Powers of ten can explain an offset's rows too, so it is also tried without them.
    offsets = [each for start in starts[-2:-1] for each in _propose_copies(start, em.data)[:1]]
    best = run_all([*starts, *offsets, *_propose_copies(starts[-1], em.data)])
    if not em.is_flexible:
        return best
    mixture = best.mixture
    proposals = _propose_boxes(best, all_rows)
    if mixture.weights[GROSS:FIRST_COPY].sum() * em.data.weights.sum() > MIN_COPY_ROW_COUNT:
        proposals += _propose_copies(mixture, em.data)[:1]
    # Inlier structure need not lie at a power of ten exactly.
    copies = tuple(replace(copy, is_fitted=True) if copy.gate else copy for copy in mixture.copies)
    if (freed := replace(mixture, copies=copies)).is_fitted.sum() > mixture.is_fitted.sum():
        proposals.append(freed)
    return run_all(proposals, best)


def make_starts(
    data: OutOfFoldData, transformer: Transformer, zero: float, residuals: Array
) -> list[ContaminationMixture]:
    """Return a start with heavy tails, and one with light tails beside every rigid error."""
    mode = find_mode(residuals, 0.5)
    scale = max(residual_scale((residuals - mode) / data.std_inflation, data.weights), MIN_SCALE)
    noise = Noise(data.location + mode, scale * data.std_inflation, np.zeros(()))
    plain = ContaminationMixture(
        transformer=transformer,
        zero=zero,
        location_coef=np.array([mode, 1, 0]),
        scale_model=RampModel(np.log([scale])),
        shape=TwoPieceStudent(degrees_of_freedom=4.0),
        weights=np.array([0.99, 0.01, 0]),
        copies=(),
        gross_center=GROSS_CENTER,
        gross_scale=GROSS_SCALE,
        marginal=estimate_marginal(noise, data.weights),
        min_scale=MIN_SCALE + (2 / len(data.y)) ** 4,  # A handful of rows can agree by chance.
    )
    rigid = replace(
        plain,
        shape=TwoPieceStudent(degrees_of_freedom=15.0),
        weights=np.r_[0.8, 0.05, 0.08, np.full(len(RIGID_FACTORS), 0.01)],
        copies=tuple(Copy(factor=factor) for factor in RIGID_FACTORS),
    )
    return [plain, rigid]


def _propose_copies(
    mixture: ContaminationMixture, data: OutOfFoldData
) -> list[ContaminationMixture]:
    """Return `mixture` with a shifted copy, and with a scaled one, on rows that it leaves out."""
    noise, zero = mixture.locate(data), mixture.zero
    mode = mixture.transformer.inverse_transform(noise.mode)
    copies = PRIMARY_COPY, *mixture.copies
    distances = np.abs([mixture.compute_residuals(data.y, noise, copy) for copy in copies])
    is_far = distances.min(axis=0) > INLIER_Z_THRESHOLD
    # A wide noise on a log scale can hide an offset, which stands out among the raw errors.
    errors = data.y - mode
    error_scale = residual_scale(errors) + MIN_SCALE
    distances[0] = RAW_RESIDUAL_FACTOR * np.abs(errors) / error_scale
    is_offset = is_far | (distances.min(axis=0) > INLIER_Z_THRESHOLD)
    proposals = []
    if is_offset.sum() >= MIN_COPY_ROW_COUNT:
        # Under a log, a shift that starts too high gives the rows below it no responsibility.
        shift = find_mode(errors[is_offset], MIN_COPY_SHARE) - error_scale
        proposals.append(_add_copy(mixture, Copy(shift=shift), data, is_offset))
    if is_far.sum() >= MIN_COPY_ROW_COUNT and mode[is_far].min() > zero:
        factor = find_mode((data.y[is_far] - zero) / (mode[is_far] - zero), MIN_COPY_SHARE)
        proposals += [_add_copy(mixture, Copy(factor=factor), data, is_far)] if factor > 0 else []
    return proposals


def _add_copy(
    mixture: ContaminationMixture, copy: Copy, data: OutOfFoldData, mask: Array
) -> ContaminationMixture:
    """Return `mixture` with a fitted `copy`, whose weight and width start from the masked rows."""
    noise, rate = mixture.locate(data), min(np.average(mask, weights=data.weights), 0.5) / 2
    deviations = np.abs(noise.compute_scale() * mixture.compute_residuals(data.y, noise, copy))
    extra_scale = float(np.quantile(deviations[mask], MIN_COPY_SHARE))
    copies = (*mixture.copies, replace(copy, extra_scale=extra_scale, is_fitted=True))
    return replace(mixture, weights=np.append((1 - rate) * mixture.weights, rate), copies=copies)


def _propose_boxes(fit: MixtureFit, all_rows: OutOfFoldData) -> list[ContaminationMixture]:
    """Return the mixture with a scale of their own for regions in which most rows are outliers.

    Such a region holds a peak, a step or a rare group that the location has missed. A slipped
    decimal point is an error wherever it falls, so it counts neither way.
    """
    mixture, model = fit.mixture, fit.mixture.scale_model
    is_counted = mixture.is_fitted | (np.arange(len(mixture.weights)) < FIRST_COPY)
    probas = np.array([mixture.error_probas * is_counted, ~is_counted]) @ fit.responsibilities
    outlier_proba, rigid_proba = np.pad(probas, [(0, 0), (0, len(all_rows.y) - probas.shape[1])])
    if outlier_proba.sum() <= 1:
        return []
    magnitudes = np.abs(mixture.compute_residuals(all_rows.y, mixture.locate(all_rows)))
    for box in find_boxes(all_rows.features, outlier_proba, 1 + TINY - rigid_proba):
        is_inside = evaluate_ramps(box, all_rows.features).all(axis=1)
        # Each side is one of about this many thresholds that give boxes of a different content.
        penalty = len(box) * np.log(all_rows.features.size / np.sqrt(is_inside.sum() + 1))
        if outlier_proba[is_inside].sum() * -np.log(outlier_proba.mean()) > penalty:
            model = model.add_term(box, penalty, np.log1p(np.median(magnitudes[is_inside])))
    return [] if model is mixture.scale_model else [replace(mixture, scale_model=model)]


def _remove_gates(mixture: ContaminationMixture) -> ContaminationMixture:
    copies = tuple(replace(copy, gate=None, error_proba=1.0) for copy in mixture.copies)
    return replace(mixture, copies=copies)

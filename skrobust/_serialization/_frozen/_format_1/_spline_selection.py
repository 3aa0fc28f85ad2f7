"""Format 1's `SplineSmoother`, for unweighted rows with at most 10 features."""

import numpy as np

from skrobust._serialization._frozen._format_1._cube_scaler import CubeScaler
from skrobust._serialization._frozen._format_1._numerics import sample_indices, standardize_targets
from skrobust._serialization._frozen._format_1._spline_series import SeriesPosterior, Term
from skrobust._utils._typing import Array

MAX_FUNCTIONS = 1200
MAX_INTERACTION_ORDER = 4
MAX_ROUNDS = 5
MAX_PARENTS = 30
MIN_TERM_GAIN = 1.5  # In log evidence


def smooth_targets(X: Array, y: Array, seed: int) -> Array:
    """Fit a spline series to `y`, and return its values at the rows of `X`."""
    rng = np.random.default_rng(np.random.RandomState(seed).randint(2**31))
    order = np.lexsort((y, *X.T[::-1]))[sample_indices(len(y), len(y), rng)]
    scaler = CubeScaler(X)
    scaled, mean, std = standardize_targets(y[order], np.ones(len(y)))
    if std == 0:
        return y
    points = scaler.transform(X[order], rounded=True)
    medians = np.quantile(points, 0.5, axis=0, method="lower")
    is_nearly_constant = (points != medians).sum(axis=0) < min(5, len(y) / 100)
    points = np.where(is_nearly_constant, medians, points)
    posterior = TermSelector(points, scaled / scaled.std(), rng).fit_series()
    return mean + std * scaled.std() * posterior.build_design(scaler.transform(X)) @ posterior.coef


class TermSelector:
    """Forward selection of terms, within a budget of basis functions."""

    def __init__(self, X: Array, y: Array, rng: np.random.Generator) -> None:
        self.X, self.y, self.rng = X, y, rng
        self.distinct_counts = np.array([len(np.unique(column)) for column in X.T])
        self.budget = int(np.clip(20 * len(y) ** 0.5, 60, MAX_FUNCTIONS))

    def fit_series(self) -> SeriesPosterior:
        """Fit the main effects, add terms while they help, then drop the insignificant ones."""
        columns = np.flatnonzero(self.distinct_counts > 1).tolist() or [0]
        fit = SeriesPosterior(self._build_main_effects(columns), self.X, self.y, 0.1)
        active = [term.columns[0] for term in fit.select_terms(MIN_TERM_GAIN)]
        if self._get_main_effect_size(active) > 1.5 * self._get_main_effect_size(columns):
            fit = self._try_reduction(fit, self._build_main_effects(active))
        for _ in range(MAX_ROUNDS):
            if not (terms := self._propose_terms(fit)):
                break
            larger = SeriesPosterior(terms, self.X, self.y, fit.noise_variance)
            gains = fit.loo_residuals**2 - larger.loo_residuals**2
            if not (larger.cost < fit.cost - 3 and gains.sum() > 2 * np.linalg.norm(gains)):
                break
            fit = larger
        terms = fit.select_terms(MIN_TERM_GAIN)
        return fit if terms == fit.terms else self._try_reduction(fit, terms)

    def _try_reduction(self, fit: SeriesPosterior, terms: list[Term]) -> SeriesPosterior:
        reduced = SeriesPosterior(terms, self.X, self.y, fit.noise_variance)
        tolerance = MIN_TERM_GAIN * (len(fit.terms) - len(terms))
        return reduced if reduced.cost < fit.cost + tolerance else fit

    def _get_main_effect_size(self, columns: list[int]) -> int:
        count = max(int(np.sum(self.distinct_counts[columns] > 2)), 1)
        return max(2, int(min(0.4 * self.budget / count, 3 * (len(self.y) / count) ** 0.5)))

    def _build_main_effects(self, columns: list[int]) -> list[Term]:
        size = self._get_main_effect_size(columns)
        return [Term([column], self.distinct_counts, size) for column in columns]

    def _propose_terms(self, fit: SeriesPosterior) -> list[Term]:
        """Return the terms of the next larger series, or none."""
        candidates = self._rank_candidates(fit)[: max(3, self.budget // 200)]
        terms, column_count = fit.select_terms(0.3), self.X.shape[1]
        remaining = self.budget - sum(len(term.orders) for term in terms)
        if not candidates or remaining < 10 * len(candidates):
            return []
        size = remaining // (len(candidates) + min(max(column_count - 2, 0), 3))
        size = min(size, self.budget // 2)
        main_size = min(size, self._get_main_effect_size(list(range(column_count))) + 8)
        return terms + [
            Term(columns, self.distinct_counts, size if columns[1:] else main_size)
            for columns in candidates
        ]

    def _rank_candidates(self, fit: SeriesPosterior) -> list[list[int]]:
        """Return the new sets of columns that pass a score test on the residuals, best first."""
        sample = sample_indices(len(self.y), 10_000, self.rng)
        ranking = np.argsort(fit.sum_by_term(fit.coef**2))[::-1]
        present = [fit.terms[index].columns for index in ranking]
        main_effects = [columns[0] for columns in present if len(columns) == 1]
        partners = list(dict.fromkeys([*main_effects, *range(self.X.shape[1])]))
        parents = [columns for columns in present if 1 < len(columns) < MAX_INTERACTION_ORDER]

        def build_test_design(columns: list[int]) -> Array:
            if not columns:
                return np.ones((len(sample), 1))
            term = Term(columns, self.distinct_counts, 4 * len(columns))
            design = term.build_design(self.X[sample])
            return design - design.mean(axis=0)

        designs, scores = {column: build_test_design([column]) for column in partners}, {}
        for parent in [[], *([column] for column in partners), *parents[:MAX_PARENTS]]:
            weighted = build_test_design(parent) * fit.loo_residuals[sample, None]
            for column, design in designs.items():
                columns = sorted({*parent, column})
                if column not in parent and columns not in present:
                    chi2 = (weighted.T @ design) ** 2 / ((weighted**2).T @ design**2 + 1e-100)
                    sparse_score = chi2.max() - 2 * np.log(chi2.size)
                    dense_score = 1.5 * (chi2.mean() - 1) * np.sqrt(chi2.size)
                    scores[tuple(columns)] = max(sparse_score, dense_score)
        threshold = 2 * np.log(len(scores) + 1) + 3
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return [list(columns) for columns in ranked if scores[columns] > threshold]

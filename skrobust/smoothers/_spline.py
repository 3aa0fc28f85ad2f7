"""A Bayesian series of tensor-product B-splines."""

import numpy as np

from skrobust._gaussian_process._bspline import TensorSum
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import allow_for_tuning
from skrobust._utils._persistence import public
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._numerics._relevance import select_features
from skrobust.smoothers._numerics._series import SeriesFit, Term

MAX_FUNCTIONS = 1200
MAX_FEATURES = 400
MAX_ORDER = 4
MAX_ROUNDS = 5
MAX_PARENTS = 30
SMALLEST_GAIN = 1.5
SELECTION_ROWS = 50_000  # Choose the terms, which are then fitted to all rows.


def _promising_terms(fit: SeriesFit, levels: Array, rng: np.random.Generator) -> list[list[int]]:
    """Return sets of columns whose smoothest products explain the residuals, the best first."""
    sample = sample_index(len(fit.rows.y), 10_000, rng)
    X, _, weights = fit.rows.take(sample)
    residuals = weights * fit.held_out_residuals[sample]
    strengths = [np.sum(coef**2) for coef in fit.by_term(fit.coef)]
    present = [fit.terms[index].columns for index in np.argsort(strengths)[::-1]]
    # A column with no effect of its own can still interact.
    singles = [columns[0] for columns in present if len(columns) == 1] + list(range(X.shape[1]))
    partners = list(dict.fromkeys(singles))[:MAX_PARENTS]
    parents = [columns for columns in present if 1 < len(columns) < MAX_ORDER][:MAX_PARENTS]

    def probe(columns: list[int]) -> Array:
        if not columns:
            return np.ones((len(X), 1))
        design = Term(columns, levels, 4 * len(columns)).design(X)
        return design - design.mean(axis=0)

    partner_probes = [probe([column]) for column in partners]
    splits = np.cumsum([design.shape[1] for design in partner_probes])[:-1]
    probes = np.hstack(partner_probes)
    scores = {}
    for parent in [[], *([column] for column in partners), *parents]:
        weighted = probe(parent) * residuals[:, None]
        chi_squares = (weighted.T @ probes) ** 2 / ((weighted**2).T @ probes**2 + 1e-100)
        for column, block in zip(partners, np.split(chi_squares, splits, axis=1), strict=True):
            columns = sorted({*parent, column})
            if column not in parent and columns not in present:
                # One strong product counts, and so do many weak ones.
                peak = block.max() - 2 * np.log(block.size)
                scores[tuple(columns)] = max(peak, 1.5 * (block.mean() - 1) * np.sqrt(block.size))
    threshold = 2 * np.log(len(scores) + 1) + 3
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return [list(columns) for columns in ranked if scores[columns] > threshold]


def _is_better(larger: SeriesFit, smaller: SeriesFit) -> bool:
    """Say whether the evidence rises, and the held-out error falls on more than a few rows."""
    gains = smaller.rows.weights * (smaller.held_out_residuals**2 - larger.held_out_residuals**2)
    return larger.cost < smaller.cost - 3 and gains.sum() > 2 * np.linalg.norm(gains)


def _simpler(smaller: SeriesFit, larger: SeriesFit) -> SeriesFit:
    """Prefer `smaller`, unless the terms that it lacks mattered together, though not one by one."""
    allowance = SMALLEST_GAIN * (len(larger.terms) - len(smaller.terms))
    return smaller if smaller.cost < larger.cost + allowance else larger


def _without_rare_flags(X: Array) -> Array:
    """Make constant the columns that set only a few rows apart, which a term would memorise."""
    usual = np.quantile(X, 0.5, axis=0, method="lower")
    return np.where((usual != X).sum(axis=0) < min(5, len(X) / 100), usual, X)


class _Selection:
    """The choice of terms, within a budget of functions that is set before any is built."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows = rows
        self.rng = rng
        self.levels = np.array([len(np.unique(column)) for column in rows.X.T])
        self.budget = int(np.clip(20 * len(rows.y) ** 0.5, 60, MAX_FUNCTIONS))

    def fit(self) -> SeriesFit:
        """Fit the main effects, add terms while they help, then drop the idle ones."""
        fit = self._main_effects()
        for _ in range(MAX_ROUNDS):
            terms = self._grown(fit)
            if not terms or not _is_better(larger := SeriesFit(terms, self.rows, fit.noise), fit):
                break
            fit = larger
        kept = fit.significant_terms(SMALLEST_GAIN)
        return fit if kept == fit.terms else _simpler(SeriesFit(kept, self.rows, fit.noise), fit)

    def _main_limit(self, columns: list[int]) -> int:
        """Return how many functions each main effect gets, if all of `columns` have one."""
        n_curved = max(int(np.sum(self.levels[columns] > 2)), 1)
        share = min(0.4 * self.budget / n_curved, 3 * (len(self.rows.y) / n_curved) ** 0.5)
        return max(2, int(share))

    def _main_effects(self) -> SeriesFit:
        def fit_columns(columns: list[int], noise: float) -> SeriesFit:
            limit = self._main_limit(columns)
            return SeriesFit(
                [Term([each], self.levels, limit) for each in columns], self.rows, noise
            )

        n_columns = min(MAX_FEATURES, self.budget // 2, max(len(self.rows.y) // 2, 10))
        selected = select_features(self.rows, n_columns, self.rng).tolist()
        columns = [each for each in selected if self.levels[each] > 1] or selected[:1]
        fit = fit_columns(columns, 0.1)
        active = [term.columns[0] for term in fit.significant_terms(SMALLEST_GAIN)]
        # Where many features are idle, their functions go to the others.
        if self._main_limit(active) > 1.5 * self._main_limit(columns):
            return _simpler(fit_columns(active, fit.noise), fit)
        return fit

    def _grown(self, fit: SeriesFit) -> list[Term]:
        """Return the terms to try next, or none."""
        found = _promising_terms(fit, self.levels, self.rng)[: max(3, self.budget // 200)]
        kept = fit.significant_terms(0.3)
        room = self.budget - sum(len(term.orders) for term in kept)
        if not found or room < 10 * len(found):
            return []
        # Some room is saved for later rounds, if there are features enough for any.
        n_shares = len(found) + min(max(len(self.levels) - 2, 0), 3)
        limit = min(room // n_shares, self.budget // 2)
        main_limit = min(limit, self._main_limit(list(range(len(self.levels)))) + 8)
        return kept + [Term(new, self.levels, limit if new[1:] else main_limit) for new in found]


@public("skrobust.smoothers")
class SplineSmoother(BaseSmoother):
    """The posterior mean of a series of tensor-product cubic B-splines with a Gaussian prior.

    The series starts with one term for each feature, and gains interactions of up to 4 features
    while the residuals call for them. The marginal likelihood sets each term's size and
    smoothness. The basis has at most 1,200 functions, whatever the shape of the data.

    Parameters
    ----------
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows and the choice of features, on large data.

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other rows, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import SplineSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 4, (300, 5))
    >>> y = X[:, 0] * X[:, 1] + np.cos(np.pi * X[:, 2]) + rng.normal(scale=0.05, size=300)
    >>> SplineSmoother(random_state=0).fit(X, y).predict([[2, 3, 1, 2, 2]]).round(1)
    array([5.])
    """

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        rows = rows._replace(X=_without_rare_flags(rows.X))
        if len(rows.y) <= SELECTION_ROWS:
            fit = _Selection(rows, rng).fit()
        else:
            fit = _Selection(rows.take(sample_index(len(rows.y), SELECTION_ROWS, rng)), rng).fit()
            fit = SeriesFit(fit.terms, rows, fit.noise)
        pairs = zip(fit.terms, fit.by_term(fit.coef), strict=True)
        coefficients = [term.spline_coefficients(coef) for term, coef in pairs]
        coefficients[0] += fit.coef[0]  # B-splines sum to 1, so any term can carry the constant.
        self.series_ = TensorSum([term.columns for term in fit.terms], coefficients)
        # A term costs its prior, and more if it was picked from many.
        price = 1.5 + np.log(max(rows.X.shape[1] / len(fit.terms), 1))
        n_tuned = price * sum(len(term.columns) for term in fit.terms)
        return allow_for_tuning(fit.held_out_residuals, n_tuned, fit.determined.sum())

    def _evaluate(self, X: Array) -> Array:
        return self.series_.evaluate(X)

    def _differentiate(self, X: Array) -> Array:
        return self.series_.differentiate(X)

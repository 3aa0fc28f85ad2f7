"""From a user's table to a verdict on each of its measured cells."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from tqdm.auto import tqdm

from skrobust._preprocessing._containers import column_names
from skrobust._preprocessing._domain import is_continuous
from skrobust._preprocessing._folds import assign_folds
from skrobust._preprocessing._table import EncodedTable, read_table
from skrobust._preprocessing._times import Dates
from skrobust._utils._threads import one_thread
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number, make_rng
from skrobust.exceptions import PlausibleOutliersWarning
from skrobust.inspection._cells import Opinion, Verdict, judge_cells, plan_rounds
from skrobust.ltype import LTypeRegressor

_MOST_CONTEXT_COLUMNS = 300
# Where rows lie apart together, the data can't say that they are wrong. They are listed at odds
# short of a flag, and lower as the group outgrows this many rows.
_GROUP_ODDS, _SMALL_GROUP = 0.5, 10


@dataclass(frozen=True)
class Findings:
    """A verdict on the distinct rows of a table, and the way back to the user's rows."""

    verdict: Verdict
    values: Array  # The judged cells, with the target last
    names: list[Any]  # Of their columns
    positions: Array  # The place of each of the user's rows

    @property
    def blamed(self) -> Array:
        """The most suspect column of each distinct row: the target, if there is none."""
        return len(self.names) - 1 - self.verdict.log_odds[:, ::-1].argmax(axis=1)

    @property
    def log_odds(self) -> Array:
        """That each of the user's rows has a wrong cell."""
        return logsumexp(self.verdict.log_odds, axis=1)[self.positions]

    @property
    def order(self) -> Array:
        """The positions of the user's rows, the most suspect first."""
        return np.argsort(-self.log_odds, stable=True)


def examine(
    X: Any, y: ArrayLike, estimator: Any, groups: ArrayLike | None, random_state: Seed, verbose: int
) -> Findings:
    """Judge the target and each column of measurements. The parameters are those of `review`."""
    check_number(verbose, "verbose", Integral, zero=True)
    if not (estimator is None or hasattr(estimator, "predict")):
        raise ValueError(f"estimator must be a regressor or None, got {estimator!r}.")
    rng = make_rng(random_state)
    with config_context(transform_output="default"):
        table = read_table(X, y, None, groups, rng)
        measured, names = _measurements(table, X)
        values = np.column_stack([table.rows.X[:, measured], table.rows.y])
        units = np.arange(len(values)) if table.groups is None else table.groups
        n_steps = len(plan_rounds(values.shape[1])) * values.shape[1]
        verbose = verbose or getattr(estimator, "verbose", 0)
        with tqdm(
            desc="review",
            total=2 * n_steps,
            bar_format="{l_bar}{bar}| {elapsed}",
            disable=not verbose,
        ) as bar:
            folds = assign_folds(len(units), rng, units)[table.positions]
            model = _prepare(estimator, random_state, rng)
            opinion = _held_out(model, X, table.given.y, groups, folds)
            firsts = np.unique(table.positions, return_index=True)[1]
            opinion = Opinion(*(part[firsts] for part in opinion))
            bar.update(n_steps)
            with one_thread():
                context = _context(np.delete(table.rows.X, measured, axis=1))
                verdict = judge_cells(values, context, units, opinion, rng, bar.update)
    names.append(_target_name(y, names))
    return Findings(_list_groups(verdict), values, names, table.positions)


def _measurements(table: EncodedTable, X: Any) -> tuple[list[int], list[Any]]:
    """Return the encoded columns that hold measurements, and the user's names for them."""
    encoder = table.encoder
    n_given = table.given.X.shape[1] - len(encoder.parsers.keys() & encoder.levels.keys())
    names = column_names(X) or [f"x{index}" for index in range(n_given)]
    sources = [*np.delete(np.arange(n_given), encoder.converted), *encoder.parsers]
    labels = {i for i, lookup in zip(encoder.levels, encoder.tables, strict=True) if lookup.any()}
    varies = is_continuous(table.rows.X[:, : len(sources)])
    measured = [
        place
        for place, source in enumerate(sources)
        if varies[place]
        and source not in labels
        and not isinstance(encoder.parsers.get(source), Dates)
    ]
    return measured, [names[sources[place]] for place in measured]


def _context(X: Array) -> Array:
    """Return the fullest of the columns that only inform, centred, with a range of 2."""
    X = np.ma.masked_invalid(X)
    X = (2 * (X - X.mean(axis=0)) / np.ma.ptp(X, axis=0)).filled(0) if X.size else X.data
    return X[:, np.sort(np.argsort(-X.std(axis=0), stable=True)[:_MOST_CONTEXT_COLUMNS])]


def _prepare(estimator: Any, random_state: Seed, rng: np.random.Generator) -> Any:
    """Return a seeded copy of the estimator, which shows no progress bar of its own."""
    model = LTypeRegressor() if estimator is None else clone(estimator)
    seed = random_state if isinstance(random_state, Integral) else int(rng.integers(2**31))
    params = model.get_params()
    changes = {key: seed for key in params if key.endswith("random_state") and params[key] is None}
    quiet = {key: type(params[key])(0) for key in params if key.endswith("verbose") and params[key]}
    return model.set_params(**changes, **quiet)


def _held_out(model: Any, X: Any, y: Array, groups: ArrayLike | None, folds: Array) -> Opinion:
    if isinstance(model, LTypeRegressor):
        # The review itself lists these outliers.
        with warnings.catch_warnings(action="ignore", category=PlausibleOutliersWarning):
            assessment = model.fit(X, y, groups=groups)._assess(X, y)
        return Opinion(assessment.expected, assessment.log_odds)
    expected = np.ravel(cross_val_predict(model, X, y, cv=PredefinedSplit(folds)))
    return Opinion(expected, np.full(len(y), -np.inf))


def _list_groups(verdict: Verdict) -> Verdict:
    sizes = np.maximum(verdict.in_group.sum(axis=0), _SMALL_GROUP)
    listed = verdict.log_odds.clip(np.log(_GROUP_ODDS * _SMALL_GROUP / sizes), np.log(_GROUP_ODDS))
    listed -= np.log(verdict.in_group.sum(axis=1, keepdims=True).clip(1))
    return replace(verdict, log_odds=np.where(verdict.in_group, listed, verdict.log_odds))


def _target_name(y: Any, taken: list[Any]) -> Any:
    own = getattr(y, "name", None) or next(iter(column_names(y)), None)
    return next((name for name in (own, "y", "target") if name and name not in taken), "(target)")

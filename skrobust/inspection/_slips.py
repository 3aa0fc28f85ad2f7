"""The law of a wrong cell: the slips that people make, and how often this table has each."""

import numpy as np
from scipy.special import logsumexp

from skrobust._utils._typing import Array
from skrobust.inspection._column import Column
from skrobust.inspection._law import Law, Scale

FACTORS = (10.0, 0.1, 100.0, 0.01, 1000.0, 0.001, -1.0)
# Each factor; then a code for "missing", some other unit, another row's value, and anything at all
_PRIOR_SHARES = np.array([0.08, 0.08, 0.03, 0.03, 0.04, 0.03, 0.03, 0.13, 0.2, 0.2, 0.15])
_PRIOR_SLIPS = 20  # How many wrong cells those shares count for
_PRIOR_WRONG, _PRIOR_ROWS = 1.5, 20  # Imagined cells and rows, which keep rates from 0 and 1
_MOST_WRONG = 0.4  # The clean cells of a column are its majority.
_CODE_ODDS = 1e4  # How much likelier a code is among wrong cells than among clean ones
_USUAL = 2.5  # In sizes
_N_STEPS = 15
_MOST_FITTED_ROWS = 10_000


def _log_ratios(column: Column, law: Law) -> Array:
    """Return, for each slip and each cell, how much likelier it makes the value than `law` does."""
    values, expected = column.values, law.quantile(0.5)
    clean, another_row = law.log_density(values), column.marginal.log_density(values)
    scaled = [
        np.where(values == 0, -np.inf, law.log_density(values / factor) - np.log(abs(factor)))
        for factor in FACTORS
    ]
    code = np.where(column.is_code, np.maximum(clean, another_row) + np.log(_CODE_ODDS), -np.inf)
    # Another unit is a factor of about e either way. Anything at all is one of about e ** 4.
    spread = column.marginal.quantile(0.75) - column.marginal.quantile(0.25)
    narrow = Scale(min(spread, np.median(np.abs(expected)) or spread) / 10)
    another_unit, anything = (
        Law(scale, scale.transform(expected), np.asarray(size * scale.knee)).log_density(values)
        for scale, size in [(narrow, 1), (Scale(spread), 4)]
    )
    ratios = np.array([*scaled, code, another_unit, another_row, anything]) - clean
    return np.where(column.is_judged, ratios, -np.inf).astype(np.float32)


def weigh_slips(columns: list[Column], laws: list[Law]) -> tuple[Array, Array]:
    """Learn each column's share of wrong cells, and each slip's share of those.

    The target is the last column. Returns, by row and column, the log odds that each cell is wrong,
    and the slip that is likelier than all others together, or -1.
    """
    log_ratios = np.array(list(map(_log_ratios, columns, laws)))
    deviations = np.array([law.deviations(c.values) for c, law in zip(columns, laws, strict=True)])
    # Usual cells are no evidence of slips. Otherwise slips would stand in for the shape of a law:
    # the low end of a uniform column would pass for values that lost a digit.
    limits = (np.square(deviations.clip(-25, 25)) - _USUAL**2).clip(0) / 2
    limits[np.array([column.is_code for column in columns])] = np.inf
    stride = -(-deviations.shape[1] // _MOST_FITTED_ROWS)
    ratios = np.exp(np.minimum(log_ratios[:, :, ::stride], limits[:, None, ::stride].clip(max=300)))
    n_columns, _, n_rows = ratios.shape
    shares, prior_odds = _PRIOR_SHARES, np.full((n_columns, n_rows), 0.05 / n_columns)
    for _ in range(_N_STEPS):
        odds = shares @ ratios * prior_odds
        totals = 1 + odds.sum(axis=0)
        shares = shares * np.einsum("jkn,jn->k", ratios, prior_odds / totals)
        shares = (shares + _PRIOR_SLIPS * _PRIOR_SHARES) / (shares.sum() + _PRIOR_SLIPS)
        prior_odds = _prior_odds(odds / totals)
    # Past the fitted rows, one cell is too few to matter to its own prior.
    prior_odds = prior_odds if stride == 1 else prior_odds.max(axis=1, keepdims=True)
    log_odds, slips = [], []
    for column, prior in zip(log_ratios, prior_odds, strict=True):
        by_slip = column + np.log(np.outer(shares, prior))
        log_odds.append(total := logsumexp(by_slip, axis=0))
        slips.append(np.where(by_slip.max(axis=0) > total - np.log(2), by_slip.argmax(axis=0), -1))
    return np.column_stack(log_odds), np.column_stack(slips)


def _prior_odds(wrong: Array) -> Array:
    """Return each cell's odds from the other cells of its column, so that none accuses itself."""
    n_columns, n_rows = wrong.shape
    counts = wrong.sum(axis=1, keepdims=True) - wrong
    if n_columns > 1:  # Features share their evidence, so one odd column raises few alarms.
        counts[:-1] = (counts[:-1] + np.median(counts[:-1], axis=0)) / 2
    rates = np.minimum((counts + _PRIOR_WRONG / n_columns) / (n_rows + _PRIOR_ROWS), _MOST_WRONG)
    return rates / (1 - rates)


def blame(log_odds: Array) -> Array:
    """Return the probability that each cell is the one wrong cell of its row."""
    return np.exp(log_odds - np.logaddexp(0, logsumexp(log_odds, axis=1, keepdims=True)))

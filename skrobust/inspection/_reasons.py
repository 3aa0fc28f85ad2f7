"""Why a cell looks wrong, in a few words.

No phrase starts with a name or a number, which a spreadsheet could take for a formula.
"""

from typing import Any

import numpy as np

from skrobust._utils._typing import Array
from skrobust.inspection._cells import Verdict
from skrobust.inspection._slips import FACTORS

_UNUSUAL = 2.5  # In deviations. Nearer than this, a cell needs no explaining.
_LEAST_NAMED_ODDS = -2.0  # A slip is only named for a cell that has a fair chance of being wrong.
_LEAST_REPEATS = 3
_NEARLY_ALL = 0.8
_SAME_SHIFT = 0.2  # As a share of the shift
_MISPLACED = 4.0  # In deviations. A swap takes two cells from past this to the usual.


def explain(verdict: Verdict, values: Array, blamed: Array, names: list[Any]) -> list[str]:
    """Return the reason for the `blamed` cell of each row of `values`."""
    deviations = verdict.deviations
    reasons = [_distance(value) for value in deviations[np.arange(len(blamed)), blamed].tolist()]
    for index, column in enumerate(verdict.columns):
        is_suspect = (blamed == index) & (verdict.log_odds[:, index] > _LEAST_NAMED_ODDS)
        is_suspect |= (blamed == index) & verdict.in_group[:, index]
        is_scaled = np.isin(verdict.slips[:, index], range(len(FACTORS)))
        is_code = column.is_code | _is_repeated(values[:, index], is_suspect, is_scaled)
        is_shifted = _agree(deviations[:, index] * verdict.laws[index].size, is_suspect & ~is_code)
        is_scaled &= ~is_shifted | (is_scaled[is_shifted].sum() > _NEARLY_ALL * is_shifted.sum())
        for row in np.flatnonzero(is_suspect).tolist():
            if is_code[row]:
                reasons[row] = "a repeated code, perhaps for a missing value"
            elif (partner := _find_swap(verdict, values, deviations, row, index)) is not None:
                reasons[row] = f"swapped with {names[partner]!r}"
            elif is_scaled[row]:
                reasons[row] = _factor(FACTORS[verdict.slips[row, index]])
            elif verdict.in_group[row, index] or is_shifted[row]:
                reasons[row] = "one of a group of rows that lies apart"
        if np.sum(is_code) == 1 and is_suspect[is_code.argmax()]:
            reasons[is_code.argmax()] = "perhaps a code for a missing value"
    return reasons


def _distance(deviation: float) -> str:
    if abs(deviation) < _UNUSUAL:
        return "nothing unusual"
    size = f"about {abs(deviation):,.0f}" if abs(deviation) < 1e6 else "over a million"
    return f"{size} deviations {'above' if deviation > 0 else 'below'} what the row suggests"


def _factor(factor: float) -> str:
    if factor < 0:
        return "the sign is wrong"
    return f"about {max(factor, 1 / factor):,.0f} times too {'large' if factor > 1 else 'small'}"


def _is_repeated(values: Array, is_suspect: Array, is_scaled: Array) -> Array:
    """Mark the values that recur, are suspect nearly wherever they do, and no factor explains."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    suspects = np.bincount(places, is_suspect)
    # In a column of few values, slips recur too.
    is_striking = suspects >= max(_LEAST_REPEATS, 3 * np.median(counts))
    is_explained = np.bincount(places, is_scaled) > _NEARLY_ALL * suspects
    return (is_striking & (suspects > _NEARLY_ALL * counts) & ~is_explained)[places]


def _agree(misfits: Array, is_suspect: Array) -> Array:
    """Mark the suspects that are all off by the same amount, if they are most of the suspects."""
    if is_suspect.sum() < 2 * _LEAST_REPEATS:
        return np.zeros_like(is_suspect)
    shift = np.median(misfits[is_suspect])
    agree = is_suspect & (np.abs(misfits - shift) < _SAME_SHIFT * abs(shift))
    return agree & (agree.sum() > is_suspect.sum() / 2)


def _find_swap(
    verdict: Verdict, values: Array, deviations: Array, row: int, index: int
) -> int | None:
    """Return a column whose cell is also out of place, where each would fit in the other's."""

    def misfit(place: int, source: int) -> float:
        column, law = verdict.columns[place], verdict.laws[place]
        value = values[row, source] / column.unit
        given_row = abs(law.scale.transform(value) - law.centre[row]) / law.size[row]
        # The rest of the row holds the other wrong cell, so a far-out value is judged alone too.
        own, alone = np.abs(column.marginal.deviations(np.array([column.values[row], value])))
        return min(given_row, alone) if own > _MISPLACED else given_row

    others = np.setdiff1d(np.flatnonzero(np.abs(deviations[row]) > _MISPLACED), index)
    misfits = [max(misfit(index, other), misfit(other, index)) for other in others]
    return others[np.argmin(misfits)] if min(misfits, default=np.inf) < _UNUSUAL else None

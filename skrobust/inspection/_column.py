"""What a column of measurements shows by itself, before it is compared with the others."""

import numpy as np

from skrobust._utils._typing import Array
from skrobust.inspection._law import Scale, marginal_law, most_likely

_CODES = np.array([-1, -9, *(sign * (10.0**n - 1) for n in range(2, 10) for sign in (1, -1))])
_COMMON_SHARE = 0.15  # A value this frequent is a floor, a cap or a class, and not a slip.
_LEAST_COMMON = 4  # In rows, for the smallest tables
_FAR_OUT = 5.0  # In deviations. Only the first round relies on it.
_LARGEST = 1e100  # Squares of values stay finite.


class Column:
    """A column in a unit of its own. Missing cells hold the median, and are not judged."""

    def __init__(self, given: Array) -> None:
        self.is_present, self.is_code = ~np.isnan(given), _find_codes(given)
        is_known = self.is_present & ~self.is_code
        distinct, counts = np.unique(given[is_known], return_counts=True)
        quartiles = np.quantile(distinct, [0.25, 0.75], method="nearest")
        self.unit = np.ptp(quartiles) or np.abs(distinct).max() or 1.0
        filled = np.where(self.is_present, given, np.median(distinct))
        with np.errstate(over="ignore"):
            self.values = np.clip(filled / self.unit, -_LARGEST, _LARGEST)
        known = self.values[is_known]
        gaps = np.diff(np.unique(known))
        self.step = max(np.quantile(gaps, 0.25) if gaps.size else 1.0, 1e-9)  # Of its rounding

        is_common = counts >= max(_COMMON_SHARE * len(known), _LEAST_COMMON)
        # Where a column comes near zero, a zero is an absence, which no measurement predicts.
        is_common |= (distinct == 0) & (counts > 1) & np.any((known != 0) & (np.abs(known) <= 1))
        self.is_judged = self.is_present & ~np.isin(given, distinct[is_common])

        sizes = np.abs(known[known != 0]) if known.any() else [1.0]
        low, middle, high = np.quantile(sizes, [0.05, 0.5, 0.95])
        knees = [1e3 * high, 2 * middle, np.sqrt(low * middle), low / 2]
        self.scales = [Scale(knee) for knee in knees]  # From linear to nearly logarithmic
        self.log_scale = self.scales[-1 if known.all() else -2]
        laws = [marginal_law(known, scale, self.step) for scale in self.scales]
        self.marginal = most_likely(laws, self.values, self.is_judged & is_known)

    @property
    def is_apart(self) -> Array:
        """Marks a minority of cells beyond a gap that is wider than the range of the majority."""
        result, is_known = np.zeros(len(self.values), dtype=bool), self.is_present & ~self.is_code
        for values in self.values, -self.values:
            ordered = np.sort(values[is_known])
            start = ordered[len(ordered) // 10]  # The other end may have wild cells of its own.
            is_gap = (np.diff(ordered) > ordered[:-1] - start) & (ordered[:-1] > start)
            is_gap[: 2 * len(ordered) // 3] = is_gap[-_LEAST_COMMON + 1 :] = False
            result |= values > ordered[:-1].min(where=is_gap, initial=np.inf)
        return result & self.is_judged & is_known

    @property
    def is_far_out(self) -> Array:
        """Marks the cells that look wrong without a glance at the rest of their rows."""
        is_far = np.abs(self.marginal.deviations(self.values)) > _FAR_OUT
        return self.is_judged & (self.is_code | is_far)


def _find_codes(values: Array) -> Array:
    """Mark the values that stand for "missing": nines or -1, apart from the rest of the column."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_candidate = np.isin(distinct, _CODES)
    others, codes = distinct[~is_candidate], []
    for value, count in zip(distinct[is_candidate], counts[is_candidate], strict=True):
        if len(others) < 2:
            break
        nearest = others[np.argsort(np.abs(others - value))[:10]]
        is_apart = np.abs(nearest[0] - value) > np.ptp(nearest)
        is_lone_negative = value < -1 and np.mean(others < 0) < 0.02
        if is_lone_negative or (is_apart and (count > 1 or value > others.max())):
            codes.append(value)
    return np.isin(values, codes)

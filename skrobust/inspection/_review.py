"""The ranked list of cells to check."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from skrobust._utils._typing import Array, Seed
from skrobust.inspection._examine import examine
from skrobust.inspection._reasons import explain

_TAIL = 0.025


def review(
    X: Any,
    y: ArrayLike,
    *,
    estimator: Any = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Any:
    """List the rows of a table by how likely each is to hold a wrong cell, and say which and why.

    The target and each column of measurements are predicted from the rest of the row, by fits that
    did not see that row. Each cell is then weighed against the slips that could have produced it.
    Categories, dates and two-valued columns help to predict the others, but are not judged.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        Raw features, as for `LTypeRegressor.fit`.
    y : array-like of shape (n_samples,)
        Raw targets.
    estimator : regressor, default=None
        Helps to predict the target. A copy of it is fitted. By default, an `LTypeRegressor`.
    groups : array-like of shape (n_samples,), default=None
        A label for rows that are not independent. No row vouches for another of its group.
    random_state : int, RandomState or None, default=None
        An integer makes the result repeatable.
    verbose : int, default=0
        If positive, show a progress bar.

    Returns
    -------
    cells : data frame of shape (n_samples, 8)
        One line for each row, the most suspect first, in the library of `X`, or pandas for an
        array. A pandas index is carried along. The columns are:

        - `row`: the position in `X`.
        - `column`: the name of the cell to blame, which may be the target.
        - `value`, `expected`: what it holds, and the median of what it should.
        - `low`, `high`: the range of 95% of clean cells in such a row.
        - `proba`: the probability that the row is clean. Below 0.5, it is flagged.
        - `reason`: the slip that explains the value, or how far out it is.

    Examples
    --------
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.inspection import review
    >>> X, y = make_smooth(200, random_state=0)
    >>> X[7, 1] *= 1000
    >>> review(X, y, random_state=0)[["row", "column"]].head(1)
       row column
    7    7     x1
    """
    findings = examine(X, y, estimator, groups, random_state, verbose)
    verdict, order, blamed = findings.verdict, findings.order, findings.blamed
    rows = findings.positions[order]
    reasons = explain(verdict, findings.values, blamed, findings.names)

    def of_blamed(cells: Array) -> Array:
        return cells[rows, blamed[rows]]

    data = {
        "row": order,
        "column": [findings.names[index] for index in blamed[rows]],
        "value": of_blamed(findings.values),
        "expected": of_blamed(verdict.quantiles(0.5)),
        "low": of_blamed(verdict.quantiles(_TAIL)),
        "high": of_blamed(verdict.quantiles(1 - _TAIL)),
        "proba": expit(-findings.log_odds[order]),
        "reason": [reasons[row] for row in rows],
    }
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not isinstance(X, pd.DataFrame):
        return nw.from_dict(data, backend=frame.implementation).to_native()
    indexed = next((each for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)), None)
    return pd.DataFrame(data, index=order if indexed is None else indexed.index[order])

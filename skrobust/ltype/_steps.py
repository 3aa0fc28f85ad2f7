"""A line with a few jumps, which every smooth candidate would blur."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from skrobust._gaussian_process._line import Line
from skrobust._preprocessing._folds import N_FOLDS
from skrobust._utils._typing import Array

_MOST_STEPS = 4
_MOST_ROWS = 3000  # Enough to place a jump more finely than any net does
_SLOW = 1e-4  # A tanh of so low a slope is a line, to seven digits.
_STEP_PRIOR = 100.0  # In deviations of the noise, so that no jump is shrunk
_PRICE = 3.0  # Times the log of the places on offer, the χ² that a step must gain


def fit_steps(
    inputs: Array, y: Array, weights: Array, folds: Array, line: Line
) -> list[Array] | None:
    """Return the weights and then the biases of each fold's layer of tanh, if there is a jump."""
    members = []
    for fold in range(N_FOLDS):
        rows = np.flatnonzero((folds != fold) & (weights > 1e-3))
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        members.append(_fit_member(inputs[rows].astype(float), y[rows], weights[rows], line))
    layers = [np.stack(each) for each in zip(*members, strict=True)]
    return layers if layers[1][:, 1:].any() else None


def _fit_member(
    inputs: Array, y: Array, weights: Array, line: Line
) -> tuple[Array, Array, Array, Array]:
    slopes, biases = np.zeros((_MOST_STEPS + 1, inputs.shape[1])), np.zeros(_MOST_STEPS + 1)
    design = line(inputs)
    coef, squares = _solve(design, y, weights)
    stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=2, random_state=0)
    for unit in range(1, _MOST_STEPS + 1 if len(y) > 3 else 0):
        tree = stump.fit(inputs, y - design @ coef, weights).tree_
        if (column := tree.feature[0]) < 0:
            break
        # The jump lies anywhere between the two nearest rows, so it rises across that gap.
        offsets = inputs[:, column] - tree.threshold[0]
        steepness = 3 / max(np.abs(offsets).min(), 1e-4)
        wider = np.column_stack([design, _STEP_PRIOR * np.tanh(steepness * offsets)])
        new_coef, new_squares = _solve(wider, y, weights)
        if len(y) * np.log(squares / new_squares) < _PRICE * np.log(inputs.size):
            break
        design, coef, squares = wider, new_coef, new_squares
        slopes[unit, column], biases[unit] = steepness, -steepness * tree.threshold[0]
    line_coef, jumps = np.split(coef, [inputs.shape[1] + 1])
    offset, trend = line.unpack(line_coef)
    height = np.abs(trend).sum() / _SLOW + 1e-30
    slopes[0] = trend / height
    heights = np.r_[height, _STEP_PRIOR * jumps, np.zeros(_MOST_STEPS - len(jumps))]
    return slopes, heights, biases, np.array([offset])


def _solve(design: Array, y: Array, weights: Array) -> tuple[Array, float]:
    weighted = design.T * weights
    coef = np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ y)
    return coef, float(weights @ (y - design @ coef) ** 2 + coef @ coef) + 1e-12

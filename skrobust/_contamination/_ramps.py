"""Sparse additive models of a log scale or a log odds, fitted by forward selection.

A ramp is a row (column, start, stop): it rises from 0 to 1 as its column goes from start to stop.
A term is a product of ramps, so a box is a term whose ramps are steps.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeRegressor

from skrobust._utils._typing import Array

# The quantiles at which candidate ramps start and stop: seven local ramps and two trends
RAMP_LEVELS = np.array(
    [[0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.05, 0.2], [0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1, 0.95, 0.8]]
)
RAMP_MASSES = np.array([1] * 7 + [7] * 2)  # Their prior probabilities, up to a factor
MAX_COLUMN_COUNT = 32
MAX_LEAF_COUNT = 8
MIN_SPLIT_GAIN = 0.1  # In squared error. Smaller gains would only cut a box into pieces.
# Among rows of equal x, a narrower ramp would read each one's own target off its location.
MIN_RAMP_WIDTH = 0.1
STEP_WIDTH = 1e-6
COEF_PRECISION = 0.1  # Of the Gaussian prior on a coefficient
COEF_PENALTY = 2.0  # In nats, for fitting a coefficient
GATE_STEP_COUNT = 8
NULL_EVIDENCE = -5.0  # In nats, for a gate when no ramp comes near to paying its penalty


@dataclass(frozen=True)
class RampModel:
    """The function ``coef[0] + Σ coef[k + 1] * terms[k]`` of the covariates."""

    coef: Array
    terms: tuple[Array, ...] = ()
    penalty: float = 0.0  # In nats, for choosing the terms

    def build_design(self, covariates: Array) -> Array:
        """Return a column of ones, and a column for each term."""
        columns = [evaluate_ramps(term, covariates).prod(axis=1) for term in self.terms]
        return np.column_stack([np.ones(len(covariates)), *columns])

    def predict(self, covariates: Array) -> Array:
        """Return the function's value at each row."""
        return self.build_design(covariates) @ self.coef

    def add_term(self, term: Array, penalty: float, coef: float = 0.0) -> "RampModel":
        """Return the model with one more term, whose choice cost `penalty` nats."""
        total_penalty = self.penalty + penalty + COEF_PENALTY
        return RampModel(np.append(self.coef, coef), (*self.terms, term), total_penalty)


class RampSelector:
    """Fisher scoring of a `RampModel` on fixed rows, with a score test for the next ramp."""

    def __init__(self, covariates: Array, response: Array, independence: Array) -> None:
        """Prepare ramps along the columns that are most related to `response`."""
        self.covariates, self.independence = covariates, independence
        bounded = covariates.clip(-2, 2)
        relevance = np.abs((response - response.mean()) @ bounded) / (bounded.std(axis=0) + 1e-3)
        columns = np.sort(np.argsort(-relevance, stable=True)[:MAX_COLUMN_COUNT])
        starts, stops = np.sort(covariates[:, columns], axis=0)[
            np.rint(RAMP_LEVELS * (len(response) - 1)).astype(int)
        ]
        ramps = np.stack(np.broadcast_arrays(columns, starts, stops), axis=-1)
        is_valid = stops > starts + MIN_RAMP_WIDTH
        self.ramps, inverse = np.unique(ramps[is_valid], axis=0, return_inverse=True)
        masses = np.bincount(inverse, np.broadcast_to(RAMP_MASSES[:, None], starts.shape)[is_valid])
        self.penalties = np.log(masses.sum() / masses * len(relevance) / len(columns))
        self.values = evaluate_ramps(self.ramps, covariates)
        self.values -= self.values.mean(axis=0)
        self.squares = self.values**2

    def update(
        self, model: RampModel, scores: Array, information: Array, min_gain: float | None = None
    ) -> RampModel:
        """Take a step, given each row's slope and curvature of the log likelihood.

        First add the best ramp, if its gain in nats passes its penalty by `min_gain`.
        """
        if min_gain is not None and len(self.ramps):
            gains = self._estimate_gains(model, scores, information) - self.penalties
            if gains.max() > COEF_PENALTY + min_gain:
                model = model.add_term(self.ramps[[gains.argmax()]], self.penalties[gains.argmax()])
        design = model.build_design(self.covariates)
        precision = COEF_PRECISION * np.eye(len(model.coef))
        gradient = scores @ design - precision[:, 1:] @ model.coef[1:]
        step = np.linalg.solve(design.T * information @ design + precision, gradient)
        return replace(model, coef=model.coef + step / max(1, np.abs(design @ step).max() / 2))

    def _estimate_gains(self, model: RampModel, scores: Array, information: Array) -> Array:
        design = model.build_design(self.covariates)
        scores, information = scores * self.independence, information * self.independence
        weighted = design.T * information
        overlaps = weighted @ self.values
        precision = weighted @ design + COEF_PRECISION * np.eye(len(model.coef))
        projections = np.linalg.solve(precision, overlaps)
        slopes = scores @ self.values - scores @ design @ projections
        curvatures = information @ self.squares - np.sum(overlaps * projections, axis=0)
        # The empirical variance of the scores keeps one extreme row from selecting a ramp.
        return slopes**2 / (np.maximum(curvatures, scores**2 @ self.squares) + 1) / 2

    def fit_gate(self, membership: Array, weights: Array) -> tuple[RampModel, float]:
        """Fit the log odds of a component, given its responsibilities under a constant rate.

        Also return the evidence for it: its penalized gain in log likelihood over that rate.
        """
        rate = (weights @ membership + 0.5) / (weights.sum() + 1)
        gate = RampModel(logit([rate]))
        for step in range(GATE_STEP_COUNT + 1):
            rates = expit(gate.predict(self.covariates))
            inside = membership * rates / rate
            ratios = inside + (1 - membership) * (1 - rates) / (1 - rate) + 1e-12
            if step < GATE_STEP_COUNT:
                scores, information = inside / ratios - rates, rates * (1 - rates)
                min_gain = (None if step % 2 else 0.0) if step else -3
                gate = self.update(gate, weights * scores, weights * information, min_gain)
            if not gate.terms:
                return gate, NULL_EVIDENCE
        return gate, float(weights * self.independence @ np.log(ratios)) - gate.penalty + 1


def evaluate_ramps(ramps: Array, covariates: Array) -> Array:
    """Return the value of each ramp at each row, of shape (n, len(ramps))."""
    columns, starts, stops = ramps.T
    return ((covariates[:, columns.astype(int)] - starts) / (stops - starts)).clip(0, 1)


def find_boxes(features: Array, response: Array, weights: Array) -> list[Array]:
    """Return the leaves of a regression tree in which the mean `response` is over 0.5, as terms."""
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_LEAF_COUNT,
        min_samples_leaf=2,
        min_impurity_decrease=MIN_SPLIT_GAIN / len(response),
        random_state=0,
    )
    nodes = tree.fit(features, response, weights).tree_
    paths: dict[int, dict] = {0: {}}  # The last threshold on each side of each column
    # A parent comes before its children.
    for node in np.flatnonzero(nodes.children_left >= 0).tolist():
        path = paths.pop(node)
        for child, side in (nodes.children_left[node], -1), (nodes.children_right[node], 1):
            paths[child] = path | {(nodes.feature[node], side): nodes.threshold[node]}
    return [
        np.array([(column, at, at + side * STEP_WIDTH) for (column, side), at in path.items()])
        for node, path in paths.items()
        if path and nodes.value[node].item() > 0.5
    ]

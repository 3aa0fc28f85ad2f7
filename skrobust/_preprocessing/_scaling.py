"""Robust scaling of the features and the target."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skrobust._preprocessing._domain import feature_domain, is_continuous
from skrobust._preprocessing._folds import in_batches
from skrobust._utils._robust import shortest_half, weighted_quantile
from skrobust._utils._typing import Array

LARGEST_VALUE = 1e6  # Standardised values stop here, so single precision cannot overflow.
SOFT_LIMIT = 4.0
HARD_LIMIT = 10.0
LINE_LIMIT = 100.0  # The inputs of a linear term stop here.
_CACHED_CELLS = 2**15  # So many doubles stay in the processor's cache between passes.


class FeatureScaler(nn.Module):
    """Centres and scales raw columns in double precision, and fills in missing values.

    A missing value becomes its column's median. Each column of `flagged` gains an indicator of
    it. `span` is the length of each continuous column's domain, and 0 for the other columns.
    `reach` is the largest size of each output inside the domain, and at least `SOFT_LIMIT`.
    A column with a positive entry in `knees` is first replaced by asinh(x / knee).
    """

    def __init__(
        self,
        centre: Array,
        gain: Array,
        span: Array,
        flagged: Array,
        reach: Array,
        knees: Array | None = None,
        limits: tuple[float, float, float] = (SOFT_LIMIT, HARD_LIMIT, LARGEST_VALUE),
    ) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.tensor(centre))
        self.gain = nn.Buffer(torch.tensor(gain))
        self.span = nn.Buffer(torch.tensor(span))
        self.flagged = nn.Buffer(torch.tensor(flagged))
        self.reach = nn.Buffer(torch.tensor(reach))
        self.knees = None if knees is None else nn.Buffer(torch.tensor(knees))
        if knees is not None:
            self.logged = nn.Buffer(torch.tensor(np.flatnonzero(knees)), persistent=False)
        self.limits = soft, hard, _ = limits
        tail_slopes = soft / self.reach * (1 - hard / self.reach).clamp(min=0)
        self.tail_slopes = nn.Buffer(tail_slopes, persistent=False) if tail_slopes.any() else None

    @classmethod
    def from_rows(cls, X: Array, weights: Array, categorical: Array) -> "FeatureScaler":
        """Measure the columns of `X`, of which those marked `categorical` hold codes."""
        low, high = feature_domain(X, weights)
        centre, gain = np.zeros((2, X.shape[1]))
        for index, column in enumerate(X.T):
            inside = (low[index] <= column) & (column <= high[index])
            if inside.any():
                centre[index], scale = _centre_and_scale(column[inside], weights[inside])
                gain[index] = 1 / scale if scale > np.finfo(float).tiny else 0
        span = (high - low) * (is_continuous(X) & ~categorical)
        flagged = np.flatnonzero(np.isnan(X).any(axis=0))
        with np.errstate(over="ignore"):
            reach = np.pad(np.maximum(high - centre, centre - low) * gain, (0, len(flagged)))
        reach = reach.clip(SOFT_LIMIT, LARGEST_VALUE).astype(np.float32)
        return cls(centre, gain, span, flagged, reach)

    @property
    def n_outputs(self) -> int:
        """The number of columns that the networks see."""
        return len(self.centre) + len(self.flagged)

    @property
    def signature(self) -> list:
        """All that `forward` depends on, as plain values that can be compared."""
        arrays = self.centre, self.gain, self.flagged, self.knees
        return [self.limits, *(each.tolist() for each in arrays if each is not None)]

    def forward(self, X: Tensor) -> Tensor:
        if self.knees is not None:
            X = X.index_copy(1, self.logged, _warp(X[:, self.logged], self.knees[self.logged]))
        scaled = ((X - self.centre) * self.gain).clamp(-self.limits[2], self.limits[2])
        missing = scaled.isnan()
        scaled = scaled.masked_fill(missing, 0)
        if len(self.flagged):
            scaled = torch.cat([scaled, 2 * missing[:, self.flagged].to(scaled.dtype)], dim=1)
        return scaled

    def with_tails(self, kept: Array) -> "FeatureScaler":
        """Return a copy in which only the `kept` outputs have a slope along their tails."""
        state = self.get_arguments()
        return FeatureScaler(**{**state, "reach": np.where(kept, state["reach"], SOFT_LIMIT)})

    def warped(self, X: Array, weights: Array, knees: Array) -> "FeatureScaler":
        """Return the scaling of the same columns, after those with `knees` go on a log scale."""
        state = self.get_arguments()
        columns = np.flatnonzero(knees)
        logs = _warp(torch.tensor(X[:, columns]), torch.tensor(knees[columns])).numpy()
        measured = self.from_rows(logs, weights, np.zeros(len(columns), dtype=bool)).get_arguments()
        for name in "centre", "gain", "reach":
            state[name] = state[name].copy()
            state[name][columns] = measured[name][: len(columns)]
        return FeatureScaler(**{**state, "knees": knees if len(columns) else None})

    def get_arguments(self) -> dict[str, Any]:
        """Return the arguments that construct an equal scaler."""
        return {k: v.numpy() for k, v in self.state_dict().items()} | {"limits": self.limits}

    def squash(self, scaled: Tensor, smooth: bool) -> Tensor:
        """Return the networks' inputs. A long tail keeps a gentle slope to the domain's end."""
        inputs = squash(scaled, smooth, *self.limits[:2])
        if self.tail_slopes is None:
            return inputs
        reach = self.reach.to(scaled)
        return inputs + self.tail_slopes.to(scaled) * scaled.clamp(-reach, reach)

    def rounded(self, X: Array) -> Array:
        """Return scaled rows in single precision, whose rounding hides the columns' units."""
        size = max(_CACHED_CELLS // X.shape[1], 1)
        return in_batches(lambda rows: self(torch.from_numpy(rows.copy())).float().numpy(), X, size)


def _centre_and_scale(values: Array, weights: Array) -> tuple[float, float]:
    distinct, positions = np.unique(values, return_inverse=True)
    # The small offset keeps the rounding of the weights from breaking ties.
    levels = np.array([0.25, 0.5, 0.75]) + 1e-9
    low, centre, high = weighted_quantile(distinct, levels, np.bincount(positions, weights))
    # Where one value fills the quartiles, the spread of the distinct values gives the scale.
    distinct_low, _, distinct_high = weighted_quantile(distinct, levels)
    return centre, max((high - low) / 1.35, (distinct_high - distinct_low) / 2)


def _warp(X: Tensor, knees: Tensor) -> Tensor:
    """Return asinh(x / knee). ONNX Runtime has no asinh for doubles."""
    ratios = (X / knees).clamp(-1e18, 1e18)  # The square fits in a float32.
    signs = 1 - 2 * (ratios < 0).to(X.dtype)
    return signs * (signs * ratios + (ratios.square() + 1).sqrt()).log()


def squash(
    scaled: Tensor, smooth: bool, soft: float = SOFT_LIMIT, hard: float = HARD_LIMIT
) -> Tensor:
    """Bound far-out inputs: smoothly, or by clipping, which keeps a network piecewise linear."""
    if smooth:
        return scaled / (1 + (scaled / soft).square().square()).sqrt().sqrt()
    return scaled.clamp(-hard, hard)


class TargetScale:
    """The centre and the scale of a target. A scale of 0 means that it is constant."""

    def __init__(self, centre: float, scale: float) -> None:
        self.centre, self.scale = centre, scale

    @classmethod
    def from_rows(cls, y: Array, weights: Array) -> "TargetScale":
        """Measure the shortest half of `y`."""
        distinct, positions = np.unique(y, return_inverse=True)
        # No repeated value, be it a zero or a code for "missing", may fill the half by itself.
        shares = np.bincount(positions, weights)
        shares = np.minimum(shares, min(0.1 * shares.sum(), shares.sum() - shares.max()) or 1)
        low, high = shortest_half(distinct, shares)
        return cls(low / 2 + high / 2, high / 1.35 - low / 1.35)

    def rounded(self, y: Array) -> Array:
        """Return scaled targets, rounded to single precision to hide their unit."""
        with np.errstate(over="ignore"):
            scaled = np.clip((y - self.centre) / (self.scale or 1), -LARGEST_VALUE, LARGEST_VALUE)
        return scaled.astype(np.float32).astype(np.float64)

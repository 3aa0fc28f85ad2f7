"""Proven ranges of a network near each row, by branch and bound."""

import torch
from torch import Tensor

from skrobust._neural_network._network import Network
from skrobust._neural_network._relaxation import Enclosure, enclose, enclosure_cost
from skrobust._neural_network._stack import BatchedMLP
from skrobust._utils._typing import Array

_SLACK = 0.15  # A box is done when it passes the values seen by less than this share of them.
_BOXES_PER_ROW = 1000
_ROWS_AT_ONCE = 128
_BOXES_AT_ONCE = 256
# In multiplications. Each doubling of the boxes gains less, so a costly network gets fewer.
_FINE_COST_PER_ROW = 7e7  # About ten milliseconds
_COARSE_COST_PER_ROW = 1e7  # Little is lost on a row that turns out to need the fine enclosure.
_COST_AT_ONCE = 4e7  # The Jacobians of so much work fit the processor's cache.


@torch.inference_mode()
def certify(network: Network, X: Array, epsilon: float) -> Array:
    """Return bounds on `network` over the L∞ ball around each encoded row."""
    if not all(isinstance(stack, BatchedMLP) for stack in network.stacks):
        raise ValueError("predict_bounds can only prove bounds for the built-in module.")
    radius = epsilon * network.span
    parts = [
        _prove(network, rows - radius, rows + radius)
        for rows in torch.tensor(X.copy()).split(_ROWS_AT_ONCE)
    ]
    return torch.cat(parts).clamp(*network.limits).numpy()


def _prove(network: Network, lows: Tensor, highs: Tensor) -> Tensor:
    """Try the coarse enclosure, which settles most rows, and then the fine one on the rest."""
    bounds, is_loose = _branch(network, lows, highs, is_fine=False)
    finer = _branch(network, lows[is_loose], highs[is_loose], is_fine=True)[0]
    bounds[is_loose] = torch.minimum(bounds[is_loose], finer)
    return bounds * torch.tensor([-1, 1])


def _branch(network: Network, lows: Tensor, highs: Tensor, is_fine: bool) -> tuple[Tensor, Tensor]:
    """Halve the boxes that might hold an extreme, until they are tight or the budget is spent.

    Return minus each row's lower bound and its upper bound, and whether its budget ran out.
    """
    n_rows, n_columns = lows.shape
    cost = enclosure_cost(network, is_fine)
    affordable = (_FINE_COST_PER_ROW if is_fine else _COARSE_COST_PER_ROW) / cost
    # Halving gains little in many dimensions.
    budget = min(_BOXES_PER_ROW * min(1, 8 / n_columns), affordable)
    size = max(min(int(_COST_AT_ONCE / cost), _BOXES_AT_ONCE), 1)
    owners, n_boxes = torch.arange(n_rows), torch.zeros(n_rows)
    # Both hold minus the lowest value, then the highest, so one maximum updates either end.
    seen, proven = lows.new_full((2, n_rows, 2), -torch.inf)
    inherited = lows.new_full((n_rows, 2), torch.inf)
    is_loose = torch.zeros(n_rows, dtype=torch.bool)
    while len(owners):
        box = _enclose_in_chunks(network, lows, highs, is_fine, size)
        bounds = torch.minimum(torch.column_stack([-box.low, box.high]), inherited)
        rising = box.slopes[:, :n_columns] > 0
        corners = torch.cat([lows.where(rising, highs), highs.where(rising, lows)])
        values = torch.from_numpy(network.predict(corners.numpy())).view(2, -1).T
        index = owners[:, None].expand(-1, 2)
        seen.scatter_reduce_(0, index, values * torch.tensor([-1, 1]), "amax")
        tolerance = _SLACK * seen.sum(1, keepdim=True).abs()
        blame, axes = box.blame[:, :n_columns].max(1)
        n_boxes += owners.bincount(minlength=n_rows)
        split = (bounds > (seen + tolerance)[owners]).any(1) & (blame > 0)
        n_halves = 2 * owners[split].bincount(minlength=n_rows)
        is_loose |= (n_halves > 0) & (n_boxes + n_halves > budget)
        split &= ~is_loose[owners]
        proven.scatter_reduce_(0, index[~split], bounds[~split], "amax")
        lows, highs = lows[split], highs[split]
        cut = torch.arange(n_columns) == axes[split, None]
        middles = lows / 2 + highs / 2
        lows, highs = (
            torch.cat([lows, middles.where(cut, lows)]),
            torch.cat([middles.where(cut, highs), highs]),
        )
        owners, inherited = owners[split].repeat(2), bounds[split].repeat(2, 1)
    return proven, is_loose


def _enclose_in_chunks(
    network: Network, lows: Tensor, highs: Tensor, is_fine: bool, size: int
) -> Enclosure:
    chunks = [
        enclose(network, low, high, is_fine)
        for low, high in zip(lows.split(size), highs.split(size), strict=True)
    ]
    return Enclosure(*map(torch.cat, zip(*chunks, strict=True)))

"""The fitted function, from raw numeric columns to predictions in the target's units."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from skrobust._neural_network._stack import BatchedEnsemble
from skrobust._preprocessing._scaling import LINE_LIMIT, FeatureScaler
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._typing import Array

_CHUNK = 512  # Rows for each thread


class Branch(nn.Module):
    """Computes ``offset + scaled @ slopes + Σ shares[k] * mean of stacks[k]`` on a `link`'s scale.

    It works in double precision, but for a user's module.
    """

    def __init__(
        self,
        standardize: FeatureScaler,
        stacks: Sequence[BatchedEnsemble],
        shares: Array,
        offset: float,
        smooth: bool,
        slopes: Array | None = None,
        link: TargetTransformer = TargetTransformer(),  # noqa: B008
        line_limit: float = LINE_LIMIT,
        ceiling: float = np.inf,
    ) -> None:
        super().__init__()
        self.standardize = standardize
        self.stacks = nn.ModuleList(stack.for_prediction() for stack in stacks)
        self.shares = nn.Buffer(torch.tensor(shares, dtype=torch.float64))
        self.offset = nn.Buffer(torch.tensor(offset, dtype=torch.float64))
        self.slopes = None if slopes is None else nn.Parameter(torch.tensor(slopes))
        self.smooth, self.link, self.line_limit = smooth, link, line_limit
        self.ceiling = ceiling
        self.eval()

    def forward(self, X: Tensor) -> Tensor:
        return self.from_scaled(self.standardize(X))

    def from_scaled(self, scaled: Tensor) -> Tensor:
        """Return the value for standardised rows, in the units of the target."""
        inputs = self.standardize.squash(scaled, self.smooth)
        total = self.offset.expand(scaled.shape[0])
        if self.slopes is not None:
            total = total + scaled.clamp(-self.line_limit, self.line_limit) @ self.slopes
        for index, stack in enumerate(self.stacks):
            total = total + self.shares[index] * stack.average(inputs)  # type: ignore[operator]
        return self.to_target(total)

    def to_target(self, values: Tensor) -> Tensor:
        """Map values on the link's scale back. The ceiling keeps a log scale from exploding."""
        if self.ceiling < np.inf:
            values = torch.minimum(values, values.new_tensor(self.ceiling))
        return self.link.inverse_transform_tensor(values)


class Network(nn.Module):
    """A weighted sum of branches, clipped to `limits`. It returns the type that it was given."""

    def __init__(
        self,
        branches: Sequence[Branch],
        weights: ArrayLike = (1.0,),
        limits: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        super().__init__()
        self.branches: Any = nn.ModuleList(branches)
        self.weights = nn.Buffer(torch.tensor(weights, dtype=torch.float64))
        self.limits = nn.Buffer(torch.tensor(limits, dtype=torch.float64))
        # For each branch, the first that scales the rows as it does, so that they are scaled once
        scalings = [branch.standardize.signature for branch in branches]
        self.sources = [scalings.index(scaling) for scaling in scalings]
        self.eval()

    @property
    def span(self) -> Tensor:
        """The length of each continuous column's domain, and 0 for the other columns."""
        return self.branches[0].standardize.span

    @property
    def stacks(self) -> list[BatchedEnsemble]:
        """The stacks of all branches."""
        return [stack for branch in self.branches for stack in branch.stacks]

    def forward(self, X: Tensor) -> Tensor:
        # Unlike broadcasting, this refuses a single column in place of several.
        rows = X.unflatten(1, self.span.shape).to(self.weights.dtype)
        branches, limits = list(self.branches), self.limits
        scaled = {index: branches[index].standardize(rows) for index in dict.fromkeys(self.sources)}
        pairs = zip(branches, self.sources, strict=True)
        parts = torch.stack([branch.from_scaled(scaled[index]) for branch, index in pairs], dim=1)
        prediction = (parts * self.weights).sum(1).clamp(limits[0], limits[1])
        return prediction.to(X.dtype) if X.is_floating_point() else prediction

    def unshared_copy(self) -> "Network":
        """Return a copy in which each branch scales the rows by its own buffers."""
        copied = copy.deepcopy(self)
        copied.sources = list(range(len(self.branches)))
        return copied

    def predict(self, X: Array) -> Array:
        """Predict for an array of encoded rows."""
        return evaluate(self.forward, X)


@torch.inference_mode()
def evaluate(function: Callable[[Tensor], Tensor], X: Array) -> Array:
    """Evaluate a row-wise function, in chunks that fit the processor's cache."""
    values, size = np.empty(len(X)), _CHUNK * torch.get_num_threads()
    for start in range(0, len(X), size):
        chunk = torch.from_numpy(np.array(X[start : start + size], dtype=np.float64))
        values[start : start + size] = function(chunk).numpy()
    return values


@torch.inference_mode(False)
@torch.enable_grad()
def value_and_gradient(function: Callable[[Tensor], Tensor], X: Array) -> tuple[Array, Array]:
    """Evaluate a row-wise function and its gradient at each row, in bounded memory."""
    values, gradients = np.empty(len(X)), np.empty(X.shape)
    for start in range(0, len(X), 2 * _CHUNK):
        rows = slice(start, start + 2 * _CHUNK)
        points = torch.tensor(X[rows], requires_grad=True)
        outputs = function(points)
        values[rows] = outputs.numpy(force=True)
        gradients[rows] = torch.autograd.grad(outputs.sum(), points)[0].numpy()
    return values, gradients

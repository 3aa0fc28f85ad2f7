"""The bounded and sparse network classes of the papers."""

import math
from numbers import Integral, Real

import torch
from sklearn.base import BaseEstimator
from torch import nn
from torch.nn.functional import normalize

from skrobust._utils._persistence import public
from skrobust._utils._validation import check_number


@public("skrobust")
class NetworkClass(BaseEstimator):
    """Limits on the networks that an estimator may fit.

    With `max_weight` or `max_nonzero`, the networks are plain perceptrons of one shape, without
    periodic features or input gates. Both limits apply to each member of an ensemble, to weights
    and biases alike, and in the standardised units that the networks work in.

    Parameters
    ----------
    max_output : float, default=None
        Predictions are clipped to ``[-max_output, max_output]``, in the units of y.
    max_weight : float, default=None
        The largest absolute value of a weight.
    max_nonzero : int, default=None
        The largest number of non-zero weights. The smallest are pruned during training.

    Examples
    --------
    >>> from skrobust import LTypeRegressor, NetworkClass
    >>> limits = NetworkClass(max_weight=1.0, max_nonzero=200)
    >>> model = LTypeRegressor(activation="relu", constraints=limits)
    """

    def __init__(
        self,
        *,
        max_output: float | None = None,
        max_weight: float | None = None,
        max_nonzero: int | None = None,
    ) -> None:
        self.max_output = max_output
        self.max_weight = max_weight
        self.max_nonzero = max_nonzero


def check_limits(limits: NetworkClass) -> None:
    """Raise a ValueError that names any limit which is not a positive number."""
    if not isinstance(limits, NetworkClass):
        raise ValueError(f"constraints must be a NetworkClass or None, got {limits!r}.")
    check_number(limits.max_output, "max_output", Real, allow=[None])
    check_number(limits.max_weight, "max_weight", Real, allow=[None])
    check_number(limits.max_nonzero, "max_nonzero", Integral, allow=[None])


def output_range(limits: NetworkClass) -> tuple[float, float]:
    """Return the lowest and the highest prediction that `limits` allows."""
    bound = limits.max_output or math.inf
    return -bound, bound


def limits_weights(limits: NetworkClass) -> bool:
    """Return whether `limits` restricts the weights, and not only the output."""
    return limits.max_weight is not None or limits.max_nonzero is not None


@torch.no_grad()
def project_weights(stack: nn.Module, limits: NetworkClass, progress: float) -> None:
    """Clip and prune a stack. The budget tightens until `progress` reaches 0.6."""
    parameters = list(stack.parameters())
    if limits.max_weight is not None:
        # The nearest single-precision number may lie just past the limit.
        bound = limits.max_weight * (1 - 2**-23)
        for parameter in parameters:
            parameter.clamp_(-bound, bound)
    if limits.max_nonzero is not None:
        flat = [parameter.flatten(1) for parameter in parameters]
        # Sizes are relative to their tensor's, or a small budget would empty a whole layer.
        sizes = torch.cat([normalize(values, dim=1).abs() for values in flat], dim=1)
        excess = max(sizes.shape[1] - limits.max_nonzero, 0)
        n_pruned = round(excess * (1 - max(1 - progress / 0.6, 0) ** 3))
        pruned = sizes.topk(n_pruned, largest=False, sorted=False).indices
        kept = torch.ones_like(sizes).scatter_(1, pruned, 0).split([p.shape[1] for p in flat], 1)
        for values, mask in zip(flat, kept, strict=True):
            values.mul_(mask)

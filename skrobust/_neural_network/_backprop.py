"""The gradient of a `BatchedMLP`, written out: at this size, autograd's bookkeeping dominates."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from skrobust._neural_network._stack import BatchedMLP, ForwardCache

_aten = torch.ops.aten
# Each takes the gradient of the activation's output, then its input and its output.
_CHAIN_RULES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "silu": lambda slopes, before, _: _aten.silu_backward.default(slopes, before),
    "gelu": lambda slopes, before, _: _aten.gelu_backward.default(
        slopes, before, approximate="tanh"
    ),
    "tanh": lambda slopes, _, after: _aten.tanh_backward.default(slopes, after),
    "relu": lambda slopes, before, _: _aten.threshold_backward.default(slopes, before, 0),
}


class Penalty(NamedTuple):
    """The strength of each part of a network's prior."""

    inputs: float = 0.0  # L1 on the input gates and L2 on the first layer
    waves: float = 0.0  # Logarithmic, so it removes weak waves and leaves strong ones unshrunk
    most_noise: float = math.inf  # `inputs` levels off here, or loud noise would close every gate.

    def under(self, noise: float, ramp: float) -> "Penalty":
        """Return the strengths for a `noise` variance, at the share `ramp` of their full size."""
        factor = ramp * noise
        return Penalty(factor * self.inputs / (1 + noise / self.most_noise), factor * self.waves)


def backpropagate(stack: BatchedMLP, tape: ForwardCache, slopes: Tensor, penalty: Penalty) -> None:
    """Overwrite the gradients, given the loss's `slopes` at the predictions that filled `tape`."""
    slopes, chain_rule = slopes.unsqueeze(1), _CHAIN_RULES[stack.activation]
    for (weight, bias), (before, after) in zip(stack.layers[:0:-1], tape.hidden[::-1], strict=True):
        torch.bmm(slopes, after.mT, out=weight.grad)
        torch.sum(slopes, 2, keepdim=True, out=bias.grad)
        # One output makes an outer product, for which a matrix routine is slow.
        slopes = weight.mT * slopes if weight.shape[1] == 1 else weight.mT.bmm(slopes)
        slopes = chain_rule(slopes, before, after)
    weight, bias = stack.layers[0]
    torch.sum(slopes, 2, keepdim=True, out=bias.grad)
    gradient = torch.bmm(slopes, tape.features.mT, out=weight.grad)
    if stack.gated:
        gates = stack.gates
        gain_slopes = (gradient * weight).sum(1)
        gradient.mul_(tape.gains)
        own_slopes = gain_slopes[:, : gates.shape[1], None]
        torch.add(own_slopes, gates.sign(), alpha=penalty.inputs, out=gates.grad)
        if stack.has_waves:
            _backpropagate_waves(stack, tape, slopes, gain_slopes, penalty.waves)
    if penalty.inputs:
        gradient.add_(weight, alpha=2 * penalty.inputs)


def _backpropagate_waves(
    stack: Any, tape: ForwardCache, slopes: Tensor, gain_slopes: Tensor, penalty: float
) -> None:
    gates, amplitudes, wavy = stack.gates, stack.amplitudes, stack.wavy
    n_inputs = gates.shape[1]
    gain_slopes = gain_slopes[:, n_inputs:].view_as(amplitudes)
    gates.grad.index_add_(1, wavy, (gain_slopes * amplitudes).sum(2, keepdim=True))
    torch.mul(gain_slopes, gates.index_select(1, wavy), out=amplitudes.grad)
    amplitudes.grad.addcdiv_(amplitudes.sign(), amplitudes.abs().add_(1 / 30), value=penalty / 30)

    if stack.frequencies.grad is None:  # The waves are steady.
        return
    wave_slopes = tape.first_weight[..., n_inputs:].mT.bmm(slopes)
    angle_slopes = tape.angles.cos_().mul_(wave_slopes.view_as(tape.angles))
    torch.sum(angle_slopes, 3, keepdim=True, out=stack.phases.grad)
    torch.sum(angle_slopes.mul_(tape.wavy_inputs), 3, keepdim=True, out=stack.frequencies.grad)

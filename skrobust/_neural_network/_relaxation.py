"""Encloses a network over a box between two parallel planes.

Over the range of its input, each non-linearity is a line plus a bounded error. A forward pass
finds those ranges. A backward pass then adds up the errors with their exact effect on the output.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skrobust._neural_network._network import Branch, Network
from skrobust._neural_network._stack import ACTIVATIONS, BatchedMLP

# A function differs from its parabola through c - r, c and c + r by at most this times r³ times
# the largest size of its third derivative, which is listed, rounded up, for each activation.
_CUBIC = 0.0642
_THIRD_DERIVATIVES = {"silu": 0.31, "gelu": 0.79, "tanh": 2.0}
# How far each activation rises or falls beyond the values at the ends of any interval.
_OVERSHOOTS = {"silu": 0.279, "gelu": 0.171, "tanh": 0.0}
# Scaling and summing one entry take as long as this many multiplications in a product.
_UNIT_COST = 20


class Line(NamedTuple):
    """Says that f(centre + t) lies within `error` of ``value + slope * t``."""

    value: Tensor
    slope: Tensor
    error: Tensor


class Enclosure(NamedTuple):
    """The range of the network over each box, and where to look next."""

    low: Tensor
    high: Tensor
    slopes: Tensor  # Of the planes, for each input
    blame: Tensor  # Roughly how much each input's width adds to the gap between the planes


def _chord(function: Callable[[Tensor], Tensor], centre: Tensor, radius: Tensor) -> Line:
    """Return the line through the ends, with half their difference in place of the error."""
    left, right = function(centre - radius), function(centre + radius)
    half_rise = (right - left) / 2
    return Line(left + half_rise, half_rise / radius.clamp(min=1e-300), half_rise.abs())


def relax_activation(name: str, centre: Tensor, radius: Tensor) -> Line:
    """Enclose an activation over ``centre ± radius``."""
    if name == "sine":
        return relax_sine(centre, radius)
    value, slope, half_rise = _chord(ACTIVATIONS[name], centre, radius)
    if name == "relu":
        sag = (radius.square() - centre.square()).clamp(min=0) / (4 * radius.clamp(min=1e-300))
        return Line(value - sag, slope, sag)
    sag = (ACTIVATIONS[name](centre) - value) / 2
    error = sag.abs() + _THIRD_DERIVATIVES[name] * _CUBIC * radius**3
    flat_error = half_rise + _OVERSHOOTS[name]
    sloped = error < flat_error
    line = Line(value + sag * sloped, slope * sloped, torch.minimum(error, flat_error))
    if name == "tanh":
        return line
    # The others lie below the ReLU by at most their overshoot, which is closer over a wide range.
    kink, half_dip = relax_activation("relu", centre, radius), _OVERSHOOTS[name] / 2
    kink = Line(kink.value - half_dip, kink.slope, kink.error + half_dip)
    is_closer = kink.error < line.error
    return Line(*(torch.where(is_closer, *pair) for pair in zip(kink, line, strict=True)))


def relax_sine(centre: Tensor, radius: Tensor) -> Line:
    """Enclose the sine over ``centre ± radius``."""
    sine, cosine = centre.sin(), centre.cos()
    sag = sine * (1 - radius.cos()) / 2
    error = sag.abs() + cosine.abs() * _CUBIC * radius**3
    sloped = (error < 1) & (radius < 3)
    slope = cosine * torch.sinc(radius / torch.pi)
    return Line((sine - sag) * sloped, slope * sloped, torch.where(sloped, error, 1.0))


def _enclose_stack(
    stack: BatchedMLP, centre: Tensor, radius: Tensor, is_fine: bool
) -> tuple[Line, Tensor]:
    """Enclose the members' mean over boxes of shape (n, d). Also return the inputs' blame."""
    n_inputs = centre.shape[1]
    # The Jacobians are most of the work, and an input with no width adds nothing to them.
    moving = radius.any(0).nonzero()[:, 0]
    first = stack.first_weight().mT
    plain, wave_weight = first[:, :n_inputs], first[:, n_inputs:]
    value = stack.biases[0].mT + centre @ plain  # (members, n, width)
    jacobian = plain[:, None, moving]  # (members, 1 or n, moving, width)
    error = torch.zeros_like(value)
    if stack.has_waves:
        sources = stack.wavy.repeat_interleave(stack.frequencies.shape[2])
        frequencies, phases = (
            each.flatten(1)[:, None] for each in (stack.frequencies, stack.phases)
        )
        waves = relax_sine(
            phases + frequencies * centre[:, sources], frequencies.abs() * radius[:, sources]
        )
        value = torch.baddbmm(value, waves.value, wave_weight)
        rates = waves.slope * frequencies
        by_input = rates[:, :, None] * (sources == moving[:, None])
        jacobian = jacobian + _through(by_input, wave_weight)
    moves = jacobian * radius[:, moving, None]
    reach, lines = moves.abs().sum(3), []
    if stack.has_waves and is_fine:
        # A wave's error reaches all units at once. Carried like an input, it cancels among them.
        moves = torch.cat([moves, waves.error[..., None] * wave_weight[:, None]], 2)
    elif stack.has_waves:
        error = waves.error @ wave_weight.abs()
    for index, (weight, bias) in enumerate(stack.layers[1:], 2):
        line = relax_activation(stack.activation, value, moves.abs().sum(2) + error)
        lines.append(line)
        value = torch.baddbmm(bias.mT, line.value, weight.mT)
        if index < len(stack.layers):  # No activation follows the last layer.
            moves = _through(moves * line.slope[:, :, None], weight.mT)
            error = (error * line.slope.abs() + line.error) @ weight.mT.abs()

    effect, total = torch.ones_like(value), torch.zeros_like(value[..., 0])
    for (weight, _), line in zip(stack.layers[:0:-1], lines[::-1], strict=True):
        effect = effect @ weight
        total += (effect.abs() * line.error).sum(2)
        effect = effect * line.slope
    slopes = effect @ plain.mT
    blame = torch.zeros_like(slopes)
    blame[..., moving] = total[..., None] * reach / reach.sum(2, keepdim=True).clamp(min=1e-300)
    if stack.has_waves:
        wave_effect = effect @ wave_weight.mT
        slopes.index_add_(2, sources, wave_effect * rates)
        wave_errors = wave_effect.abs() * waves.error
        total += wave_errors.sum(2)
        blame.index_add_(2, sources, wave_errors)
    return Line(value[..., 0].mean(0), slopes.mean(0), total.mean(0)), blame.mean(0)


def _through(moves: Tensor, weight: Tensor) -> Tensor:
    """Multiply (members, n, d, a) by (members, a, b), in one product for each member."""
    return (moves.flatten(1, 2) @ weight).unflatten(1, moves.shape[1:3])


def enclosure_cost(network: Network, is_fine: bool) -> int:
    """Return about how many multiplications `enclose` spends on a box."""
    n_movable, cost = int(network.span.count_nonzero()), 0
    for stack in network.stacks:
        assert isinstance(stack, BatchedMLP)
        n_carried = 1 + n_movable + (stack.phases[0].numel() if stack.has_waves and is_fine else 0)
        for weight, _ in stack.layers[1:]:
            n_members, n_outputs, n_units = weight.shape
            cost += n_carried * n_members * n_units * (n_outputs + _UNIT_COST)
    return max(cost, 1)


def enclose(network: Network, lows: Tensor, highs: Tensor, is_fine: bool) -> Enclosure:
    """Bound `network`, before it clips its output, over boxes of encoded rows.

    A fine enclosure follows each wave's error through the layers, which costs several times more.
    """
    parts = [_enclose_branch(branch, lows, highs, is_fine) for branch in network.branches]
    return Enclosure(
        *(
            torch.tensordot(network.weights, torch.stack(each), 1)
            for each in zip(*parts, strict=True)
        )
    )


def _enclose_branch(branch: Branch, lows: Tensor, highs: Tensor, is_fine: bool) -> Enclosure:
    lows, highs = branch.standardize(lows), branch.standardize(highs)
    # Squashing is monotone and acts on each input alone, so it maps a box to a box exactly.
    first, last = (branch.standardize.squash(ends, branch.smooth) for ends in (lows, highs))
    centre, radius = (first + last) / 2, (last - first) / 2
    value = branch.offset.expand(len(lows))
    slopes, blame, error = torch.zeros_like(centre), torch.zeros_like(centre), 0 * value
    for share, stack in zip(branch.shares, branch.stacks, strict=True):
        assert isinstance(stack, BatchedMLP)
        line, stack_blame = _enclose_stack(stack, centre, radius, is_fine)
        value, slopes = value + share * line.value, slopes + share * line.slope
        error, blame = error + share.abs() * line.error, blame + share.abs() * stack_blame
    rises = slopes * radius
    if branch.slopes is not None:
        limit = branch.line_limit
        first, last = lows.clamp(-limit, limit), highs.clamp(-limit, limit)
        value = value + (first + last) / 2 @ branch.slopes
        line_rises = (last - first) / 2 * branch.slopes
        # The line's inputs are not squashed, so splitting is what lets the two parts cancel.
        opposed = rises.abs() + line_rises.abs() - (rises + line_rises).abs()
        rises, error, blame = rises + line_rises, error + opposed.sum(1), blame + opposed
    half_range = rises.abs().sum(1) + error
    # This margin is thousands of times the rounding error of double precision.
    terms = branch.shares.abs().sum() + (0 if branch.slopes is None else branch.slopes.abs().sum())
    half_range = half_range + 1e-10 * terms + 1e-12 * (value.abs() + half_range) + 1e-300
    low, high = (branch.to_target(value + sign * half_range) for sign in (-1, 1))
    stretch = ((high - low) / (2 * half_range))[:, None]
    return Enclosure(low, high, stretch * rises, stretch * blame)

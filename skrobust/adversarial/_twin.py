"""A copy of a `BatchedMLP` in the form that the smoothers' Levenberg-Marquardt code trains."""

from typing import Self

import numpy as np
import torch

from skrobust._neural_network._folds import to_array
from skrobust._neural_network._stack import BatchedMLP
from skrobust._utils._typing import Array
from skrobust.smoothers._numerics._small_net import SmallNet


class Twin(SmallNet):
    """A small net whose inputs also enter as waves. Their frequencies and phases end `coef`."""

    wavy: Array

    @classmethod
    def of(cls, stack: BatchedMLP) -> Self:
        """Copy the only member of `stack`, with its gains folded into the first layer."""
        weights = [stack.first_weight(), *stack.weights[1:]]
        pairs = zip(weights, stack.biases, strict=True)
        parts = [torch.cat(pair, dim=2).mT for pair in pairs]
        parts += [stack.frequencies, stack.phases] if stack.has_waves else []
        coef = np.concatenate([to_array(part).ravel() for part in parts])
        sizes = [weight.shape[2] for weight in weights]
        twin = cls(sizes, [stack.activation] * (len(sizes) - 1), coef)
        *_, wavy, n_waves, _ = stack.layout
        twin.wavy = np.repeat(wavy, n_waves).astype(int)
        return twin

    @torch.no_grad()
    def write_to(self, stack: BatchedMLP) -> None:
        """Undo `of`. A wider stack keeps its other units, which do not yet reach the output."""
        stack.weights[0].copy_(stack.first_weight())
        stack.gates.fill_(1)
        layers = zip(stack.layers, map(torch.tensor, self.layers(self.coef)), strict=True)
        for (weight, bias), layer in layers:
            n_in, n_out = layer[:-1].shape
            weight[0, :n_out, n_in:] = 0
            weight[0, :n_out, :n_in], bias[0, :n_out, 0] = layer[:-1].T, layer[-1]
        if stack.has_waves:
            stack.amplitudes.fill_(1)
            for tensor, values in zip(
                (stack.frequencies, stack.phases), self._waves(), strict=True
            ):
                tensor.copy_(torch.tensor(values).view_as(tensor))

    def forward(self, inputs: Array) -> tuple[Array, list[Array], list[Array]]:
        return super().forward(np.vstack([inputs, np.sin(self._angles(inputs))]))

    def jacobian(self, inputs: Array, row_factors: Array) -> Array:
        jacobian = super().jacobian(inputs, row_factors)
        jacobian[len(jacobian) - 2 * len(self.wavy) :] = self._by_waves(inputs, row_factors)
        return jacobian

    def pull_back(self, inputs: Array, row_factors: Array) -> Array:
        by_waves = self._by_waves(inputs, row_factors).sum(axis=1)
        return np.r_[super().pull_back(inputs, row_factors), by_waves]

    def _waves(self) -> Array:
        return self.coef[len(self.coef) - 2 * len(self.wavy) :].reshape(2, len(self.wavy), 1)

    def _angles(self, inputs: Array) -> Array:
        frequencies, phases = self._waves().astype(inputs.dtype)
        return frequencies * inputs[self.wavy] + phases

    def _by_waves(self, inputs: Array, row_factors: Array) -> Array:
        """Return the rows of `jacobian` for the frequencies and the phases."""
        by_sine = self.backward(self.forward(inputs)[2], row_factors)[0][len(inputs) :]
        by_angle = by_sine * np.cos(self._angles(inputs))
        return np.vstack([by_angle * inputs[self.wavy], by_angle])

"""A small dense net in numpy, with the derivatives that second-order training needs."""

from typing import Self

import numpy as np

from skrobust._utils._typing import Array


def _activate(name: str, inputs: Array) -> tuple[Array, Array]:
    """Return the values and slopes of "sin", "silu", "gelu", "tanh" or "softplus"."""
    if name == "sin":
        return np.sin(inputs), np.cos(inputs)
    if name in ("silu", "gelu"):  # Each is its input times a sigmoid of a cubic.
        linear, cubic = (0.5, 0) if name == "silu" else (0.7978845608, 0.0356774081)
        squares = inputs**2 if cubic else 0
        gate = 0.5 + 0.5 * np.tanh(inputs * (linear + cubic * squares))
        values = inputs * gate
        return values, gate + values * (1 - gate) * (2 * linear + 6 * cubic * squares)
    squashed = np.tanh(inputs)
    if name == "tanh":
        return squashed, 1 - squashed**2
    # This is softplus(2x) / 2 - log(2) / 2, written so that it reuses the tanh and cannot overflow.
    return np.maximum(inputs, 0) - 0.5 * np.log1p(np.abs(squashed)), 0.5 + 0.5 * squashed


class SmallNet:
    """A net whose weights lie in one vector. Its inputs have one column per row of data."""

    def __init__(self, sizes: list[int], activations: list[str], coef: Array) -> None:
        self.sizes = sizes
        self.activations = activations
        self.coef = coef

    def with_coef(self, coef: Array) -> Self:
        """Return a net of the same shape with other weights."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), coef=coef)
        return other

    def layers(self, vector: Array) -> list[Array]:
        """Return views of `vector` by layer: a row for each input, then one for the bias."""
        layers, start = [], 0
        for n_in, n_out in zip(self.sizes, [*self.sizes[1:], 1], strict=True):
            stop = start + (n_in + 1) * n_out
            layers.append(vector[start:stop].reshape(n_in + 1, n_out, *vector.shape[1:]))
            start = stop
        return layers

    def forward(self, inputs: Array) -> tuple[Array, list[Array], list[Array]]:
        """Return the output, what enters each layer, and the slopes of the activations."""
        *hidden, last = self.layers(self.coef.astype(inputs.dtype))
        entering, slopes = [inputs], []
        for layer, name in zip(hidden, self.activations, strict=True):
            values, slope = _activate(name, layer[:-1].T @ entering[-1] + layer[-1][:, None])
            entering.append(values)
            slopes.append(slope)
        return last[:-1, 0] @ entering[-1] + last[-1], entering, slopes

    def backward(self, slopes: list[Array], by_output: Array) -> list[Array]:
        """Return the derivatives in the inputs and then in what leaves each layer."""
        first, *later = self.layers(self.coef.astype(by_output.dtype))
        derivatives = [by_output[None]]
        for layer, slope in zip(later[::-1], slopes[::-1], strict=True):
            derivatives.insert(0, np.dot(layer[:-1], derivatives[0]) * slope)
        return [first[:-1] @ derivatives[0], *derivatives]

    def jacobian(self, inputs: Array, row_factors: Array) -> Array:
        """Return the derivative of each row's output, times its factor, in each weight."""
        _, entering, slopes = self.forward(inputs)
        jacobian = np.empty((len(self.coef), inputs.shape[1]), dtype=inputs.dtype)
        leaving = self.backward(slopes, row_factors)[1:]
        for block, values, by_sum in zip(self.layers(jacobian), entering, leaving, strict=True):
            np.multiply(values[:, None], by_sum, out=block[:-1])
            block[-1] = by_sum
        return jacobian

    def pull_back(self, inputs: Array, row_factors: Array) -> Array:
        """Return the sum of `jacobian` over the rows, without forming it."""
        _, entering, slopes = self.forward(inputs)
        pairs = zip(entering, self.backward(slopes, row_factors)[1:], strict=True)
        return np.concatenate(
            [np.r_[(values @ by_sum.T).ravel(), by_sum.sum(axis=1)] for values, by_sum in pairs]
        )


def random_net(sizes: list[int], activations: list[str], rng: np.random.Generator) -> SmallNet:
    """Return an untrained net for inputs of variance about 1."""
    count = int(np.dot(np.add(sizes, 1), [*sizes[1:], 1]))
    net = SmallNet(sizes, activations, rng.normal(size=count))
    first, *hidden, last = net.layers(net.coef)
    for layer in (first, *hidden):
        layer[:-1] /= np.sqrt(len(layer) - 1)
    for layer in hidden:
        layer[-1] *= 0.3
    last *= 0.1
    return net

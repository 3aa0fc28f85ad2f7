"""Several networks of one shape, trained side by side."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from skrobust._utils._validation import get_parameters

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": partial(functional.gelu, approximate="tanh"),  # ONNX Runtime has no erf for doubles.
    "tanh": torch.tanh,
    "relu": torch.relu,
}
_FUNCTIONS = {**ACTIVATIONS, "sine": torch.sin}  # A layer of sines is solved for, and not trained.
_WEAK_SHARE = 0.02  # Of the first layer's squared weights. More training makes up for so much.
_IDLE_WEIGHT = 1e-4  # The penalty leaves the waves that it has closed far below this.


class ForwardCache:
    """What a `BatchedMLP` computed on the way to its predictions."""

    features: Tensor
    wavy_inputs: Tensor
    angles: Tensor
    gains: Tensor
    first_weight: Tensor
    hidden: list[tuple[Tensor, Tensor]]  # Before and after each activation


class BatchedEnsemble(nn.Module):
    """Maps rows of shape (members, n, d) to predictions of shape (members, n)."""

    n_members: int

    def matrices(self) -> list[Tensor]:
        """Return the weights, of shape (members, out, in), that second-order steps suit."""
        return []

    def named_member_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Yield the parameters, under the names that a callback's patterns are matched with."""
        return self.named_parameters()

    def for_prediction(self) -> "BatchedEnsemble":
        """Move to the host, in double precision, where a row's result ignores its batch."""
        return self.cpu().double()

    def average(self, rows: Tensor) -> Tensor:
        """Return the members' mean prediction for rows of shape (n, d)."""
        return self(rows.expand(self.n_members, -1, -1)).mean(0)


class BatchedMLP(BatchedEnsemble):
    """Multi-layer perceptrons whose weights share tensors, so one call trains them all.

    Each entry of `wavy` names an input that also enters as `n_waves` sines with learnable
    frequencies. If `gated`, each input and each wave has a gain that the penalty can close.
    """

    def __init__(
        self,
        n_members: int,
        n_inputs: int,
        depth: int,
        width: int,
        activation: str,
        wavy: Sequence[int] = (),
        n_waves: int = 0,
        gated: bool = True,
    ) -> None:
        super().__init__()
        self.layout = (n_members, n_inputs, depth, width, activation, list(wavy), n_waves, gated)
        self.n_members, self.activation, self.gated = n_members, activation, gated
        self.has_waves = len(wavy) * n_waves > 0

        def ones(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.ones(n_members, *shape, dtype=torch.float32))

        sizes = [n_inputs + len(wavy) * n_waves, *[width] * depth, 1]
        self.weights = nn.ParameterList(ones(n_out, n_in) for n_in, n_out in pairwise(sizes))
        self.biases = nn.ParameterList(ones(n_out, 1) for n_out in sizes[1:])
        if gated:
            self.gates = ones(n_inputs, 1)
        if self.has_waves:
            self.wavy = nn.Buffer(torch.tensor(wavy), persistent=False)
            self.frequencies = ones(len(wavy), n_waves, 1)
            self.phases = ones(len(wavy), n_waves, 1)
        if self.has_waves and gated:
            self.amplitudes = ones(len(wavy), n_waves)

    @property
    def layers(self) -> list[tuple[Any, Any]]:
        """Each layer's weight and bias as they are now: `functional_call` swaps them."""
        # Iterating over a ParameterList would take a tenth of a training step.
        weights, biases = self.weights._parameters.values(), self.biases._parameters.values()
        return list(zip(weights, biases, strict=True))

    @torch.no_grad()
    def randomize(
        self, generator: torch.Generator, top_frequency: float, wave_height: float = 0.5
    ) -> "BatchedMLP":
        """Draw the starting weights, with frequencies log-spaced up to `top_frequency`."""
        for weight, bias in self.layers:
            weight.normal_(std=weight.shape[2] ** -0.5, generator=generator)
            bias.normal_(std=0.3, generator=generator)
        self.weights[-1].mul_(0.1)
        self.biases[-1].zero_()
        if self.has_waves:
            steps = self.amplitudes.shape[2]
            ladder = torch.logspace(0, math.log10(top_frequency), steps, dtype=torch.float32)
            self.frequencies.log_normal_(0, 0.3, generator=generator).mul_(ladder[:, None])
            self.phases.uniform_(0, 2 * math.pi, generator=generator)
            self.amplitudes.copy_(wave_height * self.frequencies[..., 0] ** -0.75)
        return self

    def steady_waves(self) -> "BatchedMLP":
        """Keep the frequencies and phases from training, which saves a cosine in each step."""
        for name in ("frequencies", "phases") if self.has_waves else ():
            values = getattr(self, name).detach()
            delattr(self, name)
            self.register_buffer(name, values)
        return self

    def first_weight(self, tape: ForwardCache | None = None) -> Tensor:
        """Return the first layer's weights on the inputs and then the waves, gains included."""
        weight = self.layers[0][0]
        if not self.gated:
            return weight
        gains = self.gates.mT
        if self.has_waves:
            wave_gains = self.gates.index_select(1, self.wavy) * self.amplitudes
            gains = torch.cat([gains, wave_gains.view(self.n_members, 1, -1)], dim=2)
        weight = weight * gains
        if tape:
            tape.gains, tape.first_weight = gains, weight
        return weight

    @torch.no_grad()
    def trimmed(self, n_members: int) -> "BatchedMLP":
        """Return a copy of the first members, without the weakest of their waves."""
        energies = self.first_weight()[:n_members].square().sum((0, 1))
        ordered, order = energies[self.layout[1] :].sort(stable=True)
        used = (ordered.cumsum(0) > _WEAK_SHARE * energies.sum())[order.argsort()]
        few = self._copy(n_members, used, self.state_dict(), gated=True)
        return few.steady_waves() if "frequencies" in self._buffers else few

    @torch.no_grad()
    def for_prediction(self) -> BatchedEnsemble:
        """Also fold the gains into the weights, and drop the waves that no member uses."""
        if not self.gated:
            return super().for_prediction()
        first = self.first_weight()
        used = first[..., self.layout[1] :].norm(dim=1).amax(0) > _IDLE_WEIGHT
        state = self.state_dict() | {"weights.0": first}
        return self._copy(self.n_members, used, state, gated=False).for_prediction()

    def _copy(
        self, n_members: int, used: Tensor, state: dict[str, Tensor], gated: bool
    ) -> "BatchedMLP":
        """Return the first members with the weights in `state`, and only the `used` waves."""
        _, n_inputs, depth, width, activation, wavy, n_waves, _ = self.layout
        wavy = torch.tensor(wavy).repeat_interleave(n_waves)[used.cpu()].tolist()
        copied = BatchedMLP(n_members, n_inputs, depth, width, activation, wavy, 1, gated)
        state["weights.0"] = state["weights.0"][..., functional.pad(used, (n_inputs, 0), value=1)]
        for name in state.keys() & {"frequencies", "phases", "amplitudes"}:
            state[name] = state[name].flatten(1, 2)[:, used, None]
        copied.load_state_dict({name: state[name][:n_members] for name in copied.state_dict()})
        return copied.to(used.device)

    def forward(self, rows: Tensor, tape: ForwardCache | None = None) -> Tensor:
        # Rows lie along the last axis, where the broadcasts below vectorise best.
        features = rows.mT
        if self.has_waves:
            inputs = features.index_select(1, self.wavy).unsqueeze(2)
            angles = torch.addcmul(self.phases, self.frequencies, inputs)
            features = torch.cat([features, angles.sin().flatten(1, 2)], dim=1)
            if tape:
                tape.wavy_inputs, tape.angles = inputs, angles
        if tape:
            tape.features, tape.hidden = features, []
        (_, bias), *later_layers = self.layers
        before = torch.baddbmm(bias, self.first_weight(tape), features)
        activation = _FUNCTIONS[self.activation]
        for weight, bias in later_layers:
            after = activation(before)
            if tape:
                tape.hidden.append((before, after))
            before = torch.baddbmm(bias, weight, after)
        return before.squeeze(1)

    def matrices(self) -> list[Tensor]:
        return [weight for weight, _ in self.layers[:-1]]


class ModuleEnsemble(BatchedEnsemble):
    """Copies of a user's module, which is an instance or builds one."""

    def __init__(
        self, module: Callable, n_members: int, n_inputs: int, device: str = "cpu"
    ) -> None:
        super().__init__()
        self.n_members = n_members
        self.members = nn.ModuleList(_instantiate(module, n_inputs) for _ in range(n_members))
        self.to(device).float().eval()
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise ValueError("module has no parameter to train.")
        try:
            # This also gives lazy modules their shapes.
            self(torch.zeros(n_members, 2, n_inputs, dtype=torch.float32, device=device))
        except RuntimeError as error:
            raise ValueError(
                f"module must map a tensor of shape (n, {n_inputs}) to one value per row: {error}"
            ) from error

    def forward(self, rows: Tensor) -> Tensor:
        dtype = next(p.dtype for p in self.parameters() if p.is_floating_point())
        pairs = zip(self.members, rows.to(dtype), strict=True)
        outputs = [member(batch).reshape(batch.shape[0]) for member, batch in pairs]
        return torch.stack(outputs).to(rows.dtype)

    def named_member_parameters(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for member in self.members for pair in member.named_parameters())

    def for_prediction(self) -> BatchedEnsemble:
        return self.cpu()  # A user's module may rely on single precision.


def _instantiate(module: Callable, n_inputs: int) -> nn.Module:
    if isinstance(module, nn.Module):
        return copy.deepcopy(module)
    first = next(iter(get_parameters(module).values()), None)
    needs_size = first and first.default is first.empty and first.kind < first.VAR_POSITIONAL
    return module(n_inputs) if needs_size else module()

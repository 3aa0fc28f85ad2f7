"""The optimiser: Adam on one flat tensor, with second-order steps for the weight matrices."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_BETAS = (0.9, 0.95)
_ROTATED_RATE = 0.75
_REFRESH_STEPS = 32


class Soap(torch.optim.Optimizer):
    """Adam, which moves each matrix of `rotated` in the eigenbasis of its gradient's covariance.

    This is SOAP (Vyas et al., 2024). The parameters and their gradients become views of two flat
    tensors, so one update serves them all. The rate warms up and then falls linearly to 0 over
    `total_steps`. That and `pace` are factors on top of whatever a user's scheduler sets.
    """

    def __init__(
        self,
        param_groups: list[dict[str, Any]],
        lr: float,
        total_steps: int,
        rotated: Sequence[Tensor] = (),
        pace: float = 1.0,
    ) -> None:
        super().__init__(param_groups, {"lr": lr, "betas": _BETAS})
        self.total_steps, self.steps_taken, self.pace = total_steps, 0, pace
        (group,) = self.param_groups
        trained = [parameter for parameter in group["params"] if parameter.is_floating_point()]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in trained])
        state = self.weights.new_zeros(5, len(self.weights))
        self.gradient, self.mean, self.square, self.direction, self.root = state
        self.rotations, self.views = [], []
        sizes = [parameter.numel() for parameter in trained]
        pieces = zip(trained, self.weights.split(sizes), state[:4].split(sizes, 1), strict=True)
        for parameter, weights, piece in pieces:
            views = [row.view_as(parameter) for row in piece]
            self.views.append((parameter, weights.view_as(parameter), views[0]))
            if any(parameter is matrix for matrix in rotated):
                self.rotations.append(_Rotation(*views))
        self.attach()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # Torch's own method imports its compiler, which takes as long as a whole fit.
        self.param_groups.append(self.defaults | param_group | {"params": [*param_group["params"]]})

    def attach(self) -> None:
        """Make the parameters and gradients views again: a callback may have replaced either."""
        for parameter, weights, gradient in self.views:
            if parameter.data_ptr() != weights.data_ptr():
                parameter.data = weights.copy_(parameter.detach())
            if parameter.grad is None:
                parameter.grad = gradient.zero_()
            elif parameter.grad is not gradient:
                parameter.grad = gradient.copy_(parameter.grad)

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update as torch's optimisers do: run the hooks, and skip parameters with no gradient."""
        idle = [(view, p.detach().clone()) for p, view, _ in self.views if p.grad is None]
        self.attach()
        self.update()
        for weights, before in idle:
            weights.copy_(before)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"moments": [moment.clone() for moment in self._moments()]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the moments and the rate. The schedule stays where this run has got to."""
        super().load_state_dict(state_dict)
        for moment, saved in zip(self._moments(), state_dict["moments"], strict=True):
            moment.copy_(saved)

    def _moments(self) -> list[Tensor]:
        sides = [matrix for r in self.rotations for matrix in (*r.covariances, *r.bases)]
        return [self.mean, self.square, *sides]

    def update(self) -> None:
        """Update the weights. This overwrites the gradients."""
        index, (group,) = self.steps_taken, self.param_groups
        betas = group["betas"]
        for rotation in self.rotations:
            rotation.rotate_gradient(index)
        self.mean.lerp_(self.gradient, 1 - betas[0])
        # The floor keeps dead weights out of the subnormal numbers, which are very slow.
        self.square.lerp_(self.gradient.square_().add_(1e-20), 1 - betas[1])
        torch.mul(self.mean, torch.rsqrt(self.square, out=self.root), out=self.direction)
        for rotation in self.rotations:
            rotation.restore_direction()
        warm_up = min(1, (index + 1) / min(30, 0.1 * self.total_steps))
        unbias = (1 - betas[1] ** (index + 1)) ** 0.5 / (1 - betas[0] ** (index + 1))
        rate = group["lr"] * self.pace * warm_up * unbias * (1 - index / self.total_steps)
        self.weights.sub_(self.direction, alpha=rate)
        self.steps_taken += 1


class _Rotation:
    """Bases for one stack of matrices, that follow the covariance of its gradient on each side."""

    def __init__(self, gradient: Tensor, mean: Tensor, square: Tensor, direction: Tensor) -> None:
        self.gradient, self.mean, self.square, self.direction = gradient, mean, square, direction
        n_members, *sizes = gradient.shape
        self.covariances = [gradient.new_zeros(n_members, size, size) for size in sizes]
        self.bases = [torch.eye(size).to(gradient).repeat(n_members, 1, 1) for size in sizes]

    def rotate_gradient(self, index: int) -> None:
        gradient = self.gradient
        if index % 4 == 0:
            self.covariances[0].baddbmm_(gradient, gradient.mT, beta=0.92)
            self.covariances[1].baddbmm_(gradient.mT, gradient, beta=0.92)
        if index % _REFRESH_STEPS == 0 or index == _REFRESH_STEPS // 2:
            self._refresh_bases()
        torch.bmm(self.bases[0].mT.bmm(gradient), self.bases[1], out=gradient)

    def restore_direction(self) -> None:
        left, right = self.bases
        self.direction.baddbmm_(left.bmm(self.direction), right.mT, beta=0, alpha=_ROTATED_RATE)

    def _refresh_bases(self) -> None:
        """Take one step of orthogonal iteration, which costs less than an eigendecomposition."""
        mean = self.bases[0] @ self.mean @ self.bases[1].mT
        for side, (covariance, basis) in enumerate(zip(self.covariances, self.bases, strict=True)):
            # The ridge keeps the basis still where the gradient has no energy.
            ridge = 1e-6 * covariance.amax((1, 2), keepdim=True) + 1e-20
            image = covariance @ basis + ridge * basis
            order = (image * basis).sum(1, keepdim=True).argsort(2, descending=True)
            self.square.copy_(self.square.take_along_dim(order if side else order.mT, side + 1))
            self.bases[side] = torch.linalg.qr(image.take_along_dim(order, 2)).Q.contiguous()
        self.mean.copy_(self.bases[0].mT @ mean @ self.bases[1])

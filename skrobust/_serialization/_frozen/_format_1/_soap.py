"""Format 1's optimizer: Adam, which SOAP (Vyas et al., 2024) applies in a rotated basis."""

import torch
from torch import Tensor

LEARNING_RATE = 0.02
BETAS = (0.9, 0.95)
ROTATED_RATE_FACTOR = 0.75
REFRESH_INTERVAL = 32


class Soap:
    """Updates one parameter. If `is_rotated`, that has the shape (members, outputs, inputs)."""

    def __init__(self, parameter: Tensor, step_count: int, is_rotated: bool) -> None:
        self.parameter, self.step_count = parameter, step_count
        self.mean, self.square = torch.zeros_like(parameter), torch.zeros_like(parameter)
        member_count, sizes = len(parameter), parameter.shape[1:] if is_rotated else ()
        self.covariances = [parameter.new_zeros(member_count, size, size) for size in sizes]
        self.bases = [torch.eye(size).to(parameter).repeat(member_count, 1, 1) for size in sizes]

    @torch.no_grad()
    def apply_gradient(self, gradient: Tensor, step: int) -> None:
        """Take the update of index `step`, at a rate that warms up and then decays linearly."""
        if self.bases:
            if step % 4 == 0:
                self.covariances[0].baddbmm_(gradient, gradient.mT, beta=0.92)
                self.covariances[1].baddbmm_(gradient.mT, gradient, beta=0.92)
            if step % REFRESH_INTERVAL == 0 or step == REFRESH_INTERVAL // 2:
                self._refresh_bases()
            gradient = self.bases[0].mT @ gradient @ self.bases[1]
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient.square() + 1e-20, 1 - BETAS[1])
        direction = self.mean * self.square.rsqrt()
        if self.bases:
            left, right = self.bases
            direction.baddbmm_(left @ direction, right.mT, beta=0, alpha=ROTATED_RATE_FACTOR)
        warm_up = min(1, (step + 1) / min(30, 0.1 * self.step_count))
        correction = (1 - BETAS[1] ** (step + 1)) ** 0.5 / (1 - BETAS[0] ** (step + 1))
        rate = LEARNING_RATE * warm_up * correction * (1 - step / self.step_count)
        self.parameter.sub_(direction, alpha=rate)

    def _refresh_bases(self) -> None:
        """Take one step of orthogonal iteration on each covariance."""
        mean = self.bases[0] @ self.mean @ self.bases[1].mT
        for side, (covariance, basis) in enumerate(zip(self.covariances, self.bases, strict=True)):
            ridge = 1e-6 * covariance.amax((1, 2), keepdim=True) + 1e-20
            image = covariance @ basis + ridge * basis
            order = (image * basis).sum(1, keepdim=True).argsort(2, descending=True)
            self.square = self.square.take_along_dim(order if side else order.mT, side + 1)
            self.bases[side] = torch.linalg.qr(image.take_along_dim(order, 2)).Q.contiguous()
        self.mean = self.bases[0].mT @ mean @ self.bases[1]

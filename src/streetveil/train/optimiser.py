"""Muon for convolutions. PyTorch's own takes matrices only, and ours have four dimensions."""

from collections.abc import Iterable

import torch
from torch import Tensor

# The quintic of Jordan et al. (2024), which pushes all singular values near 1 in five rounds.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, and singular values close to 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon:
    """Nesterov momentum whose every update has its singular values levelled."""

    def __init__(self, weights: Iterable[Tensor], *, momentum: float, decay: float) -> None:
        self._weights = list(weights)
        self._momentum = momentum
        self._decay = decay
        self.velocities = [torch.zeros_like(weight) for weight in self._weights]

    @torch.no_grad()
    def step(self, rate: float, dtype: torch.dtype) -> None:
        """Move the weights by their gradients, doing the matrix work in `dtype`."""
        for weight, velocity in zip(self._weights, self.velocities, strict=True):
            if weight.grad is None:
                continue
            velocity.mul_(self._momentum).add_(weight.grad)
            # Channels come last in memory, so this order flattens without a copy.
            ahead = weight.grad.add(velocity, alpha=self._momentum).permute(0, 2, 3, 1)
            update = orthogonalised(ahead.flatten(1).to(dtype)).reshape(ahead.shape)
            weight.mul_(1 - rate * self._decay).sub_(update.permute(0, 3, 1, 2), alpha=rate)

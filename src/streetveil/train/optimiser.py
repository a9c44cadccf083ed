"""Muon for convolutions and AdamW for the rest. PyTorch's own Muon takes matrices only."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# The quintic of Jordan et al. (2024), which pushes all singular values near 1 in five rounds.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
_MOMENTUM = 0.92
_ADAM_SHARE_OF_RATE = 0.25
_MAX_GRADIENT = 2.0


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


class Optimiser:
    """Trains a network whose last layers are called `heads`."""

    def __init__(self, network: nn.Module, *, decay: float) -> None:
        self._network = network
        inner, rest = list[Tensor](), list[Tensor]()
        for name, weight in network.named_parameters():
            (inner if weight.ndim == 4 and not name.startswith("heads") else rest).append(weight)
        self.muon = Muon(inner, momentum=_MOMENTUM, decay=decay)
        self.adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.0, fused=True)

    def step(self, loss: Tensor, rate: float, dtype: torch.dtype) -> None:
        """Move the weights against a loss's gradient."""
        self._network.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT, foreach=True)
        self.muon.step(rate, dtype)
        self.adam.param_groups[0]["lr"] = rate * _ADAM_SHARE_OF_RATE
        self.adam.step()


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 doubles the speed where the hardware has it, and is far slower where it has not."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32

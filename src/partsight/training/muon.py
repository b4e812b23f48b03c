"""Muon (Jordan et al., 2024) for convolutions, which `torch.optim.Muon` does not take.

`timm.optim.Muon` takes them, but always orthogonalizes in bfloat16, which is slow on a CPU without it.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from partsight.training.device import AUTOCAST_DTYPE

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Brings the singular values of each of (N, rows, columns) near 1, for rows <= columns."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(AUTOCAST_DTYPE)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _view_as_wide_matrix(tensor: Tensor) -> Tensor:
    """A view of a weight, or of a tensor in its memory format, with no more rows than columns."""
    matrix = (tensor if tensor.is_contiguous() else tensor.movedim(1, -1)).view(len(tensor), -1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of AdamW's, so that both take the same learning rate."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        # Matrices with as many rows are padded and batched, because a GPU's time goes to launching kernels.
        batches: dict[int, list[Tensor]] = defaultdict(list)
        for weight in group["params"]:
            batches[len(_view_as_wide_matrix(weight))].append(weight)
        for weights in batches.values():
            columns = [_view_as_wide_matrix(weight.grad).T for weight in weights if weight.grad is not None]
            gradients = torch.nn.utils.rnn.pad_sequence(columns, batch_first=True).mT
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            directions = _orthogonalize_matrices(gradients.lerp(momentum, _MOMENTUM))
            for matrix, direction in zip(map(_view_as_wide_matrix, weights), directions, strict=True):
                column_count = matrix.shape[1]
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(direction[:, :column_count], alpha=-group["lr"] * 0.2 * column_count**0.5)

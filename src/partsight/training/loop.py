"""The training loop, whose learning rate follows the elapsed fraction of a time budget."""

import logging
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from partsight.training.device import DEVICE
from partsight.training.muon import Muon
from partsight.training.network import TrainableNet

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 150
_DECAY_FRACTION = 0.6
_LOG_INTERVAL = 500

type Schedule = Callable[[int, float], float]
"""From the step, counted from 1, and the elapsed fraction of the budget, to the learning rate."""


def create_linear_schedule(peak_rate: float) -> Schedule:
    """A warm-up, a plateau and a linear decay."""
    return lambda step, elapsed: peak_rate * min(step / _WARM_UP_STEPS, 1, 0.005 + (1 - elapsed) / _DECAY_FRACTION)


def _create_optimizers(network: TrainableNet, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the layers that mix channels, and AdamW for the rest."""
    mixing: list[Tensor] = []
    others: list[Tensor] = []
    head_parameters = network.get_head_parameters()
    for weight in network.parameters():
        if weight.requires_grad:
            mixes_channels = weight.ndim > 1 and weight.shape[1] >= 16 and weight not in head_parameters
            (mixing if mixes_channels else others).append(weight)
    adamw = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=DEVICE.type == "cpu" or None)
    return [Muon(mixing, weight_decay), adamw]


def train_network(
    network: TrainableNet,
    compute_losses: Callable[[float], dict[str, Tensor]],
    elapsed_fractions: Iterable[float],
    schedule: Schedule,
    weight_decay: float = 0,
) -> int:
    """Takes one step for each of `elapsed_fractions`, which `compute_losses` receives. Returns the step count."""
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers, step = _create_optimizers(network, weight_decay), 0
    for step, elapsed in enumerate(elapsed_fractions, 1):
        losses = compute_losses(elapsed)
        network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule(step, elapsed)
            optimizer.step()
        if step % _LOG_INTERVAL == 0:
            report = " ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
            logger.info("%s step %d, %.0f%%: %s", type(network).__name__, step, 100 * elapsed, report)
    return step

"""The network factory. Each network maps float inputs, (N, H, W, C) in 0..255 or (N, 180), to logits."""

import timm
import torch
from torch import Tensor, nn

from partsight.errors import PartsightError, format_error
from partsight.training.classifiers.config import NETWORKS, TrainingConfig
from partsight.training.classifiers.networks import aksharanet, contour, kit, sorting
from partsight.training.network import BACKBONE


class _InputNormalization(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...] = (0.5,), std: tuple[float, ...] = (0.25,)) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("std", 255 * torch.tensor(std))

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)


def validate_network_name(network: str) -> None:
    if network not in NETWORKS and not timm.is_model(network):
        raise PartsightError(f"there is no network {network!r}; choose {', '.join(NETWORKS)}, or a timm model")


def _build_timm_network(config: TrainingConfig, class_count: int) -> nn.Module:
    name = BACKBONE if config.network == "auto" else config.network
    try:
        model = timm.create_model(name, pretrained=config.pretrained, num_classes=class_count)
    except Exception as error:  # the hub client has no common exception type
        raise PartsightError(
            f"{name}: its weights cannot be downloaded ({format_error(error)}); try --from-scratch"
        ) from error
    if config.pretrained:  # a random head's first gradients would degrade the pretrained features
        for weights in model.get_classifier().parameters():  # type: ignore[operator]
            nn.init.zeros_(weights)
    data_config = timm.data.resolve_model_data_config(model)  # type: ignore[no-untyped-call,attr-defined]
    network = nn.Sequential(_InputNormalization(data_config["mean"], data_config["std"]), model)
    try:
        network.eval()(torch.zeros(1, config.size, config.size, 3))
    except (RuntimeError, AssertionError) as error:
        raise PartsightError(
            f"{name} does not take {config.size} px; try --size {data_config['input_size'][1]}"
        ) from error
    return network


def build_network(config: TrainingConfig, class_count: int) -> nn.Module:
    match config.network:
        case "contour-cnn":
            return contour.build_contour_cnn(class_count)
        case "contour-lenet":
            return contour.build_contour_lenet(class_count)
        case "kit-cnn":
            body = kit.build_kit_cnn(config.size, class_count)
        case "shallow":
            body = sorting.build_shallow_network(config.size, config.hidden, class_count)
        case "tiny-cnn":
            body = sorting.build_tiny_cnn(config.size, config.filters, class_count)
        case "aksharanet":
            body = aksharanet.build_aksharanet(config.width, config.depth, class_count)
        case _:
            return _build_timm_network(config, class_count)
    return nn.Sequential(_InputNormalization(), body)

"""The segmenter's targets and losses; `segmentation.votes` defines the channels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from partsight.segmentation.votes import (
    FIRST_LINK_CHANNEL,
    NEIGHBOR_OFFSETS,
    SHAPE_TOLERANCE,
    STRIDE,
    UNIT_SIGMA,
    compute_center_tolerances,
)

_BLUR_VARIANCE = 1.0  # keeps the ellipse of a bare wire from collapsing


def _get_cell_labels(labels: Tensor) -> Tensor:
    """The part in the middle of each cell, or else any part that enters it."""
    middle = F.max_pool2d(labels[:, None, 1:, 1:].float(), 2, STRIDE)
    return torch.where(middle > 0, middle, F.max_pool2d(labels[:, None].float(), STRIDE))[:, 0].long()


def _fit_ellipses(labels: Tensor, label_count: int) -> Tensor:
    """(N, label_count, 6): center x and y, long and short sigma, angle and area of each label."""
    scene, row, column = labels.nonzero(as_tuple=True)
    slots = scene * label_count + labels[scene, row, column]
    points = torch.stack([column, row], dim=1) + 0.5

    def sum_by_label(values: Tensor) -> Tensor:
        return values.new_zeros(len(labels) * label_count, values.shape[1]).index_add_(0, slots, values)

    areas = sum_by_label(torch.ones_like(points[:, :1])).clamp(min=1)
    centers = sum_by_label(points) / areas
    dx, dy = (points - centers[slots]).unbind(1)
    xx, yy, xy = (sum_by_label(torch.stack([dx * dx, dy * dy, dx * dy], dim=1)) / areas).unbind(1)
    mean, spread = (xx + yy) / 2 + _BLUR_VARIANCE, torch.hypot((xx - yy) / 2, xy)
    shapes = torch.stack([(mean + spread).sqrt(), (mean - spread).sqrt(), torch.atan2(2 * xy, xx - yy) / 2], dim=1)
    return torch.cat([centers, shapes, areas], dim=1).reshape(len(labels), label_count, 6)


def compute_losses(mask_logits: Tensor, votes: Tensor, labels: Tensor, occlusions: Tensor) -> dict[str, Tensor]:
    """Returns each term of the loss by name.

    Args:
        mask_logits: (N, 16, H/4, W/4).
        votes: (N, VOTE_CHANNELS, H/4, W/4).
        labels: (N, H, W), 0 on the background and negative where unknown.
        occlusions: (N, label count), the covered fraction of each label, or NaN where unknown.
    """
    known = F.pixel_unshuffle((labels >= 0)[:, None].float(), STRIDE)
    labels = labels.clamp(min=0)
    cell_labels = _get_cell_labels(labels)
    scene, row, column = cell_labels.nonzero(as_tuple=True)
    label = cell_labels[scene, row, column]
    ellipses = _fit_ellipses(labels, occlusions.shape[1])
    center_x, center_y, long_sigma, short_sigma, angle, area = ellipses[scene, label].unbind(1)
    cell_votes = votes.permute(0, 2, 3, 1)[scene, row, column]

    voted_sigma = UNIT_SIGMA * (cell_votes[:, 2] + cell_votes[:, 3:5].norm(dim=1)).detach().clamp(-2, 3).exp()
    dx = (column + 0.5) * STRIDE + cell_votes[:, 0] * voted_sigma - center_x
    dy = (row + 0.5) * STRIDE + cell_votes[:, 1] * voted_sigma - center_y
    along, across = compute_center_tolerances(long_sigma, short_sigma)
    cos, sin = angle.cos(), angle.sin()
    center_error = ((dx * cos + dy * sin) / along) ** 2 + ((dy * cos - dx * sin) / across) ** 2
    elongation, size = (long_sigma / short_sigma).log() / 2, ((long_sigma * short_sigma).sqrt() / UNIT_SIGMA).log()
    shape = torch.stack([size, elongation * (2 * angle).cos(), elongation * (2 * angle).sin()], dim=1)
    shape_error = ((cell_votes[:, 2:5] - shape) / SHAPE_TOLERANCE).square().sum(dim=1)

    # Small parts have few cells but count almost as much as large ones.
    weight = (area + 60) ** -0.6
    weight = weight / weight.sum().clamp(min=1e-6)
    quality = torch.zeros_like(votes[:, 5])
    quality[scene, row, column] = (-(center_error + shape_error).detach() / 2).exp()
    cell_weight = torch.ones_like(quality)
    cell_weight[scene, row, column] = (0.5 + weight * len(weight)).clamp(max=4)
    foreground = F.pixel_unshuffle((labels > 0)[:, None].float(), STRIDE)
    occlusion = occlusions[scene, label]
    occlusion_loss = F.binary_cross_entropy_with_logits(
        cell_votes[:, 6], occlusion.nan_to_num(), occlusion.isfinite(), reduction="none"
    )
    padded = F.pad(cell_labels, (2, 2, 0, 2))
    neighbors = torch.stack([padded[scene, row + down, column + 2 + right] for down, right in NEIGHBOR_OFFSETS], dim=1)
    is_same = neighbors == label[:, None]
    link_loss = F.binary_cross_entropy_with_logits(
        cell_votes[:, FIRST_LINK_CHANNEL:], is_same.float(), reduction="none"
    )
    # Borders between parts are rare, and are what links are for.
    link_loss = (link_loss * (neighbors > 0) * torch.where(is_same, 1, 3)).mean(dim=1)
    return {
        "links": 4 * (weight * link_loss).sum(),
        "mask": 6 * F.binary_cross_entropy_with_logits(mask_logits, foreground, cell_weight[:, None] * known),
        # The logarithm makes a cell between two parts choose one, not their average.
        "center": (weight * (center_error + 0.01).sqrt().log1p()).sum(),
        "shape": (weight * (shape_error + 0.01).sqrt().log1p()).sum(),
        "quality": 4 * F.binary_cross_entropy_with_logits(votes[:, 5], quality, cell_weight * known.amin(dim=1)),
        "occlusion": 0.7 * (weight * occlusion_loss).sum(),
    }

"""One inference pass of the segmentation network, at a given scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.results import Box
from partsight.runtime.network import OnnxNetwork
from partsight.segmentation.config import SegmentationConfig
from partsight.segmentation.instances import Instance, Residual, SegmentationResult, is_cut_off
from partsight.segmentation.links import VoteGroups, merge_linked_groups
from partsight.segmentation.sheet_print import extend_sheet
from partsight.segmentation.votes import STRIDE, cluster_votes
from partsight.segmentation.windows import TILE_PX, clear_truncated_regions, select_windows

_BOUNDARY_MARGIN_PX = 60  # so that a part across a workspace's boundary is still segmented whole


def _find_touching_pairs(labels: np.ndarray, mask: np.ndarray) -> set[tuple[int, int]]:
    """The pairs of cell `labels` whose pixels meet, which only happens across the edge of a cell."""
    pairs: set[tuple[int, int]] = set()
    for cells, pixels in ((labels, mask), (labels.T, mask.T)):
        first, second = cells[:-1], cells[1:]
        rows, columns = np.divmod(np.flatnonzero((first != second) & (np.minimum(first, second) > 0)), cells.shape[1])
        edge, span = (rows[:, None] + 1) * STRIDE, columns[:, None] * STRIDE + np.arange(STRIDE)
        meet = (pixels[edge - 1, span] & pixels[edge, span]).any(axis=1)
        pairs.update(zip(first[rows, columns][meet].tolist(), second[rows, columns][meet].tolist(), strict=True))
    return pairs


def _compute_label_bounds(labels: np.ndarray, label_count: int) -> list[list[int]]:
    """Left, top, right and bottom of each label's cells."""
    cells = np.flatnonzero(labels > 0)
    indexes = labels.ravel()[cells] - 1
    rows, columns = np.divmod(cells, labels.shape[1])
    extremes = np.full((4, label_count), -labels.size)
    for extreme, values in zip(extremes, (-columns, -rows, columns + 1, rows + 1), strict=True):
        np.maximum.at(extreme, indexes, values)
    return np.abs(extremes).T.tolist()


def _link_instances(instances: dict[int, Instance], groups: VoteGroups, mask: np.ndarray) -> None:
    for first, second in _find_touching_pairs(groups.labels, mask):
        if first in instances and second in instances:
            instances[first].touching_instances.append(instances[second])
            instances[second].touching_instances.append(instances[first])
    for first, second in groups.ambiguous_pairs:
        if first in instances and second in instances:
            instances[first].fragment_candidates.append(instances[second])


@dataclass(frozen=True, slots=True)
class SegmentationNetwork:
    network: OnnxNetwork
    config: SegmentationConfig = field(default_factory=SegmentationConfig)

    def compute_outputs(self, pixels: np.ndarray, min_logit: float = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the mask (H, W), votes (channels, H/4, W/4) and objectness (H/4, W/4), padded right and below."""
        height, width = pixels.shape[:2]
        padding = 0, -height % TILE_PX, 0, -width % TILE_PX
        logits, votes, objectness = self.network(cv2.copyMakeBorder(pixels, *padding, cv2.BORDER_REPLICATE)[None])
        mask = cv2.compare(logits[0, 0], np.full(1, min_logit, float), cv2.CMP_GT)
        mask[height:], mask[:, width:] = 0, 0
        return mask, votes[0], objectness[0]

    def segment_at_scale(
        self, image: ImagePyramid, scale_factor: float, boxes: Sequence[Box] | None = None
    ) -> SegmentationResult:
        """Runs the network with one input pixel for every `scale_factor` image pixels; at least around any `boxes`."""
        pixels = extend_sheet(image.resample_image(scale_factor), image.plane, scale_factor)
        height, width = pixels.shape[:2]
        windows = None if boxes is None else select_windows(boxes, scale_factor, height, width)
        result = SegmentationResult([], scale_factor, is_partial=windows is not None)
        if plane := image.plane:
            included = np.full((height + -height % TILE_PX, width + -width % TILE_PX), 255, np.uint8)
            plane.clear_excluded_regions(included, scale_factor, _BOUNDARY_MARGIN_PX)
        for window in [(0, 0, width, height)] if windows is None else windows:
            left, top, right, bottom = window
            mask, votes, objectness = self.compute_outputs(pixels[top:bottom, left:right])
            clear_truncated_regions(mask, window, height, width)
            if plane:
                mask &= included[top : top + len(mask), left : left + mask.shape[1]]
            if cv2.hasNonZero(mask):
                labels = cluster_votes(votes, cv2.resize(mask, votes.shape[:0:-1], interpolation=cv2.INTER_AREA) > 0)
                groups = merge_linked_groups(votes, labels, objectness, self.config.link_threshold)
                self._add_instances(result, mask, groups, (left, top), (image.width, image.height))
        if plane:
            result.instances = [instance for instance in result.instances if plane.contains_shape(instance.shape)]
        return result

    def _add_instances(
        self,
        result: SegmentationResult,
        mask: np.ndarray,
        groups: VoteGroups,
        window_origin: tuple[int, int],
        image_size: tuple[int, int],
    ) -> None:
        """Adds each of a window's `groups` to `result`, as an instance or a residual."""
        config, scale, instances = self.config, result.scale_factor, {}
        bounds = _compute_label_bounds(groups.labels, len(groups.mask_quality))
        scores = np.column_stack([groups.mask_quality, groups.objectness, groups.occlusion_fraction]).tolist()
        for label, ((left, top, right, bottom), (quality, objectness, occlusion)) in enumerate(
            zip(bounds, scores, strict=True), 1
        ):
            cells = (groups.labels[top:bottom, left:right] == label).repeat(STRIDE, axis=1).repeat(STRIDE, axis=0)
            own_mask = cells * mask[top * STRIDE : bottom * STRIDE, left * STRIDE : right * STRIDE]
            area, (height, width) = cv2.countNonZero(own_mask), own_mask.shape
            x, y = (window_origin[0] + left * STRIDE) * scale, (window_origin[1] + top * STRIDE) * scale
            if (
                area >= config.min_area_px
                and quality >= config.min_mask_quality
                and objectness >= config.min_objectness
            ):
                shape = measure_mask(own_mask, (x, y), scale)
                instances[label] = Instance(shape, quality, objectness, occlusion, is_cut_off(shape, image_size))
            elif area:
                box = x, y, width * scale, height * scale
                cut_off = min(x, y, image_size[0] - x - box[2], image_size[1] - y - box[3]) <= 0
                result.residuals.append(Residual(box, area * scale**2, objectness, scale, cut_off))
        _link_instances(instances, groups, mask)
        result.instances += instances.values()

"""Cuts the parts out of images, and labels the rest as background or as unknown."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from partsight.catalog import Correction, Example
from partsight.gallery.augmentation import sample_augmented_views
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou, measure_mask
from partsight.inference.corrections import apply_steps
from partsight.io.labels import Label
from partsight.results import Box
from partsight.segmentation.instances import Instance, ScaleHints, is_cut_off
from partsight.segmentation.multiscale import segment_at_scales
from partsight.segmentation.network import SegmentationNetwork
from partsight.training.tuning.cutouts import Cutout, extract_cutout
from partsight.training.tuning.dataset import IGNORE_LABEL, BackgroundImage, TuningDataset

_POSSIBLE_FOREGROUND_LOGIT = -2.0
_MIN_TRUSTED_QUALITY, _MIN_USABLE_QUALITY = 0.55, 0.3
_MIN_MATCH_IOU = 0.75
_EXAMPLE_VIEW_COUNT, _LABEL_VIEW_COUNT = 16, 4
_OVERSAMPLING = 1.3  # the backgrounds' resolution, relative to the segmenter's finest scale
_MAX_BACKGROUND_PIXELS = 2_000_000
_MAX_TOTAL_PIXELS, _MAX_CUTOUTS = 150_000_000, 7000


def _extract_from_views(network: SegmentationNetwork, image: ImagePyramid, box: Box, count: int) -> Cutout | None:
    views = sample_augmented_views(network, image, box, count)
    return (
        extract_cutout(image, [view.shape for view in views], [view.to_source_transform for view in views])
        if views
        else None
    )


def _extract_from_outline(image: ImagePyramid, label: Label, box: Box) -> Cutout:
    scale_factor = max(box[2:]) / 200
    mask = np.zeros((int(box[3] / scale_factor) + 1, int(box[2] / scale_factor) + 1), np.uint8)
    mask[len(mask) // 2, mask.shape[1] // 2] = not label.outline
    cv2.fillPoly(mask, [((np.array(label.outline) - box[:2]) / scale_factor).astype(np.int32)], 255)
    return extract_cutout(image, [measure_mask(mask, box[:2], scale_factor)])


def _fill_box(labels: np.ndarray, box: Box, scale_factor: float, margin: float, value: int) -> None:
    x, y, width, height = np.divide(box, scale_factor)
    padding = margin * max(width, height) + 1
    top, bottom, left, right = (
        max(int(edge), 0) for edge in (y - padding, y + height + padding, x - padding, x + width + padding)
    )
    labels[top : bottom + 1, left : right + 1] = value


def _matches_any_box(shape: Shape, boxes: Sequence[Box]) -> bool:
    return bool(compute_box_iou([shape.box], list(boxes)).max(initial=0) > 0.5)


def _compute_coverage(labels: np.ndarray, scale_factor: float, shape: Shape) -> float:
    """Returns the mean of `labels`, a map reduced by `scale_factor`, halfway from the shape's center to its contour."""
    points = ((shape.contour[:, 0] + 0.5) * shape.scale_factor + shape.origin + shape.center) / 2
    columns, rows = (points / scale_factor).astype(int).clip(0, np.subtract(labels.shape[::-1], 1)).T
    return float(labels[rows, columns].mean())


class CutoutCollector:
    """Adds images to a `TuningDataset`."""

    def __init__(self, network: SegmentationNetwork, scales: list[float]) -> None:
        self._network = network
        self.dataset = TuningDataset(scales)

    @property
    def is_full(self) -> bool:
        """Whether the dataset has reached its memory limit."""
        pixels = sum(background.labels.size for background in self.dataset.backgrounds)
        return pixels > _MAX_TOTAL_PIXELS or len(self.dataset.cutouts) > _MAX_CUTOUTS

    def _create_background(self, image: ImagePyramid) -> tuple[BackgroundImage, float]:
        scale_factor = max(
            min(self.dataset.scales) * image.diagonal / _OVERSAMPLING,
            (image.width * image.height / _MAX_BACKGROUND_PIXELS) ** 0.5,
            1,
        )
        pixels = image.resample_image(scale_factor)
        background = BackgroundImage(ImagePyramid(pixels), np.zeros(pixels.shape[:2], np.int16))
        self.dataset.backgrounds.append(background)
        return background, scale_factor

    def _find_possible_foreground(self, background: BackgroundImage) -> np.ndarray:
        """Returns a mask of whatever might be a part at any of several scales, which must not count as background."""
        foreground = np.zeros(background.labels.shape, np.uint8)
        diagonal = background.image.diagonal
        finest = max(min(self.dataset.scales) * diagonal / _OVERSAMPLING, 0.5)
        coarser = [scale * diagonal * multiplier for scale in self.dataset.scales for multiplier in (1, 1.8)]
        for scale_factor in (finest, *coarser):
            pixels = background.image.resample_image(scale_factor)
            mask = self._network.compute_outputs(pixels, _POSSIBLE_FOREGROUND_LOGIT)[0][
                : len(pixels), : pixels.shape[1]
            ]
            foreground[cv2.resize(cv2.dilate(mask, np.ones((3, 3), np.uint8)), foreground.shape[::-1]) > 0] = 1
        return foreground > 0

    def _add_cutout(
        self, cutout: Cutout, background: BackgroundImage, scale_factor: float, *, is_trusted: bool
    ) -> None:
        self.dataset.cutouts.append(cutout)
        if is_trusted:
            cutout.paint_label(background.labels, scale_factor, len(self.dataset.cutouts) % 30_000 + 1)

    def _segment_image(self, image: ImagePyramid) -> list[Instance]:
        return segment_at_scales(self._network, image, ScaleHints(self.dataset.scales, is_established=True)).instances

    def add_held_out_example(self, image: ImagePyramid, example: Example) -> None:
        if cutout := _extract_from_views(self._network, image, example.box, _EXAMPLE_VIEW_COUNT):
            cutout.name, self.dataset.held_out[example.id] = example.name, cutout

    def add_background_image(self, image: ImagePyramid) -> None:
        self._create_background(image)

    def _extract_unlabeled_cutouts(
        self, image: ImagePyramid, instances: Sequence[Instance], scale_factor: float
    ) -> Iterator[tuple[Cutout, bool]]:
        """Yields a cut-out for each of `instances`, and whether its mask can be trusted."""
        # Two parts that were merged seldom stay merged at a finer scale.
        fine_shapes = [one.shape for one in self._network.segment_at_scale(image, max(scale_factor, 0.5)).instances]
        iou_matrix = compute_box_iou([one.shape.box for one in instances], [shape.box for shape in fine_shapes])
        for instance, ious in zip(instances, iou_matrix, strict=True):
            is_stable = ious.max(initial=0) > _MIN_MATCH_IOU
            cutout = extract_cutout(image, [fine_shapes[ious.argmax()] if is_stable else instance.shape])
            is_trusted = is_stable and instance.mask_quality > _MIN_TRUSTED_QUALITY
            cutout.is_complete = is_trusted and not (instance.touching_instances or instance.fragment_candidates)
            yield cutout, is_trusted

    def add_partially_labeled_image(
        self,
        image: ImagePyramid,
        examples: Sequence[Example],
        negative_boxes: Sequence[Box] = (),
        correction_steps: Sequence[Sequence[Correction]] = (),
    ) -> None:
        """Adds an image of which only `examples`, negative examples and the user's corrections are known."""
        background, scale_factor = self._create_background(image)
        background.labels[self._find_possible_foreground(background)] = IGNORE_LABEL
        for example in examples:
            _fill_box(background.labels, example.box, scale_factor, 0, IGNORE_LABEL)
        example_cutouts = {
            example: self.dataset.held_out.get(example.id)
            or _extract_from_views(self._network, image, example.box, _EXAMPLE_VIEW_COUNT)
            for example in examples
        }
        claimed = np.zeros(background.labels.shape, np.int16)
        for cutout in filter(None, example_cutouts.values()):
            cutout.paint_label(claimed, scale_factor, 1)
        example_boxes = [(example_cutouts[example] or example).box for example in examples]

        def is_example(shape: Shape) -> bool:
            return _matches_any_box(shape, example_boxes) or _compute_coverage(claimed, scale_factor, shape) > 0.3

        instances = self._segment_image(image)
        negatives = [one for one in instances if _matches_any_box(one.shape, negative_boxes)]
        for instance in negatives:
            self.dataset.negatives.append(negative := extract_cutout(image, [instance.shape]))
            negative.paint_label(background.labels, scale_factor, 0)
        regions = apply_steps(correction_steps, [one.shape for one in instances if one not in negatives]).parts
        regions = [region for region in regions if not is_example(region.shape)]
        unchanged_ids = {id(region.shape) for region in regions}
        unlabeled = [
            one
            for one in instances
            if id(one.shape) in unchanged_ids and one.mask_quality > _MIN_USABLE_QUALITY and not one.cut_off
        ]
        for cutout, is_trusted in self._extract_unlabeled_cutouts(image, unlabeled, scale_factor):
            self._add_cutout(cutout, background, scale_factor, is_trusted=is_trusted)
        for shape, correction, _ in regions:
            if correction:
                cutout = extract_cutout(image, [shape])
                cutout.name, cutout.is_complete = correction.name, not is_cut_off(shape, (image.width, image.height))
                self._add_cutout(cutout, background, scale_factor, is_trusted=True)
        for example, example_cutout in example_cutouts.items():
            if example_cutout is not None and example.id not in self.dataset.held_out:
                example_cutout.name, example_cutout.example_id = example.name, example.id
                self._add_cutout(example_cutout, background, scale_factor, is_trusted=True)

    def add_labeled_image(self, image: ImagePyramid, labels: Sequence[Label], ignored_boxes: Sequence[Box]) -> None:
        """Adds an image in which every part has a box. The contents of `ignored_boxes` are excluded from the loss."""
        background, scale_factor = self._create_background(image)
        boxes = [label.box for label in labels if label.box]
        instances = self._segment_image(image)
        ious = compute_box_iou(boxes, [instance.shape.box for instance in instances])
        near_boxes, missed = np.zeros((2, *background.labels.shape), np.uint8)
        for box in boxes:
            _fill_box(near_boxes, box, scale_factor, 0.3, 1)  # loose boxes leave leads out
        background.labels[self._find_possible_foreground(background) & (near_boxes > 0)] = IGNORE_LABEL
        for box in ignored_boxes:
            _fill_box(background.labels, box, scale_factor, 0, IGNORE_LABEL)
        crowded_flags = (compute_box_iou(boxes, boxes) > 0.03).sum(axis=1) > 1
        for label, box, label_ious, is_crowded in zip(labels, boxes, ious, crowded_flags.tolist(), strict=True):
            cutout: Cutout | None
            if compute_box_iou([box], list(ignored_boxes)).max(initial=0) > _MIN_MATCH_IOU:
                continue
            if label.outline:
                cutout = _extract_from_outline(image, label, box)
            elif label_ious.max(initial=0) > _MIN_MATCH_IOU:
                cutout = extract_cutout(image, [instances[label_ious.argmax()].shape])
            elif (cutout := _extract_from_views(self._network, image, box, _LABEL_VIEW_COUNT)) is None:
                _fill_box(missed, box, scale_factor, 0, 1)
                continue
            matches_box = compute_box_iou([cutout.box], [box])[0, 0] > 0.6
            is_inside = min(*box[:2], image.width - box[0] - box[2], image.height - box[1] - box[3]) > 1
            cutout.name, cutout.is_complete = label.name, is_inside and not is_crowded
            if matches_box or not is_crowded:
                self._add_cutout(cutout, background, scale_factor, is_trusted=True)
            else:
                _fill_box(missed, box, scale_factor, 0, 1)
        background.labels[(missed > 0) & (background.labels == 0)] = IGNORE_LABEL

"""Applies a user's corrections of one image to the pipeline's detections, as the pipeline's `Corrections` hook.

A correction is a mask, so it does not depend on how the image is segmented after later teaching. Each step erases its
masks from the detections and from the parts of earlier steps, and then adds its own parts.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from partsight.catalog import Correction, CorrectionKind, StoredMask
from partsight.classification.background import BackgroundDescriptor
from partsight.classification.gallery_classifier import Prediction
from partsight.gallery.features import normalize_boxes
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_intersection, compute_box_iou, measure_mask
from partsight.inference.classification import (
    assign_likeliest_name,
    classify_crops,
    classify_embeddings,
    embed_instances,
)
from partsight.inference.masks import compute_mask_iou, subtract_shapes
from partsight.inference.pipeline import Pipeline
from partsight.inference.postprocessing import Detection
from partsight.inference.recovery import recover_missed_parts
from partsight.results import Box
from partsight.segmentation.instances import Instance, SegmentationResult, is_cut_off
from partsight.segmentation.saliency import find_salient_spots

_MIN_SAME_INSTANCE_IOU = 0.7
_MIN_RESIDUAL_OVERLAP = 0.5
_MIN_NEGATIVE_IOU = 0.45


class Region(NamedTuple):
    shape: Shape
    correction: Correction | None = None  # None for a detection, or what remains of one
    is_remainder: bool = False


def create_correction(kind: CorrectionKind, shape: Shape, name: str | None = None) -> Correction:
    return Correction(kind, StoredMask(shape.mask, shape.origin, shape.scale_factor), name)


def _measure_correction(correction: Correction) -> list[Region]:
    mask = correction.mask
    return [Region(measure_mask(mask.pixels.copy(), mask.origin, mask.scale_factor), correction)] if mask else []


def _erase_regions(regions: list[Region], step: list[Region]) -> list[Region]:
    """Returns what remains of `regions` outside the masks of one step.

    A merged mask often includes the background between its parts, so a region that is cut a second time is dropped,
    unless the user drew it.
    """
    shapes, kept = [one.shape for one in step], []
    for region in regions:
        shape = subtract_shapes(region.shape, shapes)
        if shape is region.shape:
            kept.append(region)
        elif shape and not region.is_remainder:
            is_drawn = region.correction is not None and region.correction.kind is CorrectionKind.DRAWN
            kept.append(region._replace(shape=shape, is_remainder=not is_drawn))
    return kept


class CorrectedRegions(NamedTuple):
    parts: list[Region]  # that remain of the detected shapes, or that a step adds
    removed: list[Region]  # marked as no part
    step_boxes: list[Box]  # of the masks of all steps


def apply_steps(steps: Sequence[Sequence[Correction]], detected: Sequence[Shape]) -> CorrectedRegions:
    parts, removed, step_boxes = [Region(shape) for shape in detected], list[Region](), list[Box]()
    for corrections in steps:
        step = [region for correction in corrections for region in _measure_correction(correction)]
        is_complete = any(one.kind is CorrectionKind.ACCEPTED for one in corrections)
        parts, removed = _erase_regions([] if is_complete else parts, step), _erase_regions(removed, step)
        for region in step:
            is_part = region.correction and region.correction.kind is not CorrectionKind.NO_PART
            (parts if is_part else removed).append(region)
        step_boxes += [region.shape.box for region in step]
    return CorrectedRegions(parts, removed, step_boxes)


def _find_same_detection(shape: Shape, detections: Sequence[Detection], boxes: np.ndarray) -> Detection | None:
    """Returns the one of `detections`, whose `boxes` are (N, 4), that has nearly the mask of `shape`."""
    nearby = np.flatnonzero(compute_box_iou([shape.box], boxes)[0] > _MIN_SAME_INSTANCE_IOU).tolist()
    candidates = (detections[index] for index in nearby)
    return next(
        (one for one in candidates if compute_mask_iou(shape, one.instance.shape) > _MIN_SAME_INSTANCE_IOU), None
    )


@dataclass
class CorrectionHook:
    """For one call of `pipeline.process_image`. `steps` are as `Catalog.list_correction_steps` returns them."""

    pipeline: Pipeline
    steps: Sequence[Sequence[Correction]]
    drawn_names: Collection[str]
    """The classes that the user has added with a box, in any image."""
    applied: dict[Instance, Correction] = field(default_factory=dict)
    """After the call, the correction that each corrected instance comes from."""
    removed_boxes: list[Box] = field(default_factory=list)
    """After the call, the regions that are marked as no part."""

    @property
    def is_accepted(self) -> bool:
        return any(one.kind is CorrectionKind.ACCEPTED for step in self.steps for one in step)

    def __call__(
        self,
        gallery: Gallery,
        image: ImagePyramid,
        background: BackgroundDescriptor,
        segmentation: SegmentationResult,
        detections: list[Detection],
        /,
    ) -> tuple[SegmentationResult, list[Detection]]:
        if self.drawn_names and not self.pipeline.classifier:
            recovered = recover_missed_parts(gallery, image, background, detections, self.drawn_names)
        else:
            recovered = []
        detections = detections + recovered
        regions, removed, step_boxes = apply_steps(self.steps, [one.instance.shape for one in detections])
        explained_boxes = [one.instance.shape.box for one in recovered] + step_boxes
        self.removed_boxes = [one.shape.box for one in removed]
        corrected = self._create_detections(image, background, regions, detections) if self.steps else detections
        return _drop_explained_foreground(gallery, image, segmentation, explained_boxes), corrected

    def _classify_instances(
        self, image: ImagePyramid, background: BackgroundDescriptor, new: list[Instance], context: list[Detection]
    ) -> list[Detection]:
        """Returns a detection for each of `new`. The image's other detections, `context`, establish its scale."""
        pipeline = self.pipeline
        if pipeline.classifier:
            classified = {one.instance: one for one in classify_crops(pipeline.classifier, image, new)}
            detections = [classified.get(one, Detection(one, Prediction(), np.empty(0), None)) for one in new]
        else:
            embedded = embed_instances(pipeline.gallery, image, new, {}, len(context) + len(new))
            detections = classify_embeddings(pipeline.gallery, image, background, context + embedded)[len(context) :]
        return list(map(assign_likeliest_name, detections)) if pipeline.config.assume_taught else detections

    def _create_detections(
        self, image: ImagePyramid, background: BackgroundDescriptor, regions: list[Region], original: list[Detection]
    ) -> list[Detection]:
        boxes = np.reshape([one.instance.shape.box for one in original], (-1, 4))
        unchanged = {id(one.instance.shape): one for one in original}
        matches = [unchanged.get(id(one.shape)) or _find_same_detection(one.shape, original, boxes) for one in regions]
        new = [
            Instance(region.shape, cut_off=is_cut_off(region.shape, (image.width, image.height)))
            for region, match in zip(regions, matches, strict=True)
            if not match
        ]
        context = [match for match in matches if match]
        classified = iter(self._classify_instances(image, background, new, context) if new else [])
        superseded = {one.instance for one in original} - {one.instance for one in context}
        detections = []
        for (shape, correction, _), match in zip(regions, matches, strict=True):
            detection = match or next(classified)
            instance = detection.instance
            if instance.shape is not shape:
                instance = replace(instance, shape=shape)
            if instance.touching and superseded.issuperset(instance.touching_instances):
                # The user has resolved every neighbor that could have covered it.
                instance = replace(instance, occlusion_fraction=0.0)
            if correction:
                self.applied[instance] = correction
                if correction.name:
                    detection = detection._replace(
                        prediction=Prediction(correction.name, 1.0, (), ((correction.name, 1.0),))
                    )
            detections.append(detection._replace(instance=instance))
        return detections


def _drop_explained_foreground(
    gallery: Gallery, image: ImagePyramid, segmentation: SegmentationResult, corrected_boxes: list[Box]
) -> SegmentationResult:
    """Drops the residuals and salient spots, which would raise warnings, in regions that the user has explained.

    These are `corrected_boxes`, and the regions that coincide with a negative example from any image.
    """
    negative_boxes = gallery.negative_examples.boxes[gallery.negative_examples.is_confirmed]
    boxes = [one.box for one in segmentation.residuals] + [one.shape.box for one in segmentation.instances]
    is_negative = (compute_box_iou(normalize_boxes(image, boxes), negative_boxes) > _MIN_NEGATIVE_IOU).any(axis=1)
    explained = corrected_boxes + [box for box, negative in zip(boxes, is_negative.tolist(), strict=True) if negative]
    if not explained:
        return segmentation
    overlaps = compute_box_intersection([one.box for one in segmentation.residuals], explained).sum(axis=1)
    residuals = [
        one
        for one, overlap in zip(segmentation.residuals, overlaps.tolist(), strict=True)
        if overlap < _MIN_RESIDUAL_OVERLAP * one.box[2] * one.box[3]
    ]
    spot_count = segmentation.salient_spot_count
    spot_count = spot_count and min(spot_count, len(find_salient_spots(image, segmentation.scale_factor, explained)))
    return replace(segmentation, residuals=residuals, salient_spot_count=spot_count)

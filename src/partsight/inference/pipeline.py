"""From an image to a `Scene`: segment, embed, classify, resolve, measure. `Pipeline.process_image` is the path."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from partsight.classification.background import BackgroundDescriptor, describe_background
from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.embedding.embedder import Embedder
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.classification import (
    assign_likeliest_name,
    classify_crops,
    classify_embeddings,
    embed_instances,
)
from partsight.inference.config import PipelineConfig
from partsight.inference.grouping import group_detections, name_copies
from partsight.inference.measurement import create_part
from partsight.inference.postprocessing import (
    Detection,
    filter_detections,
    propose_bodies,
    propose_hypotheses,
    request_detail_passes,
    resolve_hypotheses,
)
from partsight.inference.resegmentation import propose_resegmentations
from partsight.inference.warnings import check_arrangement, check_image_quality
from partsight.results import Part, Scene
from partsight.runtime.blas import limit_blas_threads
from partsight.segmentation import Segmenter
from partsight.segmentation.instances import Instance, ScaleHints, SegmentationResult
from partsight.segmentation.multiscale import MultiScaleSegmenter


class EmbeddingCache(Protocol):
    """Embeddings from earlier frames. Its owner must clear it when `Pipeline.embedder` changes."""

    def get_embeddings(self, instances: Sequence[Instance]) -> Mapping[Instance, np.ndarray]:
        """Returns the embedding of each of `instances` that need not be embedded again."""


class Corrections(Protocol):
    """A user's edits of one image's result."""

    def __call__(
        self,
        gallery: Gallery,
        image: ImagePyramid,
        background: BackgroundDescriptor,
        segmentation: SegmentationResult,
        detections: list[Detection],
        /,
    ) -> tuple[SegmentationResult, list[Detection]]:
        """Returns the corrected `segmentation`, whose residuals give warnings, and the corrected `detections`."""


@dataclass(frozen=True, slots=True)
class PipelineResult:
    scene: Scene
    detections: list[Detection]
    """The mask, prediction and embedding of each of `scene.parts`, in the same order."""


@dataclass(frozen=True, slots=True)
class Pipeline:
    """The inference stages for one catalog revision. It is immutable, so threads can share it."""

    segmenter: Segmenter
    classifier: OnnxClassifier | None
    """An ONNX model that classifies crops, or None to classify embeddings against `gallery`."""
    gallery: Gallery
    config: PipelineConfig
    heights_mm: Mapping[str, float] = field(default_factory=dict)
    """The heights that the catalog stores, by class name."""

    @classmethod
    def from_gallery(
        cls,
        gallery: Gallery,
        *,
        segmenter: Segmenter | None = None,
        classifier: OnnxClassifier | None = None,
        config: PipelineConfig | None = None,
        heights_mm: Mapping[str, float] | None = None,
    ) -> Self:
        """`segmenter` defaults to the segmentation network that `gallery` was built with."""
        segmenter = segmenter or MultiScaleSegmenter(gallery.feature_extractor.segmentation_network)
        return cls(segmenter, classifier, gallery, config or PipelineConfig(), heights_mm or {})

    @property
    def embedder(self) -> Embedder | None:
        """The network that `gallery` was built with. None with an ONNX `classifier`, which reads crops."""
        return None if self.classifier else self.gallery.feature_extractor.embedder

    def get_required_diagonal(self) -> float:
        """Returns the image diagonal, in pixels, beyond which no stage uses more detail outside a workspace."""
        return self.segmenter.get_required_diagonal(self.gallery.relative_lengths)

    def process_image(
        self,
        image: ImagePyramid,
        source_name: str | None = None,
        cache: EmbeddingCache | None = None,
        corrections: Corrections | None = None,
    ) -> PipelineResult:
        """Segments, classifies and measures every part in `image`. `source_name` becomes `Scene.photo`."""
        with limit_blas_threads():
            hints = self.gallery.get_scale_hints(image)
            segmentation, background, detections = self._detect_parts(image, hints, cache)
            if passes := request_detail_passes(image, segmentation, detections, self.config.postprocessing):
                hints = hints._replace(required_passes=passes)
                segmentation, background, detections = self._detect_parts(image, hints, None)
            if self.config.assume_taught:
                detections = [assign_likeliest_name(detection) for detection in detections]
            if corrections:
                segmentation, detections = corrections(self.gallery, image, background, segmentation, detections)
            detections.sort(key=_get_reading_order)
            parts = self._create_parts(image, detections)
        warnings = self._collect_warnings(image, background, segmentation, detections)
        return PipelineResult(Scene(source_name, image.width, image.height, parts, warnings), detections)

    def _detect_parts(
        self, image: ImagePyramid, hints: ScaleHints, cache: EmbeddingCache | None
    ) -> tuple[SegmentationResult, BackgroundDescriptor, list[Detection]]:
        segmentation = self.segmenter(image, hints)
        instances = segmentation.instances
        background = describe_background(image, [instance.shape.box for instance in instances])
        if self.classifier:
            return segmentation, background, classify_crops(self.classifier, image, instances)
        cached_embeddings = cache.get_embeddings(instances) if cache else {}
        detections = embed_instances(self.gallery, image, instances, cached_embeddings, len(instances))
        detections = classify_embeddings(self.gallery, image, background, detections)
        detections = self._resolve_hypotheses(image, background, segmentation, detections, cached_embeddings)
        detections = name_copies(detections, self.config.grouping)
        return segmentation, background, filter_detections(image, detections, self.gallery, self.config.postprocessing)

    def _create_parts(self, image: ImagePyramid, detections: list[Detection]) -> list[Part]:
        parts = [create_part(one, image, self.config.measurement, self.heights_mm) for one in detections]
        groups = iter(group_detections([one for one in detections if not one.prediction.name], self.config.grouping))
        return [part if part.name else replace(part, group=next(groups)) for part in parts]

    def _resolve_hypotheses(
        self,
        image: ImagePyramid,
        background: BackgroundDescriptor,
        segmentation: SegmentationResult,
        detections: list[Detection],
        tracked: Container[Instance],
    ) -> list[Detection]:
        """Classifies other readings of the regions that got no name, and keeps the better ones.

        Instances that are `tracked` from an earlier frame are not segmented again.
        """
        config = self.config.postprocessing
        hypotheses = propose_hypotheses(segmentation, detections, config) if self.gallery.classifier else []
        if self.gallery.classifier and isinstance(self.segmenter, MultiScaleSegmenter):
            doubtful_rows = [
                row
                for row, (instance, prediction, *_) in enumerate(detections)
                if not prediction.is_known
                and prediction.confidence >= config.min_resegmented_confidence
                and not (instance.cut_off or instance in tracked)
            ]
            network = self.segmenter.network
            hypotheses += propose_resegmentations(network, image, segmentation.instances, doubtful_rows, config)
        hypotheses += propose_bodies(detections) if self.gallery.has_cut_off_examples else []
        if not hypotheses:
            return detections
        alternatives = list(dict.fromkeys(one for hypothesis in hypotheses for one in hypothesis.alternative))
        embedded = detections + embed_instances(self.gallery, image, alternatives, {}, len(detections))
        classified = detections + classify_embeddings(self.gallery, image, background, embedded)[len(detections) :]
        by_instance = {detection.instance: detection for detection in classified}
        return resolve_hypotheses(segmentation.instances, hypotheses, by_instance, config)

    def _collect_warnings(
        self,
        image: ImagePyramid,
        background: BackgroundDescriptor,
        segmentation: SegmentationResult,
        detections: list[Detection],
    ) -> list[str]:
        instances, gallery, config = [one.instance for one in detections], self.gallery, self.config.warnings
        unmatched = {one.instance for one in detections if gallery.classifier and not one.prediction.is_known}
        return [
            *check_arrangement(segmentation, detections, config),
            *check_image_quality(image, instances, unmatched, background, gallery.typical_clipped_fraction, config),
            *([image.plane.warning] if image.plane and image.plane.warning else []),
        ]


def _get_reading_order(detection: Detection) -> tuple[float, float]:
    """Returns a sort key: top to bottom, then left to right."""
    x, y = detection.instance.shape.center
    return round(y, 1), x

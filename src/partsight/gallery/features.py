"""Runs both networks over teaching images. The results are plain arrays, so that a catalog can cache them."""

import zlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

import numpy as np

from partsight.catalog import TunedModels
from partsight.classification.background import BackgroundDescriptor, describe_background
from partsight.embedding.embedder import Embedder
from partsight.gallery.augmentation import generate_augmented_views
from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Box
from partsight.runtime.network import OnnxNetwork, load_pretrained_network
from partsight.segmentation.instances import Instance, ScaleHints
from partsight.segmentation.multiscale import segment_at_scales, select_scales
from partsight.segmentation.network import SegmentationNetwork

# Raise it when a change to the code makes cached arrays stale.
_METHOD_VERSION = 7


def compute_log_sizes(image: ImagePyramid, instances: Sequence[Instance]) -> np.ndarray:
    """Returns (N, 2) logs of the long and short sigma over the image's diagonal."""
    return np.log(
        np.array([instance.classified_shape.sigmas for instance in instances], np.float32).reshape(-1, 2)
        / image.diagonal
    )


def normalize_boxes(image: ImagePyramid, boxes: Sequence[Box]) -> np.ndarray:
    """Returns (N, 4) boxes as fractions of the image's sides."""
    return np.reshape(boxes, (-1, 4)) / (image.width, image.height, image.width, image.height)


class ExampleFeatures(NamedTuple):
    """What the networks derive from one example."""

    embeddings: np.ndarray
    jittered_embeddings: np.ndarray  # of further views, in other light or at a low resolution
    log_size: np.ndarray
    relative_length: np.ndarray  # as a fraction of the diagonal
    outline: np.ndarray
    refined_outline: np.ndarray


class ImageFeatures(NamedTuple):
    """What the networks derive from a whole image: every instance, and the fields of its `BackgroundDescriptor`."""

    boxes: np.ndarray  # as fractions of the sides
    embeddings: np.ndarray
    log_sizes: np.ndarray
    mask_qualities: np.ndarray
    cut_off: np.ndarray
    touching_pairs: np.ndarray  # (N, 2) indexes of instances
    image_size: np.ndarray  # width and height
    texture: np.ndarray
    background_mask: np.ndarray
    color: np.ndarray
    clipped_fraction: np.ndarray

    @property
    def background(self) -> BackgroundDescriptor:
        return BackgroundDescriptor(self.texture, self.background_mask, self.color, self.clipped_fraction)


@dataclass
class FeatureExtractor:
    segmentation_network: SegmentationNetwork
    embedder: Embedder
    logit_bias: dict[int, float] = field(default_factory=dict)  # by example id; see `TunedModels`
    threads: int = 0  # at most, or 0 for one on each core

    @classmethod
    def from_tuned_models(cls, models: TunedModels | None, threads: int = 0) -> FeatureExtractor:
        if models is None:
            return cls.from_pretrained(threads)
        segmenter, embedder = OnnxNetwork(models.segmenter_onnx, threads), OnnxNetwork(models.embedder_onnx, 1)
        return cls(SegmentationNetwork(segmenter), Embedder(embedder, threads), models.logit_bias, threads)

    @classmethod
    def from_pretrained(cls, threads: int = 0) -> FeatureExtractor:
        return cls(
            SegmentationNetwork(load_pretrained_network("finder", threads)),
            Embedder(load_pretrained_network("describer", 1), threads),
            threads=threads,
        )

    @property
    def cache_key(self) -> str:
        """Changes with the networks, their settings and the method, and so makes older cache entries misses."""
        segmenter = self.segmentation_network
        config_digest = zlib.crc32(repr(astuple(segmenter.config)).encode())
        return f"{segmenter.network.cache_key}-{self.embedder.network.cache_key}-{_METHOD_VERSION}-{config_digest:08x}"

    def extract_example_features(self, image: ImagePyramid, box: Box) -> ExampleFeatures:
        views = generate_augmented_views(self.segmentation_network, image, box)
        length = max(np.ptp(views.outline, axis=0)) if len(views.outline) else max(box[2:])
        size = np.log(np.median(views.sigmas, axis=0) / image.diagonal)
        embeddings, jittered_embeddings = map(self.embedder.embed_crops, (views.crops, views.degraded_crops))
        return ExampleFeatures(
            embeddings,
            jittered_embeddings,
            size,
            np.array(length / image.diagonal),
            views.outline,
            views.refined_outline,
        )

    def extract_image_features(self, image: ImagePyramid, known_boxes: Sequence[Box] = ()) -> ImageFeatures:
        """`known_boxes` hold parts of the image, and give the scale hints."""
        scales = select_scales([max(box[2:]) / image.diagonal for box in known_boxes])
        instances = segment_at_scales(
            self.segmentation_network, image, ScaleHints(scales, is_established=True)
        ).instances
        boxes = [instance.shape.box for instance in instances]
        indexes = {instance: index for index, instance in enumerate(instances)}
        touching_pairs = [
            (index, indexes[other])
            for index, instance in enumerate(instances)
            for other in instance.touching_instances + instance.fragment_candidates
            if other in indexes
        ]
        return ImageFeatures(
            normalize_boxes(image, boxes),
            self.embedder.embed_shapes(image, [instance.shape for instance in instances]),
            compute_log_sizes(image, instances),
            np.array([instance.mask_quality for instance in instances]),
            np.array([instance.cut_off for instance in instances], bool),
            np.array(touching_pairs, int).reshape(-1, 2),
            np.array([image.width, image.height]),
            *describe_background(image, [*boxes, *known_boxes]),
        )

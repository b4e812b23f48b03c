"""Negative examples: a logo, a stain or a clamp that looks like a part and is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from partsight.embedding.embedder import EMBEDDING_SIZE, compute_cosine_similarity, extract_learned_embedding
from partsight.gallery.features import ImageFeatures
from partsight.geometry.shape import compute_box_iou
from partsight.utils.subsampling import subsample_evenly

_MIN_IOU = 0.45
_MIN_SIMILARITY = 0.65
_MIN_MOVED_SIMILARITY = 0.88
_MAX_COMPARED_IMAGES = 40

type Selection = tuple[ImageFeatures, np.ndarray]
"""An image, and a boolean for each of its instances."""


def find_recurring_instances(image: ImageFeatures, other: ImageFeatures) -> np.ndarray:
    """For each instance of `image`, whether `other` has a similar one at the same position."""
    return np.asarray(
        (
            (compute_box_iou(image.boxes, other.boxes) > _MIN_IOU)
            & (compute_cosine_similarity(image.embeddings, other.embeddings) > _MIN_SIMILARITY)
        ).any(axis=1)
    )


def compute_recurrence_fractions(images: Sequence[ImageFeatures]) -> list[np.ndarray]:
    """For each instance of each image, the fraction of the other images that show it too."""
    sample = images[subsample_evenly(images, _MAX_COMPARED_IMAGES)]
    boxes, embeddings = (
        np.concatenate([one.boxes for one in sample]),
        extract_learned_embedding(np.concatenate([one.embeddings for one in sample])),
    )
    image_indexes, fractions = np.repeat(np.arange(len(sample)), [len(one.boxes) for one in sample]), []
    for image in images:
        instances, others = np.nonzero(compute_box_iou(image.boxes, boxes) > _MIN_IOU)
        own_embeddings: np.ndarray = extract_learned_embedding(image.embeddings)[instances]
        is_similar = np.vecdot(own_embeddings, embeddings[others]) > _MIN_SIMILARITY
        recurs_in = np.zeros((len(image.boxes), len(sample)), bool)
        recurs_in[instances[is_similar], image_indexes[others[is_similar]]] = True
        fractions.append(recurs_in[:, [other is not image for other in sample]].sum(axis=1) / max(len(sample) - 1, 1))
    return fractions


@dataclass
class NegativeExampleSet:
    boxes: np.ndarray  # as fractions of the image's sides
    embeddings: np.ndarray
    is_confirmed: np.ndarray  # by the user; then it also matches at another position

    @classmethod
    def from_image_features(cls, suspected: Sequence[Selection], confirmed: Sequence[Selection]) -> Self:
        """`confirmed` instances are of images that the user taught as background."""
        selections = [*suspected, *confirmed]
        selected_boxes: list[np.ndarray] = [features.boxes[mask] for features, mask in selections]
        embeddings: list[np.ndarray] = [features.embeddings[mask] for features, mask in selections]
        boxes = np.concatenate([np.empty((0, 4)), *selected_boxes])
        embeddings.append(np.empty((0, EMBEDDING_SIZE), np.float32))
        suspected_count = sum(int(mask.sum()) for _, mask in suspected)
        is_confirmed = np.arange(len(boxes)) >= suspected_count
        return cls(boxes, np.concatenate(embeddings), is_confirmed)

    def with_example(self, box: np.ndarray, views: np.ndarray) -> NegativeExampleSet:
        """Adds one that the user annotated, with the embeddings of several `views` of it."""
        boxes, is_confirmed = np.tile(box, (len(views), 1)), np.ones(len(views), bool)
        return NegativeExampleSet(
            *map(np.concatenate, ([self.boxes, boxes], [self.embeddings, views], [self.is_confirmed, is_confirmed]))
        )

    def match_instances(self, boxes: np.ndarray, embeddings: np.ndarray, confidences: np.ndarray) -> np.ndarray:
        """Which instances match. The classifier's `confidences` raise the threshold: a part may lie on a stain."""
        similarities = compute_cosine_similarity(embeddings, self.embeddings)
        is_similar = similarities > _MIN_SIMILARITY + (_MIN_MOVED_SIMILARITY - _MIN_SIMILARITY) * confidences[:, None]
        if not is_similar.any():
            return np.zeros(len(boxes), bool)
        has_moved = self.is_confirmed & (similarities > _MIN_MOVED_SIMILARITY) & (confidences[:, None] < 0.5)
        return np.asarray((has_moved | (is_similar & (compute_box_iou(boxes, self.boxes) > _MIN_IOU))).any(axis=1))

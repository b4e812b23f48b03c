"""Teaching without boxes: selects the instances in a part's images that are that part.

The part is what stands out, appears in most of its own images, and does not stay in place in images of other parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partsight.embedding.embedder import compute_cosine_similarity
from partsight.gallery.features import ImageFeatures
from partsight.gallery.negatives import compute_recurrence_fractions, find_recurring_instances
from partsight.geometry.shape import compute_box_iou
from partsight.results import Box

MAX_COPIES_PER_IMAGE = 12  # more would teach little and take long
_MIN_COPY_SIMILARITY = 0.6
_COPY_SIZE_TOLERANCE = np.array([0.2, 0.4])  # of the log length and width
_MIN_COPY_PROMINENCE, _MIN_REPORTED_PROMINENCE = 0.1, 0.4
_MAX_COPY_IOU = 0.15  # more is a fragment of the same part, or a copy that crosses it
_MAX_FRAGMENT_QUALITY = 0.55
_MAX_COMPARED = 30  # instances, and images
_CENTER_SIGMA = 0.3  # of the image's side


@dataclass
class InstanceSelection:
    boxes: list[Box]  # in pixels
    rejected_count: int = 0  # of instances that stand out as much


def _compute_prominence(image: ImageFeatures, is_background: np.ndarray, is_stationary: np.ndarray) -> np.ndarray:
    """For each instance, up to 1: large, well outlined and central ones stand out."""
    offsets = np.linalg.norm(image.boxes[:, :2] + image.boxes[:, 2:] / 2 - 0.5, axis=1)
    centrality = 1 / (1 + (offsets / _CENTER_SIGMA) ** 2)
    prominence = image.mask_qualities**0.5 * np.exp(image.log_sizes.mean(axis=1) * 0.7) * centrality
    # A tight close-up cuts a part in its middle. Elsewhere, what the frame cuts is clutter.
    prominence *= np.where(image.cut_off, 0.25 + 0.55 * centrality**3, 1)
    prominence *= np.where(is_background, 0.05, 1) * np.where(is_stationary & (offsets > 0.1), 0.25, 1)
    return np.asarray(prominence / max(prominence.max(initial=0), 1e-9))


def _compute_affinity(first: ImageFeatures, indexes: np.ndarray, second: ImageFeatures) -> np.ndarray:
    """Near 1 for the same part. Lenient on size, since the camera may have moved between images."""
    size_changes = first.log_sizes[indexes].mean(axis=1)[:, None] - second.log_sizes.mean(axis=1)
    similarities = compute_cosine_similarity(first.embeddings[indexes], second.embeddings)
    return np.asarray(similarities.clip(0.1) ** 2 * np.exp(-0.5 * size_changes**2))


def _select_copies(image: ImageFeatures, best: int, prominence: np.ndarray) -> InstanceSelection:
    is_visible = prominence > _MIN_COPY_PROMINENCE * prominence[best]
    has_same_size = (np.abs(image.log_sizes - image.log_sizes[best]) < _COPY_SIZE_TOLERANCE).all(axis=1)
    similarities = compute_cosine_similarity(image.embeddings, image.embeddings[best])
    is_selected = (similarities > _MIN_COPY_SIMILARITY) & has_same_size & is_visible
    neighbors = image.touching_pairs[image.touching_pairs[:, 0] == best, 1]
    is_selected[neighbors] &= image.mask_qualities[neighbors] >= _MAX_FRAGMENT_QUALITY  # two halves look alike too
    copies = [index for index in np.flatnonzero(is_selected & ~image.cut_off).tolist() if index != best]
    copies.sort(key=lambda index: (index in image.touching_pairs, -image.mask_qualities[index]))
    # What adjoins a copy and is no convincing part itself is a fragment of it: a lead, a flap, a handle.
    is_smaller = image.log_sizes.mean(axis=1) < image.log_sizes[best].mean() + 0.7
    is_fragment = ~is_selected & is_visible & is_smaller & ~image.cut_off
    is_fragment &= image.mask_qualities < _MAX_FRAGMENT_QUALITY
    boxes: list[Box] = []
    for index in [best, *copies]:
        fragments = [index]
        for fragment in fragments:
            adjoining = {
                other for own, other in image.touching_pairs.tolist() if own == fragment and is_fragment[other]
            }
            is_fragment[list(adjoining)] = False
            fragments += adjoining
        corners = image.boxes[fragments].reshape(-1, 2, 2).cumsum(axis=1) * image.image_size
        low, high = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
        x, y, width, height = np.concatenate([low, high - low]).round(1).tolist()
        if compute_box_iou([(x, y, width, height)], boxes).max(initial=0) < _MAX_COPY_IOU:
            boxes.append((x, y, width, height))
        is_selected[fragments] = True
    rejected_count = int((~is_selected & (prominence > _MIN_REPORTED_PROMINENCE * prominence[best])).sum())
    return InstanceSelection(boxes[:MAX_COPIES_PER_IMAGE], rejected_count)


def _count_recurrences(image: ImageFeatures, others: Sequence[ImageFeatures]) -> np.ndarray:
    return sum((find_recurring_instances(image, other) for other in others), np.zeros(len(image.boxes)))


def select_instances(
    images: Sequence[ImageFeatures], other_images: Sequence[ImageFeatures], backgrounds: Sequence[ImageFeatures]
) -> list[InstanceSelection]:
    """Returns where the part lies in each of its `images`. `other_images` are of other parts."""
    prominences = []
    for image, recurrence in zip(images, compute_recurrence_fractions(images), strict=True):
        is_background = _count_recurrences(image, other_images) > 0.3 * len(other_images)
        prominence = _compute_prominence(image, is_background, recurrence > 0.5)
        prominences.append(np.where(_count_recurrences(image, backgrounds), 0, prominence))

    selections, references = [], list(zip(images, prominences, strict=True))[:_MAX_COMPARED]
    for image, prominence in zip(images, prominences, strict=True):
        if not prominence.any():
            selections.append(InstanceSelection([]))
            continue
        leading = np.argsort(-prominence)[:_MAX_COMPARED]
        support = [
            (_compute_affinity(image, leading, other) * weights).max(axis=1, initial=0)
            for other, weights in references
            if other is not image
        ]
        # Each whole copy is a vote, wherever it lies.
        is_copy = (_compute_affinity(image, leading, image) > _MIN_COPY_SIMILARITY**2) & ~image.cut_off
        copy_count = (is_copy @ (prominence > _MIN_COPY_PROMINENCE).astype(int)).clip(1)
        scores = prominence[leading] * (0.1 + (np.mean(support, axis=0) if support else 0)) * copy_count
        selections.append(_select_copies(image, int(leading[scores.argmax()]), prominence))
    return selections

"""Groups instances by appearance and size, so that parts that nobody taught are still counted by kind."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partsight.classification.gallery_classifier import MIN_CONFIDENCE
from partsight.embedding.embedder import normalize_vectors
from partsight.inference.config import GroupingConfig
from partsight.inference.postprocessing import Detection

_MAX_SEED_COUNT = 64
_REFINEMENT_COUNT = 2
_MIN_SPREAD = 0.013


def name_copies(detections: Sequence[Detection], config: GroupingConfig) -> list[Detection]:
    """Gives its likeliest name to each detection that lies within the spread of that name's many copies in the image.

    They share its light and resolution, which the examples may not.
    """
    copies_by_name, result = defaultdict(list), list(detections)
    for detection in detections:
        copies_by_name[detection.prediction.name].append(detection)
    for name, copies in copies_by_name.items():
        if name is None or len(copies) < config.min_copy_count or None not in copies_by_name:
            continue
        embeddings = np.array([one.embedding for one in copies])
        center = normalize_vectors(embeddings.mean(axis=0))
        max_distance = config.spread_factor * np.quantile(1 - embeddings @ center, 0.9)
        log_length = np.median(np.log([one.instance.shape.length for one in copies]))
        for index, detection in enumerate(result):
            prediction = detection.prediction
            if (
                not prediction.is_known
                and prediction.probabilities[0][0] == name
                and 1 - detection.embedding @ center < max_distance
                and abs(math.log(detection.instance.shape.length) - log_length) < config.size_tolerance
            ):
                result[index] = detection._replace(prediction=replace(prediction, name=name, confidence=MIN_CONFIDENCE))
    return result


def group_detections(detections: Sequence[Detection], config: GroupingConfig) -> list[int]:
    """See `group_embeddings`. Without embeddings, as with an ONNX classifier, there is one group."""
    if len(detections) < 2 or not detections[0].embedding.size:
        return [1] * len(detections)
    lengths = np.array([one.instance.shape.sigmas[0] for one in detections])
    return group_embeddings(np.array([one.embedding for one in detections]), lengths, config)


def group_embeddings(embeddings: np.ndarray, lengths: np.ndarray, config: GroupingConfig) -> list[int]:
    """Returns the group of each of (N, D) `embeddings`, numbered from 1 by falling size. `lengths` are in any unit.

    The densest remaining instance seeds a group, whose center then moves to the mean of what lies near it.
    """
    log_lengths = np.log(lengths)

    def compute_similarity(centers: np.ndarray, center_lengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
        size_errors = np.abs(center_lengths[:, None] - log_lengths[rows]) - config.size_tolerance
        return np.asarray(centers @ embeddings[rows].T - config.size_weight * size_errors.clip(0))

    groups: list[np.ndarray] = []
    remaining = np.arange(len(embeddings))
    while len(remaining):
        seeds = remaining[:: -(-len(remaining) // _MAX_SEED_COUNT)]
        similarities = compute_similarity(embeddings[seeds], log_lengths[seeds], remaining)
        is_near = similarities > config.min_similarity
        if len(seeds) == len(remaining) == is_near.sum():  # no two are alike
            groups += list(remaining[:, None])
            break
        is_member = is_near[((similarities - config.min_similarity) * is_near).sum(axis=1).argmax()]
        for _ in range(_REFINEMENT_COUNT if is_member.sum() > 3 else 0):
            members = remaining[is_member]
            center = normalize_vectors(embeddings[members].mean(axis=0, keepdims=True))
            similarity = compute_similarity(center, np.median(log_lengths[members], keepdims=True), remaining)[0]
            min_similarity = config.min_similarity
            if len(members) >= config.min_copy_count:
                spread = np.quantile(1 - similarity[is_member], 0.8)
                min_similarity = max(min_similarity, 1 - config.outlier_factor * max(spread, _MIN_SPREAD))
            is_member = similarity >= min(min_similarity, similarity.max())
        groups.append(remaining[is_member])
        remaining = remaining[~is_member]
    numbers = np.empty(len(embeddings), int)
    for number, members in enumerate(sorted(groups, key=len, reverse=True), 1):
        numbers[members] = number
    return list(numbers.tolist())

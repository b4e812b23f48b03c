"""Finds the parts of an image that are like a given one, and those that represent a group best."""

from collections.abc import Sequence

import numpy as np

from partsight.embedding.embedder import compute_cosine_similarity
from partsight.geometry.pose import compute_log_size
from partsight.geometry.shape import compute_box_iou
from partsight.inference.pipeline import PipelineResult
from partsight.results import Box, Part

_MIN_SIMILARITY, _MIN_SIMILARITY_WITH_COLOR = 0.7, 0.8
_SIZE_TOLERANCE = (0.07, 0.18)  # in logs, of length and width: washers come in steps of a tenth
_TYPICAL_FRACTION = 0.8


def find_similar_parts(result: PipelineResult, box: Box) -> list[Part]:
    """Returns those that share the name, or the lack of one, of the part in `box`; the most similar first."""
    parts = result.scene.parts
    ious = compute_box_iou([box], [part.box for part in parts])[0]
    if ious.max(initial=0) < 0.5:
        return []
    chosen, embeddings = int(ious.argmax()), np.array([one.embedding for one in result.detections])
    log_sizes = np.array([compute_log_size(np.array(part.outline)) for part in parts])
    if embeddings.size:
        similarities = compute_cosine_similarity(embeddings, embeddings[chosen])
        is_similar = (similarities > _MIN_SIMILARITY) & (embeddings @ embeddings[chosen] > _MIN_SIMILARITY_WITH_COLOR)
    else:  # an ONNX classifier gives no embeddings, so only size and name are compared
        similarities, is_similar = np.ones(len(parts)), np.ones(len(parts), bool)
    is_similar &= (np.abs(log_sizes - log_sizes[chosen]) < _SIZE_TOLERANCE).all(axis=1)
    others = (parts[index] for index in np.argsort(-similarities).tolist() if is_similar[index] and index != chosen)
    return [part for part in others if part.name == parts[chosen].name and not part.cut_off]


def select_distinct_parts(result: PipelineResult, indexes: Sequence[int]) -> list[int]:
    """Returns those of `indexes` whose parts resemble no part outside `indexes`, at any size."""
    embeddings = np.array([one.embedding for one in result.detections])
    if not embeddings.size:
        return []
    similarities = compute_cosine_similarity(embeddings[list(indexes)], np.delete(embeddings, indexes, axis=0))
    return [index for index, row in zip(indexes, similarities, strict=True) if row.max(initial=0) < _MIN_SIMILARITY]


def select_representative_parts(result: PipelineResult, indexes: Sequence[int], count: int) -> list[Part]:
    """Returns up to `count` of the parts at `indexes` to teach: the most typical, then those that add most variety.

    Of a larger group, parts that are cut off or least typical are left out, because they may be faulty masks.
    """
    parts = result.scene.parts
    if len(indexes) > count:
        indexes = [index for index in indexes if not parts[index].cut_off] or indexes
    embeddings = np.array([result.detections[index].embedding for index in indexes])
    if len(indexes) <= count or not embeddings.size:
        return [parts[index] for index in indexes[:count]]
    order = np.argsort(-(embeddings @ embeddings.mean(axis=0)))[: max(count, int(_TYPICAL_FRACTION * len(indexes)))]
    similarities, chosen = embeddings[order] @ embeddings[order].T, [0]
    np.fill_diagonal(similarities, np.inf)
    while len(chosen) < count:
        chosen.append(int(similarities[chosen].max(axis=0).argmin()))
    return [parts[indexes[row]] for row in order[chosen].tolist()]

"""Merges vote clusters that are fragments of one part.

The far ends of a long part often misjudge its center and form clusters of their own. Whether two neighboring cells
show the same part is a local question that the network answers more reliably, so the mean link probability along a
shared border decides.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from partsight.segmentation.votes import FIRST_LINK_CHANNEL, NEIGHBOR_OFFSETS, QUALITY_CHANNEL, VOTE_CHANNELS, sigmoid

_AMBIGUOUS_LINK_PROBABILITY = 0.25
_QUALITY_PENALTY = 0.6  # two clusters of high mask quality need a stronger link

type Borders = dict[int, dict[int, list[float]]]
"""For each two neighboring labels, the sum and the number of the link probabilities between them."""


class VoteGroups(NamedTuple):
    labels: np.ndarray  # for each cell 0, or 1 + the group's index
    mask_quality: np.ndarray
    objectness: np.ndarray
    occlusion_fraction: np.ndarray
    ambiguous_pairs: list[tuple[int, int]]  # labels that stayed apart, though they might be one part


def _collect_borders(labels: np.ndarray, cells: np.ndarray, link_logits: np.ndarray) -> Borders:
    column_count, label_count = labels.shape[1], int(labels.max()) + 1
    padded = np.zeros((labels.shape[0] + 2, column_count + 2), np.int64)
    padded[:-2, :-2] = labels
    offsets = np.array([[down * (column_count + 2) + right] for down, right in NEIGHBOR_OFFSETS])
    own, other = labels.take(cells), padded.take(cells + 2 * (cells // column_count) + offsets)
    direction, cell = np.divmod(np.flatnonzero((other != own) & (other > 0)), len(cells))
    own, other = own[cell], other[direction, cell]
    pair_codes, pairs = np.unique(np.minimum(own, other) * label_count + np.maximum(own, other), return_inverse=True)
    sums, counts = np.bincount(pairs, sigmoid(link_logits[direction, cell])), np.bincount(pairs)
    borders: Borders = defaultdict(dict)
    for code, total, count in zip(pair_codes.tolist(), sums.tolist(), counts.tolist(), strict=True):
        first, second = divmod(code, label_count)
        borders[first][second] = borders[second][first] = [total, count]
    return borders


def _merge_greedily(borders: Borders, sizes: list[int], quality_sums: list[float], threshold: float) -> list[int]:
    """Returns the label that each label ends up in. The strongest border goes first; `borders` is updated."""

    def compute_cost(first: int, second: int) -> float:
        total, count = borders[first][second]
        lower_quality = min(quality_sums[first] / sizes[first], quality_sums[second] / sizes[second])
        return threshold + _QUALITY_PENALTY * lower_quality - total / count

    queue = sorted((compute_cost(a, b), a, b) for a in borders for b in borders[a] if a < b)
    merges = []
    while queue and queue[0][0] < 0:
        queued_cost, kept, removed = heapq.heappop(queue)
        if removed not in borders[kept] or compute_cost(kept, removed) != queued_cost:
            continue
        merges.append((kept, removed))
        sizes[kept] += sizes[removed]
        quality_sums[kept] += quality_sums[removed]
        for other, (total, count) in borders.pop(removed).items():
            del borders[other][removed]
            if other != kept:
                previous = borders[kept].get(other, [0, 0])
                borders[kept][other] = borders[other][kept] = [previous[0] + total, previous[1] + count]
        for other in borders[kept]:
            heapq.heappush(queue, (compute_cost(kept, other), kept, other))
    roots = list(range(len(sizes)))
    for kept, removed in reversed(merges):
        roots[removed] = roots[kept]
    return roots


def merge_linked_groups(votes: np.ndarray, labels: np.ndarray, objectness: np.ndarray, threshold: float) -> VoteGroups:
    """Returns the merged clusters and the mean scores of their cells.

    Args:
        votes: (VOTE_CHANNELS, rows, columns).
        labels: (rows, columns), from `cluster_votes`.
        objectness: (rows, columns), the probability that each cell shows any part.
        threshold: See `SegmentationConfig.link_threshold`.
    """
    cells = np.flatnonzero(labels > 0)
    logits, cell_labels = votes.reshape(VOTE_CHANNELS, -1)[QUALITY_CHANNEL:].take(cells, axis=1), labels.take(cells)
    quality, occlusion = sigmoid(logits[:2])
    sizes, quality_sums = np.bincount(cell_labels, minlength=1), np.bincount(cell_labels, quality, 1)
    borders = _collect_borders(labels, cells, logits[FIRST_LINK_CHANNEL - QUALITY_CHANNEL :])
    roots = _merge_greedily(borders, sizes.tolist(), quality_sums.astype(float).tolist(), threshold)
    new_labels = np.unique(roots, return_inverse=True)[1]
    ambiguous_pairs = [
        (int(new_labels[first]), int(new_labels[second]))
        for first, neighbors in borders.items()
        for second, (total, count) in neighbors.items()
        if total > _AMBIGUOUS_LINK_PROBABILITY * count
    ]
    cell_labels, merged = new_labels[cell_labels], np.zeros_like(labels)
    merged.ravel()[cells] = cell_labels
    sizes = np.maximum(np.bincount(cell_labels)[1:], 1)
    quality, objectness, occlusion = (
        np.bincount(cell_labels, values)[1:] / sizes for values in (quality, objectness.take(cells), occlusion)
    )
    return VoteGroups(merged, quality, objectness, occlusion, ambiguous_pairs)

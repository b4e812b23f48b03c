"""Clusters the segmentation network's votes into instances.

Each 4x4 cell on a part votes for the ellipse of that part's second moments. Cells of one part agree, even where
another part lies across it; cells of crossing parts share a center at most. The channels are:

    0, 1  offset to the center, in units of the ellipse's long sigma
    2     log of the sigmas' geometric mean, over UNIT_SIGMA
    3, 4  half the log of the sigmas' ratio, times the cosine and sine of twice the angle; smooth for round parts too
    5     logit of the vote's quality
    6     logit of the fraction of the part that others occlude
    7...  logits that the cell at each of NEIGHBOR_OFFSETS shows the same part (see `links`)
"""

from bisect import bisect

import cv2
import numpy as np

STRIDE = 4
NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (2, 2), (2, -2))  # rows down, columns right
QUALITY_CHANNEL, FIRST_LINK_CHANNEL = 5, 7
VOTE_CHANNELS = FIRST_LINK_CHANNEL + len(NEIGHBOR_OFFSETS)
UNIT_SIGMA = 8.0
SHAPE_TOLERANCE = 0.35

_MIN_SEED_QUALITY = 0.2
_NEW_PART_DISTANCE = 2.6
_JOIN_DISTANCE = 3.2
_ONES = np.ones(5, np.float32)


def compute_center_tolerances[Values](long_sigma: Values, short_sigma: Values) -> tuple[Values, Values]:
    """How far, in pixels along and across a part, a good vote may miss the center. Takes arrays or tensors."""
    return 0.5 * long_sigma + 1.5, 0.6 * short_sigma + 0.08 * long_sigma + 1.5  # type: ignore[operator,return-value]


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def cluster_votes(votes: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """A label for each cell that is `occupied` by some part, and 0 elsewhere. `votes` is (channels, rows, columns)."""
    cells = np.flatnonzero(occupied)
    rows, columns = np.divmod(cells, occupied.shape[1])
    cell_votes = votes.reshape(VOTE_CHANNELS, -1)[:6].take(cells, axis=1)
    elongation = np.hypot(cell_votes[3], cell_votes[4])
    long_sigma = UNIT_SIGMA * np.exp(cell_votes[2] + elongation)
    cell_votes[0] = (columns + 0.5) * STRIDE + cell_votes[0] * long_sigma
    cell_votes[1] = (rows + 0.5) * STRIDE + cell_votes[1] * long_sigma
    # Sorted by the voted x, a seed's candidates are one slice, so the work is linear in the number of parts.
    order = np.argsort(cell_votes[0])
    cells, cell_votes, elongation, long_sigma = (
        cells[order],
        cell_votes.take(order, axis=1),
        elongation[order],
        long_sigma[order],
    )
    along, across = compute_center_tolerances(long_sigma, long_sigma * np.exp(-2 * elongation))
    angle = np.arctan2(cell_votes[4], cell_votes[3]) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    frames = np.stack([cos / along, sin / along, -sin / across, cos / across], axis=1).reshape(-1, 2, 2)
    xs, radii = cell_votes[0].data, (_JOIN_DISTANCE * np.hypot(along * cos, across * sin)).data
    quality = sigmoid(cell_votes[QUALITY_CHANNEL])

    nearest = np.full(len(cells), _JOIN_DISTANCE**2, np.float32)
    cell_labels = np.zeros(len(cells), np.int32)
    metric = np.eye(5, dtype=np.float32) / np.float32(SHAPE_TOLERANCE)
    cluster_count, nearest_view = 0, nearest.data  # a memoryview reads single values several times faster
    seeds = np.flatnonzero(quality > _MIN_SEED_QUALITY)
    for seed in seeds[np.argsort(-quality[seeds])].tolist():
        if nearest_view[seed] < _NEW_PART_DISTANCE**2:
            continue
        cluster_count += 1
        candidates = slice(bisect(xs, xs[seed] - radii[seed]), bisect(xs, xs[seed] + radii[seed]))
        metric[:2, :2] = frames[seed]
        errors = metric @ (cell_votes[:5, candidates] - cell_votes[:5, seed, None])
        distance = _ONES @ (errors * errors)
        np.putmask(cell_labels[candidates], distance < nearest[candidates], cluster_count)
        np.minimum(nearest[candidates], distance, out=nearest[candidates])

    labels = np.zeros(occupied.shape, np.int32)
    labels.ravel()[cells] = cell_labels
    # Cells that agree with nobody still belong to something; links may find out what.
    _, unclaimed_labels = cv2.connectedComponents((occupied & (labels == 0)).view(np.uint8))
    return np.where(unclaimed_labels > 0, unclaimed_labels + cluster_count, labels)

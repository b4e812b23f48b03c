"""Chooses, among overlapping candidate masks, those that together cover a foreground map once."""

from collections.abc import Sequence

import numpy as np

_ITERATION_COUNT = 24
_MIN_WEIGHT = 0.004
_MAX_SHARPENING = 0.5
_SCORE_GAIN = 1.2


def select_cover(
    masks: Sequence[np.ndarray], scores: np.ndarray, foreground: np.ndarray, min_coverage: float
) -> list[int]:
    """Returns the indexes of the chosen candidates.

    Choosing greedily by score fails in a tangle, where a mask that lies across two parts can score best. So weights
    are first fitted to the foreground by Richardson-Lucy updates, with a growing preference for few candidates.

    Args:
        masks: Each candidate's indexes into `foreground`.
        scores: How well each candidate matches, from 0 to about 1.
        foreground: For each pixel, the probability that it shows a part which is not yet accounted for.
        min_coverage: The fraction of a chosen candidate's area that must be foreground which no other one covers.
    """
    if not masks:
        return []
    areas, is_used = np.array([len(mask) for mask in masks]), np.zeros(len(foreground), bool)
    starts, pixels = areas.cumsum() - areas, np.concatenate(masks)
    is_used[pixels] = True
    remaining, pixels = foreground[is_used], (is_used.cumsum() - 1).take(pixels)
    active, active_pixels, weights = np.arange(len(starts)), pixels, np.exp(4 * (scores - 1))
    for sharpening in np.linspace(0, _MAX_SHARPENING, _ITERATION_COUNT):
        own_areas = areas[active]
        coverage = np.bincount(active_pixels, weights[active].repeat(own_areas), len(remaining))
        ratios = (remaining / (coverage + 0.02)).take(active_pixels)
        fitted = weights[active] * np.add.reduceat(ratios, own_areas.cumsum() - own_areas) / own_areas
        weights[active] = fitted ** (1 + sharpening) * np.exp(_SCORE_GAIN * (scores[active] - 1))
        is_kept = fitted > min(_MIN_WEIGHT * (1 + 10 * sharpening), 0.5 * fitted.max())
        active, active_pixels = active[is_kept], active_pixels[is_kept.repeat(own_areas)]
        if not len(active):
            break

    chosen = []

    def try_candidates(indexes: np.ndarray) -> None:
        for index in indexes.tolist():
            own = pixels[starts[index] : starts[index] + areas[index]]
            if remaining[own].sum() >= min_coverage * len(own):
                chosen.append(index)
                remaining[own] = 0

    try_candidates(active[np.argsort(-weights[active])])
    coverages = np.add.reduceat(remaining.take(pixels), starts) / areas
    order = np.argsort(-coverages - scores)
    try_candidates(order[coverages[order] >= min_coverage])
    return chosen

"""Adapts the segmenter's scale to the parts that earlier keyframes have shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.live.tracks import Track
from partsight.segmentation import Segmenter
from partsight.segmentation.instances import ScaleHints, SegmentationResult
from partsight.segmentation.multiscale import select_scales

_MIN_TRACK_COUNT = 3
_DETAIL_RATIOS = (1, 2**-0.5, 0.5)
_MAX_DETAIL_VIEW_COUNT = 9  # of an unnamed part; by then it is untaught
_SEARCH_PERIOD = 4  # keyframes


@dataclass(frozen=True, slots=True)
class TrackedScaleSegmenter:
    """Wraps the segmenter for the keyframe with the index `keyframe`, and derives its hints from `tracks`."""

    segmenter: Segmenter
    tracks: Sequence[Track]
    keyframe: int

    def _refine_taught_hints(self, hints: ScaleHints, tracks: Sequence[Track], diagonal: float) -> ScaleHints:
        """While named parts have new unnamed neighbors, keyframes cycle through finer scales, to vary the errors."""
        lengths = [track.length / diagonal for track in tracks if track.name]
        if len(lengths) < _MIN_TRACK_COUNT:
            return hints
        needs_detail = any(not one.name and one.evidence.whole_count < _MAX_DETAIL_VIEW_COUNT for one in tracks)
        detail_ratio = _DETAIL_RATIOS[self.keyframe % len(_DETAIL_RATIOS) if needs_detail else 0]
        ratio = min(select_scales(lengths)[0] * detail_ratio / min(hints.scales), 1)
        return hints._replace(scales=[scale * ratio for scale in hints.scales], min_length=hints.min_length * ratio)

    def __call__(self, image: ImagePyramid, hints: ScaleHints, /) -> SegmentationResult:
        """With nothing taught, the tracks stand in for taught sizes, except in periodic searches for other sizes."""
        tracks = [track for track in self.tracks if track.evidence.whole_count]
        if hints.scales:
            hints = self._refine_taught_hints(hints, tracks, image.diagonal)
        elif len(tracks) >= _MIN_TRACK_COUNT:
            lengths = [track.length / image.diagonal for track in tracks]
            is_established = self.keyframe % _SEARCH_PERIOD > 0
            hints = hints._replace(
                scales=select_scales(lengths), is_established=is_established, min_length=min(lengths)
            )
        return self.segmenter(image, hints)

    def get_required_diagonal(self, lengths: np.ndarray, /) -> float:
        return self.segmenter.get_required_diagonal(lengths)

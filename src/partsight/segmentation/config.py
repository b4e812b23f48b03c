"""Settings of the learned segmenter."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class SegmentationConfig:
    """Lengths and diagonals are in pixels of the network's input."""

    min_objectness: float = 0.68
    cut_off_penalty: float = 0.06
    """Added to `min_objectness` for an instance that the frame cuts."""
    small_instance_penalties: tuple[tuple[float, float], ...] = ((0.1, 0.22), (0.25, 0.15), (0.45, 0))
    """The same, by an instance's length over the typical length in its image; interpolated."""
    min_mask_quality: float = 0.2
    """Foreground below it is a residual region, not an instance."""
    min_area_px: int = 14
    link_threshold: float = 0.3
    """Two vote clusters merge if the mean link probability along their border exceeds it."""

    target_length_px: float = 55
    """The part length at which the network is most accurate."""
    min_length_px: float = 24
    max_length_px: float = 120
    """A region whose length is outside these limits in every pass requests another pass."""
    confident_quality: float = 0.6
    """An instance below this mask quality needs a pass within `uncertain_tolerance` of the target length."""
    uncertain_tolerance: float = 1.5
    overview_diagonal_px: float = 150
    """A search without confirmed hints has a pass this coarse, for parts that fill the image."""
    probe_diagonal_px: float = 320
    """Every search has a pass at least this fine."""
    detail_diagonals_px: tuple[float, ...] = (800, 2000)
    """Passes for spots of high contrast that no instance explains. Only the first runs once a part is found."""
    max_extra_passes: int = 4
    min_scale_factor: float = 0.5
    max_pixels: int = 5_000_000
    merge_bonus: float = 0.08
    """The margin of mask quality by which an instance beats its own fragments from a finer pass."""

    def compute_min_scale(self, width: int, height: int) -> float:
        """Returns the finest scale factor for a pass over a whole image of this size."""
        return max(self.min_scale_factor, math.sqrt(width * height / self.max_pixels))

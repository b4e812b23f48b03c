"""Settings of the inference pipeline. Those of the segmenter and the classifier belong to these stages."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class PostprocessingConfig:
    max_thin_width_px: float = 3.5
    """In the network's input. A thinner instance is likely to be a lead of its neighbor."""
    min_unconfirmed_margin: float = 0.04
    min_unconfirmed_cut_off_margin: float = 0.1
    """Of objectness above its threshold, for an instance whose confidence is below `confirming_confidence`."""
    confirming_confidence: float = 0.7
    hypothesis_margin: float = 0.1
    """The gain in confidence for which the classifier overrules the segmenter."""
    min_resegmented_confidence: float = 0.001
    """An instance without a name is segmented again, unless its likeliest class is less probable than this."""
    resegmentation_ratios: tuple[float, ...] = (1.5, 0.8)
    """The scale factors of these passes, over the one that suits such instances best. Empty turns them off."""
    max_repeatedly_resegmented_count: int = 3
    """More instances get only the first of these passes, because their windows would cover the image."""
    packed_length_px: float = 450
    """The length, in the network's input, at which a large unknown instance is searched for small parts."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WarningConfig:
    max_occlusion: float = 0.045
    """The network understates occlusion: parts that only touch stay below this."""
    max_isolated_occlusion: float = 0.07
    """For a part that touches no other: what covers it may not have been found."""
    max_residual_fraction: float = 0.6
    max_residual_objectness: float = 0.62
    """Foreground that forms no instance is reported above this fraction of the median part's length, and objectness."""
    min_length_px: float = 16
    """The shortest part that is counted without a warning, in image pixels."""
    min_unknown_length_px: float = 32
    """The same, for a part that matches nothing taught: its thin features may not be resolved."""
    max_blur_fraction: float = 0.055
    """The sigma of the blur, as a fraction of the smallest parts' length."""
    max_clipped_fraction: float = 0.3
    """Of the background that is pure white, beyond that of the teaching images."""
    min_background_level: float = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class MeasurementConfig:
    outline_tolerance: float = 0.002
    """Maximum error of a simplified outline in a workspace, as a fraction of the part's length."""
    min_outline_tolerance_px: float = 0.2
    """Lower bound of that error, in image pixels."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupingConfig:
    min_similarity: float = 0.78
    """Of an instance to the center of its group."""
    size_tolerance: float = 0.1
    size_weight: float = 0.7
    """The similarity that is lost for each unit by which log lengths differ beyond `size_tolerance`."""
    min_copy_count: int = 12
    outlier_factor: float = 6.0
    """A group of `min_copy_count` leaves out what is this many times farther from its center than most members."""
    spread_factor: float = 2.0
    """An unknown instance joins `min_copy_count` named copies within this multiple of their usual distance."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PipelineConfig:
    assume_taught: bool = False
    """Whether every part gets its likeliest name, for users who know that all parts in the image were taught."""
    grouping: GroupingConfig = field(default_factory=GroupingConfig)
    postprocessing: PostprocessingConfig = field(default_factory=PostprocessingConfig)
    warnings: WarningConfig = field(default_factory=WarningConfig)
    measurement: MeasurementConfig = field(default_factory=MeasurementConfig)

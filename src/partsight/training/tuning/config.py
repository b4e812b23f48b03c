"""The settings of a tuning."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TuningConfig:
    assume_taught: bool = False
    """Whether every part that may appear is taught. The embedder is then tuned for any class, and may misname more."""
    segmenter_rate: float = 5e-4
    embedder_rate: float = 3e-4
    link_logit_offset: float = -1.0
    """Added to the tuned link logits. Real borders are fainter than pasted ones, so the network merges too readily."""
    shipped_segmenter_weight: float = 0.3
    """The tuned weights are interpolated with the shipped ones (Wortsman et al., 2022), which limits forgetting."""
    step_count: int | None = None
    """Train each network for this many steps, instead of until the time budget ends."""

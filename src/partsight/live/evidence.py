"""What the keyframes of a video show of one object: whether it is a part, and which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partsight.classification.gallery_classifier import MIN_CONFIDENCE
from partsight.embedding.embedder import normalize_vectors
from partsight.results import Part

_MIN_VIEW_WEIGHT = 0.02
_COVERED_MISS_WEIGHT = 0.1
_DOUBTFUL_HIT_FRACTIONS = (1 / 3, 0.6)


@dataclass(frozen=True, slots=True)
class Misses:
    """The keyframes that show an object's location unchanged, without a detection of it."""

    plain_count: int = 0
    covered_count: int = 0
    """Those in which an unrecognized detection covers it, such as a cluster that was not separated."""

    def __add__(self, other: Misses) -> Misses:
        return Misses(self.plain_count + other.plain_count, self.covered_count + other.covered_count)


def compute_view_weight(part: Part) -> float:
    """A poor mask or a glare makes a part look untaught, so views are weighted by how much they look taught."""
    return sum(probability for _, probability in part.probabilities) + _MIN_VIEW_WEIGHT


@dataclass(eq=False, slots=True)
class Evidence:
    hit_count: int = 0
    """The keyframes in which the object was detected."""
    whole_count: int = 0
    """Those of them in which it was not cut off. They are its views; without any, the last detection is."""
    prior_misses: Misses = Misses()
    later_misses: Misses = Misses()
    """Before and after its first detection."""
    has_vanished: bool = False
    """Whether it was removed or occluded while in view, so that further misses do not count against it."""
    is_duplicate: bool = False
    """Whether it is the cut-off view of an object that has its own evidence."""
    name: str | None = None
    confidence: float = 0
    """Of the best view, or of the pooled views."""
    length: float = 0
    weights: dict[str | None, float] = field(default_factory=dict)
    """The summed weights of its views, by the name that they gave."""
    warnings: Counter[str] = field(default_factory=Counter)
    """The warnings of the keyframes in which it was whole."""
    _embedding_sum: np.ndarray = field(default_factory=lambda: np.empty(0))
    _is_pooled: bool = False

    @property
    def embedding(self) -> np.ndarray:
        """The weighted mean of its views."""
        return normalize_vectors(self._embedding_sum)

    def _add_views(self, weights: dict[str | None, float], embedding_sum: np.ndarray, confidence: float) -> None:
        self._embedding_sum = self._embedding_sum + embedding_sum if self.weights else embedding_sum
        self.weights |= {name: self.weights.get(name, 0) + weight for name, weight in weights.items()}
        if not self._is_pooled:
            self.name = max(self.weights, key=self.weights.__getitem__)
            self.confidence = max(self.confidence, confidence)

    def add_detection(self, part: Part, embedding: np.ndarray, length: float, warnings: Sequence[str]) -> None:
        self.hit_count, self.has_vanished = self.hit_count + 1, False
        if part.cut_off and self.whole_count:
            return
        if not self.whole_count:
            self.confidence, self.weights = 0, {}
        weight, self.length = compute_view_weight(part), length
        self._add_views({part.name: weight}, weight * embedding, part.confidence)
        if not part.cut_off:
            self.whole_count += 1
            self.warnings.update(warnings)

    def set_pooled_name(self, name: str | None, confidence: float) -> None:
        """Replace the vote of the views with the classification of `embedding`."""
        self.name, self.confidence, self._is_pooled = name, confidence, True

    def merge(self, earlier: Evidence) -> None:
        """Add the evidence from an earlier track of the same object. This one has been whole."""
        self.hit_count += earlier.hit_count
        self.later_misses += earlier.later_misses
        self.prior_misses = earlier.prior_misses
        if earlier.whole_count:
            self.whole_count += earlier.whole_count
            self.warnings += earlier.warnings
            self._add_views(earlier.weights, earlier._embedding_sum, earlier.confidence)
            if earlier._is_pooled:
                self.set_pooled_name(earlier.name, earlier.confidence)

    def compute_hit_fraction(self, covered_weight: float = 1) -> float:
        misses = self.prior_misses + self.later_misses
        return self.hit_count / max(self.hit_count + misses.plain_count + covered_weight * misses.covered_count, 1)

    @property
    def is_part(self) -> bool:
        """Whether most keyframes that could show the object detected it. A recognized one needs fewer."""
        if self.is_duplicate or (self.has_vanished and self.whole_count < 2):
            return False
        if self.name and self.whole_count and self.confidence >= MIN_CONFIDENCE:
            return self.compute_hit_fraction(_COVERED_MISS_WEIGHT) >= 0.5
        return self.compute_hit_fraction() > 0.5

    @property
    def is_doubtful(self) -> bool:
        lower, upper = _DOUBTFUL_HIT_FRACTIONS
        fraction = self.compute_hit_fraction()
        return fraction < upper and (self.is_part or (self.whole_count >= 2 and fraction > lower))

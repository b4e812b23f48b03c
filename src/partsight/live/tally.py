"""Sums the evidence of a video's objects into a total, with the reasons why it may be wrong."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from partsight.counting import Total
from partsight.inference.config import GroupingConfig
from partsight.inference.grouping import group_embeddings
from partsight.live.evidence import Evidence
from partsight.live.messages import format_warning

_MAX_GROUPED_COUNT = 10_000
_UNKNOWN_WARNING_TEXT = "unknown parts"  # a named part gets such warnings from cut-off neighbors
_CUT_OFF = "{} {part was|parts were} cut by the edge of every frame that shows {it|them}. Pan over {it|them}."
_VANISHED = "{} {part|parts} vanished while in view. If {it was|they were} moved or lost, the total is wrong."
_DOUBTFUL = "{} {object was|objects were} detected in only some frames. Spread the parts out, or move nearer."


@dataclass(slots=True)
class Tally:
    counts: Counter[str | None] = field(default_factory=Counter)
    problem_counts: Counter[str] = field(default_factory=Counter)
    """The number of objects by warning, which is a template for `format_warning`."""
    unknown_features: list[tuple[np.ndarray, float]] = field(default_factory=list)
    """The embedding and length of each unknown part."""

    def copy(self) -> Tally:
        return Tally(self.counts.copy(), self.problem_counts.copy(), self.unknown_features.copy())

    def add_evidence(self, evidence: Evidence) -> None:
        self.problem_counts[_DOUBTFUL] += evidence.is_doubtful
        self.problem_counts[_VANISHED] += (
            evidence.has_vanished and evidence.whole_count > 0 and evidence.compute_hit_fraction() > 0.5
        )
        if not evidence.is_part:
            return
        self.counts[evidence.name] += 1
        self.problem_counts[_CUT_OFF] += not evidence.whole_count
        # A problem of the scene, such as a heap, persists through the views of some part.
        for warning, count in evidence.warnings.items():
            is_relevant = evidence.name is None or _UNKNOWN_WARNING_TEXT not in warning
            self.problem_counts[warning] += is_relevant and 2 * count > max(evidence.whole_count, 2)
        if evidence.name is None and len(self.unknown_features) < _MAX_GROUPED_COUNT:
            self.unknown_features.append((evidence.embedding, evidence.length))

    def to_total(self, config: GroupingConfig, warnings: list[str]) -> Total:
        """`warnings` precede those about objects."""
        groups: Counter[int] = Counter()
        if 0 < self.counts[None] <= _MAX_GROUPED_COUNT:
            embeddings, lengths = map(np.array, zip(*self.unknown_features, strict=True))
            groups.update(group_embeddings(embeddings, lengths, config) if embeddings.size else [1] * len(lengths))
        problems = [format_warning(warning, count) for warning, count in self.problem_counts.items() if count]
        counts = dict(sorted((name, count) for name, count in self.counts.items() if name))
        return Total(counts, self.counts[None], dict(sorted(groups.items())), list(dict.fromkeys(warnings + problems)))

"""Refits the decision to name or reject for tuned networks, as one offset of its log odds."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from partsight.classification.gallery_classifier import ClassificationConfig, Prediction

_OFFSETS = np.linspace(-2, 0, 9)


class ValidationScore(NamedTuple):
    f1: float
    part_count: int
    misnamed_fraction: float = 0  # of the parts whose class was withheld


def compute_naming_offset(prediction: Prediction) -> float:
    """Returns the least offset of all log odds at which `prediction` has a name, or infinity if there is none."""
    first, second, *others = [probability for _, probability in prediction.probabilities] + [0.0]
    lead, unknown = first - second - sum(others), 1 - first - second - sum(others)
    if prediction.candidates or lead <= 0 or first < ClassificationConfig().min_probability_ratio * second:
        return math.inf
    offset = math.log(max(unknown, 1e-9) / lead)
    return min(offset, 0) if prediction.name else offset  # its copies may have given it a name


@dataclass
class Outcomes:
    """What one pair of networks made of the validation scenes. Offsets are those of `compute_naming_offset`."""

    label_count: int = 0
    taught_offsets: list[float] = field(default_factory=list)
    is_correct: list[bool] = field(default_factory=list)  # whether the likeliest class is right
    untaught_offsets: list[float] = field(default_factory=list)

    def add_taught_part(self, prediction: Prediction, true_name: str | None) -> None:
        """`true_name` is None for a fragment or a duplicate."""
        self.taught_offsets.append(compute_naming_offset(prediction))
        self.is_correct.append(prediction.probabilities[0][0] == true_name)

    def compute_score(self, offset: float = 0) -> ValidationScore:
        named = np.array(self.is_correct)[np.less_equal(self.taught_offsets, offset)]
        return ValidationScore(
            2 * int(np.count_nonzero(named)) / max(len(named) + self.label_count, 1),
            self.label_count,
            int(np.less_equal(self.untaught_offsets, offset).sum()) / max(len(self.untaught_offsets), 1),
        )


def fit_logit_offset(outcomes: Outcomes, max_misnamed_fraction: float, max_offset: float = 0) -> float:
    """Returns the highest offset up to `max_offset` that keeps `max_misnamed_fraction`, or else the lowest.

    A lower one may cost no F1 on the validation scenes, and still rejects taught parts in harder photos.
    """
    offsets = _OFFSETS[max_offset >= _OFFSETS].tolist()
    allowed = (one for one in offsets if outcomes.compute_score(one).misnamed_fraction <= max_misnamed_fraction)
    return float(max(allowed, default=offsets[0]))

"""The tuning data: cut-outs of the parts in a catalog's images, and those images as backgrounds for pasting."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partsight.catalog import Example
from partsight.geometry.pyramid import ImagePyramid
from partsight.training.tuning.cutouts import Cutout

IGNORE_LABEL = -1
_HELD_OUT_FRACTION, _MIN_EXAMPLES_TO_HOLD_OUT = 0.2, 3


@dataclass
class BackgroundImage:
    image: ImagePyramid
    labels: np.ndarray  # 0 on the background, a label for each part whose mask is trusted, otherwise IGNORE_LABEL


@dataclass
class TuningDataset:
    scales: list[float]  # the segmenter's scale factors, as fractions of the diagonal
    cutouts: list[Cutout] = field(default_factory=list)
    negatives: list[Cutout] = field(default_factory=list)  # that the user marked as no part
    backgrounds: list[BackgroundImage] = field(default_factory=list)
    held_out: dict[int, Cutout] = field(default_factory=dict)  # by example id; nothing trains on them

    def group_by_class(self) -> dict[str, list[Cutout]]:
        groups = defaultdict(list)
        for cutout in self.cutouts:
            if cutout.name is not None:
                groups[cutout.name].append(cutout)
        return dict(sorted(groups.items()))


def select_held_out_examples(examples: Sequence[Example]) -> list[Example]:
    """Returns a fifth of each class that has enough examples: always the same ones, so that tunings are comparable."""
    groups = defaultdict(list)
    for example in sorted(examples, key=lambda example: (example.image_digest, example.box)):
        groups[example.name].append(example)
    large_groups = [members for members in groups.values() if len(members) >= _MIN_EXAMPLES_TO_HOLD_OUT]
    return [example for members in large_groups for example in members[: round(_HELD_OUT_FRACTION * len(members))]]

"""The number of parts by name, for a scene, several scenes or a video."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypedDict

from partsight.results import Scene


class TotalDict(TypedDict):
    """`total` is the sum of `counts` and `unknown`. `groups` divides the unknown parts by group number."""

    total: int
    counts: dict[str, int]
    unknown: int
    groups: dict[str, int]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Total:
    counts: dict[str, int] = field(default_factory=dict)
    """The number of parts of each name."""
    unknown: int = 0
    """The number of parts without a name."""
    groups: dict[int, int] = field(default_factory=dict)
    """The number of parts without a name in each group of similar ones. Empty for a sum of scenes."""
    warnings: list[str] = field(default_factory=list)
    """Reasons why the count may be wrong."""

    @property
    def total(self) -> int:
        """The number of parts, with and without a name."""
        return sum(self.counts.values()) + self.unknown

    def to_dict(self) -> TotalDict:
        return {
            "total": self.total,
            "counts": self.counts,
            "unknown": self.unknown,
            "groups": {str(number): count for number, count in self.groups.items()},
            "warnings": self.warnings,
        }


def count_scene(scene: Scene) -> Total:
    return Total(scene.counts(), scene.unknown, scene.groups, list(scene.warnings))


def sum_totals(totals: Iterable[tuple[str, Total]]) -> Total:
    """Adds up totals of different parts. Each comes with the name of its source, which prefixes its warnings."""
    counts: Counter[str] = Counter()
    unknown_count, warnings = 0, []
    for source_name, total in totals:
        counts.update(total.counts)
        unknown_count += total.unknown
        warnings += [f"{source_name}: {warning}" for warning in total.warnings]
    return Total(dict(sorted(counts.items())), unknown_count, {}, warnings)


def sum_scenes(scenes: Iterable[Scene]) -> Total:
    """Adds up scenes of different parts. Each warning is prefixed with its scene's `photo`, or else its number."""
    return sum_totals((scene.photo or f"photo {number}", count_scene(scene)) for number, scene in enumerate(scenes, 1))

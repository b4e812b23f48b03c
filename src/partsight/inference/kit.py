"""Compares the counts of a scene with the expected contents of a kit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from partsight.catalog import PartInfo
from partsight.errors import FormatError
from partsight.io.kit_list import fold_label
from partsight.results import Scene
from partsight.utils.names import fold_name


class KitAnswer(TypedDict):
    passed: bool
    missing: dict[str, int]
    extra: dict[str, int]
    untaught: dict[str, int]
    unknown: int
    doubtful: bool


@dataclass(frozen=True)
class KitCheck:
    missing: dict[str, int]
    extra: dict[str, int]
    untaught: dict[str, int]
    """The quantities of labels that match no part of the catalog, and so cannot be checked."""
    unknown: int
    """The number of parts in the scene that have no name."""
    has_warnings: bool

    @property
    def passed(self) -> bool:
        return not (self.missing or self.extra or self.untaught or self.unknown or self.has_warnings)

    def to_dict(self) -> KitAnswer:
        return {
            "passed": self.passed,
            "missing": self.missing,
            "extra": self.extra,
            "untaught": self.untaught,
            "unknown": self.unknown,
            "doubtful": self.has_warnings,
        }


class Kit:
    """A kit list whose labels are matched to the names and aliases of `parts`.

    An exact match takes precedence over one by `fold_label`. A label that matches several parts raises `FormatError`.

    Attributes:
        expected: The required quantity by part name.
        untaught: The required quantity by label, for labels that match no part.
        part_names: The part name by label, for the other labels.
    """

    def __init__(self, quantities: Mapping[str, int], parts: Sequence[PartInfo]) -> None:
        exact_matches: dict[str, set[str]] = defaultdict(set)
        folded_matches: dict[str, set[str]] = defaultdict(set)
        for part in parts:
            for spelling in (part.name, *part.aliases):
                exact_matches[spelling].add(part.name)
                folded_matches[fold_label(spelling)].add(part.name)
        self.expected: Counter[str] = Counter()
        self.untaught: dict[str, int] = {}
        self.part_names: dict[str, str] = {}
        for label, quantity in quantities.items():
            names = sorted(exact_matches[label] or folded_matches[fold_label(label)])
            if len(names) > 1:
                alternatives = " or ".join(map(repr, names))
                raise FormatError(f"the kit's {label!r} could be {alternatives}; use one of those names")
            if names:
                self.part_names[label] = names[0]
                self.expected[names[0]] += quantity
            elif quantity:
                self.untaught[label] = quantity

    def check_scene(self, scene: Scene) -> KitCheck:
        return self.check_counts(scene.counts(), scene.unknown, has_warnings=bool(scene.warnings))

    def check_counts(self, counts: Mapping[str, int], unknown_count: int, *, has_warnings: bool) -> KitCheck:
        """Compare `counts`, by part name, with the expected quantities."""
        actual = Counter(counts)
        missing, extra = dict(self.expected - actual), dict(actual - self.expected)
        return KitCheck(missing, extra, self.untaught, unknown_count, has_warnings)


def create_region_kits(
    quantities_by_region: Mapping[str, Mapping[str, int]], parts: Sequence[PartInfo], region_names: Iterable[str]
) -> dict[str, Kit]:
    """Return a kit for each of `region_names`, which is empty for a region without quantities.

    Region names match without case and spaces. Quantities for any other region raise `FormatError`.
    """
    names = {fold_name(name): name for name in region_names}
    quantities: dict[str, Counter[str]] = {name: Counter() for name in names.values()}
    for name, region_quantities in quantities_by_region.items():
        if fold_name(name) not in names:
            known_names = ", ".join(map(repr, list(quantities)[:30]))
            raise FormatError(f"the kit has the region {name!r}, but the regions are {known_names}")
        quantities[names[fold_name(name)]].update(region_quantities)
    return {name: Kit(region_quantities, parts) for name, region_quantities in quantities.items()}


def check_regions(
    quantities_by_region: Mapping[str, Mapping[str, int]], parts: Sequence[PartInfo], scenes: Mapping[str, Scene]
) -> dict[str, KitCheck]:
    """Check the scene of each region against its own quantities. See `create_region_kits`."""
    kits = create_region_kits(quantities_by_region, parts, scenes)
    return {name: kit.check_scene(scenes[name]) for name, kit in kits.items()}


def merge_checks(checks: Iterable[KitCheck]) -> KitCheck:
    """Add up the checks of regions. A part in the wrong region is both missing and extra."""
    missing: Counter[str] = Counter()
    extra: Counter[str] = Counter()
    untaught: Counter[str] = Counter()
    unknown_count, has_warnings = 0, False
    for check in checks:
        missing.update(check.missing)
        extra.update(check.extra)
        untaught.update(check.untaught)
        unknown_count += check.unknown
        has_warnings |= check.has_warnings
    return KitCheck(dict(missing), dict(extra), dict(untaught), unknown_count, has_warnings)

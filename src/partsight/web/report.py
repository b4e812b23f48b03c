"""The total of several photos and videos, their counts by compartment, and the kit check."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from partsight.catalog import PartInfo
from partsight.counting import Region, RegionDict, Total, TotalDict, count_scene, create_grid, split_scene, sum_scenes
from partsight.counting.totals import sum_totals
from partsight.errors import PartsightError
from partsight.inference.kit import Kit, KitAnswer, check_regions, merge_checks
from partsight.results import Scene
from partsight.web.models import Coordinate, Count, Counts
from partsight.web.photos import MAX_PHOTOS_PER_COUNT, PhotoOptions

Point = tuple[Coordinate, Coordinate]


class Area(BaseModel):
    """One compartment, or a grid of them whose cells are named A1, A2 and so on, after `name`."""

    name: str
    corners: tuple[Point, Point, Point, Point] = Field(description="In pixels, clockwise from the corner of A1.")
    rows: int = 1
    columns: int = 1

    def create_regions(self) -> list[Region]:
        if self.rows == self.columns == 1:
            return [Region(self.name or "A1", self.corners)]
        prefix = f"{self.name} " if self.name else ""
        return create_grid(self.rows, self.columns, Region(self.name or "the grid", self.corners), prefix)


class CountedPhoto(BaseModel):
    id: str
    areas: Annotated[list[Area], Field(max_length=100)] = []


class Subtotal(Counts):
    name: str = "the camera"
    warnings: list[str] = Field(default_factory=list)


class ExpectedKit(BaseModel):
    quantities: dict[str, Count]
    by_region: dict[str, dict[str, Count]] = Field(
        {}, description="It replaces `quantities` if there are compartments."
    )


class CountRequest(BaseModel):
    photos: Annotated[list[CountedPhoto], Field(max_length=MAX_PHOTOS_PER_COUNT)] = []
    subtotals: list[Subtotal] = Field(default=[], description="The counts of videos or of a live view, to be added.")
    options: PhotoOptions = PhotoOptions()
    kit: ExpectedKit | None = None


class CountReport(BaseModel):
    total: TotalDict
    unknown_sizes: dict[str, int] = Field(description="The number of unknown parts of each standard size.")
    regions: dict[str, list[RegionDict]] = Field(default={}, description="The compartments of each photo, by its id.")
    region_totals: dict[str, TotalDict] = Field(default={}, description="By name, over all photos.")
    outside_count: int = Field(default=0, description="The number of parts that are in no compartment.")
    region_problem: str | None = None
    kit: KitAnswer | None = None
    region_kits: dict[str, KitAnswer] = {}
    kit_problem: str | None = None


def _divide_scenes(report: CountReport, request: CountRequest, scenes: Sequence[Scene]) -> dict[str, Scene]:
    """Fill in the compartments of `report`, and return the parts of each as one scene."""
    scenes_by_region: dict[str, list[Scene]] = defaultdict(list)
    for photo, scene in zip(request.photos, scenes, strict=True):
        regions = [region for area in photo.areas for region in area.create_regions()]
        split = split_scene(scene, regions)
        report.regions[photo.id] = [region.to_dict() for region in regions]
        report.outside_count += split.outside.total
        for name, region_scene in split.regions.items():
            scenes_by_region[name].append(region_scene)
    report.region_totals = {name: sum_scenes(group).to_dict() for name, group in scenes_by_region.items()}
    return {
        name: replace(
            group[0],
            parts=[part for scene in group for part in scene.parts],
            warnings=report.region_totals[name]["warnings"],
        )
        for name, group in scenes_by_region.items()
    }


def _check_kit(
    report: CountReport, kit: ExpectedKit, total: Total, region_scenes: dict[str, Scene], parts: Sequence[PartInfo]
) -> None:
    """As on the command line, parts in no compartment are ignored once there are compartments."""
    if region_scenes and kit.by_region:
        checks = check_regions(kit.by_region, parts, region_scenes)
        report.region_kits = {name: check.to_dict() for name, check in checks.items()}
        report.kit = merge_checks(checks.values()).to_dict()
        return
    checked = sum_scenes(region_scenes.values()) if region_scenes else total
    check = Kit(kit.quantities, parts).check_counts(checked.counts, checked.unknown, has_warnings=bool(total.warnings))
    report.kit = check.to_dict()


def create_count_report(request: CountRequest, scenes: Sequence[Scene], parts: Sequence[PartInfo]) -> CountReport:
    """`scenes` are those of `request.photos`. An invalid compartment or kit list leaves the total valid."""
    total = sum_totals(
        [
            *((str(scene.photo), count_scene(scene)) for scene in scenes),
            *((one.name, Total(one.counts, one.unknown, {}, one.warnings)) for one in request.subtotals),
        ]
    )
    sizes = (part.mm.standard_size for scene in scenes for part in scene.parts if part.mm and not part.name)
    report = CountReport(total=total.to_dict(), unknown_sizes=Counter(filter(None, sizes)))
    region_scenes = {}
    try:
        region_scenes = _divide_scenes(report, request, scenes)
    except PartsightError as error:
        report.region_problem = str(error)
    if request.kit and not report.region_problem:
        try:
            _check_kit(report, request.kit, total, region_scenes, parts)
        except PartsightError as error:
            report.kit_problem = str(error)
    return report

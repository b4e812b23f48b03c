"""Totals of one or more images, and counts for each region of an image."""

from partsight.counting.region_files import parse_region, parse_region_file, read_regions
from partsight.counting.regions import Region, RegionDict, SplitScene, SplitSceneDict, create_grid, split_scene
from partsight.counting.totals import Total, TotalDict, count_scene, sum_scenes

__all__ = [
    "Region",
    "RegionDict",
    "SplitScene",
    "SplitSceneDict",
    "Total",
    "TotalDict",
    "count_scene",
    "create_grid",
    "parse_region",
    "parse_region_file",
    "read_regions",
    "split_scene",
    "sum_scenes",
]

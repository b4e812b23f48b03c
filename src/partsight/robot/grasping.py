"""Collision-free grasp planning for a parallel gripper or a suction cup. Lengths are millimeters."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, measure_mask
from partsight.results import Millimetres, Part
from partsight.robot.cell import Gripper, Suction

_JAW_MARGIN_MM = 1.5  # between each open jaw and the part
_MIN_ELONGATION = 1.5  # a part with a larger length-to-width ratio is only grasped across its major axis
_SAFE_DEPTH_MM = 1.0  # a point closer to the mask's edge may be outside the real part
_DEPTH_WEIGHT = 10
_PADDING_PX = 4
_SPACING_MM, _SUPERSAMPLING = 0.35, 4


def _rasterize_outline(outline: np.ndarray, scale_factor: float) -> Shape:
    """Return the mask of the (N, 2) `outline`, with `scale_factor` image pixels per mask pixel."""
    left, top = outline.min(axis=0).tolist()
    corners = (outline - (left, top)) / scale_factor * _SUPERSAMPLING
    width, height = (corners.max(axis=0) // _SUPERSAMPLING + 1).astype(int).tolist()
    coverage = cv2.fillPoly(
        np.zeros((height * _SUPERSAMPLING, width * _SUPERSAMPLING), np.uint8), [corners.astype(np.int32)], 255
    )
    coverage = cv2.resize(coverage, (width, height), interpolation=cv2.INTER_AREA)
    return measure_mask((coverage > coverage.max() // 2) * np.uint8(255), (left, top), scale_factor)


def _remove_holes(shape: Shape, image: ImagePyramid) -> np.ndarray:
    """Return the padded mask without the holes that the segmenter filled: regions of (shaded) background color."""
    mask = np.pad(shape.mask, _PADDING_PX)
    pixels, reduction = image.select_level(shape.scale_factor)
    corner = np.add(shape.origin, (0.5 - _PADDING_PX) * shape.scale_factor) / reduction - 0.5
    transform = np.column_stack([np.eye(2) * shape.scale_factor / reduction, corner])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    colors = cv2.warpAffine(pixels, transform, mask.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    ratios = (colors + 10.0) / (np.median(colors[mask == 0], axis=0) + 10)
    is_background = (np.ptp(ratios, axis=2) < 0.08) & (ratios[..., 1] > 0.75) & (ratios[..., 1] < 1.08)
    patches = cv2.morphologyEx(is_background.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    labels = cv2.connectedComponents(patches)[1]
    return mask * ((labels == 0) | (labels == labels[0, 0]))


class Footprint(NamedTuple):
    points: np.ndarray  # (N, 2), one per mask pixel
    edge_distances: np.ndarray  # (N,), to the nearest edge or hole
    spacing: float  # between adjacent points

    @classmethod
    def from_part(cls, part: Part, image: ImagePyramid, plane: Plane) -> Footprint:
        """Sample the part's silhouette, shifted by its parallax."""
        mm_per_image_pixel = math.sqrt(plane.convert_sigmas_to_mm(part.center, [0], [1, 1]).prod())
        shape = _rasterize_outline(np.array(part.outline), max(_SPACING_MM / mm_per_image_pixel, 1))
        rows, columns = np.nonzero(shape.mask)
        depths = (
            cv2.distanceTransform(_remove_holes(shape, image), cv2.DIST_L2, 5)[
                rows + _PADDING_PX, columns + _PADDING_PX
            ]
            - 0.5
        )
        spacing = mm_per_image_pixel * shape.scale_factor
        points = plane.to_mm((np.column_stack([columns, rows]) + 0.5) * shape.scale_factor + shape.origin)
        if part.mm:
            points += (part.mm.x, part.mm.y) - points.mean(axis=0)
        return cls(points, depths * spacing, spacing)


class Grasp(NamedTuple):
    x: float
    y: float
    yaw: float
    opening: float | None


def _plan_suction_grasp(
    footprint: Footprint, obstacles: np.ndarray, minor_axis_yaw: float, cup: Suction
) -> Grasp | None:
    """Return the collision-free point nearest to the centroid at which the whole cup lies on the part."""
    margins = footprint.edge_distances - cup.diameter / 2
    is_sealed = margins >= max(min(margins.max() / 2, _SAFE_DEPTH_MM), 0)
    candidates = footprint.points[is_sealed]
    order = np.argsort(np.linalg.norm(candidates - footprint.points.mean(axis=0), axis=1))
    for point in candidates[order][:: len(candidates) // 100 + 1]:
        if np.linalg.norm(obstacles - point, axis=1).min(initial=math.inf) > cup.diameter / 2 + cup.clearance:
            return Grasp(point[0], point[1], minor_axis_yaw, None)
    return None


def _generate_gripper_grasps(
    footprint: Footprint, obstacles: np.ndarray, yaw: float, gripper: Gripper
) -> Iterator[tuple[float, Grasp]]:
    """Yield (cost, grasp) for each feasible grasp at `yaw`. The jaws close along u, and their width is along v."""
    cos, sin = math.cos(math.radians(yaw)), math.sin(math.radians(yaw))
    rotation = np.array([[cos, -sin], [sin, cos]])
    centroid, half_finger_width = footprint.points.mean(axis=0), gripper.finger_width / 2
    u, v = ((footprint.points - centroid) @ rotation).T
    obstacle_u, obstacle_v = ((obstacles - centroid) @ rotation).T
    max_offset = half_finger_width + 2
    offset_count = 2 * int(max_offset / max(footprint.spacing, 0.3)) + 1
    safe_depth = min(footprint.edge_distances.max(), _SAFE_DEPTH_MM)
    for offset in np.linspace(-max_offset, max_offset, offset_count).tolist():
        band = np.sort(u[np.abs(v - offset) < half_finger_width])
        # A ring that is wide enough has two walls in the band, and a finger may go into its hole.
        for segment in np.split(band, np.flatnonzero(np.diff(band) > 2 * footprint.spacing) + 1) if len(band) else []:
            center, span = (segment[0] + segment[-1]) / 2, segment[-1] - segment[0] + footprint.spacing
            opening = gripper.max_opening if gripper.opens_fully else span + 2 * _JAW_MARGIN_MM
            half_extent = opening / 2 + gripper.finger_thickness + gripper.clearance
            distances = np.hypot(u - center, v - offset)
            depth = min((footprint.edge_distances - distances).max(), safe_depth)
            hits_itself = (np.abs(band - center) < half_extent).sum() > len(segment)
            is_in_sweep = np.abs(obstacle_u - center) < half_extent
            hits_obstacle = (is_in_sweep & (np.abs(obstacle_v - offset) < half_finger_width + gripper.clearance)).any()
            fits_in_jaws = span + 2 * _JAW_MARGIN_MM <= gripper.max_opening
            if depth > safe_depth / 3 and fits_in_jaws and not (hits_itself or hits_obstacle):
                x, y = centroid + rotation @ (center, offset)
                yield span + 2 * math.hypot(center, offset) - _DEPTH_WEIGHT * depth, Grasp(x, y, yaw, opening)


def plan_grasp(footprint: Footprint, obstacles: np.ndarray, mm: Millimetres, tool: Gripper | Suction) -> Grasp | None:
    """Return the best grasp, or None if there is none. `obstacles` is (M, 2) points on the other parts."""
    minor_axis_yaw = mm.angle - 90
    if isinstance(tool, Suction):
        return _plan_suction_grasp(footprint, obstacles, minor_axis_yaw, tool)
    if mm.length > _MIN_ELONGATION * mm.width:
        yaws = [minor_axis_yaw]
    else:
        yaws = [(minor_axis_yaw + offset + 90) % 180 - 90 for offset in range(0, 180, 15)]
    search_radius = mm.length + tool.max_opening + tool.finger_width
    nearby_obstacles = obstacles[np.linalg.norm(obstacles - (mm.x, mm.y), axis=1) < search_radius]
    return min(
        (candidate for yaw in yaws for candidate in _generate_gripper_grasps(footprint, nearby_obstacles, yaw, tool)),
        default=(0, None),
    )[1]

"""Detects Niryo's four ring markers. The origin has a different design, and the others follow it clockwise."""

from typing import NamedTuple

import cv2
import numpy as np

from partsight.errors import MarkersError, WorkspaceError
from partsight.geometry.lens import Lens
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.workspace.homography import MarkerDetection, fit_homography

# The diameters of each design's edges, from the black outer ring inward. Mats use different pairs of designs.
_OUTER_DIAMETER = 20
_DESIGNS = ((20, 15.1, 10.3, 5.4), (20, 16.1, 12.2, 8.3, 4.4), (20, 15.3, 12.2, 9.4, 6.3, 3.4))
_DIAMETERS = np.linspace(0, 21.5, 28)
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
_MIN_CORRELATION = 0.62  # washers also have concentric edges, but correlate far less
_SEARCH_SIDE_PX = 900


class _Ring(NamedTuple):
    correlation: float
    edge_count: int
    center: np.ndarray
    axes: np.ndarray  # from a design's diameters to pixels

    @property
    def score(self) -> float:
        """Favors designs with more edges, because the inner rings of one design can resemble another design."""
        return self.correlation * self.edge_count**0.5


def _find_ellipses(gray: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the center and (2, 2) semi-axes of each elliptical contour that has both a parent and a child."""
    dark = cv2.adaptiveThreshold(gray, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, len(gray) // 30 | 3, 7)
    contours, hierarchy = cv2.findContours(dark, cv2.RETR_TREE, cv2.CHAIN_APPROX_NONE)
    ellipses = []
    for contour, (_, _, child, parent) in zip(contours, hierarchy[0].tolist() if contours else [], strict=True):
        if len(contour) < 20 or min(child, parent) < 0:
            continue
        center, sides, degrees = cv2.fitEllipse(contour)
        if min(sides) > 0.5 * max(sides) and abs(cv2.contourArea(contour) / (np.pi / 4 * np.prod(sides)) - 1) < 0.1:
            cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            # The contour runs through the dark pixels beside the edge.
            corrected_sides = np.add(sides, -1 if cv2.contourArea(contour, True) > 0 else 1)
            ellipses.append((np.array(center), np.array([[cos, sin], [-sin, cos]]) * corrected_sides[:, None] / 2))
    return ellipses


def _match_ring_designs(gray: np.ndarray, center: np.ndarray, axes: np.ndarray) -> _Ring:
    """Correlate the image with every design, taking the ellipse as each of its edges. Return the best match."""
    rings = []
    for diameters in _DESIGNS:
        pattern = 1.0 - np.less.outer(_DIAMETERS, diameters).sum(axis=1) % 2
        pattern = np.tile(pattern - pattern.mean(), len(_CIRCLE))
        for diameter in diameters[:-1]:
            grid = center + (_CIRCLE @ axes / diameter)[:, None] * _DIAMETERS[:, None]
            x, y = grid.astype(np.float32).transpose(2, 0, 1)
            samples = cv2.remap(gray, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).ravel()
            correlation = (
                pattern @ samples / (np.linalg.norm(pattern) * np.linalg.norm(samples - samples.mean()) + 1e-6)
            )
            rings.append(_Ring(float(correlation), len(diameters), center, axes / diameter))
    return max(rings, key=lambda ring: ring.score)


def _find_rings(gray: np.ndarray) -> list[_Ring]:
    groups: list[list[_Ring]] = []
    for ring in sorted(
        (_match_ring_designs(gray, *ellipse) for ellipse in _find_ellipses(gray)), key=lambda ring: -ring.score
    ):
        merge_distance = 3 * np.linalg.norm(ring.axes)
        nearby_group = next(
            (group for group in groups if np.linalg.norm(group[0].center - ring.center) < merge_distance), None
        )
        if ring.correlation > _MIN_CORRELATION:
            if nearby_group is None:
                groups.append([ring])
            else:
                nearby_group.append(ring)
    return [group[0]._replace(center=np.mean([ring.center for ring in group], axis=0)) for group in groups]


def _locate_markers(image: ImagePyramid) -> tuple[np.ndarray, np.ndarray]:
    """Return the (4, 2) marker centers, clockwise from the origin, and (4, 16, 2) outer edge points, in pixels."""
    pixels, reduction = image.select_level(max(image.width, image.height) / _SEARCH_SIDE_PX)
    rings = _find_rings(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    if len(rings) != 4:
        advice = "uncover them, and get all four in view" if len(rings) < 4 else "keep one workspace in view"
        raise MarkersError(f"shows {len(rings)} ring markers, not 4; {advice}", len(rings))
    origins = [ring for ring in rings if sum(other.edge_count == ring.edge_count for other in rings) == 1]
    if len(origins) != 1:
        raise MarkersError("needs three ring markers that are alike, and one of another design as the origin", 4)
    centroid = np.mean([ring.center for ring in rings], axis=0)
    rings.sort(key=lambda ring: np.arctan2(*(ring.center - centroid)[::-1]))
    origin_index = [ring.edge_count for ring in rings].index(origins[0].edge_count)
    rings = rings[origin_index:] + rings[:origin_index]
    centers = (np.array([ring.center for ring in rings]) + 0.5) * reduction
    outer_edges = centers[:, None] + np.array([_CIRCLE @ ring.axes for ring in rings]) * _OUTER_DIAMETER * reduction
    return centers, outer_edges


def detect_ring_markers(image: ImagePyramid, spacing: tuple[float, float], lens: Lens | None) -> MarkerDetection:
    """Fit the plane to the four markers. `spacing` is the (x, y) distance between their centers in millimeters."""
    centers, outer_edges = _locate_markers(image)
    centers_mm = _UNIT_SQUARE * spacing
    plane = Plane(fit_homography(centers, centers_mm, lens)[0], lens)
    radii = np.linalg.norm(plane.to_mm(outer_edges).reshape(outer_edges.shape) - centers_mm[:, None], axis=2)
    # Four centers always fit exactly, so the residuals measure how far the rings are from equal circles.
    outlines = centers_mm[:, None] + _CIRCLE * 1.2 * radii.mean()
    return MarkerDetection(plane.homography, (radii - radii.mean()).ravel(), outlines.tolist())


def _compute_shape_error(centers: np.ndarray, outer_edges: np.ndarray, lens: Lens) -> float:
    """Return the relative deviation of the rectified markers from equal circles, for any aspect ratio of the mat."""
    try:
        plane = Plane(fit_homography(centers, _UNIT_SQUARE.astype(float), lens)[0], lens)
    except WorkspaceError:  # the distortion model is not invertible at a marker
        return np.inf
    offsets = plane.to_mm(outer_edges).reshape(outer_edges.shape) - _UNIT_SQUARE[:, None]
    radii = np.linalg.norm(offsets / offsets.std(axis=(0, 1)), axis=2)
    return float(radii.std() / radii.mean())


def select_lens_model(image: ImagePyramid, lens: Lens) -> Lens:
    """Return `lens`, or `lens` without distortion if that fits the ring markers in `image` better.

    Some cameras undistort their frames but still report the coefficients of the physical lens.
    """
    centers, outer_edges = _locate_markers(image)
    candidates = lens, Lens(lens.camera_matrix, (0,) * len(lens.distortion))
    return min(candidates, key=lambda candidate: _compute_shape_error(centers, outer_edges, candidate))

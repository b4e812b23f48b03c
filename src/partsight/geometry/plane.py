"""The work plane in one image: the mapping between pixels and millimeters, and the region that may hold parts."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike

from partsight.geometry.lens import Lens, Matrix3, Vector3
from partsight.geometry.shape import Shape

Point = tuple[float, float]
Polygon = list[Point]

DEFAULT_HEIGHT_KEY = "*"
_SAMPLES_PER_EDGE = 8  # lens distortion curves straight edges


def apply_homography(homography: ArrayLike, points: ArrayLike) -> np.ndarray:
    """Transform (N, 2) `points` by a (3, 3) `homography`."""
    return cv2.perspectiveTransform(np.array(points, float).reshape(-1, 1, 2), np.asarray(homography, float))[:, 0]


def compute_signed_distance(polygon: ArrayLike, point: ArrayLike) -> float:
    """Return the distance from `point` to the edge of the (N, 2) `polygon`: positive inside, negative outside."""
    return cv2.pointPolygonTest(np.asarray(polygon, np.float32), np.asarray(point, float).tolist(), True)


@dataclass(frozen=True)
class Plane:
    homography: Matrix3  # from undistorted pixels to millimeters
    lens: Lens | None = None
    boundary: Polygon | None = None  # this and the next three fields are in millimeters
    markers: list[Polygon] = field(default_factory=list)
    camera: Vector3 | None = None  # x, y and height
    heights: dict[str, float] = field(default_factory=dict)  # by part name, or under DEFAULT_HEIGHT_KEY
    occluded_marker_count: int = 0
    warning: str | None = None
    is_rendered: bool = False  # rendered from a mesh, so the pixel scale is arbitrary
    camera_uncertainty: float = 0  # relative standard deviations: of the camera's height, and of lengths on the plane
    scale_uncertainty: float = 0
    captions: list[Polygon] = field(default_factory=list)  # around the text and the bar, if the marker sheet is in view

    def to_json(self) -> str:
        """Serialize the plane in the format that a catalog stores with an enrolled image."""
        lens = self.lens and {"camera_matrix": self.lens.camera_matrix, "distortion": self.lens.distortion}
        fields = {
            "homography": self.homography,
            "lens": lens,
            "boundary": self.boundary,
            "markers": self.markers,
            "camera": self.camera,
            "heights": self.heights,
        }
        return json.dumps(fields | ({"rendered": True} if self.is_rendered else {}))

    @classmethod
    def from_json(cls, text: str) -> Plane:
        fields = json.loads(text)
        lens = fields["lens"]
        return cls(
            homography=fields["homography"],
            lens=lens and Lens(camera_matrix=lens["camera_matrix"], distortion=lens["distortion"]),
            boundary=fields.get("boundary"),
            markers=fields.get("markers", []),
            camera=fields.get("camera"),
            heights=fields.get("heights", {}),
            is_rendered=fields.get("rendered", False),
        )

    def to_mm(self, pixels: ArrayLike, height: float = 0) -> np.ndarray:
        """Map (N, 2) `pixels` to millimeters, correcting the parallax of points `height` mm above the plane."""
        points = np.array(pixels, float).reshape(-1, 2)
        plane_points = apply_homography(self.homography, self.lens.undistort_points(points) if self.lens else points)
        if not (height and self.camera):
            return plane_points
        return plane_points + (self.camera[:2] - plane_points) * height / self.camera[2]

    def to_pixels(self, points_mm: ArrayLike, height: float = 0) -> np.ndarray:
        """Map (N, 2) points that are `height` mm above the plane to image pixels."""
        if height and self.camera:
            points_mm = self.camera[:2] + np.subtract(points_mm, self.camera[:2]) / (1 - height / self.camera[2])
        points = apply_homography(np.linalg.inv(self.homography), points_mm)
        return self.lens.distort_points(points) if self.lens else points

    def is_calibrated_at(self, pixels: ArrayLike) -> bool:
        """Return whether the lens model is invertible at all (N, 2) `pixels`.

        With strong distortion, it is not invertible near the image corners.
        """
        return self.lens is None or bool(np.abs(self.to_pixels(self.to_mm(pixels)) - pixels).max() < 0.5)

    def get_given_height(self, name: str | None) -> float | None:
        """Return the height that the workspace gives for parts of this `name` or for all parts, if any."""
        return self.heights.get(name or DEFAULT_HEIGHT_KEY, self.heights.get(DEFAULT_HEIGHT_KEY))

    def get_part_height(self, name: str | None) -> float:
        """Like `get_given_height`, with a default of 0."""
        return self.get_given_height(name) or 0

    def convert_sigmas_to_mm(self, centers: ArrayLike, angles: ArrayLike, sigmas: ArrayLike) -> np.ndarray:
        """Return the (N, 2) major and minor standard deviations of N ellipses, in millimeters.

        `centers` and `sigmas` are (N, 2) pixels, and `angles` are (N,) radians.
        """
        angles, sigmas = np.asarray(angles), np.reshape(sigmas, (-1, 2))
        cos, sin = np.cos(angles), np.sin(angles)
        major_axes = np.column_stack([cos, sin]) * sigmas[:, :1]
        minor_axes = np.column_stack([-sin, cos]) * sigmas[:, 1:]
        axes = np.stack([major_axes, minor_axes], 1)
        positive_ends, negative_ends = (self.to_mm(np.reshape(centers, (-1, 1, 2)) + sign * axes) for sign in (1, -1))
        axes_mm = (positive_ends - negative_ends).reshape(-1, 2, 2) / 2
        return np.linalg.svd(axes_mm, compute_uv=False).clip(1e-6)

    def compute_pixels_per_mm(self, width: int, height: int) -> float:
        """Return the scale at the center of the boundary, or else of a `width` x `height` image."""
        center = self.boundary_outline.mean(axis=0) if self.boundary_outline is not None else (width / 2, height / 2)
        return 1 / math.sqrt(self.convert_sigmas_to_mm(center, [0], [1, 1]).prod())

    def _project_polygon(self, polygon: Polygon) -> np.ndarray:
        return self.to_pixels(
            np.linspace(polygon, np.roll(polygon, -1, axis=0), _SAMPLES_PER_EDGE, endpoint=False, axis=1)
        )

    @cached_property
    def boundary_outline(self) -> np.ndarray | None:
        """The boundary in pixels."""
        return self._project_polygon(self.boundary) if self.boundary else None

    @cached_property
    def marker_outlines(self) -> list[np.ndarray]:
        return [self.to_pixels(marker) for marker in self.markers]

    def clear_excluded_regions(self, mask: np.ndarray, scale_factor: float, margin: int) -> None:
        """Zero the markers in `mask`, and everything more than `margin` mask pixels outside the boundary.

        `scale_factor` is the number of image pixels per mask pixel.
        """
        if self.boundary_outline is not None:
            region_mask = np.zeros_like(mask)
            corners = [(self.boundary_outline / scale_factor).astype(np.int32)]
            cv2.polylines(cv2.fillPoly(region_mask, corners, 255), corners, True, 255, 2 * margin)
            mask &= region_mask
        for marker in self.marker_outlines:
            cv2.fillConvexPoly(mask, np.rint(marker / scale_factor - 0.5).astype(np.int32), 0)

    def contains_shape(self, shape: Shape) -> bool:
        """Return whether `shape` is inside the boundary and not on a marker.

        A third of its contour must be inside too, which excludes the mat itself.
        """
        if self.boundary_outline is not None:
            samples = shape.contour[:: len(shape.contour) // 8 + 1, 0] * shape.scale_factor + shape.origin
            if compute_signed_distance(self.boundary_outline, shape.center) < 0:
                return False
            inside_count = sum(compute_signed_distance(self.boundary_outline, point) > 0 for point in samples)
            if 3 * inside_count < len(samples):
                return False
        return not any(compute_signed_distance(marker, shape.center) >= 0 for marker in self.marker_outlines)

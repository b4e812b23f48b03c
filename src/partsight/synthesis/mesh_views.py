"""Views of a mesh: over the contour paper's sphere, and as it rests on a table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from partsight.synthesis.canvas import Sprite
from partsight.synthesis.materials import Material
from partsight.synthesis.raster import Raster, rasterize_triangles

if TYPE_CHECKING:
    import trimesh

_LIGHT_DIRECTION = np.array([-0.35, -0.45, 0.82])
_SPRITE_SIDE = 256
_DROP_COUNT = 600
_MIN_PROBABILITY, _MAX_POSES = 0.03, 6
_SAME_POSE_TOLERANCE = 0.06  # in the log of lengths


def _rasterize_centered(points: np.ndarray, faces: np.ndarray, side: int, fill: float = 1) -> tuple[Raster, float]:
    """Returns the mesh centered in a square, and the scale in pixels per unit."""
    low, high = points.min(axis=0), points.max(axis=0)
    scale = fill * (side - 2) / max((high - low)[:2].max(), 1e-12)
    return rasterize_triangles((points - (low + high) / 2) * scale + side / 2, faces, side, side), scale


def _compute_view_axes(direction: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Rows are right, down and toward the viewer: left-handed, as image coordinates are."""
    return np.array([right, np.cross(right, direction), direction])


def render_sphere_views(
    mesh: trimesh.Trimesh, step: int = 10, side: int = 128
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yields elevation and azimuth in degrees, and a gray image on black. Elevations run from `step` to 90."""
    points, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    for elevation in range(step, 91, step):
        for azimuth in range(0, 360, step):
            elevation_rad, azimuth_rad = np.radians([elevation, azimuth])
            direction = np.array(
                [
                    np.cos(elevation_rad) * np.cos(azimuth_rad),
                    np.cos(elevation_rad) * np.sin(azimuth_rad),
                    np.sin(elevation_rad),
                ]
            )
            axes = _compute_view_axes(direction, np.array([-np.sin(azimuth_rad), np.cos(azimuth_rad), 0]))
            raster, _ = _rasterize_centered(points @ axes.T, faces, side, 0.92)
            yield (
                elevation,
                azimuth,
                (raster.mask * (90 + 160 * (raster.normals @ _LIGHT_DIRECTION).clip(0))).astype(np.uint8),
            )


class RestingPose(NamedTuple):
    """A mesh at rest, from above."""

    raster: Raster
    scale: float  # pixels per mesh unit
    probability: float

    def to_sprite(self, material: Material) -> Sprite:
        x, y, width, height = cv2.boundingRect(self.raster.mask.view(np.uint8))
        inside, normals, heights = (layer[y : y + height, x : x + width] for layer in self.raster)
        ambient_occlusion = np.clip(1 + 0.02 * (heights - cv2.blur(heights, (15, 15))), 0.55, 1) * inside + ~inside
        color = np.dstack([ambient_occlusion[..., None] * material.color, inside])
        finish = np.broadcast_to((material.metalness, material.gloss), (height, width, 2))
        relief = np.dstack([(normals[..., :2] + 1) / 2, finish])
        thickness = float(np.clip(heights.max() / max(width, height) / 2, 0.01, 0.2))
        return Sprite((color * 255).astype(np.uint8), (relief * 255).astype(np.uint8), thickness)


def _roll_to_rest(hull: np.ndarray, down_vectors: np.ndarray) -> np.ndarray:
    """Rolls the hull, whose center of mass is the origin, until that center can sink no further."""
    momentum = np.zeros_like(down_vectors)  # carries it along a rod's length, and over edges too narrow to land on
    for step_size in np.geomspace(0.05, 2e-5, 400):
        contacts = hull[(down_vectors @ hull.T).argmax(axis=1)]
        lever = contacts - (contacts * down_vectors).sum(axis=1, keepdims=True) * down_vectors
        momentum = 0.85 * momentum + step_size * lever / (np.linalg.norm(lever, axis=1, keepdims=True) + 1e-12)
        down_vectors = down_vectors - momentum
        down_vectors /= np.linalg.norm(down_vectors, axis=1, keepdims=True)
    return down_vectors


def find_resting_poses(mesh: trimesh.Trimesh) -> list[RestingPose]:
    """Returns the likely poses, from simulated drops. Poses of equal height and spread, as a rod's, count as one."""
    weights = mesh.area_faces[:, None] / mesh.area
    is_solid = mesh.is_volume
    points = np.asarray(mesh.vertices) - (mesh.center_mass if is_solid else (mesh.triangles_center * weights).sum(0))
    rng = np.random.default_rng(0)
    hull = points[
        np.unique([(points @ directions.T).argmax(axis=0) for directions in rng.standard_normal((500, 4, 3))])
    ]
    down_vectors = rng.standard_normal((_DROP_COUNT, 3))
    down_vectors = _roll_to_rest(hull, down_vectors / np.linalg.norm(down_vectors, axis=1, keepdims=True))
    # The heights of its center and of its top tell poses apart, and the surface's spread does for the rest.
    samples, size = mesh.triangles_center - mesh.vertices[0] + points[0], np.ptp(points, axis=0).max()
    spreads = np.sqrt(np.einsum("ni,ij,nj->n", down_vectors, (samples * weights).T @ samples, down_vectors).clip(0))
    signatures = np.log(
        np.column_stack([(down_vectors @ hull.T).max(axis=1), -(down_vectors @ hull.T).min(axis=1), spreads]).clip(0)
        + 0.03 * size
    )
    is_same_pose = np.abs(signatures[:, None] - signatures).max(axis=2) < _SAME_POSE_TOLERANCE
    poses: list[RestingPose] = []
    while len(poses) < _MAX_POSES and (
        (counts := is_same_pose.sum(axis=1)).max() >= _MIN_PROBABILITY * _DROP_COUNT or not poses
    ):
        best = int(counts.argmax())
        right = np.cross(down_vectors[best], np.eye(3)[np.abs(down_vectors[best]).argmin()])
        axes = _compute_view_axes(-down_vectors[best], right / np.linalg.norm(right))
        poses.append(
            RestingPose(
                *_rasterize_centered(points @ axes.T, np.asarray(mesh.faces), _SPRITE_SIDE), counts[best] / _DROP_COUNT
            )
        )
        is_assigned = is_same_pose[best].copy()
        is_same_pose[is_assigned], is_same_pose[:, is_assigned] = False, False
    return poses

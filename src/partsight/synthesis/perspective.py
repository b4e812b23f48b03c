"""Renders solids on a printed plane through a pinhole camera, with parallax and soft shadows."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from partsight.synthesis.raster import rasterize_triangles
from partsight.synthesis.solids import Solid

_SUPERSAMPLING = 3
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)


class PlacedSolid(NamedTuple):
    solid: Solid
    x: float
    y: float
    angle: float  # radians
    color: tuple[float, float, float] = (90, 92, 98)

    def transform_vertices(self) -> np.ndarray:
        rotation = cv2.Rodrigues(np.array([0, 0, self.angle], float))[0]
        return np.asarray(self.solid.vertices @ rotation.T + (self.x, self.y, 0))


@dataclass(frozen=True)
class PinholeCamera:
    """Looks at `target` from `distance`. Lengths are millimeters and angles are degrees."""

    size: tuple[int, int] = (2000, 1500)
    equivalent_focal_length: int = 26
    distance: float = 300
    tilt: tuple[float, float] = (0, 0)  # about the plane's x and y axes
    roll: float = 0
    target: tuple[float, float] = (117, 80)

    @property
    def focal_length_px(self) -> float:
        return self.equivalent_focal_length / _FULL_FRAME_DIAGONAL_MM * math.hypot(*self.size)

    @cached_property
    def _rotation(self) -> np.ndarray:
        """From the camera's axes to the plane's, whose z points into it."""
        return cv2.Rodrigues(np.radians([*self.tilt, 0]))[0] @ cv2.Rodrigues(np.radians([0, 0, self.roll]))[0]

    @property
    def position(self) -> np.ndarray:
        """x, y, and the height above the plane."""
        return np.asarray((np.array([*self.target, 0]) - self.distance * self._rotation[:, 2]) * (1, 1, -1))

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Maps (N, 3) points, with z up, to pixels and a third coordinate that grows toward the camera."""
        x, y, depth = ((points - self.position) * (1, 1, -1) @ self._rotation).T
        pixels = np.column_stack([x, y, np.full_like(x, self.distance)]) * (self.focal_length_px / depth[:, None])
        return np.asarray(pixels + np.array([*self.size, 0]) / 2)

    def render_plane(self, top_view: np.ndarray, pixels_per_mm: float, origin_mm: tuple[float, float]) -> np.ndarray:
        """Returns float32 RGB of the gray `top_view`, in which the plane's origin is at `origin_mm`."""
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * top_view.shape[::-1]
        projected = self.project_points(np.insert(corners / pixels_per_mm - origin_mm, 2, 0, axis=1))[:, :2]
        homography = cv2.getPerspectiveTransform((corners - 0.5).astype("f4"), (projected - 0.5).astype("f4"))
        return cv2.cvtColor(
            cv2.warpPerspective(top_view, homography, self.size, borderValue=130), cv2.COLOR_GRAY2RGB
        ).astype(np.float32)

    def draw_solid(self, pixels: np.ndarray, placed: PlacedSolid, light: np.ndarray, shadow_opacity: float) -> None:
        """Draws into float32 `pixels`. `light` is a unit vector toward the light, with z up."""
        vertices, faces = placed.transform_vertices(), placed.solid.faces
        projected = self.project_points(vertices)
        shadow = self.project_points(vertices - light * vertices[:, 2:] / light[2])
        shadow_sigma = 0.3 + 0.25 * vertices[:, 2].max() * self.focal_length_px / self.distance
        extent = np.vstack([projected, shadow])[:, :2]
        left, top = np.floor(extent.min(axis=0) - 3 * shadow_sigma).astype(int).tolist()
        right, bottom = np.ceil(extent.max(axis=0) + 3 * shadow_sigma).astype(int).tolist()
        size, window = (right - left, bottom - top), pixels[top:bottom, left:right]
        shadow_mask = rasterize_triangles(shadow - (left, top, 0), faces, *size).mask.astype(np.float32)
        window *= 1 - shadow_opacity * cv2.GaussianBlur(shadow_mask, (0, 0), shadow_sigma)[..., None]
        raster = rasterize_triangles(
            (projected - (left, top, 0)) * _SUPERSAMPLING, faces, size[0] * _SUPERSAMPLING, size[1] * _SUPERSAMPLING
        )
        cosines = (raster.normals @ (light * (1, 1, -1) @ self._rotation * (1, 1, -1))).clip(0)
        intensity, coverage = (
            cv2.resize(channel.astype(np.float32), size, interpolation=cv2.INTER_AREA)[..., None]
            for channel in ((0.45 + 0.55 * cosines + 0.25 * cosines**12) * raster.mask, raster.mask)
        )
        window[:] = window * (1 - coverage) + intensity * placed.color

    def render_photo(
        self,
        plane_pixels: np.ndarray,
        solids: Sequence[PlacedSolid],
        rng: np.random.Generator,
        *,
        has_exif: bool = True,
    ) -> bytes:
        """Returns a JPEG of `solids` on the result of `render_plane`, in random light, with blur and noise."""
        pixels, light = plane_pixels.copy(), np.append(rng.uniform(-0.5, 0.5, 2), 1)
        shadow_opacity = rng.uniform(0.1, 0.35)
        for placed in solids:
            self.draw_solid(pixels, placed, light / np.linalg.norm(light), shadow_opacity)
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1))
        pixels = pixels + 1.5 * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
        jpeg, exif = io.BytesIO(), Image.Exif()
        if has_exif:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = self.equivalent_focal_length
        Image.fromarray(cv2.convertScaleAbs(pixels)).save(jpeg, "JPEG", quality=90, exif=exif)
        return jpeg.getvalue()

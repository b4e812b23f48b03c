"""Draws triangles with a depth buffer, in NumPy, so that no graphics driver is needed."""

from typing import NamedTuple

import numpy as np

_TRIANGLE_BATCH_SIZE = 20_000
_INDEX_BITS, _DEPTH_LEVELS = 32, 2**28


class Raster(NamedTuple):
    mask: np.ndarray
    normals: np.ndarray  # (H, W, 3): right, down, and toward the viewer
    heights: np.ndarray  # above the lowest corner, in pixels


def _expand_spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the index of every pixel whose center lies in a span, and the index of that span."""
    first = np.ceil(starts - 0.5).astype(int)
    counts = np.maximum(np.ceil(ends - 0.5).astype(int) - first, 0)
    source_indices = np.repeat(np.arange(len(first)), counts)
    return np.arange(len(source_indices)) + (first - np.cumsum(counts) + counts)[source_indices], source_indices


def _list_covered_pixels(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns, rows and triangles of the covered pixels."""
    xs, ys = corners[..., 0], corners[..., 1]
    rows, source_indices = _expand_spans(ys.min(axis=1), ys.max(axis=1))
    x, y = xs[source_indices].T, ys[source_indices].T - (rows + 0.5)
    next_x, next_y = np.roll(x, 1, axis=0), np.roll(y, 1, axis=0)
    crosses = (y > 0) != (next_y > 0)
    crossing_x = x + (next_x - x) * y / np.where(crosses, y - next_y, 1)
    columns, lines = _expand_spans(
        np.where(crosses, crossing_x, x.max(axis=0)).min(axis=0), np.where(crosses, crossing_x, 0).max(axis=0)
    )
    return columns, rows[lines], source_indices[lines]


def rasterize_triangles(points: np.ndarray, faces: np.ndarray, width: int, height: int) -> Raster:
    """`points` are in pixels, within the image, with z toward the viewer. Faces may wind either way."""
    points = points - (0, 0, points[:, 2].min())
    rows = np.ceil(points[:, 1] - 0.5).astype(np.int32)[faces.T]
    corners = points[faces[(rows[0] != rows[1]) | (rows[0] != rows[2])]]  # the others lie between two rows
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.copysign(np.linalg.norm(normals, axis=1) + 1e-30, normals[:, 2])[:, None]
    slopes = -normals[:, :2] / normals[:, 2:].clip(1e-6)
    top = points[:, 2].max() + 1
    depth_buffer = np.full(height * width, -1)
    for start in range(0, len(corners), _TRIANGLE_BATCH_SIZE):
        x, y, face = _list_covered_pixels(corners[start : start + _TRIANGLE_BATCH_SIZE])
        face += start
        first = corners[face, 0]
        z = first[:, 2] + slopes[face, 0] * (x + 0.5 - first[:, 0]) + slopes[face, 1] * (y + 0.5 - first[:, 1])
        np.maximum.at(
            depth_buffer, y * width + x, (z.clip(0, top) / top * _DEPTH_LEVELS).astype(int) << _INDEX_BITS | face
        )
    depths, faces = np.divmod(depth_buffer.reshape(height, width), 2**_INDEX_BITS)
    pixel_normals = np.vstack([normals, (0, 0, 1)])[np.where(depths >= 0, faces, -1)]
    return Raster(depths >= 0, pixel_normals, depths.clip(0) * (top / _DEPTH_LEVELS))

"""Renders a sprite's solid from another direction.

The solid is the sprite's height map mirrored about its plane, which is exact for turned bodies, wires and plates.
Its surface is sampled as points, which are rotated and drawn through a depth buffer.
"""

import cv2
import numpy as np

from partsight.synthesis.canvas import Sprite

_OUTPUT_SCALE = 0.62  # small enough that the rotated points leave no holes
_INDEX_BITS = 22
_KERNEL = np.ones((3, 3), np.uint8)


def _sample_surface(heights: np.ndarray, relief: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns points (N, 3), their normals (N, 3), and the flat index of the pixel that gives each its material."""
    pixels = np.flatnonzero(heights)
    tops = heights.ravel()[pixels]
    # A pixel that stands above a neighbor also has a wall, with one point for each unit of the drop.
    lowest_neighbors = cv2.erode(heights, _KERNEL, borderValue=0).ravel()[pixels]
    counts = np.maximum(np.ceil(tops - lowest_neighbors).astype(int), 1)
    drops = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    pixels, z = np.repeat(pixels, counts), np.repeat(tops, counts) - drops
    rows, columns = np.divmod(pixels, heights.shape[1])
    normal_xy = relief.reshape(-1, 4)[pixels, :2] / np.float32(127.5) - 1
    normal_z = np.sqrt(np.maximum(1 - (normal_xy**2).sum(axis=1), 0))
    upper_points, upper_normals = np.column_stack([columns, rows, z]), np.column_stack([normal_xy, normal_z])
    mirror = np.array([1, 1, -1])
    points = np.concatenate([upper_points, upper_points * mirror])
    return points, np.concatenate([upper_normals, upper_normals * mirror]), np.tile(pixels, 2)


def tilt_sprite(sprite: Sprite, tilt: float, axis_angle: float) -> Sprite:
    """Returns the orthographic view after a rotation by `tilt` about an axis in the sprite's plane.

    Args:
        sprite: A cut-out, which has no height map, is returned as it is.
        tilt: In radians.
        axis_angle: The direction of the axis, in radians from +x toward +y.
    """
    if sprite.heights is None or sprite.relief is None:
        return sprite
    rotation = cv2.Rodrigues(tilt * np.array([np.cos(axis_angle), np.sin(axis_angle), 0.0]))[0]
    points, normals, source_pixels = _sample_surface(sprite.heights, sprite.relief)
    points = points @ (rotation.T * _OUTPUT_SCALE)
    columns, rows, depths = ((axis - axis.min()) for axis in points.T)
    columns, rows = columns.astype(int) + 1, rows.astype(int) + 1
    depth_buffer = np.full((rows.max() + 2, columns.max() + 2), -1)
    keys = (depths * 8).astype(int) << _INDEX_BITS | np.arange(len(points))
    np.maximum.at(depth_buffer.ravel(), rows * depth_buffer.shape[1] + columns, keys)

    covered = depth_buffer >= 0
    # The material extends past the silhouette, or resampling would give the part a dark fringe.
    extended = cv2.dilate(depth_buffer.astype(float), _KERNEL, iterations=3).astype(int)
    visible = np.where(covered, depth_buffer, extended.clip(0)) & (2**_INDEX_BITS - 1)
    color, relief = (layer.reshape(-1, 4)[source_pixels[visible]] for layer in (sprite.color, sprite.relief))
    color[..., 3] = covered * 255
    relief[..., :2] = ((normals[visible] @ rotation[:2].T + 1) * 127.5).clip(0, 255)
    elevation = sprite.heights.max() * _OUTPUT_SCALE + 0.1 * depths.max()  # of the middle, above the surface
    return Sprite(color, relief, float(elevation / max(covered.shape)))

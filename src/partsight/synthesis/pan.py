"""A rendered table of parts, and the frames of a handheld camera that pans over it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from partsight.synthesis.studio import Design, Studio


def render_table(rows: Sequence[Sequence[Sequence[Design]]], seed: int) -> np.ndarray:
    """Returns an RGB image with one 640x480 tile for each list of designs in `rows`."""
    studio, seeds = Studio(), iter(range(seed, seed + 10_000))
    return np.vstack([np.hstack([studio.render_image(designs, next(seeds)) for designs in row]) for row in rows])


def iterate_pan_frames(
    table: np.ndarray, waypoints: Sequence[tuple[float, float]], speed: float, *, shake: float = 1, tilt: float = 0
) -> Iterator[np.ndarray]:
    """Yields 640x480 frames whose centers travel through `waypoints` of `table`, at `speed` pixels per frame.

    Args:
        table: From `render_table`. The surface beyond it has its median color.
        waypoints: x and y, in its pixels.
        speed: In its pixels.
        shake: At 1, the camera rolls by up to 5 degrees and zooms by up to 6%.
        tilt: The scale at the bottom of a frame is larger than at its center by about this fraction.
    """
    rng, color, distance = np.random.default_rng(0), np.median(table[::8, ::8], axis=(0, 1)).tolist(), 0.0
    to_center = np.array([[1, 0, 320], [0, 1, 240], [0, 0, 1]]) @ np.array([[1, 0, 0], [0, 1, 0], [0, -tilt / 240, 1]])
    for start, end in pairwise(np.array(waypoints, float)):
        for x, y in np.linspace(start, end, max(round(float(np.hypot(*(end - start))) / speed), 1), endpoint=False):
            distance += speed
            pose = cv2.getRotationMatrix2D(
                (x, y), 5 * shake * np.sin(distance / 310), 1 + 0.06 * shake * np.sin(distance / 470)
            )
            pose[:, 2] -= np.add((x, y), rng.normal(0, shake, 2))
            yield cv2.warpPerspective(table, to_center @ np.vstack([pose, (0, 0, 1)]), (640, 480), borderValue=color)

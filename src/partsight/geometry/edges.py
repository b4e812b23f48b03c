"""Subpixel refinement of a coarse mask outline against the full-resolution image."""

from typing import NamedTuple

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape

_MAX_POINT_COUNT = 160
_PROFILE_LENGTH = 29  # samples along each normal
_SEARCH_RADIUS_MASK_PX = 2.5
_MIN_SEARCH_RADIUS_PX = 2.0
_PRIOR_SIGMA = 0.6  # expected error of the initial outline, as a fraction of the search radius
_CHROMA_WEIGHT = 3
_TO_WEIGHTED_COLORS = np.array([(1, 1, 1), (1, -1, 0), (1, 1, -2)]) * np.sqrt(
    [[1 / 9], [_CHROMA_WEIGHT / 2], [_CHROMA_WEIGHT / 6]]
)  # from RGB to the intensity and two orthogonal axes of chroma
_MIN_GRADIENT = 1.0  # gray levels per sample

_MAX_TRACE_POINT_COUNT = 480
_TRACE_PROFILE_LENGTH = 13
_TRACE_RADIUS_STEPS = 2.5  # in units of the distance between points
_MIN_TRACE_STEP_PX = 1.2
_TRACE_PASS_COUNT = 2
_MAX_WEAK_FRACTION = 0.3  # of the points
_WEAK_EDGE_FRACTION = 0.13  # of the 90th percentile of the outline's gradients


class TracedEdge(NamedTuple):
    points: np.ndarray  # (N, 2) image pixels
    is_supported: bool  # by the image. If not, the outline includes background or lacks some of the part.


def _resample_polygon(vertices: np.ndarray, min_step: float, max_count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return (N, 2) evenly spaced points on a contour of OpenCV's winding, their outward unit normals, and the step."""
    vertices = vertices[[*range(len(vertices)), 0]].astype(np.float32)
    arc_lengths = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(vertices, axis=0).T))])
    point_count = int(np.clip(arc_lengths[-1] / min_step, 8, max_count))
    # Three points wrap around at each end, for the smoothing and the central differences.
    positions = np.arange(-3, point_count + 3) % point_count * arc_lengths[-1] / point_count
    resampled = np.column_stack([np.interp(positions, arc_lengths, coordinates) for coordinates in vertices.T])
    smoothed = cv2.GaussianBlur(resampled, (1, 3), 0)
    tangents = smoothed[5:-1] - smoothed[1:-5]
    normals = tangents[:, ::-1] * (-1, 1) / np.hypot(*tangents.T).clip(1e-6)[:, None]
    return smoothed[3:-3], normals, max(float(arc_lengths[-1]) / point_count, min_step)


def _locate_edges(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge's position, from -1 to 1, and its gradient in each of the (N, L, 3) RGB `profiles`.

    A chamfer or printed text often has the strongest gradient, so a Gaussian prior favors the initial outline.
    Chroma gradients get extra weight, because shadows change only the intensity.
    """
    smoothed = cv2.transform(cv2.GaussianBlur(profiles.astype(np.float32), (3, 3), 0), _TO_WEIGHTED_COLORS)
    magnitudes = np.sqrt(np.square(np.diff(smoothed, axis=1)) @ np.ones(3, np.float32))
    previous, current, following = magnitudes[:, :-2], magnitudes[:, 1:-1], magnitudes[:, 2:]
    is_peak = (current >= previous) & (current > following) & (current > _MIN_GRADIENT)
    rows, step = np.arange(len(is_peak)), 2 / (profiles.shape[1] - 1)
    candidate_offsets = (np.arange(current.shape[1]) + 1.5) * step - 1
    indices = (is_peak * np.sqrt(current) * np.exp(-0.5 * (candidate_offsets / _PRIOR_SIGMA) ** 2)).argmax(axis=1)
    # The vertex of the parabola through the peak and its two neighbors.
    left, peak, right = previous[rows, indices], current[rows, indices], following[rows, indices]
    offsets = candidate_offsets[indices] + step * 0.5 * (right - left) / (2 * peak - left - right).clip(1e-3)
    return np.where(is_peak.any(axis=1), offsets, 0).astype(np.float32), magnitudes.max(axis=1)


def _snap_to_edges(
    image: ImagePyramid, points: np.ndarray, normals: np.ndarray, radius: float, profile_length: int, median_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Move (N, 2) `points` by up to `radius` pixels along `normals`. Also return the (N,) gradients."""
    pixels, reduction = image.select_level(2 * radius / profile_length)
    sample_offsets = np.linspace(-radius, radius, profile_length)
    x, y = ((points[:, [axis]] + normals[:, [axis]] * sample_offsets) / reduction - 0.5 for axis in (0, 1))
    left, top = max(min(int(x.min()), pixels.shape[1] - 1), 0), max(min(int(y.min()), len(pixels) - 1), 0)
    right, bottom = max(int(x.max()), 0) + 3, max(int(y.max()), 0) + 3
    x, y = (x - left).astype(np.float32), (y - top).astype(np.float32)
    profiles = cv2.remap(pixels[top:bottom, left:right], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    offsets, gradients = _locate_edges(profiles)
    offsets = cv2.medianBlur(np.pad(offsets, 2, "wrap")[:, None], median_size)[2:-2]
    return points + normals * radius * offsets, gradients


def refine_outline(image: ImagePyramid, shape: Shape) -> np.ndarray:
    """Move each contour point of `shape` along its normal to the image edge. Return (N, 2) image pixels."""
    points, normals, _ = _resample_polygon(shape.contour[:, 0], 1, _MAX_POINT_COUNT)
    points = (points + 0.5 + 0.5 * normals) * shape.scale_factor + shape.origin
    radius = max(_SEARCH_RADIUS_MASK_PX * shape.scale_factor, _MIN_SEARCH_RADIUS_PX)
    return _snap_to_edges(image, points, normals, radius, _PROFILE_LENGTH, 5)[0]


def trace_edge(image: ImagePyramid, outline: np.ndarray) -> TracedEdge:
    """Resample the result of `refine_outline` densely, to resolve the corners from which a height is estimated.

    Points at which the image has next to no edge are dropped, if they are few.
    """
    weak_fraction = 0.0
    for _ in range(_TRACE_PASS_COUNT):
        points, normals, step = _resample_polygon(outline, _MIN_TRACE_STEP_PX, _MAX_TRACE_POINT_COUNT)
        outline, gradients = _snap_to_edges(
            image, points, normals, _TRACE_RADIUS_STEPS * step, _TRACE_PROFILE_LENGTH, 3
        )
        is_weak = gradients < _WEAK_EDGE_FRACTION * np.quantile(gradients, 0.9)
        weak_fraction = max(weak_fraction, float(is_weak.mean()))
        outline = outline[~is_weak] if weak_fraction < _MAX_WEAK_FRACTION else outline
    return TracedEdge(outline, weak_fraction < _MAX_WEAK_FRACTION)

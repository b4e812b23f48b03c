"""Mask measurements. Lengths are full-resolution image pixels, and the top left pixel spans 0 to 1."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from partsight.results import Box

_MIN_COMPONENT_FRACTION = 0.04
_PIXEL_VARIANCE = 1 / 12


@dataclass(slots=True)
class Shape:
    mask: np.ndarray  # 0 or 255, covers a window of the image
    origin: tuple[float, float]  # the window's top left corner
    scale_factor: float  # image pixels per mask pixel
    contour: np.ndarray  # (N, 1, 2) in mask pixels
    box: Box
    center: tuple[float, float]
    angle: float  # of the major axis, in radians from +x toward +y
    sigmas: tuple[float, float]  # standard deviations along the major and minor axes
    area: float

    def compute_outline(self) -> list[list[float]]:
        """Return the simplified contour as [x, y] image pixels, rounded to one decimal."""
        corners = cv2.approxPolyDP(self.contour, 0.75, True)[:, 0]
        origin = 10 * self.origin[0] + 5 * self.scale_factor, 10 * self.origin[1] + 5 * self.scale_factor
        points: list[list[float]] = (np.rint(corners * (10 * self.scale_factor) + origin) / 10).tolist()
        return points

    @property
    def length(self) -> float:
        """The length of a bar with the same second moment. It is insensitive to a missing tip or a bent lead."""
        return math.sqrt(12) * self.sigmas[0]


def fit_ellipse(moments: Mapping[str, float]) -> tuple[float, float, float]:
    """Return the major variance, minor variance and major axis angle (radians) from `cv2.moments`."""
    area = moments["m00"] or 1
    xx, yy, xy = moments["mu20"] / area, moments["mu02"] / area, moments["mu11"] / area
    mean, half_difference = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    return mean + half_difference, mean - half_difference, math.atan2(2 * xy, xx - yy) / 2


def _find_contours(mask: np.ndarray) -> list[np.ndarray]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def _connect_components(mask: np.ndarray, components: list[np.ndarray]) -> np.ndarray:
    """Erase small components from `mask`, join the others with 1-pixel lines, and return the outer contour."""
    sizes = [cv2.contourArea(component) + cv2.arcLength(component, True) for component in components]
    order = sorted(range(len(components)), key=sizes.__getitem__, reverse=True)
    connected = components[order[0]]
    for index in order[1:]:
        component = components[index]
        if sizes[index] < _MIN_COMPONENT_FRACTION * sizes[order[0]]:
            cv2.drawContours(mask, [component], 0, 0, -1)
            continue
        squared_distances = (connected[:, :, 0] - component[:, 0, 0]) ** 2 + (
            connected[:, :, 1] - component[:, 0, 1]
        ) ** 2
        connected_index, component_index = divmod(int(squared_distances.argmin()), len(component))
        cv2.line(mask, connected[connected_index, 0].tolist(), component[component_index, 0].tolist(), 255)
        connected = np.concatenate([connected, component])
    return connected if connected is components[order[0]] else max(_find_contours(mask), key=len)


def measure_mask(mask: np.ndarray, origin: tuple[float, float] = (0, 0), scale_factor: float = 1) -> Shape:
    """Measure a nonempty uint8 `mask`, which is reduced in place to one connected component.

    `origin` is the mask's top left corner in the image, and `scale_factor` the number of image pixels per mask pixel.
    """
    components = _find_contours(mask)
    contour = components[0] if len(components) == 1 else _connect_components(mask, components)
    x, y, width, height = cv2.boundingRect(contour)
    moments = cv2.moments(mask, True)
    area = moments["m00"]
    major_variance, minor_variance, angle = fit_ellipse(moments)
    return Shape(
        mask,
        origin,
        scale_factor,
        contour,
        box=(origin[0] + x * scale_factor, origin[1] + y * scale_factor, width * scale_factor, height * scale_factor),
        center=(
            origin[0] + (moments["m10"] / area + 0.5) * scale_factor,
            origin[1] + (moments["m01"] / area + 0.5) * scale_factor,
        ),
        angle=angle,
        sigmas=(
            math.sqrt(major_variance + _PIXEL_VARIANCE) * scale_factor,
            math.sqrt(minor_variance + _PIXEL_VARIANCE) * scale_factor,
        ),
        area=area * scale_factor**2,
    )


def merge_shapes(shapes: list[Shape]) -> Shape:
    """Return the union of `shapes`, on the grid of the finest."""
    finest = min(shapes, key=lambda shape: shape.scale_factor)
    scale_factor, corners = finest.scale_factor, np.reshape([shape.box for shape in shapes], (-1, 2, 2)).cumsum(axis=1)
    offset = np.floor((corners[:, 0].min(axis=0) - finest.origin) / scale_factor + 1e-6)
    left, top = (offset * scale_factor + finest.origin).tolist()
    width, height = np.ceil((corners[:, 1].max(axis=0) - (left, top)) / scale_factor).astype(int).tolist()
    mask = np.zeros((height, width), np.uint8)
    for shape in shapes:
        zoom = shape.scale_factor / scale_factor
        x, y = (
            (start - low) / scale_factor + (zoom - 1) / 2 for start, low in zip(shape.origin, (left, top), strict=True)
        )
        mask |= cv2.warpAffine(
            shape.mask, np.array([[zoom, 0, x], [0, zoom, y]]), (width, height), flags=cv2.INTER_NEAREST
        )
    return measure_mask(mask, (left, top), scale_factor)


def compute_box_intersection(first: np.ndarray | list[Box], second: np.ndarray | list[Box]) -> np.ndarray:
    """Return the (N, M) shared areas of N and M boxes, each given as x, y, width and height."""
    a, b = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    starts: np.ndarray = np.maximum(a[..., :2], b[..., :2])
    ends: np.ndarray = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    return (ends - starts).clip(0).prod(axis=2)


def compute_box_iou(first: np.ndarray | list[Box], second: np.ndarray | list[Box]) -> np.ndarray:
    """Return the (N, M) intersection over union; see `compute_box_intersection`."""
    first, second = np.reshape(first, (-1, 4)), np.reshape(second, (-1, 4))
    intersection = compute_box_intersection(first, second)
    union = np.add.outer(first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-9))

"""Backgrounds, with marks that the segmenter must learn to ignore. Images are (H, W, 3) floats in 0..255."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from partsight.synthesis.canvas import smooth_polyline
from partsight.synthesis.electronics import sample_marking
from partsight.synthesis.materials import sample_noise

type Rng = np.random.Generator
type Size = tuple[int, int]  # height, width


def sample_background_color(rng: Rng) -> np.ndarray:
    value = rng.choice([rng.uniform(0.08, 0.35), rng.uniform(0.35, 0.75), rng.uniform(0.7, 0.98)], p=[0.2, 0.35, 0.45])
    saturation = rng.uniform(0, 0.12) if rng.random() < 0.6 else rng.uniform(0.1, 0.7)
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation, value), np.float32) * 255


def sample_window(
    rng: Rng, image: np.ndarray, shape: Size, zoom: float, center: np.ndarray | None = None
) -> np.ndarray:
    center = rng.random(2) * image.shape[1::-1] if center is None else center
    warp = cv2.getRotationMatrix2D(tuple(center), rng.choice([0, 90, rng.uniform(0, 360)]), zoom)
    warp[:, 2] += np.array(shape[::-1]) / 2 - center
    return cv2.warpAffine(image, warp, shape[::-1], borderMode=cv2.BORDER_REFLECT).astype(np.float32)


def render_plain_background(rng: Rng, shape: Size, textures: Sequence[np.ndarray] = ()) -> np.ndarray:
    color, style = sample_background_color(rng), rng.random()
    if textures and style < 0.35:
        image = sample_window(rng, textures[int(rng.integers(len(textures)))], shape, rng.uniform(0.5, 1.6))
        mean = np.array(cv2.mean(image)[:3], np.float32)
        return (image - mean) * rng.uniform(0.2, 1.1) + (mean if rng.random() < 0.6 else color)
    grain = sample_noise(rng, shape, rng.uniform(1, 3)) * rng.choice([0.005, 0.02, 0.06, 0.14], p=[0.4, 0.3, 0.2, 0.1])
    if style > 0.87:
        streaks = sum(sample_noise(rng, shape, rng.uniform(40, 200), width) for width in rng.uniform(1, (3, 14)))
        grain += sample_window(rng, np.asarray(streaks), shape, 1) * rng.uniform(0.02, 0.09)
    grain += sample_noise(rng, shape, rng.uniform(15, 90)) * rng.uniform(0, 0.03)
    return cv2.merge([(1 + grain) * float(channel) for channel in color]).astype(np.float32)


def blend_images(image: np.ndarray, other: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """`other` is an image or one color; `opacity` is (H, W), 0..1."""
    if other.ndim == 1:
        other = cv2.merge([np.full(opacity.shape, channel, np.float32) for channel in other])
    opacity = opacity.astype(np.float32)
    return cv2.blendLinear(image.astype(np.float32), other.astype(np.float32), 1 - opacity, opacity)


def _sample_point(rng: Rng, shape: Size) -> np.ndarray:
    return rng.random(2) * shape[::-1]


def _draw_stains(rng: Rng, ink: np.ndarray) -> float:
    patches = sample_noise(rng, ink.shape, rng.uniform(25, 90)) + 0.7 * sample_noise(rng, ink.shape, rng.uniform(2, 12))
    ink[:] = np.clip(
        (patches + 0.4 * sample_noise(rng, ink.shape, 1.5) - rng.uniform(1, 2.4)) * rng.uniform(90, 300), 0, 255
    )
    return rng.uniform(0.15, 0.75)


def _draw_dust(rng: Rng, ink: np.ndarray) -> float:
    for x, y in rng.random((int(np.exp(rng.uniform(1, 6.5))), 2)) * ink.shape[::-1]:
        cv2.circle(ink, (int(x), int(y)), int(rng.exponential(0.6)), int(rng.integers(80, 255)), -1)
    return rng.uniform(0.3, 0.9)


def _draw_scratches(rng: Rng, ink: np.ndarray) -> float:
    for _ in range(rng.integers(1, 10)):
        line = smooth_polyline(
            _sample_point(rng, ink.shape) + np.cumsum(rng.normal(0, rng.uniform(5, 50), (4, 2)), axis=0)
        )
        cv2.polylines(ink, [line.astype(np.int32)], False, int(rng.integers(100, 255)), 1, cv2.LINE_AA)
    return rng.uniform(0.08, 0.35)


def _draw_joints(rng: Rng, ink: np.ndarray) -> float:
    """Grout, seams and ruled lines."""
    rotation, gap, width = rng.choice([0, rng.uniform(0, np.pi)]), np.exp(rng.uniform(3, 6)), rng.integers(1, 7)
    origin = _sample_point(rng, ink.shape)
    for angle in (rotation, rotation + np.pi / 2)[: rng.integers(1, 3)]:
        along = np.array([np.cos(angle), np.sin(angle)])
        for offset in np.arange(-20, 21) * gap:
            ends = origin + offset * along[::-1] * [1, -1] + np.outer([-3000, 3000], along)
            cv2.polylines(ink, [ends.astype(np.int32)], False, 255, int(min(width, 1 + gap / 30)), cv2.LINE_AA)
    ink[:] = ink * np.clip(0.8 + rng.uniform(0, 0.4) * sample_noise(rng, ink.shape, 8), 0, 1)
    return rng.uniform(0.15, 0.8)


def _draw_print(rng: Rng, ink: np.ndarray) -> float:
    """Logos, captions and hatching on a mat."""
    for _ in range(rng.integers(1, 5)):
        x, y = _sample_point(rng, ink.shape).astype(int).tolist()
        cv2.putText(
            ink, sample_marking(rng), (x - 30, y), int(rng.integers(4)), rng.uniform(0.25, 1.2), 255, 2, cv2.LINE_AA
        )
        if rng.random() < 0.4:
            swash = smooth_polyline(rng.normal((x, y), 25, (4, 2))).astype(np.int32)
            cv2.polylines(ink, [swash], False, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    if rng.random() < 0.4:
        pitch, y = int(rng.integers(7, 20)), int(rng.integers(ink.shape[0]))
        for x in range(0, ink.shape[1], pitch):
            cv2.line(ink, (x, y), (x + pitch, y + pitch), 255, pitch // 3, cv2.LINE_AA)
    return rng.uniform(0.15, 0.55)


def add_marks(rng: Rng, image: np.ndarray) -> np.ndarray:
    for draw, probability in (
        (_draw_stains, 0.3),
        (_draw_dust, 0.3),
        (_draw_scratches, 0.2),
        (_draw_joints, 0.1),
        (_draw_print, 0.12),
    ):
        if rng.random() < probability:
            ink = np.zeros(image.shape[:2], np.uint8)
            strength = draw(rng, ink)
            on_dark = cv2.mean(image)[1] < rng.uniform(40, 130)
            color = (
                rng.uniform(150, 230) + rng.normal(0, 8, 3) if on_dark else rng.uniform(0, 1) * np.array([90, 70, 45])
            )
            image = blend_images(image, color, cv2.GaussianBlur(ink, (3, 3), 0.6) * np.float32(strength / 255))
    return image


def add_sheet_border(rng: Rng, image: np.ndarray, desk: np.ndarray) -> np.ndarray:
    """Makes the background a sheet, mat, tray or dish that lies on a desk, all or most of it in view."""
    height, width = image.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    x, y, rotation = x - rng.normal(0, 0.06), y - rng.normal(0, 0.06), rng.normal(0, rng.choice([0.02, 0.3]))
    along, across = x * np.cos(rotation) + y * np.sin(rotation), y * np.cos(rotation) - x * np.sin(rotation)
    roundness, (long, short) = rng.choice([2, 8, 60, 60]), rng.uniform(0.65, 1.05, 2)
    radius = (np.abs(along / long) ** roundness + np.abs(across / short) ** roundness) ** (1 / roundness)
    if rng.random() < 0.55:
        rim = np.clip((radius - rng.uniform(0.85, 0.97)) * 100, 0, 1) * rng.uniform(0.1, 0.8)
        pattern = np.sin((along + across) * rng.uniform(20, 80)) > rng.choice([-2, -2, 0])
        image = blend_images(image, sample_background_color(rng) * rng.random(), rim * pattern)
    shadow = 1 - rng.uniform(0, 0.5) * np.clip(1 - (radius - 1) * rng.uniform(15, 60), 0, 1)
    return blend_images(image, desk * shadow[..., None], np.clip((radius - 1) * 100, 0, 1))


def add_surroundings(rng: Rng, image: np.ndarray, clutter: Sequence[np.ndarray]) -> np.ndarray:
    """Adds the table's edge, a tray's rim or the room beyond, along one side or in a corner."""
    shape = height, width = image.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    rotation = rng.integers(4) * np.pi / 2 + rng.normal(0, rng.choice([0.02, 0.25]))
    outward, along = x * np.cos(rotation) + y * np.sin(rotation), y * np.cos(rotation) - x * np.sin(rotation)
    distance = outward - rng.uniform(0.55, 0.95) + rng.normal(0, 0.08) * along**2
    if rng.random() < 0.35:
        distance = np.minimum(distance, along - rng.uniform(-0.6, 0.6))
    for _ in range(rng.integers(1, 4)):
        if clutter and rng.random() < 0.4:
            surroundings = sample_window(rng, clutter[int(rng.integers(len(clutter)))], shape, rng.uniform(0.4, 1.2))
        else:
            surroundings = rng.choice([0.05, 0.4, 1]) * sample_background_color(rng)
        image = blend_images(image, surroundings, np.clip(distance * rng.uniform(25, 130), 0, 1))
        distance = distance - rng.uniform(0.02, 0.12)
    return image

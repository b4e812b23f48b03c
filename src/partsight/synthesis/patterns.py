"""Structured backgrounds: belts, wood, printed mats and trays. Images are (H, W, 3) floats in 0..255."""

import cv2
import numpy as np

from partsight.synthesis.backgrounds import Size, blend_images, sample_background_color, sample_window
from partsight.synthesis.electronics import sample_marking
from partsight.synthesis.materials import sample_noise


def _sample_coordinates(rng: np.random.Generator, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Pixel coordinates about a random origin, rotated and in slight perspective."""
    y, x = np.ogrid[: size[0], : size[1]]
    x, y = (x - rng.uniform(0, size[1])).astype(np.float32), (y - rng.uniform(0, size[0])).astype(np.float32)
    angle = float(rng.normal(0, rng.choice([0.03, 1.5])))
    depth = 1 + y * float(rng.uniform(-0.35, 0.35)) / size[0]
    return (x * np.cos(angle) + y * np.sin(angle)) / depth, (y * np.cos(angle) - x * np.sin(angle)) / depth


def render_belt(rng: np.random.Generator, size: Size) -> np.ndarray:
    """Dark, embossed rubber, whose grain glitters around the reflection of a lamp."""
    grain_size = rng.uniform(0.8, 4)
    grain = np.abs(sample_noise(rng, size, grain_size, grain_size * rng.uniform(1, 3))) - 0.7
    grain = sample_window(rng, grain, size, 1)
    x, y = _sample_coordinates(rng, size)
    sheen = np.exp(-(x**2 + (y * rng.uniform(0.3, 1)) ** 2) / (rng.uniform(0.2, 1.2) * size[0]) ** 2)
    brightness = rng.uniform(15, 70) + sheen * rng.uniform(10, 170)
    gray = brightness * (1 + grain * rng.uniform(0.08, 0.5))
    return (gray[..., None] * np.exp(rng.normal(0, 0.07, 3))).astype(np.float32)


def render_wood(rng: np.random.Generator, size: Size) -> np.ndarray:
    x, _ = _sample_coordinates(rng, size)
    rings = np.sin((x + rng.uniform(1, 14) * sample_noise(rng, size, rng.uniform(50, 160))) / rng.uniform(0.8, 7))
    fibers = sample_window(rng, sample_noise(rng, size, rng.uniform(15, 120), rng.uniform(0.8, 3)), size, 1)
    shade = 1 + rings**3 * rng.uniform(0, 0.12) + fibers * rng.uniform(0.02, 0.12)
    color = np.array([1, rng.uniform(0.65, 0.95), rng.uniform(0.4, 0.75)]) * rng.uniform(70, 225)
    return (shade[..., None] * color).astype(np.float32)


def add_printed_pattern(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds a cutting mat's grid, a checkerboard, dots, stripes or lines of text."""
    size = height, width = image.shape[:2]
    style, pitch = rng.integers(6), float(np.exp(rng.uniform(1.8, 4.2)))
    u, v = (coordinate / pitch for coordinate in _sample_coordinates(rng, size))
    du, dv = np.abs(u % 1 - 0.5) * pitch, np.abs(v % 1 - 0.5) * pitch
    if style <= 1:
        ink = rng.uniform(0.6, 1.5) - (np.minimum(du, dv) if style else du)
    elif style == 2:
        ink = np.sin(np.pi * u) * np.sin(np.pi * v) * pitch / 2 + 0.5
    elif style == 3:
        ink = min(pitch * rng.uniform(0.08, 0.3), 3.5) - np.hypot(du, dv)
    else:
        page, font_scale = np.zeros(size, np.uint8), rng.uniform(0.2, 0.7)
        for y in range(int(rng.integers(height // 2)), height, int(font_scale * rng.uniform(35, 110))):
            text = " ".join(sample_marking(rng).lower() for _ in range(rng.integers(2, 9)))
            cv2.putText(page, text, (int(rng.integers(-40, width // 4)), y), 0, font_scale, 255, 1, cv2.LINE_AA)
        ink = sample_window(rng, page, size, 1) / 255
    return blend_images(
        image, sample_background_color(rng) * rng.choice([0.2, 1]), ink.clip(0, 1) * rng.uniform(0.2, 0.9)
    )


def add_tray(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds the walls of a clear tray or of a box with compartments: ridges with highlights and shadows."""
    size = image.shape[:2]
    x, y = _sample_coordinates(rng, size)
    pitch_x, pitch_y = size[0] * np.exp(rng.uniform(-0.9, 0.5, 2))
    corner_radius, wall_width = rng.uniform(2, 30), rng.uniform(2, 14)
    inset_x = np.abs(x % pitch_x - pitch_x / 2) - (pitch_x / 2 - corner_radius - wall_width)
    inset_y = np.abs(y % pitch_y - pitch_y / 2) - (pitch_y / 2 - corner_radius - wall_width)
    distance = np.hypot(inset_x.clip(0), inset_y.clip(0)) - corner_radius
    ridges = np.interp(distance, np.linspace(-2, 1.5 * wall_width, 7), [0, *rng.normal(0, 0.6, 6)])
    ridges *= rng.uniform(0.2, 0.8) * (1 + 0.4 * sample_noise(rng, size, rng.uniform(6, 50)))
    return blend_images(
        blend_images(image, np.full(3, 250.0), ridges.clip(0, 1)), np.full(3, 20.0), (-ridges).clip(0, 1)
    )


def add_tape(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds a strip of tape that crosses the whole image."""
    x, _ = _sample_coordinates(rng, image.shape[:2])
    coverage = (rng.uniform(3, 22) - np.abs(x)).clip(0, 1)
    return blend_images(image, sample_background_color(rng), coverage * rng.uniform(0.3, 1))


def add_holes(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds a few dark holes or knots, which cast no shadow."""
    ink, radius = np.zeros(image.shape[:2], np.uint8), int(np.exp(rng.uniform(0.7, 2.6)))
    for x, y in (rng.random((rng.integers(1, 4), 2)) * ink.shape[::-1]).astype(int).tolist():
        cv2.circle(ink, (x, y), radius, 255, -1, cv2.LINE_AA)
    return blend_images(
        image, np.full(3, 12.0), cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.5, 3)) / 255 * rng.uniform(0.5, 1)
    )


def add_dark_patch(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds a large patch with a soft edge: a deep shadow, or an object beside the lens that is out of focus."""
    x, y = _sample_coordinates(rng, image.shape[:2])
    radius = image.shape[0] * np.exp(rng.uniform(-2.6, -1))
    coverage = 0.5 + (1 - np.hypot(x, y * rng.uniform(0.5, 1)) / radius) / rng.uniform(0.3, 1)
    return (image * (1 - rng.uniform(0.6, 1) * coverage.clip(0, 1))[..., None]).astype(np.float32)


def add_cast_shadow(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds the shadow of a phone, an arm or a stand, which enters from an edge."""
    x, y = _sample_coordinates(rng, image.shape[:2])
    distance = np.maximum(np.abs(x) - image.shape[0] * rng.uniform(0.03, 0.3), y)
    shadow = (0.5 - distance / np.exp(rng.uniform(0.7, 3.8))).clip(0, 1)
    return (image * (1 - rng.uniform(0.12, 0.6) * shadow)[..., None]).astype(np.float32)

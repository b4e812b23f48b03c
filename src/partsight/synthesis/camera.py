"""Simulates uneven illumination, glare, blur, sharpening, sensor noise and JPEG compression."""

import cv2
import numpy as np

from partsight.synthesis.materials import sample_noise


def _sample_illumination(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    light = 1 + rng.uniform(0, 0.14) * sample_noise(rng, shape, max(shape) * rng.uniform(0.4, 1.2))
    if rng.random() < 0.3:
        stretched = sample_noise(
            rng, shape, *max(shape) * rng.permutation([rng.uniform(0.15, 0.5), rng.uniform(0.4, 2)])
        )
        light *= 1 - rng.uniform(0.1, 0.5) * np.clip((stretched - 0.4) * np.exp(rng.uniform(-0.5, 2)), 0, 1)
    return light


def _sample_glare(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    y, x = np.ogrid[: shape[0], : shape[1]]
    radii = np.exp(rng.uniform(1.5, 3.7)) * rng.uniform(0.6, 1.6, 2)
    distance = ((x - rng.uniform(0, shape[1])) / radii[0]) ** 2 + ((y - rng.uniform(0, shape[0])) / radii[1]) ** 2
    return (rng.uniform(40, 260) / (1 + distance) ** 1.5 * (1 + 0.15 * sample_noise(rng, shape, 2))).astype(np.float32)


def simulate_camera(rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    """Converts (H, W, 3) floats in 0..255 to RGB bytes with random camera effects."""
    shape = scene.shape[:2]
    light = _sample_illumination(rng, shape) * np.exp(rng.normal(0, 0.17))
    glare = _sample_glare(rng, shape) if rng.random() < 0.15 else np.float32(0)
    sensor_noise = rng.standard_normal(shape, np.float32) * rng.choice([0.5, 1.5, 3, 6], p=[0.4, 0.35, 0.2, 0.05])
    gains = np.exp(rng.normal(0, 0.05, 3)).tolist()
    image = cv2.merge([plane * light * gain + glare for plane, gain in zip(cv2.split(scene), gains, strict=True)])
    lens_effect = rng.random()
    if lens_effect < 0.35:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 + min(rng.exponential(0.45), 2.2))
    elif lens_effect < 0.42:
        image = cv2.blur(image, [(3, 1), (1, 3), (5, 1), (1, 7)][rng.integers(4)])
    elif lens_effect < 0.65:
        amount = rng.uniform(0.3, 1)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 1), -amount, 0)
    image = (image + cv2.merge([sensor_noise.astype(np.float32)] * 3)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image

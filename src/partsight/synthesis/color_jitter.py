"""Random changes of exposure, gamma, white balance and saturation, for one image at a time."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, slots=True, kw_only=True)
class ColorJitter:
    """Means and sigmas are those of logarithms."""

    exposure_mean: float = 0
    exposure_sigma: float = 0
    channel_sigma: float = 0
    warmth_sigma: float = 0
    """Raises red and lowers blue, or the reverse."""
    saturation_range: tuple[float, float] = (1, 1)
    max_haze: float = 0
    """Levels added to every channel."""
    gamma_sigma: float = 0


def apply_color_jitter(image: np.ndarray, config: ColorJitter, rng: np.random.Generator) -> np.ndarray:
    """Returns a changed copy of (H, W, 3) RGB bytes. A fourth channel, such as a mask, stays as it is."""
    exposure, warmth = rng.normal((config.exposure_mean, 0), (config.exposure_sigma, config.warmth_sigma))
    gains = np.exp(exposure + warmth * np.array([1, 0, -1]) + rng.normal(0, config.channel_sigma, 3))
    saturation, channel_count = rng.uniform(*config.saturation_range), image.shape[2]
    transform = np.eye(channel_count, channel_count + 1)
    transform[:3, :3] = gains[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    transform[:3, -1] = rng.uniform(0, config.max_haze)
    if config.gamma_sigma:
        exponents = np.ones(channel_count)
        exponents[:3] = np.exp(rng.normal(0, config.gamma_sigma))
        image = cv2.LUT(image, (255 * np.linspace(0, 1, 256)[:, None, None] ** exponents).round().astype(np.uint8))
    return cv2.transform(image, transform)

"""The materials of rendered parts, and smooth noise."""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np

from partsight.synthesis.parameters import ParameterSampler

type Color = tuple[float, float, float]


class Material(NamedTuple):
    color: Color  # RGB, 0..1
    metalness: float = 0.0
    gloss: float = 0.3


BLACK = Material((0.07, 0.07, 0.08), gloss=0.2)
WHITE = Material((0.92, 0.92, 0.9))
TIN = Material((0.85, 0.86, 0.88), 0.8, 0.7)
GOLD = Material((0.85, 0.68, 0.3), 0.8, 0.7)


def make_hsv_material(angle: float, saturation: float, value: float, gloss: float = 0.3) -> Material:
    return Material(colorsys.hsv_to_rgb(angle, saturation, value), gloss=gloss)


def sample_plastic(sampler: ParameterSampler) -> Material:
    angle, gloss, shade = sampler.uniform(0, 1), sampler.uniform(0.05, 0.9), sampler.uniform(0, 1)
    dark, pale, vivid = (0.2, 0.04 + 0.16 * shade), (0.1 * shade, 0.9), (0.85, 0.4 + 0.6 * shade)
    saturation, value = sampler.choice([dark, dark, pale, vivid, vivid, vivid, (0.4, 0.25 + 0.7 * shade)])
    return make_hsv_material(angle, saturation, value, gloss)


def sample_metal(sampler: ParameterSampler) -> Material:
    zinc, steel, blued, black = (0.8, 0.86, 0.92), (0.8, 0.8, 0.8), (0.45, 0.47, 0.5), (0.14, 0.14, 0.15)
    color = sampler.choice([zinc, zinc, steel, steel, steel, blued, blued, black, GOLD.color, (0.7, 0.45, 0.3)])
    return Material(color, sampler.uniform(0.5, 1), sampler.uniform(0.3, 1))


def sample_material(sampler: ParameterSampler) -> Material:
    return sampler.choice([sample_plastic, sample_plastic, sample_metal])(sampler)


def sample_noise(
    rng: np.random.Generator, shape: tuple[int, ...], feature_width: float, feature_height: float | None = None
) -> np.ndarray:
    """Returns smooth noise of about unit variance. Feature sizes are in pixels; the height defaults to the width."""
    coarse = (int(shape[0] / (feature_height or feature_width)) + 2, int(shape[1] / feature_width) + 2)
    return cv2.resize(rng.standard_normal(coarse, np.float32), (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)

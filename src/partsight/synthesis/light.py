"""Shades a sprite by looking up its normals in a matcap, a small image of a lit sphere."""

import cv2
import numpy as np

from partsight.synthesis.canvas import Sprite
from partsight.synthesis.materials import sample_noise

_MATCAP_SIDE = 48


class Light:
    def __init__(self, rng: np.random.Generator) -> None:
        azimuth, zenith_angle = rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 1.0)
        self.direction = np.array([np.cos(azimuth), np.sin(azimuth)]) * np.tan(zenith_angle)
        self.shadow_depth = float(rng.uniform(0.05, 0.7))
        self.shadow_softness = float(rng.uniform(0.1, 0.9))

        y, x = np.mgrid[-1 : 1 : _MATCAP_SIDE * 1j, -1 : 1 : _MATCAP_SIDE * 1j]
        normals = np.dstack([x, y, np.sqrt(np.maximum(1 - x**2 - y**2, 0))])
        light_vector = np.array([*self.direction * np.cos(zenith_angle), np.cos(zenith_angle)])
        ambient = rng.uniform(0.25, 0.8)
        diffuse = (
            ambient * (0.55 + 0.45 * normals[..., 2])
            + (1 - ambient) * np.maximum(normals @ light_vector, 0) / light_vector[2]
        )
        halfway = (light_vector + np.array([0, 0, 1])) / np.sqrt(2 + 2 * light_vector[2])
        highlight = np.maximum(normals @ halfway, 0) ** rng.uniform(15, 90) * rng.uniform(0.1, 0.9)
        highlight *= np.clip((x**2 + y**2) * 25 + 0.25, 0, 1)  # flat faces seldom mirror the lamp
        environment = rng.uniform(0.15, 0.8) * np.exp(
            rng.uniform(0.3, 1.0) * sample_noise(rng, x.shape, rng.uniform(5, 14))
        )
        # Steep metal mirrors the surface that it lies on, which is what makes it hard to see.
        floor_reflection = np.clip((0.8 - normals[..., 2]) * 4, 0, 1) * rng.uniform(0.1, 0.9) + rng.uniform(0, 0.2)
        reflection = np.minimum(environment, 1.5) * np.maximum(1 - floor_reflection, 0) + highlight
        self._matcap = np.dstack([diffuse, reflection, highlight, floor_reflection * 0.7]).astype(np.float32)

    def shade_sprite(self, sprite: Sprite, rotation: np.ndarray, background_color: np.ndarray) -> np.ndarray:
        """Returns (H, W, 4) floats in 0..255, shaded for a placement with the 2x2 `rotation`."""
        lit = sprite.color.astype(np.float32)
        if sprite.relief is None:
            return lit
        relief = sprite.relief.astype(np.float32) * (1 / 255)
        to_matcap = np.hstack([rotation, 0.5 - rotation.sum(axis=1, keepdims=True) / 2]) * (_MATCAP_SIDE - 1)
        matcap_points = cv2.transform(np.ascontiguousarray(relief[..., :2]), to_matcap)
        shading = cv2.remap(
            self._matcap,
            matcap_points[..., 0],
            matcap_points[..., 1],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        diffuse, reflection, highlight, floor_reflection = cv2.split(shading)
        metal, specular = relief[..., 2], highlight * relief[..., 3] * 200
        direct, bounced = diffuse + metal * (reflection - diffuse), metal * floor_reflection
        for channel in range(3):
            lit[..., channel] = (
                lit[..., channel] * (direct + bounced * float(background_color[channel] / 255)) + specular
            )
        return lit

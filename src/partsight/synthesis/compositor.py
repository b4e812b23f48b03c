"""Composites sprites and their shadows onto a background, and keeps the instance label of each pixel."""

import cv2
import numpy as np

from partsight.synthesis.canvas import Sprite
from partsight.synthesis.light import Light

# Low enough that a lead thinner than a pixel still belongs to its part.
_MIN_LABEL_ALPHA = 0.25


class Compositor:
    def __init__(self, background: np.ndarray, light: Light, labels: np.ndarray | None = None) -> None:
        self.pixels = background.astype(np.float32)
        self.labels = np.zeros(background.shape[:2], np.int32) if labels is None else labels.astype(np.int32)
        self._areas = np.bincount(self.labels.ravel())[1:].tolist()
        self.light = light
        self._background_color = np.array(cv2.mean(self.pixels)[:3])

    def place_sprite(
        self,
        sprite: Sprite,
        center: tuple[float, ...],
        length: float,
        degrees: float,
        *,
        mirrored: bool = False,
        y_scale: float = 1,
        max_overlap: float = 1,
        clearance: int = 0,
        is_part: bool = True,
    ) -> bool:
        """Draws the sprite with the next label. Returns False, and draws nothing, if it does not fit.

        Args:
            sprite: What to draw.
            center: (x, y) in pixels.
            length: Of the sprite's longer side, in pixels.
            degrees: The rotation, from +x toward +y.
            mirrored: Whether to flip the sprite's y axis.
            y_scale: An additional scale factor for the sprite's y axis.
            max_overlap: The largest fraction of its own area, or of another part's, that may overlap.
            clearance: The smallest distance to other parts, in pixels.
            is_part: If False, its pixels are labeled as background.
        """
        while sprite.length > 2.4 * length:
            sprite = sprite.get_half_size()
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        rotation = np.array([[cos, -sin], [sin, cos]]) * [1, -1 if mirrored else 1]
        linear = rotation * [1, y_scale] * length / sprite.length
        half_size = np.array(sprite.color.shape[1::-1]) / 2
        elevation = sprite.thickness * length * 0.6
        blur = 0.6 + elevation * self.light.shadow_softness
        extent = np.abs(linear) @ half_size + 2 * blur + elevation * np.abs(self.light.direction) + 1 + clearance
        left, top = np.maximum(center - extent, 0).astype(int)
        right, bottom = np.minimum(center + extent, self.labels.shape[::-1]).astype(int)
        if right - left < 2 or bottom - top < 2:
            return False
        window, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
        # Drawn at twice the size and averaged, as a sensor would, so that threads and leads do not alias.
        warp = np.column_stack([2 * linear, 2 * (np.subtract(center, (left, top)) - linear @ (half_size - 0.5)) + 0.5])

        def warp_layer(layer: np.ndarray, border: int) -> np.ndarray:
            supersampled = cv2.warpAffine(layer, warp, (2 * size[0], 2 * size[1]), borderMode=border)
            return cv2.resize(supersampled, size, interpolation=cv2.INTER_AREA)

        alpha = warp_layer(sprite.color[..., 3], cv2.BORDER_CONSTANT) * np.float32(1 / 255)
        inside = alpha > _MIN_LABEL_ALPHA
        covered_areas = np.bincount(self.labels[window][inside], minlength=len(self._areas) + 1)
        if not inside.any() or (covered_areas[1:] / np.maximum(self._areas, 1)).max(initial=0) > max_overlap:
            return False
        if covered_areas[1:].sum() > max_overlap * covered_areas.sum():
            return False
        if clearance:
            dilated = cv2.dilate(inside.view(np.uint8), np.ones((2 * clearance + 1,) * 2, np.uint8))
            if self.labels[window][dilated > 0].any():
                return False
        lit = cv2.convertScaleAbs(self.light.shade_sprite(sprite, rotation, self._background_color))
        color = cv2.cvtColor(warp_layer(lit, cv2.BORDER_REPLICATE), cv2.COLOR_RGBA2RGB).astype(np.float32)
        shaded = self.pixels[window] * cv2.merge([self._compute_shadow_gains(alpha, elevation, blur)] * 3)
        self.pixels[window] = cv2.blendLinear(shaded, color, 1 - alpha, alpha)
        if is_part:
            self._areas.append(int(covered_areas.sum()))
        self.labels[window][inside] = len(self._areas) if is_part else 0
        return True

    def _compute_shadow_gains(self, alpha: np.ndarray, elevation: float, blur: float) -> np.ndarray:
        size = alpha.shape[::-1]
        # The shadow is the silhouette swept away from the light; each round doubles the length of the sweep.
        offset, shadow = -self.light.direction * elevation, alpha
        for fraction in (4 / 7, 2 / 7, 1 / 7):
            shadow = np.maximum(shadow, cv2.warpAffine(shadow, np.column_stack([np.eye(2), offset * fraction]), size))
        kernel_size = (2 * round(blur) + 1,) * 2
        contact = cv2.blur(alpha, (5, 5))
        return (1 - self.light.shadow_depth * cv2.blur(cv2.blur(shadow, kernel_size), (3, 3))) * (1 - 0.25 * contact)

    def compute_occlusion_fractions(self) -> np.ndarray:
        """Returns, for each label from 0, the fraction of that part which others cover."""
        visible_areas = np.bincount(self.labels.ravel(), minlength=len(self._areas) + 1)
        return np.concatenate([[0], 1 - visible_areas[1:] / np.maximum(self._areas, 1)])

"""A rigid template of one design, averaged from its copies in an image, and its correlation at every rotation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

_MAX_EXEMPLARS = 24
_ARC_STEP_PX = 1.8  # by which the template's tips move from one rotation to the next
_CONTEXT_KERNEL = np.ones((3, 3), np.uint8)
_BATCH_SIZE = 2048


class Placements(NamedTuple):
    positions: np.ndarray  # flat indexes of the centers in the feature map
    rotations: np.ndarray  # indexes into `Template.masks`
    scores: np.ndarray  # 1 for the median exemplar, and 0 for a random placement


def _rotate_patch(patch: np.ndarray, radians: float) -> np.ndarray:
    radius = len(patch) // 2
    matrix = cv2.getRotationMatrix2D((radius, radius), -math.degrees(radians), 1)
    return cv2.warpAffine(patch, matrix, patch.shape[:2])


@dataclass(frozen=True, slots=True)
class Template:
    masks: np.ndarray  # (rotations, side, side) in 0..1, for an odd side
    filters: np.ndarray  # (rotations, side, side, channels)
    gain: float  # by which `filters` exceed the mean of the exemplars

    @property
    def radius(self) -> int:
        return int(self.masks.shape[1] // 2)

    @classmethod
    def from_exemplars(cls, features: np.ndarray, labels: np.ndarray, centers: Mapping[int, np.ndarray]) -> Self:
        """Aligns the exemplars with the first one, and averages them.

        Args:
            features: (H, W, channels), with a mean of 0 near the parts.
            labels: (H, W), the instance that each pixel belongs to.
            centers: By label, each exemplar's x and y in the pixels of `features`; the best first.
        """
        chosen = list(centers.items())[:_MAX_EXEMPLARS]
        rows, columns = np.nonzero(labels == chosen[0][0])
        radius = math.ceil(np.hypot(columns - chosen[0][1][0], rows - chosen[0][1][1]).max()) + 2
        side, rotation_count = 2 * radius + 1, math.ceil(2 * math.pi * (radius - 2) / _ARC_STEP_PX)
        angles = np.arange(rotation_count) * 2 * math.pi / rotation_count
        patches = []
        for label, (x, y) in chosen:
            shift = np.array([[1, 0, radius - x], [0, 1, radius - y]])
            left, top = int(x) - radius - 1, int(y) - radius - 1
            own = (labels[top : top + side + 3, left : left + side + 3] == label).astype(np.float32)
            mask = cv2.getRectSubPix(own, (side, side), (x - left, y - top))
            patches.append(np.dstack([cv2.warpAffine(features, shift, (side, side)), mask]))

        def rotate_all(mean: np.ndarray) -> np.ndarray:
            support = cv2.dilate(mean[..., -1], _CONTEXT_KERNEL)[..., None]
            weighted = np.dstack([mean[..., :-1] * support, mean[..., -1]])
            return np.stack([_rotate_patch(weighted, angle) for angle in angles])

        vectors = np.stack(patches).reshape(len(patches), -1)
        best_rotations = (vectors @ rotate_all(patches[0]).reshape(rotation_count, -1).T).argmax(axis=1)
        aligned = np.stack([_rotate_patch(*pair) for pair in zip(patches, -angles[best_rotations], strict=True)])
        rotated = rotate_all(aligned.mean(axis=0))
        filters = np.ascontiguousarray(rotated[..., :-1])
        exemplar_vectors = np.stack(patches)[..., :-1].reshape(len(patches), -1)
        gain = 1 / float(np.median((exemplar_vectors @ filters.reshape(rotation_count, -1).T).max(axis=1)))
        return cls(rotated[..., -1], filters * gain, gain)

    def get_offsets(self, width: int, area_fraction: float) -> np.ndarray:
        """(rotations, N): the flat offsets, in a map of this `width`, of each mask's innermost `area_fraction`."""
        masks = self.masks.reshape(len(self.masks), -1)
        area = round(area_fraction * float(masks.sum(axis=1).mean()))
        rows, columns = np.divmod(np.argpartition(-masks, area, axis=1)[:, :area], self.masks.shape[2])
        return np.asarray((rows - self.radius) * width + columns - self.radius)

    def compute_last_score(self, features: np.ndarray, position: int, rotation: int) -> float:
        """The score of one placement in the last channel alone, where it is 1 for the mean of the exemplars."""
        top, left = np.subtract(divmod(position, features.shape[1]), self.radius)
        weights = self.filters[rotation, ..., -1]
        window = features[top : top + len(weights), left : left + len(weights), -1]
        return float(np.vdot(window, weights) * self.gain / np.vdot(weights, weights))

    def find_placements(self, features: np.ndarray, region: np.ndarray, min_score: float) -> Placements:
        """Returns the peaks of the correlation whose centers lie in the mask `region`, clear of the map's border."""
        height, width, channel_count = features.shape
        side, positions = self.masks.shape[1], np.flatnonzero(region)
        windows = np.lib.stride_tricks.sliding_window_view(features.reshape(height, -1), (side, side * channel_count))
        rows, columns = np.divmod(positions - self.radius * (width + 1), width)
        filters = self.filters.reshape(len(self.filters), -1).T
        scores = np.full((len(positions) + 1, len(self.filters)), -1, np.float32)  # the last row stands for the rest
        for start in range(0, len(positions), _BATCH_SIZE):
            batch = slice(start, min(start + _BATCH_SIZE, len(positions)))
            scores[batch] = windows[rows[batch], columns[batch] * channel_count].reshape(-1, len(filters)) @ filters
        indexes, rotations = np.nonzero(
            (scores > min_score) & (scores >= np.roll(scores, 1, axis=1)) & (scores > np.roll(scores, -1, axis=1))
        )
        index_map = np.full(height * width, -1)
        index_map[positions] = np.arange(len(positions))
        neighbors = index_map[positions[indexes, None] + [-1, 1, -width, width]]
        is_peak = scores[indexes, rotations] >= scores[neighbors, rotations[:, None]].max(axis=1)
        return Placements(positions[indexes[is_peak]], rotations[is_peak], scores[indexes, rotations][is_peak])

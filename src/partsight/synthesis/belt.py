"""A rendered conveyor that runs, stops and reverses."""

import itertools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from partsight.synthesis.studio import Design, Studio, capture_pixels


class Belt:
    """Parts travel to the right. The view is empty at the start and at the end."""

    def __init__(self, designs: Sequence[Design], seed: int, *, parts_per_view: int = 10) -> None:
        self.studio, self._seed = Studio(), seed
        groups = [
            [],
            *(designs[start : start + parts_per_view] for start in range(0, len(designs), parts_per_view)),
            [],
        ]
        self._strip = np.hstack(
            [capture_pixels(self.studio.scatter_parts(group, seed + index)) for index, group in enumerate(groups)]
        )

    def iterate_frames(self, speed: float = 9, *, vary_speed: bool = True) -> Iterator[np.ndarray]:
        """`speed` is in pixels per frame."""
        rng, width = np.random.default_rng(self._seed), self.studio.width
        offset = end = float(self._strip.shape[1] - width)
        speed_factors = itertools.cycle([1, 1, 0, 0.6, 1, -0.8] if vary_speed else [1])
        while offset > 0:
            speed_factor = next(speed_factors)
            for _ in range(rng.integers(8, 70)):
                offset = min(max(offset - speed * speed_factor, 0), end)
                shift = np.array([[1, 0, -(offset % 1)], [0, 1, 0]], float)
                window = self._strip[:, int(offset) : int(offset) + width + 1]
                yield cv2.warpAffine(window, shift, (width, self.studio.height), borderMode=cv2.BORDER_REPLICATE)

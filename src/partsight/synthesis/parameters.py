"""Samples a part's parameters repeatably. A variant resamples a few of them, which gives a hard negative."""

import random
from collections.abc import Sequence

import numpy as np

_RESAMPLING_PROBABILITY = 0.22


class ParameterSampler:
    """`seed` decides the design, `variant` resamples some of its parameters, and `pose` bends leads and opens jaws."""

    def __init__(self, seed: int, *, variant: int = 0, pose: int = 0) -> None:
        self._design_rng = random.Random(seed)
        self._variant_rng = random.Random(f"{seed}/{variant}") if variant else None
        self.pose_rng = random.Random(f"{seed}:{pose}")

    def uniform(self, low: float, high: float) -> float:
        fraction = self._design_rng.random()
        if self._variant_rng and self._variant_rng.random() < _RESAMPLING_PROBABILITY:
            fraction = self._variant_rng.random()
        return low + (high - low) * fraction

    def bernoulli(self, probability: float) -> bool:
        return self.uniform(0, 1) < probability

    def randint(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.uniform(low, high + 1))

    def choice[T](self, options: Sequence[T]) -> T:
        return options[self.randint(0, len(options) - 1)]

    def spawn_rng(self) -> np.random.Generator:
        """Returns a generator for bulk detail, all of which counts as one parameter."""
        return np.random.default_rng(self.randint(0, 2**31))

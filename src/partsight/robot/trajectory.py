"""Predicts where a part on a belt will be, from its timed positions. Units are millimeters and seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MIN_SAMPLE_COUNT = 4
_MIN_POSITION_SIGMA_MM = 0.1


class Trajectory(NamedTuple):
    """A least-squares fit of motion at constant velocity."""

    mean_time: float
    mean_position: np.ndarray  # (2,)
    velocity: np.ndarray  # (2,)
    position_sigma: float  # standard errors
    velocity_sigma: float

    @classmethod
    def fit_samples(cls, samples: Sequence[tuple[float, float, float]]) -> Trajectory:
        """`samples` are at least MIN_SAMPLE_COUNT rows of time, x and y, at distinct times."""
        times, positions = np.array(samples)[:, 0], np.array(samples)[:, 1:]
        offsets, mean_position = times - times.mean(), positions.mean(axis=0)
        velocity = offsets @ (positions - mean_position) / (offsets @ offsets)
        residuals = positions - mean_position - offsets[:, None] * velocity
        sigma = max(math.sqrt(np.square(residuals).sum() / (len(times) - 2)), _MIN_POSITION_SIGMA_MM)
        return cls(
            float(times.mean()),
            mean_position,
            velocity,
            sigma / math.sqrt(len(times)),
            sigma / math.sqrt(offsets @ offsets),
        )

    def predict_position(self, time: float) -> np.ndarray:
        return self.mean_position + self.velocity * (time - self.mean_time)

    def compute_error_bound(self, time: float) -> float:
        """Return two standard errors of the position that is predicted for `time`."""
        return 2 * math.hypot(self.position_sigma, self.velocity_sigma * (time - self.mean_time))

    def compute_velocity_mismatch(self, other: Trajectory) -> float:
        """Return by how much the two velocities differ beyond three standard errors."""
        difference = float(np.linalg.norm(self.velocity - other.velocity))
        return max(difference - 3 * math.hypot(self.velocity_sigma, other.velocity_sigma), 0)

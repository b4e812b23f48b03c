"""Evidence from a part's size, as far as the teaching images establish it.

A log length in pixels is the sum of the class's log length and the log zoom of the image. Teaching images share a
zoom only within a viewpoint. Classes that appear in one viewpoint, or that are linked by a chain of such, form a
scale group, in which their size ratios are known. The zoom of a new image is unknown for each scale group, unless it
shows a taught viewpoint, and is inferred from all its parts together.
"""

from dataclasses import dataclass

import numpy as np

_SOLVER_ITERATIONS = 30
_ZOOM_STEP = 0.025
_MAX_ZOOM_COUNT = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class SizeConfig:
    """Sigmas are standard deviations of a log length."""

    min_sigma: float = 0.025
    min_metric_sigma: float = 0.02
    """The same, for lengths in millimeters."""
    prior_sigma: float = 0.07
    """Assumed for a class until its examples show otherwise."""
    untaught_sigma: float = 0.35
    """How far an untaught look-alike typically differs."""
    degrees_of_freedom: float = 4
    """Of Student's t: a part may stand on end, lie under another or be outlined badly."""
    min_log_ratio: float = -5


def _average_by_key(keys: np.ndarray, values: np.ndarray, key_count: int) -> np.ndarray:
    """0 for a key without values."""
    return np.bincount(keys, values, key_count) / np.bincount(keys, minlength=key_count).clip(1)


def _label_scale_groups(classes: np.ndarray, viewpoints: np.ndarray, class_count: int) -> np.ndarray:
    """For each class, the lowest index among the classes that shared viewpoints link it to."""
    groups, lowest = np.arange(class_count), np.full(viewpoints.max(initial=0) + 1, class_count)
    while True:
        np.minimum.at(lowest, viewpoints, groups[classes])
        if (groups[classes] == lowest[viewpoints]).all():
            return groups
        np.minimum.at(groups, classes, lowest[viewpoints])


class SizeModel:
    def __init__(
        self,
        log_lengths: np.ndarray,
        classes: np.ndarray,
        viewpoints: np.ndarray,
        config: SizeConfig,
        min_sigma: float,
    ) -> None:
        """The three arrays have one entry for each example: NaN where it has no length, and two indexes."""
        class_count, viewpoint_count = int(classes.max()) + 1, int(viewpoints.max()) + 1
        has_length = ~np.isnan(log_lengths)
        log_lengths, classes, viewpoints = log_lengths[has_length], classes[has_length], viewpoints[has_length]
        self._config, self.has_size = config, np.bincount(classes, minlength=class_count) > 0
        self.scale_groups = _label_scale_groups(classes, viewpoints, class_count)
        self._viewpoint_groups = np.full(viewpoint_count, -1)
        self._viewpoint_groups[viewpoints] = self.scale_groups[classes]

        # Least squares by alternation. An example that is alone in its viewpoint says nothing about ratios.
        weights = 1 - 1 / np.bincount(viewpoints)[viewpoints] + 1e-6
        weight_sums, self._zooms = np.bincount(classes, weights, class_count).clip(1e-9), np.zeros(viewpoint_count)
        for _ in range(_SOLVER_ITERATIONS):
            self._means = np.bincount(classes, weights * (log_lengths - self._zooms[viewpoints]), class_count)
            self._means = self._means / weight_sums
            self._zooms = _average_by_key(viewpoints, log_lengths - self._means[classes], viewpoint_count)

        errors = np.abs(log_lengths - self._means[classes] - self._zooms[viewpoints])
        error_sums = 1.25 * np.bincount(classes, errors, class_count)
        freedom = np.sqrt(weight_sums * (weight_sums - 1).clip(0))
        pooled = (error_sums.sum() + 2 * config.prior_sigma) / (freedom.sum() + 2)
        self._sigmas = np.hypot((error_sums + 3 * pooled) / (freedom + 3), min_sigma).astype(np.float32)

    def _compute_density(self, errors: np.ndarray, sigmas: np.ndarray | float) -> np.ndarray:
        """Student's t, up to a constant factor."""
        freedom = self._config.degrees_of_freedom
        return (1 + np.square(errors / sigmas) / np.float32(freedom)) ** np.float32(-(freedom + 1) / 2) / sigmas

    def _limit_ratios(self, taught: np.ndarray, untaught: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.log(taught / untaught + np.exp(self._config.min_log_ratio)) * self.has_size[classes]

    def compare_at_zoom(self, log_lengths: np.ndarray, classes: np.ndarray, zooms: np.ndarray | float) -> np.ndarray:
        """Returns the log likelihood ratio of each of `classes` (N, K) against an untaught size, for N lengths."""
        errors = log_lengths[:, None] - self._means[classes] - zooms
        untaught = self._compute_density(errors, self._config.untaught_sigma)
        return self._limit_ratios(self._compute_density(errors, self._sigmas[classes]), untaught, classes)

    def can_separate(self, first: int, second: int) -> bool:
        """Whether the teaching images establish that two classes differ in length."""
        is_comparable = self.scale_groups[first] == self.scale_groups[second]
        return bool(
            is_comparable and abs(self._means[first] - self._means[second]) > self._sigmas[[first, second]].sum()
        )

    def compare_in_image(
        self, log_lengths: np.ndarray, classes: np.ndarray, probabilities: np.ndarray, viewpoint: int | None
    ) -> np.ndarray:
        """As `compare_at_zoom`, with the zoom of the viewpoint, or else the one that the image's other parts imply.

        Args:
            log_lengths: (N,), of the parts of one image.
            classes: (N, K) candidates for each part.
            probabilities: (N, K), by appearance.
            viewpoint: The taught viewpoint that the image shows, if any.
        """
        ratios, groups = np.zeros(classes.shape), self.scale_groups[classes]
        has_zoom = groups == (-1 if viewpoint is None else self._viewpoint_groups[viewpoint])
        is_inferred = (probabilities > 0.01) & self.has_size[classes] & ~has_zoom
        offsets = (log_lengths[:, None] - self._means[classes]).astype(np.float32)
        for group in np.unique(groups[is_inferred]).tolist():
            own = rows, _ = np.nonzero(is_inferred & (groups == group))
            if rows[0] != rows[-1]:
                likelihoods = self._integrate_zoom(offsets[own], classes[own], probabilities[own], rows)
                ratios[own] = self._limit_ratios(*likelihoods, classes[own])
        # Copies of an untaught part agree in size too, so an inferred zoom ranks the classes but confirms none.
        ratios -= ratios.max(axis=1, keepdims=True).clip(0) * ~has_zoom
        if has_zoom.any():
            ratios = np.where(has_zoom, self.compare_at_zoom(log_lengths, classes, self._zooms[viewpoint]), ratios)
        return ratios

    def _integrate_zoom(
        self, offsets: np.ndarray, classes: np.ndarray, probabilities: np.ndarray, parts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the likelihood of each candidate's length as taught and as untaught. `parts` is sorted."""
        untaught_sigma = self._config.untaught_sigma
        low, high = offsets.min() - untaught_sigma, offsets.max() + untaught_sigma
        zoom_count = min(int((high - low) / _ZOOM_STEP), _MAX_ZOOM_COUNT)
        errors = offsets[:, None] - np.linspace(low, high, zoom_count, dtype=np.float32)
        taught = self._compute_density(errors, self._sigmas[classes, None])
        untaught = self._compute_density(errors, untaught_sigma)
        _, starts, part_indexes = np.unique(parts, return_index=True, return_inverse=True)
        # A part is one of its candidates, or else of any size; the factor keeps the latter from being ruled out.
        support = np.log1p(0.9 * np.add.reduceat(probabilities[:, None] * (untaught_sigma * taught - 1), starts))
        leave_one_out = support.sum(axis=0) - support
        posterior = np.exp(leave_one_out - leave_one_out.max(axis=1, keepdims=True))[part_indexes]
        return (posterior * taught).sum(axis=1), (posterior * untaught).sum(axis=1)

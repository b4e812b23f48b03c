"""Open-set classification: appearance and size give each instance a name, a list of candidates, or "unknown"."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from partsight.classification.appearance import FEATURE_NAMES, AppearanceModel
from partsight.classification.background import BackgroundMatch
from partsight.classification.decision import load_pretrained_decision
from partsight.classification.size_model import SizeConfig, SizeModel
from partsight.classification.support_set import SupportSet

TOP_K = 6
MIN_CONFIDENCE = 0.5
_OUTLIER_BATCH_SIZE = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassificationConfig:
    min_probability_ratio: float = 2.0
    """Of the likeliest class to the next, for a name."""
    min_candidate_ratio: float = 0.2
    """Of a candidate's probability to the likeliest one's."""
    logit_bias: float = -0.1
    """Added to the decision model's logits. Higher names more taught parts, and more untaught ones."""
    margin_weight: float = 3.5
    typical_margin: float = 0.6
    """Real look-alikes differ less than those in the model's episodes, so a lead over the next class counts extra."""
    distance_weight: float = 0.8
    typical_log_distance: float = -1.3
    """The same for the distance to the nearest example, so that a class of unlike things accepts less."""
    shift_weight: float = 1.0
    """Times the domain shift, added to the logits, so that untaught parts are misnamed as often in any light."""
    max_logit: float = 3.0
    """However alike it looks, a part may be the same design in an untaught size. Only size confirms it further."""
    size_weight: float = 0.8
    indistinguishable_gap: float = 0.035
    """Classes with a smaller `AppearanceModel.find_similar_pairs` gap are told apart by size alone."""
    confusable_gap: float = 0.08
    size: SizeConfig = field(default_factory=SizeConfig)


@dataclass(frozen=True, slots=True)
class Prediction:
    name: str | None = None
    confidence: float = 0.0
    candidates: tuple[str, ...] = ()
    probabilities: tuple[tuple[str, float], ...] = ()
    uncapped_confidence: float | None = None
    """`confidence` without the limit of `ClassificationConfig.max_logit`, which ranks the clearest matches."""

    @property
    def is_known(self) -> bool:
        """Whether it is a taught part, even if it is not clear which."""
        return bool(self.name or self.candidates)


def _compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """A softmax over each row and "unknown", whose logit is 0."""
    odds = np.exp(logits)
    return np.asarray(odds / (1 + odds.sum(axis=1, keepdims=True)))


class GalleryClassifier:
    def __init__(self, support: SupportSet, config: ClassificationConfig | None = None) -> None:
        self._support, self._names, self._config = support, support.class_names, config or ClassificationConfig()
        self._appearance, self._decision = AppearanceModel(support), load_pretrained_decision()
        classes, size_config = support.class_index.row_classes, self._config.size
        log_lengths = np.where(support.is_rendered, np.nan, support.log_sizes[:, 0])
        self._sizes = SizeModel(log_lengths, classes, support.viewpoints, size_config, size_config.min_sigma)
        self._metric_sizes = SizeModel(
            support.log_sizes_mm[:, 0], classes, np.zeros_like(classes), size_config, size_config.min_metric_sigma
        )
        self._logit_bias = support.class_index.compute_means(support.logit_bias) + self._config.logit_bias
        self._similar_pairs = self._appearance.find_similar_pairs(self._config.confusable_gap)
        for first, second, gap in self._similar_pairs:
            if gap < self._config.indistinguishable_gap:
                self._appearance.mark_indistinguishable(first, second)

    @property
    def has_common_scale(self) -> bool:
        """Whether the teaching images establish the size ratios of all classes."""
        return bool(self._sizes.has_size.all() and not self._sizes.scale_groups.any())

    def _compute_logits(self, classes: np.ndarray, features: np.ndarray) -> np.ndarray:
        config = self._config
        margins = features[..., FEATURE_NAMES.index("margin")] - config.typical_margin
        margins *= 1 - 1 / len(self._names) ** 2  # a single class leads no other
        distances = features[..., FEATURE_NAMES.index("learned_nearest")] - config.typical_log_distance
        corrections = config.margin_weight * margins - config.distance_weight * distances + self._logit_bias[classes]
        return self._decision.compute_logits(features) + corrections

    def _find_inseparable_classes(self, min_gap: float, max_gap: float) -> dict[str, set[str]]:
        similar: dict[str, set[str]] = {name: set() for name in self._names}
        for first, second, gap in self._similar_pairs:
            differ_in_size = any(model.can_separate(first, second) for model in (self._sizes, self._metric_sizes))
            if min_gap <= gap < max_gap and not differ_in_size:
                similar[self._names[first]].add(self._names[second])
                similar[self._names[second]].add(self._names[first])
        return similar

    @cached_property
    def indistinguishable_classes(self) -> dict[str, set[str]]:
        """For each class, those that neither appearance nor size tells from it."""
        return self._find_inseparable_classes(-np.inf, self._config.indistinguishable_gap)

    @cached_property
    def confusable_classes(self) -> dict[str, set[str]]:
        """For each class, those that are only just told from it."""
        return self._find_inseparable_classes(self._config.indistinguishable_gap, self._config.confusable_gap)

    def find_outliers(self, example_ids: Sequence[int] | np.ndarray) -> dict[int, str | None]:
        """Returns those examples that do not fit their class, each with the class that it fits instead, if any."""
        support, outliers = self._support, {}
        index = support.class_index
        checked_rows = np.flatnonzero(np.isin(support.example_ids, example_ids) & (index.counts > 2)[index.row_classes])
        for start in range(0, len(checked_rows), _OUTLIER_BATCH_SIZE):
            rows = checked_rows[start : start + _OUTLIER_BATCH_SIZE]
            embeddings, log_sizes = support.mean_embeddings[rows], support.log_sizes[rows]
            classes, features = self._appearance.compute_features(embeddings, log_sizes, 0, TOP_K, held_out_rows=rows)
            logits = self._compute_logits(classes, features)
            own_logits = np.where(classes == index.row_classes[rows, None], logits, -np.inf).max(axis=1)
            min_logits: np.ndarray = (logits.max(axis=1) - 4).clip(-2)
            for at in np.flatnonzero(own_logits < min_logits).tolist():
                best_name = self._names[classes[at, logits[at].argmax()]]
                outliers[int(support.example_ids[rows[at]])] = best_name if logits[at].max() > 0 else None
        return outliers

    @cached_property
    def outliers(self) -> dict[int, str | None]:
        """`find_outliers` of all examples."""
        return self.find_outliers(self._support.example_ids)

    def predict_probabilities(
        self,
        embeddings: np.ndarray,
        log_sizes: np.ndarray,
        match: BackgroundMatch,
        log_sizes_mm: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the likeliest classes of one image's instances, their probabilities, and those without `max_logit`.

        Each is (N, K). What a row lacks of 1 is the probability of "unknown". See `SupportSet` for the sizes' units.
        """
        if not len(embeddings):
            return np.empty((0, 1), int), np.empty((0, 1)), np.empty((0, 1))
        config = self._config
        classes, features = self._appearance.compute_features(embeddings, log_sizes, match.domain_shift, TOP_K)
        logits = self._compute_logits(classes, features) + config.shift_weight * match.domain_shift
        # Between classes that look the same, a difference in the logits is noise.
        is_indistinguishable = self._appearance.get_indistinguishable(classes)
        logits = np.where(is_indistinguishable, logits[:, None], -np.inf).max(axis=2)
        excess = (logits.max(axis=1, keepdims=True) - config.max_logit).clip(0)
        logits -= excess
        by_size = self._sizes.compare_in_image(
            log_sizes[:, 0], classes, _compute_probabilities(logits), match.viewpoint
        )
        if log_sizes_mm is not None:  # millimeters count wherever both sides have them, whatever the distance
            by_metric_size = self._metric_sizes.compare_at_zoom(log_sizes_mm[:, 0], classes, 0)
            by_size = np.where(self._metric_sizes.has_size[classes], by_metric_size, by_size)
        logits = logits + config.size_weight * by_size
        return classes, _compute_probabilities(logits), _compute_probabilities(logits + excess)

    def _create_prediction(self, ranked: tuple[tuple[str, float], ...]) -> Prediction:
        (name, confidence), next_probability = ranked[0], ranked[1][1] if len(ranked) > 1 else 0
        is_clear = confidence >= max(MIN_CONFIDENCE, self._config.min_probability_ratio * next_probability)
        if is_clear and not self.indistinguishable_classes[name]:
            return Prediction(name, confidence, (), ranked)
        candidates = {
            other: probability
            for other, probability in ranked
            if probability >= self._config.min_candidate_ratio * confidence
            or other in self.indistinguishable_classes[name]
        }
        is_taught = len(candidates) > 1 and sum(candidates.values()) >= MIN_CONFIDENCE
        return Prediction(None, confidence, tuple(candidates) if is_taught else (), ranked)

    def classify_embeddings(
        self,
        embeddings: np.ndarray,
        log_sizes: np.ndarray,
        match: BackgroundMatch,
        log_sizes_mm: np.ndarray | None = None,
    ) -> list[Prediction]:
        """Takes the arguments of `predict_probabilities`."""
        classes, probabilities, uncapped = self.predict_probabilities(embeddings, log_sizes, match, log_sizes_mm)
        rows = (zip(*row, strict=True) for row in zip(probabilities.tolist(), classes.tolist(), strict=True))
        predictions = [
            self._create_prediction(
                tuple((self._names[index], probability) for probability, index in sorted(row, reverse=True))
            )
            for row in rows
        ]
        pairs = zip(predictions, uncapped.max(axis=1).tolist(), strict=True)
        return [replace(prediction, uncapped_confidence=confidence) for prediction, confidence in pairs]

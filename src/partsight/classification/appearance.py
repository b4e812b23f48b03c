"""Compares embeddings with each class's examples, which gives the features of the decision model.

Distances are measured in three spaces: the learned embedding, the same after whitening by how the views of one class
vary (a shrunk linear discriminant), and the color histogram. Each class also has a spread in each space, so that a
name that covers unlike things can accept more than a name for one article.
"""

import numpy as np

from partsight.classification.support_set import SupportSet
from partsight.embedding.embedder import LEARNED_EMBEDDING_SIZE, normalize_vectors

FEATURE_NAMES = (
    *(f"{space}_{distance}" for distance in ("nearest", "mean") for space in ("learned", "whitened", "color")),
    "margin",
    "aspect_error",
    "domain_shift",
    "learned_spread",
    "color_spread",
    "aspect_spread",
    "inverse_example_count",
    "inverse_class_count",
)
_SHRINKAGE, _CENTERING = 2.0, 0.7
_DISTANCE_OFFSET = 0.05
_PRIOR_DISTANCES = np.array([0.25, 0.05, 0.05])  # learned, color, aspect: assumed until a class's examples show better
_MAX_MARGIN = 1.0


def _compute_log_distance(similarity: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.float32(1 + _DISTANCE_OFFSET) - similarity))


class AppearanceModel:
    def __init__(self, support: SupportSet) -> None:
        self._index = support.class_index
        self._fit_whitening(support)
        self._examples = self._project_embeddings(support.mean_embeddings)
        self._sums = [self._index.compute_sums(examples) for examples in self._examples]
        self._prototypes = [normalize_vectors(sums) for sums in self._sums]
        self._example_aspects = support.log_sizes[:, 0] - support.log_sizes[:, 1]
        self._class_features = self._describe_classes(support)
        self._is_indistinguishable = np.eye(len(self._index), dtype=bool)

    def mark_indistinguishable(self, first: int, second: int) -> None:
        self._is_indistinguishable[[first, second], [second, first]] = True

    def get_indistinguishable(self, classes: np.ndarray) -> np.ndarray:
        """From (N, K) classes to (N, K, K): whether two of a row are one class, or were marked as looking the same."""
        return self._is_indistinguishable[classes[:, :, None], classes[:, None]]

    def _fit_whitening(self, support: SupportSet) -> None:
        size, index = LEARNED_EMBEDDING_SIZE, self._index
        means, scatter = support.mean_embeddings[:, :size], support.scatter[:size, :size]
        view_counts = support.view_counts[:, None].astype(np.float32)
        norm = float(np.sqrt((np.vdot(means * view_counts, means) + np.trace(scatter)) / view_counts.sum()))
        means = means / np.float32(norm)
        class_means = index.compute_sums(means * view_counts) / index.compute_sums(view_counts)
        deviations = (means - class_means[index.row_classes]) * np.sqrt(view_counts)
        covariance = (scatter / norm**2 + deviations.T @ deviations) / view_counts.sum()
        covariance += np.eye(size) * (_SHRINKAGE * np.trace(covariance) / size + 1e-6)
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
        # What all classes share tells none apart; but with few classes, it is most of what there is to go by.
        self._center = class_means.mean(axis=0) * np.float32(_CENTERING * (1 - 1 / len(index) ** 2) ** 4)

    def _project_embeddings(self, embeddings: np.ndarray) -> list[np.ndarray]:
        """Unit vectors in the learned, whitened and color spaces."""
        learned = normalize_vectors(embeddings[:, :LEARNED_EMBEDDING_SIZE])
        whitened = normalize_vectors((learned - self._center) @ self._whitening)
        return [learned, whitened, normalize_vectors(embeddings[:, LEARNED_EMBEDDING_SIZE:])]

    def _compute_within_similarity(self, space: int) -> np.ndarray:
        """For each class, the mean similarity of two of its examples; 0 if it has one."""
        counts = self._index.counts
        return np.asarray((np.square(self._sums[space]).sum(axis=1) - counts) / (counts * (counts - 1)).clip(1))

    def _describe_classes(self, support: SupportSet) -> np.ndarray:
        """(classes, 5): the last of FEATURE_NAMES."""
        index, aspects = self._index, self._example_aspects
        aspect_errors = np.abs(aspects - index.compute_medians(aspects)[index.row_classes])
        distances = [1 - self._compute_within_similarity(space) for space in (0, 2)]
        spreads = np.log(np.column_stack([*distances, index.compute_means(aspect_errors)]) + _DISTANCE_OFFSET)
        # How renders of a mesh differ says nothing of how a photo will.
        weights = (index.compute_sums(~support.is_rendered) - 1).clip(0)[:, None]
        pooled = ((spreads * weights).sum(axis=0) + np.log(_PRIOR_DISTANCES + _DISTANCE_OFFSET)) / (weights.sum() + 1)
        spreads = (spreads * weights + 2 * pooled) / (weights + 2)
        inverse_counts = 1 / index.counts.clip(max=10), np.full(len(index), 1 / min(len(index), 12))
        return np.column_stack([spreads, *inverse_counts]).astype(np.float32)

    def compute_features(
        self,
        embeddings: np.ndarray,
        log_sizes: np.ndarray,
        domain_shift: float | np.ndarray,
        top_k: int,
        held_out_rows: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nearest classes (N, K) and their features (N, K, len(FEATURE_NAMES)), for K up to `top_k`.

        Args:
            embeddings: (N, EMBEDDING_SIZE), for N > 0.
            log_sizes: (N, 2). Only their difference is used, which no zoom changes.
            domain_shift: See `BackgroundMatch`; one value, or (N, 1).
            held_out_rows: For each embedding, an example to ignore. Its class must have another.
        """
        queries, index = self._project_embeddings(embeddings), self._index
        classes = np.argsort(-(queries[1] @ self._prototypes[1].T), axis=1)[:, :top_k]
        distinct, columns = np.unique(classes, return_inverse=True)
        rows, starts = index.select_rows(distinct)
        own = np.arange(len(classes))[:, None], columns.reshape(classes.shape)
        penalty = np.float32(0) if held_out_rows is None else np.float32(9) * (rows == held_out_rows[:, None])

        nearest, mean = [], []
        for space, query in enumerate(queries):
            nearest.append(np.maximum.reduceat(query @ self._examples[space][rows].T - penalty, starts, axis=1)[own])
            mean.append((query @ self._prototypes[space][distinct].T)[own])
            if held_out_rows is not None:
                own_classes = index.row_classes[held_out_rows]
                others = normalize_vectors(self._sums[space][own_classes] - self._examples[space][held_out_rows])
                is_own = classes == own_classes[:, None]
                mean[-1] = np.where(is_own, np.vecdot(query, others)[:, None], mean[-1])
        aspect_errors = np.abs((log_sizes[:, :1] - log_sizes[:, 1:]) - self._example_aspects[rows]) + penalty

        features = np.empty((*classes.shape, len(FEATURE_NAMES)), np.float32)
        features[..., :6] = _compute_log_distance(np.stack([*nearest, *mean], axis=2))
        distances = (features[..., 1] + features[..., 4]) / 2
        # The margin is the lead over the nearest class that appearance can tell from this one.
        is_same = self.get_indistinguishable(classes)
        competitors = np.where(is_same, np.inf, distances[:, None]).min(axis=2)
        features[..., 6] = (competitors - distances).clip(max=_MAX_MARGIN)
        features[..., 7] = np.log(np.minimum.reduceat(aspect_errors, starts, axis=1)[own] + _DISTANCE_OFFSET)
        features[..., 8] = domain_shift
        features[..., 9:] = self._class_features[classes]
        return classes, features

    def find_similar_pairs(self, max_gap: float) -> list[tuple[int, int, float]]:
        """Returns pairs of classes, each with its gap: how much less alike they are than two examples of one.

        The gap is the larger of those in the learned and the color space.
        """
        counts, gaps = self._index.counts[:, None].astype(np.float32), []
        for space in (0, 2):
            means = self._sums[space] / counts
            within = np.where(counts[:, 0] > 1, self._compute_within_similarity(space), 0.97).astype(np.float32)
            gaps.append(np.maximum.outer(within, within) - means @ means.T)  # one outlier lowers only its own class's
        gap = np.maximum(*gaps)
        return [
            (first, second, gap[first, second]) for first, second in np.argwhere(np.triu(gap < max_gap, 1)).tolist()
        ]

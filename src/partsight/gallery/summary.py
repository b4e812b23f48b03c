"""What classification needs of each example's features, so that a large catalog opens without reading them all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from partsight.classification.support_set import compute_scatter_matrix
from partsight.embedding.embedder import EMBEDDING_SIZE
from partsight.gallery.features import ExampleFeatures
from partsight.geometry.plane import Plane
from partsight.geometry.pose import compute_log_size

_ROW = np.dtype(
    [
        ("means", np.float32, (2, EMBEDDING_SIZE)),  # of its views without, and with, the color-jittered ones
        ("views", np.int32, 2),
        ("size", np.float32, 2),
        ("length", float),
        ("mm", float, 2),  # this and the next are NaN where it was not taught in a workspace
        ("mm_length", float),
        ("rendered", bool),
    ]
)


class GallerySummary(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    scatter_matrices: np.ndarray  # without, and with, the color-jittered views

    @staticmethod
    def from_examples(
        keys: list[bytes], previous: GallerySummary | None, load: Callable[[int], tuple[ExampleFeatures, Plane | None]]
    ) -> GallerySummary:
        """Extends `previous` if `keys` start with its keys; an example cannot be removed from a scatter matrix."""
        if previous is None or previous.keys.tolist() != keys[: len(previous.keys)]:
            previous = GallerySummary(np.empty(0), np.empty(0, _ROW), np.zeros((2, EMBEDDING_SIZE, EMBEDDING_SIZE)))
        if (reused_count := len(previous.keys)) == len(keys):
            return previous
        rows, scatters = (
            np.concatenate([previous.rows, np.empty(len(keys) - reused_count, _ROW)]),
            previous.scatter_matrices.copy(),
        )
        for row in range(reused_count, len(keys)):
            features, plane = load(row)
            view_sets = features.embeddings, np.concatenate([features.embeddings, features.jittered_embeddings])
            outline_mm = plane.to_mm(features.refined_outline) if plane and len(features.refined_outline) else None
            size_and_length_mm = (
                (np.nan, np.nan)
                if outline_mm is None
                else (compute_log_size(outline_mm), np.ptp(outline_mm, axis=0).max())
            )
            means, view_counts = [embeddings.mean(axis=0) for embeddings in view_sets], list(map(len, view_sets))
            rows[row] = (
                means,
                view_counts,
                features.log_size,
                features.relative_length,
                *size_and_length_mm,
                bool(plane and plane.is_rendered),
            )
            for scatter, embeddings in zip(scatters, view_sets, strict=True):
                scatter += compute_scatter_matrix(embeddings)
        return GallerySummary(np.array(keys), rows, scatters)

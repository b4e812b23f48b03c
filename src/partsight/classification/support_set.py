"""A catalog's examples as the classifier takes them: a row for each, so that a thousand classes need no loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


class ClassIndex:
    """Indexes rows that are sorted by class. Each class has at least one row."""

    def __init__(self, counts: Sequence[int] | np.ndarray) -> None:
        self.counts = np.asarray(counts)
        self.starts = np.cumsum(self.counts) - self.counts
        self.row_classes = np.repeat(np.arange(len(self.counts)), self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def get_slices(self) -> list[slice]:
        return list(map(slice, self.starts.tolist(), (self.starts + self.counts).tolist(), strict=True))

    def select_rows(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of some `classes`, and where each class starts among them."""
        counts = self.counts[classes]
        starts = counts.cumsum() - counts
        return np.arange(starts[-1] + counts[-1]) + (self.starts[classes] - starts).repeat(counts), starts

    def compute_sums(self, values: np.ndarray) -> np.ndarray:
        """For each class, of `values` with one entry for each row."""
        return np.add.reduceat(values, self.starts)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """As `compute_medians`."""
        is_known = ~np.isnan(values)
        counts = self.compute_sums(is_known.astype(int))
        return np.where(counts, self.compute_sums(np.where(is_known, values, 0)) / counts.clip(1), np.nan)

    def compute_medians(self, values: np.ndarray) -> np.ndarray:
        """For each class, of (rows,) `values` without their NaNs. A class with nothing else gives NaN."""
        ordered = values[np.lexsort((values, self.row_classes))]
        counts = self.compute_sums((~np.isnan(values)).astype(int))
        return np.asarray((ordered[self.starts + (counts - 1).clip(0) // 2] + ordered[self.starts + counts // 2]) / 2)


def compute_scatter_matrix(embeddings: np.ndarray) -> np.ndarray:
    """The sum of the outer products of the rows' deviations from their mean."""
    residuals = embeddings - embeddings.mean(axis=0)
    return np.asarray(residuals.T @ residuals)


@dataclass
class SupportSet:
    """Arrays have one row for each example, in the order of `class_index`."""

    class_names: list[str]
    class_index: ClassIndex
    example_ids: np.ndarray
    viewpoints: np.ndarray  # the same index for examples that were evidently photographed from one distance
    mean_embeddings: np.ndarray  # over each example's augmented views
    view_counts: np.ndarray
    scatter: np.ndarray  # the sum of all examples' `compute_scatter_matrix`
    log_sizes: np.ndarray  # (examples, 2): long and short sigma over the image's diagonal
    log_sizes_mm: np.ndarray  # in millimeters, or NaN where it was not taught in a workspace
    logit_bias: np.ndarray  # that tuning added for its class
    is_rendered: np.ndarray  # from a mesh: its length in pixels says nothing, and the real part will look different

    @classmethod
    def from_examples(cls, examples: Mapping[str, Sequence[tuple[np.ndarray, np.ndarray]]]) -> Self:
        """From each class's examples, as the embeddings of their views and their log size, all in viewpoint 0."""
        embeddings, log_sizes = zip(*(example for own in examples.values() for example in own), strict=True)
        count = len(embeddings)
        return cls(
            list(examples),
            ClassIndex([len(own) for own in examples.values()]),
            example_ids=np.arange(count),
            viewpoints=np.zeros(count, int),
            mean_embeddings=np.array([views.mean(axis=0) for views in embeddings]),
            view_counts=np.array([len(views) for views in embeddings]),
            scatter=compute_scatter_matrix(np.concatenate([views - views.mean(axis=0) for views in embeddings])),
            log_sizes=np.array(log_sizes),
            log_sizes_mm=np.full((count, 2), np.nan),
            logit_bias=np.zeros(count),
            is_rendered=np.zeros(count, bool),
        )

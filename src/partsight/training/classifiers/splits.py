"""Seeded stratified splits that keep duplicates of an image in one subset."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold


class Split(NamedTuple):
    """Sample indices."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def _shuffle_groups_by_class(labels: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield each class's group ids. A group with several labels belongs to the class of its first sample."""
    rng = np.random.default_rng(seed)
    group_ids, first_indices = np.unique(groups, return_index=True)
    for label in np.unique(labels):
        yield rng.permutation(group_ids[labels[first_indices] == label])


def split_stratified(labels: np.ndarray, groups: np.ndarray, percentages: Sequence[float], seed: int) -> Split:
    """`percentages` are for training, validation and test. A class of three images has one in each subset.

    scikit-learn's splitters do not guarantee that.
    """
    group_sizes, subset_by_group = np.bincount(groups), np.zeros(groups.max() + 1, int)
    for remaining in _shuffle_groups_by_class(labels, groups, seed):
        total = group_sizes[remaining].sum()
        for subset in (2, 1):
            if percentages[subset] and len(remaining) > 1:
                midpoints = np.cumsum(group_sizes[remaining]) - group_sizes[remaining] / 2
                target_size = total * percentages[subset] / sum(percentages)
                count = int(np.clip(midpoints.searchsorted(target_size), 1, len(remaining) - 1))
                subset_by_group[remaining[:count]], remaining = subset, remaining[count:]
    return Split(*(np.flatnonzero(subset_by_group[groups] == subset) for subset in range(3)))


def generate_folds(labels: np.ndarray, groups: np.ndarray, split: Split, fold_count: int, seed: int) -> list[Split]:
    """Partition the samples outside `split.test` for cross-validation. Too few samples give fewer folds."""
    indices = np.union1d(split.train, split.validation)
    largest_class_size = int(np.bincount(labels[indices], minlength=1).max())
    if min(largest_class_size, len(np.unique(groups[indices]))) < fold_count:
        return []
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a class may have fewer samples than there are folds
        folds = list(splitter.split(indices, labels[indices], groups[indices]))
    return [
        Split(indices[train], indices[validation], split.test)
        for train, validation in folds
        if len(train) and len(validation)
    ]

"""Samples few-shot episodes from rigs: a catalog, and taught and untaught parts to decide on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partsight.classification.appearance import AppearanceModel
from partsight.classification.background import compute_domain_shift
from partsight.classification.gallery_classifier import TOP_K
from partsight.classification.support_set import SupportSet
from partsight.gallery.gallery import MAX_UNJITTERED_SHIFT
from partsight.training.decision.rigs import GROUP_COUNT, GROUP_SIZE, SAME_SCENE_VIEWS, Rig

UNKNOWN_TARGET = TOP_K
_TAUGHT_PROBABILITY, _OTHER_SCENE_PROBABILITY = 0.7, 0.3
_EXAMPLE_COUNTS = (1, 2, 3, 5, 5, 5, 5, 5)


class Episode(NamedTuple):
    features: np.ndarray  # (queries, TOP_K, features), padded with NaN in a catalog of fewer classes
    targets: np.ndarray  # the column of the right class, or UNKNOWN_TARGET


def _sample_classes(rng: np.random.Generator) -> list[list[int]]:
    """The parts of each class: one, or a whole group under one name."""
    broad_probability, classes = rng.choice([0, 0.3, 0.9]), []
    for group in np.arange(GROUP_COUNT * GROUP_SIZE).reshape(GROUP_COUNT, GROUP_SIZE).tolist():
        kept_count = rng.choice([1, 2, 3])
        classes += [group] if rng.random() < broad_probability else [[part] for part in group[:kept_count]]
    return classes


def sample_episode(rng: np.random.Generator, rigs: Sequence[Rig]) -> Episode:
    """The queries are of one rig. Some catalogs also hold the classes of other rigs."""
    rig, *other_rigs = (rigs[index] for index in rng.choice(len(rigs), rng.choice([1, 1, 1, 2, 5]), replace=False))
    views = rng.permutation(SAME_SCENE_VIEWS)
    example_count = rng.choice(_EXAMPLE_COUNTS)
    example_views, query_views, domain_shift = views[:example_count], views[-2:], 0.0
    if rng.random() < _OTHER_SCENE_PROBABILITY:
        query_views = np.arange(SAME_SCENE_VIEWS, rig.embeddings.shape[1])
        domain_shift = compute_domain_shift(rig.colors[:1], rig.colors[1])
    augmentations = slice(None if domain_shift > MAX_UNJITTERED_SHIFT else -1)

    classes = _sample_classes(rng)
    taught = [parts for parts in classes if rng.random() < _TAUGHT_PROBABILITY] or classes[:1]
    sources = [(rig, parts) for parts in taught] + [
        (other, parts) for other in other_rigs for parts in _sample_classes(rng)
    ]
    examples = {}
    for index, (source, parts) in enumerate(sources):
        own = rng.choice(parts, example_count), example_views
        examples[str(index)] = list(zip(source.embeddings[own][:, augmentations], source.log_sizes[own], strict=True))
    model = AppearanceModel(SupportSet.from_examples(examples))

    queries = [
        (part, view, parts) for parts in classes for part in parts for view in query_views[: 1 + (len(parts) == 1)]
    ]
    query_indexes = [part for part, _, _ in queries], [view for _, view, _ in queries]
    nearest, features = model.compute_features(
        rig.embeddings[query_indexes][:, 0], rig.log_sizes[query_indexes], domain_shift, TOP_K
    )
    is_right = nearest == np.array([[taught.index(parts) if parts in taught else -1] for _, _, parts in queries])
    padding = (0, 0), (0, TOP_K - nearest.shape[1]), (0, 0)
    targets = np.where(is_right.any(axis=1), is_right.argmax(axis=1), UNKNOWN_TARGET)
    return Episode(np.pad(features, padding, constant_values=np.nan), targets)

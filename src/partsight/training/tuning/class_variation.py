"""Distinguishes broad classes, such as "screwdriver", from narrow ones of a single product, such as "M3x12".

Five examples cover little of a broad class, so rendered parts of the same kind are added to it. For a narrow class,
those are the hard negatives.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from partsight.embedding.embedder import Embedder, extract_learned_embedding, normalize_vectors
from partsight.training.tuning.crop_augmentation import extract_cutout_crop
from partsight.training.tuning.cutouts import Cutout

_MIN_EXAMPLES, _MAX_EXAMPLES = 3, 30
_MIN_NARROW_SIMILARITY = 0.56  # the mean cosine similarity of two examples
_MIN_KIND_SIMILARITY = 0.38
_MIN_VIVID_CHROMA, _MIN_HUE_AGREEMENT = 14, 0.98
_GENERIC_KINDS = ("blob", "assembly", "wrapped")


class ClassVariation(NamedTuple):
    broad_classes: set[str]
    synthetic_kinds: dict[str, str | None]
    """The rendered kinds that match a broad class, each with the class's name, or None if several classes match."""


def _have_common_hue(cutouts: Sequence[Cutout]) -> bool:
    """If so, the color may define the class, as in "red LED"."""
    chromas = []
    for cutout in cutouts:
        chroma = cv2.cvtColor(cutout.pixels, cv2.COLOR_RGB2Lab)[cutout.shape.mask > 0][:, 1:] - 128.0
        magnitudes = np.hypot(*chroma.T)
        chromas.append(chroma[magnitudes >= np.quantile(magnitudes, 0.85)].mean(axis=0))
    is_vivid = np.median(np.linalg.norm(chromas, axis=1)) > _MIN_VIVID_CHROMA
    return bool(is_vivid and np.linalg.norm(normalize_vectors(np.array(chromas)).mean(axis=0)) > _MIN_HUE_AGREEMENT)


def _embed_cutouts(cutouts: Sequence[Cutout], embedder: Embedder) -> np.ndarray:
    crops = np.stack([extract_cutout_crop(cutout) for cutout in cutouts[:_MAX_EXAMPLES]])
    return extract_learned_embedding(embedder.embed_crops(crops))


def _are_dissimilar(cutouts: Sequence[Cutout], embeddings: np.ndarray) -> bool:
    return (
        len(cutouts) >= _MIN_EXAMPLES
        and (embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)].mean() < _MIN_NARROW_SIMILARITY
        and not _have_common_hue(cutouts[:_MAX_EXAMPLES])
    )


def estimate_class_variation(
    cutouts_by_class: Mapping[str, Sequence[Cutout]],
    renders_by_kind: Mapping[str, Sequence[Cutout]],
    embedder: Embedder,
) -> ClassVariation:
    """A broad class has dissimilar examples of one rendered kind. Poses and masks make those of any class differ."""
    kinds = list(renders_by_kind)
    kind_prototypes = normalize_vectors(
        np.array([_embed_cutouts(members, embedder).mean(axis=0) for members in renders_by_kind.values()])
    )
    matches, broad_classes = {}, set()
    for name, members in cutouts_by_class.items():
        embeddings = _embed_cutouts(members, embedder)
        similarities = embeddings.mean(axis=0) @ kind_prototypes.T
        if similarities.max() > _MIN_KIND_SIMILARITY and (kind := kinds[similarities.argmax()]) not in _GENERIC_KINDS:
            matches[name] = kind
            if _are_dissimilar(members, embeddings):
                broad_classes.add(name)
    match_counts = Counter(matches.values())
    return ClassVariation(
        broad_classes, {matches[name]: name if match_counts[matches[name]] == 1 else None for name in broad_classes}
    )

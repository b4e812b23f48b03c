"""Samples the crops and targets on which the embedder is tuned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partsight.embedding.embedder import Embedder, extract_learned_embedding
from partsight.synthesis import kinds
from partsight.training.tuning.class_variation import estimate_class_variation
from partsight.training.tuning.crop_augmentation import CropAugmenter, render_sprite_crop
from partsight.training.tuning.cutouts import Cutout
from partsight.training.tuning.dataset import TuningDataset

UNKNOWN_TARGET, IGNORE_TARGET = 0, -100

# The largest number of crops of each type in a batch.
_LABELED_COUNT, _DISTRACTOR_COUNT, _MERGED_COUNT, _RECOLORED_COUNT, _UNLABELED_COUNT = 40, 10, 6, 8, 10
_SYNTHETIC_FRACTION, _MARKED_FRACTION = 0.3, 0.3
_RENDERS_PER_KIND, _SYNTHETIC_MEMBER_COUNT = 20, 120
_REFERENCES_PER_CLASS, _REFERENCE_VIEW_COUNT = 20, 8


class Batch(NamedTuple):
    crops: np.ndarray
    targets: np.ndarray  # 1 + the class index, UNKNOWN_TARGET or IGNORE_TARGET
    pretrained_embeddings: np.ndarray  # the shipped network's, without the color histogram


class BatchSampler:
    def __init__(self, dataset: TuningDataset, pretrained_embedder: Embedder) -> None:
        self._rng, self._pretrained_embedder = np.random.default_rng(0), pretrained_embedder
        self._cutouts_by_class, self.cutout_count = dataset.group_by_class(), len(dataset.cutouts)
        self._negatives = dataset.negatives
        self._unlabeled = [cutout for cutout in dataset.cutouts if cutout.name is None]
        self._references = {name: members[:_REFERENCES_PER_CLASS] for name, members in self._cutouts_by_class.items()}
        self._all_references = [cutout for members in self._references.values() for cutout in members]
        self._augmenter = CropAugmenter(self._all_references, 0)
        by_kind = {kind: self._render_cutouts(kind, _RENDERS_PER_KIND) for kind in kinds.KINDS}
        self._broad_classes, synthetic_kinds = estimate_class_variation(self._references, by_kind, pretrained_embedder)
        self.broad_class_fraction = len(self._broad_classes) / len(self._references)
        self._narrow_references = [cutout for cutout in self._all_references if cutout.name not in self._broad_classes]
        self._distractors = [
            cutout for kind, members in by_kind.items() if kind not in synthetic_kinds for cutout in members
        ]
        self._synthetic_members = {
            name: self._render_cutouts(kind, _SYNTHETIC_MEMBER_COUNT) for kind, name in synthetic_kinds.items() if name
        }

    def _choose_cutout(self, cutouts: Sequence[Cutout]) -> Cutout:
        return cutouts[int(self._rng.integers(len(cutouts)))]

    def _render_cutouts(self, kind: str, count: int) -> list[Cutout]:
        seeds = self._rng.integers(2**31, size=count).tolist()
        return [
            render_sprite_crop(
                self._rng, kinds.build_sprite(kind, seed), self._choose_cutout(self._all_references).pixels[0, 0]
            )
            for seed in seeds
        ]

    def compute_class_prototypes(self) -> np.ndarray:
        prototypes = []
        for members in self._references.values():
            views = [self._augmenter.generate_crop(one) for one in members * _REFERENCE_VIEW_COUNT]
            prototypes.append(self._embed_with_pretrained(np.stack(views)).mean(axis=0))
        return np.array(prototypes)

    def _embed_with_pretrained(self, crops: np.ndarray) -> np.ndarray:
        return extract_learned_embedding(self._pretrained_embedder.embed_crops(crops))

    def _sample_class_crop(self, name: str) -> np.ndarray:
        group = self._cutouts_by_class[name]
        if name in self._synthetic_members and self._rng.random() < _SYNTHETIC_FRACTION:
            group = self._synthetic_members[name]
        return self._augmenter.generate_crop(
            self._choose_cutout(group), strong_augmentation=name in self._broad_classes
        )

    def _sample_distractor(self) -> Cutout:
        """A rendered part, or something that the user marked as no part."""
        is_marked = self._negatives and self._rng.random() < _MARKED_FRACTION
        return self._choose_cutout(self._negatives if is_marked else self._distractors)

    def sample_batch(self) -> Batch:
        rng, augmenter, names, unlabeled = self._rng, self._augmenter, list(self._cutouts_by_class), self._unlabeled
        samples = [
            (self._sample_class_crop(names[index]), index + 1)
            for index in rng.integers(len(names), size=_LABELED_COUNT).tolist()
        ]
        negative_crops = [
            *(augmenter.generate_crop(self._sample_distractor()) for _ in range(_DISTRACTOR_COUNT)),
            *(augmenter.generate_merged_crop(self._choose_cutout(self._all_references)) for _ in range(_MERGED_COUNT)),
            *(
                augmenter.generate_recolored_crop(self._choose_cutout(self._narrow_references))
                for _ in range(_RECOLORED_COUNT if self._narrow_references else 0)
            ),
        ]
        samples += [(crop, UNKNOWN_TARGET) for crop in negative_crops if crop is not None]
        # Pseudo-labels for these would reinforce the names that the shipped network wrongly gives to untaught parts.
        for index in rng.permutation(len(unlabeled))[: min(_UNLABELED_COUNT, len(unlabeled) // 3)]:
            samples.append((augmenter.generate_crop(unlabeled[index]), IGNORE_TARGET))
        # The batch size is constant, because PyTorch keeps a plan and buffers for each size.
        batch_size = _LABELED_COUNT + _DISTRACTOR_COUNT + _MERGED_COUNT + _RECOLORED_COUNT + _UNLABELED_COUNT
        samples += [
            (self._sample_class_crop(names[i]), i + 1)
            for i in rng.integers(len(names), size=batch_size - len(samples)).tolist()
        ]
        crops, targets = map(np.stack, zip(*samples, strict=True))
        return Batch(crops, targets, self._embed_with_pretrained(crops))

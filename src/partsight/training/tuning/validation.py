"""Scores networks on examples that were held out from both tuning and the gallery."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from partsight.catalog import Catalog, Example
from partsight.classification.background import describe_background
from partsight.gallery.feature_cache import FeatureCache, load_stored_image
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.inference.classification import classify_embeddings
from partsight.inference.pipeline import Pipeline
from partsight.io.labels import Label
from partsight.results import Box
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.training.tuning.calibration import Outcomes, compute_naming_offset
from partsight.training.tuning.copy_paste import jitter_lighting
from partsight.training.tuning.cutouts import Cutout

SCENE_COUNT = 30
_PASTED_COUNT = 8
_MIN_LABEL_IOU, _MATCH_IOU = 0.3, 0.5
_FOLD_COUNT = 3
_MAX_DIAGONAL_PX = 2500


def _render_scene(
    catalog: Catalog, example: Example, cutouts: Mapping[int, Cutout], seed: int
) -> tuple[np.ndarray, list[Label]]:
    """Returns the example's own image with color jitter. For an odd `seed`, a pile of `cutouts` is pasted on it."""
    rng, image = np.random.default_rng(seed), load_stored_image(catalog, example.image_digest)
    finest_scale_factor = min(cutout.relative_pixel_size for cutout in cutouts.values()) * image.diagonal
    scale_factor = max(finest_scale_factor, image.diagonal / _MAX_DIAGONAL_PX, 1)
    pixels = image.resample_image(scale_factor)
    label_map = np.zeros(pixels.shape[:2], np.int16)
    cutouts[example.id].paint_label(label_map, scale_factor, 1)
    compositor = Compositor(pixels, Light(rng), label_map)
    names = [example.name][: label_map.max()]
    size = pixels.shape[1::-1]
    pile_center = rng.uniform(0.3, 0.7, 2) * size
    for other in rng.choice(np.array(list(cutouts.values()), object), _PASTED_COUNT * (seed % 2)):
        length = other.sprite.length * other.relative_pixel_size * image.diagonal / scale_factor
        center = (pile_center + rng.normal(0, length, 2)).clip(length / 2, np.subtract(size, length / 2))
        if compositor.place_sprite(other.sprite, tuple(center), length, rng.uniform(0, 360), max_overlap=0.1):
            names.append(other.name)
    boxes = (cv2.boundingRect((compositor.labels == label).view(np.uint8)) for label in range(1, len(names) + 1))
    labels = [Label(name, (x, y, width, height)) for name, (x, y, width, height) in zip(names, boxes, strict=True)]
    return jitter_lighting(rng, cv2.convertScaleAbs(compositor.pixels)), labels


def _create_gallery(cache: FeatureCache, excluded_ids: Container[int], excluded_names: Container[str] = ()) -> Gallery:
    examples = [one for one in cache.examples if one.id not in excluded_ids and one.name not in excluded_names]
    return Gallery(replace(cache, examples=examples))


class _Validator:
    """Collects the outcomes of one pair of networks."""

    def __init__(self, cache: FeatureCache, excluded_ids: Container[int], fold_count: int) -> None:
        self._pipeline = Pipeline.from_gallery(_create_gallery(cache, excluded_ids))
        names = sorted({example.name for example in cache.examples})
        self._folds = [
            (fold, _create_gallery(cache, excluded_ids, fold))
            for fold in (set(names[start::fold_count]) for start in range(fold_count))
            if 0 < len(fold) < len(names)
        ]
        self.outcomes = Outcomes()

    def add_scene(self, image: ImagePyramid, labels: Sequence[Label]) -> None:
        result, outcomes = self._pipeline.process_image(image), self.outcomes
        boxes: list[Box] = [part.box for part in result.scene.parts]
        ious = compute_box_iou(boxes, [label.box for label in labels if label.box])
        matches = dict(zip(ious.argmax(axis=0).tolist(), range(len(labels)), strict=True)) if boxes else {}
        true_names = {row: labels[column].name for row, column in matches.items() if ious[row, column] >= _MATCH_IOU}
        outcomes.label_count += len(labels)
        # The image also holds unlabeled parts, whose detections are no errors.
        for row in np.flatnonzero(ious.max(axis=1, initial=0) > _MIN_LABEL_IOU).tolist():
            outcomes.add_taught_part(result.detections[row].prediction, true_names.get(row))
        background = describe_background(image, boxes)
        for withheld_names, gallery in self._folds:
            if rows := [row for row, name in true_names.items() if name in withheld_names]:
                detections = classify_embeddings(gallery, image, background, result.detections)
                outcomes.untaught_offsets += [compute_naming_offset(detections[row].prediction) for row in rows]


def evaluate_networks(
    catalog: Catalog,
    caches: Sequence[FeatureCache],
    cutouts: Mapping[int, Cutout],
    *,
    is_held_out: bool,
    withhold_classes: bool,
) -> list[Outcomes]:
    """Returns the outcomes for the networks of each of `caches`, on the same scenes.

    `cutouts` are the examples to detect, by id. With `is_held_out`, they are removed from the galleries. With
    `withhold_classes`, each is also classified with its class withheld, as an untaught part.
    """
    fold_count = _FOLD_COUNT if withhold_classes else 0
    validators = [_Validator(cache, cutouts.keys() if is_held_out else set(), fold_count) for cache in caches]
    examples = [example for example in caches[0].examples if example.id in cutouts]
    for seed in range(SCENE_COUNT):
        pixels, labels = _render_scene(catalog, examples[seed // 2 % len(examples)], cutouts, seed)
        for validator in validators:
            validator.add_scene(ImagePyramid(pixels), labels)
    return [validator.outcomes for validator in validators]

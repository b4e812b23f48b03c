"""Builds a `TuningDataset` from a catalog's images and those of a labeled set."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from partsight.catalog import Catalog, Example, StoredImage
from partsight.enrollment.enrollment import ImageCalibrator
from partsight.errors import PartsightError
from partsight.gallery.feature_cache import FeatureCache, load_stored_image
from partsight.gallery.features import FeatureExtractor
from partsight.io.images import get_source_name
from partsight.io.labels import LabeledImage
from partsight.training.tuning.collector import CutoutCollector
from partsight.training.tuning.dataset import TuningDataset, select_held_out_examples
from partsight.training.tuning.time_budget import TimeBudget
from partsight.training.tuning.validation import SCENE_COUNT

_TIME_FRACTION = 0.25
_MAX_BACKGROUND_IMAGES = 10


def _order_images_by_rarity(examples: Sequence[Example]) -> list[str]:
    """Returns image digests in an order that gives each class its first examples early, in case the time runs out."""
    counts: Counter[str] = Counter()
    ranks = []
    for example in examples:
        counts[example.name] += 1
        ranks.append((counts[example.name], example.image_digest))
    return list(dict.fromkeys(digest for _, digest in sorted(ranks)))


def collect_tuning_dataset(
    catalog: Catalog,
    cache: FeatureCache,
    scales: list[float],
    labeled_images: Sequence[LabeledImage],
    calibrate_image: ImageCalibrator,
    budget: TimeBudget,
) -> TuningDataset:
    collector = CutoutCollector(FeatureExtractor.from_pretrained().segmentation_network, scales)
    labeled_digests = set()
    held_out = select_held_out_examples(cache.examples)
    held_out = random.Random(0).sample(held_out, min(len(held_out), SCENE_COUNT))
    for example in held_out:
        collector.add_held_out_example(load_stored_image(catalog, example.image_digest), example)

    def can_continue(time_fraction: float) -> bool:
        budget.report_progress("cutting out the parts")
        has_labeled_cutout = any(cutout.name for cutout in collector.dataset.cutouts)
        return not (
            has_labeled_cutout and (collector.is_full or budget.elapsed_seconds > time_fraction * budget.total_seconds)
        )

    for image in random.Random(0).sample(labeled_images, len(labeled_images)):
        if not can_continue(_TIME_FRACTION * 0.8):
            break
        pixels, labels = image.load_image_and_labels()
        digest = StoredImage.compute_digest(pixels)
        if held_out:  # otherwise validation needs the examples in it
            labeled_digests.add(digest)
        collector.add_labeled_image(
            calibrate_image(pixels, get_source_name(image.source)),
            labels,
            [*image.ignored_boxes, *(example.box for example in held_out if example.image_digest == digest)],
        )
    training_examples = [
        example for example in cache.examples if example not in held_out and example.image_digest not in labeled_digests
    ]
    negative_boxes = defaultdict(list)
    for negative in cache.negative_examples:
        negative_boxes[negative.image_digest].append(negative.box)
    negative_digests = sorted(negative_boxes.keys() - labeled_digests)
    for digest in dict.fromkeys(_order_images_by_rarity(training_examples) + negative_digests):
        if not can_continue(_TIME_FRACTION):
            break
        collector.add_partially_labeled_image(
            load_stored_image(catalog, digest, cache.get_plane(digest)),
            [example for example in cache.examples if example.image_digest == digest],
            negative_boxes[digest],
            catalog.list_correction_steps(digest),
        )
    for digest in cache.background_digests[:_MAX_BACKGROUND_IMAGES]:
        collector.add_background_image(load_stored_image(catalog, digest))
    if not collector.dataset.group_by_class():
        raise PartsightError(f"{catalog.path}: no example has an outline to tune on; teach clearer photos")
    return collector.dataset

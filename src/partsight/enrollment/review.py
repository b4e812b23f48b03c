"""Checks what was taught, and shows it to the user."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from partsight.catalog import Catalog, Example
from partsight.classification.gallery_classifier import GalleryClassifier
from partsight.gallery.feature_cache import FeatureCache, load_stored_image
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.results import Scene
from partsight.utils.subsampling import subsample_evenly
from partsight.visualization.contact_sheet import MAX_TILES, Tile, create_thumbnail, draw_tile_sheet

_CHECKS_PER_CLASS = 3
_MIN_IOU = 0.2


def collect_example_warnings(examples: Sequence[Example], catalog: Catalog, classifier: GalleryClassifier) -> list[str]:
    """Returns a message for each of `examples` that is an outlier, and for each pair of classes that look the same."""
    notes, outliers = [], classifier.find_outliers([example.id for example in examples])
    for example in examples:
        if example.id in outliers:
            other = outliers[example.id]
            likelier = f" and more like {other!r}" if other not in (None, example.name) else ""
            notes.append(
                f"{catalog.get_image(example.image_digest).name}: example {example.id} is unlike the others of "
                f"{example.name!r}{likelier}; if it is wrong, run: partsight parts forget --example {example.id}"
            )
    names, lookalikes = {example.name for example in examples}, classifier.indistinguishable_classes
    pairs = {tuple(sorted((name, other))) for name in names for other in lookalikes.get(name, ())}
    return notes + [
        f"{first!r} and {second!r} cannot be told apart, so they are listed as candidates and not named; if they "
        "differ in size, teach both on one patterned surface without moving the camera, or in a workspace; "
        "otherwise teach photos that show the difference, or merge them"
        for first, second in sorted(pairs)
    ]


def _describe_failure(example: Example, scene: Scene) -> str | None:
    """None if `scene` has the example's name, at least as a candidate, on its box."""
    ious = compute_box_iou([example.box], [part.box for part in scene.parts])[0]
    parts = [scene.parts[index] for index in np.argsort(-ious).tolist() if ious[index] > _MIN_IOU]
    if any(example.name in (part.name, *part.candidates) for part in parts):
        return None
    if not parts:
        return "is not found; photograph it alone, on a plain surface of another color"
    if parts[0].name:
        return f"is taken for {parts[0].name!r}; photograph the side on which the two differ"
    return "stays unknown; add sharp photos of it in that pose and light"


def check_recognition(
    examples: Sequence[Example], cache: FeatureCache, process_image: Callable[[ImagePyramid], Scene]
) -> list[str]:
    """Runs the finished catalog on some images of each class, and says which classes fail there and what to do."""
    by_class: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        by_class[example.name].append(example)

    @functools.cache
    def get_scene(digest: str) -> Scene:
        return process_image(load_stored_image(cache.catalog, digest, cache.get_plane(digest)))

    notes = []
    for name, own in by_class.items():
        failures, checked = [], own[subsample_evenly(own, _CHECKS_PER_CLASS)]
        for index, example in enumerate(checked):
            if failure := _describe_failure(example, get_scene(example.image_digest)):
                failures.append(f"in {cache.catalog.get_image(example.image_digest).name} it {failure}")
            if 2 * (index + 1 - len(failures)) > len(checked):
                break
        else:
            notes.append(
                f"{name!r} would not be recognized in {len(failures)} of {len(checked)} checked photos: {failures[0]}"
            )
    return notes


def draw_contact_sheet(
    examples: Sequence[Example], catalog: Catalog, cache: FeatureCache, classifier: GalleryClassifier | None
) -> Image.Image:
    """Draws some examples of each class, and all outliers, with their outlines."""
    groups: dict[str, list[Tile]] = defaultdict(list)
    digest = image_name = image = None
    for example in examples:
        is_outlier = classifier is not None and example.id in classifier.outliers
        if len(groups[example.name]) < MAX_TILES or is_outlier:
            if image is None or digest != example.image_digest:
                digest = example.image_digest
                image, image_name = load_stored_image(catalog, digest), catalog.get_image(digest).name
            thumbnail = create_thumbnail(image, example.box, cache.get_example_features(example).outline)
            groups[example.name].append(
                Tile(thumbnail, [f"example {example.id}{': odd' * is_outlier}", str(image_name)], is_outlier)
            )
    return draw_tile_sheet(dict(sorted(groups.items())))

"""Teaching by annotation: the user says what some boxes in one image are, which overrules earlier annotations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from partsight.catalog import Catalog, Example, NegativeExample, StoredImage
from partsight.catalog.cache_keys import build_example_key
from partsight.embedding.embedder import compute_cosine_similarity
from partsight.gallery.feature_cache import FeatureCache
from partsight.gallery.features import ExampleFeatures, normalize_boxes
from partsight.gallery.serialization import (
    Arrays,
    deserialize_image_features,
    serialize_example_features,
    serialize_image_features,
)
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.io.labels import Label, LabeledImage
from partsight.results import Box
from partsight.utils.names import validate_name

_MIN_REPLACED_IOU = 0.5
_MIN_SAME_PART_IOU, _MIN_SAME_PART_SIMILARITY = 0.8, 0.9


def _is_same_part(
    cache: FeatureCache, example: Example, image: ImagePyramid, box: Box, features: ExampleFeatures
) -> bool:
    """As in another frame of one view. A look-alike that lies elsewhere may well be what its name says."""
    relative_box = np.divide(example.box, np.tile(cache.get_image_features(example.image_digest).image_size, 2))
    similarity = compute_cosine_similarity(
        cache.get_example_features(example).embeddings.mean(axis=0), features.embeddings.mean(axis=0)
    )
    return bool(
        compute_box_iou(relative_box, normalize_boxes(image, [box]))[0, 0] > _MIN_SAME_PART_IOU
        and similarity > _MIN_SAME_PART_SIMILARITY
    )


@dataclass(frozen=True)
class Annotation:
    """The rows and cached features of one annotation, computed before the catalog is locked for writing."""

    digest: str
    replaced_boxes: list[Box]
    """Earlier annotations of the image that overlap these are removed."""
    stored_images: Sequence[StoredImage] = ()
    examples: Sequence[Example] = ()
    negative_examples: Sequence[NegativeExample] = ()
    contradicted_examples: Sequence[Example] = ()
    planes: Mapping[str, str] = field(default_factory=dict)
    model_key: str = ""
    cache_entries: Mapping[str, Arrays] = field(default_factory=dict)

    def write_to(self, catalog: Catalog) -> int:
        """Returns the edit id."""
        summary = f"teach {self.examples[0].name}" if self.examples else "mark as no part"
        with catalog.begin_edit(summary) as edit_id:
            existing: list[Example | NegativeExample] = [*catalog.list_examples(), *catalog.list_negative_examples()]
            overlapped = [
                one
                for one in existing
                if one.image_digest == self.digest
                and compute_box_iou([one.box], self.replaced_boxes).max(initial=0) > _MIN_REPLACED_IOU
            ]
            catalog.add_examples(
                summary,
                self.stored_images,
                self.examples,
                negative_examples=self.negative_examples,
                planes=self.planes,
                replaced_examples=[*overlapped, *self.contradicted_examples],
            )
            if self.cache_entries:
                catalog.write_cache_entries(self.model_key, self.cache_entries)
            return edit_id


def prepare_annotation(
    cache: FeatureCache,
    image: ImagePyramid,
    boxes: Sequence[Box],
    name: str | None,
    *,
    image_name: str,
    previous_names: Collection[str | None] = (),
    replaced_boxes: Sequence[Box] = (),
) -> Annotation:
    """Runs the networks on `boxes`, which become examples of `name`, or negative examples without one.

    Args:
        cache: The features of the catalog's current revision.
        image: At full resolution.
        boxes: May be empty, to remove annotations only.
        name: The class.
        image_name: The file name to store.
        previous_names: The boxes' wrong names. Their examples with the same position and appearance are removed.
        replaced_boxes: Further boxes whose earlier annotations in this image are removed.
    """
    if not boxes:
        return Annotation(StoredImage.compute_digest(image.pixels), list(replaced_boxes))
    extractor = cache.feature_extractor
    name = None if name is None else validate_name(name)
    _, labels = LabeledImage(
        image.pixels, [Label(name or "no part", box) for box in dict.fromkeys(boxes)]
    ).load_image_and_labels()
    boxes, stored = [label.box for label in labels if label.box], StoredImage.from_pixels(image.pixels, image_name)
    digest = stored.digest
    examples = [Example(0, name, digest, box) for box in boxes] if name else []
    negatives = [] if name else [NegativeExample(digest, box) for box in boxes]
    annotations: list[Example | NegativeExample] = [*examples, *negatives]
    features_by_annotation = {one: extractor.extract_example_features(image, one.box) for one in annotations}
    arrays = {
        build_example_key(one): serialize_example_features(features) for one, features in features_by_annotation.items()
    }
    wrong_names = set(previous_names) - {name}
    contradicted = [
        example
        for example in cache.examples
        if example.name in wrong_names
        and any(
            _is_same_part(cache, example, image, one.box, features) for one, features in features_by_annotation.items()
        )
    ]
    if deserialize_image_features(cache.catalog.read_cache_entry(extractor.cache_key, digest)) is None:
        arrays[digest] = serialize_image_features(extractor.extract_image_features(image, boxes))
    planes = {digest: image.plane.to_json()} if image.plane else {}
    return Annotation(
        digest,
        [*boxes, *replaced_boxes],
        [stored],
        examples,
        negatives,
        contradicted,
        planes,
        extractor.cache_key,
        arrays,
    )

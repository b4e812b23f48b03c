"""Searches again for the classes that the user had to add with a box, because the segmenter tends to miss them."""

import math
from collections.abc import Collection, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from partsight.catalog import Example
from partsight.classification.background import BackgroundDescriptor
from partsight.classification.gallery_classifier import Prediction
from partsight.gallery.feature_cache import FeatureCache, load_stored_image
from partsight.gallery.features import normalize_boxes
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_intersection
from partsight.inference.classification import classify_embeddings, embed_instances
from partsight.inference.masks import remove_thresholds, subtract_shapes
from partsight.inference.postprocessing import Detection
from partsight.inference.template_search import Template
from partsight.segmentation.instances import Instance
from partsight.segmentation.multiscale import select_scales

_MAX_LENGTH_RATIO = 2  # between a candidate and an example
_MAX_CANDIDATES = 200
_MIN_CONFIDENCE = 0.6
_MAX_UNSEGMENTED_FRACTION = 0.5  # of an example's box that the boxes of instances cover
_MAX_TEMPLATES = 4

_templates_by_gallery: WeakKeyDictionary[Gallery, dict[Example, Template]] = WeakKeyDictionary()


def _propose_instances(
    gallery: Gallery, image: ImagePyramid, lengths: np.ndarray, detections: Sequence[Detection]
) -> list[Instance]:
    """Returns instances of about these `lengths` in pixels that are clear of `detections` and of each other."""
    network = remove_thresholds(gallery.feature_extractor.segmentation_network)
    min_scale = network.config.compute_min_scale(image.width, image.height)
    instances = [
        instance
        for scale_factor in {max(scale, min_scale) for scale in select_scales(lengths)}
        for instance in network.segment_at_scale(image, scale_factor).instances
        if np.abs(np.log(max(instance.shape.box[2:]) / lengths)).min() < np.log(_MAX_LENGTH_RATIO)
    ]
    proposals, shapes = list[Instance](), [one.instance.shape for one in detections]
    for instance in sorted(instances, key=lambda one: -one.objectness):
        if len(proposals) < _MAX_CANDIDATES and subtract_shapes(instance.shape, shapes) is instance.shape:
            proposals.append(instance)
            shapes.append(instance.shape)
    return proposals


def _find_weak_instances(
    gallery: Gallery,
    image: ImagePyramid,
    background: BackgroundDescriptor,
    detections: list[Detection],
    names: Collection[str],
) -> list[Detection]:
    """Returns foreground of any objectness that the classifier confirms as one of `names`."""
    cache = gallery.feature_cache
    lengths = cache.summary.rows["length"][[example.name in names for example in cache.examples]] * image.diagonal
    instances = _propose_instances(gallery, image, lengths, detections)
    embedded = embed_instances(gallery, image, instances, {}, len(detections))
    classified = classify_embeddings(gallery, image, background, detections + embedded)[len(detections) :]
    return [one for one in classified if one.prediction.name in names and one.prediction.confidence > _MIN_CONFIDENCE]


def _is_unsegmented(cache: FeatureCache, example: Example) -> bool:
    """Whether the segmenter finds nothing in the box of `example`, even at the right scale."""
    features = cache.get_image_features(example.image_digest)
    boxes = features.boxes * np.tile(features.image_size, 2)
    return bool(
        compute_box_intersection([example.box], boxes).sum() < _MAX_UNSEGMENTED_FRACTION * math.prod(example.box[2:])
    )


def _match_templates(
    gallery: Gallery, image: ImagePyramid, detections: list[Detection], names: Collection[str]
) -> list[Detection]:
    """Returns copies of the latest unsegmented examples of `names`, with the correlation as their confidence."""
    cache, templates = gallery.feature_cache, _templates_by_gallery.setdefault(gallery, {})
    examples = (one for one in reversed(cache.examples) if one.name in names and _is_unsegmented(cache, one))
    matches, shapes = [], [one.instance.shape for one in detections]
    for example in islice(examples, _MAX_TEMPLATES):
        if example not in templates:
            templates[example] = Template.from_example(
                load_stored_image(cache.catalog, example.image_digest), example.box
            )
        matches += [(match, example.name) for match in templates[example].find_matches(image, shapes)]
    predictions: dict[Instance, Prediction] = {}
    for (correlation, shape), name in sorted(matches, key=lambda pair: -pair[0].correlation):
        if subtract_shapes(shape, shapes) is shape and (not image.plane or image.plane.contains_shape(shape)):
            shapes.append(shape)
            predictions[Instance(shape)] = Prediction(name, correlation, (), ((name, correlation),))
    embedded = embed_instances(gallery, image, list(predictions), {}, len(detections))
    return [one._replace(prediction=predictions[one.instance]) for one in embedded]


def recover_missed_parts(
    gallery: Gallery,
    image: ImagePyramid,
    background: BackgroundDescriptor,
    detections: list[Detection],
    names: Collection[str],
) -> list[Detection]:
    """Returns further parts of the classes `names`, clear of `detections` and unlike the negative examples."""
    if not any(example.name in names for example in gallery.feature_cache.examples):
        return []
    recovered = _find_weak_instances(gallery, image, background, detections, names)
    recovered += _match_templates(gallery, image, detections + recovered, names)
    if not recovered:
        return []
    is_negative = gallery.negative_examples.match_instances(
        normalize_boxes(image, [one.instance.shape.box for one in recovered]),
        np.array([one.embedding for one in recovered]),
        np.array([one.prediction.confidence for one in recovered]),
    )
    return [one for one, negative in zip(recovered, is_negative.tolist(), strict=True) if not negative]

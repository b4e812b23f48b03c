"""The classification stage: instances are embedded and compared with the gallery, or cropped for an ONNX model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from partsight.classification.background import BackgroundDescriptor
from partsight.classification.gallery_classifier import Prediction
from partsight.classification.onnx_classifier import OnnxClassifier, is_blank_class
from partsight.embedding.embedder import EMBEDDING_SIZE
from partsight.gallery.features import compute_log_sizes
from partsight.gallery.gallery import Gallery
from partsight.geometry.edges import refine_outline
from partsight.geometry.pose import compute_log_size
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.postprocessing import Detection
from partsight.segmentation.instances import Instance
from partsight.segmentation.refinement import refine_mask

_LOW_RESOLUTION_LENGTHS_PX = (25, 50)  # at which the domain shift is 1 and 0
_MAX_FLIPPED_INSTANCES = 6  # so few leave time to average the embeddings of each crop's four flips


def embed_instances(
    gallery: Gallery,
    image: ImagePyramid,
    instances: Sequence[Instance],
    cached: Mapping[Instance, np.ndarray],
    part_count: int,
) -> list[Detection]:
    """Returns detections without predictions. In a workspace outlines are refined, since millimeters are evidence.

    `part_count` is the number of instances in the whole image.
    """
    extractor, shapes = gallery.feature_extractor, [one.classified_shape for one in instances if one not in cached]
    computed = iter(extractor.embedder.embed_shapes(image, shapes, average_flips=part_count <= _MAX_FLIPPED_INSTANCES))
    return [
        Detection(
            instance,
            Prediction(),
            cached[instance] if instance in cached else next(computed),
            refine_outline(image, refine_mask(extractor.segmentation_network, image, instance.shape))
            if image.plane
            else None,
        )
        for instance in instances
    ]


def classify_embeddings(
    gallery: Gallery, image: ImagePyramid, background: BackgroundDescriptor, detections: Sequence[Detection]
) -> list[Detection]:
    """Returns `detections` with predictions. They are decided together, because they share a scale and a light."""
    match = gallery.match_background(background)
    # Parts of few pixels differ from their examples as those in other light do.
    median_length = median([one.instance.shape.length for one in detections] or [math.inf])
    resolution_shift = float(np.interp(median_length, _LOW_RESOLUTION_LENGTHS_PX, (1, 0)))
    match = replace(match, domain_shift=max(match.domain_shift, resolution_shift))
    if not detections or not (classifier := gallery.select_classifier(match)):
        return list(detections)
    log_sizes_mm = None
    if plane := image.plane:
        outlines = (one.refined_outline for one in detections if one.refined_outline is not None)
        log_sizes_mm = np.array([compute_log_size(plane.to_mm(outline)) for outline in outlines])
    embeddings = np.array([one.embedding for one in detections]).reshape(-1, EMBEDDING_SIZE)
    log_sizes = compute_log_sizes(image, [one.instance for one in detections])
    predictions = classifier.classify_embeddings(embeddings, log_sizes, match, log_sizes_mm)
    return [one._replace(prediction=prediction) for one, prediction in zip(detections, predictions, strict=True)]


def assign_likeliest_name(detection: Detection) -> Detection:
    """Names a detection without a name, if there is any class. Its confidence stays as low as it was."""
    prediction = detection.prediction
    if prediction.name or not prediction.probabilities:
        return detection
    return detection._replace(prediction=replace(prediction, name=prediction.probabilities[0][0], candidates=()))


def classify_crops(classifier: OnnxClassifier, image: ImagePyramid, instances: Sequence[Instance]) -> list[Detection]:
    """Classifies with a trained model in place of the gallery, and drops the instances that it calls blank."""
    predictions = classifier.classify_shapes(image, [instance.shape for instance in instances])
    return [
        Detection(instance, prediction, np.empty(0), refine_outline(image, instance.shape) if image.plane else None)
        for instance, prediction in zip(instances, predictions, strict=True)
        if not is_blank_class(prediction.probabilities[0][0])
    ]

"""Names a tracked part from all its views, which together are more reliable than their majority."""

from collections.abc import Sequence

from partsight.classification.background import describe_background
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.classification import assign_likeliest_name, classify_embeddings
from partsight.inference.pipeline import Pipeline
from partsight.inference.postprocessing import Detection
from partsight.live.evidence import compute_view_weight
from partsight.live.tracks import Track

_MIN_RELATIVE_WEIGHT = 0.5  # of a view to the mean of all; the size in a poorer view may be wrong


def _needs_pooling(track: Track) -> bool:
    evidence = track.evidence
    is_unanimous = len(evidence.weights) == 1 and None not in evidence.weights
    mean_weight = sum(evidence.weights.values()) / max(evidence.whole_count, 1)
    is_good_view = compute_view_weight(track.part) >= _MIN_RELATIVE_WEIGHT * mean_weight
    return evidence.whole_count > 1 and not track.part.cut_off and not is_unanimous and is_good_view


def classify_pooled_views(
    pipeline: Pipeline, image: ImagePyramid, tracks: Sequence[Track], detections: Sequence[Detection]
) -> None:
    """Classify the mean embedding of each of `tracks`, with the size of its detection in `image`."""
    if pipeline.classifier or not pipeline.gallery.classifier or not any(map(_needs_pooling, tracks)):
        return
    background = describe_background(image, [detection.instance.shape.box for detection in detections])
    pooled = [one._replace(embedding=track.evidence.embedding) for track, one in zip(tracks, detections, strict=True)]
    for track, detection in zip(tracks, classify_embeddings(pipeline.gallery, image, background, pooled), strict=True):
        if _needs_pooling(track):
            prediction = (assign_likeliest_name(detection) if pipeline.config.assume_taught else detection).prediction
            track.evidence.set_pooled_name(prediction.name, prediction.confidence)

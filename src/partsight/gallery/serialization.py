"""Converts cached features to and from the arrays of an `.npz` entry.

The string keys are stored in catalogs, and must not change when a field is renamed. Each `deserialize_` function
returns None, which is a cache miss, if `arrays` is None or lacks a key.
"""

import numpy as np

from partsight.gallery.features import ExampleFeatures, ImageFeatures
from partsight.gallery.summary import GallerySummary

type Arrays = dict[str, np.ndarray]


def serialize_example_features(example: ExampleFeatures) -> Arrays:
    return {
        "features": example.embeddings,
        "relit": example.jittered_embeddings,
        "size": example.log_size,
        "length": example.relative_length,
        "outline": example.outline,
        "edge": example.refined_outline,
    }


def deserialize_example_features(arrays: Arrays | None) -> ExampleFeatures | None:
    if arrays is None:
        return None
    try:
        return ExampleFeatures(
            embeddings=arrays["features"],
            jittered_embeddings=arrays["relit"],
            log_size=arrays["size"],
            relative_length=arrays["length"],
            outline=arrays["outline"],
            refined_outline=arrays["edge"],
        )
    except KeyError:
        return None


def serialize_image_features(image: ImageFeatures) -> Arrays:
    return {
        "boxes": image.boxes,
        "features": image.embeddings,
        "sizes": image.log_sizes,
        "qualities": image.mask_qualities,
        "cut_off": image.cut_off,
        "touches": image.touching_pairs,
        "sides": image.image_size,
        "detail": image.texture,
        "clear": image.background_mask,
        "colour": image.color,
        "clipped": image.clipped_fraction,
    }


def deserialize_image_features(arrays: Arrays | None) -> ImageFeatures | None:
    if arrays is None:
        return None
    try:
        return ImageFeatures(
            boxes=arrays["boxes"],
            embeddings=arrays["features"],
            log_sizes=arrays["sizes"],
            mask_qualities=arrays["qualities"],
            cut_off=arrays["cut_off"],
            touching_pairs=arrays["touches"],
            image_size=arrays["sides"],
            texture=arrays["detail"],
            background_mask=arrays["clear"],
            color=arrays["colour"],
            clipped_fraction=arrays["clipped"],
        )
    except KeyError:
        return None


def serialize_gallery_summary(summary: GallerySummary) -> Arrays:
    return {"keys": summary.keys, "rows": summary.rows, "scatters": summary.scatter_matrices}


def deserialize_gallery_summary(arrays: Arrays | None) -> GallerySummary | None:
    if arrays is None:
        return None
    try:
        return GallerySummary(keys=arrays["keys"], rows=arrays["rows"], scatter_matrices=arrays["scatters"])
    except KeyError:
        return None

"""Converts a detection to the `Part` that users see."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from partsight.geometry.edges import trace_edge
from partsight.geometry.pose import estimate_pose
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.config import MeasurementConfig
from partsight.inference.postprocessing import Detection
from partsight.results import Part


def create_part(
    detection: Detection, image: ImagePyramid, config: MeasurementConfig, heights_mm: Mapping[str, float]
) -> Part:
    """In a workspace, the part has its refined outline and its pose in millimeters.

    `heights_mm`, by class name, take precedence over the workspace's heights.
    """
    instance, prediction, shape = detection.instance, detection.prediction, detection.instance.shape
    x, y, width, height = shape.box
    left, top = round(x), round(y)
    if image.plane and (refined := detection.refined_outline) is not None:
        height_mm = heights_mm.get(prediction.name or "", image.plane.get_given_height(prediction.name))
        edge = trace_edge(image, refined)
        is_complete = edge.is_supported and not instance.cut_off
        mm = estimate_pose(image, image.plane, edge.points, height_mm, is_complete=is_complete)
        tolerance = max(config.outline_tolerance * shape.length, config.min_outline_tolerance_px)
        corners = cv2.approxPolyDP(refined.astype(np.float32), tolerance, True)
        outline = corners.reshape(-1, 2).astype(float).round(1).tolist()
    else:
        outline, mm = shape.compute_outline(), None
    return Part(
        name=prediction.name,
        confidence=round(prediction.confidence, 3),
        box=(left, top, min(round(x + width), image.width) - left, min(round(y + height), image.height) - top),
        outline=outline,
        center=(round(shape.center[0], 1), round(shape.center[1], 1)),
        angle=round(math.degrees(shape.angle) % 180, 1) % 180,
        touching=instance.touching,
        cut_off=instance.cut_off,
        candidates=prediction.candidates,
        mm=mm,
        probabilities=prediction.probabilities,
        uncapped_confidence=prediction.uncapped_confidence and round(prediction.uncapped_confidence, 4),
    )

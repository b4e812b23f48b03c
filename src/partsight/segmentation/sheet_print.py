"""Keeps the marker sheet out of a segmentation: its markers, its print, and the paper itself."""

import cv2
import numpy as np

from partsight.geometry.plane import Plane, apply_homography, compute_signed_distance
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.geometry.sheet_layout import CAPTION_OUTLINES_MM, CORNERS_MM, MARKER_OUTLINES_MM, detect_marker_corners
from partsight.segmentation.instances import Instance, SegmentationResult

_PAPER_MARGIN_MM = 13  # every sheet extends this far beyond the centers of its markers
_THUMBNAIL_SIDE_PX, _MEDIAN_SIZE_PX, _FILL_SIGMA_PX = 96, 9, 5
_MAX_INPAINTING_PIXELS_PER_MM = 1.2  # in a finer image the text stays, so that a part across it keeps its outline
_MIN_RECTANGULARITY, _MAX_MARKER_ELONGATION, _MAX_INK_RATIO = 0.8, 1.7, 0.6
_MIN_PRINTED_FRACTION = 0.6


def extend_sheet(pixels: np.ndarray, plane: Plane | None, scale_factor: float) -> np.ndarray:
    """Returns `pixels` with the color of the paper in place of its markers and its surroundings.

    At a coarse scale the network would otherwise take the sheet for one large part. `pixels` is the image of `plane`,
    downscaled by `scale_factor`.
    """
    if not (plane and plane.captions and plane.boundary_outline is not None):
        return pixels
    size, paper_mask = pixels.shape[1::-1], np.full(pixels.shape[:2], 255, np.uint8)
    pixels_per_mm = plane.compute_pixels_per_mm(*size) / scale_factor
    plane.clear_excluded_regions(paper_mask, scale_factor, round(_PAPER_MARGIN_MM * pixels_per_mm))
    thumbnail, weights = (
        cv2.resize(one, (_THUMBNAIL_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA) for one in (pixels, paper_mask)
    )
    if not (is_paper := weights == 255).any():
        return pixels
    # A normalized convolution follows the lighting, and tends to the median color far from the paper.
    weights = is_paper[..., None].repeat(3, axis=2).astype(np.float32)
    colors = cv2.medianBlur(
        np.where(weights, thumbnail, np.median(thumbnail[is_paper], axis=0)).astype(np.uint8), _MEDIAN_SIZE_PX
    )
    sums, totals = (
        cv2.GaussianBlur(one, (0, 0), _FILL_SIGMA_PX) for one in (colors * (weights + 1e-3), weights + 1e-3)
    )
    extended = cv2.copyTo(pixels, paper_mask, cv2.resize(cv2.convertScaleAbs(sums / totals), size))
    if pixels_per_mm > _MAX_INPAINTING_PIXELS_PER_MM:
        return extended
    captions = [np.rint(plane.to_pixels(caption) / scale_factor - 0.5).astype(np.int32) for caption in plane.captions]
    return cv2.inpaint(extended, cv2.fillPoly(np.zeros_like(paper_mask), captions, 255), 1, cv2.INPAINT_TELEA)


def _resembles_marker(image: ImagePyramid, shape: Shape) -> bool:
    """A cheap test, which saves most images the search for markers."""
    sides = np.add(cv2.minAreaRect(shape.contour)[1], 1) * shape.scale_factor
    if shape.area < _MIN_RECTANGULARITY * sides.prod() or sides.max() > _MAX_MARKER_ELONGATION * sides.min():
        return False
    intensities = image.crop_box(shape.box, 12).max(axis=2)
    return bool(np.median(intensities) < _MAX_INK_RATIO * intensities.max())


def _locate_print(image: ImagePyramid, result: SegmentationResult) -> list[np.ndarray]:
    """Returns polygons, in pixels, around the print of a sheet of which at least one marker is visible."""
    if image.plane and image.plane.captions:
        return [image.plane.to_pixels(caption) for caption in image.plane.captions]
    if not any(_resembles_marker(image, instance.shape) for instance in result.instances):
        return []
    indices, corners = detect_marker_corners(image)
    if not indices:
        return []
    polygons = list(corners + 0.2 * (corners - corners.mean(axis=1, keepdims=True)))
    if len(set(indices)) == len(indices):  # otherwise they are of several sheets
        homography = cv2.findHomography(CORNERS_MM[indices].reshape(-1, 2), corners.reshape(-1, 2))[0]
        polygons += [apply_homography(homography, outline) for outline in (*MARKER_OUTLINES_MM, *CAPTION_OUTLINES_MM)]
    return polygons


def _is_printed(instance: Instance, polygons: list[np.ndarray]) -> bool:
    """A poor mask of a caption also holds blank paper, so it needs less overlap."""
    shape, mask = instance.shape, np.zeros_like(instance.shape.mask)
    for polygon in polygons:
        cv2.fillPoly(mask, [((polygon - shape.origin) / shape.scale_factor).clip(-1e5, 1e5).astype(np.int32)], 255)
    min_fraction = min(_MIN_PRINTED_FRACTION, instance.mask_quality)
    return cv2.countNonZero(mask & shape.mask) > min_fraction * cv2.countNonZero(shape.mask)


def remove_sheet_print(image: ImagePyramid, result: SegmentationResult) -> None:
    """Removes from `result` the instances and residuals that are the sheet's print, with or without a workspace."""
    if not (polygons := _locate_print(image, result)):
        return
    printed = {instance for instance in result.instances if _is_printed(instance, polygons)}
    result.instances = [instance for instance in result.instances if instance not in printed]
    result.hypotheses = [hypothesis for hypothesis in result.hypotheses if printed.isdisjoint(hypothesis.current)]
    for instance in result.instances:
        instance.touching_instances = [other for other in instance.touching_instances if other not in printed]
        instance.fragment_candidates = [other for other in instance.fragment_candidates if other not in printed]
    centers = (np.add(residual.box[:2], np.divide(residual.box[2:], 2)) for residual in result.residuals)
    result.residuals = [
        residual
        for residual, center in zip(result.residuals, centers, strict=True)
        if all(compute_signed_distance(polygon, center) < 0 for polygon in polygons)
    ]

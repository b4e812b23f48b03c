"""Builds a workspace from point correspondences or from images of markers, and estimates its error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt, ValidationError

from partsight.errors import MarkersError, WorkspaceError, prefix_errors
from partsight.geometry.lens import Lens
from partsight.geometry.plane import Point, Polygon
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import ImageSource, get_source_name, read_image
from partsight.io.validation import StrictModel, format_validation_error, read_validated_file
from partsight.workspace import reference, rings, sheet
from partsight.workspace.homography import fit_homography, validate_point_spread
from partsight.workspace.intrinsics import CameraIntrinsics
from partsight.workspace.model import Corners, Markers, Workspace

_MAX_ERROR_FRACTION = 0.02  # of the points' extent


def _format_size(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]} pixels"


class _Correspondence(StrictModel):
    model_config = ConfigDict(extra="ignore")

    pixel: Point
    mm: Point


class _PointsFile(StrictModel):
    model_config = ConfigDict(extra="ignore")

    points: list[_Correspondence] = Field(min_length=4, max_length=10_000)
    boundary: Corners | None = None
    width: PositiveInt | None = None
    height: PositiveInt | None = None


@dataclass(frozen=True)
class CameraSetup:
    """Calibration inputs other than the points or markers. Lengths are millimeters."""

    intrinsics: CameraIntrinsics | None = None
    boundary: Polygon | None = None
    camera_height: float | None = None
    heights: Mapping[str, float] = field(default_factory=dict)

    @property
    def lens_model(self) -> Lens | None:
        return self.intrinsics.lens if self.intrinsics else None

    def build_workspace(self, size: tuple[int, int] | None, **fields: Any) -> Workspace:
        if self.intrinsics and size and self.intrinsics.size != size:
            raise WorkspaceError(
                f"the lens is for images of {_format_size(self.intrinsics.size)}, not {_format_size(size)}; "
                "use one size for both"
            )
        if self.boundary:
            fields["boundary"] = self.boundary
        if self.intrinsics:
            size = self.intrinsics.size
        elif not fields.get("homography"):
            size = None  # markers are detected at any image size
        try:
            return Workspace(
                size=size, lens=self.lens_model, camera_height=self.camera_height, heights=dict(self.heights), **fields
            )
        except ValidationError as error:
            raise WorkspaceError(format_validation_error(error)) from error


def _compute_rms(residuals_mm: np.ndarray) -> float:
    return round(float(np.sqrt(np.mean(residuals_mm**2))), 3)


def calibrate_from_points(path: Path, reference_source: ImageSource | None, setup: CameraSetup) -> Workspace:
    """Calibrate from the points file at `path`. `reference_source` is the image used to detect camera motion.

    Four points always fit exactly, so `error_mm` is set only for five or more.
    """
    content = read_validated_file(path, _PointsFile, "file of points")
    pixels, points_mm = np.array([(pair.pixel, pair.mm) for pair in content.points]).transpose(1, 0, 2).copy()
    with prefix_errors(path):
        validate_point_spread(pixels)
        validate_point_spread(points_mm)
        homography, residuals_mm = fit_homography(pixels, points_mm, setup.lens_model)
        if _compute_rms(residuals_mm) > _MAX_ERROR_FRACTION * np.ptp(points_mm, axis=0).max():
            raise WorkspaceError(
                f"point {residuals_mm.argmax() + 1} is {residuals_mm.max():.1f} mm from its fitted position; "
                "correct the points, or give the lens"
            )
    image = None if reference_source is None else ImagePyramid(read_image(reference_source))
    size = (content.width, content.height) if content.width and content.height else None
    if not (image or size or setup.intrinsics):
        raise WorkspaceError(
            f"{path}: does not say which image size its pixels refer to; give a photo from the camera after the "
            'options, or add "width" and "height"'
        )
    if image and size and size != (photo_size := (image.width, image.height)):
        raise WorkspaceError(
            f"{path}: is for images of {_format_size(size)}, but the photo is {_format_size(photo_size)}"
        )
    workspace = setup.build_workspace(
        (image.width, image.height) if image else size,
        homography=homography,
        points=pixels.tolist(),
        boundary=content.boundary,
        error_mm=_compute_rms(residuals_mm) if len(residuals_mm) > 4 else None,
        reference=image and reference.encode_reference_image(image),
    )
    if reference_source is not None and image:
        with prefix_errors(get_source_name(reference_source)):
            workspace.locate_plane(image)
    return workspace


def _identify_markers(image: ImagePyramid, spacing: tuple[float, float] | None, bar_length_mm: float) -> Markers:
    if spacing:
        return Markers(kind="rings", spacing=spacing)
    sheet_markers = Markers.from_bar_length(bar_length_mm)
    try:
        sheet_markers.detect_markers(image, None)
    except MarkersError as error:
        if error.detected_count:
            raise
    else:
        return sheet_markers
    try:
        rings.detect_ring_markers(image, (1, 1), None)
    except MarkersError as error:
        if not error.detected_count:
            raise MarkersError("shows no markers; print some with: partsight sheet markers.pdf", 0) from error
        raise
    raise WorkspaceError(
        "shows ring markers, whose mats differ in size; measure between their centers, as --spacing 174"
    )


def calibrate_from_markers(
    sources: Sequence[ImageSource],
    setup: CameraSetup,
    *,
    spacing: tuple[float, float] | None = None,
    bar_length_mm: float = sheet.BAR_LENGTH_MM,
    is_fixed_camera: bool = False,
) -> Workspace:
    """Calibrate from images of the marker sheet or of ring markers.

    `spacing` is the (x, y) distance between ring centers in millimeters, and `bar_length_mm` is the measured length of
    the sheet's scale bar. With `is_fixed_camera`, the first image's homography is stored and used whenever the markers
    are not visible.
    """
    if not sources:
        raise WorkspaceError("calibrating by markers needs a photo of them")
    fields: dict[str, Any] = {}
    residuals_mm: list[np.ndarray] = []
    sizes = []
    for source in sources:
        image = ImagePyramid(read_image(source))
        sizes.append((image.width, image.height))
        with prefix_errors(get_source_name(source)):
            fields["markers"] = fields.get("markers") or _identify_markers(image, spacing, bar_length_mm)
            setup.build_workspace(sizes[-1], **fields)  # raises if the lens is for another image size
            detection = fields["markers"].detect_markers(image, setup.lens_model)
            if detection.occluded_count:
                raise WorkspaceError(
                    f"hides {detection.occluded_count} of the sheet's markers; uncover them, and get all in view"
                )
        if is_fixed_camera and not residuals_mm:
            fields.update(
                reference=reference.encode_reference_image(image),
                homography=detection.homography,
                marker_outlines=detection.outlines,
            )
        residuals_mm.append(detection.residuals_mm)
    return setup.build_workspace(sizes[0], error_mm=_compute_rms(np.concatenate(residuals_mm)), **fields)

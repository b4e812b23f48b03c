"""The workspace file, which `docs/measuring.md` describes, and the work plane that it defines for an image."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from partsight.errors import MarkersError, PartsightError, WorkspaceError
from partsight.geometry.lens import Lens, Matrix3
from partsight.geometry.plane import Plane, Point, Polygon, apply_homography
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.outputs import write_text_file
from partsight.io.validation import StrictModel, read_validated_file
from partsight.workspace import rings, sheet
from partsight.workspace.camera import estimate_camera
from partsight.workspace.homography import MarkerDetection
from partsight.workspace.reference import ReferenceImage

FORMAT_VERSION = 1
WARNING_ERROR_MM = 0.5
_MIN_SCALE_UNCERTAINTY = 0.001
_POINT_SIGMA_PX = 1  # assumed for four points, which have no residual
_UNKNOWN_SIZE_WARNING = (
    "The workspace does not record its image size, so millimeters are wrong if that has changed. "
    "Calibrate again with a photo."
)

Corners = Annotated[Polygon, Field(min_length=3, max_length=1000)]


class Markers(StrictModel):
    kind: Literal["sheet", "rings"] = "sheet"
    spacing: tuple[PositiveFloat, PositiveFloat] = sheet.MARKER_SPACING_MM

    @classmethod
    def from_bar_length(cls, bar_length_mm: float) -> Self:
        """Return the markers of a sheet whose scale bar was printed `bar_length_mm` long."""
        if not sheet.MIN_BAR_LENGTH_MM <= bar_length_mm <= sheet.MAX_BAR_LENGTH_MM:
            raise WorkspaceError(
                f"the bar's length must be {sheet.MIN_BAR_LENGTH_MM} to {sheet.MAX_BAR_LENGTH_MM} mm, "
                f"not {bar_length_mm:g}"
            )
        width, height = (side * bar_length_mm / sheet.BAR_LENGTH_MM for side in sheet.MARKER_SPACING_MM)
        return cls(spacing=(width, height))

    def detect_markers(self, image: ImagePyramid, lens: Lens | None) -> MarkerDetection:
        detect = sheet.detect_sheet_markers if self.kind == "sheet" else rings.detect_ring_markers
        return detect(image, self.spacing, lens)

    @property
    def corners(self) -> Polygon:
        width, height = self.spacing
        return [(0, 0), (width, 0), (width, height), (0, height)]


def validate_lens(lens: Lens | None) -> None:
    if lens and not (min(lens.camera_matrix[0][0], lens.camera_matrix[1][1]) > 0 and len(lens.distortion) <= 14):
        raise ValueError("a lens must have positive focal lengths and at most 14 distortion coefficients")
    if lens and (lens.camera_matrix[1][0], *lens.camera_matrix[2]) != (0, 0, 0, 1):
        raise ValueError("a camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")


class Workspace(StrictModel):
    format: int = FORMAT_VERSION
    markers: Markers | None = None
    homography: Matrix3 | None = None  # only for a fixed camera
    points: list[Point] = Field(default_factory=list)  # the pixels that `homography` was fitted to
    size: tuple[PositiveInt, PositiveInt] | None = None
    lens: Lens | None = None
    boundary: Corners | None = None
    marker_outlines: list[Corners] = Field(default_factory=list)  # used when the markers are not detected
    camera_height: PositiveFloat | None = None
    heights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    error_mm: NonNegativeFloat | None = None
    reference: str | None = None

    @field_validator("format")
    @classmethod
    def _validate_format(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"{version} comes from a newer partsight; upgrade to open it")
        return version

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        validate_lens(self.lens)
        if not (self.markers or self.homography) or (self.homography and not np.linalg.det(self.homography)):
            raise ValueError("it has neither markers nor a usable homography; make it with: partsight calibrate")
        if max(self.heights.values(), default=0) >= (self.camera_height or np.inf):
            raise ValueError("a part must be lower than the camera")
        try:
            _ = self.reference_image
        except (ValueError, OSError, PartsightError) as error:
            raise ValueError("its reference image is corrupt; calibrate again") from error
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_validated_file(Path(path), cls, "workspace")

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text_file(Path(path), self.model_dump_json(indent=1) + "\n")

    @cached_property
    def reference_image(self) -> ReferenceImage | None:
        return ReferenceImage(self.reference) if self.reference else None

    def _create_plane(
        self, image: ImagePyramid, detection: MarkerDetection, focal_length_px: float | None, warning: str | None
    ) -> Plane:
        relative_error = self._compute_relative_error(detection)
        camera = estimate_camera(
            detection.homography,
            (image.width, image.height),
            lens=self.lens,
            focal_length_px=focal_length_px,
            camera_height=self.camera_height,
            relative_error=relative_error,
        )
        return Plane(
            detection.homography,
            self.lens,
            self.boundary or (self.markers.corners if self.markers else None),
            detection.outlines,
            camera.position,
            self.heights,
            detection.occluded_count,
            warning,
            captions=detection.captions,
            camera_uncertainty=camera.relative_uncertainty,
            scale_uncertainty=math.hypot(_MIN_SCALE_UNCERTAINTY, relative_error),
        )

    def _compute_relative_error(self, detection: MarkerDetection) -> float:
        """Return the calibration's residual as a fraction of the extent of its markers or points."""
        if self.markers:
            return detection.error_mm / min(self.markers.spacing)
        if not self.points:
            return 0
        extent_mm = np.ptp(apply_homography(detection.homography, self.points), axis=0).max()
        return float(max(detection.error_mm / extent_mm, _POINT_SIGMA_PX / np.ptp(self.points, axis=0).max()))

    def _locate_plane_from_markers(self, image: ImagePyramid, markers: Markers, focal_length_px: float | None) -> Plane:
        detection, warning = markers.detect_markers(image, self.lens), None
        if detection.error_mm > WARNING_ERROR_MM:
            warning = f"The markers fit only to {detection.error_mm:.1f} mm. Lay them flat, or calibrate the lens."
        return self._create_plane(image, detection, focal_length_px, warning)

    def _create_fixed_plane(self, image: ImagePyramid, homography: Matrix3, focal_length_px: float | None) -> Plane:
        if self.reference_image and self.reference_image.has_camera_moved(image):
            raise WorkspaceError("the camera has moved since it was calibrated; put it back, or calibrate again")
        detection = MarkerDetection(homography, np.array([self.error_mm or 0]), self.marker_outlines)
        warning = _UNKNOWN_SIZE_WARNING if self.points and not self.size else None
        return self._create_plane(image, detection, focal_length_px, warning)

    def validate_image_size(self, image: ImagePyramid) -> None:
        prefix = f"is {image.width}x{image.height}, but the workspace was made for"
        if self.size not in (None, (image.width, image.height)):
            raise WorkspaceError(f"{prefix} {self.size[0]}x{self.size[1]}; use that size, or calibrate again")
        if any(x > image.width or y > image.height for x, y in self.points):
            raise WorkspaceError(f"{prefix} a larger image; use that size, or calibrate again")

    def locate_plane(self, image: ImagePyramid, focal_length_px: float | None = None) -> Plane:
        """Return the work plane of `image`: from its markers if they are detected, or else the stored homography.

        `focal_length_px`, from EXIF, makes the camera's position more certain where the workspace has no lens.
        """
        self.validate_image_size(image)
        if self.markers:
            try:
                return self._locate_plane_from_markers(image, self.markers, focal_length_px)
            except MarkersError:
                if not self.homography:
                    raise
        assert self.homography
        return self._create_fixed_plane(image, self.homography, focal_length_px)

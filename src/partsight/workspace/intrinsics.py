"""Camera intrinsics: calibration from checkerboard images, and the intrinsics file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from pydantic import AliasChoices, ConfigDict, Field, PositiveInt, field_validator, model_validator

from partsight.errors import WorkspaceError
from partsight.geometry.lens import Lens, Matrix3
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import ImageSource, get_source_name, read_image
from partsight.io.outputs import write_text_file
from partsight.io.validation import StrictModel, read_validated_file
from partsight.workspace.model import validate_lens

_MIN_IMAGE_COUNT = 3
_SEARCH_SIDE_PX = 1000
_MAX_REPROJECTION_ERROR = 0.002  # as a fraction of the image diagonal
_MAX_FOCAL_UNCERTAINTY = 0.05  # relative standard deviation


@dataclass(frozen=True)
class CameraIntrinsics:
    lens: Lens
    size: tuple[int, int]
    error_px: float | None = None
    image_count: int = 0


class _IntrinsicsFile(StrictModel):
    model_config = ConfigDict(extra="ignore")

    camera_matrix: Matrix3
    distortion: tuple[float, ...] = Field(validation_alias=AliasChoices("distortion", "dist_coeffs"))
    width: PositiveInt
    height: PositiveInt

    @field_validator("distortion", mode="before")
    @classmethod
    def _flatten_distortion(cls, content: object) -> object:
        """OpenCV stores the coefficients as a matrix with one row."""
        return (
            content[0] if isinstance(content, list) and len(content) == 1 and isinstance(content[0], list) else content
        )

    @model_validator(mode="after")
    def _validate_lens(self) -> Self:
        validate_lens(Lens(self.camera_matrix, self.distortion))
        return self


def read_intrinsics(path: Path) -> CameraIntrinsics:
    content = read_validated_file(path, _IntrinsicsFile, "file of intrinsics")
    return CameraIntrinsics(Lens(content.camera_matrix, content.distortion), (content.width, content.height))


def write_intrinsics(path: Path, lens: Lens, width: int, height: int) -> None:
    content = _IntrinsicsFile(camera_matrix=lens.camera_matrix, distortion=lens.distortion, width=width, height=height)
    write_text_file(path, content.model_dump_json(indent=1))


def calibrate_from_checkerboards(sources: Sequence[ImageSource], corners: tuple[int, int]) -> CameraIntrinsics:
    """Estimate the intrinsics from checkerboard images. `corners` is the number of inner corners (columns, rows)."""
    image_points, size = [], None
    for source in sources:
        pyramid = ImagePyramid(read_image(source))
        if size not in (None, image_size := (pyramid.width, pyramid.height)):
            raise WorkspaceError(
                f"{get_source_name(source)}: differs in size from the other photos of the checkerboard"
            )
        size = image_size
        pixels, reduction = pyramid.select_level(max(image_size) / _SEARCH_SIDE_PX)
        is_found, points = cv2.findChessboardCornersSB(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), corners)
        if is_found:
            image_points.append((points + 0.5) * reduction - 0.5)
    if size is None or len(image_points) < _MIN_IMAGE_COUNT:
        raise WorkspaceError(
            f"a board of {corners[0]}x{corners[1]} inner corners is in {len(image_points)} of the {len(sources)} "
            f"photos, and at least {_MIN_IMAGE_COUNT} must show it whole; check --corners"
        )
    board_points = np.array([(x, y, 0) for y in range(corners[1]) for x in range(corners[0])], np.float32)
    error, matrix, distortion, _, _, standard_deviations, *_ = cv2.calibrateCameraExtended(  # type: ignore[call-overload]
        [board_points] * len(image_points), image_points, size, None, None, flags=cv2.CALIB_FIX_K3
    )
    if (
        error > _MAX_REPROJECTION_ERROR * np.hypot(*size)
        or not standard_deviations.flat[0] < _MAX_FOCAL_UNCERTAINTY * matrix[0, 0]
    ):
        raise WorkspaceError("the checkerboard photos do not determine the lens; tilt a flat board differently in each")
    return CameraIntrinsics(Lens(matrix.tolist(), tuple(distortion.ravel().tolist())), size, error, len(image_points))

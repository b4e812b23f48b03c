"""The photos that are open in some page. They are kept in memory only; the catalog stores their corrections."""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import HTTPException
from PIL import Image
from pydantic import BaseModel, Field

from partsight.errors import MarkersError
from partsight.geometry.plane import Plane, compute_signed_distance
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import read_photo
from partsight.photo import Photo, PhotoResult
from partsight.recognizer import Recognizer
from partsight.results import Box
from partsight.web.responses import encode_jpeg
from partsight.workspace.model import Markers, Workspace
from partsight.workspace.sheet import BAR_LENGTH_MM, MAX_BAR_LENGTH_MM, MIN_BAR_LENGTH_MM

MAX_UPLOAD_PIXELS = 52_000_000
MAX_PHOTOS_PER_COUNT = 40
MAX_STORED_PHOTOS, MAX_STORED_BYTES = 200, 600_000_000
_PREVIEW_SIDE_PX, _THUMBNAIL_SIDE_PX = 3200, 160

BarLength = Annotated[
    float,
    Field(ge=MIN_BAR_LENGTH_MM, le=MAX_BAR_LENGTH_MM, description="The true length of the marker sheet's bar, in mm."),
]


class PhotoOptions(BaseModel, frozen=True):
    assume_taught: bool = Field(default=False, description="Give every part its likeliest name.")
    bar_length_mm: BarLength = BAR_LENGTH_MM


def locate_sheet(image: ImagePyramid, focal_length_px: float | None, bar_length_mm: float) -> Plane:
    """Return the plane of the marker sheet. Raises `MarkersError` if too little of it is in `image`."""
    return Workspace(markers=Markers.from_bar_length(bar_length_mm)).locate_plane(image, focal_length_px)


def list_boundary_points(plane: Plane | None) -> list[tuple[float, float]] | None:
    """Return the workspace's boundary in pixels, if it has one."""
    return plane.boundary_outline.round(1).tolist() if plane and plane.boundary_outline is not None else None


@dataclass
class Calibration:
    """What is known about a photo's workspace. It does not depend on the catalog's revision."""

    plane: Plane | None = None
    outside_boxes: list[Box] = field(default_factory=list)
    """The parts beyond the plane's boundary, which are not counted."""
    problem: str | None = None
    """Why a marker sheet that is partly visible cannot be used."""


class UploadedPhoto:
    def __init__(self, recognizer: Recognizer, content: bytes, name: str) -> None:
        self._recognizer, self._content, self.name = recognizer, content, name
        image = Image.fromarray(read_photo(content, name, max_pixels=MAX_UPLOAD_PIXELS).pixels)
        image.thumbnail((_PREVIEW_SIDE_PX, _PREVIEW_SIDE_PX))
        self.preview = encode_jpeg(image)
        image.thumbnail((_THUMBNAIL_SIDE_PX, _THUMBNAIL_SIDE_PX))
        self.thumbnail = encode_jpeg(image)
        self.byte_count = len(content) + len(self.preview)
        self._opened: tuple[PhotoOptions, Photo, Calibration] | None = None
        self._lock = threading.Lock()

    def _calibrate_photo(self, bar_length_mm: float) -> Calibration:
        decoded = read_photo(self._content, self.name, max_pixels=MAX_UPLOAD_PIXELS)
        image = self._recognizer.calibrate_image(decoded.pixels, self.name, decoded.focal_length_px)
        try:
            plane = image.plane or locate_sheet(image, decoded.focal_length_px, bar_length_mm)
        except MarkersError as error:
            problem = f"Nothing is measured, because the photo {error}." if error.detected_count else None
            return Calibration(problem=problem)
        if (boundary := plane.boundary_outline) is None:
            return Calibration(plane)
        # With a plane, the segmenter ignores everything beyond the boundary.
        parts = self._recognizer.get_pipeline().process_image(ImagePyramid(decoded.pixels)).scene.parts
        outside = (part for part in parts if not part.cut_off and compute_signed_distance(boundary, part.center) < 0)
        return Calibration(plane, [part.box for part in outside])

    def open(self, options: PhotoOptions) -> tuple[Photo, Calibration]:
        """Return the photo as `options` configure it. Without a plane, it is decoded as the command line does."""
        with self._lock:
            if self._opened is None or self._opened[0] != options:
                calibration = self._calibrate_photo(options.bar_length_mm)
                plane = calibration.plane
                photo = self._recognizer.open_photo(
                    self._content,
                    label=self.name,
                    calibrate=(lambda pixels, *_: ImagePyramid(pixels, plane=plane)) if plane else None,
                    max_pixels=MAX_UPLOAD_PIXELS,
                    assume_taught=options.assume_taught,
                )
                self._opened = options, photo, calibration
            return self._opened[1:]

    def process(self, options: PhotoOptions) -> PhotoResult:
        return self.open(options)[0].process()


class PhotoStore:
    """A least-recently-used cache. A client uploads a photo again after a 404."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, self._lock = recognizer, threading.Lock()
        self._photos: OrderedDict[str, UploadedPhoto] = OrderedDict()

    def add_photo(self, content: bytes, name: str) -> str:
        """Return the photo's id, which only a client that has `content` can know."""
        photo_id = hashlib.sha256(content + name.encode(errors="replace")).hexdigest()
        photo = self._photos.get(photo_id) or UploadedPhoto(self._recognizer, content, name)
        with self._lock:
            self._photos[photo_id] = photo
            self._photos.move_to_end(photo_id)
            while (
                len(self._photos) > MAX_STORED_PHOTOS
                or sum(stored.byte_count for stored in self._photos.values()) > MAX_STORED_BYTES
            ):
                self._photos.popitem(last=False)
        return photo_id

    def get_photo(self, photo_id: str) -> UploadedPhoto:
        with self._lock:
            if photo_id not in self._photos:
                raise HTTPException(404, "the photo is no longer open on the server; upload it again")
            self._photos.move_to_end(photo_id)
            return self._photos[photo_id]

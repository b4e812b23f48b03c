"""One photo and its corrections, which the catalog stores and every interface applies."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import IO, cast

import cv2
import numpy as np

from partsight.catalog import Catalog, Correction, CorrectionKind, Edit, StoredImage
from partsight.catalog.validation import check_distinct_name
from partsight.enrollment.annotation import prepare_annotation
from partsight.errors import CatalogError, ConflictError
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou, merge_shapes
from partsight.inference.corrections import CorrectionHook, create_correction
from partsight.inference.masks import Line, cut_shape, segment_box, split_shape
from partsight.inference.pipeline import Pipeline, PipelineResult
from partsight.inference.similarity import select_distinct_parts, select_representative_parts
from partsight.io.images import MAX_PIXELS, ImageSource, get_file_name, get_source_name, read_photo
from partsight.results import Box
from partsight.runtime.blas import limit_blas_threads
from partsight.utils.names import validate_name

type PhotoCalibrator = Callable[[np.ndarray, str | None, float | None], ImagePyramid]
"""Calibrates full-resolution pixels, given the photo's name for messages and its focal length in pixels."""

MAX_SELECTED_PARTS = 2000
MAX_SPLIT_COUNT = 20
_MAX_EXAMPLES_PER_EDIT = 5
_MIN_SELECTED_IOU = 0.6
_MIN_BOX_SIDE_PX = 2
_SIGNATURE_SIDE, _SIGNATURE_TOLERANCE = 8, 4  # in cells, and in gray levels


@dataclass(frozen=True, slots=True, kw_only=True)
class PhotoResult(PipelineResult):
    corrections: list[Correction | None]
    """The correction that each of `scene.parts` comes from, if any."""
    removed_boxes: list[Box]
    """The regions that are marked as no part."""
    is_accepted: bool
    has_corrections: bool
    plane: Plane | None

    @property
    def is_corrected(self) -> list[bool]:
        return [correction is not None for correction in self.corrections]


def _compute_signature(image: ImagePyramid) -> bytes:
    """Returns a tiny gray thumbnail, which hardly depends on the resolution at which a JPEG was decoded."""
    pixels, _ = image.select_level(image.diagonal / (8 * _SIGNATURE_SIDE))
    thumbnail = cv2.resize(pixels, (_SIGNATURE_SIDE, _SIGNATURE_SIDE), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).tobytes()


def _may_have_corrections(catalog: Catalog, image: ImagePyramid) -> bool:
    """Spares most photos the full decoding that their digest needs."""
    if not (signatures := catalog.list_correction_signatures()):
        return False
    own, *stored = np.frombuffer(b"".join([_compute_signature(image), *signatures]), np.uint8).reshape(
        -1, _SIGNATURE_SIDE**2
    )
    return bool((np.abs(np.array(stored, int) - own).max(axis=1) <= _SIGNATURE_TOLERANCE).any())


def _buffer_stream(source: ImageSource) -> ImageSource:
    """Returns a source that can be decoded repeatedly. The decoder reports a closed or text file."""
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
        return source
    return source if isinstance(source, io.IOBase) and source.seekable() else cast("IO[bytes]", source).read()


def _select_parts(result: PhotoResult, boxes: Sequence[Box]) -> list[int]:
    """Returns the distinct indexes of the parts that have about these `boxes`."""
    if not 0 < len(boxes) <= MAX_SELECTED_PARTS:
        raise CatalogError(f"a correction takes 1 to {MAX_SELECTED_PARTS} parts, not {len(boxes)}")
    ious = compute_box_iou(list(boxes), [part.box for part in result.scene.parts])
    for box, iou in zip(boxes, ious.max(axis=1, initial=0).tolist(), strict=True):
        if not iou >= _MIN_SELECTED_IOU:
            raise ConflictError(f"the photo has no part at {list(box)} now; select the part again")
    return list(dict.fromkeys(ious.argmax(axis=1).tolist()))


def _get_shape(result: PhotoResult, index: int) -> Shape:
    return result.detections[index].instance.shape


def _get_part_kind(result: PhotoResult, index: int) -> CorrectionKind:
    correction = result.corrections[index]
    return correction.kind if correction else CorrectionKind.PART


class Photo:
    """A photo to process and correct; see `Recognizer.open_photo`. It holds its source and last result, no pixels.

    Each method that corrects it is one edit of the catalog. Parts are selected by their `Part.box`, and a box that
    matches no current part raises `ConflictError`. A new name that resembles another raises `NameConflictError`,
    unless `allow_similar` is set.
    """

    def __init__(
        self,
        source: ImageSource,
        catalog: Catalog,
        get_pipeline: Callable[[], Pipeline],
        *,
        label: str | None = None,
        calibrate: PhotoCalibrator | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self._source, self._catalog, self._get_pipeline = _buffer_stream(source), catalog, get_pipeline
        self._label, self._source_name = label or get_source_name(source), get_source_name(source) or label
        self._calibrate, self._max_pixels = calibrate, max_pixels
        self._digest: str | None = None
        self._cached: tuple[int, PhotoResult] | None = None  # with its catalog revision

    def _load_image(self, min_diagonal: float = math.inf) -> ImagePyramid:
        """Decodes no finer than `min_diagonal` needs. Measuring needs every pixel."""
        min_diagonal = math.inf if self._calibrate else min_diagonal
        photo = read_photo(self._source, self._source_name, min_diagonal=min_diagonal, max_pixels=self._max_pixels)
        if self._calibrate:
            return self._calibrate(photo.pixels, self._source_name, photo.focal_length_px)
        return ImagePyramid(photo.pixels, reduction=photo.reduction)

    def _get_digest(self, image: ImagePyramid | None) -> str:
        """Uses the pixels of `image` if they are at full resolution."""
        if self._digest is None:
            if image and len(image.pixels) == image.height:
                pixels = image.pixels
            else:
                pixels = read_photo(self._source, self._source_name, max_pixels=self._max_pixels).pixels
            self._digest = StoredImage.compute_digest(pixels)
        return self._digest

    @property
    def digest(self) -> str:
        """The SHA-256 of the upright pixels, under which the corrections are stored."""
        return self._get_digest(None)

    def process(self) -> PhotoResult:
        """Runs the pipeline with the photo's corrections, unless the catalog is unchanged since the last call."""
        pipeline, cached = self._get_pipeline(), self._cached
        revision = pipeline.gallery.feature_cache.revision
        if cached and cached[0] == revision:
            return cached[1]
        image = self._load_image(pipeline.get_required_diagonal())
        is_candidate = _may_have_corrections(self._catalog, image)
        steps = self._catalog.list_correction_steps(self._get_digest(image)) if is_candidate else []
        hook = CorrectionHook(pipeline, steps, self._catalog.list_drawn_names())
        output = pipeline.process_image(image, self._label, corrections=hook)
        if hook.is_accepted:  # a warning about the calibration is not about the count, and stays
            warnings = [image.plane.warning] if image.plane and image.plane.warning else []
            output = replace(output, scene=replace(output.scene, warnings=warnings))
        result = PhotoResult(
            **{field.name: getattr(output, field.name) for field in fields(output)},
            corrections=[hook.applied.get(one.instance) for one in output.detections],
            removed_boxes=hook.removed_boxes,
            is_accepted=hook.is_accepted,
            has_corrections=bool(steps),
            plane=image.plane,
        )
        self._cached = revision, result
        return result

    def _validate_name(self, name: str, allow_similar: bool) -> str:
        name = validate_name(name)
        if not allow_similar:
            check_distinct_name(name, self._catalog.list_parts())
        return name

    def _commit_edit(
        self,
        summary: str,
        corrections: Sequence[Correction],
        *,
        image: ImagePyramid | None = None,
        replaced_boxes: Sequence[Box] = (),
        example_boxes: Sequence[Box] = (),
        name: str | None = None,
        previous_names: Sequence[str | None] = (),
    ) -> Edit:
        """Stores `corrections`, and the annotation that the other arguments describe; see `prepare_annotation`."""
        image = image or self._load_image()
        with limit_blas_threads():
            annotation = prepare_annotation(
                self._get_pipeline().gallery.feature_cache,
                image,
                example_boxes,
                name,
                image_name=get_file_name(self._source_name or self._source),
                previous_names=previous_names,
                replaced_boxes=replaced_boxes,
            )
        digest, signature = self._get_digest(image), _compute_signature(image)
        with self._catalog.begin_edit(summary):
            annotation.write_to(self._catalog)
            self._catalog.add_corrections(digest, signature, corrections)
            return self._catalog.list_edits(1)[0]

    def name_parts(self, boxes: Sequence[Box], name: str, *, allow_similar: bool = False) -> Edit:
        """Gives the parts `name`, and teaches up to five of them as its examples."""
        name, result = self._validate_name(name, allow_similar), self.process()
        indexes, parts = _select_parts(result, boxes), result.scene.parts
        return self._commit_edit(
            f"name {len(indexes)} as {name}",
            [create_correction(_get_part_kind(result, index), _get_shape(result, index), name) for index in indexes],
            replaced_boxes=[parts[index].box for index in indexes if parts[index].name != name],
            example_boxes=[one.box for one in select_representative_parts(result, indexes, _MAX_EXAMPLES_PER_EDIT)],
            name=name,
            previous_names=[parts[index].name for index in indexes],
        )

    def add_part(self, box: Box, name: str | None = None, *, allow_similar: bool = False) -> Edit:
        """States that `box` encloses one part, which replaces its fragments or is cut out of a merged instance.

        With `name`, it is also taught as an example.
        """
        name = None if name is None else self._validate_name(name, allow_similar)
        result, image = self.process(), self._load_image()
        corners = np.reshape(np.array(box, float), (2, 2)).cumsum(axis=0).clip(0, (image.width, image.height))
        (x, y), (width, height) = corners[0].tolist(), (corners[1] - corners[0]).tolist()
        if not (width >= _MIN_BOX_SIDE_PX and height >= _MIN_BOX_SIDE_PX):
            raise CatalogError(f"the box {list(box)} must cover at least {_MIN_BOX_SIDE_PX} pixels each way")
        network = self._get_pipeline().gallery.feature_extractor.segmentation_network
        shape = segment_box(network, image, (x, y, width, height), [one.instance.shape for one in result.detections])
        return self._commit_edit(
            f"add {name or 'a part'}",
            [create_correction(CorrectionKind.DRAWN, shape, name)],
            image=image,
            replaced_boxes=[shape.box],
            example_boxes=[shape.box] if name else [],
            name=name,
        )

    def remove_parts(self, boxes: Sequence[Box]) -> Edit:
        """Marks parts as no part. Those that were not drawn and resemble no kept part become negative examples."""
        result = self.process()
        indexes, parts = _select_parts(result, boxes), result.scene.parts
        negative_indexes = [
            index
            for index in select_distinct_parts(result, indexes)
            if _get_part_kind(result, index) is not CorrectionKind.DRAWN
        ]
        negatives = select_representative_parts(result, negative_indexes, _MAX_EXAMPLES_PER_EDIT)
        return self._commit_edit(
            f"mark {len(indexes)} as no part",
            [create_correction(CorrectionKind.NO_PART, _get_shape(result, index)) for index in indexes],
            replaced_boxes=[parts[index].box for index in indexes],
            example_boxes=[part.box for part in negatives],
            previous_names=[parts[index].name for index in indexes],
        )

    def split_part(self, box: Box, *, count: int = 2, line: Line | None = None) -> Edit:
        """Splits a part into `count` parts or, with `line`, in two along it. They keep a name that the user gave."""
        if not 2 <= count <= MAX_SPLIT_COUNT:
            raise CatalogError(f"a part splits into 2 to {MAX_SPLIT_COUNT} parts, not {count}")
        result, image = self.process(), self._load_image()
        (index,) = _select_parts(result, [box])
        shape, correction = _get_shape(result, index), result.corrections[index]
        network = self._get_pipeline().gallery.feature_extractor.segmentation_network
        pieces = cut_shape(shape, line) if line else split_shape(network, image, shape, count)
        if len(pieces) < (2 if line else count):
            raise CatalogError("the line must cross the part" if line else f"the part is too small for {count} pieces")
        name = correction.name if correction else None
        return self._commit_edit(
            f"split a part into {len(pieces)}",
            [create_correction(_get_part_kind(result, index), piece, name) for piece in pieces],
            image=image,
            replaced_boxes=[shape.box],
        )

    def join_parts(self, boxes: Sequence[Box], name: str | None = None, *, allow_similar: bool = False) -> Edit:
        """Joins fragments into one part, and teaches it as `name`, which defaults to that of the largest fragment."""
        result = self.process()
        indexes = _select_parts(result, boxes)
        if len(indexes) < 2:
            raise CatalogError("joining takes at least 2 different parts")
        largest = result.scene.parts[max(indexes, key=lambda index: _get_shape(result, index).area)]
        name = largest.name if name is None else self._validate_name(name, allow_similar)
        shape = merge_shapes([_get_shape(result, index) for index in indexes])
        return self._commit_edit(
            f"join {len(indexes)} parts",
            [create_correction(CorrectionKind.PART, shape, name)],
            replaced_boxes=[result.scene.parts[index].box for index in indexes],
            example_boxes=[shape.box] if name else [],
            name=name,
        )

    def accept_count(self) -> Edit:
        """Fixes the parts and their names as they are, without warnings. Later corrections still apply."""
        result = self.process()
        corrections = [
            create_correction(_get_part_kind(result, index), _get_shape(result, index), part.name)
            for index, part in enumerate(result.scene.parts)
        ]
        summary = f"accept a count of {result.scene.total}"
        return self._commit_edit(summary, [Correction(CorrectionKind.ACCEPTED), *corrections])

    def clear_corrections(self) -> Edit:
        """Removes the photo's corrections. The examples that they taught stay."""
        digest = self.digest
        with self._catalog.write_transaction():
            self._catalog.clear_corrections(digest)
            return self._catalog.list_edits(1)[0]

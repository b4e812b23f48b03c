"""The public facade: a catalog, its networks, perhaps a workspace, and the `Pipeline` that they make."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from partsight.catalog import Catalog, Example
from partsight.catalog.validation import check_distinct_name
from partsight.classification.onnx_classifier import OnnxClassifier, is_blank_class
from partsight.enrollment.annotation import prepare_annotation
from partsight.enrollment.enrollment import EnrollmentResult, enroll_images
from partsight.enrollment.review import check_recognition, collect_example_warnings, draw_contact_sheet
from partsight.errors import CatalogError, NameConflictError, NetworkError, prefix_errors
from partsight.gallery.feature_cache import load_feature_cache
from partsight.gallery.features import FeatureExtractor
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.config import PipelineConfig
from partsight.inference.pipeline import Pipeline
from partsight.io.images import MAX_PIXELS, ImageSource, estimate_memory_fraction, expand_image_sources
from partsight.io.labels import Label, LabeledImage, read_labeled_dataset
from partsight.photo import Photo, PhotoCalibrator
from partsight.results import Box, Scene
from partsight.runtime.blas import limit_blas_threads
from partsight.segmentation.registry import LEARNED_SEGMENTER_NAME, create_segmenter
from partsight.utils.names import validate_name
from partsight.utils.parallel import map_in_threads
from partsight.utils.progress import ProgressWrapper, ignore_progress

if TYPE_CHECKING:
    from partsight.workspace import Workspace


class Recognizer:
    """Finds and names the parts in photos, from what a catalog holds.

    The catalog's file is made by the first teaching; without a path it lives in memory. Edits by other processes take
    effect at the next `find`. With a `workspace`, from `partsight calibrate`, parts are measured in millimeters.
    `threads` is for the networks, and 0 means one for each core. `finder` and `namer` choose the papers' methods:
    a segmenter by name, and a model from `partsight train` in place of the catalog's names. With `assume_taught`,
    every part gets its likeliest name, and none is unknown.
    """

    def __init__(
        self,
        catalog: str | os.PathLike[str] | None = None,
        *,
        workspace: str | os.PathLike[str] | Workspace | None = None,
        threads: int = 0,
        finder: str | None = None,
        namer: str | os.PathLike[str] | None = None,
        assume_taught: bool = False,
    ) -> None:
        self._segmenter = create_segmenter(finder or LEARNED_SEGMENTER_NAME)
        self._classifier = None if namer is None else OnnxClassifier(namer, threads)
        if isinstance(workspace, str | os.PathLike):
            from partsight.workspace import Workspace

            workspace = Workspace.load(workspace)
        self.workspace = workspace
        self.catalog = Catalog(catalog)
        self._threads, self._assume_taught = threads, assume_taught
        self._extractor: tuple[int, FeatureExtractor] | None = None  # with the edit that stored them
        self._gallery: Gallery | None = None
        self._pipeline: Pipeline | None = None
        self._gallery_lock = threading.Lock()

    @property
    def feature_extractor(self) -> FeatureExtractor:
        """The current networks: the catalog's own, or else the shipped ones."""
        with self.catalog.read_transaction():
            if self._extractor is None or self._extractor[0] != self.catalog.tuning_edit_id:
                try:
                    self._extractor = (
                        self.catalog.tuning_edit_id,
                        FeatureExtractor.from_tuned_models(self.catalog.get_tuned_models(), self._threads),
                    )
                except NetworkError as error:
                    raise CatalogError(f"{self.catalog.path}: {error}; run: partsight tune --undo") from error
        return self._extractor[1]

    @property
    def gallery(self) -> Gallery:
        """The gallery of the catalog's current revision."""
        return self.warm_up()

    @property
    def class_names(self) -> list[str]:
        """The names that `find` may give."""
        if self._classifier:
            return [name for name in self._classifier.class_names if not is_blank_class(name)]
        return [part.name for part in self.catalog.list_parts()]

    def warm_up(self, progress: ProgressWrapper = ignore_progress) -> Gallery:
        """Does now what the next `find` would do first. After an upgrade, that may be to rebuild the cache."""
        with self._gallery_lock:
            previous = self._gallery.feature_cache if self._gallery else None
            if self._gallery is None or self._gallery.feature_cache.revision != self.catalog.revision:
                with limit_blas_threads():
                    self._gallery = Gallery(
                        load_feature_cache(self.catalog, self.feature_extractor, previous, progress)
                    )
            return self._gallery

    def get_pipeline(self, *, assume_taught: bool | None = None) -> Pipeline:
        """Returns the pipeline that every interface uses for inference, rebuilt if `catalog.revision` has changed.

        `assume_taught` overrides the recognizer's setting.
        """
        gallery, pipeline = self.warm_up(), self._pipeline
        if pipeline is None or pipeline.gallery is not gallery:
            self._pipeline = pipeline = Pipeline.from_gallery(
                gallery,
                segmenter=self._segmenter,
                classifier=self._classifier,
                config=PipelineConfig(assume_taught=self._assume_taught),
                heights_mm={one.name: one.height_mm for one in self.catalog.list_parts() if one.height_mm is not None},
            )
        if assume_taught is None:
            return pipeline
        return replace(pipeline, config=replace(pipeline.config, assume_taught=assume_taught))

    def calibrate_image(
        self, pixels: np.ndarray, label: str | None = None, focal_length_px: float | None = None
    ) -> ImagePyramid:
        """With the workspace's plane, if there is a workspace. `label` is for messages."""
        image = ImagePyramid(pixels)
        with prefix_errors(label):
            image.plane = self.workspace.locate_plane(image, focal_length_px) if self.workspace else None
        return image

    def open_photo(
        self,
        photo: ImageSource,
        *,
        label: str | None = None,
        calibrate: PhotoCalibrator | None = None,
        assume_taught: bool | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> Photo:
        """Returns `photo` as an object to process and correct. It is decoded on first use.

        Args:
            photo: As for `find`.
            label: As for `find`.
            calibrate: Replaces `calibrate_image`.
            assume_taught: Overrides the recognizer's setting.
            max_pixels: A larger photo raises `ImageTooLargeError`.
        """
        calibrate = calibrate or (self.calibrate_image if self.workspace else None)
        get_pipeline = partial(self.get_pipeline, assume_taught=assume_taught)
        return Photo(photo, self.catalog, get_pipeline, label=label, calibrate=calibrate, max_pixels=max_pixels)

    def find(self, photo: ImageSource, *, label: str | None = None) -> Scene:
        """Finds, names and measures the parts in `photo`, and applies the corrections that it has.

        Args:
            photo: A path, encoded bytes, a binary file, a PIL image, or an RGB or gray array of bytes.
            label: Names the photo in messages and in `Scene.photo`, where it has no path.

        Raises:
            PartsightError: If the photo cannot be read, or if the catalog's path names no file.
        """
        if not self._classifier:
            self.catalog.check_exists()
        return self.open_photo(photo, label=label).process().scene

    def find_all(self, photos: ImageSource | Iterable[ImageSource]) -> Iterator[Scene]:
        """In order, on every core. A directory stands for its photos."""
        return (
            job.result() for job in map_in_threads(self.find, expand_image_sources(photos), estimate_memory_fraction)
        )

    def teach(
        self, name: str, photos: ImageSource | Iterable[ImageSource], *, progress: ProgressWrapper = ignore_progress
    ) -> EnrollmentResult:
        """Each photo shows one or several copies of the part."""
        label = Label(validate_name(name))
        return self.teach_labeled_images(
            [LabeledImage(photo, [label]) for photo in expand_image_sources(photos)], progress=progress
        )

    def teach_set(
        self, path: str | os.PathLike[str], *, progress: ProgressWrapper = ignore_progress
    ) -> EnrollmentResult:
        """A COCO, YOLO, VOC or LabelMe set, perhaps partly labeled, or a subdirectory of photos for each part."""
        return self.teach_labeled_images(read_labeled_dataset(path), progress=progress)

    def teach_labeled_images(
        self, photos: Sequence[LabeledImage], *, progress: ProgressWrapper = ignore_progress
    ) -> EnrollmentResult:
        previous_parts = self.catalog.list_parts()
        result = enroll_images(self.catalog, self.feature_extractor, photos, self.calibrate_image, progress=progress)
        for name in sorted({example.name for example in result.examples}):
            try:
                check_distinct_name(name, previous_parts)
            except NameConflictError as error:
                result.notes.append(f"{error}; if they are one part, merge them with: partsight parts rename --merge")
        result.notes += self.collect_example_warnings(result.examples)
        pipeline = Pipeline.from_gallery(self.gallery)
        cache = pipeline.gallery.feature_cache
        result.notes += check_recognition(result.examples, cache, lambda image: pipeline.process_image(image).scene)
        return result

    def teach_mesh(
        self,
        name: str,
        path: str | os.PathLike[str],
        *,
        colour: str | None = None,
        unit: str | None = None,
        progress: ProgressWrapper = ignore_progress,
    ) -> EnrollmentResult:
        """From an STL, OBJ or PLY file. `colour` is steel, brass or as in CSS; `unit` is mm, cm, in or m."""
        from partsight.enrollment.meshes import render_mesh_examples

        renders = render_mesh_examples(path, validate_name(name), color=colour, unit=unit)
        result = enroll_images(
            self.catalog, self.feature_extractor, renders.images, renders.calibrate_image, progress=progress
        )
        result.notes.insert(0, renders.note)
        return result

    def teach_empty(
        self, photos: ImageSource | Iterable[ImageSource], *, progress: ProgressWrapper = ignore_progress
    ) -> EnrollmentResult:
        """The photos show the bare surface, whose stains and fixtures are then never taken for parts."""
        images = [LabeledImage(photo) for photo in expand_image_sources(photos)]
        return enroll_images(
            self.catalog, self.feature_extractor, images, self.calibrate_image, is_background=True, progress=progress
        )

    def annotate_boxes(
        self,
        photo: ImagePyramid,
        boxes: Sequence[Box],
        name: str | None,
        *,
        image_name: str = "image",
        previous_name: str | None = None,
    ) -> int:
        """Teaches or corrects what the boxes hold; without a name, that it is no part. Returns the edit, to undo."""
        with limit_blas_threads():
            annotation = prepare_annotation(
                self.gallery.feature_cache, photo, boxes, name, image_name=image_name, previous_names=[previous_name]
            )
        return annotation.write_to(self.catalog)

    def collect_example_warnings(self, examples: Sequence[Example]) -> list[str]:
        """Says which of `examples` do not fit their name, and which of their names cannot be told from another."""
        classifier = self.gallery.classifier
        return collect_example_warnings(examples, self.catalog, classifier) if classifier else []

    def draw_contact_sheet(self, examples: Sequence[Example]) -> Image.Image:
        return draw_contact_sheet(examples, self.catalog, self.gallery.feature_cache, self.gallery.classifier)

    def close(self) -> None:
        self.catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()

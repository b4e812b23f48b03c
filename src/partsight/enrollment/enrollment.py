"""One enrollment, from images to a single edit of the catalog. Nothing is written until every image has been read."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO

import numpy as np

from partsight.catalog import Catalog, Example, StoredImage
from partsight.catalog.cache_keys import build_example_key
from partsight.enrollment.selection import select_instances
from partsight.errors import PartsightError, TeachingError
from partsight.gallery.feature_cache import build_feature_cache, estimate_stored_memory_fraction
from partsight.gallery.features import ExampleFeatures, FeatureExtractor, ImageFeatures
from partsight.gallery.gallery import Gallery
from partsight.gallery.serialization import serialize_example_features, serialize_image_features
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.io.images import get_file_name, get_source_name, read_image
from partsight.io.labels import Label, LabeledImage
from partsight.results import Box
from partsight.utils.parallel import map_in_threads
from partsight.utils.progress import ProgressWrapper, ignore_progress
from partsight.utils.subsampling import subsample_evenly

ImageCalibrator = Callable[[np.ndarray, str | None], ImagePyramid]
"""Calibrates an image's pixels, given its name for messages, where there is a workspace."""

_MIN_DUPLICATE_IOU = 0.8
_MAX_OTHER_IMAGES = 24


@dataclass
class EnrollmentResult:
    """The outcome of a call to `teach`."""

    examples: list[Example] = field(default_factory=list)
    background_count: int = 0
    notes: list[str] = field(default_factory=list)
    """What the user should look at: photos that taught nothing, odd examples, parts that cannot be told apart."""


@dataclass
class _Entry:
    source: str
    stored: StoredImage  # without its bytes, which wait in the spool
    span: tuple[int, int]
    image_features: ImageFeatures
    name: str | None  # for an image without boxes
    boxes: list[tuple[str, Box]]
    plane: Plane | None


class _Enrollment:
    def __init__(
        self, catalog: Catalog, extractor: FeatureExtractor, spool: IO[bytes], progress: ProgressWrapper
    ) -> None:
        self._catalog, self._extractor, self._spool = catalog, extractor, spool
        self._cache = build_feature_cache(catalog, extractor, progress=progress)
        self._examples_by_image = self._cache.group_examples_by_image()
        self._background_digests = set(self._cache.background_digests)
        self._entries: dict[str, _Entry] = {}
        self.notes: list[str] = []
        self.duplicate_count = 0

    def _load_spooled_image(self, entry: _Entry) -> StoredImage:
        self._spool.seek(entry.span[0])
        return replace(entry.stored, jpeg=self._spool.read(entry.span[1]))

    @cached_property
    def _gallery(self) -> Gallery:
        return Gallery(self._cache)

    def _find_taught_names(self, image: ImageFeatures) -> list[str]:
        return sorted({name for name in self._gallery.match_taught_classes(image) if name})

    def _select_new_labels(self, source: str, digest: str, labels: list[Label]) -> list[Label]:
        known = [Label(example.name, example.box) for example in self._examples_by_image.get(digest, [])]
        if entry := self._entries.get(digest):
            known += [Label(entry.name)] if entry.name else [Label(*pair) for pair in entry.boxes]
        new_labels = []
        for label in dict.fromkeys(Label(label.name, label.box) for label in labels):
            duplicates = [
                other
                for other in known
                if not (other.box and label.box) or compute_box_iou([other.box], [label.box])[0, 0] > _MIN_DUPLICATE_IOU
            ]
            if not duplicates:
                new_labels.append(label)
            elif any(other.name == label.name for other in duplicates):
                self.duplicate_count += 1
            else:
                self.notes.append(
                    f"{source}: not taught as {label.name!r}, because it is taught as {duplicates[0].name!r}"
                )
        return new_labels

    def add_image(self, labeled: LabeledImage, calibrate: ImageCalibrator, *, is_background: bool) -> None:
        pixels, labels = labeled.load_image_and_labels()
        source, stored = (
            get_source_name(labeled.source) or "the image",
            StoredImage.from_pixels(pixels, get_file_name(labeled.source)),
        )
        digest = stored.digest
        if is_background and self._examples_by_image.get(digest):
            raise PartsightError(
                f"{source}: is taught as {self._examples_by_image[digest][0].name!r}, so it is no bare surface"
            )
        if labels and digest in self._background_digests:
            raise PartsightError(f"{source}: is taught as the bare surface, so it shows no part")
        self.duplicate_count += is_background and digest in self._background_digests
        labels = self._select_new_labels(source, digest, labels)
        boxes = [(label.name, label.box) for label in labels if label.box]
        if digest in self._entries:
            self._entries[digest].boxes += boxes
        elif labels or (is_background and digest not in self._background_digests):
            span = self._spool.seek(0, 2), self._spool.write(stored.jpeg)
            image_features = self._extractor.extract_image_features(
                image := calibrate(pixels, source), [box for _, box in boxes]
            )
            if is_background and (names := self._find_taught_names(image_features)):
                raise PartsightError(
                    f"{source}: shows {', '.join(map(repr, names))}, so it is no bare surface; remove it"
                )
            name = next((label.name for label in labels if label.box is None), None)
            self._entries[digest] = _Entry(
                source, replace(stored, jpeg=b""), span, image_features, name, boxes, image.plane
            )

    def _get_other_images(self, name: str) -> list[ImageFeatures]:
        new = {digest: entry.image_features for digest, entry in self._entries.items() if entry.name != name}
        digests = [
            *new,
            *(
                digest
                for digest, own in self._examples_by_image.items()
                if all(example.name != name for example in own)
            ),
        ]
        chosen = digests[subsample_evenly(digests, _MAX_OTHER_IMAGES)]
        return [new.get(digest) or self._cache.get_image_features(digest) for digest in chosen]

    def select_boxes(self) -> None:
        backgrounds = list(map(self._cache.get_image_features, self._background_digests))
        for name in dict.fromkeys(entry.name for entry in self._entries.values() if entry.name):
            entries = [entry for entry in self._entries.values() if entry.name == name]
            selections = select_instances(
                [entry.image_features for entry in entries], self._get_other_images(name), backgrounds
            )
            for entry, selection in zip(entries, selections, strict=True):
                entry.boxes += [(name, box) for box in selection.boxes]
                if not selection.boxes:
                    self.notes.append(
                        f"{entry.source}: no part found; move nearer, or use a plain surface of another color"
                    )
                if selection.rejected_count:
                    self.notes.append(
                        f"{entry.source}: left out {selection.rejected_count} unlike the rest; check the sheet"
                    )

    def _extract_examples(self, stored: StoredImage) -> list[tuple[Example, ExampleFeatures]]:
        image, boxes = ImagePyramid(read_image(stored.open_image())), self._entries[stored.digest].boxes
        return [
            (Example(0, name, stored.digest, box), self._extractor.extract_example_features(image, box))
            for name, box in boxes
        ]

    def _extract_all_examples(self, entries: Iterable[_Entry]) -> Iterator[tuple[Example, dict[str, np.ndarray]]]:
        for job in map_in_threads(
            self._extract_examples,
            map(self._load_spooled_image, entries),
            estimate_stored_memory_fraction,
            self._extractor.threads,
        ):
            for example, features in job.result():
                if not len(features.outline):
                    source = self._entries[example.image_digest].source
                    self.notes.append(
                        f"{source}: no outline found in the box of {example.name!r}, so the whole box is used"
                    )
                yield example, serialize_example_features(features)

    def write_edit(self, progress: ProgressWrapper, *, is_background: bool) -> EnrollmentResult:
        entries = [entry for entry in self._entries.values() if entry.boxes or is_background]
        if not entries:
            if not self.duplicate_count:
                raise TeachingError(*self.notes or ["there is no labeled part to learn from"])
            return EnrollmentResult(notes=self.notes)
        extracted = list(self._extract_all_examples(progress(entries, "Learning")))
        names = sorted({example.name for example, _ in extracted})
        summary = f"teach {', '.join(names[:3]) + ', ...' * (len(names) > 3) or 'the bare surface'}"
        background_digests = [entry.stored.digest for entry in entries] if is_background else []
        arrays = {build_example_key(example): features for example, features in extracted}
        arrays |= {entry.stored.digest: serialize_image_features(entry.image_features) for entry in entries}
        with self._catalog.write_transaction():
            planes = {entry.stored.digest: entry.plane.to_json() for entry in entries if entry.plane}
            examples = [example for example, _ in extracted]
            added = self._catalog.add_examples(
                summary, map(self._load_spooled_image, entries), examples, background_digests, planes=planes
            )
            self._catalog.write_cache_entries(self._extractor.cache_key, self._cache.pending_entries | arrays)
        return EnrollmentResult(added, len(background_digests), self.notes)


def enroll_images(
    catalog: Catalog,
    extractor: FeatureExtractor,
    images: Sequence[LabeledImage],
    calibrate: ImageCalibrator,
    *,
    is_background: bool = False,
    progress: ProgressWrapper = ignore_progress,
) -> EnrollmentResult:
    """With `is_background`, the images have no labels, and are refused if they show a taught part."""
    with tempfile.TemporaryFile() as spool:  # so that memory does not grow with the images' size
        enrollment, problems = _Enrollment(catalog, extractor, spool, progress), []
        for labeled in progress(images, "Reading"):
            try:
                enrollment.add_image(labeled, calibrate, is_background=is_background)
            except PartsightError as error:
                problems.append(str(error))
        if problems:
            raise TeachingError(*problems)
        enrollment.select_boxes()
        result = enrollment.write_edit(progress, is_background=is_background)
    if enrollment.duplicate_count:
        result.notes.append(f"skipped {enrollment.duplicate_count} that the catalog has already")
    return result

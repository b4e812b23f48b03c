"""Loads and preprocesses training crops from class directories, a catalog or a labeled dataset."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from partsight.catalog import Catalog
from partsight.classification.onnx_classifier import BLANK_CLASS_NAME, extract_input_crop
from partsight.classification.preprocessing import Preprocessor
from partsight.errors import CatalogError, FormatError, ImageError
from partsight.gallery.feature_cache import load_feature_cache
from partsight.gallery.features import FeatureExtractor
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou
from partsight.io.files import open_binary_file
from partsight.io.images import get_source_name, is_system_file, list_image_files
from partsight.io.labels import Label, LabeledImage, read_labeled_dataset
from partsight.results import Box
from partsight.segmentation import Segmenter
from partsight.segmentation.instances import ScaleHints
from partsight.segmentation.multiscale import segment_at_scales, select_scales
from partsight.utils.progress import ProgressWrapper, ignore_progress

MAX_GIGABYTES, MAX_CLASSES = 8, 10_000
_MAX_REPORTED_ERRORS = 10
_MASK_SIDE = 128
_MIN_IOU, _MIN_CONTAINED_FRACTION = 0.3, 0.8
_BLANKS_PER_IMAGE, _BLANK_ATTEMPTS = 2, 20


class Sample(NamedTuple):
    name: str
    input: np.ndarray
    digest: bytes  # of the crop's pixels, to detect duplicates


@dataclass
class CropDataset:
    source: str  # for error messages
    names: list[str]
    inputs: np.ndarray
    labels: np.ndarray  # indices into `names`
    groups: np.ndarray  # equal for duplicates of one image
    has_arbitrary_rotation: bool = False  # true for crops from scenes

    @classmethod
    def from_samples(
        cls, source: object, samples: Sequence[Sample], *, has_arbitrary_rotation: bool = False
    ) -> CropDataset:
        names, labels = np.unique([sample.name for sample in samples], return_inverse=True)
        _, groups = np.unique([sample.digest.hex() for sample in samples], return_inverse=True)
        return cls(
            str(source),
            names.tolist(),
            np.array([sample.input for sample in samples]),
            labels,
            groups,
            has_arbitrary_rotation,
        )

    def remap_labels(self, names: Sequence[str]) -> np.ndarray:
        """Return the labels as indices into `names`, which must include every class of this dataset."""
        if unknown_names := sorted(set(self.names) - set(names)):
            raise FormatError(f"{self.source}: has classes that the model lacks: {', '.join(unknown_names[:5])}")
        return np.array([list(names).index(name) for name in self.names])[self.labels]


def _create_sample(name: str, crop: np.ndarray, mask: np.ndarray | None, preprocessor: Preprocessor) -> Sample:
    digest = hashlib.blake2b(np.ascontiguousarray(crop).data, digest_size=12)
    digest.update(repr(crop.shape).encode())
    return Sample(name, preprocessor(crop, mask), digest.digest())


def _rasterize_outline(outline: Sequence[Sequence[float]]) -> np.ndarray | None:
    if not len(outline):
        return None
    points = np.subtract(outline, np.min(outline, axis=0))
    corners = np.rint(points * (_MASK_SIDE - 1) / max(points.max(), 1)).astype(np.int32)
    return cv2.fillPoly(np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8), [corners], 255)


def _is_catalog(path: Path) -> bool:
    with open_binary_file(path) as file:
        return file.read(6) == b"SQLite"


def _read_catalog_images(path: Path) -> Iterator[LabeledImage]:
    with closing(Catalog(path)) as catalog:
        feature_cache = load_feature_cache(catalog, FeatureExtractor.from_tuned_models(catalog.get_tuned_models()))
        for digest, examples in feature_cache.group_examples_by_image().items():
            labels = [
                Label(example.name, example.box, tuple(map(tuple, feature_cache.get_example_features(example).outline)))
                for example in examples
            ]
            yield LabeledImage(catalog.get_image(digest).open_image(), labels)


def _compute_contained_fraction(box: Box, container: Box) -> float:
    top_left = np.maximum(box[:2], container[:2])
    bottom_right = np.minimum(np.add(box[:2], box[2:]), np.add(container[:2], container[2:]))
    return float((bottom_right - top_left).clip(0).prod() / (box[2] * box[3]))


def _label_shapes(shapes: list[Shape], boxes: list[tuple[str, Box]]) -> Iterator[tuple[str, Shape]]:
    """Give each shape the name of the one box that it matches or contains, or `blank` if it overlaps none."""
    for shape, ious in zip(shapes, compute_box_iou([s.box for s in shapes], [box for _, box in boxes]), strict=True):
        matched_names = [
            name
            for (name, box), iou in zip(boxes, ious, strict=True)
            if iou > _MIN_IOU or _compute_contained_fraction(box, shape.box) > _MIN_CONTAINED_FRACTION
        ]
        if len(matched_names) == 1 or not ious.any():
            yield matched_names[0] if matched_names else BLANK_CLASS_NAME, shape


def _sample_background_boxes(image: ImagePyramid, boxes: list[Box], rng: np.random.Generator) -> list[Box]:
    """Avoid `boxes` and every segmented instance, because the image may be only partly labeled."""
    scales = select_scales([max(box[2:]) / image.diagonal for box in boxes])
    segmentation = segment_at_scales(
        FeatureExtractor.from_pretrained().segmentation_network, image, ScaleHints(scales, is_established=True)
    )
    occupied_boxes = boxes + [instance.shape.box for instance in segmentation.instances]
    image_size = np.array([image.width, image.height])
    sizes = np.maximum(image_size.min() * rng.uniform(0.05, 0.3, (_BLANK_ATTEMPTS, 2)), 1)
    candidates = np.hstack([(image_size - sizes) * rng.random(sizes.shape), sizes])
    return [
        tuple(box)
        for box in candidates[~compute_box_iou(candidates, occupied_boxes).any(axis=1)][:_BLANKS_PER_IMAGE].tolist()
    ]


def _extract_samples(
    labeled_image: LabeledImage, preprocessor: Preprocessor, segmenter: Segmenter | None, add_blanks: bool
) -> Iterator[Sample]:
    pixels, labels = labeled_image.load_image_and_labels()
    image, boxes = ImagePyramid(pixels), [(label.name, label.box) for label in labels if label.box]
    if labels and not boxes:
        yield _create_sample(labels[0].name, pixels, None, preprocessor)
    elif segmenter:
        hints = ScaleHints(select_scales([max(box[2:]) / image.diagonal for _, box in boxes]), is_established=True)
        for name, shape in _label_shapes([instance.shape for instance in segmenter(image, hints).instances], boxes):
            yield _create_sample(name, extract_input_crop(image, shape.box, preprocessor), shape.mask, preprocessor)
    else:
        rng = np.random.default_rng(int(pixels[::16, ::16].sum()))
        background_boxes = _sample_background_boxes(image, [box for _, box in boxes], rng) if add_blanks else []
        blank_labels = [Label(BLANK_CLASS_NAME, box) for box in background_boxes]
        for label in labels + blank_labels:
            if label.box:
                crop = extract_input_crop(image, label.box, preprocessor)
                yield _create_sample(label.name, crop, _rasterize_outline(label.outline), preprocessor)


def _reject_empty_classes(directory: Path) -> None:
    for entry in sorted(directory.iterdir()):
        if entry.is_dir() and not is_system_file(entry) and not list_image_files(entry):
            raise FormatError(f"{entry}: contains no images; add some to this class, or remove its directory")


def _collect_samples(
    images: Iterable[LabeledImage], source: Path, extract_samples: Callable[[LabeledImage], Iterable[Sample]]
) -> list[Sample]:
    samples: list[Sample] = []
    errors: list[str] = []
    for labeled_image in images:
        try:
            samples += extract_samples(labeled_image)
        except (ImageError, FormatError) as error:
            errors.append(str(error))
        except CatalogError as error:
            errors.append(f"{get_source_name(labeled_image.source)}: {error}")
        if len(errors) == _MAX_REPORTED_ERRORS:
            break
        if samples and len(samples) * samples[0].input.nbytes > MAX_GIGABYTES * 10**9:
            raise FormatError(f"{source}: takes more than {MAX_GIGABYTES} GB at this size; choose a smaller --size")
    if errors or not samples:
        raise FormatError("\n".join(errors) or f"{source}: has no labeled part")
    return samples


def load_dataset(
    source: str | os.PathLike[str],
    preprocessor: Preprocessor,
    *,
    segmenter: Segmenter | None = None,
    add_blanks: bool = False,
    for_evaluation: bool = False,
    progress: ProgressWrapper = ignore_progress,
) -> CropDataset:
    """Load the crops of `source` and apply `preprocessor`.

    Args:
        source: A directory with a subdirectory for each class, a catalog or a labeled dataset.
        preprocessor: Converts each crop to a network input.
        segmenter: Extracts the crops from a fully labeled dataset, as it will at inference. Its false positives
            become the class `blank`.
        add_blanks: Without `segmenter`, sample the class `blank` from the background.
        for_evaluation: Read the test split of a dataset that has splits.
        progress: Wraps the iteration over the images.
    """
    path, extract_samples = (
        Path(source),
        partial(_extract_samples, preprocessor=preprocessor, segmenter=segmenter, add_blanks=add_blanks),
    )
    if path.is_file() and _is_catalog(path):
        if segmenter:
            raise FormatError(
                f"{path}: a catalog's photos are only partly labeled, so --finder cannot extract crops from them"
            )
        return CropDataset.from_samples(
            path, _collect_samples(_read_catalog_images(path), path, extract_samples), has_arbitrary_rotation=True
        )
    images = read_labeled_dataset(path, for_evaluation=for_evaluation)
    are_scenes = any(image.label_path for image in images)
    if not are_scenes:
        if segmenter:
            raise FormatError(f"{path}: already contains crops; --finder needs a dataset with boxes")
        _reject_empty_classes(path)
    samples = _collect_samples(progress(images, "Reading"), path, extract_samples)
    return CropDataset.from_samples(path, samples, has_arbitrary_rotation=are_scenes)


def validate_training_dataset(dataset: CropDataset) -> None:
    if len(dataset.names) < 2:
        raise FormatError(f"{dataset.source}: has only the class {dataset.names[0]!r}, and a classifier needs two")
    if dataset.groups.max() == 0:
        raise FormatError(f"{dataset.source}: all its images are identical")
    if len(dataset.names) > MAX_CLASSES:
        raise FormatError(f"{dataset.source}: has more than the limit of {MAX_CLASSES:,} classes")

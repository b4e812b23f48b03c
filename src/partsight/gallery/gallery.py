"""All that inference takes from one revision of a catalog."""

from collections import Counter
from functools import cached_property

import numpy as np

from partsight.catalog import Example
from partsight.classification.background import BackgroundDescriptor, BackgroundMatch, BackgroundModel
from partsight.classification.gallery_classifier import GalleryClassifier
from partsight.classification.support_set import ClassIndex, SupportSet
from partsight.gallery.feature_cache import FeatureCache
from partsight.gallery.features import ImageFeatures
from partsight.gallery.negatives import NegativeExampleSet, compute_recurrence_fractions
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.segmentation.instances import ScaleHints
from partsight.segmentation.multiscale import select_scales
from partsight.utils.subsampling import subsample_evenly

MAX_UNJITTERED_SHIFT = 0.3
"""Beyond this domain shift, the classifier that has also seen color-jittered views takes over."""
_MAX_BACKGROUND_IMAGES = 150
_MIN_FIXTURE_IMAGES, _MAX_FIXTURE_IMAGES = 4, 100
_MIN_FIXTURE_RECURRENCE, _MAX_EXAMPLE_RECURRENCE = 0.15, 0.15
_MAX_NEGATIVE_PROBABILITY = 0.8


def _select_background_images(cache: FeatureCache) -> list[str]:
    """The digests of the real images whose backgrounds are compared. Each class's first comes before any second."""
    seen: Counter[str] = Counter()
    ranks = dict.fromkeys(cache.background_digests, 0)
    for example, is_rendered in zip(cache.examples, cache.summary.rows["rendered"].tolist(), strict=True):
        if not is_rendered and example.image_digest not in ranks:
            seen[example.name] += 1
            ranks[example.image_digest] = seen[example.name]
    return sorted(ranks, key=ranks.__getitem__)[:_MAX_BACKGROUND_IMAGES]


class Gallery:
    """The classifier, the expected sizes, the background model and the negative examples.

    Attributes:
        classifier: None while nothing is taught.
        relative_lengths: Each class's length over its images' diagonal; empty if one has only renders.
        scales: The scale factors, over the diagonal, that suit the teaching images.
    """

    def __init__(self, cache: FeatureCache) -> None:
        self.feature_cache, self.feature_extractor = cache, cache.feature_extractor
        digests = _select_background_images(cache)
        descriptors = [cache.get_image_features(digest).background for digest in digests]
        self._background = BackgroundModel(descriptors) if digests else None
        self.typical_clipped_fraction = self._background.clipped_fraction if self._background else 0.0
        # An image whose background is not compared is a viewpoint of its own.
        self._viewpoints = {digest: len(digests) + index for index, digest in enumerate(cache.annotations_by_digest)}
        self._viewpoints |= zip(digests, self._background.viewpoints.tolist() if self._background else [], strict=True)
        self._order = sorted(range(len(cache.examples)), key=lambda row: cache.examples[row].name)
        self.classifier: GalleryClassifier | None = None
        self.relative_lengths, self._lengths_mm, self.scales = np.empty(0), np.empty(0), list[float]()
        if cache.examples:
            support, rows = self._build_support_set(jittered=False), cache.summary.rows.take(self._order)
            self.classifier, compute_medians = GalleryClassifier(support), support.class_index.compute_medians
            self._lengths_mm = compute_medians(rows["mm_length"])
            lengths = compute_medians(np.where(support.is_rendered, np.nan, rows["length"]))
            self.relative_lengths = np.empty(0) if np.isnan(lengths).any() else lengths
            self.scales = select_scales(np.where(np.isnan(lengths), compute_medians(rows["length"]), lengths))
        self.has_cut_off_examples = any(map(self._has_cut_off_example, digests))
        self.negative_examples = self._collect_negative_examples(digests)

    def _has_cut_off_example(self, digest: str) -> bool:
        """Whether an example fills much of the image and reaches its border, as in a tight close-up."""
        image_size = self.feature_cache.get_image_features(digest).image_size
        annotations = self.feature_cache.annotations_by_digest[digest]
        boxes = np.reshape([one.box for one in annotations if isinstance(one, Example)], (-1, 2, 2)) / image_size
        reaches_border = (np.abs(boxes.cumsum(axis=1) - 0.5) > 0.485).any(axis=(1, 2))
        return bool((reaches_border & (boxes[:, 1].max(axis=1) > 0.5)).any())

    def _build_support_set(self, *, jittered: bool) -> SupportSet:
        cache, lighting = self.feature_cache, int(jittered)
        examples, rows = [cache.examples[row] for row in self._order], cache.summary.rows.take(self._order)
        counts = Counter(example.name for example in examples)
        return SupportSet(
            list(counts),
            ClassIndex(list(counts.values())),
            example_ids=np.array([example.id for example in examples]),
            viewpoints=np.array([self._viewpoints[example.image_digest] for example in examples]),
            mean_embeddings=np.ascontiguousarray(rows["means"][:, lighting]),
            view_counts=rows["views"][:, lighting],
            scatter=cache.summary.scatter_matrices[lighting],
            log_sizes=rows["size"],
            log_sizes_mm=rows["mm"],
            logit_bias=np.array([self.feature_extractor.logit_bias.get(example.id, 0.0) for example in examples]),
            is_rendered=rows["rendered"],
        )

    @cached_property
    def _jittered_classifier(self) -> GalleryClassifier:
        return GalleryClassifier(self._build_support_set(jittered=True))

    def select_classifier(self, match: BackgroundMatch) -> GalleryClassifier | None:
        """In other light, one that trusts color and brightness less. In the taught light it would do worse."""
        if self.classifier and match.domain_shift > MAX_UNJITTERED_SHIFT:
            return self._jittered_classifier
        return self.classifier

    def get_scale_hints(self, image: ImagePyramid) -> ScaleHints:
        """Returns the scales that the taught sizes suggest for `image`."""
        if image.plane and not np.isnan(self._lengths_mm).any():
            pixels_per_mm = image.plane.compute_pixels_per_mm(image.width, image.height)
            lengths = self._lengths_mm * pixels_per_mm / image.diagonal
            return ScaleHints(select_scales(lengths), is_established=True, min_length=lengths.min(initial=np.inf))
        is_established = bool(self.classifier and self.classifier.has_common_scale)
        return ScaleHints(self.scales, is_established, self.relative_lengths.min(initial=np.inf))

    def match_background(self, descriptor: BackgroundDescriptor) -> BackgroundMatch:
        return self._background.match_background(descriptor) if self._background else BackgroundMatch()

    def match_taught_classes(self, features: ImageFeatures) -> list[str | None]:
        """Returns the likeliest name of each instance of an image that is confidently some taught part, else None."""
        if not self.classifier:
            return [None] * len(features.boxes)
        match = self.match_background(features.background)
        ranked = [
            one.probabilities
            for one in self.classifier.classify_embeddings(features.embeddings, features.log_sizes, match)
        ]
        return [row[0][0] if sum(value for _, value in row) > _MAX_NEGATIVE_PROBABILITY else None for row in ranked]

    def _find_untaught_instances(self, features: ImageFeatures) -> np.ndarray:
        return np.array([name is None for name in self.match_taught_classes(features)], bool)

    def _collect_negative_examples(self, digests: list[str]) -> NegativeExampleSet:
        cache = self.feature_cache
        # A part that lay in a background image may have been taught since.
        backgrounds = [
            (features, self._find_untaught_instances(features))
            for features in map(cache.get_image_features, cache.background_digests)
        ]
        fixtures = self._find_fixtures(digests[subsample_evenly(digests, _MAX_FIXTURE_IMAGES)])
        negatives = NegativeExampleSet.from_image_features(fixtures, backgrounds)
        for negative in cache.negative_examples:
            box = np.divide(negative.box, np.tile(cache.get_image_features(negative.image_digest).image_size, 2))
            negatives = negatives.with_example(box, cache.get_example_features(negative).embeddings)
        return negatives

    def _find_fixtures(self, digests: list[str]) -> list[tuple[ImageFeatures, np.ndarray]]:
        """Instances that stay in place from image to image, and that are neither an example nor like one."""
        cache, images, example_masks = self.feature_cache, [], []
        for digest in digests:
            if boxes := [one.box for one in cache.annotations_by_digest[digest] if isinstance(one, Example)]:
                images.append(features := cache.get_image_features(digest))
                pixel_boxes = features.boxes * np.tile(features.image_size, 2)
                example_masks.append(compute_box_iou(pixel_boxes, boxes).max(axis=1) > 0.2)
        if len(images) < _MIN_FIXTURE_IMAGES:
            return []
        recurrences = compute_recurrence_fractions(images)
        # Where the examples stay in place as well, the images show one arrangement, and the rest of it are parts too.
        example_recurrences = np.concatenate(recurrences)[np.concatenate(example_masks)]
        if example_recurrences.sum() >= _MAX_EXAMPLE_RECURRENCE * len(example_recurrences):
            return []
        min_recurrence = max(_MIN_FIXTURE_RECURRENCE, 2 / (len(images) - 1))
        return [
            (features, recurs & self._find_untaught_instances(features))
            for features, recurrence, is_example in zip(images, recurrences, example_masks, strict=True)
            if (recurs := ~is_example & (recurrence >= min_recurrence)).any()
        ]

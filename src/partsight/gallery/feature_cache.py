"""The features of a catalog's images and examples: read from its cache, or computed again from the images."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from partsight.catalog import Catalog, Example, NegativeExample, StoredImage
from partsight.catalog.cache_keys import GALLERY_SUMMARY_KEY, build_example_key, parse_photo_digest
from partsight.errors import CatalogError
from partsight.gallery.features import ExampleFeatures, FeatureExtractor, ImageFeatures
from partsight.gallery.serialization import (
    Arrays,
    deserialize_example_features,
    deserialize_gallery_summary,
    deserialize_image_features,
    serialize_example_features,
    serialize_gallery_summary,
    serialize_image_features,
)
from partsight.gallery.summary import GallerySummary
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import MAX_CONCURRENT_PIXELS, read_image
from partsight.utils.parallel import map_in_threads
from partsight.utils.progress import ProgressWrapper, ignore_progress

_MIN_SUMMARY_EXAMPLES = 30  # the summary of fewer is quick to compute, and is not stored


def load_stored_image(catalog: Catalog, digest: str, plane: Plane | None = None) -> ImagePyramid:
    return ImagePyramid(read_image(catalog.get_image(digest).open_image()), plane)


def estimate_stored_memory_fraction(stored: StoredImage) -> float:
    """For `map_in_threads`."""
    return math.prod(stored.open_image().size) / MAX_CONCURRENT_PIXELS


@dataclass
class FeatureCache:
    """One revision of a catalog. Features are read on demand."""

    catalog: Catalog
    feature_extractor: FeatureExtractor
    revision: int
    examples: list[Example]
    background_digests: list[str]
    negative_examples: list[NegativeExample]
    calibrations: dict[str, str]  # a `Plane`'s JSON, by the image's digest
    annotations_by_digest: dict[str, list[Example | NegativeExample]]
    previous_summary: GallerySummary | None = None
    pending_entries: dict[str, Arrays] = field(default_factory=dict)  # by cache key
    image_features: dict[str, ImageFeatures] = field(default_factory=dict)  # those read so far

    def get_plane(self, digest: str) -> Plane | None:
        return Plane.from_json(self.calibrations[digest]) if digest in self.calibrations else None

    def compute_entries(self, stored: StoredImage, keys: set[str]) -> dict[str, Arrays]:
        """Computes the entries of those `keys` that belong to this image."""
        digest = stored.digest
        image, annotations = (
            ImagePyramid(read_image(stored.open_image()), self.get_plane(digest)),
            self.annotations_by_digest[digest],
        )
        entries = {}
        if digest in keys:
            entries[digest] = serialize_image_features(
                self.feature_extractor.extract_image_features(image, [one.box for one in annotations])
            )
        for example in annotations:
            if (key := build_example_key(example)) in keys:
                entries[key] = serialize_example_features(
                    self.feature_extractor.extract_example_features(image, example.box)
                )
        return entries

    def _load_entry[T](self, key: str, deserialize: Callable[[Arrays | None], T | None]) -> T:
        entry = deserialize(
            self.pending_entries.get(key) or self.catalog.read_cache_entry(self.feature_extractor.cache_key, key)
        )
        if entry is None:
            # The entry lacks an array, or another process has tuned the catalog and so replaced its cache.
            self.pending_entries |= self.compute_entries(self.catalog.get_image(parse_photo_digest(key)), {key})
            entry = deserialize(self.pending_entries[key])
            assert entry is not None
        return entry

    def get_example_features(self, example: Example | NegativeExample) -> ExampleFeatures:
        return self._load_entry(build_example_key(example), deserialize_example_features)

    def get_image_features(self, digest: str) -> ImageFeatures:
        if digest not in self.image_features:
            self.image_features[digest] = self._load_entry(digest, deserialize_image_features)
        return self.image_features[digest]

    @cached_property
    def summary(self) -> GallerySummary:
        """A row for each example."""
        calibrations = {digest: zlib.crc32(text.encode()) for digest, text in self.calibrations.items()}
        keys = [
            f"{build_example_key(example)} {calibrations.get(example.image_digest)}".encode()
            for example in self.examples
        ]
        return GallerySummary.from_examples(
            keys,
            self.previous_summary,
            lambda row: (self.get_example_features(e := self.examples[row]), self.get_plane(e.image_digest)),
        )

    def group_examples_by_image(self) -> dict[str, list[Example]]:
        images: dict[str, list[Example]] = defaultdict(list, {digest: [] for digest in self.background_digests})
        for example in self.examples:
            images[example.image_digest].append(example)
        return images


def build_feature_cache(
    catalog: Catalog,
    extractor: FeatureExtractor,
    previous: FeatureCache | None = None,
    progress: ProgressWrapper = ignore_progress,
) -> FeatureCache:
    """Computes what the stored cache lacks, and writes nothing. What `previous` holds is not read again."""
    with catalog.read_transaction():
        state = (
            catalog.revision,
            catalog.list_examples(),
            catalog.list_background_digests(),
            catalog.list_negative_examples(),
            catalog.get_planes(),
        )
        cached_keys = catalog.list_cache_keys(extractor.cache_key)
    cache = FeatureCache(catalog, extractor, *state, annotations_by_digest={digest: [] for digest in state[2]})
    if previous and previous.feature_extractor is extractor:
        cache.previous_summary, cache.image_features = previous.previous_summary, dict(previous.image_features)
        cache.pending_entries = {
            key: arrays for key, arrays in previous.pending_entries.items() if key not in cached_keys
        }
    annotations: list[Example | NegativeExample] = [*cache.examples, *cache.negative_examples]
    for one in annotations:
        cache.annotations_by_digest.setdefault(one.image_digest, []).append(one)
    missing_keys = (
        {*cache.annotations_by_digest, *map(build_example_key, annotations)}
        - cached_keys
        - cache.pending_entries.keys()
    )
    if digests := sorted({parse_photo_digest(key) for key in missing_keys}):
        images = map(catalog.get_image, progress(digests, "Rebuilding the catalog's cache"))
        for job in map_in_threads(
            lambda stored: cache.compute_entries(stored, missing_keys),
            images,
            estimate_stored_memory_fraction,
            extractor.threads,
        ):
            cache.pending_entries |= job.result()
    return cache


def load_feature_cache(
    catalog: Catalog,
    extractor: FeatureExtractor,
    previous: FeatureCache | None = None,
    progress: ProgressWrapper = ignore_progress,
) -> FeatureCache:
    """As `build_feature_cache`, and stores what it had to compute."""
    cache = build_feature_cache(catalog, extractor, previous, progress)
    if (is_large := len(cache.examples) >= _MIN_SUMMARY_EXAMPLES) and cache.previous_summary is None:
        cache.previous_summary = deserialize_gallery_summary(
            catalog.read_cache_entry(extractor.cache_key, GALLERY_SUMMARY_KEY)
        )
    summary = cache.summary
    new_entries = dict(cache.pending_entries)
    if is_large and summary is not cache.previous_summary:
        new_entries[GALLERY_SUMMARY_KEY] = serialize_gallery_summary(summary)
    cache.previous_summary = summary
    # A read-only catalog still works, only it opens slowly.
    with suppress(CatalogError):
        if new_entries:
            with catalog.write_transaction():
                if catalog.revision == cache.revision:  # or else some of it may be of an erased photo
                    catalog.write_cache_entries(extractor.cache_key, new_entries)
                    cache.pending_entries = {}
    return cache

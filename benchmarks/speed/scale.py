"""Times large photos, directories of many photos, and a catalog of a thousand parts."""

import hashlib
import resource
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import (
    PART_DESIGNS,
    create_taught_catalog,
    measure_median_ms,
    measure_peak_megabytes,
    print_table,
    run_command,
    save_phone_jpeg,
)

from partsight import Recognizer
from partsight.catalog.cache_keys import build_example_key
from partsight.embedding.embedder import EMBEDDING_SIZE, normalize_vectors
from partsight.gallery.serialization import serialize_example_features, serialize_image_features
from partsight.io.images import read_image
from partsight.io.labels import read_labeled_dataset
from partsight.synthesis.studio import Design, Studio

_EXAMPLES_PER_PART = 10


def _generate_image_rows(dataset: Path, temporary_directory: Path):
    with Recognizer(catalog := temporary_directory / "tools.catalog") as recognizer:
        recognizer.teach_set(dataset / "teach.json")
        paths = [labeled_image.source for labeled_image in read_labeled_dataset(dataset / "test.json")]
        phone_jpegs = [
            save_phone_jpeg(read_image(path), (4032, 3024), temporary_directory / f"{index}.jpg")
            for index, path in enumerate(paths[::6])
        ]
        size = np.mean([path.stat().st_size for path in phone_jpegs]) / 1e6
        yield (
            f"12 MP JPEG of {size:.1f} MB, file to Scene, ms",
            measure_median_ms(lambda: list(map(recognizer.find, phone_jpegs)), 5) / len(phone_jpegs),
        )
    yield "`partsight --help`, ms", measure_median_ms(lambda: run_command("--help"))
    yield (
        "`partsight find`, one small photo, ms",
        measure_median_ms(lambda: run_command("find", paths[0], "--catalog", catalog)),
    )
    large_jpeg = save_phone_jpeg(read_image(paths[0]), (8161, 6121), temporary_directory / "huge.jpg")
    yield (
        "50 MP photo, at full size and drawn, MB",
        measure_peak_megabytes("find", large_jpeg, "--catalog", catalog, "--draw", temporary_directory),
    )
    for count in (58, 580):
        (directory := temporary_directory / f"{count} photos").mkdir()
        for number in range(count):
            shutil.copyfile(paths[number % len(paths)], directory / f"{number}.jpg")
        start, cpu_seconds = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        peak = measure_peak_megabytes("find", directory, "--catalog", catalog, "--format", "json")
        seconds, cpu_seconds = (
            time.perf_counter() - start,
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_seconds,
        )
        yield f"a directory of {count}", f"{seconds:.1f} s, {peak:.0f} MB, {cpu_seconds / seconds:.1f} cores busy"


def _grow_catalog(recognizer: Recognizer, class_count: int) -> None:
    """Grow the catalog to `class_count` parts. Enrollment would take an hour, so copy and perturb features."""
    catalog, feature_cache, rng = (
        recognizer.catalog,
        recognizer.gallery.feature_cache,
        np.random.default_rng(class_count),
    )
    originals = [
        (
            example,
            catalog.get_image(example.image_digest),
            feature_cache.get_example_features(example),
            feature_cache.get_image_features(example.image_digest),
        )
        for example in feature_cache.examples[:25]
    ]
    photos, examples, arrays = [], [], {}
    for number in range(len(catalog.list_parts()), class_count):
        class_offset = rng.normal(0, 0.05, EMBEDDING_SIZE).astype(np.float32)
        for copy in range(_EXAMPLES_PER_PART):
            example, photo, example_features, image_features = originals[number % 5 * 5 + copy % 5]
            digest = hashlib.sha256(f"{number} {copy}".encode()).hexdigest()
            photos.append(replace(photo, digest=digest))
            examples.append(replace(example, name=f"part {number}", image_digest=digest))
            embeddings = normalize_vectors(
                example_features.embeddings + class_offset + rng.normal(0, 0.01, EMBEDDING_SIZE).astype(np.float32)
            )
            arrays[digest] = serialize_image_features(image_features)
            arrays[build_example_key(examples[-1])] = serialize_example_features(
                example_features._replace(embeddings=embeddings)
            )
    catalog.add_examples("teach many", photos, examples)
    catalog.write_cache_entries(recognizer.feature_extractor.cache_key, arrays)
    recognizer.warm_up()


def _generate_catalog_rows(temporary_directory: Path):
    studio, path = Studio(), temporary_directory / "large.catalog"
    tray = studio.render_image([*PART_DESIGNS.values()] * 4, 0)
    with create_taught_catalog(path, studio) as recognizer:
        for seed, class_count in enumerate((10, 1000)):
            _grow_catalog(recognizer, class_count)
            open_ms, find_ms = (
                measure_median_ms(lambda: Recognizer(path).warm_up(), 3),
                measure_median_ms(lambda: recognizer.find(tray), 60),
            )
            photos = [studio.render_image([Design("washer", seed, 60)], number) for number in range(5)]
            teach_ms = measure_median_ms(lambda: recognizer.teach(f"washer {seed}", photos), 1)  # noqa: B023
            named_count = sum(recognizer.find(tray).counts().values())
            yield f"{class_count:,}", open_ms, find_ms, f"{named_count} of 20", teach_ms


def main(data_directory: Path, _yolo_directory: Path, temporary_directory: Path) -> None:
    print_table(
        "tools-white",
        ["job", "result"],
        _generate_image_rows(data_directory / "benchmark" / "tools-white", temporary_directory),
    )
    header = ["parts", "open, ms", "find, ms", "named", "teach a new part from five photos, ms"]
    print_table("Catalogs of ten examples a part", header, _generate_catalog_rows(temporary_directory))

"""Times a tuned catalog against a copy of it with the tuning undone. Run it on an idle machine."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from peer import ROUNDS, measure_mean_ms

from partsight import Recognizer
from partsight.io.labels import read_labeled_dataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("catalog", type=Path, help="one that has been tuned once")
parser.add_argument("set", type=Path, help="the photos to time")
options = parser.parse_args()

photos = [photo.load_image_and_labels()[0] for photo in read_labeled_dataset(options.set)]
with (
    tempfile.TemporaryDirectory() as temporary_directory,
    Recognizer(options.catalog) as tuned,
    Recognizer(shutil.copy(options.catalog, temporary_directory)) as untuned,
):
    untuned.catalog.drop_tuned_models()
    rounds = [(measure_mean_ms(tuned.find, photos), measure_mean_ms(untuned.find, photos)) for _ in range(ROUNDS)]
tuned_ms, untuned_ms = map(statistics.median, zip(*rounds, strict=True))
print(f"tuned {tuned_ms:.1f} ms, untuned {untuned_ms:.1f} ms: {tuned_ms / untuned_ms - 1:+.1%}")

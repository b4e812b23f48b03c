"""The check that runs a finished catalog on its own teaching images. Inference is a stub here."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from partsight import Part, Scene
from partsight.catalog import Catalog, Example, StoredImage
from partsight.enrollment.review import check_recognition

EXAMPLE_BOX = (10, 10, 20, 20)


def create_part(name, box=EXAMPLE_BOX, candidates=()):
    return Part(name, 0.9, box, [], (0, 0), 0, candidates=candidates)


def run_check(parts_by_image):
    """Returns the notes for one example of "nut" in each image, if inference finds the given parts there."""
    min_width = 40
    images = [
        StoredImage.from_pixels(np.zeros((40, min_width + index, 3), np.uint8), f"{index}.jpg")
        for index in range(len(parts_by_image))
    ]

    def process_image(image):
        return Scene(None, image.width, image.height, parts_by_image[image.width - min_width])

    with closing(Catalog()) as catalog:
        examples = catalog.add_examples("teach", images, [Example(0, "nut", one.digest, EXAMPLE_BOX) for one in images])
        return check_recognition(examples, SimpleNamespace(catalog=catalog, get_plane=lambda _: None), process_image)


@pytest.mark.parametrize(
    ("parts", "expected_cause"),
    [
        ([], "is not found; photograph it alone"),
        ([create_part("nut", box=(0, 0, 8, 8))], "is not found; photograph it alone"),
        ([create_part("washer")], "is taken for 'washer'; photograph the side"),
        ([create_part(None)], "stays unknown; add sharp photos"),
        ([create_part(None, candidates=("washer", "ring"))], "stays unknown; add sharp photos"),
    ],
)
def test_an_unrecognized_class_gets_a_note_with_cause_and_remedy(parts, expected_cause):
    (note,) = run_check([parts] * 3)
    assert note.startswith(f"'nut' would not be recognized in 3 of 3 checked photos: in 0.jpg it {expected_cause}")


@pytest.mark.parametrize("part", [create_part("nut"), create_part(None, candidates=("washer", "nut"))])
def test_a_name_or_a_candidate_counts_as_recognized(part):
    assert run_check([[part]] * 3) == []


@pytest.mark.parametrize(
    ("is_recognized", "expected_summaries"),
    [
        ([True], []),
        ([False], ["1 of 1 checked photos: in 0.jpg"]),
        ([True, False], ["1 of 2 checked photos: in 1.jpg"]),
        ([False, True, True], []),
        ([True, False, False], ["2 of 3 checked photos: in 1.jpg"]),
    ],
)
def test_a_class_must_be_recognized_in_most_checked_photos(is_recognized, expected_summaries):
    notes = run_check([[create_part("nut")] if flag else [] for flag in is_recognized])
    assert [note.partition(" it ")[0] for note in notes] == [
        f"'nut' would not be recognized in {summary}" for summary in expected_summaries
    ]

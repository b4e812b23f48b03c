import json

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_teaching_images, render_tray

from partsight import PartsightError, Recognizer
from partsight.gallery.features import FeatureExtractor
from partsight.synthesis import kinds
from partsight.synthesis.studio import capture_pixels


def place_part(compositor, name, center, degrees):
    design = PART_DESIGNS[name]
    compositor.place_sprite(kinds.build_sprite(design.kind, design.seed), center, design.length, degrees)


def render_with_fixture(name=None, x=0):
    """Renders the part `name` at `x`, below a gear that never moves and is more prominent than a nut."""
    compositor = STUDIO.create_compositor()
    compositor.place_sprite(kinds.build_sprite("gear", 0), (320, 130), 110, 0)
    if name:
        place_part(compositor, name, (x, 340), x)
    return capture_pixels(compositor)


def test_every_copy_in_a_photo_is_an_example(empty_recognizer):
    assert len(empty_recognizer.teach("nut", STUDIO.render_image(expand_designs({"nut": 6}), 0)).examples) == 6
    assert empty_recognizer.find(render_tray()).counts() == {"nut": TRAY_COUNTS["nut"]}


def test_a_different_part_among_the_copies_is_excluded_and_reported(empty_recognizer):
    result = empty_recognizer.teach("nut", STUDIO.render_image(expand_designs({"nut": 5, "chip": 1}), 0))
    assert len(result.examples) == 5
    assert "left out 1" in result.notes[0]


def test_a_stationary_object_is_background(empty_recognizer):
    for name in ("nut", "screw"):
        result = empty_recognizer.teach(name, [render_with_fixture(name, x) for x in (100, 210, 320, 430, 540)])
        assert [example.box[1] > 250 for example in result.examples] == [True] * 5
    scene = empty_recognizer.find(render_with_fixture("nut", 260))
    assert (scene.counts(), scene.unknown) == ({"nut": 1}, 0)


def test_one_background_photo_suppresses_a_fixture(empty_recognizer):
    assert empty_recognizer.find(render_with_fixture()).unknown == 1
    assert empty_recognizer.teach_empty(render_with_fixture()).background_count == 1
    (example,) = empty_recognizer.teach("nut", render_with_fixture("nut", 100)).examples
    assert example.box[1] > 250
    assert empty_recognizer.find(render_with_fixture("nut", 400)).unknown == 0


def test_a_part_in_a_background_photo_is_counted_once_it_is_taught(empty_recognizer):
    background = STUDIO.render_image([PART_DESIGNS["nut"]], 0)
    empty_recognizer.teach_empty(background)
    assert empty_recognizer.find(background).parts == []
    empty_recognizer.teach("nut", render_teaching_images(PART_DESIGNS["nut"]))
    assert empty_recognizer.find(background).counts() == {"nut": 1}
    assert empty_recognizer.find(render_tray()).counts() == {"nut": TRAY_COUNTS["nut"]}


def test_a_background_photo_that_shows_a_taught_part_is_rejected(taught_recognizer):
    revision = taught_recognizer.catalog.revision
    with pytest.raises(PartsightError, match="shows 'nut'"):
        taught_recognizer.teach_empty(STUDIO.render_image([PART_DESIGNS["nut"]], 0))
    assert taught_recognizer.catalog.revision == revision


def test_a_part_that_is_centered_in_every_photo_is_not_background(empty_recognizer):
    for name in ("nut", "chip"):
        photos = []
        for degrees in (0, 5, 10, 15):
            compositor = STUDIO.create_compositor()
            place_part(compositor, name, (320, 240), degrees)
            photos.append(capture_pixels(compositor))
        assert len(empty_recognizer.teach(name, photos).examples) == 4
    assert empty_recognizer.find(photos[0]).counts() == {"chip": 1}


def test_a_duplicate_photo_adds_no_example(taught_recognizer):
    revision, photos = taught_recognizer.catalog.revision, render_teaching_images(PART_DESIGNS["nut"])
    assert taught_recognizer.teach("nut", photos).examples == []
    assert taught_recognizer.catalog.revision == revision
    assert len(taught_recognizer.teach("gear", render_teaching_images(UNKNOWN_DESIGNS[0], 1) * 2).examples) == 1
    with pytest.raises(PartsightError, match="because it is taught as 'nut'"):
        taught_recognizer.teach("washer", photos[0])


def test_a_photo_without_a_part_is_reported_and_the_rest_are_taught(taught_recognizer):
    Image.fromarray(STUDIO.render_image([], 0)).save("empty.png")
    result = taught_recognizer.teach("gear", ["empty.png", *render_teaching_images(UNKNOWN_DESIGNS[0], 2)])
    assert len(result.examples) == 2
    assert result.notes[0].startswith("empty.png: no part found")


def test_indistinguishable_classes_give_candidates(taught_recognizer):
    result = taught_recognizer.teach(
        "spare nut", [STUDIO.render_image([PART_DESIGNS["nut"]], seed) for seed in range(5)]
    )
    assert any("'nut' and 'spare nut' cannot be told apart" in note for note in result.notes)
    scene = taught_recognizer.find("tray.png")
    assert [set(part.candidates) for part in scene.parts if part.name is None] == [{"nut", "spare nut"}] * 4


def test_unlabeled_parts_in_a_coco_photo_are_not_background(empty_recognizer, tmp_path):
    compositor = STUDIO.scatter_parts(expand_designs(TRAY_COUNTS), 0)
    box = cv2.boundingRect((compositor.labels == 1).astype(np.uint8))
    for index in range(5):
        darkened = cv2.subtract(capture_pixels(compositor), (3 * index,) * 3)
        Image.fromarray(darkened).save(tmp_path / f"{index}.png")
    coco = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(5)],
        "categories": [{"id": 1, "name": "board"}],
        "annotations": [{"id": index, "image_id": index, "category_id": 1, "bbox": box} for index in range(5)],
    }
    (tmp_path / "set.json").write_text(json.dumps(coco))
    assert len(empty_recognizer.teach_set(tmp_path / "set.json").examples) == 5
    scene = empty_recognizer.find(capture_pixels(compositor))
    assert (scene.counts(), scene.unknown) == ({"board": 1}, 9)


def test_the_cache_is_rebuilt_for_new_weights(working_directory, monkeypatch):
    monkeypatch.setattr(FeatureExtractor, "cache_key", "a later release")
    with Recognizer("parts.catalog") as recognizer:
        assert recognizer.find("tray.png").counts() == TRAY_COUNTS
        image_digest = recognizer.catalog.list_examples()[0].image_digest
        assert recognizer.catalog.read_cache_entry("a later release", image_digest)


def test_a_photos_metadata_and_directory_are_not_stored(taught_recognizer, working_directory):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "SecretCamera"
    Image.fromarray(render_teaching_images(UNKNOWN_DESIGNS[0], 1)[0]).save("gear.jpg", exif=exif, comment="SecretPlace")
    taught_recognizer.teach("gear", working_directory / "gear.jpg")
    stored = (working_directory / "parts.catalog").read_bytes()
    assert b"gear.jpg" in stored
    assert b"Secret" not in stored
    assert working_directory.name.encode() not in stored

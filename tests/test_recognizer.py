"""`Recognizer.find` on rendered images."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_teaching_images, render_tray

from partsight import PartsightError, Recognizer
from partsight.catalog.cache_keys import GALLERY_SUMMARY_KEY, build_example_key
from partsight.gallery.features import FeatureExtractor
from partsight.geometry.shape import compute_box_iou
from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.synthesis import kinds
from partsight.synthesis.studio import Design, Studio, capture_pixels


def compute_true_boxes(compositor):
    labels = compositor.labels
    return [cv2.boundingRect((labels == label).astype(np.uint8)) for label in range(1, labels.max() + 1)]


def test_a_path_an_image_and_an_array_give_the_same_scene(taught_recognizer):
    scene = taught_recognizer.find("tray.png")
    assert (scene.photo, scene.width, scene.height) == ("tray.png", 640, 480)
    assert (scene.counts(), scene.unknown, scene.warnings) == (TRAY_COUNTS, 0, [])
    assert taught_recognizer.find(render_tray()).parts == scene.parts
    assert taught_recognizer.find(Image.fromarray(render_tray())).parts == scene.parts


@pytest.mark.parametrize("wrap_content", [bytes, bytearray, memoryview, io.BytesIO])
def test_encoded_bytes_give_the_same_parts_as_the_file(taught_recognizer, working_directory, wrap_content):
    scene = taught_recognizer.find(wrap_content((working_directory / "tray.png").read_bytes()), label="upload")
    assert (scene.photo, scene.counts()) == ("upload", TRAY_COUNTS)
    assert scene.parts == taught_recognizer.find("tray.png").parts


def test_bytes_that_are_not_an_image_give_a_short_error(empty_recognizer):
    with pytest.raises(PartsightError, match=r"^upload: is not a photo \([^)]*\)$"):
        empty_recognizer.find(b"not an image" * 10_000, label="upload")


def test_a_mistyped_catalog_path_raises_and_creates_no_file(working_directory):
    with Recognizer("prats.catalog") as recognizer:
        with pytest.raises(PartsightError, match=r"prats\.catalog: does not exist"):
            recognizer.find("tray.png")
        with pytest.raises(PartsightError, match=r"prats\.catalog: does not exist"):
            list(recognizer.find_all(["tray.png"]))
    assert not list(working_directory.glob("prats*"))


def test_boxes_and_outlines_are_in_the_pixels_of_the_full_photo(taught_recognizer):
    compositor = STUDIO.scatter_parts(expand_designs(TRAY_COUNTS), 1)
    scene = taught_recognizer.find(cv2.resize(capture_pixels(compositor), None, fx=5, fy=5))
    assert scene.counts() == TRAY_COUNTS
    true_boxes = np.array(compute_true_boxes(compositor)) * 5
    assert compute_box_iou(true_boxes, [part.box for part in scene.parts]).max(axis=1).min() > 0.75
    for part in scene.parts:
        assert compute_box_iou([cv2.boundingRect(np.float32(part.outline))], [part.box])[0, 0] > 0.8


def test_with_nothing_taught_every_part_is_outlined_as_unknown(empty_recognizer):
    scene = empty_recognizer.find(render_tray())
    assert (scene.counts(), scene.unknown) == ({}, 10)


def test_small_screws_in_a_large_photo(empty_recognizer):
    compositor = Studio(3000, 2000).scatter_parts([Design("screw", 1, 20)] * 12, 0)
    boxes = [part.box for part in empty_recognizer.find(capture_pixels(compositor)).parts]
    assert len(boxes) == 12
    assert compute_box_iou(compute_true_boxes(compositor), boxes).max(axis=1).min() > 0.4


def test_a_board_that_fills_the_frame_is_one_part(empty_recognizer):
    compositor = STUDIO.create_compositor()
    compositor.place_sprite(kinds.build_sprite("board", 3), (320, 240), 600, 4)
    (part,) = empty_recognizer.find(capture_pixels(compositor)).parts
    assert compute_box_iou(compute_true_boxes(compositor), [part.box])[0, 0] > 0.8


def test_a_sheet_of_paper_under_the_parts_is_not_detected(empty_recognizer):
    desk = np.full((620, 820, 3), (90, 60, 40), np.uint8)
    desk[70:550, 90:730] = render_tray()
    assert empty_recognizer.find(desk).unknown == 10


def test_parts_of_very_different_sizes_in_one_photo(empty_recognizer):
    studio, board, nut = Studio(1400, 1000), Design("board", 3, 520), Design("nut", 1, 36)
    empty_recognizer.teach("board", render_teaching_images(board, 3, studio))
    empty_recognizer.teach("nut", render_teaching_images(nut, 3, studio))
    scene = empty_recognizer.find(studio.render_image([board, *[nut] * 6], 0))
    assert (scene.counts(), scene.unknown) == ({"board": 1, "nut": 6}, 0)


def test_touching_parts_are_counted_and_flagged(taught_recognizer):
    compositor = STUDIO.create_compositor()
    for x in (200, 246, 292, 500):
        compositor.place_sprite(kinds.build_sprite("nut", 1), (x, 240), 48, 0)
    scene = taught_recognizer.find(capture_pixels(compositor))
    assert (scene.counts(), scene.warnings) == ({"nut": 4}, [])
    assert [part.touching for part in sorted(scene.parts, key=lambda part: part.center)] == [True, True, True, False]


def test_a_part_cut_by_the_frame_is_flagged(taught_recognizer):
    compositor = STUDIO.create_compositor()
    for x in (20, 300):
        compositor.place_sprite(kinds.build_sprite("screw", 1), (x, 240), 100, 10)
    scene = taught_recognizer.find(capture_pixels(compositor))
    assert [part.cut_off for part in sorted(scene.parts, key=lambda part: part.center)] == [True, False]
    assert "cut by the edge" in scene.warnings[0]


@pytest.mark.parametrize("name", ["screw", "nut", "chip"])
def test_a_pile_gives_a_warning(taught_recognizer, name):
    compositor, rng, design = STUDIO.create_compositor(), np.random.default_rng(0), PART_DESIGNS[name]
    for _ in range(14):
        center = rng.normal((320, 240), design.length * 0.35)
        compositor.place_sprite(
            kinds.build_sprite(design.kind, design.seed), tuple(center), design.length, rng.uniform(0, 360)
        )
    assert any("Spread them out" in warning for warning in taught_recognizer.find(capture_pixels(compositor)).warnings)


@pytest.mark.parametrize(("gain", "advice"), [(2.5, "Lower the exposure"), (0.01, "Add light")])
def test_a_bad_exposure_gives_a_warning(taught_recognizer, gain, advice):
    scene = taught_recognizer.find(cv2.convertScaleAbs(render_tray(), alpha=gain))
    assert any(advice in warning for warning in scene.warnings)


def test_edits_by_another_process_take_effect(taught_recognizer, run_cli):
    assert "nut" in taught_recognizer.find("tray.png").counts()
    run_cli("parts", "rename", "nut", "M4 nut")
    assert taught_recognizer.find("tray.png").counts()["M4 nut"] == 4


def test_results_do_not_depend_on_threading(taught_recognizer):
    photo = Studio(1280, 960).render_image(expand_designs(TRAY_COUNTS) * 4, 0, zoom=1.3)
    with Recognizer("parts.catalog", threads=1) as single_threaded, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(taught_recognizer.find, [photo] * 3)) == [single_threaded.find(photo)] * 3


@settings(max_examples=25)
@given(width=st.integers(1, 700), height=st.integers(1, 700), left=st.integers(0, 400))
def test_any_image_size_gives_a_valid_scene(taught_catalog_path, width, height, left):
    with Recognizer(taught_catalog_path) as recognizer:
        scene = recognizer.find(np.tile(render_tray(), (2, 2, 1))[:height, left : left + width])
    json.dumps(scene.to_dict(), allow_nan=False)
    for part in scene.parts:
        x, y, box_width, box_height = part.box
        assert 0 <= x <= x + box_width <= width
        assert 0 <= y <= y + box_height <= height
        assert 0 <= part.confidence <= 1


def test_the_onnx_weights_take_at_most_10_megabytes():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.glob("*.onnx")) <= 10_000_000


def test_a_large_jpeg_is_decoded_reduced_and_reported_in_full_resolution_pixels(taught_recognizer):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = Image.fromarray(render_tray()).resize((5120, 3840))
    upright.transpose(Image.Transpose.ROTATE_90).save("large.jpg", exif=exif)
    assert taught_recognizer.get_pipeline().get_required_diagonal() < 3200  # half of this image
    large, small = taught_recognizer.find("large.jpg"), taught_recognizer.find(render_tray())
    assert (large.width, large.height, large.counts()) == (5120, 3840, TRAY_COUNTS)
    for part in small.parts:
        assert min(np.abs(np.divide(other.center, 8) - part.center).max() for other in large.parts) < 2


def test_find_all_yields_the_scenes_of_a_directory_in_order(taught_recognizer, working_directory):
    (directory := working_directory / "photos").mkdir()
    for part_count in range(7):
        pixels = STUDIO.render_image([PART_DESIGNS["nut"]] * part_count, part_count)
        Image.fromarray(pixels).save(directory / f"{part_count}.png")
    assert [len(scene.parts) for scene in taught_recognizer.find_all("photos")] == list(range(7))


def test_parts_keep_their_names_under_another_white_balance(taught_recognizer):
    tinted = (render_tray() * [0.62, 0.85, 1.15]).clip(0, 255).astype(np.uint8)
    assert taught_recognizer.find(tinted).counts() == TRAY_COUNTS


def replicate_examples(recognizer, copy_count):
    """Adds copies of each example with a slightly shifted box. They reuse its cached features, which saves time."""
    catalog, model_key = recognizer.catalog, recognizer.feature_extractor.cache_key
    copies, cache_entries = [], {}
    for example in catalog.list_examples():
        x, *other_coordinates = example.box
        arrays = catalog.read_cache_entry(model_key, build_example_key(example))
        for index in range(1, copy_count + 1):
            copies.append(replace(example, box=(x + index / 10, *other_coordinates)))
            cache_entries[build_example_key(copies[-1])] = arrays
    catalog.add_examples("replicate", [], copies)
    catalog.write_cache_entries(model_key, cache_entries)


def has_stored_summary(recognizer):
    return GALLERY_SUMMARY_KEY in recognizer.catalog.list_cache_keys(recognizer.feature_extractor.cache_key)


def test_a_stored_gallery_summary_gives_the_same_scene_and_is_deleted_by_undo(taught_recognizer):
    def find_after_reopening():
        with Recognizer("parts.catalog") as recognizer:
            return recognizer.find(render_tray())

    replicate_examples(taught_recognizer, 1)  # docs/catalog.md: the summary is stored from 30 examples on
    assert not has_stored_summary(taught_recognizer)
    expected = find_after_reopening()
    assert has_stored_summary(taught_recognizer)
    assert find_after_reopening() == expected

    taught_recognizer.teach("gear", STUDIO.render_image(UNKNOWN_DESIGNS[:1], 0))
    assert taught_recognizer.find(STUDIO.render_image(UNKNOWN_DESIGNS[:1], 1)).counts() == {"gear": 1}
    taught_recognizer.catalog.undo()
    assert not has_stored_summary(taught_recognizer)
    assert find_after_reopening() == expected
    assert has_stored_summary(taught_recognizer)


def test_the_thread_limit_applies_to_teaching(monkeypatch):
    extract_example_features, thread_ids = FeatureExtractor.extract_example_features, set()

    def record_thread_id(*arguments):
        thread_ids.add(threading.get_ident())
        return extract_example_features(*arguments)

    monkeypatch.setattr(FeatureExtractor, "extract_example_features", record_thread_id)
    with Recognizer(threads=1) as recognizer:
        recognizer.teach("nut", [STUDIO.render_image([PART_DESIGNS["nut"]], seed) for seed in range(3)])
    assert len(thread_ids) == 1


def test_pipeline_is_rebuilt_only_when_the_catalog_changes(taught_recognizer):
    pipeline = taught_recognizer.get_pipeline()
    assert taught_recognizer.get_pipeline() is pipeline
    taught_recognizer.catalog.forget("nut")
    assert taught_recognizer.get_pipeline() is not pipeline
    assert taught_recognizer.get_pipeline().embedder is pipeline.embedder

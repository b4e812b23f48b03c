"""Problems that users of other tools report with still photos. Each docstring is a report's path on github.com."""

import itertools
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import ExifTags, Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_teaching_images, render_tray

from partsight import PartsightError, Recognizer
from partsight.gallery.features import FeatureExtractor
from partsight.inference.kit import Kit
from partsight.synthesis import distractors, kinds
from partsight.synthesis.studio import Design, Studio, capture_pixels

WASHERS = {"M3": Design("washer", 2, 42), "M4": Design("washer", 2, 54), "M5": Design("washer", 2, 60)}
MAT_PITCH_PX = 40
# By EXIF orientation, the transpose that a viewer reverts.
INVERSE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@dataclass
class RuledMatStudio(Studio):
    """Its background is a grid, whose pitch in the image changes with the camera's distance."""

    pitch_px: float = MAT_PITCH_PX

    def create_compositor(self):
        compositor = super().create_compositor()
        compositor.pixels[:, np.arange(0, self.width, self.pitch_px).astype(int)] *= 0.3
        compositor.pixels[np.arange(0, self.height, self.pitch_px).astype(int)] *= 0.3
        return compositor


def teach_washers(recognizer, studio):
    """Returns the notes of all teachings."""
    results = [
        recognizer.teach(name, render_teaching_images(design, studio=studio)) for name, design in WASHERS.items()
    ]
    return [note for result in results for note in result.notes]


@pytest.fixture(scope="module")
def washers_on_mat():
    """A recognizer taught on a ruled mat from a fixed camera, which establishes the washers' size ratios."""
    with Recognizer() as recognizer:
        teach_washers(recognizer, RuledMatStudio())
        yield recognizer


@pytest.fixture(scope="module")
def washers_on_featureless_surface():
    """A recognizer whose teaching photos do not show the camera's distance, and its teaching notes."""
    with Recognizer() as recognizer:
        yield recognizer, teach_washers(recognizer, STUDIO)


def test_washers_that_differ_only_in_size_are_named(washers_on_mat):
    """WongKinYiu/yolov7/issues/1010"""
    scene = washers_on_mat.find(RuledMatStudio().render_image([*WASHERS.values()] * 3, 1))
    assert (scene.counts(), scene.unknown) == ({"M3": 3, "M4": 3, "M5": 3}, 0)


@pytest.mark.parametrize("zoom", [0.78, 1.28])
def test_washers_keep_their_names_at_a_zoom_that_maps_one_size_to_the_next(washers_on_mat, zoom):
    """ultralytics/ultralytics/issues/22703. M4 and M5 are 11% apart, so one washer may get only candidates."""
    studio = RuledMatStudio(pitch_px=MAT_PITCH_PX * zoom)
    scene = washers_on_mat.find(studio.render_image([*WASHERS.values()] * 3, 1, zoom=zoom))
    for part, name in zip(sorted(scene.parts, key=lambda part: part.box[2]), sorted([*WASHERS] * 3), strict=True):
        assert part.name == name or name in part.candidates
    assert scene.unknown <= 1


def test_size_alone_gives_no_name_after_the_camera_has_moved(washers_on_mat):
    """ultralytics/ultralytics/issues/22703. At this zoom, M3 has the size at which M4 was taught."""
    zoom = WASHERS["M4"].length / WASHERS["M3"].length
    studio = RuledMatStudio(pitch_px=MAT_PITCH_PX * zoom)
    (part,) = washers_on_mat.find(studio.render_image([WASHERS["M3"]], 1, zoom=zoom)).parts
    assert part.name is None


def test_teaching_reports_sizes_that_the_photos_do_not_establish(washers_on_featureless_surface):
    """WongKinYiu/yolov7/issues/1010"""
    _, notes = washers_on_featureless_surface
    for first, second in itertools.combinations(WASHERS, 2):
        assert any(note.startswith(f"{first!r} and {second!r} cannot be told apart") for note in notes)


@pytest.mark.parametrize("zoom", [0.78, 1, 1.28])
@pytest.mark.parametrize("quantities", [{"M4": 1}, {"M3": 4}, {"M3": 3, "M4": 3, "M5": 3}], ids=str)
def test_sizes_that_are_not_established_give_candidates_and_fail_a_kit_check(
    washers_on_featureless_surface, quantities, zoom
):
    """ultralytics/ultralytics/issues/22703"""
    recognizer, _ = washers_on_featureless_surface
    designs = [WASHERS[name] for name, quantity in quantities.items() for _ in range(quantity)]
    scene = recognizer.find(STUDIO.render_image(designs, 1, zoom=zoom))
    assert [(part.name, set(part.candidates)) for part in scene.parts] == [(None, set(WASHERS))] * len(designs)
    assert not Kit(quantities, recognizer.catalog.list_parts()).check_scene(scene).passed


@pytest.mark.parametrize("zoom", [0.55, 0.75, 1.5])
def test_names_do_not_depend_on_the_distance(taught_recognizer, zoom):
    """ultralytics/ultralytics/issues/22703"""
    counts = {"board": 1, "chip": 1, "nut": 2, "screw": 2}
    assert taught_recognizer.find(STUDIO.render_image(expand_designs(counts), 2, zoom=zoom)).counts() == counts


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("intruder", [None, distractors.build_hand, distractors.build_cable])
def test_an_empty_background_a_hand_or_a_cable_is_not_detected(taught_recognizer, intruder, seed):
    """ultralytics/ultralytics/issues/22826"""
    compositor = Studio(light_seed=seed).create_compositor()
    if intruder is distractors.build_hand:
        compositor.place_sprite(intruder(10**6 + seed), (170, 240), 520, 10 * seed, is_part=False)
    elif intruder:
        compositor.place_sprite(intruder(10**6 + seed), (320, 240), 1000, 40 * seed, is_part=False)
    scene = taught_recognizer.find(capture_pixels(compositor))
    assert scene.counts() == {}
    assert scene.unknown == 0


def test_untaught_parts_are_unknown(taught_recognizer):
    """googlecreativelab/teachable-machine-v1/issues/22"""
    scene = taught_recognizer.find(STUDIO.render_image([*UNKNOWN_DESIGNS, PART_DESIGNS["nut"]], 3))
    assert (scene.counts(), scene.unknown) == ({"nut": 1}, 3)


@pytest.mark.parametrize("name", PART_DESIGNS)
def test_untaught_parts_are_unknown_in_a_catalog_of_one_class(empty_recognizer, name):
    """googlecreativelab/teachable-machine-v1/issues/22"""
    empty_recognizer.teach(name, render_teaching_images(PART_DESIGNS[name]))
    scene = empty_recognizer.find(STUDIO.render_image([*UNKNOWN_DESIGNS, *PART_DESIGNS.values()], 3))
    assert (scene.counts(), scene.unknown) == ({name: 1}, 6)


@pytest.mark.parametrize(("color", "light_seed"), [((120, 150, 190), 7), ((170, 130, 90), 11), ((120, 120, 120), 1)])
def test_names_do_not_depend_on_background_and_lighting(taught_recognizer, color, light_seed):
    """googlecreativelab/teachable-machine-v1/issues/45"""
    dimmed = render_tray(4, Studio(color=color, light_seed=light_seed)) * np.array([0.9, 0.8, 0.68])
    assert taught_recognizer.find(dimmed.astype(np.uint8)).counts() == TRAY_COUNTS


def test_teaching_or_forgetting_a_part_does_not_recompute_the_others(taught_recognizer, monkeypatch):
    """ultralytics/yolov5/issues/6596"""
    extract_example_features, calls = FeatureExtractor.extract_example_features, []

    def record_call(*arguments):
        calls.append(arguments)
        return extract_example_features(*arguments)

    monkeypatch.setattr(FeatureExtractor, "extract_example_features", record_call)
    taught_recognizer.teach("gear", render_teaching_images(UNKNOWN_DESIGNS[0], 3))
    taught_recognizer.catalog.forget("chip")
    scene = taught_recognizer.find(
        STUDIO.render_image([UNKNOWN_DESIGNS[0], PART_DESIGNS["chip"], PART_DESIGNS["nut"]], 5)
    )
    assert (scene.counts(), scene.unknown) == ({"gear": 1, "nut": 1}, 1)
    assert len(calls) == 3


def test_an_outlier_is_reported_and_stored(taught_recognizer):
    """ultralytics/ultralytics/issues/21479"""
    result = taught_recognizer.teach("nut", STUDIO.render_image([PART_DESIGNS["chip"]], 6))
    assert any("example 21 is unlike the others of 'nut' and more like 'chip'" in note for note in result.notes)
    with Recognizer("parts.catalog") as reopened:
        assert len(reopened.catalog.list_examples()) == 21


@pytest.mark.parametrize("orientation", INVERSE_TRANSPOSES)
def test_every_exif_orientation_gives_the_same_parts(taught_recognizer, orientation):
    """ultralytics/yolov5/issues/405"""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(render_tray()).transpose(INVERSE_TRANSPOSES[orientation]).save("rotated.png", exif=exif)
    assert taught_recognizer.find("rotated.png").parts == taught_recognizer.find("tray.png").parts


@pytest.mark.parametrize("degrees", range(0, 360, 20))
def test_the_angle_is_measured_from_x_toward_y(taught_recognizer, degrees):
    """ultralytics/ultralytics/issues/15677"""
    compositor = STUDIO.create_compositor()
    compositor.place_sprite(kinds.build_sprite("screw", 1), (320, 240), 100, degrees)
    (part,) = taught_recognizer.find(capture_pixels(compositor)).parts
    assert 0 <= part.angle < 180
    assert abs((part.angle - degrees + 90) % 180 - 90) < 3


def test_teaching_and_finding_need_no_pytorch_network_or_subprocess(working_directory):
    """ultralytics/ultralytics/issues/749 and 26209"""
    program = """
import sys
sys.modules["torch"] = None
def reject_event(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"):
        raise RuntimeError(event, arguments)
sys.addaudithook(reject_event)
from partsight import Recognizer
recognizer = Recognizer("parts.catalog")
recognizer.teach("things", "tray.png")
print(len(recognizer.find("tray.png").parts))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "10\n"


def test_a_teaching_error_gives_a_remedy(empty_recognizer):
    """openpnp/openpnp/pull/1383"""
    with pytest.raises(PartsightError, match="no part found; move nearer, or use a plain surface"):
        empty_recognizer.teach("nut", STUDIO.render_image([], 0))

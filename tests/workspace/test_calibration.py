import json
import math
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rig import SHARED_DIRECTORY, STUDIO, requires_shared_data

from partsight import PartsightError, Recognizer
from partsight.geometry.lens import Lens
from partsight.geometry.pyramid import ImagePyramid
from partsight.synthesis import kinds
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.gantry import Gantry, Mat, PlacedPart
from partsight.synthesis.light import Light
from partsight.synthesis.studio import Design
from partsight.workspace import Workspace, sheet
from partsight.workspace.calibration import CameraSetup, calibrate_from_markers, calibrate_from_points
from partsight.workspace.intrinsics import CameraIntrinsics, calibrate_from_checkerboards
from partsight.workspace.rings import select_lens_model

MAT, GANTRY = Mat(), Gantry()
FLAT = {"*": 0}  # the height of a rendered sprite
CAMERA_SETUP = CameraSetup(CameraIntrinsics(Lens(GANTRY.camera_matrix, (GANTRY.k1,)), (960, 720)), heights=FLAT)
SQUARE = [((100, 100), (0, 0)), ((500, 100), (100, 0)), ((500, 400), (100, 75)), ((100, 400), (0, 75))]


def create_placement(kind, seed, length, x, y, angle=0):
    return PlacedPart(Design(kind, seed, length), x, y, angle, kinds.build_sprite(kind, seed))


def render_image(parts, gantry=GANTRY):
    return gantry.render_image(MAT.composite_parts(parts).pixels)


def write_points_file(directory, pairs=SQUARE, **extra_fields):
    path = directory / "points.json"
    path.write_text(json.dumps({"points": [{"pixel": pixel, "mm": mm} for pixel, mm in pairs], **extra_fields}))
    return path


def render_sheet_image(gantry, covered_markers=()):
    """Render the sheet with a 30 mm screw at (80, 60) mm, and another screw outside the markers."""
    page = np.pad(np.array(sheet.render_sheet().convert("L").reduce(4)), 100, constant_values=255)
    compositor = Compositor(np.dstack([page * 0.8 + 20] * 3), Light(np.random.default_rng(3)))
    origin = np.array([31.5, 19]) * 5 + 100
    for position in ((80, 60), (-25, 40)):
        compositor.place_sprite(kinds.build_sprite("screw", 1), tuple(origin + np.multiply(position, 5)), 150, 90)
    for position in covered_markers:
        cv2.circle(compositor.pixels, (origin + np.multiply(position, 5)).astype(int).tolist(), 70, (224,) * 3, -1)
    return gantry.render_image(compositor.pixels, 5, origin / 5)


@pytest.fixture(scope="module")
def ring_workspace():
    return calibrate_from_markers([render_image([])], CAMERA_SETUP, spacing=(194, 194))


@pytest.mark.parametrize("degrees", range(0, 360, 80))
def test_measurements_under_tilt_and_distortion_at_any_angle(ring_workspace, degrees):
    """AlexeyAB/darknet/issues/5016 and ultralytics/ultralytics/issues/15677 on github.com"""
    parts = [
        create_placement("screw", 1, 30, 60, 150, degrees),
        create_placement("washer", 2, 12, 170, 30),
        create_placement("nut", 1, 13, -12, 90),
    ]
    screw, washer = sorted(
        (p.mm for p in Recognizer(workspace=ring_workspace).find(render_image(parts)).parts), key=lambda mm: mm.x
    )
    assert (washer.x, washer.y, washer.length, washer.width) == pytest.approx((170, 30, 12, 12), abs=0.4)
    assert (screw.length, washer.heading) == (pytest.approx(30, abs=0.8), None)
    assert abs((screw.heading - degrees + 180) % 360 - 180) < 2
    assert screw.angle == pytest.approx(screw.heading % 180, abs=0.11)


@pytest.mark.parametrize("roll", [90, 180, 250])
def test_origin_is_found_at_any_camera_roll(ring_workspace, roll):
    image = render_image([create_placement("nut", 1, 13, 40, 120)], Gantry(roll=roll, distance=330))
    (nut,) = Recognizer(workspace=ring_workspace).find(image).parts
    assert (nut.mm.x, nut.mm.y) == pytest.approx((40, 120), abs=0.5)


def test_washers_taught_at_one_height_are_named_at_another(ring_workspace):
    """WongKinYiu/yolov7/issues/1010. One at a time, so that only the workspace can tell the distance."""
    recognizer, sizes, near_gantry = (
        Recognizer(workspace=ring_workspace),
        {"M3": 7, "M4": 9, "M5": 10},
        Gantry(distance=250),
    )
    rng = np.random.default_rng(0)
    for name, size in sizes.items():
        recognizer.teach(
            name,
            [
                render_image([create_placement("washer", 2, size, *rng.uniform(30, 160, 2))], near_gantry)
                for _ in range(5)
            ],
        )
    for gantry in (Gantry(distance=280), Gantry(distance=330, tilt=10)):
        for name, size in [*sizes.items(), (None, 14)] * 2:
            (part,) = recognizer.find(
                render_image([create_placement("washer", 2, size, *rng.uniform(30, 160, 2))], gantry)
            ).parts
            assert part.name == name


@pytest.mark.parametrize(("distance", "tilt", "roll"), [(330, 0, 0), (400, 20, 170), (470, -15, 60)])
def test_a_hand_held_camera_measures_on_the_sheet(distance, tilt, roll):
    workspace = calibrate_from_markers(
        [render_sheet_image(Gantry(k1=0, distance=360, target=(117, 80)))], CameraSetup(heights=FLAT)
    )
    assert workspace.error_mm < 0.3
    image = render_sheet_image(Gantry(1280, 960, distance, tilt, 0, roll, (117, 80)), covered_markers=[(234, 0)])
    (screw,) = Recognizer(workspace=workspace).find(image).parts
    assert (screw.mm.x, screw.mm.length, screw.mm.heading) == pytest.approx((80, 30, 90), abs=1)


def test_the_pdf_is_true_to_scale():
    box = re.search(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", sheet.render_sheet_pdf("letter"))
    assert (float(box[1]), float(box[2])) == pytest.approx((11 * 72, 8.5 * 72))
    page = sheet.render_sheet()
    row = np.array(page)[(19 + 177) * 20]
    assert (np.argmax(row[np.argmin(row) :]) / page.width) * 297 == pytest.approx(100)


def test_a_hidden_marker_is_named_as_the_cause():
    with pytest.raises(PartsightError, match="hides 1 of the sheet's markers"):
        calibrate_from_markers(
            [render_sheet_image(Gantry(k1=0, distance=360, target=(117, 80)), covered_markers=[(0, 0)])], CameraSetup()
        )
    washers = [
        create_placement("chip", 0, 40, 194, 194),
        *(create_placement("washer", seed, 20, 30 * seed, 90) for seed in range(1, 6)),
    ]
    with pytest.raises(PartsightError, match="shows 3 ring markers, not 4; uncover"):
        calibrate_from_markers([render_image(washers)], CAMERA_SETUP, spacing=(194, 194))
    with pytest.raises(PartsightError, match="--spacing"):
        calibrate_from_markers([render_image([])], CAMERA_SETUP)
    with pytest.raises(PartsightError, match="shows no markers"):
        calibrate_from_markers([STUDIO.render_image([], 0)], CameraSetup())


def test_uncorrected_distortion_raises_the_error(ring_workspace):
    assert (
        2 * ring_workspace.error_mm
        < calibrate_from_markers([render_image([])], CameraSetup(), spacing=(194, 194)).error_mm
    )


@pytest.mark.parametrize("k1", [-0.41, 0])
@pytest.mark.parametrize(("distance", "tilt", "roll"), [(300, 0, 0), (320, 20, 180), (400, 10, 20)])
def test_lens_model_is_selected_from_the_ring_markers(k1, distance, tilt, roll):
    gantry = Gantry(640, 480, distance, tilt, k1, roll)
    image = cv2.imdecode(cv2.imencode(".jpg", render_image([], gantry), [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1)
    assert select_lens_model(ImagePyramid(image), Lens(gantry.camera_matrix, (-0.41,))) == Lens(
        gantry.camera_matrix, (k1,)
    )


def test_intrinsics_are_estimated_from_checkerboards():
    board = np.pad(
        np.kron(np.indices((7, 10)).sum(axis=0) % 2, np.ones((100, 100))) * 200 + 20, 100, constant_values=220
    )
    gantries = [
        Gantry(distance=230, tilt=tilt, roll=roll, target=(100, 70)) for tilt, roll in ((25, 0), (-25, 10), (20, 170))
    ]
    gantries += [Gantry(distance=270, tilt=30, roll=roll, target=(100, 70)) for roll in (80, -70)]
    lens = calibrate_from_checkerboards(
        [gantry.render_image(np.dstack([board] * 3)) for gantry in gantries], (9, 6)
    ).lens
    assert (lens.camera_matrix[0][0], lens.distortion[0]) == pytest.approx((762, -0.41), rel=0.03)
    with pytest.raises(PartsightError, match="check --corners"):
        calibrate_from_checkerboards([STUDIO.render_image([], 0)] * 3, (9, 6))


def test_a_parts_height_corrects_parallax():
    """A mat raised by 20 mm is what a camera sees from 20 mm lower."""
    lift = 20 * np.tan(np.radians(25))
    raised = Gantry(distance=280 - 20 / np.cos(np.radians(25)), target=(97, 97 + lift))
    assert raised.position == pytest.approx(GANTRY.position + np.array([0, 0, 20]))
    image, raised_image = render_image([]), render_image([create_placement("washer", 2, 20, 140, 70)], raised)
    image[200:400, 500:750] = raised_image[200:400, 500:750]
    measurements = []
    for height in (0, 20):
        workspace = calibrate_from_markers(
            [image], CameraSetup(CAMERA_SETUP.intrinsics, heights={"*": height}), spacing=(194, 194)
        )
        measurements += [
            (part.mm.x, part.mm.y, part.mm.length) for part in Recognizer(workspace=workspace).find(image).parts
        ]
    assert math.dist(measurements[0][:2], (140, 70)) > 5
    assert measurements[1] == pytest.approx((140, 70, 20), abs=0.5)
    with pytest.raises(PartsightError, match="lower than the camera"):
        calibrate_from_markers([image], CameraSetup(camera_height=4, heights={"*": 5}), spacing=(194, 194))


@given(st.lists(st.floats(-30, 30), min_size=8, max_size=8), st.floats(0, 100), st.floats(0, 75))
def test_pixel_to_mm_round_trip(tmp_path_factory, offsets, x, y):
    pairs = [
        ((np.add(pixel, offsets[2 * index : 2 * index + 2]) + 110).tolist(), mm)
        for index, (pixel, mm) in enumerate(SQUARE)
    ]
    workspace = calibrate_from_points(write_points_file(tmp_path_factory.getbasetemp(), pairs), None, CAMERA_SETUP)
    plane = workspace.locate_plane(ImagePyramid(np.zeros((720, 960, 3), np.uint8)))
    assert plane.to_mm([pixel for pixel, _ in pairs]) == pytest.approx(np.array([mm for _, mm in pairs]), abs=0.01)
    assert plane.to_mm(plane.to_pixels((x, y)))[0] == pytest.approx((x, y), abs=0.01)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([((index, index), (index, 2 * index)) for index in range(5)], "lie on one line"),
        ([*SQUARE[:3], ((300, 100), (50, 0))], "lie on one line"),
        (SQUARE[:3], "at least 4"),
        ([*SQUARE[:2], (SQUARE[2][0], SQUARE[3][1]), (SQUARE[3][0], SQUARE[2][1])], "swapped"),
        ([*SQUARE, ((300, 250), (50, 57))], "point 5 is"),
    ],
)
def test_bad_points_are_refused(tmp_path, pairs, message):
    with pytest.raises(PartsightError, match=f"points.json: .*{message}"):
        calibrate_from_points(write_points_file(tmp_path, pairs), None, CameraSetup())


def test_a_point_beyond_the_lens_model_is_refused(tmp_path):
    with pytest.raises(PartsightError, match="too close to an image corner"):
        calibrate_from_points(write_points_file(tmp_path, [((5, 5), (0, 0)), *SQUARE[1:]]), None, CAMERA_SETUP)


def test_points_set_no_boundary_but_a_polygon_does(run_cli, working_directory):
    def find_parts():
        return json.loads(run_cli("find", "tray.png", "--workspace", "cell", "--format", "json").stdout)["parts"]

    points_path = write_points_file(working_directory, width=640, height=480)
    assert "calibration error: unknown" in run_cli("calibrate", "cell", "--points", points_path, "--height", 0).stdout
    all_parts = find_parts()
    assert len(all_parts) == 10
    assert all(part["mm"]["x"] == pytest.approx(part["center"][0] / 4 - 25, abs=0.5) for part in all_parts)
    run_cli("calibrate", "cell", "--points", "points.json", "--height", 0, "--boundary", "-25,-25 55,-25 55,95 -25,95")
    assert [part["name"] for part in find_parts()] == [part["name"] for part in all_parts if part["mm"]["x"] < 55]


def test_calibrating_overwrites_no_photo(run_cli):
    before = Path("tray.png").read_bytes()
    assert "is no workspace" in run_cli("calibrate", "--markers", "tray.png", "tray.png", status=2).stderr
    assert Path("tray.png").read_bytes() == before


def test_a_fixed_camera_that_moved_or_changed_its_size_is_refused(tmp_path):
    background = MAT.composite_parts([]).pixels
    for x, y in np.random.default_rng(0).integers(50, 1100, (60, 2)).tolist():
        cv2.drawMarker(background, (x, y), (90, 90, 90), x % 4, 20 + y % 20, 3)
    workspace = calibrate_from_points(write_points_file(tmp_path), GANTRY.render_image(background), CameraSetup())
    darker_image = GANTRY.render_image(background * 0.7)
    darker_image[200:400] = 30
    workspace.locate_plane(ImagePyramid(darker_image))
    for moved in (
        Gantry(target=(101, 97)),
        Gantry(roll=40),
        Gantry(distance=320),
        Gantry(distance=269),
        Gantry(distance=283),
    ):
        with pytest.raises(PartsightError, match="the camera has moved"):
            workspace.locate_plane(ImagePyramid(moved.render_image(background)))
    with pytest.raises(PartsightError, match="is 640x480, but the workspace was made for 960x720"):
        workspace.locate_plane(ImagePyramid(STUDIO.render_image([], 0)))


def test_a_small_change_of_distance_is_refused_when_only_the_center_has_texture(tmp_path):
    image = np.full((720, 960, 3), 200, np.uint8)
    image[290:430, 410:550] = np.kron(np.random.default_rng(0).integers(256, size=(10, 10, 1)), np.ones((14, 14, 3)))
    workspace = calibrate_from_points(write_points_file(tmp_path), image, CameraSetup())
    workspace.locate_plane(ImagePyramid(image // 2))
    nearer = cv2.warpAffine(image, cv2.getRotationMatrix2D((480, 360), 0, 1.04), (960, 720))
    with pytest.raises(PartsightError, match="the camera has moved"):
        workspace.locate_plane(ImagePyramid(nearer))


def test_points_are_bound_to_an_image_size(tmp_path):
    with pytest.raises(PartsightError, match=r'points.json: does not say which image size.*"width" and "height"'):
        calibrate_from_points(write_points_file(tmp_path), None, CameraSetup())
    path, larger = write_points_file(tmp_path, width=640, height=480), np.zeros((720, 960, 3), np.uint8)
    with pytest.raises(PartsightError, match=r"is for images of \d+x\d+ pixels, "):
        calibrate_from_points(path, larger, CameraSetup())
    workspace = calibrate_from_points(path, None, CameraSetup())
    with pytest.raises(PartsightError, match="was made for 640x480"):
        workspace.locate_plane(ImagePyramid(larger))
    earlier_workspace = workspace.model_copy(update={"size": None})
    assert "does not record its image size" in earlier_workspace.locate_plane(ImagePyramid(larger)).warning


def test_a_workspace_of_format_1_opens(tmp_path):
    path = Path(__file__).with_name("format-1.workspace")
    image = render_image([create_placement("nut", 1, 13, 40, 120), create_placement("chip", 0, 30, 194, 194)])
    (nut,) = Recognizer(workspace=path).find(image).parts
    assert (nut.mm.x, nut.mm.y) == pytest.approx((40, 120), abs=0.5)
    (tmp_path / "newer").write_text(path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(PartsightError, match="newer partsight"):
        Workspace.load(tmp_path / "newer")


@requires_shared_data
def test_real_niryo_image(run_cli):
    image = SHARED_DIRECTORY / "data/measure/niryo-workspace.jpg"
    run_cli("calibrate", "cell", "--markers", image, "--spacing", 174)
    recognizer = Recognizer(workspace="cell")
    plane, pixels = recognizer.calibrate_image(np.array(Image.open(image))).plane, np.array(Image.open(image))
    ours = cv2.warpPerspective(pixels, np.diag([600 / 174, 600 / 174, 1]) @ plane.homography, (600, 600))
    assert cv2.absdiff(ours, np.array(Image.open(image.with_stem("niryo-workspace-rectified")))).mean() < 12
    assert len(recognizer.find(image).parts) == 8


@requires_shared_data
def test_real_coins():
    truth = SHARED_DIRECTORY / "data/measure/coins/truth.json"
    parts = (
        Recognizer(workspace=calibrate_from_points(truth, truth.with_name("coins-01.jpg"), CameraSetup()))
        .find(truth.with_name("coins-03.jpg"))
        .parts
    )
    errors = []
    for coin in json.loads(truth.read_text())["coins"]["coins-03.jpg"]:
        mm = min(parts, key=lambda part: math.dist(part.center, coin["center"])).mm
        errors.append(abs((mm.length + mm.width) / 2 - coin["diameter_mm"]))
    assert np.mean(errors) < 0.2

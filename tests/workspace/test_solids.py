"""Measurements of solids in true perspective: parallax, uncertainty and standard sizes."""

import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import SHARED_DIRECTORY, requires_shared_data

from partsight import Millimetres, PartsightError, Recognizer
from partsight.geometry.edges import refine_outline, trace_edge
from partsight.geometry.plane import Plane
from partsight.geometry.pose import estimate_pose
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.geometry.standard_sizes import match_nut_size, match_washer_size
from partsight.io.images import read_image, read_photo
from partsight.synthesis import solids
from partsight.synthesis.perspective import PinholeCamera, PlacedSolid
from partsight.workspace import Workspace, sheet
from partsight.workspace.model import Markers

SHEET_WORKSPACE = Workspace(markers=Markers())
CAMERA = PinholeCamera((1600, 1200), 26, 260, (6, -4), 3)
PAGE = (np.array(sheet.render_sheet().convert("L").reduce(4)) * 0.75 + 30).astype(np.uint8)
SOLIDS = [
    PlacedSolid(solids.build_screw("socket", 4, 30), 190, 40, 2.6),
    PlacedSolid(solids.build_screw("countersunk", 5, 20), 45, 120, 1),
    PlacedSolid(solids.build_nut(8), 200, 125, 0.3),
    PlacedSolid(solids.build_washer(6), 110, 90, 0),
    PlacedSolid(solids.build_disc(20, 2), 40, 40, 0),
    PlacedSolid(solids.build_screw("pan", 4, 25, is_pointed=True), 120, 130, 0.2),
]


def render_photo(placed_solids=(), camera=CAMERA, **options):
    plane_pixels = camera.render_plane(PAGE, 5, (31.5, 19))
    return camera.render_photo(plane_pixels, placed_solids, np.random.default_rng(0), **options)


def find_nearest(parts, position):
    return min((part.mm for part in parts), key=lambda mm: math.dist((mm.x, mm.y), position))


@pytest.fixture(scope="module")
def photo():
    return render_photo(SOLIDS)


def test_solids_are_measured_and_sized_with_nothing_given(photo):
    scene = Recognizer(workspace=SHEET_WORKSPACE).find(photo)
    assert len(scene.parts) == len(SOLIDS)
    for solid, x, y, angle, _ in SOLIDS:
        mm = find_nearest(scene.parts, (x, y))
        tolerance = mm.uncertainty if solid.kind == "wood screw" else min(mm.uncertainty, 0.5)
        assert (mm.length, mm.width) == pytest.approx(solid.measure_size(math.radians(mm.angle) - angle), abs=tolerance)
        assert mm.standard_size == solid.standard_size
    nut = find_nearest(scene.parts, (200, 125))
    assert (nut.x, nut.y) == pytest.approx((200, 125), abs=0.4)


def test_a_stored_height_replaces_the_estimate_and_survives_a_rename():
    block = solids.build_block(24, 16, 12)
    image = render_photo([PlacedSolid(block, 190, 75, 0)])
    recognizer = Recognizer(workspace=SHEET_WORKSPACE)
    recognizer.teach("block", image)
    estimated = recognizer.find(image).parts[0].mm
    recognizer.catalog.describe("block", height_mm=12)
    recognizer.catalog.rename("block", "spacer")
    (part,) = recognizer.find(image).parts
    assert (part.mm.x, part.mm.y, part.mm.length, part.mm.width) == pytest.approx((190, 75, 24, 16), abs=0.45)
    assert part.mm.uncertainty < 0.7 * estimated.uncertainty


@pytest.mark.parametrize(("tilt", "has_exif"), [((0, 0), True), ((15, 10), False)], ids=["EXIF", "perspective"])
def test_the_camera_is_located(tilt, has_exif):
    camera = PinholeCamera((1000, 750), 50, 500, tilt)
    pixels, _, focal_length_px = read_photo(render_photo(camera=camera, has_exif=has_exif), None)
    plane = SHEET_WORKSPACE.locate_plane(ImagePyramid(pixels), focal_length_px)
    assert plane.camera == pytest.approx(camera.position, abs=20)
    assert plane.camera_uncertainty < 0.1


def test_a_camera_without_evidence_of_its_height_is_uncertain():
    pixels = read_image(render_photo(camera=PinholeCamera((1000, 750), 50, 500), has_exif=False))
    plane = SHEET_WORKSPACE.locate_plane(ImagePyramid(pixels))
    assert abs(math.log(plane.camera[2] / 500)) < 2 * plane.camera_uncertainty
    assert plane.camera_uncertainty > 0.2


@settings(max_examples=25)
@given(st.floats(0, 150), st.floats(-100, 100), st.floats(0, math.pi), st.floats(0, 12), st.booleans())
def test_the_uncertainty_covers_a_block_of_any_pose_and_height(x, y, angle, height, is_height_given):
    camera = PinholeCamera(target=(0, 0))
    scale = camera.distance / camera.focal_length_px
    plane = Plane(((scale, 0, -1000 * scale), (0, scale, -750 * scale), (0, 0, 1)), camera=(0, 0, camera.distance))
    vertices = PlacedSolid(solids.build_block(30, 18, height), x, y, angle).transform_vertices()
    hull = cv2.convexHull(camera.project_points(vertices)[:, :2].astype(np.float32))[:, 0]
    outline = np.linspace(hull, np.roll(hull, -1, axis=0), 40, endpoint=False, axis=1).reshape(-1, 2).astype(float)
    image = ImagePyramid(np.zeros((2, 2, 3), np.uint8))
    mm = estimate_pose(image, plane, outline, height if is_height_given else None)
    assert (mm.length, mm.width) == pytest.approx((30, 18), abs=0.1 if is_height_given else 1.3 * mm.uncertainty)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), min_size=1, max_size=8), st.booleans())
def test_any_mask_gets_a_finite_measurement(corners, has_camera):
    mask = cv2.fillPoly(np.zeros((40, 40), np.uint8), [np.array(corners)], 255)
    image = ImagePyramid(np.dstack([255 - mask] * 3))
    plane = Plane(((0.5, 0, 0), (0, 0.5, 0), (0, 0, 1)), camera=(60, -40, 200) if has_camera else None)
    outline = trace_edge(image, refine_outline(image, measure_mask(mask))).points
    if mm := estimate_pose(image, plane, outline):
        assert np.isfinite([mm.x, mm.y, mm.length, mm.width, mm.angle]).all()
        assert min(mm.length, mm.width, mm.uncertainty) >= 0
    else:
        assert min(cv2.minAreaRect(np.array(corners))[1]) < 2


def test_a_cut_off_part_has_no_known_size(photo):
    image = ImagePyramid(read_image(photo))
    plane = SHEET_WORKSPACE.locate_plane(image)
    nut_x = round(plane.to_pixels((200, 125))[0, 0])
    scene = Recognizer().get_pipeline().process_image(ImagePyramid(image.pixels[:, : nut_x + 20].copy(), plane)).scene
    mm = find_nearest(scene.parts, (200, 125))
    assert (mm.standard_size, mm.uncertainty) == (None, pytest.approx(mm.length, abs=0.02))


@pytest.mark.parametrize("visible_size", [(1600, 1200), (1000, 500)], ids=["all markers", "two markers"])
def test_the_print_is_no_part_without_a_workspace(photo, visible_size):
    width, height = visible_size
    centers = CAMERA.project_points(np.array([(one.x, one.y, 0) for one in SOLIDS]))[:, :2]
    scene = Recognizer().find(read_image(photo)[:height, :width])
    assert len(scene.parts) == (centers < visible_size).all(axis=1).sum()


def test_too_few_markers_are_reported(photo):
    with pytest.raises(PartsightError, match="shows 2 of the sheet's 8 markers"):
        Recognizer(workspace=SHEET_WORKSPACE).find(read_image(photo)[:500, :1000])


@pytest.mark.parametrize(
    ("uncertainty", "expected"),
    [
        (0.04, "34.12 x 7.04 ± 0.04 mm"),
        (0.31, "34.1 x 7.0 ± 0.4 mm"),
        (0.3, "34.1 x 7.0 ± 0.3 mm"),
        (1.2, "34 x 7 ± 2 mm"),
    ],
)
def test_sizes_show_only_supported_digits(uncertainty, expected):
    assert Millimetres(0, 0, 34.12, 7.04, 0, uncertainty=uncertainty).format_size() == expected


def test_a_standard_size_is_given_only_if_no_other_fits():
    assert [match_nut_size(7.1, 3.4, uncertainty) for uncertainty in (0.3, 1)] == ["M4 nut", None]
    assert [match_washer_size(12, hole, 0.3) for hole in (6.4, 4.3, 9)] == ["M6 washer", "M4 washer", None]


@requires_shared_data
def test_ray_traced_screws_and_flat_controls():
    directory = SHARED_DIRECTORY / "data/cases/thick-parts"
    for name, truths in json.loads((directory / "truth.json").read_text())["photos"].items():
        parts = Recognizer(workspace=SHEET_WORKSPACE).find(directory / name).parts
        assert len(parts) == len(truths)
        for truth in truths:
            mm = find_nearest(parts, truth["center_mm"])
            assert mm.length == pytest.approx(truth["length_mm"], abs=min(mm.uncertainty, 0.5))
            assert mm.standard_size == (truth["name"].replace("x", " x ") if truth["height_mm"] else None)

import numpy as np
import pytest
import trimesh
from rig import TRAY_COUNTS, render_tray
from typer.testing import CliRunner

from partsight import PartsightError
from partsight.cli import app
from partsight.datasets.rendering import render_kannada_characters, render_mesh_views
from partsight.synthesis import glyphs
from partsight.synthesis.materials import TIN
from partsight.synthesis.mesh_views import find_resting_poses
from partsight.synthesis.raster import rasterize_triangles
from partsight.synthesis.studio import Studio, capture_pixels


def create_bracket_mesh():
    upright = trimesh.creation.box((8, 30, 4)).apply_translation((-16, 11, 0))
    return trimesh.util.concatenate([trimesh.creation.box((40, 8, 4)), upright])


def test_the_nearer_triangle_occludes_the_farther():
    points = np.array([(0, 0, 5), (8, 0, 5), (0, 8, 5), (0, 0, 0), (8, 0, 8), (8, 8, 8)], float)
    raster = rasterize_triangles(points, np.array([(0, 1, 2), (3, 5, 4)]), 8, 8)
    assert raster.heights[0].round(1).tolist() == [5, 5, 5, 5, 5, 5.5, 6.5, 7.5]
    assert raster.normals[0, 7] == pytest.approx([-(0.5**0.5), 0, 0.5**0.5])
    assert not raster.mask[7, 3]


def test_a_coin_lies_flat_and_a_rod_on_its_side():
    (coin, *_), (rod,) = (find_resting_poses(trimesh.creation.cylinder(5, height)) for height in (0.5, 150))
    assert coin.raster.mask.mean() == pytest.approx(np.pi / 4, abs=0.03)
    assert rod.raster.mask.sum() / rod.scale**2 == pytest.approx(1500, rel=0.08)


def test_a_part_taught_from_its_mesh_is_found_at_any_size_among_others(run_cli, taught_recognizer):
    create_bracket_mesh().export("bracket.STL", "stl")
    assert "40 x 30 x 4 mm" in run_cli("teach", "bracket.STL", "--name", "bracket").stderr
    for length in (70, 190):
        compositor = Studio(color=(150, 170, 190), light_seed=8).create_compositor()
        compositor.place_sprite(
            find_resting_poses(create_bracket_mesh())[0].to_sprite(TIN), (300, 220), length, 25, mirrored=True
        )
        assert taught_recognizer.find(capture_pixels(compositor)).counts() == {"bracket": 1}
    assert taught_recognizer.find(render_tray()).counts() == TRAY_COUNTS


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply"])
def test_a_damaged_mesh_is_rejected(suffix, empty_recognizer, tmp_path):
    create_bracket_mesh().export(path := tmp_path / f"part.{suffix}")
    for content in (b"", path.read_bytes()[:150], b"\xff\xfe not a mesh"):
        path.write_bytes(content)
        with pytest.raises(PartsightError, match=f"part.{suffix}: "):
            empty_recognizer.teach_mesh("part", path)


def test_a_mesh_has_324_views(tmp_path):
    create_bracket_mesh().export(tmp_path / "bracket.ply")
    assert render_mesh_views([tmp_path / "bracket.ply"], tmp_path, side_px=32) == 324
    assert len(list(tmp_path.glob("bracket/*"))) == 324


@pytest.fixture
def run_render_views(tmp_path):
    """Renders a bracket to `tmp_path / "bracket"`."""
    create_bracket_mesh().export(mesh_path := tmp_path / "bracket.ply")
    arguments = ["render", "views", str(mesh_path), "--out", str(tmp_path), "--size", "32"]
    return lambda *options: CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_a_rerun_replaces_earlier_views_and_keeps_other_files(run_render_views, tmp_path, options):
    run_render_views("--step", "45")
    other_names = {"notes.txt", "2024-photo.png", "1.png"}
    for name in other_names:
        (tmp_path / "bracket" / name).write_text(name)
    assert run_render_views("--step", "90", *options).exit_code == 0
    view_names = {f"90-{azimuth:03}.png" for azimuth in (0, 90, 180, 270)}
    assert {path.name for path in (tmp_path / "bracket").iterdir()} == view_names | other_names
    assert {(tmp_path / "bracket" / name).read_text() for name in other_names} == other_names


def test_an_edited_view_is_replaced_only_with_force(run_render_views, tmp_path):
    run_render_views("--step", "90")
    view_path = tmp_path / "bracket" / "90-000.png"
    rendered_content = view_path.read_bytes()
    view_path.write_bytes(b"edited")
    with pytest.raises(PartsightError, match=r"90-000\.png: exists.*--force"):
        run_render_views("--step", "90")
    assert view_path.read_bytes() == b"edited"
    run_render_views("--step", "90", "--force")
    assert view_path.read_bytes() == rendered_content


def test_kannada_is_shaped(tmp_path):
    assert (len(set(glyphs.BASE_CHARACTERS)), len(set(glyphs.COMPOSED_CHARACTERS))) == (48, 468)
    try:
        font = glyphs.load_kannada_fonts()[0]
    except PartsightError as error:
        pytest.skip(str(error))
    # Unshaped, the conjunct would be two letters side by side.
    assert glyphs.rasterize_text("ಕ್ಷ", font).shape[1] < 1.5 * glyphs.rasterize_text("ಕ", font).shape[1]
    assert render_kannada_characters(tmp_path, images_per_class=1) == 48 == len(list(tmp_path.glob("*/*.png")))

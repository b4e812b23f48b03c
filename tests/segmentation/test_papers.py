from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import draw_polygon, write_contour_model
from rig import STUDIO, TRAY_COUNTS, expand_designs

from partsight import PartsightError, Recognizer
from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.radii import compute_radii
from partsight.geometry.shape import compute_box_iou
from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.segmentation.registry import create_segmenter
from partsight.segmentation.selective_search import Region, merge_overlapping_regions
from partsight.synthesis.studio import capture_pixels


@pytest.mark.parametrize("segmenter_spec", ["edges", "selective-search", "Selective-Search: space=lab, by-fill=no"])
def test_paper_segmenters_work_with_gallery_classifier(segmenter_spec, working_directory):
    with Recognizer("parts.catalog", finder=segmenter_spec) as recognizer:
        scene = recognizer.find(capture_pixels(STUDIO.scatter_parts(expand_designs(TRAY_COUNTS), 0)))
    assert 8 <= len(scene.parts) <= 11
    correct_count = sum(min(count, TRAY_COUNTS[name]) for name, count in scene.counts().items())
    assert 6 <= correct_count == sum(scene.counts().values())


@pytest.mark.parametrize("segmenter_spec", ["edges", "selective-search"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (480, 640)])
def test_empty_image_of_any_shape_has_no_instances(segmenter_spec, shape):
    assert create_segmenter(segmenter_spec)(ImagePyramid(np.full((*shape, 3), 200, np.uint8))).instances == []


@given(st.lists(st.tuples(*[st.integers(1, 30)] * 4), max_size=12))
def test_region_merging_removes_overlaps_and_keeps_every_leaf(boxes):
    regions = [Region((x, y, x + w, y + h), w * h, np.zeros(1), frozenset([n])) for n, (x, y, w, h) in enumerate(boxes)]
    merged = merge_overlapping_regions(regions, 0.1)
    assert sorted(leaf for region in merged for leaf in region.leaves) == list(range(len(boxes)))
    assert not np.triu(compute_box_iou(*[[region.box for region in merged]] * 2) > 0.1, 1).any()


@given(st.floats(0, 7), st.floats(20, 90))
def test_radii_are_invariant_to_rotation_and_scale(rotation, radius):
    angles = np.radians(np.arange(180) * 2 % 90 - 45)
    assert (
        np.abs(compute_radii(draw_polygon(4, rotation, radius, 200)) - np.cos(np.pi / 4) / np.cos(angles)).mean() < 0.04
    )


def test_a_concave_outline_gives_its_outermost_radius():
    ring = draw_polygon(60, 0, 90, 200) - draw_polygon(60, 0, 60, 200)
    assert compute_radii(ring).min() > 0.97
    assert not compute_radii(0 * ring).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finder": "yolo"}, "no finder 'yolo'; choose learned, edges"),
        ({"finder": "edges:colour=red"}, "edges has no setting 'colour'"),
        ({"finder": "selective-search:size=9999"}, "size: input should be less"),
        ({"namer": WEIGHTS_DIRECTORY / "finder.onnx"}, "finder.onnx: is not a model from `partsight train`"),
        ({"namer": WEIGHTS_DIRECTORY / "README.md"}, "README.md: is not a model from"),
        ({"namer": "missing.onnx"}, "missing.onnx: cannot be read"),
    ],
)
def test_invalid_segmenter_or_classifier_is_rejected(options, message):
    with pytest.raises(PartsightError, match=message):
        Recognizer(**options)


def test_model_with_mismatched_metadata_is_rejected(tmp_path):
    path = write_contour_model(tmp_path / "m.onnx", [])
    path.write_bytes(path.read_bytes().replace(b'"kind": "contour"', b'"kind": "censure"'))
    with pytest.raises(PartsightError, match="is not a model from"):
        Recognizer(namer=path)


def test_format_1_model_still_classifies():
    model = OnnxClassifier(Path(__file__).with_name("format-1.onnx"))
    assert [model.classify_crop(np.dstack([draw_polygon(corners)] * 3)).name for corners in (3, 4)] == [
        "triangle",
        "square",
    ]

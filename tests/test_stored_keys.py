"""Keys in catalogs, models and output JSON must not change when an identifier is renamed."""

import json

import pytest

from partsight import Millimetres, Recognizer
from partsight.catalog import PartInfo
from partsight.catalog.cache_keys import build_example_key, parse_photo_digest
from partsight.classification.onnx_classifier import ModelMetadata
from partsight.geometry.plane import Plane
from partsight.inference.kit import KitCheck
from partsight.robot.arm import Pick

IDENTITY_MATRIX = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("record", "expected_keys"),
    [
        (Millimetres(0, 0, 2, 1, 0), "x y length width angle heading uncertainty standard_size"),
        (PartInfo("nut"), "name description link aliases height_mm"),
        (KitCheck({}, {}, {}, 0, False), "passed missing extra untaught unknown doubtful"),
        (Pick("nut", 1, 0, 0, 0, None), "name confidence x y yaw opening"),
    ],
)
def test_output_json_keys(record, expected_keys):
    assert list(record.to_dict()) == expected_keys.split()


def test_plane_json_round_trip():
    fields = {
        "homography": IDENTITY_MATRIX,
        "lens": {"camera_matrix": IDENTITY_MATRIX, "distortion": [0.1, 0]},
        "boundary": [[0, 0], [9, 0], [0, 9]],
        "markers": [[[1, 1], [2, 1], [1, 2]]],
        "camera": [1, 2, 300],
        "heights": {"nut": 4},
        "rendered": True,
    }
    assert Plane.from_json(json.dumps(fields)).to_json() == json.dumps(fields)


def test_model_metadata_json_round_trip():
    fields = {"format": 1, "network": "auto", "names": ["nut"], "preparation": {"kind": "padded", "side": 96}}
    assert ModelMetadata.from_json(json.dumps(fields)).to_json() == json.dumps(fields)


def test_cache_entry_keys(taught_recognizer):
    catalog, model_key = taught_recognizer.catalog, taught_recognizer.feature_extractor.cache_key
    example = catalog.list_examples()[0]
    example_key = build_example_key(example)
    assert parse_photo_digest(example_key) == example.image_digest
    assert " ".join(catalog.read_cache_entry(model_key, example_key)) == "features relit size length outline edge"
    expected = "boxes features sizes qualities cut_off touches sides detail clear colour clipped"
    assert " ".join(catalog.read_cache_entry(model_key, example.image_digest)) == expected


def test_cache_entry_without_an_array_is_recomputed(taught_recognizer):
    catalog, model_key = taught_recognizer.catalog, taught_recognizer.feature_extractor.cache_key
    expected = taught_recognizer.find("tray.png").counts()
    example = catalog.list_examples()[0]
    for key in (example.image_digest, build_example_key(example)):
        arrays = catalog.read_cache_entry(model_key, key)
        del arrays["features"]
        catalog.write_cache_entries(model_key, {key: arrays})
    with Recognizer("parts.catalog") as recognizer:
        assert recognizer.find("tray.png").counts() == expected

"""The published schemas must match the checked-in copies in `schemas/`. Documentation strings are ignored.

After an intended change, run this file with UPDATE_SCHEMAS=1 and review the difference.
"""

import json
import os
from pathlib import Path

import pytest

from partsight import Recognizer
from partsight.fpga.host import Core
from partsight.live.mqtt_service import _Command
from partsight.robot.cell import Cell
from partsight.web.app import create_app
from partsight.workspace import Workspace
from partsight.workspace.calibration import _PointsFile
from partsight.workspace.intrinsics import _IntrinsicsFile


def generate_openapi():
    with Recognizer() as recognizer:
        return {key: value for key, value in create_app(recognizer).openapi().items() if key != "info"}


SCHEMA_GENERATORS = {
    "openapi": generate_openapi,
    "cell": Cell.model_json_schema,
    "workspace": Workspace.model_json_schema,
    "points": _PointsFile.model_json_schema,
    "intrinsics": _IntrinsicsFile.model_json_schema,
    "mqtt-command": _Command.model_json_schema,
    "fpga-core": Core.model_json_schema,
}


def remove_documentation(node):
    if isinstance(node, list):
        return [remove_documentation(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: remove_documentation(value)
        for key, value in node.items()
        if not (key in ("description", "summary", "title") and isinstance(value, str))
    }


@pytest.mark.parametrize("name", SCHEMA_GENERATORS)
def test_schema_matches_its_checked_in_copy(name):
    path = Path(__file__).with_name("schemas") / f"{name}.json"
    actual = remove_documentation(SCHEMA_GENERATORS[name]())
    if os.environ.get("UPDATE_SCHEMAS"):
        path.write_text(json.dumps(actual, indent=1) + "\n", encoding="utf-8")
    assert actual == json.loads(path.read_text(encoding="utf-8"))

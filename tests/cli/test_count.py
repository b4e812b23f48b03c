import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rig import PART_DESIGNS, STUDIO, UNKNOWN_DESIGNS, expand_designs
from typer.testing import CliRunner

from partsight import PartsightError
from partsight.cli import app


@pytest.fixture
def run_count(working_directory):
    """Runs `count` in this process, and asserts its exit status."""

    def run_command(*arguments, status=0):
        result = CliRunner().invoke(app, ["count", *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command


@pytest.fixture
def box_image(working_directory):
    """box.png: 3 nuts on the left, and a chip and a screw on the right."""
    left, right = (STUDIO.render_image(expand_designs(counts), 1) for counts in ({"nut": 3}, {"chip": 1, "screw": 1}))
    Image.fromarray(np.hstack([left, np.fliplr(right)])).save("box.png")


def test_kit_check_reports_how_the_list_was_read(run_count):
    Path("kit.csv").write_text("Part,Description,Qty,DNP\nnut,M3,1\nnut,M3,3\nfuse,2 A,1,yes\nLED,red,1\n")
    command = ["tray.png", "--expect", "kit.csv"]
    with pytest.raises(PartsightError, match="'Part', 'Description'; choose one with --name-column"):
        run_count(*command)

    messages = run_count(*command, "--name-column", "part", status=1).stderr
    assert "kit.csv: names from 'Part', quantities from 'Qty'" in messages
    assert "kit.csv: merged lines 2, 3 as 'nut'" in messages
    assert "kit.csv: skipped line 4 (marked DNP)" in messages
    assert "--alias" in messages

    result = json.loads(run_count(*command, "--name-column", "part", "--format", "json", status=1).stdout)
    assert result["kit"]["untaught"] == {"LED": 1}
    assert result["kit_list"]["quantities"] == {"nut": 4, "LED": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sheet", "Kit"], "require --expect"),
        (["--grid", "4"], "ROWSxCOLUMNS"),
        (["--grid", "100x100"], "1 to 1000 cells"),
        (["--region", "1,2,3"], "--region '1,2,3': a region needs"),
        (["--region", "gone.json"], "gone.json: cannot be read"),
        (["--region", "0,0,9,0,0,9", "--grid", "2x2"], "4 vertices"),
    ],
)
def test_invalid_options_are_rejected(run_count, arguments, message):
    with pytest.raises(PartsightError, match=message):
        run_count("tray.png", *arguments)


def test_untaught_parts_are_counted_in_groups(run_count):
    Path("parts.catalog").unlink()
    Image.fromarray(STUDIO.render_image(expand_designs({"nut": 8, "chip": 1}), 0)).save("bag.png")
    result = json.loads(run_count("bag.png", "--format", "json", "--draw", "out").stdout)
    assert result == {
        "photo": "bag.png",
        "total": 9,
        "counts": {},
        "unknown": 9,
        "groups": {"1": 8, "2": 1},
        "warnings": [],
    }
    assert Image.open("out/bag.parts.jpg").width > 960
    assert " ".join(run_count("bag.png").stdout.split()).endswith(
        "9 parts name count (unknown) group 1 8 (unknown) group 2 1"
    )
    assert run_count("bag.png", "--format", "csv").stdout == "name,amount,photo\n(unknown),9,bag.png\n"
    assert run_count("bag.png", "bag.png", "--sum", "--format", "csv").stdout.endswith("\n(unknown),18,\n")
    with pytest.raises(PartsightError, match="nothing is taught"):
        run_count("bag.png", "--assume-taught")


def test_assume_taught_names_every_part(run_count):
    Image.fromarray(STUDIO.render_image([PART_DESIGNS["nut"], UNKNOWN_DESIGNS[1]], 0)).save("two.png")
    results = [json.loads(run_count("two.png", "--format", "json", *flag).stdout) for flag in ([], ["--assume-taught"])]
    assert [(result["total"], result["unknown"]) for result in results] == [(2, 1), (2, 0)]


def test_counts_for_each_region(run_count, box_image):
    result = json.loads(run_count("box.png", "--region", "left=0,0,640,480", "--format", "json").stdout)
    assert (result["total"], result["regions"]["left"]["counts"], result["outside"]["total"]) == (5, {"nut": 3}, 2)
    assert run_count("box.png", "box.png", "--grid", "1x2", "--sum", "--format", "csv").stdout.splitlines() == [
        "name,amount,description,region",
        "nut,6,,A1",
        "chip,2,,A2",
        "screw,2,,A2",
    ]


def test_each_region_is_checked_against_its_own_rows(run_count, box_image):
    command = ["box.png", "--grid", "1x2", "--expect", "kit.csv"]
    Path("kit.csv").write_text("Compartment,Name,Qty\na1,nut,3\nA2,chip,1\nA2,screw,1\n")
    assert "complete" in run_count(*command).stdout

    Path("kit.csv").write_text("Compartment,Name,Qty\nA1,nut,2\nA2,nut,1\nA2,chip,1\nA2,screw,1\n")
    result = json.loads(run_count(*command, "--format", "json", status=1).stdout)
    assert [(one["kit"]["extra"], one["kit"]["missing"]) for one in result["regions"].values()] == [
        ({"nut": 1}, {}),
        ({}, {"nut": 1}),
    ]
    assert not result["kit"]["passed"]
    assert "complete" in run_count("box.png", "--expect", "kit.csv").stdout  # without regions, the rows add up

    Path("kit.csv").write_text("nut,3\n")
    assert "complete" in run_count("box.png", "--region", "0%,0%,50%,100%", "--expect", "kit.csv").stdout

    for rows, message in [
        ("B7,nut,3", "kit.csv: the kit has the region 'B7'"),
        ("A1,nut,3\n,chip,1", "line 3: names no"),
    ]:
        Path("kit.csv").write_text(f"region,name,quantity\n{rows}\n")
        with pytest.raises(PartsightError, match=message):
            run_count(*command)

import csv
import io
import json
import re
from pathlib import Path

import cv2
import pytest
from PIL import Image
from rig import (
    PART_DESIGNS,
    SHARED_DIRECTORY,
    TRAY_COUNTS,
    UNKNOWN_DESIGNS,
    render_teaching_images,
    render_tray,
    requires_shared_data,
)


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def parse_csv_rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout.removeprefix("\ufeff"))))


def save_class_directories(directory, designs):
    for name, design in designs.items():
        (directory / name).mkdir(parents=True)
        (directory / name / ".DS_Store").write_text("x")
        for index, pixels in enumerate(render_teaching_images(design, 3)):
            Image.fromarray(pixels).save(directory / name / f"{index}.JPG", quality=95)


def write_kit(**changes):
    rows = "".join(f"{name},{quantity}\n" for name, quantity in (TRAY_COUNTS | changes).items())
    Path("kit.csv").write_text(f"name,quantity\n{rows}")


def test_find_output_matches_the_python_api(run_cli, taught_recognizer):
    assert parse_json_lines(run_cli("find", "tray.png", "--format", "json")) == [
        taught_recognizer.find("tray.png").to_dict()
    ]
    assert len(parse_csv_rows(run_cli("find", "tray.png", "--format", "csv"))) == 10
    assert run_cli("find", "tray.png").stdout.count("screw") == 3


def test_an_invalid_image_is_reported_and_the_batch_continues(run_cli):
    Path("empty.jpg").touch()
    result = run_cli("find", "empty.jpg", "tray.png", "gone.jpg", "--format", "json", status=2)
    assert [scene["photo"] for scene in parse_json_lines(result)] == ["tray.png"]
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["empty.jpg", "gone.jpg"]


def test_drawings_overwrite_no_photo_and_not_each_other(run_cli, working_directory):
    Image.fromarray(render_tray(1)).save("tray.jpg")
    Image.fromarray(render_tray(2)).save("tray.parts.jpg")
    before = Path("tray.parts.jpg").read_bytes()
    run_cli("find", ".", "--draw", ".")
    assert Path("tray.parts.jpg").read_bytes() == before
    assert len(list(working_directory.glob("*.jpg"))) == 5


def test_with_an_empty_catalog_find_segments_and_count_counts(run_cli, working_directory):
    Path("parts.catalog").unlink()
    result = run_cli("find", "tray.png", "--format", "json")
    assert "nothing is taught" in result.stderr
    assert [part["name"] for part in parse_json_lines(result)[0]["parts"]] == [None] * 10
    assert run_cli("count", "tray.png").stdout.startswith("tray.png: 10 parts")
    assert "typo.catalog: does not exist" in run_cli("find", "tray.png", "--catalog", "typo.catalog", status=2).stderr
    assert not list(working_directory.glob("*.catalog"))


def test_non_ascii_class_directories_are_taught_and_evaluated(run_cli, working_directory):
    save_class_directories(
        working_directory / "set", {"ねじ": PART_DESIGNS["screw"], "e\u0301crou": PART_DESIGNS["nut"]}
    )
    run_cli("teach", "set", "--catalog", "new.catalog")
    assert Image.open("new.catalog.png").width > 400
    assert parse_json_lines(run_cli("count", "tray.png", "--format", "json", "--catalog", "new.catalog"))[0][
        "counts"
    ] == {
        "écrou": 4,
        "ねじ": 3,
    }
    (report,) = parse_json_lines(run_cli("eval", "set", "--catalog", "new.catalog", "--format", "json"))
    assert (report["parts"], report["f1"]) == (6, 1)
    assert {path.name for path in Path("evaluation").glob("[!.]*")} == {"report.json", "confusion.png", "mistakes.png"}


def test_teach_reports_each_invalid_image_and_changes_nothing(run_cli, working_directory):
    save_class_directories(working_directory / "set", {"gear": UNKNOWN_DESIGNS[0]})
    Path("set/gear/a.jpg").touch()
    Path("set/gear/b.jpg").write_text("text")
    before = Path("parts.catalog").read_bytes()
    assert re.fullmatch(
        r".*a.jpg: is empty\n.*b.jpg: .*\nnothing was taught\n", run_cli("teach", "set", status=2).stderr
    )
    assert Path("parts.catalog").read_bytes() == before
    run_cli("teach", "set", "--catalog", "new.catalog", status=2)
    assert not Path("new.catalog").exists()


def test_a_kit_is_checked_photo_by_photo(run_cli):
    write_kit()
    assert run_cli("count", "tray.png", "tray.png", "--expect", "kit.csv").stdout.count("complete") == 2
    write_kit(nut=5, chip=1, fuse=2)
    status = {
        row["name"]: row["status"]
        for row in parse_csv_rows(run_cli("count", "tray.png", "--expect", "kit.csv", "--format", "csv", status=1))
    }
    assert status == {"board": "ok", "chip": "1 extra", "nut": "1 missing", "screw": "ok", "fuse": "not taught"}


def test_an_overexposed_image_fails_the_kit_check_despite_correct_counts(run_cli):
    write_kit()
    Image.fromarray(cv2.convertScaleAbs(render_tray(), alpha=1.3)).save("bright.png")
    (result,) = parse_json_lines(run_cli("count", "bright.png", "--expect", "kit.csv", "--format", "json", status=1))
    assert result["counts"] == TRAY_COUNTS
    assert "blown out" in result["warnings"][0]


def test_the_sum_has_the_columns_of_part_db_and_no_formulas(run_cli):
    run_cli("parts", "rename", "nut", "=1+1")
    run_cli("parts", "describe", "screw", "4 × 30, zinc")
    result = run_cli("count", "tray.png", "tray.png", "--sum", "--format", "csv")
    assert result.stdout.startswith("\ufeffname,amount,description\n'=1+1,8,\n")
    assert parse_csv_rows(result)[-1] == {"name": "screw", "amount": "6", "description": "4 × 30, zinc"}


def test_parts_are_edited_and_edits_undone(run_cli):
    run_cli("parts", "describe", "nut", "[bold]M4", "--link", "https://example.org", "--alias", "DIN 934")
    assert "[bold]M4\nhttps://example.org\nother names: DIN 934" in run_cli("parts", "show", "nut").stdout
    assert "--merge" in run_cli("parts", "rename", "nut", "chip", status=2).stderr
    run_cli("parts", "forget", "--example", 1)
    run_cli("parts", "forget", "board")
    assert [(part["name"], part["examples"]) for part in parse_json_lines(run_cli("parts", "--format", "json"))] == [
        ("chip", 5),
        ("nut", 5),
        ("screw", 4),
    ]
    assert "forget board" in run_cli("parts", "undo").stderr
    assert "board" in run_cli("parts", "--catalog", "parts.catalog", "list").stdout


@requires_shared_data
@pytest.mark.parametrize(
    ("training_set", "test_set", "min_f1"),
    [
        ("benchmark/dev-boards/teach.json", "benchmark/dev-boards/train.json", 0.9),
        ("folders/sweets/teach", "folders/sweets/test", 0.9),
    ],
)
def test_f1_on_held_out_real_photos(run_cli, training_set, test_set, min_f1):
    run_cli("teach", SHARED_DIRECTORY / "data" / training_set, "--catalog", "real.catalog")
    (report,) = parse_json_lines(
        run_cli("eval", SHARED_DIRECTORY / "data" / test_set, "--catalog", "real.catalog", "--format", "json")
    )
    assert report["f1"] >= min_f1

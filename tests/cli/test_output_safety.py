"""Commands keep the user's files, write nothing outside their arguments, and never fail with status 1."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from models import write_contour_model
from PIL import Image

COMMAND = [sys.executable, "-m", "partsight"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command_line", "file_name"),
    [
        ("teach --sheet nut1.png tray.png --name nut", "nut1.png"),
        ("parts show nut --sheet nut1.png", "nut1.png"),
        ("parts export backup.catalog", "backup.catalog"),
        ("sheet data.pdf", "data.pdf"),
        ("calibrate settings.json --markers tray.png", "settings.json"),
        ("find tray.png --draw .", "tray.parts.jpg"),
        ("eval set --out .", "report.json"),
        ("label tray.png --to coco --out .", "annotations.json"),
        ("sort --animation cat.gif", "cat.gif"),
        ("sort --photo cat.png", "cat.png"),
        ("train set --out .", "model.onnx"),
        ("fpga contour.onnx --calibrate set --out .", "vivado.tcl"),
        ("render views nut.stl --out .", "nut/00-000.png"),
    ],
)
def test_a_users_file_is_not_replaced(run_cli, working_directory, command_line, file_name):
    Path("set/nut").mkdir(parents=True)
    shutil.copy("tray.png", "set/nut")
    write_contour_model(Path("contour.onnx"), [("Conv", 1, 2, {"strides": [60]}), ("Relu",), ("MaxPool", 2)])
    Path(file_name).parent.mkdir(exist_ok=True)
    Path(file_name).write_text('{"format": "mine"}')
    before = read_files(working_directory)
    message = run_cli(*command_line.split(), status=2).stderr
    assert f"{Path(file_name)}: exists" in message
    assert "--force" in message
    assert read_files(working_directory) == before


def test_force_replaces_a_users_file_and_a_generated_file_needs_no_force(run_cli):
    Path("markers.pdf").write_text("mine")
    run_cli("sheet", "markers.pdf", "--force")
    run_cli("sheet", "markers.pdf")
    assert Path("markers.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "command_line", ["teach . --name x --sheet tray.png --force", "parts export parts.catalog --force"]
)
def test_force_does_not_replace_an_input(run_cli, working_directory, command_line):
    before = read_files(working_directory)
    assert "is an input" in run_cli(*command_line.split(), status=2).stderr
    assert read_files(working_directory) == before


def test_teach_succeeds_without_replacing_a_file_at_the_default_sheet_path(run_cli):
    Path("new.catalog.png").write_text("mine")
    assert "was not saved" in run_cli("teach", "tray.png", "--name", "x", "--catalog", "new.catalog").stderr
    assert Path("new.catalog.png").read_text() == "mine"


def test_drawings_are_not_counted_or_drawn_again(run_cli):
    Path("trays").mkdir()
    shutil.copy("tray.png", "trays")
    for _ in range(2):
        run_cli("find", "trays", "--draw", "trays/drawn")
    assert [path.name for path in Path("trays/drawn").iterdir()] == ["tray.parts.jpg"]
    assert Image.open("trays/drawn/tray.parts.jpg").format == "JPEG"
    assert json.loads(run_cli("count", "trays", "--sum", "--format", "json").stdout)["photos"] == 1


def test_export_and_erase_history_drop_a_forgotten_part(run_cli):
    run_cli("parts", "forget", "board")
    assert b"teach board" in Path("parts.catalog").read_bytes()
    run_cli("parts", "export", "copy.catalog")
    assert "5 photos" in run_cli("parts", "erase-history").stderr
    for name in ("parts.catalog", "copy.catalog"):
        assert b"teach board" not in Path(name).read_bytes()
        assert "nut" in run_cli("parts", "list", "--catalog", name).stdout


@pytest.mark.parametrize(
    "arguments",
    [["-m", "partsight", "count", "tray.png"], ["-c", "import partsight; partsight.Recognizer().find('tray.png')"]],
    ids=["command line", "Python"],
)
def test_inference_creates_no_file_in_the_home_or_temporary_directory(working_directory, arguments):
    (home := working_directory / "home").mkdir()
    # Only variables that locate programs are inherited, so that none can disable telemetry on partsight's behalf.
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= dict.fromkeys(["HOME", "USERPROFILE", "LOCALAPPDATA", "TMPDIR", "TEMP"], str(home))
    before = set(working_directory.rglob("*"))
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    assert set(working_directory.rglob("*")) == before


@pytest.mark.parametrize("command_line", ["find tray.png", "parts list", "--help"])
def test_a_closed_pipe_exits_with_the_status_of_sigpipe(working_directory, command_line):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        result = subprocess.run([*COMMAND, *command_line.split()], stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("command_line", "output_name"),
    [
        ("sheet markers.pdf", "markers.pdf"),
        ("find tray.png --draw drawn", "drawn/tray.parts.jpg"),
        ("parts export copy.catalog", "copy.catalog"),
        ("parts list", "standard output"),
    ],
)
def test_a_write_error_names_the_output(working_directory, command_line, output_name):
    resource = pytest.importorskip("resource", reason="this system has no limits for a process")
    with Path("stdout.txt").open("wb") as stdout:
        result = subprocess.run(
            [*COMMAND, *command_line.split()],
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
            check=False,
        )
    assert result.returncode == 2
    assert result.stderr.startswith(f"{output_name}: cannot be written"), result.stderr
    assert not list(working_directory.rglob(".partial-*"))


@pytest.mark.parametrize(
    ("exception", "message"), [("MemoryError", "there is not enough memory"), ("KeyError", "Traceback")]
)
def test_an_unexpected_error_does_not_exit_like_a_failed_kit_check(exception, message):
    program = f"import partsight.cli as cli\ndef fail(**_): raise {exception}\ncli.app = fail\ncli.main()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 2
    assert result.stderr.startswith(message)

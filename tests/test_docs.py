"""Runs the examples in the README and the docs, and checks the values that they state and their links.

A `console` block gives each command's stdout, in which `...` matches any text. In a `python` block, a comment that is a
literal states the value of the expression, or of the printed argument, before it. A command with a `# fails` comment
exits with status 1. Commands that need a device, a server or minutes are only checked for unknown options.
"""

import ast
import doctest
import re
import shlex
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import trimesh
import typer
from PIL import Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, expand_designs, render_tray
from typer.testing import CliRunner

from partsight import PartsightError, Recognizer
from partsight.cli import app
from partsight.synthesis.glyphs import load_kannada_fonts
from partsight.workspace.sheet import render_sheet

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "src/partsight/weights/README.md"]
# The robot guide needs a robot, so tests/robot covers it.
PAGES_WITHOUT_RUNNABLE_EXAMPLES = {ROOT / "docs/robots.md", ROOT / "CHANGELOG.md", PAGES[-1]}
PARSE_ONLY_COMMAND = re.compile(
    r"partsight (serve|tune|sort|watch (?!belt)|fpga .*--verify|.*\b(SET|FOLDER|DIRECTORY|PHOTO)\b)"
)
DEMO_DIRECTORY_NAME = "partsight-demo"
VIDEO_FRAME_COUNT = 4
# For the Python examples that print a value without stating it: a regular expression for their stdout.
PRINTED_OUTPUT_PATTERNS = {
    "live.md": re.escape(f"{TRAY_COUNTS}\n" * VIDEO_FRAME_COUNT),
    "fpga.md": r"\{'photo': None, 'width': 640, 'height': 480, .*'parts': \[\{'name': '(bracket|plate)', .*\}\]\}\n",
}


class CodeExample(NamedTuple):
    language: str
    code: str
    expected_stdout: str | None = None


def extract_examples(page):
    blocks = re.findall(r"```(sh|console|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for language, code in blocks:
        if language == "python":
            yield CodeExample(language, code)
        elif language == "sh":
            yield from (CodeExample(language, command) for command in re.findall(r"\bpartsight .*", code))
        else:
            for command, stdout in re.findall(r"^\$ (partsight .*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                yield CodeExample(language, command, stdout)


class StatedValueTransformer(ast.NodeTransformer):
    """Replaces `expression  # literal` and `print(expression)  # literal` with an assertion of that value."""

    def __init__(self, code):
        self._lines = code.encode().splitlines()  # column offsets count bytes

    def visit_Expr(self, node):
        comment = self._lines[node.end_lineno - 1][node.end_col_offset :].decode().strip(" #")
        try:
            expected = ast.literal_eval(comment)
        except ValueError, SyntaxError:
            return node
        match node.value:
            case ast.Call(func=ast.Name("print"), args=[expression]) | expression:
                return ast.parse(f"assert (_actual := ({ast.unparse(expression)})) == {expected!r}, _actual").body[0]


def run_python_example(code, namespace):
    exec(compile(StatedValueTransformer(code).visit(ast.parse(code)), "<example>", "exec"), namespace)


def has_kannada_fonts():
    with suppress(PartsightError):
        return bool(load_kannada_fonts())
    return False


def run_command_example(example, demo_result):
    arguments = shlex.split(example.code, comments=True)[1:]
    if PARSE_ONLY_COMMAND.match(example.code):
        parameters = typer.main.get_command(app).commands[arguments[0]].params
        known_options = {name for parameter in parameters for name in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", example.code.partition("#")[0])) <= known_options, example.code
        return
    if "kannada" in arguments and not has_kannada_fonts():
        return
    result = demo_result if arguments == ["demo"] else CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == int("# fails" in example.code), f"{example.code}\n{result.output}"
    if example.expected_stdout is not None:
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        is_match = doctest.OutputChecker().check_output(example.expected_stdout, result.stdout, flags)
        assert is_match, f"{example.code}\n{result.stdout}"


def write_example_inputs(page):
    """Writes the files that the examples of `page` read to the current directory."""
    Image.fromarray(render_tray()).save("tray.jpg")
    for seed in (1, 2):
        Image.fromarray(STUDIO.render_image([PART_DESIGNS["nut"]], seed)).save(f"nut{seed}.jpg")
    trimesh.creation.box((40, 8, 4)).export("bracket.stl")
    trimesh.creation.cylinder(9, 2).export("plate.obj")
    video = cv2.VideoWriter("belt.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
    for shift in range(VIDEO_FRAME_COUNT):
        video.write(cv2.cvtColor(np.roll(render_tray(), shift, axis=1), cv2.COLOR_RGB2BGR))
    video.release()
    match page.name:
        case "README.md":
            Path("parts.catalog").unlink()
            Image.fromarray(STUDIO.render_image(expand_designs({"nut": 12}), 0)).save("tray.jpg")
        case "tutorial.md":
            Path("parts.catalog").unlink()
        case "teaching.md":
            with Recognizer("parts.catalog") as recognizer:
                recognizer.catalog.rename("nut", "M3 nut")
        case "measuring.md":
            sheet = np.array(render_sheet().convert("RGB").reduce(8))
            photo = Image.fromarray(cv2.copyMakeBorder(sheet, *[40] * 4, cv2.BORDER_CONSTANT, value=(150,) * 3))
            for name in ("photo-of-the-sheet.jpg", "tray.jpg"):
                photo.save(name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The output directory and the result of one run of `partsight demo`."""
    with chdir(parent := tmp_path_factory.mktemp("docs")):
        result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return parent / DEMO_DIRECTORY_NAME, result


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def test_the_demo_prints_the_true_counts(demo):
    _, result = demo
    rows = [line.strip().rsplit(maxsplit=2) for line in result.stdout.splitlines()[2:]]
    assert len(rows) == 9  # eight taught parts, and the unknown one
    assert {name: count for name, count, _ in rows} == {name: true_count for name, _, true_count in rows}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in PAGES_WITHOUT_RUNNABLE_EXAMPLES and any(extract_examples(page))],
    ids=get_page_id,
)
def test_examples_give_the_stated_results(page, working_directory, demo, capsys):
    demo_directory, demo_result = demo
    shutil.copytree(demo_directory, working_directory / DEMO_DIRECTORY_NAME)
    write_example_inputs(page)
    namespace = {}
    for example in extract_examples(page):
        if example.language == "python":
            run_python_example(example.code, namespace)
        else:
            run_command_example(example, demo_result)
    printed_output = capsys.readouterr().out
    assert re.fullmatch(PRINTED_OUTPUT_PATTERNS.get(page.name, ""), printed_output), printed_output


@pytest.mark.parametrize("template", ["1 + 1  # {}", "print(1 + 1)  # {}", "if True:\n    max(\n1, 2)  # {}"])
def test_a_wrong_stated_value_fails(template):
    run_python_example(template.format(2), {})
    with pytest.raises(AssertionError):
        run_python_example(template.format(3), {})


def list_anchors(page):
    """Returns the anchors that GitHub gives the headings of `page`."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_resolve(page):
    broken_links = []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken_links.append(f"{target}#{anchor}")
    assert broken_links == []

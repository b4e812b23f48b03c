from types import SimpleNamespace

import pytest

from partsight import Part, Scene
from partsight.cli.find import _print_scene_table
from partsight.cli.inventree import _print_plan
from partsight.cli.watch import _CountLog


def create_scene(warnings=(), **fields):
    return Scene("tray.jpg", 10, 10, [Part("nut", 1.0, (0, 0, 1, 1), [], (0, 0), 0, **fields)], list(warnings))


@pytest.mark.parametrize(
    ("warnings", "expected"),
    [([], "1 nut"), (["Spread them out.", "Move nearer."], "1 nut. Spread them out. Move nearer.")],
)
def test_the_watch_log_ends_each_warning_with_one_period(capsys, warnings, expected):
    processor = SimpleNamespace(tracker=SimpleNamespace(has_gap=False), line=None)
    _CountLog(processor).add_scene(create_scene(warnings))
    assert capsys.readouterr().out == f"    0.0 s  {expected}\n"


@pytest.mark.parametrize(("touching", "expected"), [(False, "angle"), (True, "notes")])
def test_the_find_table_has_a_header_for_its_last_column(capsys, touching, expected):
    _print_scene_table(create_scene(touching=touching), in_mm=False)
    assert capsys.readouterr().out.splitlines()[1].split()[-1] == expected


def test_stock_quantities_are_aligned_to_the_right(capsys):
    lines = [SimpleNamespace(name="nut", recorded=value, counted=1, problem=None) for value in (120.0, 0.125, None)]
    _print_plan(SimpleNamespace(location=SimpleNamespace(path="Lab"), lines=lines, warnings=[]))
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  name  recorded  counted  why not written",
        "  nut        120        1",
        "  nut      0.125        1",
        "  nut                   1",
    ]

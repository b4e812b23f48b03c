import io

import pytest
from rig import SHARED_DIRECTORY

from partsight import Part, Scene
from partsight.catalog import PartInfo
from partsight.errors import FormatError
from partsight.inference.kit import Kit
from partsight.io.kit_list import parse_kit_list, read_kit_list

PARTS = [PartInfo("M3 nut"), PartInfo("resistor", aliases=("10 kΩ", "1MΩ")), PartInfo("LED"), PartInfo("led")]


def create_scene(*names, warnings=()):
    return Scene(None, 1, 1, [Part(name, 1, (0, 0, 1, 1), [], (0, 0), 0) for name in names], list(warnings))


def test_labels_match_names_and_aliases_ignoring_case_and_spaces():
    kit = Kit({"m3 NUT": 1, "10k\u2126": 1, "resistor": 1, "LED": 1}, PARTS)
    assert kit.check_scene(create_scene("M3 nut", "resistor", "resistor", "LED")).passed


def test_label_that_matches_two_parts_is_rejected():
    with pytest.raises(FormatError, match="could be 'LED' or 'led'"):
        Kit({"Led": 1}, PARTS)


def test_milli_does_not_match_mega():
    kit = Kit({"1 MΩ": 1, "1mΩ": 2}, PARTS)
    assert (kit.expected, kit.untaught) == ({"resistor": 1}, {"1mΩ": 2})


def test_alias_matches_a_qualified_label():
    kit_list = parse_kit_list(io.BytesIO(b"Value,Footprint,Qty\n10k,0603,1\n10k,axial,2"), "kit")
    assert Kit(kit_list, [PartInfo("10k")]).untaught == {"10k [0603]": 1, "10k [axial]": 2}
    parts = [PartInfo("chip", aliases=("10K [0603]",)), PartInfo("10k [axial]")]
    assert Kit(kit_list, parts).check_scene(create_scene("chip", "10k [axial]", "10k [axial]")).passed


def test_missing_extra_and_untaught_are_reported_separately():
    check = Kit({"M3 nut": 3, "fuse": 2}, PARTS).check_scene(create_scene("M3 nut", "resistor"))
    assert (check.missing, check.extra, check.untaught) == ({"M3 nut": 2}, {"resistor": 1}, {"fuse": 2})


@pytest.mark.parametrize("scene", [create_scene("M3 nut", None), create_scene("M3 nut", warnings=["a heap"])])
def test_unknown_part_or_warning_fails_the_check(scene):
    assert not Kit({"M3 nut": 1}, PARTS).check_scene(scene).passed


CASES_DIRECTORY = SHARED_DIRECTORY / "data/cases/lists"
MISSING_CAPACITORS = {"missing": {"capacitor": 4}}
# The failed fields of the check, or the line that the error names. Every other list must pass.
CASE_FAILURES = {
    "blank-row": MISSING_CAPACITORS,
    "dnp-no": MISSING_CAPACITORS,
    "second-table-below": MISSING_CAPACITORS,
    "differ-in-prefix": {"extra": {"resistor": 1}, "untaught": {"1mΩ": 1}},
    "differ-in-value": {"extra": {"resistor": 2}, "untaught": {"resistor [10k]": 1, "resistor [4k7]": 1}},
    "differ-in-footprint": {
        "extra": {"resistor": 2},
        "untaught": {
            "resistor [Resistor_THT:R_Axial_DIN0207_L6.3mm_D2.5mm_P10.16mm_Horizontal]": 1,
            "resistor [Resistor_SMD:R_0603_1608Metric]": 1,
        },
    },
    "inch-mark": 4,
    "unclosed-quote": 4,
    "dnp-dash": 5,
    "exclude-free-text": 5,
    "second-table-beside": 1,
    "second-table-tabs": 4,
    "shifted-row": 5,
}


@pytest.mark.skipif(not CASES_DIRECTORY.is_dir(), reason="the kit lists in ../shared are not here")
def test_shared_kit_lists_give_the_expected_results(subtests):
    paths = sorted(CASES_DIRECTORY.iterdir())
    assert set(CASE_FAILURES) < {path.stem for path in paths}
    for path in paths:
        nut, led = ("=M3 nut", "-5V LED") if path.stem == "own-export" else ("nut", "LED")
        parts = [PartInfo("resistor", aliases=("1MΩ",)), *map(PartInfo, (nut, led, "capacitor", "logic chip"))]
        expected = CASE_FAILURES.get(path.stem, {"passed": True})
        with subtests.test(path.name):
            if isinstance(expected, int):
                with pytest.raises(FormatError, match=f", line {expected}: "):
                    read_kit_list(path)
            else:
                check = Kit(read_kit_list(path), parts).check_scene(create_scene(*["resistor"] * 2, *[nut] * 3, led))
                assert {key: value for key, value in check.to_dict().items() if value} == expected

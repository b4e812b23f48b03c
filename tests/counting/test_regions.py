import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partsight import Part, PartsightError, Scene
from partsight.counting import (
    Region,
    count_scene,
    create_grid,
    parse_region,
    parse_region_file,
    split_scene,
    sum_scenes,
)

BOX_AND_TRIANGLE = [Region.from_box("left", (0, 10, 100, 50)), Region("écrou", [(0, 0), (90, 0), (0, 60.5)])]


def create_scene(*centers, name="nut", photo="box.jpg", warnings=()):
    parts = [Part(name, 1, (0, 0, 1, 1), [], center, 0, group=None if name else 1) for center in centers]
    return Scene(photo, 600, 400, parts, list(warnings))


def get_totals(scene, regions):
    split = split_scene(scene, regions)
    return {name: one.total for name, one in split.regions.items() if one.total}, split.outside.total


def list_geometry(regions):
    return [region.to_dict() for region in regions]


def test_sum_names_the_photo_of_each_warning():
    unknown = create_scene((1, 1), name=None, photo="b.jpg", warnings=["Heap."])
    assert count_scene(unknown).to_dict() == {
        "total": 1,
        "counts": {},
        "unknown": 1,
        "groups": {"1": 1},
        "warnings": ["Heap."],
    }
    total = sum_scenes([create_scene((1, 1), (2, 2)), unknown, create_scene((1, 1))])
    assert (total.total, total.counts, total.unknown, total.warnings) == (4, {"nut": 3}, 1, ["b.jpg: Heap."])


def test_grid_has_a_letter_for_each_row():
    assert get_totals(create_scene((10, 10), (590, 10), (150, 390)), create_grid(4, 6)) == (
        {"A1": 1, "A6": 1, "D2": 1},
        0,
    )
    assert [region.name for region in create_grid(28, 1)][-3:] == ["Z1", "AA1", "AB1"]


def test_grid_in_a_quadrilateral_follows_its_perspective():
    cells = create_grid(2, 2, Region("box", [(200, 0), (400, 0), (600, 400), (0, 400)]))
    assert cells[0].polygon[2] == pytest.approx([300, 100])  # where the diagonals cross
    assert get_totals(create_scene((310, 120), (10, 10)), cells) == ({"B2": 1}, 1)


@given(st.integers(1, 9), st.integers(1, 9), st.lists(st.tuples(st.integers(0, 600), st.integers(0, 400))))
def test_grid_counts_each_part_once(rows, columns, centers):
    totals, outside_count = get_totals(create_scene(*centers), create_grid(rows, columns))
    assert (sum(totals.values()), outside_count) == (len(centers), 0)


def test_part_belongs_to_the_smallest_region_that_contains_it():
    regions = [parse_region("tray=0%,0%,100%,50%", "1")]
    regions.append(parse_region("10,10 90,10 10,90", "2"))
    assert get_totals(create_scene((20, 20), (80, 80), (80, 300)), regions) == ({"tray": 1, "2": 1}, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a=1,2,3", "not 3 numbers"),
        ("a=1,2,0,4", "positive width"),
        ("a=1,2,nan,4", "'nan' is not a plain number"),
        ("a=1,2,30%,40%", "mixes pixels and percentages"),
        ("a=0,0,9,9,9,0,0,9", "cross"),
        ("a=0,0,1,1,2,2", "no area"),
        ("(Outside)=0,0,1,1", "reserved"),
        ("a=500,0,900,100", "box.jpg: the region 'a' lies mostly outside its 600x400 pixels"),
    ],
)
def test_invalid_region_is_rejected(text, message):
    with pytest.raises(PartsightError, match=message):
        split_scene(create_scene(), [parse_region(text, "1")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "left,0,10,1E+02,50\nécrou,0,0,90,0,0,60.5\n"),
        ("a.csv", "\ufeffMy box\n\nName;X1;Y1;X2;Y2;X3;Y3\r\nleft;100;60;0;10;;\r\nécrou;0;0;90;0;0;60,5\r\n"),
        (
            "a.txt",
            "Height\tWidth\tX\tY\tRegion\n50\t100\t0\t10\tleft\nname\tx1\ty1\tx2\ty2\tx3\ty3\nécrou\t0\t0\t90\t0\t0\t60.5",
        ),
        ("A.JSON", json.dumps(list_geometry(BOX_AND_TRIANGLE))),
        ("a.json", json.dumps({"regions": [{"Name": "left", "Box": [0, 10, 100, 50]}, BOX_AND_TRIANGLE[1].to_dict()]})),
        (
            "labelme.json",
            json.dumps(
                {
                    "shapes": [
                        {"label": "left", "shape_type": "rectangle", "points": [[100, 10], [0, 60]]},
                        {"label": "écrou", "shape_type": "polygon", "points": BOX_AND_TRIANGLE[1].polygon},
                    ]
                }
            ),
        ),
    ],
)
def test_region_file_formats(name, content):
    assert list_geometry(parse_region_file(io.BytesIO(content.encode()), name)) == list_geometry(BOX_AND_TRIANGLE)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "name,x,y,width,height\n", "a.csv: lists no regions"),
        ("a.csv", "name,x,y,width,height\nA,1,2,,4", "a.csv, line 2: the coordinate ''"),
        ("a.csv", "A;1,200;2;3;4", "a.csv, line 1: the coordinate '1,200'"),
        ("a.csv", "A,1,2,3,4\na,1,2,3,4", "a.csv: two regions are named 'a'"),
        ("a.csv", "A,1,2,3,4\nTotal,1,2,3,4", "a.csv, line 2: .Total. may be a sum"),
        ("a.json", "[", "a.json: is not valid JSON"),
        ("a.json", '[{"name": "A", "box": [1, 2, "3", 4]}]', "a.json, region 1: has a coordinate that is not a number"),
        ("a.json", '[{"name": "A", "polygon": [[0, 0], [NaN, 1], [1, 1]]}]', "a.json, region 1: .* beyond"),
        ("a.json", '{"shapes": [{"label": "A", "shape_type": "circle", "points": []}]}', "a rectangle or a polygon"),
    ],
)
def test_invalid_region_file_is_rejected(name, content, message):
    with pytest.raises(PartsightError, match=message):
        parse_region_file(io.BytesIO(content.encode()), name)

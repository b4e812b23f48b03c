import io
import json
import shutil
import traceback
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inventree_server import TOKEN, MockInvenTree
from PIL import Image
from rig import TRAY_COUNTS

from partsight import Part, PartsightError, Scene
from partsight.catalog import Catalog, PartInfo
from partsight.inventree import (
    InvenTreeClient,
    StockWriteError,
    plan_stock_count,
    pull_parts,
    read_bom,
    write_stock_count,
)
from partsight.synthesis.studio import Design, Studio

NUT = Design("nut", 1, 70)


@pytest.fixture
def server(monkeypatch):
    with closing(MockInvenTree()) as server:
        monkeypatch.setenv("INVENTREE_API_HOST", server.url)
        monkeypatch.setenv("INVENTREE_API_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.add_location("Lab/Drawer")
        yield server


@pytest.fixture
def client(server):
    return InvenTreeClient.from_environment()


@pytest.fixture
def catalog():
    with closing(Catalog()) as catalog:
        catalog.add_parts(["nut", "screw", "washer"])
        yield catalog


def create_scene(counts, warnings=()):
    parts = [Part(name, 1, (0, 0, 1, 1), [], (0, 0), 0) for name, count in counts.items() for _ in range(count)]
    return Scene("tray.jpg", 1, 1, parts, list(warnings))


def create_plan(client, catalog, counts, warnings=(), **options):
    return plan_stock_count(client, catalog, [create_scene(counts, warnings)], client.get_location("drawer"), **options)


def encode_picture(designs):
    Image.fromarray(Studio(160, 120).render_image(designs, 0)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_a_pull_is_one_edit_that_teaches_pictures_and_reports_the_rest(server, client, empty_recognizer):
    server.add_part("Nut M4", encode_picture([NUT]), IPN="N-4", description="zinc\nplated", link="https://example.org")
    server.add_part("Screw", IPN="S-1", link="javascript:alert(1)")
    server.add_part("Screw", b"not an image", IPN="S-2")
    server.add_part("Pin", image=f"http://localhost:{server.server_port}/media/part_images/1.png")
    server.add_part("(unknown)")
    catalog, parts = empty_recognizer.catalog, client.search_parts("", limit=None)
    result = pull_parts(empty_recognizer, client, parts)
    assert catalog.list_parts() == [
        PartInfo("Nut M4", "zinc plated", "https://example.org", ("N-4",)),
        PartInfo("Pin"),
        PartInfo("Screw [id:2]", aliases=("S-1",)),
        PartInfo("Screw [id:3]", aliases=("S-2",)),
    ]
    causes = "must start with http", "has no picture", "is not a photo", "another host", "reserved"
    assert [cause in note for cause, note in zip(causes, result.notes, strict=True)] == [True] * 5
    assert result.example_count == 1
    assert empty_recognizer.find(encode_picture([NUT])).counts() == {"Nut M4": 1}
    catalog.rename("Nut M4", "nut")
    assert pull_parts(empty_recognizer, client, parts).names[0] == "nut"
    assert [catalog.undo(), catalog.undo(), catalog.list_parts()] == [
        "rename Nut M4 to nut",
        "pull 4 from InvenTree",
        [],
    ]


def test_a_reference_must_match_exactly_one_record(server, client):
    for name in ("Screw (M3+)", "Screw (M3+) long", "Nut", "nut"):
        server.add_part(name, IPN=f"P{len(server.parts) + 1}")
    server.add_location("Shop/Drawer")
    assert [client.get_part(text).id for text in ("screw (m3+)", "p3", "id:4")] == [1, 3, 4]
    assert client.get_location("shop / drawer").id == 2
    for get_record, reference, message in [
        (client.get_part, "Nut", r"2 parts 'Nut'; give one of: id:3 \(P3\), id:4"),
        (client.get_part, "Scr", "has no part 'Scr'"),
        (client.get_part, "id:9", "status 404"),
        (client.get_location, "Drawer", r"2 locations 'Drawer'; give one of: id:1 \(Lab/Drawer\)"),
    ]:
        with pytest.raises(PartsightError, match=message):
            get_record(reference)


def test_a_bom_has_its_required_pieces_under_the_catalog_names(server, client, catalog):
    catalog.describe("nut", aliases=["N-4"])
    kit, nut = server.add_part("Kit", assembly=True), server.add_part("Hex nut", IPN="N-4")
    server.add_bom_line(kit, nut, 2)
    server.add_bom_line(kit, nut, 3)
    server.add_bom_line(kit, server.add_part("Screw"), 4, consumable=True)
    server.add_bom_line(kit, server.add_part("Bracket"), 1)
    server.add_bom_line(kit, server.add_part("Glue"), 1, consumable=True)
    server.add_bom_line(kit, server.add_part("Wire", units="m"), 2)
    server.add_bom_line(kit, server.add_part("Washer"), 1, optional=True)
    bom = read_bom(client, "kit", catalog.list_parts())
    assert dict(bom) == {"nut": 5, "screw": 4, "Bracket": 1}
    assert [row["line"] for row in bom.build_report({})["skipped"]] == [5, 6, 7]


def test_only_the_one_plain_stock_item_of_a_part_is_written(server, client, catalog):
    catalog.add_parts(["board", "pin", "wire", "chip"])
    nut, screw, washer, board = map(server.add_part, ("Nut", "screw", "washer", "board"))
    server.add_stock(nut, 1, 10)
    server.add_stock(nut, server.add_location("Lab/Drawer/Left"), 99)
    server.add_stock(screw, 1, 5)
    server.add_stock(screw, 1, 6)
    server.add_stock(washer, 1, 7)
    server.add_stock(board, 1, 1, serial="A1")
    server.add_stock(server.add_part("wire", units="m"), 1, 2)
    server.add_part("chip")
    server.add_stock(server.add_part("chip"), 1, 3)
    before = server.get_quantities()
    plan = create_plan(client, catalog, {"nut": 8, "screw": 4, "board": 2, "pin": 1, "wire": 1, "chip": 1})
    assert server.get_quantities() == before
    assert [(line.name, line.recorded, line.counted) for line in write_stock_count(client, plan)] == [("nut", 10, 8)]
    assert server.get_quantities() == before | {1: 8}
    assert {line.name: line.problem for line in plan.lines}["screw"] == "has several stock items here: 3, 4"


def test_doubtful_counts_and_unrequested_zeros_are_never_written(server, client, catalog):
    parts = {name: server.add_part(name) for name in ("nut", "screw", "washer")}
    counts_strategy = st.dictionaries(st.sampled_from([*parts, None]), st.integers(0, 3))

    @given(counts_strategy, st.sampled_from([[], [], ["heap"]]), st.sets(st.sampled_from(list(parts))))
    def check_stock(counts, warnings, zero_names):
        server.stock.clear()
        item_ids = {name: server.add_stock(part, 1, 50) for name, part in parts.items()}
        write_stock_count(client, create_plan(client, catalog, counts, warnings, zero_names=zero_names))
        is_doubtful = bool(warnings or counts.get(None))
        for name, item_id in item_ids.items():
            expected = 50 if is_doubtful else counts.get(name) or (None if name in zero_names else 50)
            assert server.get_quantities().get(item_id) == expected

    check_stock()


@pytest.mark.parametrize(
    ("status", "report"),
    [
        (403, "written: nut = 1\nnot written: screw = 2, washer = 3"),
        (None, "written: nut = 1\nperhaps written, check it on the server: screw = 2\nnot written: washer = 3"),
    ],
)
def test_a_failure_half_way_says_what_was_written(server, client, catalog, status, report):
    for name in ("nut", "screw", "washer"):
        server.add_stock(server.add_part(name), 1, 50)
    server.post_failures[2] = status
    with pytest.raises(StockWriteError) as raised:
        write_stock_count(client, create_plan(client, catalog, {"nut": 1, "screw": 2, "washer": 3}))
    assert str(raised.value).endswith(report)
    assert server.get_quantities() == {1: 1, 2: 50 if status else 2, 3: 50}


def test_stock_that_changed_after_the_plan_is_not_overwritten(server, client, catalog):
    server.add_stock(server.add_part("nut"), 1, 50)
    plan = create_plan(client, catalog, {"nut": 1})
    server.stock[1]["quantity"] = 49
    with pytest.raises(StockWriteError, match="nothing was written"):
        write_stock_count(client, plan)
    assert server.get_quantities() == {1: 49}


def test_connection_errors_name_the_cause_and_hide_the_token(server):
    with closing(MockInvenTree()) as stopped_server:
        pass
    wrong_token = TOKEN[::-1]
    for url, message in [
        (server.url, "rejects INVENTREE_API_TOKEN"),
        (f"{server.url}/other", "does not reply as InvenTree"),
        (stopped_server.url, "cannot be reached"),
        (server.url.removeprefix("http://"), "must be a URL"),
    ]:
        with pytest.raises(PartsightError, match=message) as raised:
            InvenTreeClient(url, wrong_token).list_locations()
        assert wrong_token not in "".join(traceback.format_exception(raised.value))


def test_the_commands_pull_check_a_bom_and_write_only_when_confirmed(server, run_cli):
    kit = server.add_part("Kit", assembly=True)
    for name, count in TRAY_COUNTS.items():
        server.add_stock(part := server.add_part(name.title(), IPN=f"IPN-{name}"), 1, 50)
        server.add_bom_line(kit, part, count)
    assert run_cli("inventree", "pull", "--assembly", "Kit").stdout == "pulled 4 parts and 0 examples\n"
    assert json.loads(run_cli("count", "tray.png", "--expect", "inventree:Kit", "--format", "json").stdout)["kit"][
        "passed"
    ]
    command = "inventree", "count", "--location", "Drawer", "tray.png"
    assert "same photo" in run_cli(*command, shutil.copy("tray.png", "copy.png"), "--yes", status=2).stderr
    preview = run_cli(*command)
    assert (preview.stdout.splitlines()[2].split(), set(server.get_quantities().values())) == (
        ["board", "50", "1"],
        {50},
    )
    assert json.loads(run_cli(*command, "--yes", "--format", "json").stdout)["written"] == list(TRAY_COUNTS)
    assert list(server.get_quantities().values()) == list(TRAY_COUNTS.values())

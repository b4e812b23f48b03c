import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from rig import TRAY_COUNTS

from partsight import Part, Scene
from partsight.web import photos
from partsight.web.app import create_app
from partsight.web.report import CountRequest, create_count_report


@pytest.fixture
def client(taught_recognizer):
    with TestClient(create_app(taught_recognizer), "http://localhost") as client:
        yield client


def open_photo(client, name="tray.png"):
    return client.post("/api/photos", files={"photo": (name, Path("tray.png").read_bytes())}).json()["id"]


def test_stale_edits_get_409_and_change_nothing(client, taught_recognizer):
    url, catalog = f"/api/photos/{open_photo(client)}", taught_recognizer.catalog
    removal = {"action": "remove", "boxes": [client.get(url).json()["parts"][0]["box"]]}
    edit = client.post(f"{url}/corrections", json=removal).json()
    nut = {"name": "nut", "revision": catalog.get_part("nut").revision}
    catalog.describe("nut", description="zinc")
    revision = catalog.revision
    responses = [
        client.post(f"{url}/corrections", json=removal),
        client.post("/api/parts/describe", json=nut | {"description": "brass", "new_name": "hex nut"}),
        client.post("/api/parts/describe", json={"name": "nut", "link": "https://example.org", "new_name": "Chip"}),
        client.delete("/api/parts", params=nut),
        client.post(f"/api/undo/{edit['edit']}?token=of-another-catalog"),
        client.delete("/api/examples/1", headers={"Catalog-Identity": "another-catalog"}),
    ]
    assert [response.status_code for response in responses] == [409] * 6
    assert (responses[2].json()["existing_name"], catalog.revision) == ("chip", revision)
    assert client.post("/api/parts/describe", json=nut | {"link": "https://example.org"}).status_code == 200
    assert catalog.get_part("nut").description == "zinc"


def test_the_least_recently_used_photo_is_evicted(client, monkeypatch):
    monkeypatch.setattr(photos, "MAX_STORED_PHOTOS", 2)
    first, second = open_photo(client, "a.png"), open_photo(client, "b.png")
    client.get(f"/api/photos/{first}/image")
    open_photo(client, "c.png")
    assert [client.get(f"/api/photos/{one}/image").status_code for one in (first, second)] == [200, 404]


def test_an_invalid_compartment_keeps_the_total_and_gives_no_verdict(client):
    areas = [{"name": "bin", "corners": [[0, 0], [99, 99], [99, 0], [0, 99]]}]
    request = {"photos": [{"id": open_photo(client), "areas": areas}], "kit": {"quantities": TRAY_COUNTS}}
    report = client.post("/api/count", json=request).json()
    assert (report["total"]["counts"], report["kit"]) == (TRAY_COUNTS, None)
    assert "the edges of the region 'bin' cross" in report["region_problem"]


def test_a_playlist_or_a_damaged_video_is_refused_by_name(client):
    response = client.post("/api/videos", files={"video": ("list.mp4", b"ffconcat version 1.0\nfile tray.png\n")})
    assert (response.status_code, response.json()["detail"][:23]) == (400, "list.mp4: is not an MP4")
    response = client.post("/api/videos", files={"video": ("cut.mp4", b"\0\0\0\x18ftypisom" + bytes(50))})
    assert json.loads(response.text.splitlines()[-1])["detail"].startswith("cut.mp4: ")


points = st.tuples(st.integers(0, 100), st.integers(0, 100))


@given(st.lists(st.lists(points, max_size=8), min_size=1, max_size=3), st.integers(1, 4), st.integers(1, 4))
def test_each_part_is_in_one_compartment_or_outside(centers_by_photo, rows, columns):
    scenes = [
        Scene("tray", 100, 100, [Part("nut", 1, (0, 0, 1, 1), [], center, 0) for center in centers])
        for centers in centers_by_photo
    ]
    area = {"name": "", "corners": [(10, 10), (90, 20), (80, 90), (5, 80)], "rows": rows, "columns": columns}
    request = CountRequest(photos=[{"id": str(index), "areas": [area]} for index in range(len(scenes))])
    report = create_count_report(request, scenes, [])
    assert len(report.region_totals) == rows * columns
    inside_count = sum(total["total"] for total in report.region_totals.values())
    assert inside_count + report.outside_count == report.total["total"] == sum(map(len, centers_by_photo))

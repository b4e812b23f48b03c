import io
import json
import re
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, render_teaching_images, render_tray
from servers import encode_jpeg, wait_until
from starlette.websockets import WebSocketDisconnect

from partsight import Recognizer
from partsight.inference.pipeline import Pipeline
from partsight.web import middleware, models
from partsight.web.app import create_app

LIVE_URL = "ws://localhost/api/live"


@pytest.fixture
def client(taught_recognizer):
    with TestClient(create_app(taught_recognizer), "http://localhost") as client:
        yield client


def post_image(client, path, image, **fields):
    content = image if isinstance(image, bytes) else encode_jpeg(image)
    data = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
    return client.post(f"/api/{path}", files={"photo": ("tray.png", content)}, data=data)


def find_parts(client, image):
    return post_image(client, "find", image).json()["parts"]


def get_example_counts(client):
    return {part["name"]: len(part["examples"]) for part in client.get("/api/parts").json()}


def test_find_gives_what_the_command_prints(client, run_cli):
    scene = post_image(client, "find", Path("tray.png").read_bytes()).json()
    assert scene == json.loads(run_cli("find", "tray.png", "--format", "json").stdout)
    assert json.loads(models.Scene(**scene).model_dump_json()) == scene


def test_a_bad_upload_gets_a_4xx_that_names_the_cause(client):
    Image.new("1", (9000, 6000)).save(huge := io.BytesIO(), "PNG")
    uploads = {
        "tray.png: is empty": (b"", 400),
        "tray.png: is not a photo": (b"text", 400),
        "tray.png: is damaged or cut short": (encode_jpeg(render_tray())[:9000], 400),
        "tray.png: has more than 52 megapixels": (huge.getvalue(), 413),
        "the upload is larger than the limit of 40 MB": (bytes(41_000_000), 413),
    }
    for cause, (content, status) in uploads.items():
        response = post_image(client, "find", content)
        assert (response.status_code, response.json()["detail"][: len(cause)]) == (status, cause)
    assert (
        "covers none of it"
        in post_image(client, "teach", render_tray(), boxes=[[900, 0, 9, 9]], name="a").json()["detail"]
    )
    assert client.post("/api/parts/describe", json={"name": "nut", "link": "javascript:go()"}).status_code == 400


@pytest.mark.parametrize(
    "headers",
    [{"Host": "shop.example"}, {"Origin": "http://shop.example"}, {"Origin": "http://localhost:9"}, {"Origin": "null"}],
)
def test_a_foreign_host_or_origin_is_refused(client, headers):
    assert client.get("/api/parts", headers={"Origin": "http://localhost"}).status_code == 200
    assert client.delete("/api/parts?name=nut", headers=headers).status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE_URL, headers=headers):
        pass


def test_look_token_is_read_only(taught_recognizer):
    app = create_app(taught_recognizer, middleware.AccessPolicy(tokens=("look-token", "teach-token")))
    with TestClient(app, "http://localhost") as client:
        assert [client.get(path).status_code for path in ("/", "/api/parts", "/?token=é", "/docs")] == [401] * 4
        assert "Scan the QR code again" in client.get("/?token=expired").text
        for url in (LIVE_URL, "ws://localhost/api/events"):
            with pytest.raises(WebSocketDisconnect), client.websocket_connect(url):
                pass
        assert client.get("/?token=look-token").url == "http://localhost/"
        assert len(find_parts(client, render_tray())) == 10
        routes = [
            (method, path, operation["tags"])
            for path, operations in app.openapi()["paths"].items()
            for method, operation in operations.items()
        ]
        for method, path, tags in routes:
            status = client.request(method, re.sub(r"{\w+}", "1", path)).status_code
            assert (status == 403) == (tags == ["teach"]), path
        assert {path for method, path, tags in routes if method != "get" and tags != ["teach"]} == {
            *("/api/find", "/api/preview", "/api/kit/list", "/api/kit/check", "/api/counts.csv"),
            *("/api/photos", "/api/photos/{photo_id}/similar", "/api/count", "/api/videos"),
        }
        assert client.delete("/api/parts?name=nut", headers={"Authorization": "Bearer teach-token"}).status_code == 200


def test_lan_prints_a_code_and_serves_https(start_server):
    look_url, teach_url = start_server("--lan", "--host", "127.0.0.1")
    *qr_codes, _ = re.split(r"to \w.*", Path("stdout.txt").read_text(encoding="utf-8"))
    assert ["█" in qr_code for qr_code in qr_codes] == [True, True]
    address = httpx.URL(look_url)
    ssl_context = ssl.create_default_context(cadata=ssl.get_server_certificate((address.host, address.port)))
    for url, role in ((look_url, "look"), (teach_url, "teach")):
        with httpx.Client(verify=ssl_context, follow_redirects=True, trust_env=False) as client:
            assert client.get(address.join("/api/about")).status_code == 401
            client.get(url)
            assert client.get(address.join("/api/about")).json()["role"] == role
            for other_url in (look_url, f"{look_url}-expired"):
                assert client.get(other_url).status_code == 200
            assert client.get(address.join("/api/about")).json()["role"] == role
            if role == "teach":
                assert [link["url"] for link in client.get(address.join("/api/links")).json()] == [look_url, teach_url]


def test_each_client_undoes_its_own_edits(client):
    image = STUDIO.render_image([UNKNOWN_DESIGNS[0], UNKNOWN_DESIGNS[0], UNKNOWN_DESIGNS[2]], 1)
    other, *gears = sorted(
        (part["box"] for part in find_parts(client, image)), key=lambda box: abs(box[2] - box[3]) < 4
    )
    first, second = (post_image(client, "teach", image, boxes=[box], name="gear").json()["edit"] for box in gears)
    third = post_image(client, "teach", image, boxes=[other], name="lump").json()["edit"]
    assert client.post(f"/api/undo/{first}").json() == {"summary": "teach gear"}
    assert (get_example_counts(client)["gear"], get_example_counts(client)["lump"]) == (1, 1)
    renaming = client.post("/api/parts/rename", json={"name": "lump", "new_name": "stone"}).json()["edit"]
    assert "a later edit builds on it" in client.post(f"/api/undo/{third}").json()["detail"]
    for edit in (second, renaming, third):
        assert client.post(f"/api/undo/{edit}").status_code == 200
    assert get_example_counts(client) == dict.fromkeys(TRAY_COUNTS, 5)
    assert "undone already" in client.post(f"/api/undo/{third}").json()["detail"]


def test_correction_replaces_the_example_and_negative_example_hides_the_part(client):
    image = STUDIO.render_image([UNKNOWN_DESIGNS[0]], 1)
    boxes = [find_parts(client, image)[0]["box"]]
    for name in ("cog", "gear"):
        post_image(client, "teach", image, boxes=boxes, name=name)
    assert (find_parts(client, image)[0]["name"], get_example_counts(client)["cog"]) == ("gear", 0)
    edit = post_image(client, "no-part", image, boxes=boxes).json()["edit"]
    assert find_parts(client, image // 10 * 9) == []
    client.post(f"/api/undo/{edit}")
    assert find_parts(client, image)[0]["name"] == "gear"


def test_no_location_is_stored_and_the_download_opens(client):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[18] = "WHERE-I-LIVE"
    Image.fromarray(STUDIO.render_image([UNKNOWN_DESIGNS[0]], 1)).save(image := io.BytesIO(), "JPEG", exif=exif)
    assert b"WHERE-I-LIVE" in image.getvalue()
    post_image(client, "teach", image.getvalue(), boxes=[find_parts(client, image.getvalue())[0]["box"]], name="gear")
    Path("copy.catalog").write_bytes(client.get("/api/catalog").content)
    assert b"WHERE-I-LIVE" not in Path("copy.catalog").read_bytes() + Path("parts.catalog").read_bytes()
    with Recognizer("copy.catalog") as copy:
        assert copy.find(STUDIO.render_image([UNKNOWN_DESIGNS[0], PART_DESIGNS["nut"]], 2)).counts() == {
            "gear": 1,
            "nut": 1,
        }


def test_download_excludes_the_images_of_a_forgotten_part(client, taught_recognizer):
    catalog = taught_recognizer.catalog
    jpegs = [(example.name, catalog.get_image(example.image_digest).jpeg) for example in catalog.list_examples()]
    remaining_jpegs = b"".join(jpeg for name, jpeg in jpegs if name != "nut")
    nut_jpeg = dict(jpegs)["nut"]
    # SQLite splits a large value across pages, and the rendered backgrounds are alike, so search for unique chunks.
    chunks = [nut_jpeg[start : start + 256] for start in range(0, len(nut_jpeg) - 256, 256)]
    unique_chunks = [chunk for chunk in chunks if chunk not in remaining_jpegs]

    def is_nut_in_download():
        download = client.get("/api/catalog").content
        return any(chunk in download for chunk in unique_chunks)

    edit = client.delete("/api/parts?name=nut").json()["edit"]
    assert not is_nut_in_download()
    assert client.post(f"/api/undo/{edit}").status_code == 200
    assert is_nut_in_download()


def test_find_route_uses_the_segmenter_of_the_recognizer(taught_recognizer):
    with Recognizer("parts.catalog", finder="edges") as recognizer:
        with TestClient(create_app(recognizer), "http://localhost") as client:
            actual = post_image(client, "find", Path("tray.png").read_bytes()).json()
        assert actual == recognizer.find("tray.png").to_dict()
    assert actual != taught_recognizer.find("tray.png").to_dict()


def test_overload_gets_503_and_old_frames_are_dropped(client, monkeypatch):
    release_event, started_calls, process_image, image = (
        threading.Event(),
        [],
        Pipeline.process_image,
        encode_jpeg(render_tray()),
    )
    monkeypatch.setattr(middleware, "MAX_CONCURRENT_REQUESTS", 1)
    monkeypatch.setattr(
        Pipeline,
        "process_image",
        lambda *args, **options: (started_calls.append(1), release_event.wait(30), process_image(*args, **options))[2],
    )
    with ThreadPoolExecutor(1) as pool:
        blocked_request = pool.submit(post_image, client, "find", image)
        wait_until(lambda: started_calls)
        assert post_image(client, "find", image).status_code == 503
        release_event.set()
        assert blocked_request.result().status_code == 200
    with client.websocket_connect(LIVE_URL) as live:
        for frame in [image] * 40 + [b"the last"]:
            live.send_bytes(frame)
        replies = [live.receive_json()]
        while "detail" not in replies[-1]:
            replies.append(live.receive_json())
    assert len(replies) < 30


def test_the_command_line_teaches_while_it_serves(client, run_cli):
    Image.fromarray(render_teaching_images(UNKNOWN_DESIGNS[0], 1)[0]).save("gear.png")
    with ThreadPoolExecutor(1) as pool:
        command, example_count = pool.submit(run_cli, "teach", "gear.png", "--name", "gear"), 0
        while not command.done():
            image, example_count = STUDIO.render_image([PART_DESIGNS["nut"]], 50 + example_count), example_count + 1
            post_image(client, "teach", image, boxes=[find_parts(client, image)[0]["box"]], name="nut")
        command.result()
    assert (get_example_counts(client)["gear"], get_example_counts(client)["nut"]) == (1, 5 + example_count)


def test_tuning_reports_progress_does_not_block_inference_and_is_canceled(client):
    pytest.importorskip("torch", reason="the train extra is not installed")
    assert client.post("/api/tuning").json()["state"] == "running"
    assert "running already" in client.post("/api/tuning").json()["detail"]
    wait_until(lambda: client.get("/api/tuning").json()["message"] != "starting", 120)
    assert client.get("/api/tuning").json()["state"] == "running"
    assert len(find_parts(client, render_tray())) == 10
    status = client.delete("/api/tuning").json()
    assert (status["state"], status["tuned"]) == ("cancelled", False)


def test_schemathesis_finds_no_server_error(start_server, monkeypatch):
    monkeypatch.delenv("INVENTREE_API_HOST", raising=False)  # a developer's own server must not get these requests
    (url,) = start_server()
    options = (
        "--checks not_a_server_error --max-examples 6 --seed 1 --exclude-operation-id start_tuning_api_tuning_post"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}openapi.json", "--phases", "coverage,fuzzing"]
    done = subprocess.run([*command, *options.split()], capture_output=True, encoding="utf-8", check=False)
    assert (done.returncode, "passed" in done.stdout) == (0, True), done.stdout + done.stderr

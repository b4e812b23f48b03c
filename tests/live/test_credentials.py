"""No credential in a camera or broker URL may be printed or published."""

import socket
import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import render_tray
from servers import MockStream, receive_json, wait_until

from partsight import PartsightError
from partsight.live import open_source
from partsight.live.broker import Broker
from partsight.live.urls import redact_url
from partsight.robot.cell import Cell
from partsight.robot.factory import open_sorting_system

SECRET = "hunter2"
ADDRESSES = [
    "admin:{secret}@{host}/video",
    "{secret}@{host}",
    "{host}/user=admin&password={secret}",
    "{host}/{secret}/video",
    "{host}/video?key={secret}",
    "{host}?key=a@{secret}",
    "{host}/password=a@{secret}",
    "{host}/video#{secret}",
]


@pytest.fixture
def closed_host():
    """A loopback port that this test holds and that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def assert_error_is_redacted(function, *arguments, **options):
    with pytest.raises(PartsightError) as error:
        function(*arguments, **options)
    assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://admin:p@ss@camera.example:554/stream?key=x", "rtsp://camera.example:554"),
        ("http://[::1]:8080/user=admin&password=x", "http://[::1]:8080"),
        ("rtsp://admin:12/34@camera.example", "rtsp://<redacted>"),
        ("rtsp://admin:password", "rtsp://<redacted>"),
        ("admin:pass://word@camera.example", "<redacted URL>"),
    ],
)
def test_redacted_url_keeps_only_scheme_host_and_port(url, expected):
    assert redact_url(url) == expected


@given(st.sampled_from(ADDRESSES), *[st.text("@:/?#&=;[]. \n1a", max_size=4)] * 2)
def test_credential_with_unescaped_delimiters_is_redacted(address, prefix, suffix):
    url = "rtsp://" + address.format(host="camera.example:554", secret=prefix + SECRET + suffix)
    assert redact_url(url) in ("rtsp://camera.example:554", "rtsp://<redacted>")


@pytest.mark.parametrize("address", ADDRESSES)
def test_connection_errors_contain_no_credential(address, closed_host, capfd):
    address = address.format(host=closed_host, secret=SECRET)
    assert_error_is_redacted(open_source, f"http://{address}")
    assert_error_is_redacted(open_source, address)  # without a scheme, it is treated as a file path
    assert_error_is_redacted(Broker, f"mqtt://{address}", "in", status="status")
    assert SECRET not in "".join(capfd.readouterr())


@pytest.mark.parametrize("suffix", ["/user=admin&password=x", "?token=x", "/admin:x@y"])
def test_credential_never_becomes_a_topic_prefix(mosquitto, suffix):
    with pytest.raises(PartsightError, match="put the password in PARTSIGHT_MQTT_PASSWORD"):
        Broker(mosquitto.url + suffix, "in", status="status")


@pytest.mark.parametrize("enable_motion", [False, True])
def test_cell_errors_contain_no_credential(tmp_path, closed_host, enable_motion):
    path = tmp_path / "cell.toml"
    touched = ", ".join(f"{{workspace = [{x}, {y}], robot = [{x}, {y}, 0]}}" for x, y in ((0, 0), (99, 0), (0, 99)))
    path.write_text(
        f'camera = "admin:{SECRET}@{closed_host}"\nworkspace = "w"\ngrasp_height = 1\ntool = {{kind = "gripper"}}\n'
        f'bins = {{nut = [0, 0, 0]}}\n[robot]\nkind = "mqtt"\ntouched = [{touched}]\n'
        f'url = "mqtt://{SECRET}@{closed_host}"\n'
    )
    cell = Cell.load(path)
    assert SECRET not in repr(cell)
    assert_error_is_redacted(open_sorting_system(cell, tmp_path / "catalog", enable_motion=enable_motion).__enter__)
    path.write_text(f'camra = "http://a:{SECRET}@{closed_host}"')
    assert_error_is_redacted(Cell.load, path)


def test_watch_prints_and_publishes_no_credential(mosquitto, start_cli):
    _, scenes = mosquitto.subscribe_to_topic("scene")
    with MockStream(render_tray()) as stream:
        host = f"127.0.0.1:{stream.port}"
        url = f"http://admin:{SECRET}@{host}/user=admin&password={SECRET}?key={SECRET}"
        start_cli("watch", url, "--mqtt", mosquitto.url, "--format", "json")
        scene = receive_json(scenes)
    wait_until(lambda: "sends no" in Path("stderr.txt").read_text(encoding="utf-8"))
    assert scene["photo"] == f"http://{host}"
    output = Path("stdout.txt").read_text(encoding="utf-8") + Path("stderr.txt").read_text(encoding="utf-8")
    assert SECRET not in f"{scene}{output}"

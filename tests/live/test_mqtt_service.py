"""Tests against a real Mosquitto broker and a mock MJPEG camera that shows rendered parts."""

import io
import json
import socket
import subprocess
import time
from contextlib import closing, suppress

import pytest
import trustme
from PIL import Image
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, render_tray
from servers import HalfOpenProxy, MockStream, Mosquitto, encode_jpeg, find_executable, receive_json

from partsight import PartsightError
from partsight.live.broker import PASSWORD_VARIABLE, Broker
from partsight.live.sources import CameraSource


def test_slow_consumer_gets_the_latest_frame():
    """opencv/opencv/issues/14943 on github.com"""
    with MockStream(render_tray()) as stream, closing(CameraSource(stream.url)) as camera:
        assert camera.read_frame(20).pixels.mean() > 150
        time.sleep(0.5)
        stream.jpeg = encode_jpeg(render_tray() // 4)
        time.sleep(1.5)
        assert camera.read_frame(20).pixels.mean() < 60


def test_commands_status_and_last_will(mosquitto, start_cli):
    (client, replies), statuses, pictures = (
        mosquitto.subscribe_to_topic(topic) for topic in ("reply", "status", "picture")
    )
    client.publish(
        "cell/command", json.dumps({"command": "look", "id": "retained"}), retain=True, qos=1
    ).wait_for_publish()

    def send_command(**command):
        client.publish("cell/command", json.dumps(command))
        return receive_json(replies)

    with MockStream(render_tray()) as stream:
        process = start_cli("watch", stream.url, "--mqtt", mosquitto.url)
        receive_json(statuses[1], lambda status: status.get("camera"))
        request_time, reply = time.time(), send_command(command="look", id=7)
        assert (reply["id"], len(reply["parts"]), reply["time"] > request_time - 1) == (7, 10, True)
        for part in reply["parts"]:
            assert part["probabilities"].keys() == TRAY_COUNTS.keys()
            assert part["probabilities"][part["name"]] == pytest.approx(part["confidence"], abs=1e-3)
        send_command(command="picture")
        assert Image.open(io.BytesIO(pictures[1].get(timeout=10))).size == (640, 480)
        assert "settings.speed" in send_command(command="set", settings={"speed": 1}, id="x")["error"]
        assert (
            send_command(command="set", settings={"confidence": 1, "line": [320, 0, 320, 480]})["settings"][
                "confidence"
            ]
            == 1
        )
        scene = receive_json(mosquitto.subscribe_to_topic("scene")[1])
        assert ([part["name"] for part in scene["parts"]], scene["crossed"]["counts"]) == ([None] * 10, {})
        process.kill()
        receive_json(statuses[1], lambda status: not status["online"])
    assert receive_json(mosquitto.subscribe_to_topic("status")[1]) == {"online": False}


def test_watch_reconnects_to_broker_and_stream(mosquitto, start_cli):
    """ultralytics/ultralytics/issues/11789 on github.com"""
    with MockStream(render_tray()) as stream:
        start_cli("watch", stream.url, "--mqtt", mosquitto.url, "--format", "json")
        receive_json(mosquitto.subscribe_to_topic("scene")[1])
        mosquitto.stop()
        mosquitto.start()
        assert len(receive_json(mosquitto.subscribe_to_topic("scene")[1])["parts"]) == 10
    receive_json(mosquitto.subscribe_to_topic("status")[1], lambda status: status.get("camera") is False)
    (client, replies), (_, scenes) = mosquitto.subscribe_to_topic("reply"), mosquitto.subscribe_to_topic("scene")
    client.publish("cell/command", '{"command": "look"}')
    assert (receive_json(replies)["error"], scenes.qsize()) == ("the camera sends no pictures", 0)
    with MockStream(STUDIO.render_image([PART_DESIGNS["nut"]], 0), stream.port):
        scene = receive_json(scenes)
    assert ([part["name"] for part in scene["parts"]], "gap" in scene["warnings"][0]) == (["nut"], True)


def test_will_of_a_stale_connection_does_not_replace_the_status(mosquitto):
    _, statuses = mosquitto.subscribe_to_topic("status")
    with (
        HalfOpenProxy(mosquitto.port) as proxy,
        closing(Broker(f"mqtt://127.0.0.1:{proxy.port}/cell", "in", status="status")),
    ):
        assert receive_json(statuses) == {"online": True}
        client_socket, server_socket = proxy.connections[0]
        client_socket.shutdown(socket.SHUT_RDWR)
        receive_json(statuses, lambda status: status["online"])
        with suppress(OSError):  # the broker may have closed it already
            server_socket.shutdown(socket.SHUT_RDWR)
        time.sleep(0.5)
        assert receive_json(mosquitto.subscribe_to_topic("status")[1]) == {"online": True}


def test_tls_with_password_from_environment(tmp_path, monkeypatch):
    authority = trustme.CA()
    key_path, trusted_ca_path, untrusted_ca_path, password_path = (
        tmp_path / name for name in ("key", "trusted", "untrusted", "passwords")
    )
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key_path)
    authority.cert_pem.write_to_path(trusted_ca_path)
    trustme.CA().cert_pem.write_to_path(untrusted_ca_path)
    subprocess.run([find_executable("mosquitto_passwd"), "-b", "-c", password_path, "cell", "open sesame"], check=True)
    with closing(
        Mosquitto(tmp_path, f"certfile {key_path}\nkeyfile {key_path}\npassword_file {password_path}")
    ) as mosquitto:

        def connect(password, ca_path):
            monkeypatch.setenv(PASSWORD_VARIABLE, password)
            Broker(f"mqtts://cell@127.0.0.1:{mosquitto.port}", "in", status="status", ca_path=ca_path).close()

        connect("open sesame", trusted_ca_path)
        with pytest.raises(PartsightError, match=PASSWORD_VARIABLE):
            connect("wrong", trusted_ca_path)
        with pytest.raises(PartsightError, match="CERTIFICATE_VERIFY_FAILED"):
            connect("open sesame", untrusted_ca_path)


@pytest.mark.parametrize(("url", "message"), [("mqtt://127.0.0.1/a/+", "without"), ("127.0.0.1", "URL must be")])
def test_invalid_broker_url_is_rejected(url, message):
    with pytest.raises(PartsightError, match=message):
        Broker(url, "in", status="status")

"""Loopback servers for tests: a real Mosquitto broker, and mocks of an MJPEG camera and of a Niryo robot."""

import getpass
import io
import json
import os
import queue
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from PIL import Image


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_executable(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    return path or pytest.fail(f"these tests need {name}; on Debian, `make test` installs it")


def encode_jpeg(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=95)
    return content.getvalue()


class Mosquitto:
    def __init__(self, directory, settings="allow_anonymous true"):
        self.port, self._config_path, self._clients = find_free_port(), directory / "mosquitto.conf", []
        self.url = f"mqtt://127.0.0.1:{self.port}/cell"
        self._config_path.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            [find_executable("mosquitto"), "-c", self._config_path], stderr=subprocess.DEVNULL
        )
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        for client in self._clients:
            client.disconnect()
            client.loop_stop()
        self.stop()

    def subscribe_to_topic(self, topic):
        """Return a client that is subscribed to `topic`, and the queue of the payloads that it receives."""
        from paho.mqtt.client import CallbackAPIVersion, Client

        client, messages, subscribed = Client(CallbackAPIVersion.VERSION2), queue.Queue(), threading.Event()
        client.on_connect = lambda *_: client.subscribe(f"cell/{topic}")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: messages.put(message.payload)
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        assert subscribed.wait(10)
        return client, messages


def receive_json(messages, predicate=lambda _: True):
    deadline = time.monotonic() + 30
    while not predicate(message := json.loads(messages.get(timeout=30))):
        assert time.monotonic() < deadline, f"the last message was {message}"
    return message


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self.port, self.stopped = self.server_address[1], False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, _address):
        with suppress(OSError):
            self.handle_connection(request)

    def __exit__(self, *_):
        self.stopped = True
        self.shutdown()
        self.server_close()


class HalfOpenProxy(_Server):
    """A TCP proxy to a loopback port that can drop its clients without the server noticing."""

    def __init__(self, server_port):
        self._server_port, self.connections = server_port, []
        super().__init__()

    @staticmethod
    def _forward(source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                destination.sendall(data)

    def handle_connection(self, client):
        server = socket.create_connection(("127.0.0.1", self._server_port))
        self.connections.append((client, server))
        threading.Thread(target=self._forward, args=(server, client), daemon=True).start()
        self._forward(client, server)

    def __exit__(self, *_):
        super().__exit__()
        for _client, server in self.connections:
            server.close()


class MockStream(_Server):
    """Streams the current value of `jpeg` as MJPEG over HTTP."""

    def __init__(self, pixels, port=0):
        self.jpeg = encode_jpeg(pixels)
        super().__init__(port)
        self.url = f"http://127.0.0.1:{self.port}/stream"

    def handle_connection(self, connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        while not self.stopped:
            jpeg = self.jpeg
            header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            connection.sendall(header + jpeg + b"\r\n")
            time.sleep(0.05)


class MockNiryo(_Server):
    """`handlers` maps each command to a function of its parameters, which raises RuntimeError to reply KO."""

    def __init__(self, **handlers):
        self.handlers, self.requests = handlers, []
        super().__init__()

    @property
    def commands(self):
        return [request["command"] for request in self.requests]

    def handle_connection(self, connection):
        stream = connection.makefile("rb")
        while header := stream.read(2):
            self.requests.append(request := json.loads(stream.read(*struct.unpack("<H", header))))
            reply, payload = {"status": "OK", "command": request["command"], "list_ret_param": []}, b""
            try:
                result = self.handlers.get(request["command"], lambda *_: [])(*request["param_list"])
                payload, reply["list_ret_param"] = (result, []) if isinstance(result, bytes) else (b"", result or [])
            except RuntimeError as error:
                reply |= {"status": "KO", "message": str(error)}
            text = json.dumps(reply | {"payload_size": len(payload)}).encode()
            connection.sendall(struct.pack("<H", len(text)) + text + payload)

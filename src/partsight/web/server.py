"""Runs the app on loopback, or on the local network with HTTPS and tokens."""

import secrets
import socket
import tempfile
from pathlib import Path

import uvicorn

from partsight.errors import ConnectionFailedError, format_error
from partsight.recognizer import Recognizer
from partsight.web import lan
from partsight.web.app import create_app
from partsight.web.inference_routes import MAX_FRAME_BYTES
from partsight.web.middleware import LOOPBACK_HOSTS, AccessPolicy

_TOKEN_BYTES = 16


class Server:
    def __init__(
        self, recognizer: Recognizer, port: int, *, on_lan: bool, host: str | None, certificate: Path | None
    ) -> None:
        """`host` restricts the server to one address or name. `certificate` is a PEM file that includes its key."""
        hosts = ([host.lower()] if host else lan.list_ip_addresses()) if on_lan else ["127.0.0.1"]
        if not hosts:
            raise ConnectionFailedError(
                "this machine is on no network, so --lan has no address; connect it, or leave --lan out"
            )
        self.access_policy, self.fingerprint = AccessPolicy(), None
        if on_lan:
            tokens = secrets.token_urlsafe(_TOKEN_BYTES), secrets.token_urlsafe(_TOKEN_BYTES)
            self.access_policy = AccessPolicy(LOOPBACK_HOSTS | {*hosts} | lan.list_host_names(), tokens)
        with tempfile.TemporaryDirectory() as directory:
            if on_lan and not certificate:
                certificate = Path(directory) / "key.pem"
                self.fingerprint = lan.write_certificate(certificate, self.access_policy.hosts)
            app = create_app(recognizer, self.access_policy)
            self._config = uvicorn.Config(
                app,
                ssl_certfile=certificate,
                log_level="warning",  # an access log would show the tokens
                proxy_headers=False,
                ws_max_size=MAX_FRAME_BYTES,
                ws_per_message_deflate=False,
                timeout_graceful_shutdown=5,
            )
            try:
                self._config.load()
            except OSError as error:
                raise ConnectionFailedError(
                    f"{certificate}: is not a PEM file with a certificate and its key ({format_error(error)})"
                ) from error
        try:
            self._socket = socket.create_server((hosts[0] if host or not on_lan else "", port))
        except OSError as error:
            raise ConnectionFailedError(
                f"cannot listen on port {port} ({format_error(error)}); choose another with --port"
            ) from error
        # With Nagle's algorithm, each response body is delayed by 40 ms after its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.urls = [f"http{'s' * on_lan}://{address}:{self._socket.getsockname()[1]}/" for address in hosts]
        app.state.public_url = self.urls[0]

    def run(self) -> None:
        uvicorn.Server(self._config).run([self._socket])

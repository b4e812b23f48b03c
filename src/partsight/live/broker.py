"""An MQTT client that reconnects automatically. Part names are never used in topics."""

import json
import os
import queue
import re
import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from partsight.errors import ConnectionFailedError, format_error
from partsight.live.urls import redact_url

PASSWORD_VARIABLE = "PARTSIGHT_MQTT_PASSWORD"
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_CONNECT_TIMEOUT_S = 10
_KEEPALIVE_S = 10
_MAX_MESSAGE_BYTES = 65_536
_MAX_QUEUED_MESSAGES = 100
_CREDENTIAL_IN_PATH = re.compile(r"@|(?:pass|pwd|token|secret|key|auth)\w*=", re.IGNORECASE)


def _parse_broker_url(url: str) -> tuple[SplitResult, int, str]:
    """Return the components of `url`, its port and its topic prefix. No error message contains a credential."""
    try:
        address = urlsplit(url)
        default_port = _DEFAULT_PORTS[address.scheme]
        port = address.port or default_port
    except ValueError, KeyError:
        raise ConnectionFailedError(
            "a broker URL must be mqtt://[user@]host[:port][/prefix], or mqtts:// for TLS"
        ) from None
    # The path becomes part of every published topic, so it must not contain a credential either.
    if address.password is not None or address.query or _CREDENTIAL_IN_PATH.search(address.path):
        raise ConnectionFailedError(
            f"a broker URL must not contain a password or a query; put the password in {PASSWORD_VARIABLE}"
        )
    prefix = unquote(address.path).strip("/") or "partsight"
    if not address.hostname or set(url + prefix) & set("+#\0") or prefix.startswith("$"):
        raise ConnectionFailedError(
            f"{redact_url(url)}: needs a host, and a topic prefix without + or # that does not start with $"
        )
    return address, port, prefix


class Broker:
    def __init__(self, url: str, topic: str, *, status: str, ca_path: Path | None = None) -> None:
        """Connect to `url`, which is mqtt[s]://[user@]host[:port][/prefix], and subscribe to `topic`.

        `topic` and the retained `status` topic are relative to the prefix. Received payloads are queued in `inbox`.
        `ca_path` is the PEM file of the certificate authority for TLS; the default is the system's trust store.
        """
        address, port, self._prefix = _parse_broker_url(url)
        self.redacted_url = redact_url(url)
        if ca_path and address.scheme != "mqtts":
            raise ConnectionFailedError(f"{self.redacted_url}: a certificate authority requires TLS; use mqtts://")
        self._subscription_topic, self._status_topic = topic, status
        self._status: Mapping[str, Any] = {"online": True}
        self.inbox: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED_MESSAGES)
        self.connected, self._has_response = threading.Event(), threading.Event()
        self._failure_reason = "no response"
        self._last_publication: MQTTMessageInfo | None = None
        # With the same id, a reconnect takes over the stale session, so its will precedes the new status.
        client_id = f"partsight{secrets.token_hex(7)}"  # every broker accepts 23 alphanumeric characters
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id)
        client.on_connect = self._handle_connect
        client.on_subscribe = self._handle_subscribe
        client.on_message = self._handle_message
        client.on_disconnect = lambda *_: self.connected.clear()
        client.will_set(f"{self._prefix}/{status}", json.dumps({"online": False}), qos=1, retain=True)
        client.reconnect_delay_set(1, 5)
        if address.username:
            client.username_pw_set(unquote(address.username), os.environ.get(PASSWORD_VARIABLE))
        try:
            if address.scheme == "mqtts":
                client.tls_set(str(ca_path) if ca_path else None)
            client.connect(address.hostname or "", port, _KEEPALIVE_S)
        except (OSError, ValueError) as error:
            raise ConnectionFailedError(f"{self.redacted_url}: cannot connect ({format_error(error)})") from error
        client.loop_start()
        if not (self._has_response.wait(_CONNECT_TIMEOUT_S) and self.connected.is_set()):
            self.close()
            hint = f"; check the user, and the password in {PASSWORD_VARIABLE}" * self._has_response.is_set()
            raise ConnectionFailedError(f"{self.redacted_url}: cannot connect ({self._failure_reason}){hint}")

    def _handle_connect(self, client: Client, _data: object, _flags: object, reason: Any, _properties: object) -> None:
        if reason.is_failure:
            self._failure_reason = str(reason)
            self._has_response.set()
        else:
            self._last_publication = None
            client.subscribe(f"{self._prefix}/{self._subscription_topic}", qos=1)

    def _handle_subscribe(self, _client: Client, _data: object, _id: int, reasons: Any, _properties: object) -> None:
        if reasons[0].is_failure:
            self._failure_reason = "the subscription was refused"
        else:
            self.connected.set()
            self.set_status(self._status)
        self._has_response.set()

    def _handle_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if not message.retain and len(message.payload) <= _MAX_MESSAGE_BYTES:  # a retained message may be stale
            with suppress(queue.Full):
                self.inbox.put_nowait(bytes(message.payload))

    def _has_backlog(self) -> bool:
        with suppress(RuntimeError, ValueError):  # the last message was lost with the connection
            return (publication := self._last_publication) is not None and not publication.is_published()
        return False

    def send(self, topic: str, content: bytes | Mapping[str, Any], *, droppable: bool = False) -> bool:
        """Publish `content` (bytes, or a mapping as JSON) to `topic` at QoS 0, and return whether it was sent.

        Nothing is queued or retried after a reconnect. A `droppable` message is skipped while the previous message is
        still being sent.
        """
        if not self.connected.is_set() or (droppable and self._has_backlog()):
            return False
        payload = content if isinstance(content, bytes) else json.dumps(content)
        self._last_publication = publication = self._client.publish(f"{self._prefix}/{topic}", payload)
        return publication.rc == 0

    def set_status(self, status: Mapping[str, Any]) -> MQTTMessageInfo | None:
        """Publish `status` as the retained status message, now and after every reconnect."""
        self._status, topic = status, f"{self._prefix}/{self._status_topic}"
        return self._client.publish(topic, json.dumps(status), retain=True) if self.connected.is_set() else None

    def close(self) -> None:
        if publication := self.set_status({"online": False}):
            with suppress(RuntimeError):
                publication.wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

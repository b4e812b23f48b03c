"""Publishes a stream's results over MQTT and executes commands. `docs/live.md` lists the messages."""

import io
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from PIL import Image
from pydantic import Field, ValidationError

from partsight.errors import PartsightError
from partsight.io.validation import StrictModel, format_validation_error
from partsight.live.broker import Broker
from partsight.live.counting import CountingLine
from partsight.live.sources import Frame
from partsight.live.stream_processor import StreamProcessor
from partsight.results import Scene

_FRAME_TIMEOUT_S = 3
_NOT_JSON_MESSAGE = "a command must be a JSON object"


class _Settings(StrictModel):
    publish: bool = True
    interval: Annotated[float, Field(ge=0, le=86_400)] = 0
    confidence: Annotated[float, Field(ge=0, le=1)] = 0
    line: tuple[float, float, float, float] | None = None


class _Command(StrictModel):
    command: Literal["look", "picture", "set", "reset"]
    id: str | int | None = None
    settings: _Settings = _Settings()


class MqttService:
    def __init__(self, processor: StreamProcessor, url: str, ca_path: Path | None = None) -> None:
        self._processor, self._settings = (
            processor,
            _Settings(line=processor.line.endpoints if processor.line else None),
        )
        self._broker = Broker(url, "command", status="status", ca_path=ca_path)
        self._pending_commands: list[tuple[_Command, float]] = []  # with arrival times; each needs a newer frame
        self._has_camera: bool | None = None
        self._last_publish_time = -float("inf")

    def close(self) -> None:
        self._broker.close()

    def _publish_status(self) -> None:
        self._broker.set_status({"online": True, "camera": self._has_camera, "settings": self._settings.model_dump()})

    def _send_reply(self, command: _Command, **content: Any) -> None:
        self._broker.send("reply", {"id": command.id, "command": command.command, **content})

    def _receive_commands(self) -> Iterator[_Command]:
        for _ in range(self._broker.inbox.qsize()):
            content = None
            try:
                content = json.loads(self._broker.inbox.get())
                yield _Command.model_validate(content)
            except (ValueError, RecursionError) as error:
                problem = format_validation_error(error) if isinstance(error, ValidationError) else _NOT_JSON_MESSAGE
                command_id = content.get("id") if isinstance(content, dict) else None
                self._broker.send(
                    "reply", {"id": command_id if isinstance(command_id, str | int) else None, "error": problem}
                )

    def _apply_settings(self, command: _Command) -> None:
        changes = command.settings.model_dump(exclude_unset=True)
        settings = self._settings.model_copy(update=changes)
        try:
            if settings.line != self._settings.line or command.command == "reset":
                self._processor.line = CountingLine(*settings.line) if settings.line else None
        except PartsightError as error:
            self._send_reply(command, error=str(error))
            return
        if command.command == "reset":
            self._processor.tracker.reset_total()
        self._settings, self._processor.min_confidence = settings, settings.confidence
        self._publish_status()
        self._send_reply(command, settings=settings.model_dump())

    def _execute_frame_command(self, command: _Command, frame: Frame, scene: Scene) -> None:
        if command.command == "picture":
            Image.fromarray(frame.pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            self._broker.send("picture", jpeg.getvalue())
            self._send_reply(command, time=frame.time)
            return
        message = self._processor.build_message(scene, self._processor.tracker.get_total())
        names = [part.name for part in self._processor.recognizer.catalog.list_parts()]
        for entry, part in zip(message["parts"], scene.parts, strict=True):
            entry["probabilities"] = dict.fromkeys(names, 0.0) | {name: round(p, 4) for name, p in part.probabilities}
        self._send_reply(command, **message)

    def process_frame(self, frame: Frame | None) -> Scene | None:
        """Process `frame` and any received commands. Call this with None while the source has no frames."""
        if self._has_camera != (frame is not None):
            self._has_camera = frame is not None
            self._publish_status()
        scene, now = None, time.monotonic()
        if frame:
            due_commands, self._pending_commands = self._pending_commands, []
            scene = self._processor.process_frame(frame, force_detection=bool(due_commands))
            for command, _ in due_commands:
                self._execute_frame_command(command, frame, scene)
            if self._settings.publish and now - self._last_publish_time >= self._settings.interval:
                self._last_publish_time = now
                message = self._processor.build_message(scene, self._processor.tracker.get_total())
                self._broker.send("scene", message, droppable=True)
        while self._pending_commands and now - self._pending_commands[0][1] > _FRAME_TIMEOUT_S:
            self._send_reply(self._pending_commands.pop(0)[0], error="the camera sends no pictures")
        for command in self._receive_commands():
            if command.command in ("look", "picture"):
                self._pending_commands.append((command, now))
            else:
                self._apply_settings(command)
        return scene

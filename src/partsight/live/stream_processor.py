"""Converts the frames of one source to the messages that `watch` prints and publishes."""

from dataclasses import replace
from typing import Any

from partsight.counting import Total
from partsight.errors import PartsightError, WorkspaceError
from partsight.live.counting import CountingLine
from partsight.live.sources import Frame
from partsight.live.tracker import Tracker
from partsight.recognizer import Recognizer
from partsight.results import Scene


class StreamProcessor:
    def __init__(
        self,
        recognizer: Recognizer,
        source_name: str,
        line: CountingLine | None = None,
        *,
        assume_taught: bool | None = None,
    ) -> None:
        self.recognizer, self.line, self.min_confidence = recognizer, line, 0.0
        self._source_name, self.tracker = source_name, Tracker(recognizer, source_name, assume_taught=assume_taught)
        self._has_succeeded = self._last_frame_failed = False

    def process_frame(self, frame: Frame, *, force_detection: bool = False) -> Scene:
        """Track the parts in `frame`.

        After the first successful frame, a `WorkspaceError` (such as an occluded marker) gives an empty scene with a
        warning instead of being raised.
        """
        height, width, _ = frame.pixels.shape
        if self.line and not self._has_succeeded:
            x1, y1, x2, y2 = self.line.endpoints
            if min(x1, x2) >= width or min(y1, y2) >= height or max(x1, x2) <= 0 or max(y1, y2) <= 0:
                raise PartsightError(f"{self._source_name}: the counting line lies outside its {width}x{height} pixels")
        try:
            scene = self.tracker.update(frame, look=force_detection or self._last_frame_failed)
        except WorkspaceError as error:
            if not self._has_succeeded:
                raise
            self.tracker.record_gap()
            scene = Scene(self._source_name, width, height, [], [str(error)], frame.time)
            self._last_frame_failed = True
        else:
            self._has_succeeded, self._last_frame_failed = True, False
        if self.line:
            self.line.update(self.tracker)
        parts = [part if part.confidence >= self.min_confidence else replace(part, name=None) for part in scene.parts]
        return replace(scene, parts=parts)

    def build_message(self, scene: Scene, total: Total | None = None) -> dict[str, Any]:
        crossed = {"crossed": self.line.to_dict()} if self.line else {}
        return {**scene.to_dict(), **crossed, **({"total": total.to_dict()} if total else {})}

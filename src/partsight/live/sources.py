"""Frame sources: a video file yields every frame in order; a camera or stream yields only its latest frame."""

import itertools
import os
import re
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from partsight.errors import ConnectionFailedError
from partsight.live.containers import is_truncated
from partsight.live.urls import redact_url

# FFmpeg's log messages contain the full URL, including credentials.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

_TIMEOUT_MS = 5000
_RECONNECT_DELAY_S = 0.5
_BUFFERED_GRAB_S = 0.004  # a frame that is grabbed faster than this was already buffered
_MAX_BUFFERED_FRAMES = 300
_MAX_UNDECODABLE_FRAMES = 3000  # in a row
_DEFAULT_FRAME_RATE = 30
_URL_DELIMITERS = re.compile(r"[:@?=&]")


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) RGB
    time: float  # Unix time, or seconds from the start of a file
    after_gap: bool = False  # the stream was disconnected, or frames were undecodable, before this frame
    is_last: bool = False  # of a file


class DamagedVideoError(ConnectionFailedError):
    """A video file ends early. The frames before that point have been read."""


def _open_capture(source: str | int, size: tuple[int, int] | None = None) -> cv2.VideoCapture:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    if isinstance(source, str) and not source.startswith("/dev/"):
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
        return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [*timeouts, cv2.CAP_PROP_N_THREADS, 1])
    capture = cv2.VideoCapture(source)
    for property_id, pixels in zip((cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), size or (), strict=False):
        capture.set(property_id, pixels)
    return capture


def _read_pixels(capture: cv2.VideoCapture) -> np.ndarray | None:
    has_frame, pixels = capture.read()
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels) if has_frame else None


def validate_source_file(path: str) -> None:
    """Raise unless `path` is a file. A path that may be a mistyped URL, and so contain a credential, is not printed."""
    if not Path(path).is_file():
        name = "the video source" if _URL_DELIMITERS.search(os.path.splitdrive(path)[1]) else path
        raise ConnectionFailedError(f"{name}: is not a file, a camera index, or an rtsp:// or http:// URL")


class VideoSource:
    is_live = False

    def __init__(self, path: str, source_name: str | None = None) -> None:
        validate_source_file(path)
        self.source_name, self._path = source_name or path, Path(path).absolute()
        self._capture = _open_capture(str(self._path))
        self.frame_rate = max(self._capture.get(cv2.CAP_PROP_FPS), 0) or _DEFAULT_FRAME_RATE
        self.declared_frame_count = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        """An upper estimate from the file's header."""
        self._decoded_count, self._time = 0, -1 / self.frame_rate

    def _decode_frame(self) -> Frame | None:
        """Return None at the end. OpenCV reports an undecodable frame as it does the end, so reading is retried."""
        retry_count = min(max(self.declared_frame_count - self._decoded_count, 0), _MAX_UNDECODABLE_FRAMES)
        for failure_count in range(retry_count + 1):
            if (pixels := _read_pixels(self._capture)) is not None:
                timestamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                self._time = round(timestamp if timestamp > self._time else self._time + 1 / self.frame_rate, 4)
                self._decoded_count += 1
                return Frame(pixels, self._time, after_gap=failure_count > 0)
        return None

    def __iter__(self) -> Generator[Frame]:
        """Yield every frame. Raises `DamagedVideoError` after the last one if the file is truncated."""
        with ThreadPoolExecutor(1) as decoder:
            if (frame := self._decode_frame()) is None:
                raise ConnectionFailedError(f"{self.source_name}: is not a readable video")
            pending = decoder.submit(self._decode_frame)
            while frame:
                if next_frame := pending.result():
                    pending = decoder.submit(self._decode_frame)
                yield frame._replace(is_last=next_frame is None)
                frame = next_frame
        if self._decoded_count < self.declared_frame_count and is_truncated(self._path):
            duration = self.declared_frame_count / self.frame_rate
            raise DamagedVideoError(
                f"{self.source_name}: is corrupt or truncated after {self._time:.1f} of its {duration:.1f} seconds"
            )

    def close(self) -> None:
        self._capture.release()


class CameraSource:
    """A camera or stream. A background thread keeps only the latest frame, so a slow consumer gets no stale frames."""

    is_live, frame_rate = True, _DEFAULT_FRAME_RATE

    def __init__(self, source: str, size: tuple[int, int] | None = None) -> None:
        self._source, self._size = int(source) if source.isdecimal() else source, size
        if "://" in source:
            self.source_name = redact_url(source)
        else:
            self.source_name = f"camera {source}" if source.isdecimal() else source
        self._frame_condition, self._closed = threading.Condition(), threading.Event()
        self._latest_frame: Frame | None = None
        self._was_disconnected = False
        capture = _open_capture(self._source, size)
        if not capture.isOpened():
            raise ConnectionFailedError(
                f"{self.source_name}: cannot be opened; check that it is on, and that nothing else is using it"
            )
        self._reader_thread = threading.Thread(target=self._run_reader, args=(capture,), daemon=True)
        self._reader_thread.start()

    def _run_reader(self, capture: cv2.VideoCapture) -> None:
        while True:
            # Discard the frames that were buffered while the stream was being opened.
            for _ in range(_MAX_BUFFERED_FRAMES):
                start_time = time.monotonic()
                if not capture.grab() or time.monotonic() - start_time > _BUFFERED_GRAB_S:
                    break
            while not self._closed.is_set() and (pixels := _read_pixels(capture)) is not None:
                with self._frame_condition:
                    self._latest_frame = Frame(pixels, round(time.time(), 4))
                    self._frame_condition.notify_all()
            capture.release()
            with self._frame_condition:
                self._latest_frame, self._was_disconnected = None, True
            if self._closed.wait(_RECONNECT_DELAY_S):
                return
            capture = _open_capture(self._source, self._size)

    def read_frame(self, timeout: float) -> Frame | None:
        """Return the latest frame, at most once, or None if no frame arrives within `timeout` seconds."""
        with self._frame_condition:
            if not self._frame_condition.wait_for(lambda: self._latest_frame, timeout) or self._latest_frame is None:
                return None
            frame = self._latest_frame._replace(after_gap=self._was_disconnected)
            self._latest_frame, self._was_disconnected = None, False
            return frame

    def capture_image(self) -> np.ndarray:
        """Return the (H, W, 3) RGB pixels of a frame that arrives after this call."""
        self.read_frame(0)
        if (frame := self.read_frame(_TIMEOUT_MS / 1000)) is None:
            raise ConnectionFailedError(f"{self.source_name}: sends no pictures")
        return frame.pixels

    def __iter__(self) -> Iterator[Frame | None]:
        """Yield frames indefinitely, and None once per second while no frame arrives."""
        return (self.read_frame(1) for _ in itertools.repeat(None))

    def close(self) -> None:
        self._closed.set()
        self._reader_thread.join(2 * _TIMEOUT_MS / 1000)


def is_live_source(source: str) -> bool:
    return source.isdecimal() or source.startswith("/dev/") or "://" in source


def open_source(source: str, size: tuple[int, int] | None = None) -> CameraSource | VideoSource:
    """Open a camera index, device path, stream URL or video file. `size` is the resolution requested of a webcam."""
    return CameraSource(source, size) if is_live_source(source) else VideoSource(source)

"""Counts the distinct parts in a video file, and writes annotated video."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import cv2
import numpy as np

from partsight.counting import Total
from partsight.errors import OutputError
from partsight.io.outputs import OutputPolicy, write_signed_file
from partsight.live.sources import Frame, VideoSource
from partsight.live.stream_processor import StreamProcessor
from partsight.recognizer import Recognizer
from partsight.results import Scene

_MAX_REPEAT_S = 10  # of one frame, across a gap


class VideoAnnotator:
    """Encodes annotated frames at a constant rate. A frame is repeated or dropped to keep to its time."""

    def __init__(self, path: Path, frame_rate: float, names: Sequence[str]) -> None:
        self._path, self._frame_rate, self._names = path, frame_rate, names
        self._writer = cv2.VideoWriter()
        self._size = (0, 0)
        self._encoded_time = self._frame_count = 0.0

    def write_frame(self, frame: Frame, scene: Scene, total: Total) -> None:
        from partsight.visualization.overlay import draw_frame

        counts: dict[str | None, int] = dict([*total.counts.items(), (None, total.unknown)])
        image = draw_frame(frame.pixels, scene, self._names, counts, total.warnings)
        if not self._frame_count:
            self._size = image.width // 2 * 2, image.height // 2 * 2
            self._encoded_time = frame.time - 1 / self._frame_rate
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self._writer.open(str(self._path), cv2.CAP_FFMPEG, codec, self._frame_rate, self._size)
        pixels = cv2.resize(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR), self._size)
        self._encoded_time = max(self._encoded_time, frame.time - _MAX_REPEAT_S)
        for _ in range(round((frame.time - self._encoded_time) * self._frame_rate)):
            self._writer.write(pixels)
            self._encoded_time += 1 / self._frame_rate
            self._frame_count += 1

    def close(self) -> None:
        self._writer.release()

    def is_complete(self) -> bool:
        """Whether the closed file has every frame. OpenCV does not report write errors."""
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG)
        frame_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        capture.release()
        return frame_count == self._frame_count > 0


@contextmanager
def open_annotator(
    path: Path, frame_rate: float, names: Sequence[str], policy: OutputPolicy
) -> Iterator[VideoAnnotator]:
    """Yields an annotator whose MP4 file replaces `path` if the block succeeds."""
    if path.suffix.lower() != ".mp4":
        raise OutputError(f"{path}: the name of this output must end in .mp4")
    policy.check_file(path)
    with write_signed_file(path) as temporary_path:
        temporary_path.touch()  # raises now if the directory is missing or read-only
        with closing(VideoAnnotator(temporary_path, frame_rate, names)) as annotator:
            yield annotator
        if not annotator.is_complete():
            raise OutputError(f"{path}: cannot be written (no frame arrived, or the disk is full)")


def count_video(
    recognizer: Recognizer,
    path: str | os.PathLike[str],
    *,
    source_name: str | None = None,
    assume_taught: bool | None = None,
    draw: str | os.PathLike[str] | None = None,
    on_frame: Callable[[Scene, float], None] | None = None,
) -> Total:
    """Returns the total of the distinct parts in a video file.

    Args:
        recognizer: Finds and names the parts.
        path: The video.
        source_name: Replaces `path` in messages and in `Scene.photo`.
        assume_taught: Overrides the recognizer's setting.
        draw: An MP4 file to write the annotated video to. An existing one is replaced only if partsight wrote it.
        on_frame: Receives each frame's scene, and the fraction of the video that is done.

    Raises:
        PartsightError: If the video is unreadable or damaged, or `draw` cannot be written.
    """
    with ExitStack() as stack:
        source = stack.enter_context(closing(VideoSource(os.fspath(path), source_name)))
        processor, annotator = StreamProcessor(recognizer, source.source_name, assume_taught=assume_taught), None
        if draw is not None:
            policy = OutputPolicy(inputs=[path])
            annotator = stack.enter_context(
                open_annotator(Path(draw), source.frame_rate, recognizer.class_names, policy)
            )
        for number, frame in enumerate(stack.enter_context(closing(iter(source))), 1):
            scene = processor.process_frame(frame)
            if annotator:
                annotator.write_frame(frame, scene, processor.tracker.get_total())
            if on_frame:
                on_frame(scene, 1 if frame.is_last else number / max(source.declared_frame_count, number + 1))
    return processor.tracker.get_total()

"""`partsight watch`: tracks and counts parts in a video stream."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.count_output import CountReport, print_report_table
from partsight.cli.options import (
    AssumeTaughtOption,
    CatalogOption,
    ForceOption,
    TextFormat,
    TextFormatOption,
    WorkspaceOption,
    open_recognizer,
    parse_numbers,
)
from partsight.cli.terminal import print_json, print_message, print_result
from partsight.errors import require_extra
from partsight.io.outputs import OutputPolicy
from partsight.results import Scene

if TYPE_CHECKING:
    from partsight.counting import Total
    from partsight.live.stream_processor import StreamProcessor

_MIN_LOG_INTERVAL_S = 1.0


class _CountLog:
    """Prints a line when the counts change, at most once a second."""

    def __init__(self, processor: StreamProcessor) -> None:
        self._processor = processor
        self._start_time: float | None = None
        self._last_text, self._last_elapsed_s = "", -_MIN_LOG_INTERVAL_S

    def add_scene(self, scene: Scene) -> None:
        if self._start_time is None:
            self._start_time = scene.time or 0
        elapsed_s = (scene.time or 0) - self._start_time
        if self._processor.tracker.has_gap:
            print_message(scene.warnings[-1])
        if elapsed_s - self._last_elapsed_s < _MIN_LOG_INTERVAL_S:
            return
        counts = [*scene.counts().items(), *([("unknown", scene.unknown)] if scene.unknown else [])]
        text = ", ".join(f"{count} {name}" for name, count in counts) or "no parts"
        if self._processor.line:
            crossed = self._processor.line.to_dict()
            text += f"; {sum(crossed['counts'].values()) + crossed['unknown']} crossed"
        if scene.warnings:
            text += f". {' '.join(scene.warnings)}"
        if text != self._last_text:
            self._last_text, self._last_elapsed_s = text, elapsed_s
            print_result(f"{elapsed_s:7.1f} s  {text}")


def _print_totals(processor: StreamProcessor, last_scene: Scene, total: Total, output_format: TextFormat) -> None:
    from partsight.counting import Total

    if output_format is TextFormat.JSON:
        print_json(processor.build_message(last_scene, total))
        return
    if processor.line:
        print_report_table(CountReport("crossed the line", Total(**processor.line.to_dict())))
    print_report_table(CountReport("total", total))


def watch_source(
    source: Annotated[
        str, typer.Argument(metavar="CAMERA|VIDEO|URL", help="0 for the first webcam, a file, or RTSP or MJPEG.")
    ],
    line: Annotated[
        str | None,
        typer.Option("--line", metavar="X1,Y1,X2,Y2", help="Count the parts that cross this line, in pixels."),
    ] = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="WxH", help="The frame size to ask a webcam for.")
    ] = None,
    mqtt: Annotated[
        str | None,
        typer.Option("--mqtt", metavar="URL", help="Publish to mqtt\\[s]://\\[user@]host\\[:port]\\[/prefix]."),
    ] = None,
    mqtt_ca: Annotated[
        Path | None, typer.Option("--mqtt-ca", metavar="FILE", help="The broker's certificate authority.")
    ] = None,
    assume_taught: AssumeTaughtOption = False,
    output_format: TextFormatOption = TextFormat.TABLE,
    drawing_path: Annotated[
        Path | None, typer.Option("--draw", metavar="OUT.mp4", help="Write the annotated video to this file.")
    ] = None,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Follow the parts in a camera's view or a video, and give their total when it ends or you press Ctrl-C."""
    from partsight.live import CountingLine, open_source
    from partsight.live.sources import DamagedVideoError
    from partsight.live.stream_processor import StreamProcessor
    from partsight.live.video import open_annotator

    counting_line = CountingLine(*parse_numbers(line, "--line", "320,0,320,480", (4,))) if line else None
    requested_size = parse_numbers(size, "--size", "1280x720", (2,)) if size else None
    with ExitStack() as stack:
        recognizer = stack.enter_context(
            open_recognizer(catalog_path, workspace_path, require_parts=False, assume_taught=assume_taught)
        )
        calibrated_size = recognizer.workspace.size if recognizer.workspace else None
        frame_size = (int(requested_size[0]), int(requested_size[1])) if requested_size else calibrated_size
        frames = stack.enter_context(closing(open_source(source, frame_size)))
        processor, service = StreamProcessor(recognizer, frames.source_name, counting_line), None
        if mqtt:
            with require_extra("robot", "MQTT"):
                from partsight.live.mqtt_service import MqttService
            service = stack.enter_context(closing(MqttService(processor, mqtt, mqtt_ca)))
        annotator = None
        if drawing_path:
            policy = OutputPolicy(force=force, inputs=[source, catalog_path, workspace_path])
            annotator = stack.enter_context(
                open_annotator(drawing_path, frames.frame_rate, recognizer.class_names, policy)
            )
        log, had_frame = _CountLog(processor), True
        last_scene = failure = None
        try:
            for frame in frames:
                if frame is None and had_frame:
                    print_message(f"{frames.source_name}: sends no pictures; waiting for it")
                had_frame = frame is not None
                scene = service.process_frame(frame) if service else frame and processor.process_frame(frame)
                if not (frame and scene):
                    continue
                last_scene = scene
                if annotator:
                    annotator.write_frame(frame, scene, processor.tracker.get_total())
                if output_format is TextFormat.TABLE:
                    log.add_scene(scene)
                elif not frame.is_last:  # the last frame is printed with the total
                    print_json(processor.build_message(scene))
        except KeyboardInterrupt:
            end_warnings = [] if frames.is_live else ["The video was interrupted, so the total covers only its start."]
        except DamagedVideoError as error:
            end_warnings, failure = ["The video file is incomplete, so the total covers only its start."], error
        else:
            end_warnings = []
        if last_scene:
            total = processor.tracker.get_total()
            _print_totals(processor, last_scene, replace(total, warnings=end_warnings + total.warnings), output_format)
    if failure:
        raise failure

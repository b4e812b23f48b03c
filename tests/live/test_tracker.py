import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_tray

from partsight import PartsightError, Recognizer
from partsight.embedding.embedder import Embedder
from partsight.live import CountingLine, Frame, Tracker, count_video
from partsight.live.stream_processor import StreamProcessor
from partsight.synthesis.belt import Belt


def translate_image(image, x):
    return cv2.warpAffine(image, np.array([[1.0, 0, x], [0, 1, 0]]), (640, 480), borderMode=cv2.BORDER_REPLICATE)


def test_parts_keep_their_ids_and_reuse_embeddings(taught_recognizer, monkeypatch):
    image, tracker, embedded_shapes, embed_shapes = render_tray(), Tracker(taught_recognizer), [], Embedder.embed_shapes
    taught_recognizer.warm_up()
    monkeypatch.setattr(Embedder, "embed_shapes", lambda *a, **k: embedded_shapes.extend(a[2]) or embed_shapes(*a, **k))
    scenes = [tracker.update(Frame(translate_image(image, 6 * np.sin(index / 6)), index / 30)) for index in range(45)]
    initial_parts = {part.id: part for part in scenes[0].parts}
    for index, scene in enumerate(scenes):
        assert ({part.id for part in scene.parts}, scene.counts(), scene.time) == (
            initial_parts.keys(),
            TRAY_COUNTS,
            index / 30,
        )
        assert all(
            part.center[0] - initial_parts[part.id].center[0] == pytest.approx(6 * np.sin(index / 6), abs=1.5)
            for part in scene.parts
        )
    assert all(part.velocity == pytest.approx((-30, 0), abs=6) for part in scenes[20].parts)
    assert len(embedded_shapes) <= 30


def test_tracker_uses_the_segmenter_of_the_recognizer(taught_recognizer):
    def get_detections(scene):
        return [(part.name, part.box) for part in scene.parts]

    with Recognizer("parts.catalog", finder="edges") as recognizer:
        actual = get_detections(Tracker(recognizer).update(Frame(render_tray(), 0)))
        assert actual == get_detections(recognizer.find(render_tray()))
    assert actual != get_detections(taught_recognizer.find(render_tray()))


def test_swapped_part_is_classified_again(taught_recognizer):
    tracker = Tracker(taught_recognizer)
    for index in range(30):
        scene = tracker.update(
            Frame(STUDIO.render_image([PART_DESIGNS["chip" if index < 20 else "screw"]], 1), index / 30)
        )
    assert scene.counts() == {"screw": 1}


def test_belt_that_stops_and_reverses_is_counted_from_video(run_cli):
    video = cv2.VideoWriter("belt.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
    for frame in Belt([*expand_designs(TRAY_COUNTS), UNKNOWN_DESIGNS[0]], 3, parts_per_view=6).iterate_frames(14):
        video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    video.release()
    scenes = list(
        map(json.loads, run_cli("watch", "belt.avi", "--line", "320,480,320,0", "--format", "json").stdout.splitlines())
    )
    assert scenes[-1]["crossed"] == {"counts": TRAY_COUNTS, "unknown": 1, "warnings": []}
    assert [scene["time"] for scene in scenes] == pytest.approx(np.arange(len(scenes)) / 30, abs=1e-3)
    direction_counts = Counter(np.sign(round(part["velocity"][0], -2)) for scene in scenes for part in scene["parts"])
    assert min(direction_counts[-1], direction_counts[0], direction_counts[1]) > 20
    assert (scenes[-1]["total"]["counts"], scenes[-1]["total"]["unknown"]) == (TRAY_COUNTS, 1)


def test_line_outside_the_frame_is_rejected(empty_recognizer):
    with pytest.raises(PartsightError, match="lies outside"):
        StreamProcessor(empty_recognizer, "belt", CountingLine(900, 0, 900, 480)).process_frame(Frame(render_tray(), 0))


def test_gap_is_reported_and_ends_all_tracks(taught_recognizer):
    processor = StreamProcessor(taught_recognizer, "belt", CountingLine(320, 0, 320, 480))
    before = [processor.process_frame(Frame(render_tray(), index / 30)) for index in range(3)][-1]
    after = processor.process_frame(Frame(render_tray(), 3))
    assert not {part.id for part in before.parts} & {part.id for part in after.parts}
    assert (processor.tracker.has_gap, processor.tracker.gap_seconds) == (True, pytest.approx(3 - 2 / 30))
    assert "gap of 2.9 s" in after.warnings[0]
    assert "1 gap" in processor.build_message(after)["crossed"]["warnings"][0]


def test_invalid_video_is_rejected(run_cli, taught_recognizer):
    Path("text.mp4").write_text("text")
    assert run_cli("watch", "text.mp4", status=2).stderr == "text.mp4: is not a readable video\n"
    with pytest.raises(PartsightError, match=r"gone\.mp4: is not a file"):
        count_video(taught_recognizer, "gone.mp4")

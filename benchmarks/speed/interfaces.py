"""Times each feature through Python, the CLI, HTTP and MQTT, on 20 rendered parts and on 200 in ten times the area."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from itertools import count, islice
from pathlib import Path

import cv2
import httpx
import numpy as np
from PIL import Image
from timing import COMMAND, PART_DESIGNS, create_taught_catalog, measure_median_ms, print_table, run_command

from partsight import Recognizer
from partsight.counting import create_grid, split_scene
from partsight.inference.kit import Kit
from partsight.io.images import read_image
from partsight.io.kit_list import read_kit_list
from partsight.live import count_video
from partsight.synthesis.belt import Belt
from partsight.synthesis.studio import Studio

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from servers import MockStream, Mosquitto, receive_json

_MM_PER_PIXEL = 0.3


def _start_command(stack: ExitStack, *arguments: object, **options) -> subprocess.Popen:
    process = stack.enter_context(
        subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL, **options)
    )
    stack.callback(process.terminate)
    return process


def _start_server(stack: ExitStack, *arguments: object) -> httpx.Client:
    server = _start_command(stack, "serve", "--port", 0, *arguments, stdout=subprocess.PIPE, text=True)
    return stack.enter_context(httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=60))


def _measure_mqtt_ms(pixels: np.ndarray, directory: Path, *arguments: object) -> float:
    """Return the median time from `look` to its reply, including the wait for the next frame at 20 frames/s."""
    with ExitStack() as stack:
        broker, stream = stack.enter_context(closing(Mosquitto(directory))), stack.enter_context(MockStream(pixels))
        _start_command(stack, "watch", stream.url, "--mqtt", broker.url, *arguments, stdout=subprocess.DEVNULL)
        receive_json(broker.subscribe_to_topic("status")[1], lambda status: status.get("camera"))
        client, replies = broker.subscribe_to_topic("reply")
        times = []
        for delay_s in np.random.default_rng(0).uniform(0, 0.1, 5):
            time.sleep(delay_s)
            times.append(
                measure_median_ms(
                    lambda: (client.publish("cell/command", '{"command": "look"}'), receive_json(replies)), 1
                )
            )
    return float(np.median(times))


def _write_workspace(path: Path, studio: Studio) -> Path:
    corners = [(0, 0), (studio.width, 0), (studio.width, studio.height), (0, studio.height)]
    points = [{"pixel": corner, "mm": np.multiply(corner, _MM_PER_PIXEL).tolist()} for corner in corners]
    points_path = path.with_suffix(".json")
    points_path.write_text(json.dumps({"points": points, "width": studio.width, "height": studio.height}))
    run_command("calibrate", path, "--points", points_path)
    return path


def _write_belt_video(path: Path, frame_count: int) -> Path:
    belt = Belt([*PART_DESIGNS.values()] * (frame_count // 20), 2, parts_per_view=20)
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 30, (belt.studio.width, belt.studio.height))
    for pixels in islice(belt.iterate_frames(8, vary_speed=False), frame_count):
        video.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    video.release()
    return path


def _measure_command_ms(*arguments: object, repeats: int = 3) -> float:
    def run_and_check() -> None:
        status = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, check=False).returncode
        assert status in (0, 1), arguments  # 1 is a kit that does not match

    return measure_median_ms(run_and_check, repeats)


def _measure_finding(photo: Path, catalog: Path, workspace: Path | None = None) -> list[float]:
    arguments = ["--catalog", catalog, *(["--workspace", workspace] if workspace else [])]
    with ExitStack() as stack:
        recognizer = stack.enter_context(Recognizer(catalog, workspace=workspace))
        client, upload = _start_server(stack, *arguments), {"photo": photo.read_bytes()}
        python_ms = measure_median_ms(lambda: recognizer.find(photo), 5)
        http_ms = measure_median_ms(lambda: client.post("api/find", files=upload).raise_for_status(), 5)
    command_ms = _measure_command_ms("count", photo, *arguments)
    return [python_ms, command_ms, http_ms, _measure_mqtt_ms(read_image(photo), photo.parent, *arguments)]


def _generate_counting_rows(photo: Path, catalog: Path, copies: int, client: httpx.Client):
    """Over HTTP, each call uploads other bytes, because the server keeps the result of an open photo."""
    quantities, suffixes = dict.fromkeys(PART_DESIGNS, copies), count()
    (kit := photo.with_suffix(".csv")).write_text("".join(f"{name},{copies}\n" for name in PART_DESIGNS))
    width, height = Image.open(photo).size
    grid = {"name": "", "corners": [(0, 0), (width, 0), (width, height), (0, height)], "rows": 4, "columns": 6}

    def post_count(areas: list[dict], expected_kit: dict | None) -> None:
        opened = client.post("api/photos", files={"photo": photo.read_bytes() + bytes(next(suffixes))}).json()
        request = {"photos": [{"id": opened["id"], "areas": areas}], "kit": expected_kit}
        client.post("api/count", json=request).raise_for_status()

    with Recognizer(catalog) as recognizer:
        yield (
            "count in 24 compartments",
            measure_median_ms(lambda: split_scene(recognizer.find(photo), create_grid(4, 6)), 5),
            _measure_command_ms("count", photo, "--grid", "4x6", "--catalog", catalog),
            measure_median_ms(lambda: post_count([grid], None), 5),
        )
        parts = recognizer.catalog.list_parts()
        yield (
            "check a kit",
            measure_median_ms(lambda: Kit(read_kit_list(kit), parts).check_scene(recognizer.find(photo)), 5),
            _measure_command_ms("count", photo, "--expect", kit, "--catalog", catalog),
            measure_median_ms(lambda: post_count([], {"quantities": quantities}), 5),
        )


def _measure_video(video: Path, catalog: Path, client: httpx.Client) -> list[float]:
    with Recognizer(catalog) as recognizer:
        recognizer.warm_up()
        return [
            measure_median_ms(lambda: count_video(recognizer, video), 1),
            _measure_command_ms("watch", video, "--catalog", catalog, repeats=1),
            measure_median_ms(
                lambda: client.post("api/videos", files={"video": video.read_bytes()}).raise_for_status(), 1
            ),
        ]


def _measure_teaching(studio: Studio, catalog: Path, client: httpx.Client) -> list[float]:
    """Each call teaches a new photo, because a known one adds nothing."""
    photos = [catalog.with_name(f"nut-{seed}.jpg") for seed in range(9)]
    for seed, path in enumerate(photos):
        Image.fromarray(studio.render_image([PART_DESIGNS["nut"]], seed)).save(path, quality=90)
    with Recognizer(catalog) as recognizer:
        boxes = {path: json.dumps([recognizer.find(path).parts[0].box]) for path in photos[:3]}

        def post_photo(path: Path) -> None:
            fields = {"name": "nut", "boxes": boxes[path]}
            client.post("api/teach", files={"photo": path.read_bytes()}, data=fields).raise_for_status()

        return [
            measure_median_ms(lambda: recognizer.teach("nut", photos.pop()), 3),
            measure_median_ms(lambda: run_command("teach", photos.pop(), "--name", "nut", "--catalog", catalog), 3),
            measure_median_ms(lambda: post_photo(photos.pop()), 3),
        ]


def _generate_rows(directory: Path, studio: Studio, copies: int):
    directory.mkdir()
    catalog, close_up_catalog, empty_catalog = (directory / f"{name}.catalog" for name in ("parts", "close", "empty"))
    create_taught_catalog(catalog, studio).close()
    with Recognizer(close_up_catalog) as recognizer:
        for name, design in PART_DESIGNS.items():
            close_ups = [design._replace(length=length) for length in (200, 260, 320)]
            recognizer.teach(name, [Studio().render_image([one], seed) for seed, one in enumerate(close_ups)])
    with Recognizer(shutil.copy(catalog, empty_catalog)) as recognizer:
        for name in PART_DESIGNS:
            recognizer.catalog.forget(name)
    photo = directory / "tray.jpg"
    Image.fromarray(studio.render_image([*PART_DESIGNS.values()] * copies, 0)).save(photo, quality=90)
    yield "find", *_measure_finding(photo, catalog)
    yield "find, taught from close-ups", *_measure_finding(photo, close_up_catalog)
    yield "count with nothing taught", *_measure_finding(photo, empty_catalog)
    yield "measure", *_measure_finding(photo, catalog, _write_workspace(directory / "desk.workspace", studio))
    with ExitStack() as stack:
        client, frame_count = _start_server(stack, "--catalog", catalog), 15 * copies
        yield from _generate_counting_rows(photo, catalog, copies, client)
        video = _write_belt_video(directory / "belt.mp4", frame_count)
        yield f"total of a video of {frame_count} frames", *_measure_video(video, catalog, client)
        yield "teach a photo", *_measure_teaching(studio, catalog, client)


def main(_data: Path, _yolo_directory: Path, temporary_directory: Path) -> None:
    for studio, copies in ((Studio(), 4), (Studio(2024, 1518), 40)):
        print_table(
            f"{len(PART_DESIGNS) * copies} parts in a JPEG of {studio.width}x{studio.height}, in milliseconds",
            ["feature", "Python", "whole command", "HTTP", "MQTT"],
            _generate_rows(temporary_directory / str(copies), studio, copies),
        )

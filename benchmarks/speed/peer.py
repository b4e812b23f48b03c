"""Times partsight from an RGB array to a Scene, against the forward pass of YOLO26n."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from timing import PART_DESIGNS, create_taught_catalog, print_table

from partsight import Recognizer
from partsight.io.images import read_image
from partsight.io.labels import read_labeled_dataset
from partsight.live import Frame, Tracker
from partsight.synthesis import kinds
from partsight.synthesis.belt import Belt
from partsight.synthesis.studio import Studio, capture_pixels
from partsight.utils.subsampling import subsample_evenly

ROUNDS = 3
_MAX_IMAGES = 29
_YOLO_WIDTHS = {4000: 1920, 2001: 1280, 0: 640}  # by the least long side of the image
_BULK_COUNT = 500


def measure_mean_ms(function: Callable[[np.ndarray], object], inputs: list[np.ndarray]) -> float:
    time.sleep(0.2)  # lets the previous runtime's threads stop spinning
    function(inputs[0])
    start = time.perf_counter()
    for pixels in inputs:
        function(pixels)
    return (time.perf_counter() - start) / len(inputs) * 1000


def load_yolo(directory: Path, image: np.ndarray, threads: int) -> Callable[[object], object]:
    """Load the export whose aspect ratio is closest to that of `image`, so that it spends no time on padding."""
    import onnxruntime  # after partsight, which turns its telemetry off

    width = next(width for min_side, width in _YOLO_WIDTHS.items() if max(image.shape) >= min_side)
    height = width * min(image.shape[:2]) / max(image.shape[:2])
    path = min(directory.glob(f"yolo26n-{width}x*.onnx"), key=lambda path: abs(int(path.stem.split("x")[1]) - height))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (model_input,) = session.get_inputs()
    feed = {model_input.name: cv2.dnn.blobFromImage(image, 1 / 255, model_input.shape[:1:-1])}
    return lambda _: session.run(None, feed)


def compare_with_yolo(
    catalog: Path | None, images: list[np.ndarray], yolo_directory: Path, *, video: bool = False
) -> list[float]:
    """Return partsight's time, YOLO's time and their ratio, for one and for two threads (medians over rounds)."""
    cells = []
    for threads in (1, 2):
        cv2.setNumThreads(threads)
        run_yolo = load_yolo(yolo_directory, images[0], threads)
        with Recognizer(catalog, threads=threads) as recognizer:

            def create_runner(recognizer: Recognizer = recognizer) -> Callable[[np.ndarray], object]:
                tracker, times = Tracker(recognizer), iter(np.arange(len(images) + 1) / 30)
                return (lambda frame: tracker.update(Frame(frame, next(times)))) if video else recognizer.find

            rounds = [
                (measure_mean_ms(create_runner(), images), measure_mean_ms(run_yolo, images[:4])) for _ in range(ROUNDS)
            ]
        partsight_ms, yolo_ms = map(statistics.median, zip(*rounds, strict=True))
        cells += [partsight_ms, yolo_ms, yolo_ms / partsight_ms]
    cv2.setNumThreads(-1)
    return cells


def _write_close_ups(labels_path: Path, output_directory: Path) -> Path:
    """Cuts out each labeled box with a margin, into a directory for each name."""
    for image_index, labeled_image in enumerate(read_labeled_dataset(labels_path)):
        pixels = read_image(labeled_image.source)
        for index, label in enumerate(labeled_image.labels):
            x, y, width, height = label.box
            margin = 0.3 * max(width, height)
            left, top, right, bottom = np.int32([x - margin, y - margin, x + width + margin, y + height + margin]).clip(
                0
            )
            (directory := output_directory / label.name).mkdir(parents=True, exist_ok=True)
            zoom = 800 / max(right - left, bottom - top)
            close_up = cv2.resize(pixels[top:bottom, left:right, ::-1], None, fx=zoom, fy=zoom)
            cv2.imwrite(directory / f"{image_index}-{index}.jpg", close_up)
    return output_directory


def _render_bulk_image() -> np.ndarray:
    rng, compositor = np.random.default_rng(0), Studio(4000, 3000).create_compositor()
    sprite, count = kinds.build_sprite("machine_screw", 103), 0
    while count < _BULK_COUNT:
        center = tuple(rng.uniform(100, (3900, 2900)))
        count += compositor.place_sprite(sprite, center, 130, rng.uniform(0, 360), max_overlap=0.01)
    return capture_pixels(compositor)


def _generate_rows(data_directory: Path, yolo_directory: Path, temporary_directory: Path):
    sets = [
        (dataset.name, dataset / "teach.json", dataset / "test.json")
        for dataset in sorted((data_directory / "benchmark").iterdir())
    ]
    tools = data_directory / "benchmark" / "tools-white"
    close_ups = _write_close_ups(tools / "teach.json", temporary_directory / "close-ups")
    for name, teach, test in [
        *sets,
        *((dataset.name, dataset / "teach", dataset / "test") for dataset in (data_directory / "folders").iterdir()),
        ("tools-white, from close-ups", close_ups, tools / "test.json"),
    ]:
        with Recognizer(temporary_directory / name) as recognizer:
            recognizer.teach_set(teach)
        labeled_images = read_labeled_dataset(test)
        images = [
            read_image(labeled_image.source)
            for labeled_image in labeled_images[subsample_evenly(labeled_images, _MAX_IMAGES)]
        ]
        yield name, *compare_with_yolo(temporary_directory / name, images, yolo_directory)
    yield "500 rendered screws in 12 MP, untaught", *compare_with_yolo(None, [_render_bulk_image()], yolo_directory)
    create_taught_catalog(temporary_directory / "belt", Studio()).close()
    frames = list(Belt([*PART_DESIGNS.values()] * 16, 2, parts_per_view=20).iterate_frames(6, vary_speed=False))[
        110:260
    ]
    yield (
        "rendered video of 20 parts, tracked",
        *compare_with_yolo(temporary_directory / "belt", frames, yolo_directory, video=True),
    )


def main(data_directory: Path, yolo_directory: Path, temporary_directory: Path) -> None:
    header = ["set", "1 thread, ms", "YOLO26n", "ratio", "2 threads, ms", "YOLO26n", "ratio"]
    print_table("Compared with YOLO26n", header, _generate_rows(data_directory, yolo_directory, temporary_directory))

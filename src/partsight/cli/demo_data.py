"""The whole job on rendered parts: close-ups of each, then a tray from farther away. It leaves files to try out."""

from pathlib import Path

import numpy as np
from PIL import Image

from partsight.io.outputs import OutputPolicy, save_drawing, write_text_file
from partsight.recognizer import Recognizer
from partsight.results import Scene
from partsight.synthesis.studio import Design, Studio
from partsight.utils.progress import ProgressWrapper, ignore_progress
from partsight.visualization.overlay import draw_scene

CATALOG_FILENAME, TRAY_FILENAME, OVERLAY_FILENAME = "demo.catalog", "tray.jpg", "tray.parts.png"
_KIT_FILENAME = "kit.csv"
_CLOSE_UP_LENGTHS_PX = (250, 330, 280, 360, 300)  # a hand-held camera is at another distance each time
# Each with its length in the tray's photo, and its count there. The last is never taught.
_PARTS: dict[str | None, tuple[Design, int]] = {
    "sensor board": (Design("board", 3, 170), 2),
    "resistor": (Design("resistor", 1, 150), 7),
    "capacitor": (Design("electrolytic", 1, 130), 5),
    "LED": (Design("led", 0, 115), 8),
    "logic chip": (Design("chip", 0, 100), 4),
    "wood screw": (Design("screw", 1, 115), 10),
    "nut": (Design("nut", 1, 50), 9),
    "washer": (Design("washer", 0, 62), 6),
    None: (Design("gear", 0, 85), 1),
}


def _write_photos(directory: Path, counts: dict[str | None, int], progress: ProgressWrapper) -> None:
    taught = [(name, design) for name, (design, _) in _PARTS.items() if name]
    for part_index, (name, design) in enumerate(progress(taught, "Rendering")):
        (directory / "teach" / name).mkdir(parents=True, exist_ok=True)
        for number, length in enumerate(_CLOSE_UP_LENGTHS_PX, 1):
            close_up = Studio(720, 540).render_image([design._replace(length=length)], 100 * part_index + number)
            Image.fromarray(close_up).save(directory / "teach" / name / f"{number}.jpg", quality=92)
    tray = Studio(1280, 900).render_image([design for design, count in _PARTS.values() for _ in range(count)], 0)
    Image.fromarray(tray).save(directory / TRAY_FILENAME, quality=92)
    rows = [f"{name},{count}\n" for name, count in counts.items() if name]
    write_text_file(directory / _KIT_FILENAME, "".join(["name,quantity\n", *rows]))


def run_demo(
    directory: Path, policy: OutputPolicy, progress: ProgressWrapper = ignore_progress
) -> tuple[Scene, dict[str | None, int]]:
    """Returns what was found in the tray, and the true counts."""
    counts = {name: count for name, (_, count) in _PARTS.items()}
    photo_patterns = [f"teach/{name}/[1-5].jpg" for name in _PARTS if name]
    patterns = [CATALOG_FILENAME, TRAY_FILENAME, OVERLAY_FILENAME, _KIT_FILENAME, *photo_patterns]
    with policy.open_directory(directory, patterns, remove_previous=True):
        _write_photos(directory, counts, progress)
        with Recognizer(directory / CATALOG_FILENAME) as recognizer:
            recognizer.teach_set(directory / "teach", progress=progress)
            scene = recognizer.find(directory / TRAY_FILENAME)
        with Image.open(directory / TRAY_FILENAME) as tray:
            save_drawing(draw_scene(np.asarray(tray), scene), directory / OVERLAY_FILENAME)
    return scene, counts

"""Counts the taps that the web app needs for the exact count of a real tray, starting from an empty catalog.

A script plays the user in Chromium at phone size. It knows the labels, and continues until every labeled part has
one detection with the right name and there is no other. Choosing the photo, a drag, and focusing the name field each
count as a tap; typing and scrolling do not. The tray is the first photo of a set that shows at least its median number
of parts and of kinds. The second photo is the next such one with the fewest new kinds.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from partsight.geometry.matching import match_boxes
from partsight.geometry.shape import compute_box_iou
from partsight.results import Part

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import AppServer, Tab, launch_browser

MAX_CORRECTIONS = 40


@dataclass
class Tray:
    path: Path
    names: list[str]
    boxes: list[list[float]]
    min_iou: float


def select_trays(label_path: Path) -> list[Tray]:
    coco = json.loads(label_path.read_text(encoding="utf-8"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    min_iou, trays = coco.get("info", {}).get("match_iou", 0.5), {}
    for image in coco["images"]:
        trays[image["id"]] = Tray(label_path.parent / "images" / Path(image["file_name"]).name, [], [], min_iou)
    for label in coco["annotations"]:
        trays[label["image_id"]].names.append(names[label["category_id"]])
        trays[label["image_id"]].boxes.append(label["bbox"])
    part_count = median(len(tray.names) for tray in trays.values())
    kind_count = median(len(set(tray.names)) for tray in trays.values())
    first, *others = (one for one in trays.values() if len(one.names) >= part_count and len({*one.names}) >= kind_count)
    return [first, min(others, key=lambda tray: len({*tray.names} - {*first.names}))]


def match_labels(tray: Tray, parts: list[Part], drawn_labels: set[int]) -> dict[int, int]:
    """Returns the label of each part that has one. Where boxes are loose, containing the label's center suffices.

    A label that the user has drawn belongs to the part that overlaps it most, since a finger is not exact.
    """
    ious = compute_box_iou([part.box for part in parts], tray.boxes)
    for label in drawn_labels:
        if ious[:, label].any():
            ious[ious[:, label].argmax(), label] = 1
    if tray.min_iou < 0.5 and parts:
        boxes, labels = np.array([part.box for part in parts])[:, None], np.array(tray.boxes)
        offsets = labels[:, :2] + labels[:, 2:] / 2 - boxes[..., :2]
        ious = np.maximum(ious, tray.min_iou * ((offsets >= 0) & (offsets <= boxes[..., 2:])).all(axis=2))
    return dict(match_boxes(ious, tray.min_iou))


def find_tap_point(part: Part, parts: list[Part]) -> np.ndarray:
    """Returns the point of `part` that is farthest from its outline and from smaller parts."""
    origin, mask = np.array(part.box[:2]) - 1, np.zeros((part.box[3] + 2, part.box[2] + 2), np.uint8)
    smaller = [other for other in parts if other.box[2] * other.box[3] < part.box[2] * part.box[3]]
    for one in (part, *smaller):
        cv2.fillPoly(mask, [np.rint(one.outline - origin).astype(np.int32)], int(one is part))
    distances = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    return origin + np.unravel_index(distances.argmax(), mask.shape)[::-1]


class ScriptedUser:
    def __init__(self, tab: Tab, server: AppServer, tray: Tray) -> None:
        self._tab, self._tray = tab, tray
        self._photo = server.recognizer.open_photo(tray.path.read_bytes())
        self._parts: list[Part] = []
        self._drawn_labels: set[int] = set()
        self.actions: Counter[str] = Counter()

    def _get_selection(self) -> set[int]:
        script = "return [...document.querySelectorAll('.part')].map((one) => one.classList.contains('selected'))"
        return set(np.flatnonzero(self._tab.run_script(script)).tolist())

    def _tap_part(self, index: int) -> None:
        self._tab.tap_image(find_tap_point(self._parts[index], self._parts))

    def _list_inspected_parts(self) -> list[int]:
        """Returns the part in the inspector's heading, and then those in its strip of similar parts."""
        script = "return [...document.querySelectorAll('#inspector svg')].map((one) => one.getAttribute('viewBox'))"
        crops = np.reshape([text.split() for text in self._tab.run_script(script)], (-1, 4)).astype(float)
        boxes = np.reshape([part.box for part in self._parts] or [0] * 4, (-1, 4))
        offsets = (crops[:, :2] + crops[:, 2:] / 2)[:, None] - (boxes[:, :2] + boxes[:, 2:] / 2)
        return np.abs(offsets).sum(axis=2).argmin(axis=1).tolist()

    def _select_parts(self, indexes: set[int]) -> None:
        if not indexes & {*self._list_inspected_parts()[:1]}:
            self._tap_part(min(indexes))
        if len(indexes) + 1 <= len(self._get_selection() ^ indexes):
            self._tab.press("Similar")
        selection, strip = self._get_selection(), self._list_inspected_parts()[1:]
        is_in_strip = (selection ^ indexes) <= set(strip)
        if not is_in_strip:
            self._tab.press("Select…")
        for index in [*indexes - selection, *selection - indexes]:
            if is_in_strip:
                self._tab.press("Select this part", "#similar", index=strip.index(index))
            else:
                self._tap_part(index)

    def _enter_name(self, name: str) -> None:
        if name in self._tab.get_texts("#inspector .suggestions button"):
            self._tab.press(name, "#inspector .suggestions")
        else:
            self._tab.fill("#name", name)
            self._tab.press("", "#inspector form")

    def correct_one_error(self) -> bool:
        """Names or removes the largest set of parts that need the same correction, or else adds a missed part."""
        self._parts = parts = self._photo.process().scene.parts
        labels, errors = match_labels(self._tray, parts, self._drawn_labels), defaultdict(set)
        for index, part in enumerate(parts):
            name = self._tray.names[labels[index]] if index in labels else None
            if name is None or name != part.name:
                errors[name].add(index)
        selection, inspected = self._get_selection(), {*self._list_inspected_parts()[:1]}
        missed_labels = sorted(set(range(len(self._tray.names))) - set(labels.values()) - self._drawn_labels)
        if names := [name for name in errors if name]:
            name = max(
                names,
                key=lambda name: (len(errors[name] & inspected), len(errors[name] & selection), len(errors[name])),
            )
            # Other groups of the same kind are left for later, since the first examples may name them.
            self._select_parts(errors[name] & selection or self._restrict_to_group(errors[name]))
            self._enter_name(name)
            self.actions["name"] += 1
        elif missed_labels:
            self._drawn_labels.add(missed_labels[0])
            x, y, width, height = self._tray.boxes[missed_labels[0]]
            self._tab.press("Add part")
            self._tab.drag_on_image((x, y), (x + width, y + height))
            self._enter_name(self._tray.names[missed_labels[0]])
            self.actions["add"] += 1
        elif errors:
            self._select_parts(errors[None])
            self._tab.press("Remove", "#inspector")
            self.actions["remove"] += 1
        return bool(errors or missed_labels)

    def _restrict_to_group(self, indexes: set[int]) -> set[int]:
        group = Counter(self._parts[index].group for index in indexes).most_common(1)[0][0]
        return {index for index in indexes if self._parts[index].group == group}


def measure_set(label_path: Path, directory: Path) -> None:
    server, name = AppServer().start(directory / "parts.catalog"), label_path.parent.name
    with launch_browser("chromium", "phone", directory) as driver:
        tab, known_names = Tab(driver, "phone", server.url), set()
        for number, tray in enumerate(select_trays(label_path), 1):
            tab.tap_count, user = 0, ScriptedUser(tab, server, tray)
            tab.open_photos(tray.path)
            tab.save_screenshot(f"{name}-{number}-before")
            while user.actions.total() < MAX_CORRECTIONS and user.correct_one_error():
                pass
            tab.save_screenshot(f"{name}-{number}-after")
            kinds, expected, actual = set(tray.names), Counter(tray.names), Counter(tab.get_counts())
            print(
                f"{name}, photo {number}: {len(tray.names)} parts of {len(kinds)} kinds "
                f"({len(kinds - known_names)} new), {tab.tap_count} taps, "
                f"{user.actions.total()} corrections {dict(user.actions)}, "
                f"then {(expected - actual).total()} missing and {(actual - expected).total()} extra",
                flush=True,
            )
            known_names |= kinds
    server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("label_paths", nargs="+", type=Path, metavar="SET/test.json")
    for label_path in parser.parse_args().label_paths:
        with tempfile.TemporaryDirectory() as directory:
            measure_set(label_path, Path(directory))


if __name__ == "__main__":
    main()

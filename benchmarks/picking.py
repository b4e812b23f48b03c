"""Measures which parts `sort` would pick in real photos with every third class held out, and how many are wrong.

The photos have no workspace and cannot be taken twice, so only the rule for one frame applies; reach, clearance and
motion are not checked. A labeled part counts as isolated unless it matches a part that touches another or is cut off,
so a part that is not found counts against the pick rate.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from partsight import Part, Recognizer
from partsight.robot.cell import DEFAULT_PICK_CONFIDENCE
from partsight.robot.preconditions import is_confident

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shared", type=Path, help="the directory with score.py, whose matching is used")
parser.add_argument("--training", action="store_true", help="on training photos, to choose a confidence")
parser.add_argument("--all-taught", action="store_true", help="hold out no class")
options = parser.parse_args()
sys.path.insert(0, str(options.shared))
import score  # noqa: E402

CONFIDENCES = sorted({0.8, 0.9, 0.95, 0.98, 0.99, 0.995, DEFAULT_PICK_CONFIDENCE})


def sample_training_images(directory: Path) -> dict:
    coco, teaching_set = (
        json.loads((directory / f"{name}.json").read_text(encoding="utf-8")) for name in ("train", "teach")
    )
    names, teaching_filenames = (
        {category["id"]: category["name"] for category in coco["categories"]},
        {image["file_name"] for image in teaching_set["images"]},
    )
    images = [image for image in coco["images"] if image["file_name"] not in teaching_filenames]
    return {
        directory / image["file_name"]: [
            score.Truth(names[annotation["category_id"]], annotation["bbox"])
            for annotation in coco["annotations"]
            if annotation["image_id"] == image["id"]
        ]
        for image in random.Random(0).sample(images, min(len(images), 40))
    }


def count_outcomes(task: score.Task, truths: list, parts: list[Part], confidence: float) -> Counter:
    neighbors = [
        [
            index
            for index, part in enumerate(parts)
            if not truth.box or score.lies_on(truth.box, part.box, task.match_iou)
        ]
        for truth in truths
    ]
    picks = {index for index, part in enumerate(parts) if is_confident(part, confidence)}
    right_picks = score.match(
        [
            [index for index in indices if index in picks and parts[index].name == truth.name]
            for truth, indices in zip(truths, neighbors, strict=True)
        ]
    )
    obstructed = {row for index, row in score.match(neighbors).items() if parts[index].touching or parts[index].cut_off}
    taught = {row for row, truth in enumerate(truths) if truth.name in task.taught}
    return Counter(
        right=len(right_picks),
        wrong=len(picks) - len(right_picks),
        unlabeled=len(picks.difference(*neighbors)),
        taught=len(taught),
        isolated=len(taught - obstructed | set(right_picks.values())),
    )


def print_outcomes(title: str, counts: Counter) -> None:
    pick_count = counts["right"] + counts["wrong"]
    print(
        f"{title}: picks {counts['right'] / counts['isolated']:.1%} of {counts['isolated']} taught, isolated parts "
        f"({counts['right'] / counts['taught']:.1%} of all taught); {counts['wrong']} of {pick_count} picks wrong "
        f"({counts['wrong'] / max(pick_count, 1):.1%}), of which {counts['unlabeled']} match no label",
        flush=True,
    )


totals = defaultdict(Counter)
for directory in score.benchmark():
    has_boxes = (directory / "test.json").exists()
    if options.training and not has_boxes:
        continue
    with tempfile.TemporaryDirectory() as temporary_directory, Recognizer() as recognizer:
        create_task = score.scene_task if has_boxes else score.folder_task
        task = create_task(directory, Path(temporary_directory), not options.all_taught)
        recognizer.teach_set(task.teach)
        photos = sample_training_images(directory) if options.training else task.photos
        results = [(truths, recognizer.find(photo).parts) for photo, truths in photos.items()]
    for confidence in CONFIDENCES:
        counts = sum((count_outcomes(task, *result, confidence) for result in results), Counter())
        totals[confidence] += counts
        if confidence == DEFAULT_PICK_CONFIDENCE and counts["isolated"]:
            print_outcomes(directory.name, counts)
for confidence, counts in totals.items():
    print_outcomes(f"all, at {confidence}", counts)

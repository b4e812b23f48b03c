"""Measures real coins against their official diameters, with an empty catalog."""

import argparse
import json
import math
from pathlib import Path

import numpy as np

from partsight import Recognizer
from partsight.workspace.calibration import CameraSetup, calibrate_from_points

MAX_CENTER_DISTANCE_PX = 40  # the annotated centers are approximate; coins are over 190 pixels across

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path, help="contains truth.json and the photos")
truth_path = parser.parse_args().directory / "truth.json"

workspace = calibrate_from_points(truth_path, truth_path.with_name("coins-01.jpg"), CameraSetup())
recognizer, errors, covered_count, coin_count = Recognizer(workspace=workspace), [], 0, 0
for name, annotations in json.loads(truth_path.read_text(encoding="utf-8"))["coins"].items():
    parts, coin_count = recognizer.find(truth_path.with_name(name)).parts, coin_count + len(annotations)
    for coin in annotations:
        part = min(parts, key=lambda part: math.dist(part.center, coin["center"]))
        if math.dist(part.center, coin["center"]) < MAX_CENTER_DISTANCE_PX:
            errors.append((part.mm.length + part.mm.width) / 2 - coin["diameter_mm"])
            largest_error = max(abs(size - coin["diameter_mm"]) for size in (part.mm.length, part.mm.width))
            covered_count += largest_error <= part.mm.uncertainty
print(f"found {len(errors)} of {coin_count}, {covered_count} within their uncertainty")
print(f"mean error {np.mean(np.abs(errors)):.3f} mm, bias {np.mean(errors):+.3f}, worst {max(errors, key=abs):+.2f}")

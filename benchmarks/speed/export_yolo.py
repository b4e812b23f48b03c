"""Exports YOLO26n to ONNX files in a directory. Ultralytics is AGPL, so run this in a separate environment.

The weights are untrained, which does not affect the timing.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from ultralytics import YOLO

(output_directory := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
    for width, height in ((640, 384), (640, 480), (640, 640), (1280, 992), (1920, 1440)):
        model = YOLO("yolo26n.yaml").export(format="onnx", imgsz=(height, width), simplify=False)
        shutil.move(model, output_directory / f"yolo26n-{width}x{height}.onnx")

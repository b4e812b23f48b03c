"""Loads the output of `partsight label --to yolo` with Ultralytics. It is AGPL, so use a separate environment."""

import sys

from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset

utils.check_font = lambda *_: None  # it would download one for plots
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
for task in ("detect", "segment"):
    labels = YOLODataset(data["train"], data=data, task=task, augment=False).labels
    boxes, outlines = (sum(len(label[key]) for label in labels) for key in ("bboxes", "segments"))
    print(f"{task}: {len(labels)} photos, {boxes} boxes, {outlines} outlines, names {data['names']}")

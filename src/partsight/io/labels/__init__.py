"""Labeled datasets: COCO, YOLO, VOC, CVAT, LabelMe, or a directory for each class."""

from partsight.io.labels.datasets import read_labeled_dataset
from partsight.io.labels.records import Label, LabeledImage

__all__ = ["Label", "LabeledImage", "read_labeled_dataset"]

"""Converts the pool's boxes to instance masks, with SAM 2.1 where the publisher gave no polygons."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from partsight.io.outputs import write_atomically
from partsight.training.device import DEVICE

_MODEL_NAME = "facebook/sam2.1-hiera-tiny"


@cache
def _load_model() -> tuple[Any, Any]:
    from transformers import Sam2Model, Sam2Processor

    return Sam2Processor.from_pretrained(_MODEL_NAME), Sam2Model.from_pretrained(_MODEL_NAME).to(DEVICE).eval()


@torch.no_grad()
def _predict_masks(image: Image.Image, boxes: list[list[float]]) -> list[np.ndarray]:
    processor, model = _load_model()
    corners = [[x, y, x + width, y + height] for x, y, width, height in boxes]
    inputs = processor(images=image, input_boxes=[corners], return_tensors="pt").to(DEVICE)
    logits = model(**inputs, multimask_output=False).pred_masks[0, :, 0].cpu().numpy()
    return [cv2.resize(logit, image.size) > 0 for logit in logits]


def _rasterize_polygons(polygons: list[list[float]], image: Image.Image) -> np.ndarray:
    mask = np.zeros((image.height, image.width), np.uint8)
    cv2.fillPoly(mask, [np.reshape(polygon, (-1, 2)).round().astype(np.int32) for polygon in polygons], 1)
    return mask > 0


def write_label_maps(pool: Path, output_directory: Path) -> Iterator[Path]:
    """Writes `RIG/IMAGE_ID.png` for each image that has none yet, and yields its path.

    A pixel is 0 on the background, or else 1 + the index of its annotation among those of the image.
    """
    for index_path in sorted(pool.glob("*/all.json")):
        coco = json.loads(index_path.read_text(encoding="utf-8"))
        for record in coco["images"]:
            path = output_directory / index_path.parent.name / f"{record['id']}.png"
            annotations = [one for one in coco["annotations"] if one["image_id"] == record["id"]]
            if path.exists() or not annotations:
                continue
            image = Image.open(index_path.parent / record["file_name"]).convert("RGB")
            boxes = [one["bbox"] for one in annotations if not one.get("segmentation")]
            predicted = iter(_predict_masks(image, boxes) if boxes else [])
            masks = [
                _rasterize_polygons(one["segmentation"], image) if one.get("segmentation") else next(predicted)
                for one in annotations
            ]
            labels = np.zeros((image.height, image.width), np.uint8)
            for index in np.argsort([-np.count_nonzero(mask) for mask in masks]):
                labels[masks[index]] = index + 1
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                Image.fromarray(labels).save(temporary_path)
            yield path

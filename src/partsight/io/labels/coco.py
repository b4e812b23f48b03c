"""COCO: one JSON file for a whole dataset."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from partsight.errors import FormatError
from partsight.io.images import read_image_size
from partsight.io.labels.records import Label, LabeledImage, compute_bounding_box, resolve_image_path, rotate_box
from partsight.io.outputs import write_text_file
from partsight.results import UNKNOWN_CLASS_NAME


def _index_by_id(path: Path, entries: list[dict[str, Any]], entry_type: str) -> dict[str, dict[str, Any]]:
    index = {str(entry["id"]): entry for entry in entries}
    if any(index[str(entry["id"])] != entry for entry in entries):
        raise FormatError(f"{path}: two {entry_type} share an id")
    return index


def _parse_outline(annotation: dict[str, Any]) -> list[list[float]]:
    """Returns the segmentation if it is a single polygon. For masks and multiple polygons, only the box is used."""
    polygons = annotation.get("segmentation")
    return np.reshape(polygons[0], (-1, 2)).tolist() if isinstance(polygons, list) and len(polygons) == 1 else []


def _is_label_studio_export(content: dict[str, Any]) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def read_coco(path: Path, content: dict[str, Any]) -> list[LabeledImage]:
    """Converts `content`, the parsed JSON of the file `path`."""
    categories = _index_by_id(path, content["categories"], "categories")
    images: dict[str, LabeledImage] = {}
    polygon_scales = {}
    for image_id, entry in _index_by_id(path, content["images"], "images").items():
        image_path = resolve_image_path(path, entry["file_name"])
        size = (int(entry["width"]), int(entry["height"])) if entry.get("width") and entry.get("height") else None
        # Label Studio gives the size before EXIF rotation. Its rectangles are in upright pixels, but its polygons are
        # upright fractions multiplied by that size.
        if size and _is_label_studio_export(content) and read_image_size(image_path) == size[::-1] != size:
            polygon_scales[image_id] = (size[1] / size[0], size[0] / size[1])
            size = size[::-1]
        images[image_id] = LabeledImage(image_path, size=size, label_path=path)
    for annotation in content["annotations"]:
        location, image_id = f"annotation {annotation.get('id')}", str(annotation["image_id"])
        image, category = images.get(image_id), categories.get(str(annotation["category_id"]))
        if image is None or category is None:
            raise FormatError(f"{path}: {location} names an image or category that is not listed")
        if category["name"] is None:
            raise FormatError(f"{path}: category {category['id']} has no name")
        x, y, width, height = map(float, annotation["bbox"])
        box, outline = (x, y, width, height), _parse_outline(annotation)
        if outline and image_id in polygon_scales:
            outline = np.multiply(outline, polygon_scales[image_id]).round(3).tolist()
            box = compute_bounding_box(outline)
        # CVAT adds `attributes`. It gives a rotated box unrotated, and marks every painted mask as a crowd.
        attributes = annotation.get("attributes")
        if isinstance(attributes, dict) and not annotation.get("segmentation"):
            box = rotate_box(box, float(attributes.get("rotation") or 0))
        is_crowd = annotation.get("iscrowd") in (1, "1") and attributes is None
        image.add_label(UNKNOWN_CLASS_NAME if is_crowd else str(category["name"]), box, outline, location=location)
    return list(images.values())


def _serialize_label(label: Label) -> dict[str, Any]:
    xs, ys = np.transpose(label.outline)
    area = round(float(abs(xs @ np.roll(ys, 1) - ys @ np.roll(xs, 1))) / 2, 1)  # shoelace formula
    return {"bbox": label.box, "segmentation": [np.ravel(label.outline).tolist()], "area": area, "iscrowd": 0}


def write_coco(directory: Path, images: Sequence[LabeledImage], class_names: Sequence[str]) -> None:
    """Writes `annotations.json`."""
    category_ids = {name: category_id for category_id, name in enumerate(class_names, 1)}
    image_entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, 1):
        width, height = image.size or (0, 0)
        file_name = Path(str(image.source)).name
        image_entries.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
        for label in image.labels:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_ids[label.name]}
            annotations.append(ids | _serialize_label(label))
    content = {
        "info": {"description": "Model-labelled by partsight"},
        "licenses": [],
        "images": image_entries,
        "categories": [
            {"id": category_id, "name": name, "supercategory": "part"} for name, category_id in category_ids.items()
        ],
        "annotations": annotations,
    }
    write_text_file(directory / "annotations.json", json.dumps(content))

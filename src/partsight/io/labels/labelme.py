"""LabelMe: a JSON file for each image."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from partsight.io.labels.records import (
    LabeledImage,
    Point,
    compute_bounding_box,
    compute_ellipse_polygon,
    resolve_image_path,
)


def _parse_points(shape: dict[str, Any]) -> list[Point]:
    points = [(x, y) for x, y in shape["points"]]
    if shape.get("shape_type") != "circle":
        return points
    radius = math.dist(*points)
    return compute_ellipse_polygon(points[0], (radius, radius))


def read_labelme(path: Path, content: dict[str, Any]) -> list[LabeledImage]:
    """Converts `content`, the parsed JSON of the file `path`. Shapes with the same label and group are one instance."""
    size = (int(content["imageWidth"]), int(content["imageHeight"])) if content.get("imageWidth") else None
    image = LabeledImage(resolve_image_path(path, content["imagePath"]), size=size, label_path=path)
    shapes_by_instance = defaultdict(list)
    for shape_number, shape in enumerate(content["shapes"], 1):
        if shape.get("shape_type") not in ("point", "points"):
            group_id = shape.get("group_id")
            name = "" if shape["label"] is None else str(shape["label"])
            location = f"shape {shape_number}" if group_id is None else f"group {group_id}"
            shapes_by_instance[name, location].append(shape)
    for (name, location), shapes in shapes_by_instance.items():
        points = [point for shape in shapes for point in _parse_points(shape)]
        is_outline = len(shapes) == 1 and shapes[0].get("shape_type") in (None, "polygon", "circle")
        image.add_label(name, compute_bounding_box(points), points if is_outline else (), location=location)
    return [image]

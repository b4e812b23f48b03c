"""CVAT for images 1.1: one XML file for a whole dataset."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from partsight.errors import FormatError
from partsight.io.labels.records import (
    Label,
    LabeledImage,
    Point,
    compute_bounding_box,
    compute_box_corners,
    compute_ellipse_polygon,
    resolve_image_path,
)
from partsight.io.labels.splits import find_split_words, select_split

ROOT_TAG = "annotations"


def _parse_points(shape: Element) -> list[Point]:
    def parse_numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    rotation = float(shape.get("rotation") or 0)
    match shape.tag:
        case "box":
            left, top, right, bottom = parse_numbers("xtl", "ytl", "xbr", "ybr")
            return compute_box_corners((left, top, right - left, bottom - top), rotation)
        case "mask":
            left, top, width, height = parse_numbers("left", "top", "width", "height")
            return compute_box_corners((left, top, width, height))
        case "ellipse":
            x, y, radius_x, radius_y = parse_numbers("cx", "cy", "rx", "ry")
            return compute_ellipse_polygon((x, y), (radius_x, radius_y), rotation)
        case "polygon" | "polyline":
            pairs = (pair.split(",") for pair in shape.attrib["points"].split(";"))
            return [(float(x), float(y)) for x, y in pairs]
    raise ValueError(f"<{shape.tag}> shapes are not supported")


def _parse_image(path: Path, element: Element) -> LabeledImage:
    file_name = element.attrib["name"]
    size = int(element.attrib["width"]), int(element.attrib["height"])
    image = LabeledImage(resolve_image_path(path, file_name, element.get("subset")), size=size, label_path=path)
    shapes_by_instance = defaultdict(list)
    for shape_number, shape in enumerate(element, 1):
        if shape.tag not in ("points", "skeleton", "tag"):
            group_id = int(shape.get("group_id") or 0)
            location = f"group {group_id}" if group_id else f"shape {shape_number}"
            shapes_by_instance[shape.attrib["label"], location].append(shape)
    for (name, location), shapes in shapes_by_instance.items():
        points = [point for shape in shapes for point in _parse_points(shape)]
        outline = points if len(shapes) == 1 and shapes[0].tag in ("polygon", "ellipse") else ()
        image.add_label(name, compute_bounding_box(points), outline, location=f"{location} of {file_name}")
    if not shapes_by_instance and len(tags := element.findall("tag")) == 1:
        image.labels.append(Label(tags[0].attrib["label"]))
    return image


def read_cvat(path: Path, root: Element, *, for_evaluation: bool) -> list[LabeledImage]:
    """Converts `root`, the parsed XML of the file `path`. Shapes with the same label and group are one instance."""
    if root.find("track") is not None:
        raise FormatError(f'{path}: is in the format "CVAT for video"; export it as "CVAT for images"')
    elements = select_split(
        root.findall("image"), lambda element: find_split_words(element.get("subset")), for_evaluation=for_evaluation
    )
    return [_parse_image(path, element) for element in elements]

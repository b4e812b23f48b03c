"""Pascal VOC: an XML file for each image, and optional lists of each split's images in `ImageSets/Main`."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from partsight.errors import FormatError
from partsight.io.labels.records import LabeledImage, resolve_image_path, rotate_box
from partsight.io.labels.splits import read_split_list, read_split_lists
from partsight.io.outputs import write_atomically

ROOT_TAG = "annotation"
_BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")


def _get_required_text(element: Element, tag_path: str) -> str:
    if not (text := element.findtext(tag_path, "").strip()):
        raise ValueError(f"<{tag_path}> is missing")
    return text


def read_voc(path: Path, root: Element) -> LabeledImage:
    """Converts `root`, the parsed XML of the file `path`."""
    width, height = (round(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    size = (width, height) if width and height else None
    image = LabeledImage(resolve_image_path(path, _get_required_text(root, "filename")), size=size, label_path=path)
    for object_number, element in enumerate(root.findall("object"), 1):
        left, top, right, bottom = (float(_get_required_text(element, f"bndbox/{tag}")) for tag in _BOX_TAGS)
        rotation = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)  # from CVAT
        box = rotate_box((left, top, right - left, bottom - top), rotation)
        coordinates = [float(value.text or "") for value in element.findall("polygon/*") if value.tag[0] in "xy"]
        outline = zip(coordinates[::2], coordinates[1::2], strict=True)
        image.add_label(_get_required_text(element, "name"), box, outline, location=f"object {object_number}")
    return image


def read_image_sets(annotation_directory: Path) -> dict[str, set[str]]:
    """Maps the stem of each annotation file to its splits, from `ImageSets/Main` beside `annotation_directory`."""
    dataset_directory = annotation_directory.absolute().parent
    return read_split_lists(sorted(dataset_directory.glob("ImageSets/Main/*.txt", case_sensitive=False)))


def list_image_set_files(list_path: Path) -> list[Path]:
    """Returns the annotation files that a list in `ImageSets/Main` names."""
    annotation_directory = list_path.absolute().parents[2] / "Annotations"
    paths = [annotation_directory / f"{stem}.xml" for stem in read_split_list(list_path)]
    if missing_paths := [path for path in paths if not path.is_file()]:
        raise FormatError(f"{list_path}: lists {missing_paths[0].stem!r}, but {missing_paths[0]} does not exist")
    return paths


def _append_children(parent: Element, **texts: object) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
    return parent


def write_voc(directory: Path, images: Sequence[LabeledImage], _class_names: Sequence[str]) -> None:
    """Writes `Annotations/STEM.xml` for each image."""
    (directory / "Annotations").mkdir(exist_ok=True)
    for image in images:
        image_path, (width, height) = Path(str(image.source)), image.size or (0, 0)
        root = _append_children(Element(ROOT_TAG), folder=image_path.parent.name, filename=image_path.name)
        _append_children(SubElement(root, "size"), width=width, height=height, depth=3)
        for label in image.labels:
            element = SubElement(root, "object")
            _append_children(element, name=label.name, pose="Unspecified", truncated=0, difficult=0)
            x, y, box_width, box_height = label.box or (0, 0, 0, 0)
            _append_children(SubElement(element, "bndbox"), xmin=x, ymin=y, xmax=x + box_width, ymax=y + box_height)
            polygon = SubElement(element, "polygon")
            for vertex_number, (x, y) in enumerate(label.outline, 1):
                _append_children(polygon, **{f"x{vertex_number}": round(x), f"y{vertex_number}": round(y)})
        indent(root)
        with write_atomically(directory / "Annotations" / f"{image_path.stem}.xml") as temporary_path:
            ElementTree(root).write(temporary_path, encoding="utf-8")

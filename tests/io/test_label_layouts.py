"""Directory layouts, splits and tool-specific conventions of labeled datasets."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from partsight.errors import FormatError
from partsight.io.labels import Label, read_labeled_dataset
from partsight.io.labels.records import rotate_box
from partsight.io.labels.splits import select_split

YOLO_LINE = "0 0.5 0.5 0.25 0.5"


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "a/b/dataset").mkdir(parents=True)
    monkeypatch.chdir(directory)


def create_files(*image_names, texts=()):
    for name in (*image_names, *texts):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
    for name in image_names:
        Image.new("RGB", (80, 60)).save(name)
    for name in texts:
        Path(name).write_text(texts[name], encoding="utf-8")


def read_names(source=".", **options):
    return [(Path(image.source).stem, image.labels[0].name) for image in read_labeled_dataset(source, **options)]


def read_splits(source="."):
    return read_names(source), read_names(source, for_evaluation=True)


def read_boxes(source="."):
    (image,) = read_labeled_dataset(source)
    return [label.box for label in image.load_image_and_labels()[1]]


def format_voc(file_name, extra=""):
    box = "<bndbox><xmin>20</xmin><ymin>25</ymin><xmax>60</xmax><ymax>35</ymax></bndbox>"
    return f"<annotation><filename>{file_name}</filename><object><name>nut</name>{box}{extra}</object></annotation>"


def format_labelme(file_name):
    return json.dumps({"imagePath": file_name, "shapes": [{"label": "nut", "points": [[1, 1], [9, 9]]}]})


def format_coco(file_name, *annotations, size=(80, 60), **extra):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": file_name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 1, "name": "nut"}],
            "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
            **extra,
        }
    )


def format_cvat(*images):
    elements = (
        f'<image name="{name}" subset="{subset}" width="80" height="60">{shapes}</image>'
        for name, subset, shapes in images
    )
    return f"<annotations><version>1.1</version>{''.join(elements)}</annotations>"


@pytest.mark.parametrize(
    "template", ["{split}/{name}", "{name}/{split}", "images/{split}/{name}", "{split}/{name}/images"]
)
@pytest.mark.parametrize(("training", "evaluation"), [("train", "test"), ("Training", "valid")])
def test_split_directories_are_not_classes(template, training, evaluation):
    for split, stem in ((training, "1"), (evaluation, "2")):
        create_files(*(f"{template.format(split=split, name=name)}/{stem}.png" for name in ("bolt", "test clip")))
    assert read_splits() == ([("1", "bolt"), ("1", "test clip")], [("2", "bolt"), ("2", "test clip")])


@pytest.mark.parametrize(
    ("image_names", "message"),
    [
        (["train/1.png", "test/2.png"], "train: has photos, but no subdirectory for each part"),
        (["images/1.png", "nut/2.png"], "images: has photos, but no subdirectory for each part"),
        (["nut/1.png", "test/2.png"], "test: is named like a split"),
        (["washers/small/1.png", "washers/large/2.png"], "large and .*small: would be merged into the part 'washers'"),
        (["washers/1.png", "washers/large/2.png"], "would be merged"),
        (["(unknown)/1.png"], r"\(unknown\): the name .* is reserved"),
    ],
)
def test_ambiguous_class_directories_are_rejected(image_names, message):
    create_files(*image_names)
    with pytest.raises(FormatError, match=message):
        read_labeled_dataset(".")


def test_linked_and_dotted_class_directories_are_read():
    create_files(".1uF cap/1.png", "../elsewhere/2.png")
    Path("nut").symlink_to("../elsewhere")
    assert read_names() == [("1", ".1uF cap"), ("2", "nut")]


@pytest.mark.parametrize("prefix", ["", "train/"])
@pytest.mark.parametrize(
    "texts",
    [
        {"nut/1.xml": format_voc("1.png")},
        {"nut/1.json": format_labelme("1.png")},
        {"nut/1.json": format_coco("1.png", {"bbox": [1, 1, 9, 9]})},
        {"nut/1.txt": YOLO_LINE, "classes.txt": "nut"},
    ],
    ids=["VOC", "LabelMe", "COCO", "YOLO"],
)
def test_one_label_file_does_not_hide_class_directories(texts, prefix):
    texts = {prefix + name: text for name, text in texts.items()}
    create_files(f"{prefix}nut/1.png", f"{prefix}bolt/2.png", texts=texts)
    with pytest.raises(FormatError, match=r"bolt.2\.png: has no labels.*nut.1\."):
        read_labeled_dataset(".")


def test_a_truncated_labelme_file_is_not_skipped():
    create_files("1.png", "2.png", texts={"1.json": format_labelme("1.png"), "2.json": '{"shapes": [{"shape_type": '})
    with pytest.raises(FormatError, match=r"2\.json: is not a COCO or LabelMe file"):
        read_labeled_dataset(".")


def test_unrelated_xml_is_ignored():
    create_files("nut/1.png", "bolt/2.png", texts={"nut/1.xml": "<camera/>"})
    assert read_names() == [("2", "bolt"), ("1", "nut")]


@pytest.mark.parametrize(
    ("image_names", "texts"),
    [
        pytest.param(
            ["train/1.png", "test/2.png"],
            {"train/1.txt": YOLO_LINE, "test/2.txt": YOLO_LINE, "README.roboflow.txt": "Exported"}
            | {"train/_darknet.labels": "nut", "test/_darknet.labels": "nut"},
            id="Roboflow Darknet",
        ),
        pytest.param(
            ["obj/1.png", "obj/2.png"],
            {"obj/1.txt": YOLO_LINE, "obj/2.txt": YOLO_LINE, "obj.NAMES": "nut"}
            | {"train.txt": "data/obj/1.png\n", "test.txt": "data\\obj\\2.png\r\n"},
            id="Darknet lists",
        ),
        pytest.param(
            ["images/monday/1.png", "images/friday/2.png"],
            {"labels/monday/1.txt": YOLO_LINE, "labels/friday/2.txt": YOLO_LINE}
            | {"data.yaml": "train: images/monday\nval: ../images/friday\nnames: [nut]"},
            id="data.yaml paths",
        ),
        *(
            pytest.param(
                ["JPEGImages/1.png", "JPEGImages/2.png"],
                {"Annotations/1.xml": format_voc("1.png"), "Annotations/2.xml": format_voc("2.png")}
                | {f"ImageSets/Main/{name}": text for name, text in lists.items()},
                id=f"VOC {' '.join(lists)}",
            )
            for lists in (
                {"train.txt": "1\n", "val.txt": "2\n", "trainval.txt": "1\n2\n", "nut_train.txt": "1  1\n2 -1\n"},
                {"trainval.txt": "1", "test.txt": "2"},
                {"Train.TXT": "1"},
            )
        ),
        pytest.param(
            ["images/Train/1.png", "images/Test/2.png"],
            {
                "annotations.xml": format_cvat(
                    ("1.png", "Train", '<box label="nut" xtl="1" ytl="1" xbr="9" ybr="9"/>'),
                    ("2.png", "Test", '<tag label="nut"/>'),
                )
            },
            id="CVAT project",
        ),
    ],
)
def test_training_and_evaluation_use_separate_images(image_names, texts):
    create_files(*image_names, texts=texts)
    assert read_splits() == ([("1", "nut")], [("2", "nut")])


def test_a_voc_list_selects_its_images():
    texts = {"Annotations/1.xml": format_voc("1.png"), "Annotations/2.xml": format_voc("2.png")}
    create_files("JPEGImages/1.png", "JPEGImages/2.png", texts=texts | {"ImageSets/Main/val.txt": "2"})
    assert read_names("ImageSets/Main/val.txt") == [("2", "nut")]


@given(st.lists(st.sampled_from(["train", "val", "test", ""]), min_size=1))
def test_splits_are_disjoint_unless_there_is_only_one_kind(splits):
    training, evaluation = (
        set(select_split(range(len(splits)), lambda index: {splits[index]}, for_evaluation=for_evaluation))
        for for_evaluation in (False, True)
    )
    has_one_kind = len({"test" if split == "val" else split for split in splits}) == 1
    assert training
    assert evaluation
    assert training.isdisjoint(evaluation) != has_one_kind


@pytest.mark.parametrize(
    "texts",
    [
        {"a.json": format_coco("1.png", {"bbox": [20, 25, 40, 10], "attributes": {"rotation": 90.0}})},
        {
            "1.xml": format_voc(
                "1.png", "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
            )
        },
        {"a.xml": format_cvat(("1.png", "", '<box label="nut" xtl="20" ytl="25" xbr="60" ybr="35" rotation="90"/>'))},
        {"a.xml": format_cvat(("1.png", "", '<ellipse label="nut" cx="40" cy="30" rx="20" ry="5" rotation="90"/>'))},
    ],
    ids=["COCO", "VOC", "box", "ellipse"],
)
def test_cvat_rotation_is_applied(texts):
    create_files("images/1.png" if "1.xml" not in texts else "1.png", texts=texts)
    assert read_boxes() == [(35, 10, 10, 40)]


@given(st.floats(1, 500), st.floats(1, 500), st.floats(-360, 360))
def test_a_rotated_box_keeps_its_center_and_has_the_projected_size(width, height, degrees):
    x, y, new_width, new_height = rotate_box((10, 20, width, height), degrees)
    cos, sin = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    expected = 10 + width / 2, 20 + height / 2, width * cos + height * sin, width * sin + height * cos
    assert (x + new_width / 2, y + new_height / 2, new_width, new_height) == pytest.approx(expected, abs=0.01)


def test_cvat_polygons_masks_and_groups_are_read():
    shapes = (
        '<polygon label="nut" points="1,2;11,2;6,12"/><points label="nut" points="5,5"/>'
        '<mask label="bolt" rle="0, 25" left="20" top="20" width="5" height="5" group_id="1"/>'
        '<box label="bolt" xtl="30" ytl="30" xbr="40" ybr="45" group_id="1"/>'
    )
    create_files("images/1.png", texts={"annotations.xml": format_cvat(("1.png", "default", shapes))})
    assert read_labeled_dataset(".")[0].labels == [
        Label("nut", (1, 2, 10, 10), ((1, 2), (11, 2), (6, 12))),
        Label("bolt", (20, 20, 20, 25)),
    ]


def test_cvat_for_video_is_rejected():
    create_files("images/1.png", texts={"annotations.xml": '<annotations><track label="nut"/></annotations>'})
    with pytest.raises(FormatError, match="CVAT for images"):
        read_labeled_dataset(".")


def test_label_studio_labels_fit_an_exif_rotated_image():
    """The image is stored as 80x60 and displayed as 60x80. Both labels cover its bottom right quarter."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (80, 60)).save("1.jpg", exif=exif)
    rectangle = {"bbox": [30, 40, 30, 40], "segmentation": []}
    polygon = {"bbox": [40, 30, 40, 30], "segmentation": [[40, 30, 80, 30, 80, 60]]}
    Path("result.json").write_text(format_coco("1.jpg", rectangle, polygon, info={"contributor": "Label Studio"}))
    assert read_boxes() == [(30, 40, 30, 40)] * 2
    Path("result.json").write_text(format_coco("1.jpg", rectangle))
    with pytest.raises(FormatError, match="is 60x80 when upright"):
        read_boxes()


def test_yolo_keypoints_are_not_read_as_an_outline():
    texts = {"test.txt": f"{YOLO_LINE} 0.1 0.1 2 0.9 0.9 2", "data.yaml": "kpt_shape: [2, 3]\nnames: [nut]"}
    create_files("test.png", texts=texts)
    assert read_boxes() == [(30, 15, 20, 30)]

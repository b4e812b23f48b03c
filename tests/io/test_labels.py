import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rig import SHARED_DIRECTORY, TRAY_COUNTS, requires_shared_data

from partsight.errors import FormatError
from partsight.io.labels import Label, read_labeled_dataset


def write_coco_dataset(directory, image=(), annotation=()):
    Image.new("RGB", (40, 30)).save(directory / "a.png")
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 30, **dict(image)}],
        "categories": [{"id": 7, "name": "nut"}],
        "annotations": [{"id": 3, "image_id": 1, "category_id": 7, "bbox": [30, 5, 20, 10], **dict(annotation)}],
    }
    (directory / "set.json").write_text(json.dumps(content))
    return directory / "set.json"


def test_a_box_is_clipped_to_its_image(tmp_path):
    (image,) = read_labeled_dataset(write_coco_dataset(tmp_path, {"file_name": "C:\\export\\a.png"}).parent)
    assert image.load_image_and_labels()[1] == [Label("nut", (30, 5, 10, 10))]


@pytest.mark.parametrize(
    ("image", "annotation", "message"),
    [
        ({"file_name": "b.png"}, {}, "names the photo 'b.png'"),
        ({"width": 30, "height": 40}, {}, "is 40x30 when upright"),
        ({}, {"bbox": [50, 5, 5, 5]}, "covers none of it"),
        ({}, {"bbox": [1, 1, 0, 5]}, "annotation 3 has a box with no area"),
        ({}, {"bbox": [1, 2]}, "is not a COCO file"),
        ({}, {"category_id": 8}, "not listed"),
    ],
)
def test_invalid_labels_are_rejected_with_the_cause(tmp_path, image, annotation, message):
    with pytest.raises(FormatError, match=message):
        read_labeled_dataset(write_coco_dataset(tmp_path, image, annotation))[0].load_image_and_labels()


def test_unrelated_json_beside_class_directories_is_ignored(tmp_path):
    (tmp_path / "nut").mkdir()
    (tmp_path / "nut/1.jpg").touch()
    (tmp_path / "metadata.json").write_text("{}")
    assert [image.labels for image in read_labeled_dataset(tmp_path)] == [[Label("nut")]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 320 240 50 50", "line 2: lies outside its photo"),
        ("3 0.5 0.5 0.1 0.1", "line 2: class 3 is not among the 1 names"),
        ("nut 0.5 0.5 0.1 0.1", "line 2: is not a class number"),
    ],
)
def test_invalid_yolo_lines_are_rejected_by_line_number(tmp_path, line, message):
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    (tmp_path / "classes.txt").write_text("nut")
    (tmp_path / "a.txt").write_text(f"0 0.5 0.5 0.1 0.1\n{line}")
    with pytest.raises(FormatError, match=f"a.txt, {message}"):
        read_labeled_dataset(tmp_path)


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
def test_a_draft_reads_back_and_corrections_are_not_overwritten(run_cli, taught_recognizer, layout):
    taught_recognizer.catalog.rename("nut", 'no: <é> & "0805"')
    taught_recognizer.catalog.forget("board")
    Path("tray.png").rename("test.png")
    run_cli("label", "test.png", "--to", layout, "--out", "draft")
    (image,), parts = (
        read_labeled_dataset("draft"),
        [part for part in taught_recognizer.find("test.png").parts if part.name],
    )
    assert ([label.name for label in image.labels], len(image.ignored_boxes)) == ([part.name for part in parts], 1)
    assert np.allclose([label.box for label in image.labels], [part.box for part in parts], atol=4)
    assert all(len(label.outline) > 3 for label in image.labels)
    image.label_path.write_bytes(image.label_path.read_bytes() + b"\n")
    assert "edited since" in run_cli("label", "test.png", "--to", layout, "--out", "draft", status=2).stderr


def test_pycocotools_loads_a_draft_and_supervision_takes_a_scene(run_cli, taught_recognizer):
    from pycocotools.coco import COCO

    run_cli("label", "tray.png", "--to", "coco", "--out", "draft")
    coco, detections = COCO("draft/annotations.json"), taught_recognizer.find("tray.png").to_supervision(masks=True)
    names = [coco.cats[annotation["category_id"]]["name"] for annotation in coco.anns.values()]
    assert Counter(names) == TRAY_COUNTS
    assert detections["class_name"].tolist() == names
    for annotation, mask in zip(coco.anns.values(), detections.mask, strict=True):
        assert (coco.annToMask(annotation) & mask).sum() > 0.8 * mask.sum()


EXPORTS = SHARED_DIRECTORY / "data/formats/annotations"


@requires_shared_data
@pytest.mark.parametrize("export", ["roboflow-coco", "roboflow-yolov9", "roboflow-yolov9/data.yaml"])
def test_a_set_with_splits_teaches_from_one_and_is_scored_on_another(export):
    training, evaluation = (
        read_labeled_dataset(EXPORTS / export),
        read_labeled_dataset(EXPORTS / export, for_evaluation=True),
    )
    assert [Path(image.source).relative_to(EXPORTS).parts[1] for image in training + evaluation] == ["train"] * 7 + [
        "test"
    ]
    assert sum(len(image.load_image_and_labels()[1]) for image in training) >= 8


def read_export(directory, layout, image_directory):
    shutil.copytree(EXPORTS / layout, directory / layout, copy_function=shutil.copyfile)
    for path in (directory / layout, *(directory / layout).rglob("*")):
        path.chmod(0o755)
    (directory / layout / image_directory).mkdir(exist_ok=True)
    for image in (EXPORTS / "images").iterdir():
        shutil.copyfile(image, directory / layout / image_directory / image.name)
    return {
        Path(image.source).stem: image.load_image_and_labels()[1] for image in read_labeled_dataset(directory / layout)
    }


@requires_shared_data
@pytest.mark.parametrize(("layout", "image_directory"), [("voc", "JPEGImages"), ("yolo-darknet", "obj_train_data")])
def test_cvat_exports_in_different_formats_agree(tmp_path, layout, image_directory):
    coco, other = read_export(tmp_path, "coco", "images"), read_export(tmp_path, layout, image_directory)
    assert other.keys() == coco.keys()
    assert sum(map(len, other.values())) > 3
    for stem, labels in other.items():
        for label in labels:
            assert any(
                label.name == expected.name and np.allclose(label.box, expected.box, atol=1.5)
                for expected in coco[stem]
            )


@requires_shared_data
@pytest.mark.parametrize("layout", ["labelme", "labelimg"])
def test_label_files_beside_their_images_are_read(tmp_path, layout):
    labels_by_stem = read_export(tmp_path, layout, ".")
    assert sorted(labels_by_stem) == ["birds", "crack", "shapes", "strawberry"]
    assert all(labels_by_stem.values())

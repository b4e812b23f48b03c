"""Corrections of a photo. The segmenter's faults are injected, so that the tests do not depend on the weights."""

import io
import json
import random
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from PIL import Image

from partsight import Recognizer
from partsight.errors import CatalogError, ConflictError, NameConflictError
from partsight.geometry.shape import compute_box_iou, measure_mask
from partsight.inference.masks import compute_mask_iou, cut_shape, split_shape
from partsight.segmentation.instances import Instance, Residual, merge_instances
from partsight.segmentation.multiscale import MultiScaleSegmenter
from partsight.synthesis.studio import Design, Studio, capture_pixels

SCREW, NUT = Design("screw", 1, 80), Design("nut", 1, 40)
STUDIO = Studio(320, 240)
TRAY = STUDIO.render_image([SCREW, SCREW, NUT, NUT], 1)


def merge_two_longest(segmentation):
    *others, first, second = segmentation.instances
    segmentation.instances = [*others, merge_instances((first, second))]


def split_longest(segmentation):
    shape = segmentation.instances.pop().shape
    (x, y), angle = shape.center, shape.angle
    pieces = cut_shape(shape, (x, y, x - np.sin(angle), y + np.cos(angle)))
    segmentation.instances += [Instance(piece, occlusion_fraction=0.5) for piece in pieces]


def demote_longest(segmentation):
    shape = segmentation.instances.pop().shape
    segmentation.residuals.append(Residual(shape.box, shape.area, 0.9, 1, False))


@dataclass
class FaultySegmenter:
    segmenter: MultiScaleSegmenter
    inject_fault: object

    def __call__(self, image, hints):
        segmentation = self.segmenter(image, hints)
        segmentation.instances.sort(key=lambda instance: instance.shape.length)
        segmentation.hypotheses = []
        self.inject_fault(segmentation)
        return segmentation

    def get_required_diagonal(self, lengths):
        return self.segmenter.get_required_diagonal(lengths)


def open_faulty_photo(recognizer, inject_fault):
    recognizer._segmenter = FaultySegmenter(
        MultiScaleSegmenter(recognizer.feature_extractor.segmentation_network), inject_fault
    )
    recognizer._pipeline = None
    return recognizer.open_photo(TRAY)


def list_boxes(photo):
    """Sorted by the parts' length."""
    result = photo.process()
    pairs = zip(result.detections, result.scene.parts, strict=True)
    return [part.box for _, part in sorted(pairs, key=lambda pair: pair[0].instance.shape.length)]


def assert_same_boxes(actual, expected):
    assert len(actual) == len(expected)
    assert compute_box_iou(actual, expected).max(axis=0).min() > 0.7


@pytest.fixture(scope="module")
def true_boxes():
    """Two nuts, then two screws."""
    with Recognizer() as recognizer:
        boxes = list_boxes(recognizer.open_photo(TRAY))
    assert len(boxes) == 4
    return boxes


def test_boxing_each_of_two_merged_parts_gives_two(empty_recognizer, true_boxes):
    photo = open_faulty_photo(empty_recognizer, merge_two_longest)
    assert photo.process().scene.total == 3
    for box in true_boxes[2:]:
        photo.add_part(box)
        assert_same_boxes(list_boxes(photo), true_boxes)


def test_the_background_in_a_merged_mask_does_not_become_a_third_part(empty_recognizer, true_boxes):
    def merge_with_background(segmentation):
        merge_two_longest(segmentation)
        shape = segmentation.instances[-1].shape
        cv2.fillConvexPoly(shape.mask, cv2.convexHull(shape.contour), 255)
        segmentation.instances[-1].shape = measure_mask(shape.mask, shape.origin, shape.scale_factor)

    photo = open_faulty_photo(empty_recognizer, merge_with_background)
    for box in true_boxes[2:]:
        photo.add_part(box)
    assert_same_boxes(list_boxes(photo), true_boxes)


def test_splitting_two_merged_parts_gives_both(empty_recognizer, true_boxes):
    photo = open_faulty_photo(empty_recognizer, merge_two_longest)
    photo.split_part(list_boxes(photo)[-1])
    assert_same_boxes(list_boxes(photo), true_boxes)


def test_a_mixture_splits_bars_that_lie_side_by_side_and_across(empty_recognizer):
    bars = np.zeros((3, 60, 90), np.uint8)
    bars[0, 0:8, 0:70] = bars[1, 8:16, 20:90] = bars[2, 16:60, 50:58] = 255
    image = empty_recognizer.calibrate_image(np.zeros((60, 90, 3), np.uint8))
    network = empty_recognizer.feature_extractor.segmentation_network
    pieces = split_shape(network, image, measure_mask(bars.max(axis=0)), 3)
    assert min(max(compute_mask_iou(measure_mask(bar), piece) for piece in pieces) for bar in bars) > 0.75


@pytest.mark.parametrize("method", ["box", "join"])
def test_fragments_become_one_part_without_a_warning(empty_recognizer, true_boxes, method):
    photo = open_faulty_photo(empty_recognizer, split_longest)
    scene = photo.process().scene
    assert (scene.total, len(scene.warnings)) == (5, 1)
    if method == "box":
        photo.add_part(true_boxes[-1])
    else:
        photo.join_parts([box for box in list_boxes(photo) if box not in true_boxes])
    assert_same_boxes(list_boxes(photo), true_boxes)
    assert photo.process().scene.warnings == []


def test_an_added_part_can_be_removed_and_then_raises_no_warning(empty_recognizer, true_boxes):
    photo = open_faulty_photo(empty_recognizer, demote_longest)
    assert len(photo.process().scene.warnings) == 1
    photo.add_part(true_boxes[-1])
    assert_same_boxes(list_boxes(photo), true_boxes)
    photo.remove_parts([true_boxes[-1]])
    result = photo.process()
    assert (result.scene.total, result.scene.warnings, len(result.removed_boxes)) == (3, [], 1)
    assert empty_recognizer.catalog.list_negative_examples() == []


def test_a_negative_example_silences_its_region_in_other_photos(empty_recognizer, true_boxes):
    empty_recognizer.annotate_boxes(empty_recognizer.calibrate_image(TRAY // 2 + 100), true_boxes[-1:], None)
    assert open_faulty_photo(empty_recognizer, demote_longest).process().scene.warnings == []


def test_removing_one_of_several_alike_keeps_the_others(empty_recognizer, true_boxes):
    empty_recognizer.open_photo(TRAY).remove_parts(true_boxes[:1])
    assert_same_boxes(list_boxes(empty_recognizer.open_photo(TRAY)), true_boxes[1:])


def test_an_accepted_count_holds_without_warnings_until_it_is_cleared(empty_recognizer):
    photo = open_faulty_photo(empty_recognizer, split_longest)
    photo.accept_count()
    empty_recognizer._segmenter.inject_fault = merge_two_longest
    result = photo.process()
    assert (result.scene.total, result.scene.warnings, result.is_accepted) == (5, [], True)
    photo.clear_corrections()
    assert (photo.process().scene.total, photo.process().has_corrections) == (3, False)


def test_corrections_follow_renames_and_hold_on_the_command_line(run_cli, true_boxes):
    Image.fromarray(TRAY).save("small.png")
    with Recognizer("new.catalog") as recognizer:
        photo, catalog = recognizer.open_photo("small.png"), recognizer.catalog
        photo.name_parts(true_boxes[:1], "nut")
        photo.name_parts(true_boxes[1:3], "wrong")
        photo.remove_parts(true_boxes[3:])
        assert len(catalog.list_edits()) == 3
        with pytest.raises(NameConflictError):
            photo.name_parts(true_boxes[:1], "N ut")
        catalog.rename("nut", "M4 nut")
        assert recognizer.find(TRAY).counts() == {"M4 nut": 1, "wrong": 2}
        output = json.loads(run_cli("find", "small.png", "--catalog", "new.catalog", "--format", "json").stdout)
        assert output == photo.process().scene.to_dict()
        catalog.rename("wrong", "M4 nut", merge=True)
        assert photo.process().scene.counts() == {"M4 nut": 3}
        catalog.forget("M4 nut")
        assert (photo.process().scene.counts(), photo.process().scene.unknown) == ({}, 3)
        catalog.undo()
        assert photo.process().scene.counts() == {"M4 nut": 3}


def test_corrections_apply_to_a_jpeg_that_is_decoded_at_reduced_size(empty_recognizer):
    Image.fromarray(TRAY).resize((4000, 3000)).save(content := io.BytesIO(), "JPEG")
    photo = empty_recognizer.open_photo(content.getvalue())
    assert photo._load_image(empty_recognizer.get_pipeline().get_required_diagonal()).pixels.shape[1] == 2000
    boxes = list_boxes(photo)
    photo.remove_parts(boxes[:1])
    assert_same_boxes(list_boxes(empty_recognizer.open_photo(content)), boxes[1:])


def test_corrections_do_not_apply_to_a_similar_photo(empty_recognizer, true_boxes):
    empty_recognizer.open_photo(TRAY).remove_parts(true_boxes[:1])
    assert empty_recognizer.find(TRAY ^ 1).total == 4


@pytest.mark.parametrize(
    ("correct_photo", "error_type", "message"),
    [
        (lambda photo, boxes: photo.remove_parts([(0, 0, 3, 3)]), ConflictError, "has no part at"),
        (lambda photo, boxes: photo.remove_parts([]), CatalogError, "1 to 2000 parts"),
        (lambda photo, boxes: photo.add_part((900, 0, 30, 30)), CatalogError, "at least 2 pixels"),
        (lambda photo, boxes: photo.add_part((0, 0, float("nan"), 30)), CatalogError, "at least 2 pixels"),
        (lambda photo, boxes: photo.split_part(boxes[0], count=21), CatalogError, "2 to 20"),
        (lambda photo, boxes: photo.split_part(boxes[0], line=(0, 0, 9, 0)), CatalogError, "must cross"),
        (lambda photo, boxes: photo.join_parts([boxes[0]] * 2), CatalogError, "2 different parts"),
        (lambda photo, boxes: photo.clear_corrections(), CatalogError, "has no corrections"),
    ],
)
def test_an_invalid_correction_changes_nothing(empty_recognizer, true_boxes, correct_photo, error_type, message):
    with pytest.raises(error_type, match=message):
        correct_photo(empty_recognizer.open_photo(TRAY), true_boxes)
    assert empty_recognizer.catalog.list_edits() == []


@pytest.mark.parametrize("seed", range(3))
def test_each_random_correction_changes_the_total_as_stated_and_is_one_undo(empty_recognizer, seed):
    rng, photo, history = random.Random(seed), empty_recognizer.open_photo(TRAY), []
    for _ in range(6):
        scene = photo.process().scene
        box, *others = rng.sample(list_boxes(photo), scene.total)
        actions = [(photo.split_part, [box], 1), (photo.accept_count, [], 0)]
        if others:
            actions += [(photo.remove_parts, [[box]], -1), (photo.join_parts, [[box, others[0]]], -1)]
        method, arguments, difference = rng.choice(actions)
        history.append((method(*arguments), scene))
        assert empty_recognizer.find(TRAY).total == scene.total + difference
    for edit, scene in reversed(history):
        empty_recognizer.catalog.undo(edit.id, token=edit.token)
        assert photo.process().scene == scene


def test_assume_taught_names_every_part(taught_catalog_path):
    image = STUDIO.render_image([Design("screwdriver", 2, 130)], 0)
    with Recognizer(taught_catalog_path, assume_taught=True) as recognizer:
        scene = recognizer.find(image)
        assert (scene.total, scene.unknown) == (1, 0)
        assert recognizer.open_photo(image, assume_taught=False).process().scene.unknown == 1


def render_faint_gears(seed, count):
    """Returns an image with a screw and `count` gears of little contrast, and the gears' boxes."""
    compositor = STUDIO.scatter_parts([SCREW, *[Design("gear", 0, 50)] * count], seed)
    background, is_gear = STUDIO.create_compositor().pixels, (compositor.labels > 1).view(np.uint8)
    is_faded = (cv2.dilate(is_gear, np.ones((15, 15), np.uint8)) > 0) & (compositor.labels != 1)
    compositor.pixels[is_faded] = (0.92 * background + 0.08 * compositor.pixels)[is_faded]
    boxes = [cv2.boundingRect((compositor.labels == label).view(np.uint8)) for label in range(2, count + 2)]
    return capture_pixels(compositor), boxes


def test_a_faint_part_that_was_boxed_is_found_in_the_next_photo(empty_recognizer):
    image, ((x, y, width, height),) = render_faint_gears(0, 1)
    empty_recognizer.open_photo(image).add_part((x - 4, y - 4, width + 8, height + 8), "gear")
    for count in (2, 0):
        image, boxes = render_faint_gears(3, count)
        scene = empty_recognizer.find(image)
        assert (scene.total, scene.counts().get("gear", 0)) == (count + 1, count)
        centers = [(*part.center, 1, 1) for part in scene.parts]
        assert (compute_box_iou(boxes, centers) > 0).sum(axis=1).tolist() == [1] * count


def test_a_boxed_part_that_the_segmenter_drops_is_recovered_by_the_classifier(empty_recognizer, true_boxes):
    open_faulty_photo(empty_recognizer, demote_longest).add_part(true_boxes[-1], "screw")
    scene = empty_recognizer.find(STUDIO.render_image([SCREW, NUT], 2))
    assert (scene.counts(), scene.total, scene.warnings) == ({"screw": 1}, 2, [])

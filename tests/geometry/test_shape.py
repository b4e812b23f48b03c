import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partsight.embedding.crops import extract_aligned_crops
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou, measure_mask, merge_shapes


def draw_bar(degrees):
    corners = cv2.boxPoints(((60, 60), (90, 16), degrees))
    return cv2.fillPoly(np.zeros((120, 120), np.uint8), [corners.round().astype(np.int32)], 255)


def test_mask_is_measured_in_image_pixels():
    shape = measure_mask(np.full((2, 6), 255, np.uint8), origin=(10, 20), scale_factor=3)
    assert (shape.box, shape.center, shape.area, shape.angle) == ((10, 20, 18, 6), (19, 23), 108, 0)
    assert shape.length == pytest.approx(18)


def test_components_are_connected_and_small_ones_erased():
    mask = np.zeros((40, 60), np.uint8)
    mask[:10, :20] = mask[:10, 30:50] = mask[39, 59] = 255
    assert measure_mask(mask).box == (0, 0, 50, 10)


def test_merged_shapes_keep_their_positions():
    fragments = [measure_mask(np.full((4, 4), 255, np.uint8), origin, 2) for origin in ((8, 8), (16, 12))]
    assert merge_shapes(fragments).box == (8, 8, 16, 12)


@given(st.floats(0, 360))
def test_rotated_bar_is_measured_and_cropped_horizontally(degrees):
    mask = draw_bar(degrees)
    shape = measure_mask(mask.copy())
    assert abs((math.degrees(shape.angle) - degrees + 90) % 180 - 90) < 1.5
    (crop,) = extract_aligned_crops(ImagePyramid(np.dstack([mask] * 3)), [shape])
    assert crop[26:38, 10:86].min() == 255
    assert crop[:8].max() == crop[-8:].max() == 0


def test_box_iou():
    assert compute_box_iou([(0, 0, 2, 2)], [(0, 0, 2, 2), (1, 0, 2, 2), (5, 5, 1, 1)]).tolist() == [
        [1, pytest.approx(1 / 3), 0]
    ]

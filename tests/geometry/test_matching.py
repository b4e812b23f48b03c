import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partsight.geometry import match_boxes
from partsight.geometry.shape import compute_box_iou

BOX_LISTS = st.lists(st.tuples(*[st.integers(0, 6)] * 2, *[st.integers(1, 6)] * 2), max_size=6)


def test_highest_iou_is_matched_first():
    assert match_boxes(np.array([[0.6, 0.5], [0.9, 0.4]]), 0.5) == [(1, 0), (0, 1)]


def test_preferred_pairs_are_matched_before_higher_iou():
    is_preferred = np.array([[True, False], [False, True]])
    assert match_boxes(np.array([[0.6, 0.5], [0.9, 0.4]]), 0.5, is_preferred=is_preferred) == [(0, 0)]


@given(BOX_LISTS, BOX_LISTS, st.floats(0.05, 1))
def test_matching_is_one_to_one_and_maximal(first, second, min_iou):
    iou = compute_box_iou(first, second)
    matches = match_boxes(iou, min_iou)
    rows, columns = {row for row, _ in matches}, {column for _, column in matches}
    assert len(rows) == len(columns) == len(matches)
    assert all(iou[match] >= min_iou for match in matches)
    assert all(row in rows or column in columns for row, column in np.argwhere(iou >= min_iou))

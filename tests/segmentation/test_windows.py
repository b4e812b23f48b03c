import numpy as np
import pytest

from partsight.segmentation.packing import select_cover
from partsight.segmentation.windows import clear_truncated_regions, select_windows


@pytest.mark.parametrize("seed", range(1, 21))
def test_windows_are_disjoint_and_hold_every_box(seed):
    rng = np.random.default_rng(seed)
    boxes = np.column_stack([rng.uniform(0, 1800, (seed, 2)), rng.uniform(2, 100, (seed, 2))])
    coverage = np.zeros((960, 960), int)
    for left, top, right, bottom in select_windows(boxes.tolist(), 2, 960, 960) or [(0, 0, 960, 960)]:
        coverage[top:bottom, left:right] += 1
    assert coverage.max() == 1
    for x, y, width, height in (boxes / 2).astype(int):
        assert coverage[y : y + height + 1, x : x + width + 1].all()


def test_only_regions_at_an_inner_edge_of_a_window_are_cleared():
    mask = np.zeros((64, 64), np.uint8)
    mask[0:5, 0:5] = mask[10:15, 10:15] = mask[20:25, 28:32] = 255
    clear_truncated_regions(mask[:32, :32], (0, 0, 32, 32), *mask.shape)
    assert (mask[2, 2], mask[12, 12], mask[22, 30]) == (255, 255, 0)


def test_a_cover_is_preferred_to_the_best_single_candidate():
    masks = [np.arange(0, 10), np.arange(5, 15), np.arange(10, 20)]
    assert sorted(select_cover(masks, np.array([0.9, 1.0, 0.9]), np.ones(20), 0.6)) == [0, 2]

"""What keeps or drops an uncertain instance, on drawn masks."""

import numpy as np
import pytest

from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.segmentation.config import SegmentationConfig
from partsight.segmentation.copies import _compute_shared_fractions
from partsight.segmentation.instances import Instance, Residual, SegmentationResult
from partsight.segmentation.scale_merging import merge_scale_results
from partsight.segmentation.sheet_print import remove_sheet_print

PIXELS = np.random.default_rng(0).integers(256, size=(400, 400, 3), dtype=np.uint8)


def create_instance(mask_quality):
    """It covers 100 to 200 pixels on both axes."""
    return Instance(measure_mask(np.full((20, 20), 255, np.uint8), (100, 100), 5), mask_quality)


@pytest.mark.parametrize(("residual_box", "expected_count"), [((110, 110, 70, 70), 1), ((300, 300, 70, 70), 0)])
def test_an_uncertain_coarse_instance_stays_where_a_finer_pass_saw_foreground(residual_box, expected_count):
    fine = SegmentationResult([], 2, [Residual(residual_box, 3000, 0.66, 2, cut_off=False)])
    passes = [fine, SegmentationResult([create_instance(0.5)], 5)]
    assert len(merge_scale_results(ImagePyramid(PIXELS), passes, SegmentationConfig()).instances) == expected_count


def test_a_residual_beside_an_instance_confirms_nothing():
    neighbor = Instance(measure_mask(np.full((50, 50), 255, np.uint8), (190, 100), 2))
    fine = SegmentationResult([neighbor], 2, [Residual((110, 110, 70, 70), 3000, 0.66, 2, cut_off=False)])
    passes = [fine, SegmentationResult([create_instance(0.5)], 5)]
    assert merge_scale_results(ImagePyramid(PIXELS), passes, SegmentationConfig()).instances == [neighbor]


@pytest.mark.parametrize(("mask_quality", "expected_count"), [(0.25, 0), (0.8, 1)])
def test_only_a_poor_mask_that_is_partly_on_a_caption_is_print(mask_quality, expected_count):
    plane = Plane(((1, 0, 0), (0, 1, 0), (0, 0, 1)), captions=(((0, 100), (400, 100), (400, 135), (0, 135)),))
    result = SegmentationResult([create_instance(mask_quality)], 5)
    remove_sheet_print(ImagePyramid(PIXELS, plane), result)
    assert len(result.instances) == expected_count


def test_the_fraction_that_other_templates_cover():
    shapes = [measure_mask(np.full((4, 20), 255, np.uint8), (10, top), 0.5) for top in (10, 10.5, 30)]
    assert _compute_shared_fractions(shapes) == [0.75, 0.75, 0]

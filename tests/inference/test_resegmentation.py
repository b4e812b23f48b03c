from dataclasses import replace

import pytest
from rig import PART_DESIGNS, STUDIO

from partsight.gallery.features import FeatureExtractor
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.inference.config import PostprocessingConfig
from partsight.inference.resegmentation import propose_resegmentations
from partsight.segmentation.instances import Instance, merge_instances
from partsight.synthesis.studio import capture_pixels


@pytest.fixture(params=range(3))
def scene(request):
    """An image of two chips, and their true instances."""
    compositor = STUDIO.scatter_parts([PART_DESIGNS["chip"]] * 2, request.param)
    masks = ((compositor.labels == label).astype("uint8") * 255 for label in (1, 2))
    return ImagePyramid(capture_pixels(compositor)), [Instance(measure_mask(mask)) for mask in masks]


def list_hypotheses(image, instances, doubtful_rows):
    network = FeatureExtractor.from_pretrained().segmentation_network
    return list(propose_resegmentations(network, image, instances, doubtful_rows, PostprocessingConfig()))


def test_a_right_mask_gets_no_alternative(scene):
    assert list_hypotheses(*scene, [0, 1]) == []


def test_half_of_a_part_is_offered_whole(scene):
    image, (first, second) = scene
    mask = first.shape.mask.copy()
    mask[:, round(first.shape.center[0]) :] = 0
    half = replace(first, shape=measure_mask(mask))
    current, (alternative,) = list_hypotheses(image, [half, second], [0])[0]
    assert current == (half,)
    assert alternative.shape.center == pytest.approx(first.shape.center, abs=2)


def test_two_parts_under_one_mask_are_offered_apart(scene):
    image, instances = scene
    merged = merge_instances(tuple(instances))
    _, alternative = list_hypotheses(image, [merged], [0])[-1]
    centers, expected = (sorted(one.shape.center for one in some) for some in (alternative, instances))
    assert centers == [pytest.approx(center, abs=8) for center in expected]

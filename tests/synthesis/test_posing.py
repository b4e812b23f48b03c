import numpy as np
import pytest

from partsight.synthesis.canvas import Canvas, create_cutout_sprite, fill_polygon, make_circle
from partsight.synthesis.materials import TIN
from partsight.synthesis.posing import tilt_sprite


def measure_area(sprite):
    return np.count_nonzero(sprite.color[..., 3])


@pytest.mark.parametrize("axis_angle", [0, 0.7, np.pi / 2])
@pytest.mark.parametrize("tilt", [0.3, 0.8, 1.3])
def test_a_tilted_cylinder_has_the_analytic_silhouette_area(tilt, axis_angle):
    radius, height, canvas = 80, 100, Canvas()
    canvas.add_plate(fill_polygon(make_circle(0, 0, radius)), TIN, bevel=1, base=height / 2 - 1)
    sprite = canvas.to_sprite()
    expected_ratio = np.cos(tilt) + 2 * height * np.sin(tilt) / (np.pi * radius)
    ratio = measure_area(tilt_sprite(sprite, tilt, axis_angle)) / measure_area(tilt_sprite(sprite, 0, 0))
    assert ratio == pytest.approx(expected_ratio, rel=0.05)


def test_a_cutout_is_not_tilted():
    sprite = create_cutout_sprite(np.zeros((8, 8, 3), np.uint8), np.ones((8, 8), bool))
    assert tilt_sprite(sprite, 1, 0) is sprite

"""Objects that reach into the image and are not parts."""

import numpy as np

from partsight.synthesis.canvas import (
    CANVAS_SIDE,
    Canvas,
    Sprite,
    fill_polygon,
    make_circle,
    smooth_polyline,
    stroke_polyline,
)
from partsight.synthesis.materials import BLACK, WHITE, make_hsv_material, sample_plastic
from partsight.synthesis.parameters import ParameterSampler


def build_cable(seed: int) -> Sprite:
    """Runs from one end of the sprite to the other, so that both ends can lie outside the image."""
    canvas, sampler = Canvas(), ParameterSampler(seed)
    path = [
        [x, sampler.uniform(-45, 45)] for x in np.linspace(-CANVAS_SIDE / 2, CANVAS_SIDE / 2, sampler.randint(3, 6))
    ]
    canvas.add_tube(
        smooth_polyline(path), sampler.uniform(1, 3.5), sampler.choice([BLACK, BLACK, WHITE, sample_plastic(sampler)])
    )
    sprite = canvas.to_sprite()
    sprite.thickness = 0.01
    return sprite


def build_hand(seed: int) -> Sprite:
    """The forearm leaves the sprite on the left."""
    canvas, sampler = Canvas(), ParameterSampler(seed)
    skin = make_hsv_material(sampler.uniform(0.02, 0.08), sampler.uniform(0.25, 0.55), sampler.uniform(0.35, 0.95), 0.1)
    shape = stroke_polyline([[-CANVAS_SIDE / 2, 0], [0, 0]], 27) | fill_polygon(make_circle(20, 0, 41))
    spread = sampler.uniform(1, 2.2)
    for y, reach in ((-29, 118), (-10, 135), (10, 130), (28, 108)):
        curled = reach * sampler.choice([1, 1, 1, 0.65])
        shape |= stroke_polyline([[40, y], [curled, y * spread]], 8.5)
    shape |= stroke_polyline(smooth_polyline([[-5, -20], [25, -55], [65, -45 - 15 * spread]]), 10)
    canvas.add_plate(shape, skin, bevel=14)
    canvas.add_wear(sampler.spawn_rng(), size=9, dents=0.06, stains=0.04)
    return canvas.to_sprite()


def build_tape(seed: int) -> Sprite:
    """A strip of paper tape."""
    canvas, sampler = Canvas(), ParameterSampler(seed)
    paper = sampler.choice(
        [WHITE, make_hsv_material(0.12, 0.3, 0.85), make_hsv_material(0.1, 0.5, 0.7), sample_plastic(sampler)]
    )
    canvas.add_plate(
        stroke_polyline(smooth_polyline([[x, sampler.uniform(-5, 5)] for x in (-100, -30, 30, 100)]), 12),
        paper,
        bevel=1,
    )
    canvas.add_wear(sampler.spawn_rng(), size=9, dents=0.1, stains=0.05)
    sprite = canvas.to_sprite()
    sprite.thickness = 0.01
    return sprite

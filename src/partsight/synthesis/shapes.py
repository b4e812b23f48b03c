"""Parts of no particular kind, so that the networks learn what a part is and not a list of parts."""

import numpy as np

from partsight.synthesis.canvas import (
    Canvas,
    fill_polygon,
    make_circle,
    make_rectangle,
    render_text,
    smooth_polyline,
    stroke_polyline,
)
from partsight.synthesis.electronics import sample_marking
from partsight.synthesis.materials import sample_material, sample_plastic
from partsight.synthesis.parameters import ParameterSampler


def draw_decoration(canvas: Canvas, sampler: ParameterSampler, spread: float) -> None:
    inks = [sample_material(sampler) for _ in range(3)]
    for ink in inks[: sampler.randint(0, 3)]:
        rng = sampler.spawn_rng()
        style = rng.integers(4)
        for x, y in rng.uniform(-1, 1, (rng.integers(1, 7), 2)) * [80, spread]:
            size = rng.uniform(6, 30)
            if style == 0:
                canvas.paint_region(render_text(sample_marking(rng), x - 40, y, size), ink)
            elif style == 1:
                canvas.paint_region(
                    stroke_polyline(smooth_polyline(rng.normal((x, y), (45, 10), (3, 2))), size / 4), ink
                )
            elif style == 2:
                canvas.paint_region(fill_polygon(make_rectangle(x, y, *rng.uniform(4, 70, 2))), ink)
            else:
                canvas.add_plate(fill_polygon(make_circle(x, y, size / 2)) & canvas.mask, ink, bevel=5, base=3)


def draw_blob(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Pills, pebbles, caps, tiles and boxes."""
    aspect_ratio, corners = sampler.uniform(0.25, 1), sampler.randint(3, 12)
    ragged = make_circle(0, 0, sampler.spawn_rng().uniform(sampler.uniform(35, 95), 100, corners), corners)
    rounded = smooth_polyline(np.vstack([ragged, ragged[:1]]))
    outline = sampler.choice([ragged, rounded, rounded, make_circle(0, 0, 90), make_rectangle(0, 0, 170, 170)]) * [
        1,
        aspect_ratio,
    ]
    canvas.add_plate(
        fill_polygon(outline), sample_material(sampler), bevel=sampler.choice([2, 5, 15, 80 * aspect_ratio])
    )
    draw_decoration(canvas, sampler, 70 * aspect_ratio)


def draw_assembly(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Limbs that branch off a body, like a drill, a clip or a fitting."""
    material, radius = sample_material(sampler), sampler.uniform(8, 30)
    canvas.add_plate(
        stroke_polyline([[-80, 0], [sampler.uniform(20, 90), 0]], radius), material, bevel=sampler.uniform(3, radius)
    )
    for _ in range(sampler.randint(1, 4)):
        material = sample_material(sampler) if sampler.bernoulli(0.5) else material
        root, (dx, dy), width = sampler.uniform(-80, 20), sampler.spawn_rng().uniform(-1, 1, 2), sampler.uniform(3, 24)
        tip = root + 60 * dx, 90 * dy
        limb = sampler.choice(
            [
                stroke_polyline([[root, 0], tip], width),
                fill_polygon(make_rectangle(root, 30 * dy, 3 * width, 80 * abs(dy))),
            ]
        )
        canvas.add_plate(limb, material, bevel=sampler.uniform(2, 10), base=sampler.uniform(0, 8))
    draw_decoration(canvas, sampler, 30)


def draw_wrapped(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Sachets and things in crumpled, printed foil."""
    foil = sample_plastic(sampler)._replace(gloss=1, metalness=0.3)
    radius = sampler.uniform(20, 45)
    end = sampler.uniform(45, 80)
    flaps, waist = sampler.choice([foil, sample_plastic(sampler)]), sampler.choice([0.3, 0.4, 0.9])
    for side in (-1, 1):
        spread = [radius * sampler.pose_rng.uniform(0.5, 1.15) for _ in range(2)]
        reach = [side * sampler.pose_rng.uniform(92, 115) for _ in range(2)]
        root = [[side * (end - 9), radius * waist], [side * (end - 9), -radius * waist]]
        canvas.add_plate(fill_polygon([*root, [reach[0], -spread[0]], [reach[1], spread[1]]]), flaps, bevel=4)
    canvas.add_revolution(-end, end, np.array([waist, 0.9, 1, 1, 1, 1, 0.9, waist]) * radius, foil)
    draw_decoration(canvas, sampler, radius)
    canvas.paint_region(
        render_text(sample_marking(sampler.spawn_rng()), -end + 8, 8, radius * 0.6), sample_plastic(sampler)
    )
    canvas.add_wear(np.random.default_rng(sampler.pose_rng.getrandbits(32)), size=7, dents=0.35, stains=0.15)

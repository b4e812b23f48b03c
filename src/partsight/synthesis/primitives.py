"""Plain solids, whose faces show once they are tilted. See `kinds`."""

import numpy as np

from partsight.synthesis.canvas import (
    Canvas,
    fill_polygon,
    make_circle,
    make_rectangle,
    smooth_polyline,
    stroke_polyline,
)
from partsight.synthesis.materials import sample_material, sample_plastic
from partsight.synthesis.parameters import ParameterSampler
from partsight.synthesis.shapes import draw_decoration


def draw_box(canvas: Canvas, sampler: ParameterSampler) -> None:
    width, height = (sampler.choice([150, 150, sampler.uniform(50, 150)]) for _ in range(2))
    bevel = sampler.choice([1.5, 1.5, 4, 12])
    canvas.add_plate(
        fill_polygon(make_rectangle(0, 0, 150, width)), sample_material(sampler), bevel=bevel, base=height / 2 - bevel
    )
    if sampler.bernoulli(0.3):
        draw_decoration(canvas, sampler, width / 3)


def draw_cylinder(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A standing cylinder, prism, cap or tube."""
    outline, material = make_circle(0, 0, 75, sampler.choice([48, 48, 48, 48, 6, 3])), sample_material(sampler)
    canvas.add_plate(fill_polygon(outline), material, bevel=sampler.choice([1.5, 4]), base=sampler.uniform(20, 95))
    if sampler.bernoulli(0.2):
        canvas.cut_region(fill_polygon(outline * sampler.uniform(0.3, 0.85)))


def draw_ball(canvas: Canvas, sampler: ParameterSampler) -> None:
    canvas.add_plate(fill_polygon(make_circle(0, 0, 90)), sample_material(sampler), bevel=90)
    seam, rng = sample_plastic(sampler), sampler.spawn_rng()
    for _ in range(sampler.choice([0, 0, 1, 2])):
        canvas.paint_region(
            stroke_polyline(smooth_polyline([[-95, 0], rng.normal(0, 50, 2), [95, 0]]), rng.uniform(1, 7)), seam
        )
    canvas.add_wear(
        rng, size=sampler.uniform(2, 9), dents=sampler.choice([0, 0.1, 0.3]), stains=sampler.choice([0, 0.05, 0.2])
    )


def draw_brick(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A toy brick with studs."""
    columns, rows, material = sampler.randint(2, 8), sampler.randint(1, 2), sample_plastic(sampler)
    pitch = min(220 / columns, 70)
    half_height = pitch * sampler.choice([0.2, 0.6])
    canvas.add_block(0, 0, columns * pitch, rows * pitch, material, half_height)
    for row, column in np.ndindex(rows, columns):
        x, y = (column - (columns - 1) / 2) * pitch, (row - (rows - 1) / 2) * pitch
        canvas.add_plate(fill_polygon(make_circle(x, y, pitch * 0.3)), material, base=half_height + pitch * 0.15)


def draw_capsule(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius = sampler.uniform(28, 55)
    canvas.add_tube([[radius - 100, 0], [100 - radius, 0]], radius, sample_plastic(sampler))
    if sampler.bernoulli(0.5):
        canvas.paint_region(fill_polygon(make_rectangle(-55, 0, 110, 120)), sample_plastic(sampler))


def draw_disk(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A coin, a token or a sewing button."""
    material = sample_material(sampler)
    canvas.add_plate(fill_polygon(make_circle(0, 0, 90)), material, bevel=4, base=5)
    canvas.add_plate(
        fill_polygon(make_circle(0, 0, sampler.uniform(55, 84))),
        sampler.choice([material, sample_material(sampler)]),
        base=3,
    )
    draw_decoration(canvas, sampler, 50)
    for x, y in make_circle(0, 0, 24, 4)[: sampler.choice([0, 0, 4])]:
        canvas.cut_region(fill_polygon(make_circle(x, y, 8)))

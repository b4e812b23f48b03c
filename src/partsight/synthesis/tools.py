"""Hand tools."""

import numpy as np

from partsight.synthesis.canvas import (
    Canvas,
    fill_polygon,
    make_circle,
    make_rectangle,
    smooth_polyline,
    stroke_polyline,
)
from partsight.synthesis.materials import BLACK, sample_material, sample_metal, sample_plastic
from partsight.synthesis.parameters import ParameterSampler


def draw_grip(canvas: Canvas, sampler: ParameterSampler, end: float, radius: float) -> None:
    profile = [0.5, *(sampler.uniform(0.75, 1) for _ in range(5)), sampler.uniform(0.55, 0.9), 0.8]
    canvas.add_revolution(
        -120,
        end,
        np.multiply(profile, radius),
        sampler.choice([BLACK, sample_plastic(sampler), sample_plastic(sampler)]),
    )
    inlay, shift = sample_plastic(sampler), sampler.pose_rng.uniform(-0.4, 0.4) * radius
    if sampler.bernoulli(0.6):
        canvas.paint_region(
            stroke_polyline([[sampler.uniform(-112, -85), shift], [end - 18, shift]], radius * 0.35), inlay
        )
    if sampler.bernoulli(0.4):
        canvas.paint_region(
            fill_polygon(make_rectangle(sampler.choice([-120, end]), 0, sampler.uniform(15, 50), 3 * radius)), inlay
        )


def draw_screwdriver(canvas: Canvas, sampler: ParameterSampler) -> None:
    shaft, end = sampler.uniform(1.7, 4.2), sampler.uniform(-40, 40)
    canvas.add_revolution(
        end,
        120,
        np.array([*[1] * 10, 1.3, 0.6]) * shaft,
        sampler.choice([sample_metal, sample_metal, sample_plastic])(sampler),
    )
    draw_grip(canvas, sampler, end, sampler.uniform(9, 19))


def draw_wrench(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, width = sample_metal(sampler), sampler.uniform(5, 10)
    canvas.add_plate(stroke_polyline([[-100, 0], [100, 0]], width), steel, bevel=sampler.uniform(2, width))
    for side in (-1, 1):
        radius, offset = width * sampler.uniform(1.6, 2.6), sampler.uniform(-5, 5)
        canvas.add_plate(fill_polygon(make_circle(100 * side, offset, radius)), steel, bevel=4)
        canvas.cut_region(fill_polygon(make_circle(102 * side, offset, radius * 0.52)))
        if sampler.bernoulli(0.6):
            canvas.cut_region(stroke_polyline([[102 * side, offset], [135 * side, offset + 10 * side]], radius * 0.5))


def draw_spanner(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Adjustable spanners and ratchets: a grip and a heavy head."""
    steel, width, head = sample_metal(sampler), sampler.uniform(6, 11), sampler.uniform(14, 31)
    canvas.add_plate(
        fill_polygon([[-118, -width], [95, -width * 0.8], [95, width * 1.4], [-118, width]]), steel, bevel=4
    )
    canvas.add_plate(fill_polygon(make_circle(95, head * 0.2, head)), steel, bevel=5)
    canvas.add_plate(
        fill_polygon(make_rectangle(95 - head * 0.4, head * 0.2, head * 0.4, head * 0.7)),
        sample_metal(sampler),
        bevel=4,
        base=3,
    )
    if head > 19:
        canvas.cut_region(stroke_polyline([[105, head * 0.3], [140, head]], sampler.pose_rng.uniform(1, head * 0.3)))
    if sampler.bernoulli(0.7):
        draw_grip(canvas, sampler, sampler.uniform(-30, 35), width * 1.5)
    if sampler.bernoulli(0.5):
        canvas.cut_region(fill_polygon(make_circle(-108, 0, width * 0.45)))


def draw_pliers(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, sleeve, trim = sample_metal(sampler), sample_plastic(sampler), sample_plastic(sampler)
    pivot, jaw, radius = sampler.uniform(30, 80), sampler.uniform(9, 19), sampler.uniform(5, 9)
    spread = sampler.uniform(20, 38) * sampler.pose_rng.uniform(0.8, 1.5)
    bow = sampler.uniform(0.7, 1.3)
    nose = sampler.uniform(1, 9)
    for side in (-1, 1):
        arm = smooth_polyline(
            [[pivot, 0], [pivot - 40, side * spread * 0.6], [-50, side * spread * bow], [-115, side * spread]]
        )
        canvas.add_tube(arm, radius * 0.7, steel)
        canvas.add_tube(arm[8:], radius, sleeve)
        trim_offset = np.array([0, side * radius * 0.5])
        canvas.paint_region(stroke_polyline(arm[14:-5] + trim_offset, radius * 0.4), trim)
    outline = [[pivot - 18, -8], [pivot + 5, -jaw], [120, -nose], [120, nose], [pivot + 5, jaw], [pivot - 18, 8]]
    canvas.add_plate(fill_polygon(outline), steel, bevel=4)
    canvas.paint_region(stroke_polyline([[pivot + 10, 0], [120, 0]], 1), BLACK)
    canvas.add_plate(fill_polygon(make_circle(pivot, 0, 5)), steel, bevel=3, base=4)


def draw_hammer(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius, reach, width = sampler.uniform(6, 11), sampler.uniform(28, 48), sampler.uniform(9, 17)
    canvas.add_revolution(-118, 100, [radius * 1.2, radius, radius * 0.85], sample_material(sampler))
    if sampler.bernoulli(0.6):
        draw_grip(canvas, sampler, sampler.uniform(-50, 20), radius * 1.4)
    peen, hook = sampler.uniform(0.1, 1) * width, sampler.choice([0, 0, 14])
    head = [[-width, -reach], [width, -reach], [width, 10], [peen - hook, reach], [-peen - hook, reach], [-width, 10]]
    canvas.add_plate(fill_polygon(np.add(head, [102, 0])), sampler.choice([sample_metal(sampler), BLACK]), bevel=4)


def draw_saw(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Hacksaws and clamps: an open frame."""
    depth, frame, handle = sampler.uniform(22, 50), sample_material(sampler), sample_plastic(sampler)
    canvas.add_plate(
        stroke_polyline([[-70, depth], [115, depth]], sampler.uniform(2, 5)), sample_metal(sampler), bevel=1
    )
    canvas.add_plate(
        stroke_polyline([[-70, -depth], [105, -depth], [115, depth]], sampler.uniform(4, 10)), frame, bevel=4
    )
    loop = [[-65, -depth], [-70, depth], [-118, depth], [-100, -depth], [-65, -depth]]
    canvas.add_plate(stroke_polyline(loop[: sampler.choice([3, 5])], sampler.uniform(7, 12)), handle, bevel=7)

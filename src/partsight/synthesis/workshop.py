"""More hand tools and power tools, in kinds that differ by their heads. See `kinds`."""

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
from partsight.synthesis.materials import BLACK, WHITE, Material, sample_material, sample_metal, sample_plastic
from partsight.synthesis.parameters import ParameterSampler
from partsight.synthesis.tools import draw_grip


def _draw_handles(canvas: Canvas, sampler: ParameterSampler, pivot: float, steel: Material, spread: float) -> None:
    sleeve, trim, radius = sample_plastic(sampler), sample_plastic(sampler), sampler.uniform(5, 10)
    spread *= sampler.pose_rng.uniform(0.8, 1.6)
    bow, trim_start = sampler.uniform(0.8, 1.3), sampler.choice([12, 18, 26])
    for side in (-1, 1):
        arm = smooth_polyline(
            [[pivot, 0], [pivot - 40, side * spread * 0.65], [-55, side * spread * bow], [-118, side * spread]]
        )
        canvas.add_tube(arm, radius * 0.65, steel)
        canvas.add_tube(arm[7:], radius, sleeve)
        trim_offset = np.array([0, side * radius * 0.5])
        canvas.paint_region(stroke_polyline(arm[trim_start:] + trim_offset, radius * 0.5), trim)


def _draw_jaws(canvas: Canvas, sampler: ParameterSampler, pivot: float, steel: Material, profile: list[float]) -> None:
    """`profile` is the width of one jaw at even steps from the pivot to the tip."""
    x, opening = np.linspace(pivot - 15, 120, len(profile)), sampler.pose_rng.choice([0, 0, 0.05, 0.14])
    inner = np.maximum(x - pivot, 0) * opening
    for side in (-1, 1):
        outline = np.column_stack([[*x, *x[::-1]], side * np.concatenate([inner + profile, inner[::-1]])])
        canvas.add_plate(fill_polygon(outline), steel, bevel=4)
    canvas.add_plate(fill_polygon(make_circle(pivot, 0, 6)), steel, bevel=3, base=4)


def draw_long_nose_pliers(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, pivot, width = sample_metal(sampler), sampler.uniform(20, 50), sampler.uniform(9, 13)
    _draw_handles(canvas, sampler, pivot, steel, sampler.uniform(20, 32))
    _draw_jaws(canvas, sampler, pivot, steel, [8, width, width * 0.7, width * 0.45, 2.5])


def draw_side_cutters(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, pivot, width = sample_metal(sampler), sampler.uniform(68, 88), sampler.uniform(14, 21)
    _draw_handles(canvas, sampler, pivot, steel, sampler.uniform(24, 38))
    _draw_jaws(canvas, sampler, pivot, steel, [9, width, width, width * 0.7, 3])


def draw_groove_joint_pliers(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Or a pipe wrench: long handles, and jaws that point sideways."""
    steel, reach, gap = sample_metal(sampler), sampler.uniform(22, 40), sampler.pose_rng.uniform(12, 26)
    _draw_handles(canvas, sampler, 65, steel, sampler.uniform(10, 22))
    canvas.add_plate(
        stroke_polyline(smooth_polyline([[45, -6], [100, -10], [122, reach]]), sampler.uniform(6, 9)), steel, bevel=4
    )
    canvas.add_plate(
        stroke_polyline(smooth_polyline([[50, 4], [92 - gap, 6], [112 - gap, reach]]), 7), steel, bevel=4, base=2
    )


def draw_adjustable_wrench(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, width, head = sample_metal(sampler), sampler.uniform(8, 13), sampler.uniform(24, 35)
    canvas.add_plate(stroke_polyline([[-108, 0], [80, 0]], width), steel, bevel=4)
    if sampler.bernoulli(0.6):
        draw_grip(canvas, sampler, sampler.uniform(10, 45), width * 1.35)
    canvas.add_plate(fill_polygon([[40, -width], [85, -head * 0.8], [88, head * 1.1], [40, width]]), steel, bevel=4)
    canvas.add_plate(fill_polygon(make_circle(92, head * 0.15, head, 9)), steel, bevel=5)
    gap = sampler.pose_rng.uniform(1, head * 0.8)
    canvas.cut_region(fill_polygon([[96, -gap / 3], [135, 12 - gap / 3], [135, 12 + gap], [94, gap * 0.7]]))
    canvas.paint_region(fill_polygon(make_rectangle(76, 5, 10, 22)), BLACK)
    canvas.cut_region(fill_polygon(make_circle(-106, 0, width * 0.5)))


def draw_ratchet(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, head = sample_metal(sampler), sampler.uniform(13, 21)
    canvas.add_revolution(-40, 90, np.array([0.55, 0.4, 0.4, 0.6]) * head, steel)
    draw_grip(canvas, sampler, sampler.uniform(-20, 20), sampler.uniform(11, 16))
    canvas.add_plate(stroke_polyline([[86, 0], [102, 0]], head), steel, bevel=6, base=5)
    canvas.add_plate(
        fill_polygon(make_circle(103, 0, head * 0.45, sampler.choice([4, 48]))), sample_metal(sampler), base=14
    )


def draw_power_tool(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A drill, a glue gun or another tool with a pistol grip."""
    shell, radius, grip_x = sample_plastic(sampler), sampler.uniform(16, 30), sampler.uniform(-75, -25)
    grip_end = np.array([grip_x - sampler.uniform(0, 30), sampler.uniform(45, 110)])
    canvas.add_tube([[grip_x, -50], grip_end], sampler.uniform(15, 22), sampler.choice([shell, shell, BLACK]))
    canvas.paint_region(stroke_polyline([[grip_x - 12, -20], grip_end - (12, 0)], 9), sampler.choice([BLACK, shell]))
    if sampler.bernoulli(0.5):
        canvas.add_block(
            grip_end[0] + 15, grip_end[1] + 8, sampler.uniform(60, 95), 34, sampler.choice([BLACK, shell]), 18
        )
    canvas.add_tube([[grip_x + 18, -32], [grip_x + 27, -8]], 6, sample_plastic(sampler))
    nose = sampler.uniform(20, 70)
    tip = radius * sampler.uniform(0.15, 0.6)
    chuck = [[nose, -55 - radius * 0.8], [112, -55 - tip], [112, -55 + tip], [nose, -55 + radius * 0.8]]
    canvas.add_plate(fill_polygon(chuck), sample_material(sampler), bevel=radius * 0.6)
    canvas.add_tube([[-80, -55], [nose - 10, -55]], radius, shell)
    canvas.paint_region(
        fill_polygon(make_rectangle(sampler.uniform(-70, 0), -55, 55, radius * 0.7)), sample_plastic(sampler)
    )
    canvas.paint_region(render_text(sample_marking(sampler.spawn_rng()), -55, -50, 10), WHITE)


def draw_scissors(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, handle, opening = sample_metal(sampler), sample_material(sampler), sampler.pose_rng.choice([0, 0, 12, 35])
    loop_length = sampler.uniform(22, 36)
    for side in (-1, 1):
        canvas.add_plate(fill_polygon([[-45, side * 12], [0, -8], [120, -side * opening], [0, 8]]), steel)
        loop = make_circle(0, 0, 1) * [loop_length, 17] + [-45 - loop_length, side * (21 + opening / 2)]
        canvas.add_tube([[-25, side * 6], *loop, loop[0]], 5.5, handle)


def draw_knife(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A knife, a file or a hand saw: a flat blade and a handle."""
    heel, width = sampler.uniform(-60, 10), sampler.uniform(6, 30)
    outline = [[heel, -width * 0.6], [120, -width * 0.5], [sampler.uniform(85, 120), width * 0.4], [heel, width]]
    canvas.add_plate(fill_polygon(outline), sample_metal(sampler), bevel=1)
    draw_grip(canvas, sampler, heel, sampler.uniform(9, 18))

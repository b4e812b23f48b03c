"""Screws, nuts, washers and other hardware."""

from itertools import pairwise

import numpy as np

from partsight.synthesis.canvas import Canvas, fill_polygon, make_circle, make_rectangle, stroke_polyline
from partsight.synthesis.materials import BLACK, sample_material, sample_metal, sample_plastic
from partsight.synthesis.parameters import ParameterSampler

_HEADS = ([1, 1, 0.75, 0.5], [0.35, 0.75, 0.92, 1, 1], [0.9, 1, 1, 1, 1, 1], [0.7, 0.72, 0.72, 0.72, 1, 1])


def draw_screw(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, radius = sample_metal(sampler), 100 / np.exp(sampler.uniform(np.log(2.8), np.log(20)))
    neck = -100 + radius * sampler.uniform(0.6, 1.7)
    is_pointed = sampler.bernoulli(0.6)
    pitch = radius * sampler.uniform(0.55, 1.2) * (1 if is_pointed else 0.5)
    thread_start = neck + sampler.choice([0, 0, 0.25, 0.4]) * (100 - neck)
    tip = 100 - (min(radius * 2.4, 70) if is_pointed else 2)
    depth = sampler.uniform(0.2, 0.42) if is_pointed else sampler.uniform(0.08, 0.2)
    canvas.add_revolution(neck, thread_start, radius * (0.75 if is_pointed else 1), steel)
    canvas.add_revolution(thread_start, tip, radius, steel, pitch=max(pitch, 3), depth=depth)
    canvas.add_revolution(tip, 100, [radius, radius * 0.7, radius * 0.1], steel, pitch=max(pitch, 3), depth=depth)
    canvas.add_revolution(-100, neck, np.multiply(sampler.choice(_HEADS), radius * sampler.uniform(1.4, 2.1)), steel)
    if sampler.bernoulli(0.12):
        canvas.add_revolution(
            sampler.uniform(-60, -25),
            sampler.uniform(15, 55),
            radius * sampler.uniform(1.3, 1.9),
            sample_plastic(sampler),
        )


def draw_screw_head(canvas: Canvas, sampler: ParameterSampler) -> None:
    canvas.add_plate(
        fill_polygon(make_circle(0, 0, 60, sampler.choice([48, 48, 6]))),
        sample_metal(sampler),
        bevel=sampler.uniform(4, 50),
    )
    size = sampler.uniform(18, 38)
    cross = stroke_polyline([[-size, 0], [size, 0]], 5) | stroke_polyline([[0, -size], [0, size]], 5)
    recess = sampler.choice(
        [cross, cross, fill_polygon(make_circle(0, 0, size, 6)), stroke_polyline([[-55, 0], [55, 0]], 6)]
    )
    canvas.add_plate(recess, sampler.choice([BLACK, sample_metal(sampler)]), bevel=4)


def draw_nut(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel = sample_metal(sampler)
    bore = sampler.uniform(24, 36)
    is_flanged = sampler.bernoulli(0.2)
    has_nylon_insert = sampler.bernoulli(0.25)
    if is_flanged:
        canvas.add_plate(fill_polygon(make_circle(0, 0, 72)), steel, bevel=6)
    canvas.add_plate(
        fill_polygon(make_circle(0, 0, 60, sampler.choice([6, 6, 6, 6, 4]))),
        steel,
        bevel=sampler.uniform(3, 12),
        base=6,
    )
    canvas.add_plate(
        fill_polygon(make_circle(0, 0, bore + 7)) & ~fill_polygon(make_circle(0, 0, bore)),
        sample_plastic(sampler) if has_nylon_insert else steel,
        bevel=4,
    )
    canvas.cut_region(fill_polygon(make_circle(0, 0, bore)))
    canvas.add_thickness(sampler.uniform(4, 16))


def draw_washer(canvas: Canvas, sampler: ParameterSampler) -> None:
    ring = fill_polygon(make_circle(0, 0, 70)) & ~fill_polygon(make_circle(0, 0, sampler.uniform(16, 54)))
    canvas.add_plate(
        ring, sampler.choice([sample_metal, sample_metal, sample_plastic])(sampler), bevel=sampler.choice([2, 3, 10])
    )
    if sampler.bernoulli(0.15):
        canvas.cut_region(fill_polygon(make_rectangle(45, 0, 70, sampler.uniform(4, 40))))


def draw_gear(canvas: Canvas, sampler: ParameterSampler) -> None:
    teeth, material = sampler.randint(6, 30), sample_material(sampler)
    canvas.add_plate(fill_polygon(make_circle(0, 0, np.tile([80, 80, 68, 68], teeth), 4 * teeth)), material, bevel=3)
    canvas.add_plate(fill_polygon(make_circle(0, 0, sampler.uniform(20, 55))), material, bevel=5, base=4)
    canvas.cut_region(fill_polygon(make_circle(0, 0, sampler.uniform(5, 18))))


def draw_turned(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Dowels, spacers, springs, batteries and pens: a few turned sections in a row."""
    radius, material = np.exp(sampler.uniform(np.log(5), np.log(60))), sample_material(sampler)
    edges = [-100, *sorted(sampler.uniform(-90, 90) for _ in range(sampler.choice([0, 0, 1, 2, 3, 4]))), 100]
    for start, end in pairwise(edges):
        material = sample_material(sampler) if sampler.bernoulli(0.4) else material
        profile = np.full(9, radius * sampler.uniform(0.5, 1))
        profile[[0, -1]] *= sampler.choice([1, 0.85, 0.5])
        pitch = sampler.uniform(4, 14) * sampler.bernoulli(0.25)
        canvas.add_revolution(start, end, profile, material, pitch=pitch, depth=sampler.uniform(0.1, 0.4))


def draw_bracket(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Angle plates, hex keys and hooks."""
    radius, arm = sampler.uniform(4, 22), sampler.uniform(30, 120)
    corners = [[-90, arm / 2], [-90 + sampler.choice([0, 0, 40]), -arm / 2], [90, -arm / 2], [90, arm / 2]]
    path = corners[: sampler.choice([3, 3, 4])]
    canvas.add_plate(stroke_polyline(path, radius), sample_material(sampler), bevel=sampler.choice([2, radius]))
    for x, y in path if radius > 11 else []:
        canvas.cut_region(fill_polygon(make_circle(x, y, radius * 0.4)))

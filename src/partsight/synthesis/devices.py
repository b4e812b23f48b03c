"""Modules, motors, cables and connectors: parts of several materials. See `kinds`."""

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
from partsight.synthesis.electronics import draw_component, draw_lead, draw_legs, sample_marking, sample_wire
from partsight.synthesis.materials import (
    BLACK,
    GOLD,
    TIN,
    WHITE,
    make_hsv_material,
    sample_material,
    sample_metal,
    sample_plastic,
)
from partsight.synthesis.parameters import ParameterSampler


def draw_diode(canvas: Canvas, sampler: ParameterSampler) -> None:
    half_length, wire = sampler.uniform(10, 30), sample_wire(sampler)
    radius, bend = half_length * sampler.uniform(0.4, 0.6), sampler.pose_rng.choice([0, 0, 0, 1.5])
    draw_lead(canvas, sampler, wire, (half_length, 0), 0, 95, bend)
    draw_lead(canvas, sampler, wire, (-half_length, 0), np.pi, 95, -bend)
    body, band = sampler.choice([(BLACK, TIN), (BLACK, WHITE), (make_hsv_material(0.04, 0.8, 0.8, 1), BLACK)])
    canvas.add_revolution(-half_length, half_length, radius, body)
    canvas.paint_region(fill_polygon(make_rectangle(0.7 * half_length, 0, 0.3 * half_length, 3 * radius)), band)


def draw_module(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A breakout board with a pin header, and perhaps a display or a pair of sensors."""
    half = np.array([90, sampler.uniform(28, 80)])
    laminate = sampler.choice(
        [
            make_hsv_material(0.61, 0.85, 0.6),
            make_hsv_material(0.58, 0.8, 0.45),
            make_hsv_material(0.38, 0.8, 0.4),
            BLACK,
            sample_plastic(sampler),
        ]
    )
    canvas.add_plate(fill_polygon(make_rectangle(0, 0, *2 * half)), laminate, bevel=1)
    rng, pitch = sampler.spawn_rng(), sampler.uniform(8, 20)
    for size in pitch * np.array([0.6] * 12 + [1] * 4 + [2, 2.4]):
        limit = np.maximum(half - size * 0.7 - 3, 1)
        x, y = rng.uniform(-limit, limit)
        draw_component(canvas, rng, x, y, size)
    for y in [half[1] - pitch * 0.6, pitch * 0.6 - half[1]][: sampler.randint(0, 2)]:
        for x in np.arange(-80, 81, pitch):
            canvas.paint_region(fill_polygon(make_circle(x, y, pitch * 0.36, 10)), TIN)
            canvas.paint_region(fill_polygon(make_circle(x, y, pitch * 0.17, 6)), BLACK)
    for y in (np.arange(sampler.choice([0, 3, 4])) - 1.2) * min(pitch, half[1] / 2):
        canvas.add_tube([[80, y], [90 + 2.4 * pitch, y]], pitch * 0.13, TIN)
        canvas.add_block(84, y, pitch, pitch, BLACK, 6)
    feature = sampler.choice(["none", "none", "display", "emitters", "transducers"])
    if feature == "display":
        canvas.add_block(0, 0, 160, 1.45 * half[1], BLACK, 7)
        canvas.paint_region(
            fill_polygon(make_rectangle(0, 0, 145, 1.05 * half[1])), sample_plastic(sampler)._replace(gloss=1)
        )
    for side, lens in ((-1, BLACK), (1, WHITE)):
        if feature == "emitters":
            canvas.add_tube([[-80, side * 14], [-110, side * 14]], 3, TIN)
            canvas.add_tube([[-112, side * 14], [-132, side * 14]], 11, lens._replace(gloss=1))
        elif feature == "transducers":
            canvas.add_plate(fill_polygon(make_circle(side * 52, 0, 0.8 * min(half[1], 42))), TIN, base=22)
            canvas.paint_region(
                fill_polygon(make_circle(side * 52, 0, 0.6 * min(half[1], 42))), make_hsv_material(0, 0, 0.25)
            )


def draw_breadboard(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A breadboard or a perforated board."""
    half_width, pitch = sampler.uniform(38, 95), sampler.uniform(4.5, 11)
    canvas.add_block(0, 0, 280, 2 * half_width, sampler.choice([WHITE, WHITE, WHITE, sample_plastic(sampler)]), 6)
    holes = np.zeros_like(canvas.mask)
    offsets = np.arange(pitch, half_width - 3, pitch)
    rows = (np.concatenate([offsets, -offsets]) + len(holes) / 2).astype(int)
    for dy, dx in ((0, 0), (0, 1), (1, 0), (1, 1)):
        holes[np.ix_(rows + dy, (np.arange(-132, 133, pitch) + len(holes) / 2).astype(int) + dx)] = 255
    canvas.paint_region(holes, make_hsv_material(0, 0, sampler.uniform(0.1, 0.5)))
    for y, angle in ((0.97, 0), (0.72, 0.62), (-0.72, 0), (-0.97, 0.62))[: sampler.choice([0, 4, 4])]:
        canvas.paint_region(
            stroke_polyline([[-130, y * half_width], [130, y * half_width]], 0.7), make_hsv_material(angle, 0.8, 0.8)
        )


def draw_ribbon_cable(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Jumper wires, singly or side by side, with a plug at each end."""
    wire_count = sampler.choice([1, 2, 4, 7, 10])
    radius = sampler.uniform(1.2, 2.4)
    plug = sampler.choice([BLACK, BLACK, WHITE])
    path = np.column_stack(
        [[-135, -95, -30, 30, 95, 135], np.repeat([sampler.pose_rng.gauss(0, 16) for _ in range(3)], 2)]
    )
    rng = sampler.spawn_rng()
    for offset in (np.arange(wire_count) - wire_count / 2) * 1.9 * radius:
        canvas.add_tube(
            smooth_polyline(path + np.array([0, offset])),
            radius,
            make_hsv_material(rng.random(), *rng.choice([0.1, 0.9, 0.9], 2)),
        )
        for x, y in path[[0, -1]]:
            canvas.add_block(x, y + offset * 1.2, 22, 3 * radius, plug)


def draw_motor(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A servo or a motor, whose long cable lies differently in each pose."""
    size, radius, plug = sampler.uniform(22, 48), sampler.uniform(1.1, 2.6), sampler.choice([BLACK, BLACK, WHITE, GOLD])
    reach, heading, path = sampler.uniform(25, 70), 0.0, [np.array([-70.0, 0]), np.array([size - 60.0, 0])]
    for _ in range(sampler.randint(2, 5)):
        heading += sampler.pose_rng.gauss(0, 0.8)
        path.append((path[-1] + reach * np.array([np.cos(heading), np.sin(heading)])).clip(-135, 135))
    cable = smooth_polyline(np.array(path))
    tangents = np.gradient(cable, axis=0)
    normals = tangents[:, ::-1] * [1, -1] / (np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-6)
    for index in range(sampler.randint(2, 3)):
        canvas.add_tube(cable + normals * (index - 1) * 1.8 * radius, radius, sample_plastic(sampler))
    canvas.add_plate(stroke_polyline([cable[-1], cable[-1] + normals[-1, ::-1] * [-9, 9]], 3 * radius), plug, base=2)
    shell, is_round = sample_material(sampler)._replace(gloss=0.9), sampler.bernoulli(0.5)
    outline = make_circle(-70, 0, size) if is_round else make_rectangle(-70, 0, 1.9 * size, 1.4 * size)
    canvas.add_plate(fill_polygon(outline), shell, bevel=5, base=size / 2)
    if is_round:
        for x, y in make_circle(-70, 0, size * 0.6, sampler.randint(3, 8)):
            canvas.paint_region(fill_polygon(make_circle(x, y, size * 0.18)), sampler.choice([BLACK, GOLD]))
        canvas.add_plate(fill_polygon(make_circle(-70, 0, size * 0.18)), sample_metal(sampler), base=size)
    else:
        canvas.add_block(-70, -size * 0.3, 2.6 * size, size * 0.2, shell, size / 2)
        canvas.paint_region(
            fill_polygon(make_rectangle(-70, size * 0.25, 1.4 * size, 0.6 * size)), sample_plastic(sampler)
        )
        canvas.paint_region(
            render_text(sample_marking(sampler.spawn_rng())[:4], -70 - size * 0.6, size * 0.4, size * 0.3), WHITE
        )


def draw_connector(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A plug or a terminal block."""
    pin_count, housing, contact = sampler.randint(2, 5), sample_plastic(sampler), sampler.choice([TIN, GOLD])
    width, depth = sampler.uniform(80, 150), sampler.uniform(60, 130)
    pitch, pin_length = width / pin_count, sampler.uniform(8, 45)
    offsets = (np.arange(pin_count) + 0.5) * pitch - width / 2
    for y in offsets:
        canvas.add_tube([[0, y], [depth / 2 + pin_length, y]], pitch * sampler.uniform(0.08, 0.25), contact)
    canvas.add_block(-depth * 0.2, 0, depth, width * sampler.uniform(0.7, 1), housing, 14)
    canvas.add_block(depth * 0.15, 0, depth * 0.7, width, housing, 20)
    for y in offsets if sampler.bernoulli(0.5) else []:
        canvas.add_plate(fill_polygon(make_circle(depth * 0.15, y, pitch * 0.3)), contact, bevel=5, base=16)


def draw_switch(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A push button or a potentiometer."""
    size = sampler.uniform(60, 110)
    draw_legs(canvas, sampler, -75 + size / 2, sampler.randint(2, 3), size * 0.3)
    outline = sampler.choice([make_circle(-75, 0, size / 2), make_rectangle(-75, 0, size, size)])
    canvas.add_plate(fill_polygon(outline), sample_material(sampler), base=size / 6)
    canvas.add_plate(
        fill_polygon(make_circle(-75, 0, size * sampler.uniform(0.15, 0.35))),
        sample_material(sampler),
        bevel=5,
        base=size / 3,
    )

"""Leaded components, chips and circuit boards."""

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
from partsight.synthesis.materials import (
    BLACK,
    GOLD,
    TIN,
    WHITE,
    Material,
    make_hsv_material,
    sample_material,
    sample_metal,
    sample_plastic,
)
from partsight.synthesis.parameters import ParameterSampler

type Wire = tuple[float, Material]  # radius

_BANDS = (
    BLACK,
    GOLD,
    WHITE,
    make_hsv_material(0.06, 0.7, 0.35),
    *(make_hsv_material(h, 0.9, 0.8) for h in (0, 0.07, 0.15, 0.35, 0.62, 0.78)),
)
_BOARDS = (
    make_hsv_material(0.38, 0.8, 0.4),
    make_hsv_material(0.6, 0.85, 0.5),
    make_hsv_material(0.53, 0.9, 0.5),
    make_hsv_material(0, 0.85, 0.6),
    BLACK,
    BLACK,
)


def sample_marking(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list("ABCDEFGHKLMNPRSTUVXZ0123456789"), rng.integers(2, 8)))


def sample_wire(sampler: ParameterSampler) -> Wire:
    shade, warmth = sampler.pose_rng.uniform(0.45, 1), sampler.pose_rng.choice([0, 0, 0.25])
    color = shade, shade * (1 - warmth / 2), shade * (1 - warmth)
    return sampler.pose_rng.uniform(0.85, 3.2), Material(color, sampler.pose_rng.uniform(0, 0.9), 0.9)


def draw_lead(
    canvas: Canvas,
    sampler: ParameterSampler,
    wire: Wire,
    start: tuple[float, float],
    heading: float,
    length: float,
    bend: float,
) -> None:
    """A wire that leaves the body along `heading`, turns by `bend`, and is a little crooked."""
    heading_sigma = sampler.pose_rng.choice([0.02, 0.08, 0.25])
    headings = (
        heading
        + np.cumsum([0, bend, 0, 0, 0])
        + np.cumsum([sampler.pose_rng.gauss(0, heading_sigma) for _ in range(5)])
    )
    steps = np.stack([np.cos(headings), np.sin(headings)], axis=1) * np.array([[0.14], [0.14], [0.24], [0.24], [0.24]])
    canvas.add_tube(smooth_polyline(start + np.vstack([[0, 0], np.cumsum(steps * length, axis=0)])), *wire)


def draw_legs(canvas: Canvas, sampler: ParameterSampler, x: float, count: int, spacing: float) -> None:
    length = sampler.uniform(55, 160) * sampler.pose_rng.uniform(0.85, 1.1)
    splay = sampler.pose_rng.choice([0, 0.05, 0.1, 0.35])
    wire = sample_wire(sampler)
    for offset in np.linspace(-1, 1, count):
        draw_lead(
            canvas, sampler, wire, (x, offset * spacing), 0, length * sampler.pose_rng.uniform(0.88, 1), offset * splay
        )


def draw_resistor(canvas: Canvas, sampler: ParameterSampler) -> None:
    half = sampler.uniform(11, 34)
    radius, length = half * sampler.uniform(0.3, 0.48), sampler.uniform(50, 115) * sampler.pose_rng.uniform(0.8, 1.05)
    wire, bend = sample_wire(sampler), sampler.pose_rng.choice([0, 0, 0, 0.4, 1.2, 1.5, 1.5])
    draw_lead(canvas, sampler, wire, (half, 0), 0, length, bend)
    draw_lead(canvas, sampler, wire, (-half, 0), np.pi, length, -bend)
    tan, blue = make_hsv_material(0.09, 0.42, 0.82, 0.5), make_hsv_material(0.56, 0.65, 0.7, 0.5)
    profile = np.array([0.45, 0.95, 1, 0.85, 0.82, 0.82, 0.85, 1, 0.95, 0.45]) ** sampler.choice([1, 1, 0.2])
    canvas.add_revolution(
        -half, half, profile * radius, sampler.choice([tan, tan, blue, blue, BLACK, sample_plastic(sampler)])
    )
    for x in np.linspace(-0.6 * half, 0.6 * half, sampler.choice([1, 4, 4, 4, 5])):
        canvas.paint_region(fill_polygon(make_rectangle(x, 0, half * 0.13, 3 * radius)), sampler.choice(_BANDS))


def draw_electrolytic(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius = sampler.uniform(13, 34)
    end = -100 + radius * sampler.uniform(2.2, 4)
    draw_legs(canvas, sampler, end, 2, radius * 0.4)
    profile = np.array([0.85, *[1] * 10, 0.86, 1, 0.88]) * radius
    canvas.add_revolution(-100, end, profile, sampler.choice([BLACK._replace(gloss=0.8), sample_plastic(sampler)]))
    ink, roll = sampler.choice([WHITE, WHITE, GOLD]), sampler.pose_rng.uniform(-1.3, 1.3) * radius
    canvas.paint_region(fill_polygon(make_rectangle((end - 100) / 2, roll, end + 98, radius * 0.35)), ink)
    canvas.paint_region(
        render_text(sample_marking(sampler.spawn_rng())[:4], -95, roll - radius * 0.6, radius * 0.4), ink
    )


def draw_ceramic(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius = sampler.choice([sampler.uniform(7, 16), sampler.uniform(16, 34)])
    draw_legs(canvas, sampler, -70, 2, radius * 0.6)
    body = sampler.choice(
        [make_circle(-70, 0, radius), make_circle(-70, 0, radius), make_rectangle(-70, 0, 1.5 * radius, 2.2 * radius)]
    )
    material = sampler.choice(
        [
            make_hsv_material(0.07, 0.75, 0.8),
            make_hsv_material(0.12, 0.7, 0.85),
            make_hsv_material(0.58, 0.8, 0.75),
            sample_plastic(sampler),
        ]
    )
    canvas.add_plate(fill_polygon(body), material, bevel=radius / 2)
    canvas.paint_region(
        render_text(sample_marking(sampler.spawn_rng())[:3], -70 - radius * 0.6, 3, radius * 0.45), BLACK
    )


def draw_led(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius = sampler.uniform(11, 24)
    end = -100 + radius * 3.3
    draw_legs(canvas, sampler, end, sampler.choice([2, 2, 2, 4]), radius * 0.5)
    lens = make_hsv_material(
        sampler.choice([0, 0, 0.14, 0.36, 0.62]), sampler.choice([0.9, 0.9, 0.9, 0.06]), sampler.uniform(0.55, 0.95), 1
    )
    canvas.add_revolution(
        -100, end, np.array([0.25, 0.75, 0.93, *[1] * 7, 1.17, 1.17]) * radius, lens._replace(metalness=0.35)
    )
    anvil = Material((lens.color[0] * 0.6, lens.color[1] * 0.6, lens.color[2] * 0.6), 0.6, 1)
    canvas.paint_region(fill_polygon(make_rectangle(end - radius, 0, radius * 1.2, radius * 0.9)), anvil)


def draw_transistor(canvas: Canvas, sampler: ParameterSampler) -> None:
    size = sampler.uniform(34, 66)
    draw_legs(canvas, sampler, -75 + size / 2, 3, size * 0.28)
    if sampler.bernoulli(0.3):
        canvas.add_block(-75 - size * 0.7, 0, size * 0.6, size, TIN)
        canvas.cut_region(fill_polygon(make_circle(-75 - size * 0.75, 0, size * 0.15)))
    canvas.add_plate(
        fill_polygon(make_rectangle(-75, 0, size, size)), BLACK, bevel=sampler.pose_rng.choice([2, size / 2])
    )
    canvas.paint_region(
        render_text(sample_marking(sampler.spawn_rng())[:4], -72 - size / 2, 0, size / 6), make_hsv_material(0, 0, 0.45)
    )


def draw_chip(canvas: Canvas, sampler: ParameterSampler) -> None:
    pins = sampler.randint(3, 16)
    pitch = 180 / pins
    width, reach = min(pitch * sampler.choice([2.5, 2.5, 5]), 170), pitch * sampler.uniform(0.3, 0.9)
    for x in (np.arange(pins) + 0.5) * pitch - 90:
        canvas.add_block(x, 0, pitch * 0.42, width + 2 * reach, TIN)
    canvas.add_block(0, 0, 184, width, BLACK)
    canvas.add_plate(fill_polygon(make_circle(-84, 0, pitch * 0.3)), BLACK, bevel=3)
    canvas.paint_region(
        render_text(sample_marking(sampler.spawn_rng()), -65, 4, min(width / 4, 18)), make_hsv_material(0, 0, 0.55)
    )


def draw_header(canvas: Canvas, sampler: ParameterSampler) -> None:
    pins = sampler.randint(2, 36)
    body = sampler.choice([BLACK, BLACK, sample_plastic(sampler)])
    pin = sampler.choice([TIN, GOLD])
    pitch = min(240 / pins, 36)
    height = pitch * sampler.choice([1, 1, 3.2])
    for x in (np.arange(pins) - (pins - 1) / 2) * pitch:
        canvas.add_tube([[x, -height / 2 - pitch], [x, max(2.6 * pitch - height, 0)]], pitch * 0.14, pin)
        canvas.add_block(x, 0, pitch, height, body)


def draw_component(canvas: Canvas, rng: np.random.Generator, x: float, y: float, size: float) -> None:
    kind, (width, height) = rng.integers(7), size * rng.uniform(0.5, 1.2, 2)
    if kind < 2:
        for offset in np.arange(-0.4, 0.41, 3.5 / width):
            canvas.paint_region(fill_polygon(make_rectangle(x + offset * width, y, 0.6, height + 6)), TIN)
        canvas.add_block(x, y, width, height, BLACK)
    elif kind == 2:
        canvas.add_plate(fill_polygon(make_circle(x, y, width / 2.5)), TIN, bevel=3, base=4)
    elif kind == 3:
        canvas.paint_region(render_text(sample_marking(rng), x - size / 2, y, rng.uniform(3, 4 + size / 4)), WHITE)
    else:
        choices = (
            TIN,
            TIN,
            BLACK,
            GOLD,
            WHITE,
            make_hsv_material(0.08, 0.5, 0.6),
            make_hsv_material(rng.random(), 0.8, 0.75),
        )
        canvas.add_block(x, y, width, height * 0.7, choices[rng.integers(len(choices))])


def draw_board(canvas: Canvas, sampler: ParameterSampler) -> None:
    half = np.array([115, sampler.uniform(32, 100)])
    laminate = sampler.choice([*_BOARDS, sample_plastic(sampler)])
    canvas.add_plate(fill_polygon(make_rectangle(0, 0, *2 * half)), laminate, bevel=1)
    zoom = sampler.uniform(0.7, 1.7)
    tracks, ink = sampler.spawn_rng(), sampler.choice([WHITE, laminate._replace(gloss=1), TIN])
    for x, y in tracks.uniform(-half, half, (tracks.integers(25), 2)):
        canvas.paint_region(render_text(sample_marking(tracks), x, y, tracks.uniform(3, 7)), ink)
    for count, size in ((22, 5), (16, 6), (7, 13), (5, 17), (2, 30), (1, 40)):
        rng, limit = sampler.spawn_rng(), np.maximum(half - size * zoom * 0.65 - 3, 1)
        for x, y in rng.uniform(-limit, limit, (max(1, int(count * half[1] / 70 / zoom)), 2)):
            draw_component(canvas, rng, x, y, size * zoom)
    strip = sampler.choice([BLACK, BLACK, laminate, sample_plastic(sampler)])
    contact = sampler.choice([TIN, GOLD, BLACK])
    for y in [-half[1] + 7, half[1] - 7][: sampler.randint(0, 2)]:
        start, end = sampler.uniform(-108, -20), sampler.uniform(40, 108)
        canvas.add_block((start + end) / 2, y, end - start, 8 * zoom, strip, base=5)
        for x in np.arange(start + 4, end - 2, 7 * zoom):
            canvas.paint_region(fill_polygon(make_circle(x, y, 1.8 * zoom, 8)), contact)
    for y in np.linspace(-0.6, 0.6, sampler.randint(0, 3)) * half[1]:
        material = sampler.choice([TIN, TIN, TIN, BLACK, sample_plastic(sampler)])
        canvas.add_block(
            -sampler.uniform(98, 112), y, sampler.uniform(25, 55), half[1] * sampler.uniform(0.3, 0.55), material, 8
        )
    for y in np.arange(-1.5, 2) * 9 * zoom if sampler.bernoulli(0.3) else []:
        canvas.add_tube([[105, y], [145, y]], 1.3 * zoom, TIN)
    for x, y in make_rectangle(0, 0, *2 * half - 16) if sampler.bernoulli(0.6) else []:
        canvas.paint_region(fill_polygon(make_circle(x, y, 6)), contact)
        canvas.cut_region(fill_polygon(make_circle(x, y, 3.5)))


def draw_wired(canvas: Canvas, sampler: ParameterSampler) -> None:
    """Motors, buzzers and plugs: a body with a tail of wires."""
    size, sway, end = sampler.uniform(22, 50), sampler.pose_rng.gauss(0, 25), sampler.uniform(40, 115)
    radius, plug = sampler.uniform(1.5, 4), sampler.choice([BLACK, WHITE, GOLD])
    for y in (np.arange(sampler.randint(2, 3)) - 1) * 2.2 * radius:
        canvas.add_tube(
            smooth_polyline([[-70, y], [0, y - sway / 2], [end, 1.5 * y + sway]]), radius, sample_plastic(sampler)
        )
        canvas.add_block(end, 1.5 * y + sway, 22, 3.5 * radius, plug)
    shell = sampler.choice([make_circle(-70, 0, size), make_rectangle(-70, 0, 2 * size, 1.4 * size)])
    canvas.add_plate(fill_polygon(shell), sample_material(sampler)._replace(gloss=0.9), bevel=sampler.uniform(3, 14))
    for x, y in make_circle(-70, 0, size * 0.55, sampler.randint(1, 6)):
        canvas.paint_region(stroke_polyline([[x, y], [x + 2, y]], size * 0.14), BLACK)
    canvas.add_plate(fill_polygon(make_circle(-70, 0, size * 0.2)), sample_metal(sampler), bevel=4, base=12)

"""Machine screws and other small hardware. Builders draw one part on a canvas; see `kinds`."""

import numpy as np

from partsight.synthesis.canvas import (
    Canvas,
    fill_polygon,
    make_circle,
    make_rectangle,
    smooth_polyline,
    stroke_polyline,
)
from partsight.synthesis.materials import BLACK, make_hsv_material, sample_material, sample_metal, sample_plastic
from partsight.synthesis.parameters import ParameterSampler

# The radius profile from top to underside, and the length in shank radii: socket, pan, button, countersunk, hex.
_HEADS = (
    ([0.92, 1, 1, 1, 1, 1], 2.0),
    ([0.6, 0.9, 1, 1], 1.3),
    ([0.4, 0.7, 0.9, 1], 1.0),
    ([1, 1, 0.85, 0.7, 0.55], 1.2),
    ([0.88, 1, 1, 1, 1], 1.3),
)


def draw_machine_screw(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, (profile, head_length) = sample_metal(sampler), sampler.choice(_HEADS)
    radius = 100 / np.exp(sampler.uniform(np.log(2.6), np.log(13)))
    head_radius, neck = radius * sampler.uniform(1.5, 2), -100 + head_length * radius
    thread_start = neck + sampler.choice([0, 0, 0, 0.4]) * (100 - neck)
    canvas.add_revolution(neck, thread_start, radius, steel)
    canvas.add_revolution(
        thread_start, 100, radius, steel, pitch=max(radius * sampler.uniform(0.25, 0.45), 3), depth=0.14
    )
    for index in range(sampler.choice([0, 0, 0, 1, 2])):  # a flange or captive washers
        start = neck + index * radius * 0.55
        canvas.add_revolution(start, start + radius * 0.35, head_radius * (0.95 + 0.3 * index), steel)
    canvas.add_revolution(-100, neck, np.multiply(profile, head_radius), steel)
    canvas.paint_region(fill_polygon(make_rectangle(-100, 0, 3, radius * sampler.uniform(0.3, 1.1))), BLACK)


def draw_dowel(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A fluted wooden dowel or a ribbed wall plug."""
    radius, is_ribbed = sampler.uniform(14, 34), sampler.bernoulli(0.5)
    wood = make_hsv_material(sampler.uniform(0.06, 0.11), sampler.uniform(0.35, 0.65), sampler.uniform(0.55, 0.9), 0.05)
    material = sample_plastic(sampler) if is_ribbed else wood
    profile = np.array([0.75, *[1] * 12, 0.75]) * radius
    canvas.add_revolution(-100, 100, profile, material, pitch=sampler.uniform(14, 30) * is_ribbed, depth=0.25)
    groove = material._replace(color=(material.color[0] * 0.7, material.color[1] * 0.7, material.color[2] * 0.7))
    for y in np.linspace(-radius, radius, 3 if is_ribbed else 8):
        canvas.paint_region(stroke_polyline([[-85, y], [95, y]], 1.2), groove)


def draw_spring(canvas: Canvas, sampler: ParameterSampler) -> None:
    radius, turn_count, steel = sampler.uniform(14, 45), sampler.randint(5, 16), sample_metal(sampler)
    phase = np.linspace(0, 2 * np.pi * turn_count, 16 * turn_count)
    helix = np.column_stack([np.linspace(-100, 100, len(phase)) + 3 * np.cos(phase), radius * np.sin(phase)])
    canvas.add_tube(helix, sampler.uniform(1.5, 4), steel)


def draw_bent_wire(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A paper clip, a cotter pin or an eye hook."""
    width, eye = sampler.uniform(16, 32), sampler.uniform(18, 40)
    clip = np.column_stack([[50, -70, -70, 105, 105, -105, -105], width * np.array([-0.5, -0.5, 1, 1, -1, -1, 0])])
    pin = np.array([[100, -4], [-50, -4], [-70, -eye], [-110, 0], [-70, eye], [-50, 4], [85, 4]])
    hook = np.array([[100, 0], [-20, 0], [-45, -eye], [-105, -eye], [-105, eye], [-50, eye]])
    canvas.add_tube(smooth_polyline(sampler.choice([clip, pin, hook])), sampler.uniform(2, 6), sample_material(sampler))


def draw_key(canvas: Canvas, sampler: ParameterSampler) -> None:
    steel, bow, half_width = sample_metal(sampler), sampler.uniform(30, 48), sampler.uniform(11, 17)
    cuts = sampler.spawn_rng().uniform(-half_width, half_width / 3, 9)
    blade = [[-40, half_width], [105, half_width], *np.column_stack([np.linspace(105, -40, 9), cuts])]
    canvas.add_plate(fill_polygon(np.array(blade)), steel)
    canvas.add_plate(
        fill_polygon(make_circle(-60, 0, bow, sampler.choice([48, 6, 8]))),
        sampler.choice([steel, steel, sample_plastic(sampler)]),
        bevel=4,
    )
    canvas.cut_region(fill_polygon(make_circle(-50 - bow * 0.8, 0, 7)))


def draw_standoff(canvas: Canvas, sampler: ParameterSampler) -> None:
    """A spacer with a threaded stud, or a nail or rivet."""
    material, radius, shoulder = sample_material(sampler), sampler.uniform(10, 34), sampler.choice([-94, -94, 20, 50])
    stud_radius = radius * sampler.uniform(0.35, 0.65)
    canvas.add_revolution(shoulder, 100, stud_radius, material, pitch=sampler.choice([0, 5]), depth=0.18)
    canvas.add_revolution(-100, shoulder, radius, material)

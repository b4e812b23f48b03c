"""Every kind of part that can be rendered."""

from collections.abc import Callable

import numpy as np

from partsight.synthesis import devices, electronics, fasteners, hardware, primitives, shapes, tools, workshop
from partsight.synthesis.canvas import Canvas, Sprite
from partsight.synthesis.parameters import ParameterSampler

type Builder = Callable[[Canvas, ParameterSampler], None]

# The relative frequency of each kind in training, within its family.
FAMILIES: dict[str, dict[Builder, int]] = {
    "fasteners": {
        fasteners.draw_screw: 12,
        hardware.draw_machine_screw: 8,
        hardware.draw_dowel: 2,
        hardware.draw_spring: 1,
        hardware.draw_bent_wire: 1,
        hardware.draw_key: 1,
        hardware.draw_standoff: 1,
        fasteners.draw_turned: 3,
        fasteners.draw_nut: 4,
        fasteners.draw_washer: 3,
        fasteners.draw_screw_head: 1,
        fasteners.draw_bracket: 1,
        fasteners.draw_gear: 1,
    },
    "electronics": {
        electronics.draw_resistor: 6,
        electronics.draw_board: 5,
        electronics.draw_electrolytic: 4,
        electronics.draw_ceramic: 3,
        electronics.draw_led: 4,
        electronics.draw_transistor: 3,
        electronics.draw_chip: 1,
        electronics.draw_header: 2,
        electronics.draw_wired: 1,
        devices.draw_diode: 1,
        devices.draw_module: 4,
        devices.draw_breadboard: 1,
        devices.draw_ribbon_cable: 1,
        devices.draw_motor: 2,
        devices.draw_connector: 2,
        devices.draw_switch: 1,
    },
    "tools": {
        tools.draw_screwdriver: 6,
        tools.draw_wrench: 5,
        tools.draw_spanner: 2,
        tools.draw_pliers: 2,
        tools.draw_hammer: 3,
        tools.draw_saw: 1,
        workshop.draw_adjustable_wrench: 2,
        workshop.draw_ratchet: 2,
        workshop.draw_long_nose_pliers: 2,
        workshop.draw_side_cutters: 2,
        workshop.draw_groove_joint_pliers: 2,
        workshop.draw_power_tool: 3,
        workshop.draw_scissors: 1,
        workshop.draw_knife: 1,
    },
    "shapes": {
        shapes.draw_blob: 5,
        shapes.draw_assembly: 4,
        shapes.draw_wrapped: 4,
        primitives.draw_box: 3,
        primitives.draw_cylinder: 2,
        primitives.draw_ball: 2,
        primitives.draw_brick: 1,
        primitives.draw_capsule: 1,
        primitives.draw_disk: 2,
    },
}
KINDS = {builder.__name__.removeprefix("draw_"): builder for family in FAMILIES.values() for builder in family}


def build_sprite(kind: str, seed: int, *, variant: int = 0, pose: int = 0) -> Sprite:
    """The same arguments give the same part. See `ParameterSampler` for the effect of each."""
    canvas, sampler = Canvas(), ParameterSampler(seed, variant=variant, pose=pose)
    KINDS[kind](canvas, sampler)
    wear = np.random.default_rng([seed, pose])
    canvas.add_wear(wear, size=wear.uniform(2, 24), dents=wear.uniform(0, 0.05), stains=wear.uniform(0, 0.1))
    sprite = canvas.to_sprite()
    sprite.thickness += wear.uniform(0, 0.05)  # few parts lie quite flat
    return sprite


def sample_kind(rng: np.random.Generator, family: str) -> str:
    kinds = [
        builder.__name__.removeprefix("draw_") for builder, weight in FAMILIES[family].items() for _ in range(weight)
    ]
    return kinds[rng.integers(len(kinds))]

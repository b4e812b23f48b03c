"""The integer model of the front end, from a gray frame to its radii: the bit-exact reference for the hardware."""

import math
from typing import NamedTuple

import numpy as np

from partsight.fpga.fixed_point import FixedPointNetwork
from partsight.fpga.host import CENTER_BITS, CORDIC_STAGES, GUARD_BITS, PacketFlags
from partsight.geometry.radii import SECTOR_COUNT, align_to_longest_radius

MAX_CORNERS = 6144
ANGLE_BITS = 8  # fractional bits of an angle, whose unit is one sector
FULL_TURN = SECTOR_COUNT << ANGLE_BITS
ARCTANGENTS = [round(math.atan(2.0**-stage) / (2 * math.pi) * FULL_TURN) for stage in range(CORDIC_STAGES)]


class Outline(NamedTuple):
    flags: PacketFlags
    center: tuple[int, int] = (0, 0)
    start_sector: int = 0
    max_radius: int = 0
    radii: np.ndarray = np.zeros(SECTOR_COUNT, np.int64)


def convert_to_polar(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths, multiplied by the CORDIC gain, and the sector indices of integer offsets."""
    angle, sign = np.where(x < 0, FULL_TURN // 2, 0), np.where(x < 0, -1, 1)
    x, y = x * sign, y * sign
    for stage, arctangent in enumerate(ARCTANGENTS):
        sign = np.where(y < 0, -1, 1)
        x, y, angle = x + sign * (y >> stage), y - sign * (x >> stage), angle + sign * arctangent
    return x, (angle >> ANGLE_BITS) % SECTOR_COUNT


def extract_outline(gray: np.ndarray, threshold: int, is_dark: bool, network: FixedPointNetwork) -> Outline:
    """Process a (height, width) frame. The foreground is above `threshold`, or with `is_dark` at or below it."""
    mask = (gray > threshold) ^ is_dark
    if not mask.any():
        return Outline(PacketFlags.EMPTY)
    padded = np.pad(mask, ((1, 0), (1, 0)))
    left, above, diagonal = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    rows, columns = np.nonzero((mask != left) | (mask != above) | (mask != diagonal))
    # Convex minus concave upper-left corners is the Euler number: connected components minus holes.
    euler_number = int((mask & ~left & ~above & ~diagonal).sum()) - int((~diagonal & left & above).sum())
    flags = PacketFlags(0)
    if mask[[0, -1]].any() or mask[:, [0, -1]].any():
        flags |= PacketFlags.CUT_OFF
    if euler_number > 1:
        flags |= PacketFlags.SEVERAL
    if len(rows) > MAX_CORNERS:
        flags |= PacketFlags.CROWDED

    area, half_pixel = int(mask.sum()), 2 ** (CENTER_BITS - 1)
    center_y, center_x = ((int(indices.sum()) << CENTER_BITS) // area + half_pixel for indices in np.nonzero(mask))
    offsets_x = ((columns[:MAX_CORNERS] << CENTER_BITS) - center_x) << GUARD_BITS
    offsets_y = ((rows[:MAX_CORNERS] << CENTER_BITS) - center_y) << GUARD_BITS
    lengths, sectors = convert_to_polar(offsets_x, offsets_y)
    sector_radii = np.zeros(SECTOR_COUNT, np.int64)
    np.maximum.at(sector_radii, sectors, lengths)
    max_radius = int(sector_radii.max())
    scaled = align_to_longest_radius(sector_radii) << network.input_fraction_bits
    radii = ((scaled + max_radius // 2) // max_radius).clip(0, network.input_limit)
    return Outline(flags, (center_x, center_y), int(sector_radii.argmax()), max_radius, radii)

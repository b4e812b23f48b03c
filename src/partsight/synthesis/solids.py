"""Triangle meshes of parts at rest on a plane, in millimeters with z up, whose true dimensions are known."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_SEGMENT_COUNT = 48
_ANGLES = np.linspace(0, 2 * np.pi, _SEGMENT_COUNT, endpoint=False)
_HEXAGON_RADII = 1 / np.cos(_ANGLES % (np.pi / 3) - np.pi / 6)  # for an inradius of 1, with a corner on +x

# By thread diameter: the pitch, the head's diameter and height for each of `HEAD_STYLES`, a nut's width across flats
# and height, and a washer's inner and outer diameters and thickness.
HEAD_STYLES = ("socket", "hex", "pan", "button", "countersunk")
_METRIC_SIZES = {
    3: (0.5, ((5.5, 3), (5.5, 2), (5.6, 2.4), (5.7, 1.65), (6, 1.7)), (5.5, 2.4), (3.2, 7, 0.5)),
    4: (0.7, ((7, 4), (7, 2.8), (8, 3.1), (7.6, 2.2), (8, 2.3)), (7, 3.2), (4.3, 9, 0.8)),
    5: (0.8, ((8.5, 5), (8, 3.5), (9.5, 3.7), (9.5, 2.75), (10, 2.8)), (8, 4.7), (5.3, 10, 1)),
    6: (1, ((10, 6), (10, 4), (12, 4.6), (10.5, 3.3), (12, 3.3)), (10, 5.2), (6.4, 12, 1.6)),
    8: (1.25, ((13, 8), (13, 5.3), (16, 6), (14, 4.4), (16, 4.4)), (13, 6.8), (8.4, 16, 1.6)),
}

Profile = Sequence[tuple[float, float | np.ndarray]]
"""Rings along an axis: the position, and the radius, which is a number or has one value for each of `_ANGLES`."""


@dataclass(frozen=True)
class Solid:
    kind: str
    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (M, 3)
    axis_length: float | None = None
    """Of a part that lies on its side, whose axis is along x but need not be horizontal."""
    standard_size: str | None = None

    def measure_size(self, angle: float) -> tuple[float, float]:
        """Returns the length and width along and across `angle`, in radians; of a lying part, about its axis."""
        if self.axis_length:
            return self.axis_length, float(np.ptp(self.vertices[:, 1]))
        cos, sin = math.cos(angle), math.sin(angle)
        length, width = np.ptp(self.vertices[:, :2] @ [[cos, -sin], [sin, cos]], axis=0).tolist()
        return length, width


def _connect_rings(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the vertices and faces of the surface through (R, N, 3) closed `rings`."""
    indices = np.arange(rings[..., 0].size).reshape(rings.shape[:2])
    following = np.roll(indices, -1, axis=1)
    triangles = (indices[:-1], following[:-1], following[1:]), (indices[:-1], following[1:], indices[1:])
    return rings.reshape(-1, 3), np.concatenate([np.stack(one, axis=2).reshape(-1, 3) for one in triangles])


def _revolve_profile(profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Revolves `profile` about the z axis."""
    cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
    return _connect_rings(np.array([np.column_stack([r * cos, r * sin, np.full_like(cos, z)]) for z, r in profile]))


def _build_lying_solid(kind: str, profile: Profile, standard_size: str | None = None) -> Solid:
    """Lays the revolved `profile` on its side, at the tilt that brings its center of mass lowest."""
    vertices, faces = _revolve_profile(profile)
    positions, radii = np.array([(position, np.mean(radius)) for position, radius in profile]).T
    samples = np.linspace(positions[0], positions[-1], 200)
    center = np.average(samples, weights=np.interp(samples, positions, radii) ** 2)
    across, up, along = (vertices - (0, 0, center)).T
    tilts = np.radians(np.linspace(-25, 25, 201))[:, None]
    tilt = tilts[(along * np.sin(tilts) + up * np.cos(tilts)).min(axis=1).argmax(), 0]
    x, z = along * np.cos(tilt) - up * np.sin(tilt), along * np.sin(tilt) + up * np.cos(tilt)
    vertices = np.column_stack([x - (x.min() + x.max()) / 2, across, z - z.min()])
    return Solid(kind, vertices, faces, float(np.ptp(positions)), standard_size)


def _build_head_profile(style: str, radius: float, height: float, shank_radius: float) -> Profile:
    arc = np.linspace(0, np.pi / 2, 6)
    match style:
        case "socket":
            return [(0, 0.9 * radius), (0.1 * radius, radius), (height, radius)]
        case "hex":
            return [(0, 0.95 * radius), (0.12 * radius, radius * _HEXAGON_RADII), (height, radius * _HEXAGON_RADII)]
        case "pan":
            crown = zip(0.6 * height * (1 - np.cos(arc)), radius * (0.3 + 0.7 * np.sin(arc)), strict=True)
            return [*crown, (height, radius)]
        case "button":
            return [
                (height * 0.85 * part**2, radius * (0.4 + 0.6 * part)) for part in np.linspace(0, 1, 6).tolist()
            ] + [(height, radius)]
        case _:
            return [(0, radius), (height - radius + shank_radius, radius), (height, shank_radius)]


def build_screw(style: str, diameter: int, length: float, *, is_pointed: bool = False) -> Solid:
    """`length` is the nominal one, which includes only a countersunk head. A pointed screw has no standard size."""
    pitch, heads, _, _ = _METRIC_SIZES[diameter]
    (head_diameter, head_height), radius = heads[HEAD_STYLES.index(style)], diameter / 2
    total_length = length if style == "countersunk" else length + head_height
    positions = np.arange(head_height, total_length - pitch / 2, pitch / 2)
    radii = radius - 0.55 * pitch * (np.arange(len(positions)) % 2)
    if is_pointed:
        radii *= np.clip((total_length - positions) / (1.5 * diameter), 0, 1)
    profile = [
        (0, 0),
        *_build_head_profile(style, head_diameter / 2, head_height, radius),
        *zip(positions, radii, strict=True),
        (total_length, 0.1 if is_pointed else radius - 0.6 * pitch),
        (total_length, 0),
    ]
    if is_pointed:
        return _build_lying_solid("wood screw", profile)
    return _build_lying_solid(f"{style} screw", profile, f"M{diameter} x {length:g}")


def build_nut(diameter: int) -> Solid:
    pitch, _, (flats, height), _ = _METRIC_SIZES[diameter]
    bore, face, wall, chamfer = (diameter - pitch) / 2, 0.48 * flats, flats / 2 * _HEXAGON_RADII, 0.05 * flats
    lower_half: Profile = [(pitch / 2, bore), (0, diameter / 2), (0, face), (chamfer, wall)]
    profile = [*lower_half, *((height - z, radius) for z, radius in reversed(lower_half)), lower_half[0]]
    return Solid("nut", *_revolve_profile(profile), standard_size=f"M{diameter} nut")


def build_washer(diameter: int) -> Solid:
    inner, outer, height = _METRIC_SIZES[diameter][3]
    profile = [(0, outer / 2), (height, outer / 2), (height, inner / 2), (0, inner / 2)]
    return Solid("washer", *_revolve_profile(profile), standard_size=f"M{diameter} washer")


def build_disc(diameter: float, height: float) -> Solid:
    return Solid("disc", *_revolve_profile([(0, diameter / 2), (height, diameter / 2), (height, 0)]))


def build_pin(length: float, diameter: float) -> Solid:
    radius, chamfer = diameter / 2, 0.08 * diameter
    half: Profile = [(0, 0), (0, radius - chamfer), (chamfer, radius)]
    return _build_lying_solid("pin", [*half, *((length - position, radius) for position, radius in reversed(half))])


def build_prism(kind: str, corners: np.ndarray, height: float) -> Solid:
    """All (N, 2) `corners` must be visible from the origin."""
    levels = (1, 0), (1, height), (0, height)
    return Solid(kind, *_connect_rings(np.array([np.insert(corners * scale, 2, z, axis=1) for scale, z in levels])))


def build_block(length: float, width: float, height: float) -> Solid:
    return build_prism("block", np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length / 2, width / 2), height)


def sample_solid(index: int, rng: np.random.Generator) -> Solid:
    """Returns a solid of random dimensions. Consecutive values of `index` cycle through the kinds."""
    diameter, style = int(rng.choice(list(_METRIC_SIZES))), str(rng.choice(HEAD_STYLES))
    length = int(rng.choice([one for one in (8, 10, 12, 16, 20, 25, 30, 35, 40) if 2.4 <= one / diameter <= 8]))
    width = rng.uniform(7, 22)
    angles = (np.arange(7) + rng.uniform(-0.3, 0.3, 7)) * 2 * np.pi / 7
    corners = np.column_stack([1.6 * np.cos(angles), np.sin(angles)]) * rng.uniform(0.3, 0.6, (7, 1)) * width
    builders: list[Callable[[], Solid]] = [
        lambda: build_screw(style, diameter, length),
        lambda: build_nut(diameter),
        lambda: build_block(width * rng.uniform(1, 2), width, width * rng.uniform(0, 0.8)),
        lambda: build_screw("socket", diameter, length),
        lambda: build_washer(diameter),
        lambda: build_prism("irregular prism", corners, width * rng.uniform(0.03, 0.5)),
        lambda: build_screw(style, diameter, length, is_pointed=True),
        lambda: build_disc(width, width * math.exp(rng.uniform(-3, 0))),
        lambda: build_screw(style, diameter, length),
        lambda: build_pin(length, diameter),
    ]
    return builders[index % len(builders)]()

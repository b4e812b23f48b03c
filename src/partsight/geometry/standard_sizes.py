"""The ISO and DIN metric sizes of screws, nuts and washers from M2 to M16, and the one that fits a measurement."""

import math

from partsight.geometry.solid import SolidEstimate

_THREADS = (2, 2.5, 3, 4, 5, 6, 8, 10, 12, 16)
_LENGTHS = (3, 4, 5, 6, 8, 10, 12, 14, 16, 18, 20, 22, 25, 28, *range(30, 80, 5), *range(80, 210, 10))

# Each row has one value for each of `_THREADS`, and ends with the largest thread that the standard has.
_NUT_FLATS = (4, 5, 5.5, 7, 8, 10, 13, 16, 18, 24), (4, 5, 5.5, 7, 8, 10, 13, 17, 19, 24)  # ISO 4032, DIN 934
_WASHER_HOLES = (2.2, 2.7, 3.2, 4.3, 5.3, 6.4, 8.4, 10.5, 13, 17)
_WASHER_DIAMETERS = (
    (5, 6, 7, 9, 10, 12, 16, 20, 24, 30),  # ISO 7089
    (4.5, 5, 6, 8, 9, 11, 15, 18, 20, 28),  # ISO 7092
    (6, 8, 9, 12, 15, 18, 24, 30, 37, 50),  # DIN 9021
)
_HEX_HEAD_HEIGHTS = (1.4, 1.7, 2, 2.8, 3.5, 4, 5.3, 6.4, 7.5, 10)
_PROTRUDING_HEADS = (  # diameters and heights
    ((3.8, 4.5, 5.5, 7, 8.5, 10, 13, 16, 18, 24), _THREADS),  # socket, ISO 4762
    ((4, 5, 5.6, 8, 9.5, 12, 16, 20), (1.6, 2.1, 2.4, 3.1, 3.7, 4.6, 6, 7.5)),  # pan, ISO 7045
    ((4, 5, 6, 8, 10, 12, 16, 20), (1.6, 2, 2.4, 3.1, 3.8, 4.6, 6, 7.5)),  # pan, DIN 7985
    ((3.5, 4.7, 5.7, 7.6, 9.5, 10.5, 14, 17.5, 21, 28), (1.3, 1.5, 1.65, 2.2, 2.75, 3.3, 4.4, 5.5, 6.6, 8.8)),  # button
    ((3.8, 4.5, 5.5, 7, 8.5, 10, 13, 16), (1.3, 1.6, 2, 2.6, 3.3, 3.9, 5, 6)),  # cheese, DIN 84
    *((tuple(1.13 * flats for flats in row), _HEX_HEAD_HEIGHTS) for row in _NUT_FLATS),  # hexagon, across corners
)
_COUNTERSUNK_HEADS = (
    ((4, 5, 6, 8, 10, 12, 16, 20, 24, 30), (1.2, 1.5, 1.7, 2.3, 2.8, 3.3, 4.4, 5.5, 6.5, 7.5)),  # DIN 7991
    ((3.8, 4.7, 5.6, 7.5, 9.2, 11, 14.5, 18), (1.2, 1.5, 1.65, 2.2, 2.5, 3, 4, 5)),  # DIN 965
)

_UNDERSIZE = 0.04  # nominal diameters are maxima, and parts are made up to this fraction smaller
_THREAD_UNDERSIZE = 0.13  # a blurred thread is measured at its pitch diameter
_LENGTH_TOLERANCE_MM = 0.25
_MAX_COUNTERSUNK_RIM_DEPTH = 0.11  # from the end to the widest part of the head, over its diameter
_MIN_TIP_RATIO = 0.75  # a machine screw's tip is blunt
_NUT_HOLE_RATIOS, _WASHER_HOLE_RATIOS = (0.58, 1.1), (0.84, 1.1)  # less than 1, since the inner wall is in view


def _fits_diameter(measured: float, nominal: float, uncertainty: float, undersize: float = _UNDERSIZE) -> bool:
    return (1 - undersize) * nominal - uncertainty <= measured <= nominal + uncertainty


def _get_only_size(sizes: set[str]) -> str | None:
    return sizes.pop() if len(sizes) == 1 else None


def match_screw_size(solid: SolidEstimate, diameter_uncertainty: float) -> str | None:
    """Return the only size that fits, such as "M4 x 30", whose length includes only a countersunk head."""
    if not (screw := solid.screw) or screw.tip_diameter < _MIN_TIP_RATIO * screw.shank_diameter:
        return None
    is_countersunk = solid.length - screw.rim_distance < _MAX_COUNTERSUNK_RIM_DEPTH * solid.width
    length = solid.length if is_countersunk else screw.shoulder_distance
    length_uncertainty = solid.uncertainty if is_countersunk else solid.noise_uncertainty
    threads = set()
    for head in _COUNTERSUNK_HEADS if is_countersunk else _PROTRUDING_HEADS:
        for thread, diameter, height in zip(_THREADS, *head, strict=False):
            shoulder_depth = height - is_countersunk * (diameter - thread) / 4
            head_height_error = abs(solid.length - screw.shoulder_distance - shoulder_depth)
            if (
                _fits_diameter(screw.shank_diameter, thread, diameter_uncertainty, _THREAD_UNDERSIZE)
                and _fits_diameter(solid.width, diameter, diameter_uncertainty)
                and head_height_error <= math.hypot(solid.uncertainty, 0.1 * diameter)
            ):
                threads.add(thread)
    lengths = [one for one in _LENGTHS if abs(one - length) <= length_uncertainty + _LENGTH_TOLERANCE_MM]
    return _get_only_size({f"M{thread:g} x {one}" for thread in threads for one in lengths})


def match_nut_size(flats: float, hole_diameter: float, uncertainty: float) -> str | None:
    """Return the only size that fits, such as "M8 nut". `flats` is the width across flats."""
    return _get_only_size(
        {
            f"M{thread:g} nut"
            for row in _NUT_FLATS
            for thread, nominal in zip(_THREADS, row, strict=True)
            if _fits_diameter(flats, nominal, uncertainty)
            and _NUT_HOLE_RATIOS[0] <= hole_diameter / thread <= _NUT_HOLE_RATIOS[1]
        }
    )


def match_washer_size(diameter: float, hole_diameter: float, uncertainty: float) -> str | None:
    """Return the only size that fits, such as "M5 washer"."""
    return _get_only_size(
        {
            f"M{thread:g} washer"
            for row in _WASHER_DIAMETERS
            for thread, hole, nominal in zip(_THREADS, _WASHER_HOLES, row, strict=True)
            if _fits_diameter(diameter, nominal, uncertainty)
            and _WASHER_HOLE_RATIOS[0] <= hole_diameter / hole <= _WASHER_HOLE_RATIOS[1]
        }
    )

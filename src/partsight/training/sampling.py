"""Random backgrounds and poses, which the scenes of both networks share."""

import numpy as np

from partsight.synthesis import backgrounds, kinds, patterns
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.posing import tilt_sprite
from partsight.training.pool import Pool

# The probability that a part of each kind is tilted, and its largest tilt in radians.
_TILTS = {
    **dict.fromkeys(("box", "cylinder", "brick"), (0.9, 1.2)),
    **dict.fromkeys(("nut", "connector"), (0.45, 1.45)),
    "machine_screw": (0.7, 0.65),
}
_DEFAULT_TILT = (0.3, 0.6)
_TEXTURED_KINDS = ("blob", "assembly", "wrapped", "box", "ball", "disk", "cylinder")
_OVERLAYS = (
    (patterns.add_printed_pattern, 0.1),
    (patterns.add_tape, 0.03),
    (patterns.add_holes, 0.03),
    (patterns.add_tray, 0.08),
    (patterns.add_dark_patch, 0.04),
    (patterns.add_cast_shadow, 0.14),
)


def render_background(rng: np.random.Generator, size: tuple[int, int], pool: Pool) -> np.ndarray:
    """Returns (H, W, 3) floats in 0..255 for a `size` of (H, W)."""
    style = rng.random()
    if style < 0.1:
        image = patterns.render_belt(rng, size)
    elif style < 0.18:
        image = patterns.render_wood(rng, size)
    else:
        image = backgrounds.render_plain_background(rng, size, pool.textures)
    image = backgrounds.add_marks(rng, image)
    for add_overlay, probability in _OVERLAYS:
        if rng.random() < probability:
            image = add_overlay(rng, image)
    return image


def build_part(pool: Pool, kind: str, seed: int, *, variant: int = 0, pose: int = 0) -> Sprite:
    """As `kinds.build_sprite`, with a real texture on some plain shapes."""
    sprite = kinds.build_sprite(kind, seed, variant=variant, pose=pose)
    if kind in _TEXTURED_KINDS and seed % 4 == 0:
        return pool.apply_texture(sprite, np.random.default_rng([seed, variant]))
    return sprite


def sample_tilt(rng: np.random.Generator, kind: str, sprite: Sprite) -> Sprite:
    """Returns the sprite as it is, or as an oblique camera or an uneven support shows it."""
    probability, max_tilt = _TILTS.get(kind, _DEFAULT_TILT)
    if rng.random() > probability:
        return sprite
    return tilt_sprite(sprite, rng.uniform(0.15, max_tilt), rng.uniform(0, 2 * np.pi))

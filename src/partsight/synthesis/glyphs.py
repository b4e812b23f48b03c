"""Renders Kannada scene characters: glyphs from fonts on backgrounds, blurred, noisy, tilted and cropped."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from partsight.errors import FormatError, PartsightError, format_error
from partsight.synthesis import backgrounds
from partsight.synthesis.camera import simulate_camera

_VOWELS = "ಅಆಇಈಉಊಋೠಎಏಐಒಓಔ"
_CONSONANTS = "ಕಖಗಘಙಚಛಜಝಞಟಠಡಢಣತಥದಧನಪಫಬಭಮಯರಲವಶಷಸಹಳ"
_SIGNS = ("", *"\u0cbe\u0cbf\u0cc0\u0cc1\u0cc2\u0cc3\u0cc6\u0cc7\u0cc8\u0cca\u0ccb\u0ccc")
BASE_CHARACTERS = (*_VOWELS, *_CONSONANTS)
COMPOSED_CHARACTERS = tuple(consonant + sign for consonant in (*_CONSONANTS, "ಕ್ಷ", "ಜ್ಞ") for sign in _SIGNS)

_DEBIAN_FONTS = Path("/usr/share/fonts/truetype")
_FONT_NAMES = ("*Kannada*.ttf", "Gubbi.ttf", "Navilu.ttf")
_EM_SIZE_PX = 96
_MIN_CONTRAST = 55


def load_kannada_fonts(paths: Sequence[Path] = ()) -> list[ImageFont.FreeTypeFont]:
    """Without `paths`, those that Debian's packages install."""
    paths = paths or sorted(path for name in _FONT_NAMES for path in _DEBIAN_FONTS.rglob(name))
    if not paths:
        raise PartsightError("no Kannada font found; give --font FILE, or: apt-get install fonts-knda fonts-noto-core")
    if not features.check("raqm"):
        raise PartsightError("Pillow cannot shape Kannada here; install FriBiDi (on Debian, libfribidi0)")
    fonts = []
    for path in paths:
        try:
            fonts.append(ImageFont.truetype(path, _EM_SIZE_PX, layout_engine=ImageFont.Layout.RAQM))
        except OSError as error:
            raise FormatError(f"{path}: is no font ({format_error(error)})") from error
        if np.array_equal(rasterize_text("ಅ", fonts[-1]), rasterize_text("ಕ", fonts[-1])):
            raise FormatError(f"{path}: has no Kannada letters")
    return fonts


def rasterize_text(text: str, font: ImageFont.FreeTypeFont, weight: int = 0) -> np.ndarray:
    """Returns the coverage in 0..255, cropped to the glyphs. `weight` is an added stroke width in pixels."""
    left, top, right, bottom = map(round, font.getbbox(text, stroke_width=weight))
    image = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(image).text((-left, -top), text, 255, font, stroke_width=weight)
    return np.asarray(image.crop(image.getbbox()))


def render_scene_character(
    rng: np.random.Generator, text: str, fonts: Sequence[ImageFont.FreeTypeFont], side: int
) -> np.ndarray:
    """RGB, stretched to a square as a crop of a signboard would be."""
    glyph = rasterize_text(text, fonts[int(rng.integers(len(fonts)))], int(rng.choice([0, 0, 1, 2])))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    angle = rng.normal(0, 0.12)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # A scale above 1 crops the glyph, and the corners' jitter is the tilt of the board.
    corners = (
        (square - 0.5) @ rotation * rng.uniform(0.7, 1.08, 2)
        + 0.5
        + rng.normal(0, 0.04, (4, 2))
        + rng.normal(0, 0.03, 2)
    )
    warp = cv2.getPerspectiveTransform(
        (square * glyph.shape[::-1]).astype(np.float32), (corners * 2 * side).astype(np.float32)
    )
    coverage = cv2.resize(cv2.warpPerspective(glyph, warp, (2 * side,) * 2), (side,) * 2, interpolation=cv2.INTER_AREA)
    board = backgrounds.render_plain_background(rng, (side, side))
    while True:
        paint = (rng.uniform(0, 255, 3) * rng.choice([0.3, 1, 1.5])).clip(0, 255)
        if abs(paint.mean() - board.mean()) >= _MIN_CONTRAST:
            break
    sign = backgrounds.blend_images(board, paint.astype(np.float32), coverage.astype(np.float32) / 255)
    return simulate_camera(rng, cv2.GaussianBlur(sign, (0, 0), side / 64 * rng.choice([0.3, 0.8, 1.4])))

"""Colors and fonts."""

import colorsys
from contextlib import suppress
from functools import cache

from PIL import ImageFont

Color = tuple[int, int, int]
Font = ImageFont.FreeTypeFont

BACKGROUND_COLOR: Color = (24, 26, 31)
TEXT_COLOR: Color = (240, 241, 244)
MUTED_TEXT_COLOR: Color = (160, 165, 176)
HIGHLIGHT_COLOR: Color = (255, 190, 70)

# Pillow looks these up among the system's fonts: Linux, Windows, macOS.
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf", "FreeSerif.ttf"),
    *("segoeui.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),
    "Arial Unicode.ttf",
)


def get_class_color(index: int) -> Color:
    """Returns an RGB color. Successive hues differ by the golden angle, so that any number of them stay distinct."""
    red, green, blue = colorsys.hsv_to_rgb((0.58 + index * 0.382) % 1, (0.72, 0.5, 0.9)[index // 5 % 3], 1)
    return round(red * 255), round(green * 255), round(blue * 255)


@cache
def _load_font(name: str | None, size: int) -> Font | None:
    with suppress(OSError):
        font = ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
        return font if isinstance(font, Font) else None
    return None


def select_font(text: str, size: int) -> Font:
    """Returns the first font with a glyph for every character of `text`, or else Pillow's default. `size` is in px."""
    for name in () if text.isascii() else _SYSTEM_FONTS:
        if font := _load_font(name, size):
            missing_glyph = bytes(font.getmask("\uffff"))
            if all(bytes(font.getmask(character)) != missing_glyph for character in set(text) - {" "}):
                return font
    return _load_font(None, size)  # type: ignore[return-value]


def truncate_text(text: str, size: int, max_width: float) -> str:
    """Replaces the middle of `text` with dots, so that it is at most `max_width` pixels wide at font size `size`."""
    font = select_font(text, size)
    if font.getlength(text) <= max_width:
        return text
    candidates = (f"{text[:length]}...{text[-length:]}" for length in range(len(text) // 2, 0, -1))
    shortest = f"{text[:1]}...{text[-1:]}"
    return next((candidate for candidate in candidates if font.getlength(candidate) <= max_width), shortest)

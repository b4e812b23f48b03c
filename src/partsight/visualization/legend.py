"""The panel beside an overlay, with the counts and the warnings."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from partsight.visualization.style import (
    BACKGROUND_COLOR,
    HIGHLIGHT_COLOR,
    TEXT_COLOR,
    Color,
    select_font,
    truncate_text,
)
from partsight.visualization.tags import draw_tag, measure_tag


class LegendRow(NamedTuple):
    tag: str
    color: Color
    text: str
    part_count: int


def draw_legend(
    title: str, rows: Sequence[LegendRow], warnings: Sequence[str], font_size: int, min_height: int
) -> Image.Image:
    """The width depends only on `font_size`. The height exceeds `min_height` if the text needs it."""
    width, line_height = 20 * font_size, round(font_size * 1.9)
    warning_lines = [line for warning in warnings for line in [*textwrap.wrap(warning, 42), ""]]
    height = max(min_height, line_height * (len(rows) + 4) + font_size * len(warning_lines))
    legend = Image.new("RGB", (width, height), BACKGROUND_COLOR)
    draw, y = ImageDraw.Draw(legend), line_height
    draw.text((font_size, y), title, TEXT_COLOR, select_font("", round(font_size * 1.4)), "lm")
    half_tag_width = max((measure_tag(row.tag, font_size)[0] for row in rows), default=0)
    text_left = 1.6 * font_size + 2 * half_tag_width
    y += font_size // 2
    for row in rows:
        y += line_height
        draw_tag(draw, (font_size + half_tag_width, y), row.tag, row.color, font_size)
        text = truncate_text(row.text, font_size, width - text_left - 3.5 * font_size)
        draw.text((text_left, y), text, TEXT_COLOR, select_font(text, font_size), "lm")
        draw.text((width - font_size, y), str(row.part_count), TEXT_COLOR, select_font("", font_size), "rm")
    warning_font = select_font("", round(font_size * 0.8))
    text = "\n".join(warning_lines)
    draw.multiline_text((font_size, y + line_height), text, HIGHLIGHT_COLOR, warning_font, spacing=font_size // 5)
    return legend

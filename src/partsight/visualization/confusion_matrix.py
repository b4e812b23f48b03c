"""Draws a confusion matrix."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from partsight.visualization.style import (
    BACKGROUND_COLOR,
    HIGHLIGHT_COLOR,
    MUTED_TEXT_COLOR,
    TEXT_COLOR,
    get_class_color,
    select_font,
    truncate_text,
)

MAX_CLASSES = 100  # a larger matrix is unreadable
_CELL_PX, _MARGIN_PX, _FONT_SIZE = 36, 220, 13


def _draw_axis_labels(texts: Sequence[str], anchor: str) -> Image.Image:
    strip = Image.new("RGB", (_MARGIN_PX, _CELL_PX * len(texts)), BACKGROUND_COLOR)
    for row, text in enumerate(texts):
        position = _MARGIN_PX - 8 if anchor == "rm" else 8, (row + 0.5) * _CELL_PX
        ImageDraw.Draw(strip).text(
            position,
            truncate_text(text, _FONT_SIZE, _MARGIN_PX - 16),
            TEXT_COLOR,
            select_font(text, _FONT_SIZE),
            anchor,
        )
    return strip


def draw_confusion_matrix(counts: np.ndarray, row_names: Sequence[str], column_names: Sequence[str]) -> Image.Image:
    """`counts` has shape (rows, columns), with true classes in the rows and predicted classes in the columns."""
    image = Image.new(
        "RGB",
        (_MARGIN_PX + _CELL_PX * len(column_names) + 12, _MARGIN_PX + _CELL_PX * len(row_names) + 12),
        BACKGROUND_COLOR,
    )
    image.paste(_draw_axis_labels(row_names, "rm"), (0, _MARGIN_PX))
    image.paste(_draw_axis_labels(column_names, "lm").transpose(Image.Transpose.ROTATE_90), (_MARGIN_PX, 0))
    draw, font = ImageDraw.Draw(image), select_font("", _FONT_SIZE)
    draw.multiline_text((12, 12), "rows: true class\ncolumns: predicted class", MUTED_TEXT_COLOR, font)
    for (row, column), count in np.ndenumerate(counts):
        opacity = 0.15 + 0.6 * count / counts[row].sum() if count else 0.05
        color = TEXT_COLOR
        if count:
            color = get_class_color(0) if row_names[row] == column_names[column] else HIGHLIGHT_COLOR
        fill = tuple(
            round(background + opacity * (foreground - background))
            for background, foreground in zip(BACKGROUND_COLOR, color, strict=True)
        )
        x, y = _MARGIN_PX + column * _CELL_PX, _MARGIN_PX + row * _CELL_PX
        draw.rectangle((x, y, x + _CELL_PX - 2, y + _CELL_PX - 2), fill)
        draw.text((x + _CELL_PX / 2, y + _CELL_PX / 2), str(count or ""), TEXT_COLOR, font, "mm")
    return image

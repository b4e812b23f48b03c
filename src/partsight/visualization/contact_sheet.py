"""Contact sheets of captioned crops, for enrolled examples and for evaluation mistakes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Box
from partsight.visualization.style import (
    BACKGROUND_COLOR,
    HIGHLIGHT_COLOR,
    MUTED_TEXT_COLOR,
    TEXT_COLOR,
    get_class_color,
    select_font,
    truncate_text,
)

_TILE_PX, _GAP_PX, _FONT_SIZE, _MAX_COLUMNS = 144, 10, 12, 8
MAX_TILES = 24  # under one heading
MAX_HEADINGS = 100


@dataclass
class Tile:
    image: Image.Image
    caption_lines: Sequence[str]
    highlighted: bool = False


def create_thumbnail(image: ImagePyramid, box: Box, outline: np.ndarray | None = None) -> Image.Image:
    """Crops a square around `box`, and draws `outline` (shape (N, 2), in image pixels), or else the box."""
    x, y, width, height = box
    if outline is None or not len(outline):
        outline = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    top_left, bottom_right = outline.min(axis=0), outline.max(axis=0)
    scale_factor = max((bottom_right - top_left).max(), 8) * 1.25 / _TILE_PX
    origin = (top_left + bottom_right - scale_factor * _TILE_PX) / 2
    pixels, reduction = image.select_level(scale_factor)
    affine = np.column_stack([np.eye(2) * reduction, (reduction - scale_factor) / 2 - origin]) / scale_factor
    crop = cv2.warpAffine(pixels, affine, (_TILE_PX, _TILE_PX), borderValue=BACKGROUND_COLOR)
    cv2.polylines(
        crop, [((outline - origin) / scale_factor).astype(np.int32)], True, get_class_color(2), 1, cv2.LINE_AA
    )
    return Image.fromarray(crop)


def draw_tile_sheet(groups: Mapping[str, Sequence[Tile]]) -> Image.Image:
    """Draws each group under its heading. Highlighted tiles come first, so that `MAX_TILES` never drops them."""
    cell_width, cell_height, heading_height = _TILE_PX + _GAP_PX, _TILE_PX + 3 * _FONT_SIZE + _GAP_PX, 3 * _FONT_SIZE
    visible_groups = {
        title: sorted(tiles, key=lambda tile: not tile.highlighted)[:MAX_TILES] for title, tiles in groups.items()
    }
    visible_groups = dict(list(visible_groups.items())[:MAX_HEADINGS])
    column_count = max(min(max(map(len, visible_groups.values()), default=0), _MAX_COLUMNS), 3)
    heights = [heading_height + math.ceil(len(tiles) / column_count) * cell_height for tiles in visible_groups.values()]
    sheet = Image.new("RGB", (column_count * cell_width + _GAP_PX, sum(heights) + _GAP_PX), BACKGROUND_COLOR)
    draw, top = ImageDraw.Draw(sheet), 0
    for (title, tiles), height in zip(visible_groups.items(), heights, strict=True):
        text = title if len(tiles) == len(groups[title]) else f"{title} ({len(tiles)} of {len(groups[title])})"
        draw.text(
            (_GAP_PX, top + heading_height * 0.55),
            truncate_text(text, 17, sheet.width - 2 * _GAP_PX),
            TEXT_COLOR,
            select_font(text, 17),
            "lm",
        )
        for index, tile in enumerate(tiles):
            x, y = (
                _GAP_PX + index % column_count * cell_width,
                top + heading_height + index // column_count * cell_height,
            )
            sheet.paste(tile.image, (x, y))
            for row, line in enumerate(tile.caption_lines):
                position = x, y + _TILE_PX + 3 + row * (_FONT_SIZE + 3)
                draw.text(
                    position,
                    truncate_text(line, _FONT_SIZE, _TILE_PX),
                    HIGHLIGHT_COLOR if tile.highlighted else MUTED_TEXT_COLOR,
                    select_font(line, _FONT_SIZE),
                )
        top += height
    return sheet

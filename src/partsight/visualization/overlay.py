"""Draws a scene on its image: an outline and a number for each part, and a legend with the names."""

import itertools
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Part, Scene
from partsight.visualization.legend import LegendRow, draw_legend
from partsight.visualization.style import BACKGROUND_COLOR, TEXT_COLOR, Color, get_class_color, select_font
from partsight.visualization.tags import choose_tag_positions, draw_tag

_MIN_LONG_SIDE_PX, _MAX_LONG_SIDE_PX, _MAX_CROWDED_LONG_SIDE_PX = 960, 2000, 5000
_SUBPIXEL_BITS = 3
_MIN_CROWDED_COUNT = 50  # from this many parts, a tag beside a part could belong to its neighbor
_MIN_FONT_SIZE = 13
_CROWDED_FONT_FRACTION = 0.27  # of the side of a square with the median part's box area


def _compute_font_size(long_side: float) -> int:
    return round(long_side / 120) + 7


def _choose_scale(scene: Scene) -> tuple[float, int]:
    """Returns the zoom and the font size of tags. A crowded image is enlarged until its parts can carry their tags."""
    long_side = max(scene.width, scene.height)
    zoom = min(max(long_side, _MIN_LONG_SIDE_PX), _MAX_LONG_SIDE_PX) / long_side
    if len(scene.parts) < _MIN_CROWDED_COUNT:
        return zoom, _compute_font_size(long_side * zoom)
    fitting_size = _CROWDED_FONT_FRACTION * float(np.median([part.box[2] * part.box[3] for part in scene.parts])) ** 0.5
    zoom = min(max(zoom, _MIN_FONT_SIZE / max(fitting_size, 1)), _MAX_CROWDED_LONG_SIDE_PX / long_side)
    return zoom, min(max(round(fitting_size * zoom), _MIN_FONT_SIZE), _compute_font_size(long_side * zoom))


def _assign_colors(names: Sequence[str]) -> dict[str, Color]:
    return {name: get_class_color(index) for index, name in enumerate(dict.fromkeys(names))}


def _draw_polygon(canvas: np.ndarray, vertices: np.ndarray, color: Color, width: int) -> None:
    points = [((vertices - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)]
    for line_color, thickness in ((BACKGROUND_COLOR, width + 1), (color, width - 1)):
        cv2.polylines(canvas, points, True, line_color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_parts(
    pixels: np.ndarray,
    tags: Sequence[tuple[Part, str, Color]],
    regions: Mapping[str, np.ndarray],
    zoom: float,
    font_size: int,
    *,
    on_parts: bool,
) -> Image.Image:
    canvas, line_width = ImagePyramid(pixels).resample_image(1 / zoom).copy(), max(font_size // 8, 2)
    outlines = [np.array(part.outline) * zoom for part, _, _ in tags]
    for vertices in regions.values():
        _draw_polygon(canvas, vertices * zoom, TEXT_COLOR, line_width + 1)
    for (_, _, color), outline in zip(tags, outlines, strict=True):
        _draw_polygon(canvas, outline, color, line_width)
    image = Image.fromarray(canvas)
    draw = ImageDraw.Draw(image)
    for name, vertices in regions.items():
        corner = (vertices[vertices.sum(axis=1).argmin()].clip(0) * zoom + font_size / 2).tolist()
        font = select_font(name, _compute_font_size(max(image.size)))
        draw.text(corner, name, TEXT_COLOR, font, stroke_width=line_width, stroke_fill=BACKGROUND_COLOR)
    centers, texts = [np.multiply(part.center, zoom) for part, _, _ in tags], [text for _, text, _ in tags]
    positions = choose_tag_positions(outlines, centers, texts, image.size, font_size, on_parts=on_parts)
    for (_, text, color), position in zip(tags, positions, strict=True):
        draw_tag(draw, position, text, color, font_size)
    return image


def _append_legend(image: Image.Image, title: str, rows: Sequence[LegendRow], warnings: Sequence[str]) -> Image.Image:
    legend = draw_legend(title, rows, warnings, round(_compute_font_size(max(image.size)) * 1.15), image.height)
    result = Image.new("RGB", (image.width + legend.width, legend.height), BACKGROUND_COLOR)
    result.paste(image)
    result.paste(legend, (image.width, 0))
    return result


def draw_scene(
    pixels: np.ndarray, scene: Scene, names: Sequence[str] = (), regions: Mapping[str, np.ndarray] | None = None
) -> Image.Image:
    """Returns the annotated image with a legend on its right.

    Parts are numbered from 1, name by name and then group by group, so the legend gives a range of numbers for each.

    Args:
        pixels: uint8 RGB of shape (scene.height, scene.width, 3).
        scene: The result to draw.
        names: All class names, so that each gets the same color in every image.
        regions: (N, 2) vertices in pixels, by name.
    """
    colors = _assign_colors([*names, *scene.counts()])
    tags: list[tuple[Part, str, Color]] = []
    rows = []

    def get_class_key(part: Part) -> tuple[bool, str, int]:
        return part.name is None, part.name or "", part.group or 0

    for (_, name, group), members in itertools.groupby(sorted(scene.parts, key=get_class_key), get_class_key):
        color = colors[name] if name else get_class_color(len(colors) + group - 2) if group > 1 else TEXT_COLOR
        first = len(tags) + 1
        tags += [(part, str(number), color) for number, part in enumerate(members, first)]
        text = name or (f"unknown, group {group}" if len(scene.groups) > 1 else "unknown")
        numbers = f"{first}-{len(tags)}" if first < len(tags) else str(first)
        rows.append(LegendRow(numbers, color, text, len(tags) - first + 1))
    image = _draw_parts(pixels, tags, regions or {}, *_choose_scale(scene), on_parts=len(tags) >= _MIN_CROWDED_COUNT)
    return _append_legend(image, f"{len(tags)} part{'s' * (len(tags) != 1)}", rows, scene.warnings)


def draw_frame(
    pixels: np.ndarray, scene: Scene, names: Sequence[str], counts: Mapping[str | None, int], warnings: Sequence[str]
) -> Image.Image:
    """Like `draw_scene`, with each part's `id` as its tag, and a size that depends only on that of `pixels`.

    `counts` and `warnings` are those of the video so far. The key None stands for unknown parts.
    """
    colors: dict[str | None, Color] = {None: TEXT_COLOR}
    colors |= _assign_colors([*names, *filter(None, counts), *scene.counts()]).items()
    zoom, font_size = _choose_scale(Scene(None, scene.width, scene.height))
    tags = [(part, str(part.id), colors[part.name]) for part in scene.parts]
    image = _draw_parts(pixels, tags, {}, zoom, font_size, on_parts=True)  # beside parts, tags would flicker
    rows = [LegendRow("", colors[name], name or "unknown", count) for name, count in counts.items() if count]
    result = _append_legend(image, f"{sum(counts.values())} in total", rows, warnings)
    return result.crop((0, 0, result.width, image.height))

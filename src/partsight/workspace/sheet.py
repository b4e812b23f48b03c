"""The printable marker sheet: eight ArUco markers around a rectangle, on A4 or Letter paper."""

import io

import cv2
import numpy as np
from PIL import Image, ImageDraw

from partsight.errors import MarkersError
from partsight.geometry.lens import Lens
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.sheet_layout import (
    BAR_LENGTH_MM,
    BAR_TOP_MM,
    CAPTION_OUTLINES_MM,
    CENTERS_MM,
    CORNERS_MM,
    DICTIONARY,
    FIRST_ID,
    HEADER_CENTER_MM,
    MARKER_OUTLINES_MM,
    MARKER_SIDE_MM,
    MARKER_SPACING_MM,
    detect_marker_corners,
)
from partsight.visualization.style import select_font
from partsight.workspace.homography import MarkerDetection, fit_homography

__all__ = [
    "BAR_LENGTH_MM",
    "MARKER_SPACING_MM",
    "MAX_BAR_LENGTH_MM",
    "MIN_BAR_LENGTH_MM",
    "PAPER_SIZES_MM",
    "detect_sheet_markers",
    "render_sheet",
    "render_sheet_pdf",
]

PAPER_SIZES_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
MIN_BAR_LENGTH_MM, MAX_BAR_LENGTH_MM = 20, 500  # as printed

_MIN_MARKER_COUNT = 4
_DOTS_PER_MM, _TOP_MARGIN_MM = 20, 19


def render_sheet(paper: str = "a4") -> Image.Image:
    """Return the sheet as a 1-bit image at 20 pixels per millimeter. `paper` is a key of PAPER_SIZES_MM."""
    page = Image.new("1", [round(side * _DOTS_PER_MM) for side in PAPER_SIZES_MM[paper]], 1)
    origin, draw = (
        np.array([(PAPER_SIZES_MM[paper][0] - MARKER_SPACING_MM[0]) / 2, _TOP_MARGIN_MM]),
        ImageDraw.Draw(page),
    )

    def convert_to_dots(x: float, y: float) -> tuple[int, int]:
        return round((origin[0] + x) * _DOTS_PER_MM), round((origin[1] + y) * _DOTS_PER_MM)

    for marker_id, center in enumerate(CENTERS_MM, FIRST_ID):
        marker = cv2.aruco.generateImageMarker(DICTIONARY, marker_id, round(MARKER_SIDE_MM * _DOTS_PER_MM))
        page.paste(Image.fromarray(marker), convert_to_dots(*center - MARKER_SIDE_MM / 2))
    font = select_font("", 3 * _DOTS_PER_MM)
    page.paste(0, (*convert_to_dots(0, BAR_TOP_MM), *convert_to_dots(BAR_LENGTH_MM, BAR_TOP_MM + 2)))
    advice = "This bar must be 100 mm long. Print at actual size, not to fit the page."
    draw.text(convert_to_dots(BAR_LENGTH_MM + 5, BAR_TOP_MM + 1), advice, 0, font, "lm")
    draw.text(
        convert_to_dots(MARKER_SIDE_MM, HEADER_CENTER_MM),
        "partsight: this marker is 0, 0; x runs right and y runs down",
        0,
        font,
        "lm",
    )
    return page


def render_sheet_pdf(paper: str = "a4") -> bytes:
    pdf = io.BytesIO()
    render_sheet(paper).save(pdf, "PDF", resolution=_DOTS_PER_MM * 25.4, title="partsight marker sheet")
    return pdf.getvalue()


def detect_sheet_markers(image: ImagePyramid, spacing: tuple[float, float], lens: Lens | None) -> MarkerDetection:
    """Fit the plane to the visible markers. `spacing` is MARKER_SPACING_MM times the printer's scale factor."""
    indices, corners = detect_marker_corners(image)
    if len(set(indices)) < len(indices):
        raise MarkersError("shows two marker sheets; keep one in view", len(set(indices)))
    if len(indices) < _MIN_MARKER_COUNT:
        raise MarkersError(
            f"shows {len(indices)} of the sheet's 8 markers; uncover them, and get the whole sheet in view",
            len(indices),
        )
    scale = np.divide(spacing, MARKER_SPACING_MM)
    homography, residuals_mm = fit_homography(corners.reshape(-1, 2), CORNERS_MM[indices].reshape(-1, 2) * scale, lens)
    outlines, captions = ((polygons * scale).tolist() for polygons in (MARKER_OUTLINES_MM, CAPTION_OUTLINES_MM))
    return MarkerDetection(homography, residuals_mm, outlines, len(CENTERS_MM) - len(indices), captions)

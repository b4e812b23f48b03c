"""The layout of the marker sheet, in millimeters from its first marker's center, and the detection of its markers."""

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid

MARKER_SPACING_MM = (234.0, 160.0)  # between the centers of the corner markers
MARKER_SIDE_MM = 16.8
BAR_LENGTH_MM = 100.0
BAR_TOP_MM, HEADER_CENTER_MM = MARKER_SPACING_MM[1] + 16, -5
CENTERS_MM = np.array([(0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1), (0.5, 1), (0, 1), (0, 0.5)]) * MARKER_SPACING_MM
FIRST_ID = 40  # avoids the low ids that other marker sheets commonly use
DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)

_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_SEARCH_SIDE_PX = 900

CORNERS_MM = CENTERS_MM[:, None] + MARKER_SIDE_MM * _SQUARE
"""(8, 4, 2), in the order in which `detect_marker_corners` returns them."""
MARKER_OUTLINES_MM = CENTERS_MM[:, None] + (MARKER_SIDE_MM + 3) * _SQUARE
CAPTION_OUTLINES_MM = np.array(
    [(58, HEADER_CENTER_MM) + (100, 8) * _SQUARE, (105, BAR_TOP_MM + 1) + (220, 9) * _SQUARE]
)
"""Around the line of text at the top, and around the bar and its text."""


def detect_marker_corners(image: ImagePyramid) -> tuple[list[int], np.ndarray]:
    """Return the indices of the N visible markers, and their (N, 4, 2) corners in pixels."""
    pixels, reduction = image.select_level(max(image.width, image.height) / _SEARCH_SIDE_PX)
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = max(pixels.shape) // 40 | 3
    corners, marker_ids, _ = cv2.aruco.ArucoDetector(DICTIONARY, settings).detectMarkers(pixels)
    indices = np.ravel([] if marker_ids is None else marker_ids).astype(int) - FIRST_ID
    is_own = (indices >= 0) & (indices < len(CENTERS_MM))
    return indices[is_own].tolist(), (np.reshape(corners, (-1, 4, 2))[is_own].astype(float) + 0.5) * reduction

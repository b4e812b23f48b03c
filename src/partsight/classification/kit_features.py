"""The kit paper's handcrafted SVM features. Each function takes an (H, W, 3) RGB crop."""

import cv2
import numpy as np

_SIDE = 150
_HUE_BIN_COUNT = 18
_EXTREMUM_COUNT = 10
_SCALES = range(1, 8)


def _convert_to_hsv(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2HSV)


def compute_aspect_hue_features(pixels: np.ndarray) -> np.ndarray:
    """Return the aspect ratio, mean hue and mean saturation."""
    return np.array([max(pixels.shape[:2]) / min(pixels.shape[:2]), *cv2.mean(_convert_to_hsv(pixels))[:2]], np.float32)


def compute_color_features(pixels: np.ndarray) -> np.ndarray:
    """Return the mean hue, mean saturation and a normalized 18-bin hue histogram."""
    hsv = _convert_to_hsv(pixels)
    histogram = cv2.calcHist([hsv], [0], None, [_HUE_BIN_COUNT], [0, 180]).ravel() / _SIDE**2
    return np.array([*cv2.mean(hsv)[:2], *histogram], np.float32)


def compute_censure_features(pixels: np.ndarray) -> np.ndarray:
    """Return the ten strongest scale-space extrema of a center-surround box filter (Agrawal et al., 2008)."""
    resized = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    gray = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY).astype(np.float32)
    responses = np.abs(
        [cv2.blur(gray, (2 * scale + 1,) * 2) - cv2.blur(gray, (4 * scale + 1,) * 2) for scale in _SCALES]
    )
    local_maxima = np.array([cv2.dilate(layer, np.ones((3, 3), np.uint8)) for layer in responses])
    peaks = responses[1:-1][
        responses[1:-1] >= np.max([local_maxima[:-2], local_maxima[1:-1], local_maxima[2:]], axis=0)
    ]
    return np.sort(np.concatenate([peaks, np.zeros(_EXTREMUM_COUNT, np.float32)]))[: -_EXTREMUM_COUNT - 1 : -1]

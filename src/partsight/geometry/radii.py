"""The contour paper's boundary object function: the centroid-to-outline distance in sectors of two degrees."""

import cv2
import numpy as np

SECTOR_COUNT = 180
_UPSAMPLED_SIDE = 96  # smaller masks are enlarged, or their outline would skip sectors
_MIN_CONTRAST, _NOISE_FACTOR = 15, 8
_GRADIENT_KERNEL = np.ones((2, 2), np.uint8)
_SECTOR_INDICES = np.arange(SECTOR_COUNT)


def extract_silhouette(pixels: np.ndarray) -> np.ndarray:
    """Return the mask of the largest region of an RGB crop that differs from its border, or an empty mask."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    border = np.sort(np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]]))
    background = int(border[len(border) // 2])
    noise = min(background - int(border[len(border) // 4]), int(border[3 * len(border) // 4]) - background)
    difference = cv2.absdiff(gray, np.full_like(gray, background))
    otsu_threshold, _ = cv2.threshold(difference, 0, 255, cv2.THRESH_OTSU)
    threshold = max(min(otsu_threshold, _MIN_CONTRAST + _NOISE_FACTOR * noise), _MIN_CONTRAST)
    _, mask = cv2.threshold(difference, threshold, 255, cv2.THRESH_BINARY)
    contours = sorted(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    return cv2.drawContours(mask, contours[:-1], -1, 0, cv2.FILLED)


def align_to_longest_radius(radii: np.ndarray) -> np.ndarray:
    """Rotate `radii` to start at the maximum, for rotation invariance. An empty sector repeats the previous one."""
    start = int(radii.argmax())
    rotated = np.concatenate([radii[start:], radii[:start]])
    return np.asarray(rotated[np.maximum.accumulate(_SECTOR_INDICES * (rotated > 0))])


def compute_radii(mask: np.ndarray) -> np.ndarray:
    """Return 180 radii as fractions of the longest, ordered from +x toward +y, or zeros for an empty `mask`.

    Where a concave outline crosses a sector several times, the outermost crossing is used.
    """
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        return np.zeros(SECTOR_COUNT, np.float32)
    mask = cv2.copyMakeBorder(mask[y : y + height, x : x + width], 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    if (resize_factor := _UPSAMPLED_SIDE / max(width, height)) > 1.5:
        mask = cv2.threshold(cv2.resize(mask, None, fx=resize_factor, fy=resize_factor), 127, 255, cv2.THRESH_BINARY)[1]
    moments = cv2.moments(mask, True)
    center = np.array([moments["m10"], moments["m01"]], np.float32) / moments["m00"] + 0.5
    # The outline's points are the pixel corners at which foreground and background meet.
    corners = cv2.findNonZero(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _GRADIENT_KERNEL)).reshape(-1, 2) - center
    angles = np.arctan2(corners[:, 1], corners[:, 0])
    radii = np.zeros(SECTOR_COUNT)
    sectors = np.floor(angles * (SECTOR_COUNT / 2 / np.pi)).astype(int)
    np.maximum.at(radii, sectors, np.hypot(*corners.T))
    return (align_to_longest_radius(radii) / radii.max()).astype(np.float32)

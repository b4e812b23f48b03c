"""Scenes and steps that the browser tests share."""

import cv2
import numpy as np
from PIL import Image
from rig import STUDIO, TRAY_COUNTS

from partsight.synthesis.studio import capture_pixels

TRAY_LIST = "".join(f"{name},{count}\n" for name, count in TRAY_COUNTS.items())


def save_scene(name, designs, seed=1, studio=STUDIO):
    """Renders `designs` to the file `name`, and returns the center and the box of each."""
    compositor = studio.scatter_parts(designs, seed)
    Image.fromarray(capture_pixels(compositor)).save(name)
    masks = [compositor.labels == number for number in range(1, len(designs) + 1)]
    centers = [np.argwhere(mask).mean(axis=0)[::-1] for mask in masks]
    return centers, [cv2.boundingRect(mask.view(np.uint8)) for mask in masks]


def teach_selection(tab, name):
    tab.fill("#name", name)
    tab.press("Teach")


def get_zoom(tab):
    return tab.run_script("return document.getElementById('image-space').getScreenCTM().a")


def select_card(name):
    return f'article[aria-label="{name}"]'

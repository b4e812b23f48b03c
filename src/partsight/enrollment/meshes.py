"""Renders example images of a part from its CAD file: from above, in its resting poses."""

import os
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor

from partsight.errors import FormatError, PartsightError
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.labels import Label, LabeledImage
from partsight.io.meshes import read_mesh
from partsight.synthesis.materials import BLACK, Material
from partsight.synthesis.mesh_views import RestingPose, find_resting_poses
from partsight.synthesis.studio import Studio, capture_pixels

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "in": 25.4, "m": 1000.0}
_METALS = {"steel": Material((0.8, 0.8, 0.82), 0.75, 0.6), "brass": Material((0.85, 0.68, 0.3), 0.75, 0.6)}
_DEFAULT_FINISHES = (_METALS["steel"], _METALS["steel"], Material((0.55, 0.55, 0.56)), BLACK._replace(gloss=0.6))
_IMAGE_SIDE_PX, _PART_LENGTH_PX = 288, 120


class MeshRenders(NamedTuple):
    images: list[LabeledImage]
    planes: list[Plane]
    note: str

    def calibrate_image(self, pixels: np.ndarray, _source_name: str | None) -> ImagePyramid:
        pairs = zip(self.images, self.planes, strict=True)
        return ImagePyramid(
            pixels, next(plane for image, plane in pairs if np.array_equal(np.asarray(image.source), pixels))
        )


def _select_finishes(color: str | None) -> list[Material]:
    if color is None:
        return list(_DEFAULT_FINISHES)
    if metal := _METALS.get(color.strip().lower()):
        return [metal] * 4
    try:
        red, green, blue = (0.06 + 0.8 * value / 255 for value in ImageColor.getrgb(color.strip())[:3])
    except ValueError as error:
        raise PartsightError(f"{color!r} is not a color; give steel, brass, a name such as red, or #3366cc") from error
    return [Material((red, green, blue), gloss=gloss) for gloss in (0.1, 0.3, 0.3, 0.7)]


def _render_example(
    pose: RestingPose, finish: Material, name: str, index: int, mm_per_unit: float
) -> tuple[LabeledImage, Plane]:
    is_pale = np.mean(finish.color) > 0.6 and (not finish.metalness or index % 2)
    studio = Studio(_IMAGE_SIDE_PX, _IMAGE_SIDE_PX, (70, 72, 74) if is_pale else (225, 223, 218))
    compositor, sprite = replace(studio, light_seed=index).create_compositor(), pose.to_sprite(finish)
    compositor.place_sprite(sprite, (_IMAGE_SIDE_PX / 2, _IMAGE_SIDE_PX / 2), _PART_LENGTH_PX, 77 * index)
    mm_per_pixel = mm_per_unit * sprite.length / pose.scale / _PART_LENGTH_PX
    x, y, width, height = cv2.boundingRect(compositor.labels.astype(np.uint8))
    image = LabeledImage(capture_pixels(compositor), [Label(name, (x, y, width, height))])
    return image, Plane(((mm_per_pixel, 0, 0), (0, mm_per_pixel, 0), (0, 0, 1)), is_rendered=True)


def render_mesh_examples(
    path: str | os.PathLike[str], name: str, *, color: str | None, unit: str | None
) -> MeshRenders:
    """Mesh files state no unit. Without one, it is millimeters, or meters where the part would be under 1 mm."""
    finishes = _select_finishes(color)
    if unit is not None and unit not in MM_PER_UNIT:
        raise PartsightError(f"{unit!r} is not a unit; choose {', '.join(MM_PER_UNIT)}")
    mesh = read_mesh(path)
    mm_per_unit = MM_PER_UNIT[unit or ("m" if mesh.extents.max() < 1 else "mm")]
    poses = [pose for pose in find_resting_poses(mesh) if pose.raster.mask.mean() > 0.004]
    if not poses:
        raise FormatError(f"{path}: is too thin or too scattered to be seen as one part")
    pairs = [(pose, finish) for pose in poses for finish in finishes[: 4 if pose.probability > 0.15 else 2]]
    examples = [_render_example(*pair, name, index, mm_per_unit) for index, pair in enumerate(pairs)]
    sides = " x ".join(f"{side * mm_per_unit:.3g}" for side in sorted(mesh.extents, reverse=True))
    note = f"{path}: taken to be {sides} mm (else give --unit), resting in {len(poses)} pose{'s' * (len(poses) > 1)}"
    return MeshRenders([image for image, _ in examples], [plane for _, plane in examples], note)

"""Loads the real training data: textures, images with label maps, and cut-outs of their parts."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from partsight.synthesis.canvas import Sprite, create_cutout_sprite

IGNORED_LABEL = 255
# Its desks hold loose objects that nobody labeled, so only the surroundings of its labels count as background.
_PARTLY_LABELED_RIG = "boards-desk"
# In the other rigs a class holds several different parts or faces, so only a single cut-out is an identity.
_IDENTITY_RIG_PREFIXES = ("boards", "caps", "cards", "chess-surfaces", "fruit", "pills-dish", "tiles", "xiangqi")
_MIN_CUTOUT_AREA = 200

type Identity = list[Sprite]
"""Cut-outs that show the same part."""


@dataclass
class LabeledImage:
    pixels: np.ndarray
    labels: np.ndarray  # 0 on the background, IGNORED_LABEL where unknown
    median_length: float  # of its parts, in pixels


@dataclass
class Pool:
    textures: list[np.ndarray]
    clutter: list[np.ndarray]
    images_by_rig: list[list[LabeledImage]]
    identities_by_rig: list[list[Identity]]

    @classmethod
    def load(cls, directory: Path, label_directory: Path) -> Self:
        """`label_directory` holds the maps of `outlining.write_label_maps`."""
        paths = sorted((directory / "textures").glob("*.jpg"))
        detailed_paths = [path for path in paths if path.name.startswith("full_")]
        pool = cls([_read_rgb(path) for path in paths + 2 * detailed_paths], [], [], [])
        for rig in sorted(label_directory.iterdir()):
            images, identities = _load_rig(directory / rig.name, rig)
            if rig.name == _PARTLY_LABELED_RIG:
                pool.clutter = [image.pixels for image in images]
                for image in images:
                    image.labels[cv2.dilate(image.labels, np.ones((17, 17), np.uint8)) == 0] = IGNORED_LABEL
            pool.images_by_rig.append(images)
            pool.identities_by_rig.append(identities)
        return pool

    def sample_identities(self, rng: np.random.Generator, count: int) -> list[Identity]:
        """Returns different parts of one rig. A rig is chosen by the square root of its number of cut-outs."""
        weights = np.sqrt([min(sum(map(len, rig)), 300) * (len(rig) >= count) for rig in self.identities_by_rig])
        rig = self.identities_by_rig[rng.choice(len(weights), p=weights / weights.sum())]
        return [rig[index] for index in rng.choice(len(rig), count, replace=False)]

    def apply_texture(self, sprite: Sprite, rng: np.random.Generator) -> Sprite:
        """Returns the sprite with part of a real image on it, for detail that the renderer cannot invent."""
        images = self.clutter if rng.random() < 0.6 else self.textures
        image, (height, width) = images[rng.integers(len(images))], sprite.color.shape[:2]
        top, left = rng.integers(np.array(image.shape[:2]) // 2)
        patch = cv2.resize(image[top : top + height, left : left + width], (width, height))
        return replace(sprite, color=np.dstack([patch, sprite.color[..., 3]]))


def _read_rgb(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _load_rig(directory: Path, label_directory: Path) -> tuple[list[LabeledImage], list[Identity]]:
    coco = json.loads((directory / "all.json").read_text(encoding="utf-8"))
    identity_key = "category_id" if directory.name.startswith(_IDENTITY_RIG_PREFIXES) else "id"
    images, identities = [], defaultdict(list)
    for record in coco["images"]:
        if not (path := label_directory / f"{record['id']}.png").exists():
            continue
        pixels, labels = _read_rgb(directory / record["file_name"]), np.array(Image.open(path))
        annotations = [one for one in coco["annotations"] if one["image_id"] == record["id"]]
        border_labels = np.unique(np.concatenate([labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()]))
        areas = np.bincount(labels.ravel(), minlength=len(annotations) + 1)
        for label, annotation in enumerate(annotations, 1):
            if label not in border_labels and areas[label] > _MIN_CUTOUT_AREA:
                identities[annotation[identity_key]].append(create_cutout_sprite(pixels, labels == label))
        images.append(LabeledImage(pixels, labels, float(np.median([max(one["bbox"][2:]) for one in annotations]))))
    return images, list(identities.values())

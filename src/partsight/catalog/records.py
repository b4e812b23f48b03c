"""The record types of a catalog."""

import hashlib
import io
import json
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from PIL import Image

from partsight.results import Box


@dataclass(frozen=True)
class PartInfo:
    """A class and its metadata."""

    name: str
    description: str = ""
    link: str = ""
    aliases: tuple[str, ...] = ()
    """Other names, such as its value in a bill of materials."""
    height_mm: float | None = None
    """Its height above the surface when it lies at rest, or None if that is not known."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "link": self.link,
            "aliases": self.aliases,
            "height_mm": self.height_mm,
        }

    def compute_field_digests(self) -> dict[str, str]:
        """Returns a short hash of each field's key and value, by the keys of `to_dict`."""
        return {item[0]: hashlib.sha256(json.dumps(item).encode()).hexdigest()[:10] for item in self.to_dict().items()}

    @property
    def revision(self) -> str:
        """Identifies the values of the fields. An edit that passes it fails if a field that it sets has changed."""
        return ".".join(self.compute_field_digests().values())


@dataclass(frozen=True)
class Edit:
    """An entry of the undo history."""

    id: int
    token: str
    """Random, so that it differs from that of an edit with the same `id` in another catalog or in a backup."""
    summary: str


@dataclass(frozen=True)
class Example:
    """A box in a stored image that contains one instance of the class `name`."""

    id: int
    name: str
    image_digest: str
    box: Box


@dataclass(frozen=True)
class NegativeExample:
    """A box in a stored image that the user marked as containing no part."""

    image_digest: str
    box: Box


class CorrectionKind(Enum):
    PART = "part"
    """The mask is one part."""
    DRAWN = "drawn"
    """The same, for a part that the user added with a box."""
    NO_PART = "no_part"
    """The mask is background."""
    ACCEPTED = "accepted"
    """It has no mask: the image contains no parts but those of this step and of later ones."""


@dataclass(frozen=True, eq=False)
class StoredMask:
    """A window of an image. See `geometry.shape.measure_mask` for the fields."""

    pixels: np.ndarray
    origin: tuple[float, float]
    scale_factor: float


@dataclass(frozen=True)
class Correction:
    """What the user stated about a region of one image. It overrules the pipeline and earlier corrections."""

    kind: CorrectionKind
    mask: StoredMask | None = None
    name: str | None = None
    """None leaves the name of a part to the classifier."""


@dataclass(frozen=True)
class TunedModels:
    """Fine-tuned ONNX models that replace the pretrained ones."""

    segmenter_onnx: bytes
    embedder_onnx: bytes
    logit_bias: dict[int, float]
    """By example id, the log odds that are added to that example's class."""


@dataclass(frozen=True)
class StoredImage:
    """An image and its file name, without its directory or metadata such as location, time and camera."""

    digest: str
    name: str
    jpeg: bytes

    @staticmethod
    def compute_digest(pixels: np.ndarray) -> str:
        """Returns the SHA-256 of the shape and content of a contiguous uint8 array."""
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(pixels.data)
        return digest.hexdigest()

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, name: str) -> StoredImage:
        """Encodes `pixels`, uint8 RGB of shape (height, width, 3)."""
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "JPEG", quality=95, subsampling=0)
        return cls(cls.compute_digest(pixels), name.encode(errors="replace").decode(), encoded.getvalue())

    def open_image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg), formats=["JPEG"])

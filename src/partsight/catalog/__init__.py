"""The catalog: classes, example images, corrections and fine-tuned models in one SQLite file."""

from partsight.catalog.records import (
    Correction,
    CorrectionKind,
    Edit,
    Example,
    NegativeExample,
    PartInfo,
    StoredImage,
    StoredMask,
    TunedModels,
)
from partsight.catalog.store import Catalog

__all__ = [
    "Catalog",
    "Correction",
    "CorrectionKind",
    "Edit",
    "Example",
    "NegativeExample",
    "PartInfo",
    "StoredImage",
    "StoredMask",
    "TunedModels",
]

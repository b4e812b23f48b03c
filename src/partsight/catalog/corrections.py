"""Reads and writes the `corrections` table. Callers that write hold a write transaction."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from partsight.catalog.database import Database
from partsight.catalog.history import insert_row, remove_rows
from partsight.catalog.records import Correction, CorrectionKind, StoredMask


def _encode_mask(mask: StoredMask) -> dict[str, object]:
    Image.fromarray(mask.pixels > 0).save(content := io.BytesIO(), "PNG")
    x, y = map(float, mask.origin)
    return {"x": x, "y": y, "scale": float(mask.scale_factor), "mask": content.getvalue()}


def _decode_mask(content: bytes, x: float, y: float, scale_factor: float) -> StoredMask:
    return StoredMask(np.array(Image.open(io.BytesIO(content), formats=["PNG"]).convert("L")), (x, y), scale_factor)


def insert_corrections(
    database: Database, edit_id: int, digest: str, signature: bytes, corrections: Iterable[Correction]
) -> None:
    for one in corrections:
        values = {"photo": digest, "signature": signature, "step": edit_id, "kind": one.kind.value, "name": one.name}
        insert_row(database, edit_id, "corrections", **values, **(_encode_mask(one.mask) if one.mask else {}))


def read_correction_steps(database: Database, digest: str) -> list[list[Correction]]:
    """Returns the corrections of the image `digest`, with a list for each edit, the oldest first."""
    steps: dict[int, list[Correction]] = {}
    query = """SELECT step, kind, name, mask, x, y, scale FROM corrections
        WHERE photo = ? AND removed IS NULL ORDER BY step, y, x"""
    for step, kind, name, content, *placement in database.execute(query, digest):
        mask = _decode_mask(content, *placement) if content else None
        steps.setdefault(step, []).append(Correction(CorrectionKind(kind), mask, name))
    return list(steps.values())


def rename_corrections(database: Database, edit_id: int, name: str, new_name: str | None) -> None:
    """With `new_name` None, the corrected parts keep their masks and lose their name."""
    database.execute(
        """INSERT INTO corrections SELECT photo, signature, step, kind, ?, x, y, scale, mask, ?, NULL
        FROM corrections WHERE name = ? AND removed IS NULL""",
        new_name,
        edit_id,
        name,
    )
    remove_rows(database, edit_id, "corrections", name=name)

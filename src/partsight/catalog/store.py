"""Reads and edits a catalog. Every edit is one transaction, and can be undone."""

import difflib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from partsight.catalog.corrections import insert_corrections, read_correction_steps, rename_corrections
from partsight.catalog.database import RANDOM_TOKEN_SQL, Database
from partsight.catalog.history import (
    BASELINE_SUMMARY,
    delete_history,
    insert_edit,
    insert_row,
    remove_rows,
    revert_edit,
)
from partsight.catalog.records import (
    Correction,
    CorrectionKind,
    Edit,
    Example,
    NegativeExample,
    PartInfo,
    StoredImage,
    TunedModels,
)
from partsight.catalog.validation import (
    check_distinct_name,
    check_revision,
    find_similar_name,
    validate_height,
    validate_link,
    validate_text,
)
from partsight.errors import CatalogError, ConflictError
from partsight.results import Box
from partsight.utils.names import fold_name, normalize_text, validate_name


def _build_box_columns(box: Box) -> dict[str, float]:
    return dict(zip(("x", "y", "width", "height"), map(float, box), strict=True))


class Catalog:
    """Classes, example images, corrections and fine-tuned models. Threads and processes can share one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """The first edit creates the file at `path`. Without a path, the catalog is in memory."""
        self.path = None if path is None else Path(path)
        self._database = Database(self.path)
        self._execute = self._database.execute
        self._insert_row, self._remove_rows = partial(insert_row, self._database), partial(remove_rows, self._database)
        self._open_edit_id: int | None = None

    def close(self) -> None:
        self._database.close()

    @property
    def is_missing(self) -> bool:
        """Whether the catalog has a path at which no file exists. Such a catalog reads as empty."""
        return self.path is not None and not self.path.exists()

    def check_exists(self) -> None:
        """Raises `CatalogError` if `is_missing`."""
        if self.is_missing:
            raise CatalogError(f"{self.path}: does not exist; check the path, or teach a part to create the catalog")

    def export_to(self, path: Path) -> None:
        """Writes a consistent copy of the current state, without the history, to the new file `path`."""
        self._execute("VACUUM INTO ?", str(path))
        with closing(Catalog(path)) as copy:
            copy._execute(f"UPDATE properties SET identity = {RANDOM_TOKEN_SQL}")
            copy.erase_history()

    def erase_history(self) -> int:
        """Permanently deletes forgotten parts, their images, earlier tunings and the undo history.

        Returns the number of deleted images. An image that a remaining example uses is kept.
        """
        with self.write_transaction():
            image_count = delete_history(self._database)
        self._execute("VACUUM")
        return image_count

    def read_transaction(self) -> AbstractContextManager[None]:
        """All reads in the block see the same state of the catalog."""
        return self._database.transaction(write=False)

    def write_transaction(self) -> AbstractContextManager[None]:
        """All writes in the block are committed together or not at all."""
        return self._database.transaction(write=True)

    def _query_integer(self, query: str) -> int:
        """Returns the single value of `query`, or 0 if it is null or the catalog has not been created."""
        rows = self._execute(query)
        return (rows[0][0] or 0) if rows else 0

    @property
    def last_edit_id(self) -> int:
        """The id of the latest edit, or 0 if there is none."""
        return self._query_integer("SELECT max(id) FROM edits")

    @property
    def last_edit(self) -> Edit | None:
        return next(iter(self.list_edits(1)), None)

    def list_edits(self, limit: int = 50) -> list[Edit]:
        """Returns the latest edits that have not been undone or erased, the newest first."""
        query = "SELECT id, token, summary FROM edits WHERE summary != ? ORDER BY id DESC LIMIT ?"
        return [Edit(*row) for row in self._execute(query, BASELINE_SUMMARY, limit)]

    @property
    def identity(self) -> str:
        """A random token that is fixed when the catalog is created or exported. Empty before the first edit."""
        rows = self._execute("SELECT identity FROM properties")
        return rows[0][0] if rows else ""

    def check_identity(self, identity: str) -> None:
        """Raises `ConflictError` if `identity` was read from another catalog."""
        if identity not in ("", self.identity):
            raise ConflictError("nothing was changed, because another catalog is open now")

    @property
    def revision(self) -> int:
        """Identifies the catalog's state: no two states have the same revision."""
        return self._query_integer("SELECT (max(id) << 32) + count(*) FROM edits")

    def list_parts(self) -> list[PartInfo]:
        query = "SELECT name, description, link, aliases, height FROM parts WHERE removed IS NULL ORDER BY name"
        return [
            PartInfo(name, description, link, tuple(json.loads(aliases)), height_mm)
            for name, description, link, aliases, height_mm in self._execute(query)
        ]

    def find_similar_name(self, name: str) -> str | None:
        """Returns the part whose name or alias differs from the new `name` only in case or spaces, if any."""
        return find_similar_name(normalize_text(name), self.list_parts())

    def get_part(self, name: str) -> PartInfo:
        """Raises `CatalogError`, with the most similar name, if there is no part called `name`."""
        parts = {part.name: part for part in self.list_parts()}
        if part := parts.get(normalize_text(name)):
            return part
        other_spellings = [known_name for known_name in parts if fold_name(known_name) == fold_name(name)]
        suggestions = other_spellings or difflib.get_close_matches(name, parts, 1)
        hint = f"did you mean {suggestions[0]!r}?" if suggestions else "`partsight parts list` shows the names"
        raise CatalogError(f"{name!r} is not in the catalog; {hint}")

    def list_examples(self) -> list[Example]:
        rows = self._execute(
            "SELECT number, name, photo, x, y, width, height FROM examples WHERE removed IS NULL ORDER BY number"
        )
        return [Example(row[0], row[1], row[2], row[3:]) for row in rows]

    def list_background_digests(self) -> list[str]:
        return [digest for (digest,) in self._execute("SELECT photo FROM bare_surfaces WHERE removed IS NULL")]

    def list_negative_examples(self) -> list[NegativeExample]:
        rows = self._execute("SELECT photo, x, y, width, height FROM marks WHERE removed IS NULL")
        return [NegativeExample(row[0], row[1:]) for row in rows]

    def get_planes(self) -> dict[str, str]:
        """Returns the calibration, as JSON, of each image that was enrolled in a workspace, by digest."""
        return dict(self._execute("SELECT photo, plane FROM planes WHERE removed IS NULL"))

    def get_image(self, digest: str) -> StoredImage:
        rows = self._execute("SELECT digest, title, jpeg FROM photos WHERE digest = ?", digest)
        if not rows:
            raise CatalogError(f"{self.path}: a photo was removed while it was being read; try again")
        return StoredImage(*rows[0])

    @contextmanager
    def begin_edit(self, summary: str) -> Iterator[int]:
        """Opens a write transaction, and yields the id of a new edit. Edits in the block become part of that one."""
        with self.write_transaction():  # excludes other threads, which therefore never see `_open_edit_id`
            outer_edit_id = self._open_edit_id
            self._open_edit_id = outer_edit_id or insert_edit(self._database, summary)
            try:
                yield self._open_edit_id
            finally:
                self._open_edit_id = outer_edit_id

    def _store_part(self, edit_id: int, part: PartInfo) -> None:
        self._remove_rows(edit_id, "parts", name=part.name)
        aliases = json.dumps(list(dict.fromkeys(part.aliases)), ensure_ascii=False)
        texts = {"name": part.name, "description": part.description, "link": part.link, "aliases": aliases}
        self._insert_row(edit_id, "parts", **texts, height=part.height_mm)

    def _store_example(self, edit_id: int, example: Example) -> None:
        box = _build_box_columns(example.box)
        self._insert_row(edit_id, "examples", number=example.id, name=example.name, photo=example.image_digest, **box)

    def add_parts(self, names: Iterable[str]) -> None:
        """Adds those of `names` that the catalog lacks, without examples."""
        with self.begin_edit("add parts") as edit_id:
            for name in sorted({*map(validate_name, names)} - {part.name for part in self.list_parts()}):
                self._store_part(edit_id, PartInfo(name))

    def _select_new_examples(self, examples: Sequence[Example]) -> list[Example]:
        """Drops the examples that are stored already. Raises if a box is stored under another name."""
        stored_names = {(example.image_digest, example.box): example.name for example in self.list_examples()}
        new_examples = []
        for example in examples:
            stored_name = stored_names.get((example.image_digest, example.box))
            if stored_name is None:
                new_examples.append(example)
            elif stored_name != example.name:
                image_name = self.get_image(example.image_digest).name
                raise CatalogError(
                    f"{image_name}: not taught as {example.name!r}, because it is taught as {stored_name!r}"
                )
        return new_examples

    def add_examples(
        self,
        summary: str,
        images: Iterable[StoredImage],
        examples: Sequence[Example],
        background_digests: Iterable[str] = (),
        *,
        negative_examples: Iterable[NegativeExample] = (),
        planes: Mapping[str, str] | None = None,
        replaced_examples: Iterable[Example | NegativeExample] = (),
    ) -> list[Example]:
        """Adds images and their annotations in one edit, and returns the new examples with their assigned ids.

        Args:
            summary: What `undo` reports for this edit.
            images: The images that the other arguments refer to by digest.
            examples: Their ids are ignored. One that is stored already is skipped. If its box is stored under
                another name, as after a concurrent enrollment, the whole edit fails with `CatalogError`.
            background_digests: Images that contain no part.
            negative_examples: Boxes that contain no part.
            planes: Calibrations as JSON, by digest.
            replaced_examples: Annotations to remove first.
        """
        with self.begin_edit(summary) as edit_id:
            for replaced in replaced_examples:
                table = "marks" if isinstance(replaced, NegativeExample) else "examples"
                self._remove_rows(edit_id, table, photo=replaced.image_digest, **_build_box_columns(replaced.box))
            for negative in negative_examples:
                self._insert_row(edit_id, "marks", photo=negative.image_digest, **_build_box_columns(negative.box))
            for digest, plane in (planes or {}).items():
                self._insert_row(edit_id, "planes", photo=digest, plane=plane)
            for image in images:
                self._execute(
                    "INSERT OR IGNORE INTO photos VALUES (?, ?, ?, ?)", image.digest, image.name, edit_id, image.jpeg
                )
            stored_backgrounds = set(self.list_background_digests())
            for digest in background_digests:
                if digest not in stored_backgrounds:
                    self._insert_row(edit_id, "bare_surfaces", photo=digest)
            first_id = self._query_integer("SELECT last_example FROM properties") + 1
            new_examples = [
                replace(example, id=example_id)
                for example_id, example in enumerate(self._select_new_examples(examples), first_id)
            ]
            self._execute("UPDATE properties SET last_example = last_example + ?", len(new_examples))
            self.add_parts(example.name for example in new_examples)
            for example in new_examples:
                self._store_example(edit_id, example)
            return new_examples

    def list_correction_signatures(self) -> list[bytes]:
        """Returns the signature that `add_corrections` was given for each image that has corrections."""
        return [row[0] for row in self._execute("SELECT DISTINCT signature FROM corrections WHERE removed IS NULL")]

    def list_drawn_names(self) -> set[str]:
        """Returns the names of the parts that corrections have added with a box."""
        query = "SELECT DISTINCT name FROM corrections WHERE kind = ? AND name IS NOT NULL AND removed IS NULL"
        return {name for (name,) in self._execute(query, CorrectionKind.DRAWN.value)}

    def list_correction_steps(self, digest: str) -> list[list[Correction]]:
        """Returns the corrections of the image `digest`, with a list for each edit, the oldest first."""
        return read_correction_steps(self._database, digest)

    def add_corrections(self, digest: str, signature: bytes, corrections: Sequence[Correction]) -> None:
        """Appends one step to the corrections of the image `digest`, which need not be stored itself."""
        with self.begin_edit("correct a photo") as edit_id:
            self.add_parts(one.name for one in corrections if one.name)
            insert_corrections(self._database, edit_id, digest, signature, corrections)

    def clear_corrections(self, digest: str) -> None:
        with self.begin_edit("clear the corrections of a photo") as edit_id:
            if not self.list_correction_steps(digest):
                raise CatalogError("the photo has no corrections")
            self._remove_rows(edit_id, "corrections", photo=digest)

    def describe(
        self,
        name: str,
        *,
        description: str | None = None,
        link: str | None = None,
        aliases: Sequence[str] | None = None,
        height_mm: float | None = None,
        clear_height: bool = False,
        revision: str | None = None,
        allow_similar: bool = False,
    ) -> None:
        """Sets the metadata of the part `name`. A field that is None keeps its value; `clear_height` unsets the height.

        Raises:
            ConflictError: If a field that is set here has changed since `revision`, the part's `PartInfo.revision`.
            NameConflictError: If a new alias resembles another part's name or alias, unless `allow_similar`.
        """
        with self.begin_edit(f"describe {self.get_part(name).name}") as edit_id:
            part = self.get_part(name)
            values = {"description": description, "link": link, "aliases": aliases}
            sets_height = clear_height or height_mm is not None
            fields = [key for key, value in values.items() if value is not None] + ["height_mm"] * sets_height
            check_revision(part, revision, fields)
            if description is not None:
                part = replace(part, description=validate_text(description))
            if link is not None:
                part = replace(part, link=validate_link(link))
            if sets_height:
                part = replace(part, height_mm=None if height_mm is None else validate_height(height_mm))
            if aliases is not None:
                previous_aliases, part = part.aliases, replace(part, aliases=tuple(map(validate_name, aliases)))
                other_parts = [other for other in self.list_parts() if other.name != part.name]
                owners = {text: other.name for other in other_parts for text in (other.name, *other.aliases)}
                for alias in (alias for alias in part.aliases if alias not in previous_aliases):
                    if alias in owners:
                        raise CatalogError(f"{alias!r} already stands for {owners[alias]!r}")
                    if not allow_similar:
                        check_distinct_name(alias, other_parts)
            self._store_part(edit_id, part)

    def rename(
        self, name: str, new_name: str, *, merge: bool = False, revision: str | None = None, allow_similar: bool = False
    ) -> None:
        """Renames a part. If `new_name` exists, `merge` must be set, and the two parts become one.

        Raises:
            ConflictError: If the part has changed since `revision`, its `PartInfo.revision`.
            NameConflictError: If `new_name` resembles another part's name or alias, unless `allow_similar`.
        """
        name, new_name = self.get_part(name).name, validate_name(new_name)
        if name == new_name:
            raise CatalogError(f"{name!r} has that name already")
        with self.begin_edit(f"rename {name} to {new_name}") as edit_id:
            check_revision(self.get_part(name), revision)
            part = replace(self.get_part(name), name=new_name)
            other_parts = [other for other in self.list_parts() if other.name != name]
            if not allow_similar:
                check_distinct_name(new_name, other_parts)
            if existing := next((other for other in other_parts if other.name == new_name), None):
                if not merge:
                    raise CatalogError(f"{new_name!r} exists already; merge them (--merge) to make the two one part")
                part = PartInfo(
                    new_name,
                    "; ".join(dict.fromkeys(filter(None, (existing.description, part.description)))),
                    existing.link or part.link,
                    existing.aliases + part.aliases,
                    part.height_mm if existing.height_mm is None else existing.height_mm,
                )
            examples = [example for example in self.list_examples() if example.name == name]
            self._remove_rows(edit_id, "parts", name=name)
            self._remove_rows(edit_id, "examples", name=name)
            self._store_part(edit_id, part)
            for example in examples:
                self._store_example(edit_id, replace(example, name=new_name))
            rename_corrections(self._database, edit_id, name, new_name)

    def forget(self, name: str, *, revision: str | None = None) -> None:
        """Removes a part and its examples. Its images stay in the file, for `undo`, until `erase_history`.

        Corrections keep their masks, and lose this name. See `rename` for `revision`.
        """
        name = self.get_part(name).name
        with self.begin_edit(f"forget {name}") as edit_id:
            check_revision(self.get_part(name), revision)
            self._remove_rows(edit_id, "parts", name=name)
            self._remove_rows(edit_id, "examples", name=name)
            rename_corrections(self._database, edit_id, name, None)

    def forget_example(self, number: int, *, part_name: str | None = None) -> None:
        """Removes the example with the id `number`. With `part_name`, it must be an example of that part."""
        name = part_name and self.get_part(part_name).name
        if not any(example.id == number and name in (None, example.name) for example in self.list_examples()):
            owner = f" of {name!r}" if name else ""
            raise CatalogError(f"there is no example {number}{owner}; `partsight parts show NAME` lists the numbers")
        with self.begin_edit(f"forget example {number}") as edit_id:
            self._remove_rows(edit_id, "examples", number=number)

    @property
    def tuning_edit_id(self) -> int:
        """The id of the edit that stored the active models, or 0 for the pretrained ones."""
        return self._query_integer("SELECT max(added) FROM tunings WHERE removed IS NULL")

    def get_tuned_models(self) -> TunedModels | None:
        rows = self._execute("SELECT finder, describer, boldness FROM tunings WHERE added = ?", self.tuning_edit_id)
        if not rows:
            return None
        segmenter_onnx, embedder_onnx, biases = rows[0]
        logit_bias = {int(example_id): bias for example_id, bias in json.loads(biases).items()}
        return TunedModels(segmenter_onnx, embedder_onnx, logit_bias)

    def add_tuned_models(self, models: TunedModels) -> None:
        with self.begin_edit("tune") as edit_id:
            networks = {"finder": models.segmenter_onnx, "describer": models.embedder_onnx}
            self._insert_row(edit_id, "tunings", **networks, boldness=json.dumps(models.logit_bias))

    def drop_tuned_models(self) -> None:
        """Restores the models from before the last tuning, and keeps the examples that were added since."""
        if not self.tuning_edit_id:
            raise CatalogError(f"{self.path}: is not tuned, so there is no tuning to undo")
        with self.begin_edit("undo a tuning") as edit_id:
            self._remove_rows(edit_id, "tunings", added=self.tuning_edit_id)

    def undo(self, edit: int | None = None, *, token: str | None = None) -> str:
        """Reverts the last edit, or the edit with the id `edit` if no later one depends on it. Returns its summary.

        With `token`, raises `ConflictError` unless it is that edit's `Edit.token`.
        """
        if not self.last_edit_id:
            raise (CatalogError if token is None else ConflictError)("there is nothing to undo")
        with self.write_transaction():
            return revert_edit(self._database, self.last_edit_id if edit is None else edit, token)

    def read_cache_entry(self, model_key: str, item_key: str) -> dict[str, np.ndarray] | None:
        rows = self._execute("SELECT arrays FROM cache WHERE networks = ? AND item = ?", model_key, item_key)
        if not rows:
            return None
        with np.load(io.BytesIO(rows[0][0]), allow_pickle=False) as arrays:
            return dict(arrays)

    def list_cache_keys(self, model_key: str) -> set[str]:
        return {item_key for (item_key,) in self._execute("SELECT item FROM cache WHERE networks = ?", model_key)}

    def write_cache_entries(self, model_key: str, entries: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        """Stores `entries` under `model_key`, and deletes those of other models. `cache_keys` defines their keys."""
        with self.write_transaction():
            # Unlike `!=`, the two range conditions use the index.
            self._execute("DELETE FROM cache WHERE networks < ?1 OR networks > ?1", model_key)
            for item_key, arrays in entries.items():
                content = io.BytesIO()
                np.savez(content, allow_pickle=False, **arrays)
                self._execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", model_key, item_key, content.getvalue())

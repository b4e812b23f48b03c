"""The edit history of a catalog: recording an edit, reverting one, and erasing all of them."""

import json

from partsight.catalog.cache_keys import delete_cache_entries, delete_unused_cache_entries
from partsight.catalog.database import RANDOM_TOKEN_SQL, Database
from partsight.errors import CatalogError, ConflictError

BASELINE_SUMMARY = ""
"""The summary of the edit that replaces an erased history. It cannot be undone."""

_VERSIONED_TABLES = ("parts", "examples", "bare_surfaces", "tunings", "planes", "marks", "corrections")
_IMAGE_USES = " UNION ".join(f"SELECT photo, added FROM {table}" for table in ("examples", "bare_surfaces", "marks"))
_NAME_USES = " UNION ALL ".join(f"SELECT name, added, removed FROM {table}" for table in ("examples", "corrections"))


def insert_edit(database: Database, summary: str) -> int:
    """Returns the id of a new edit. Ids are never reused."""
    statement = f"INSERT INTO edits (summary, token) VALUES (?, {RANDOM_TOKEN_SQL}) RETURNING id"
    return int(database.execute(statement, summary)[0][0])


def insert_row(database: Database, edit_id: int, table: str, /, **values: object) -> None:
    columns, placeholders = ", ".join(values), "?, " * len(values)
    database.execute(f"INSERT INTO {table} ({columns}, added) VALUES ({placeholders}?)", *values.values(), edit_id)


def remove_rows(database: Database, edit_id: int, table: str, /, **values: object) -> None:
    """Marks the current rows whose columns have these `values` as removed by `edit_id`."""
    conditions = " AND ".join(f"{column} = ?" for column in values)
    # A row that the same edit added is in no state that undo can restore.
    database.execute(f"DELETE FROM {table} WHERE added = ? AND {conditions}", edit_id, *values.values())
    database.execute(
        f"UPDATE {table} SET removed = ? WHERE {conditions} AND removed IS NULL", edit_id, *values.values()
    )


def _check_no_dependent_edit(database: Database, edit_id: int, summary: str) -> None:
    changed_later = (f"SELECT 1 FROM {table} WHERE added = ?1 AND removed > ?1" for table in _VERSIONED_TABLES)
    name_reused = "SELECT 1 FROM parts old JOIN parts new USING (name) WHERE old.removed = ?1 AND new.added > ?1"
    if any(database.execute(query, edit_id) for query in (*changed_later, name_reused)):
        raise CatalogError(f"{summary!r} cannot be undone, because a later edit builds on it")


def _transfer_shared_rows(database: Database, edit_id: int) -> None:
    """Reassigns each part, image and plane that `edit_id` added to the first later edit that uses it."""
    first_use_queries = {
        "parts": f"""SELECT min(added) FROM ({_NAME_USES}) WHERE name = parts.name AND added > ?1
            AND name NOT IN (SELECT name FROM parts old WHERE old.removed = ?1)""",
        "photos": f"SELECT min(added) FROM ({_IMAGE_USES}) WHERE photo = photos.digest AND added > ?1",
        "planes": f"SELECT min(added) FROM ({_IMAGE_USES}) WHERE photo = planes.photo AND added > ?1",
    }
    for table, first_use in first_use_queries.items():
        database.execute(f"UPDATE {table} SET added = coalesce(({first_use}), added) WHERE added = ?1", edit_id)


def revert_edit(database: Database, edit_id: int, token: str | None) -> str:
    """Reverts one edit, keeps later ones, and returns its summary. The caller holds a write transaction."""
    rows = database.execute("SELECT summary, token FROM edits WHERE id = ?", edit_id)
    if token is not None and token not in (stored_token for _, stored_token in rows):
        raise ConflictError("that edit is not in this catalog: it is undone already, or was made in another catalog")
    if not rows:
        raise CatalogError("that edit is undone already, or the history was erased")
    ((summary, _),) = rows
    if summary == BASELINE_SUMMARY:
        raise CatalogError("there is nothing to undo, because the history was erased")
    _check_no_dependent_edit(database, edit_id, summary)
    _transfer_shared_rows(database, edit_id)
    for table in _VERSIONED_TABLES:
        database.execute(f"DELETE FROM {table} WHERE added = ?", edit_id)
        database.execute(f"UPDATE {table} SET removed = NULL WHERE removed = ?", edit_id)
    # A restored example or correction needs its part, which a later edit may have forgotten or renamed.
    orphans = f"""SELECT 1 FROM ({_NAME_USES}) WHERE removed IS NULL AND name IS NOT NULL
        AND name NOT IN (SELECT name FROM parts WHERE removed IS NULL)"""
    if database.execute(orphans):
        raise CatalogError(f"{summary!r} cannot be undone, because its part has since been renamed or forgotten")
    delete_cache_entries(database, edit_id)
    database.execute("DELETE FROM photos WHERE added = ?", edit_id)
    database.execute("DELETE FROM edits WHERE id = ?", edit_id)
    return summary


def _delete_unused_biases(database: Database) -> None:
    """Drops the logit biases of deleted examples."""
    example_ids = {str(example_id) for (example_id,) in database.execute("SELECT number FROM examples")}
    for row_id, content in database.execute("SELECT rowid, boldness FROM tunings"):
        biases = {key: bias for key, bias in json.loads(content).items() if key in example_ids}
        database.execute("UPDATE tunings SET boldness = ? WHERE rowid = ?", json.dumps(biases), row_id)


def delete_history(database: Database) -> int:
    """Deletes all that only undo could restore, and returns the number of deleted images.

    The caller holds a write transaction.
    """
    for table in _VERSIONED_TABLES:
        database.execute(f"DELETE FROM {table} WHERE removed IS NOT NULL")
    database.execute("DELETE FROM tunings WHERE added < (SELECT max(added) FROM tunings)")
    _delete_unused_biases(database)
    used_digests = f"SELECT photo FROM ({_IMAGE_USES})"
    database.execute(f"DELETE FROM planes WHERE photo NOT IN ({used_digests})")
    deleted_images = database.execute(f"DELETE FROM photos WHERE digest NOT IN ({used_digests}) RETURNING 1")
    delete_unused_cache_entries(database)
    # Edit ids are never reused, so the baseline gives the catalog a revision that it has not had before.
    database.execute("DELETE FROM edits")
    insert_edit(database, BASELINE_SUMMARY)
    return len(deleted_images)

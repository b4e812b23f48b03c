"""The SQLite file of a catalog: schema, migration and transactions. `docs/catalog.md` describes the format."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from partsight.errors import CatalogError, format_error

_APPLICATION_ID = int.from_bytes(b"PSGT")
_LOCK_TIMEOUT_S = 120

# An edit marks old rows as removed and adds new ones, so undoing it is the reverse.
_HISTORY_COLUMNS = "added INTEGER NOT NULL, removed INTEGER"
_FORMAT_1_STATEMENTS = (
    "CREATE TABLE edits (id INTEGER PRIMARY KEY AUTOINCREMENT, summary TEXT NOT NULL)",
    "CREATE TABLE photos (digest TEXT PRIMARY KEY, title TEXT NOT NULL, added INTEGER NOT NULL, jpeg BLOB NOT NULL)",
    f"CREATE TABLE bare_surfaces (photo TEXT NOT NULL, {_HISTORY_COLUMNS})",
    f"""CREATE TABLE parts (
        name TEXT NOT NULL, description TEXT NOT NULL, link TEXT NOT NULL, aliases TEXT NOT NULL,
        {_HISTORY_COLUMNS})""",
    f"""CREATE TABLE examples (
        number INTEGER NOT NULL, name TEXT NOT NULL, photo TEXT NOT NULL,
        x REAL, y REAL, width REAL, height REAL, {_HISTORY_COLUMNS})""",
    """CREATE TABLE cache (
        networks TEXT NOT NULL, item TEXT NOT NULL, arrays BLOB NOT NULL, PRIMARY KEY (networks, item))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_FORMAT_2_STATEMENTS = (
    f"""CREATE TABLE tunings (
        finder BLOB NOT NULL, describer BLOB NOT NULL, boldness TEXT NOT NULL, {_HISTORY_COLUMNS})""",
    f"CREATE TABLE planes (photo TEXT NOT NULL, plane TEXT NOT NULL, {_HISTORY_COLUMNS})",
    f"CREATE TABLE marks (photo TEXT NOT NULL, x REAL, y REAL, width REAL, height REAL, {_HISTORY_COLUMNS})",
)
RANDOM_TOKEN_SQL = "lower(hex(randomblob(16)))"
_FORMAT_3_STATEMENTS = (
    "CREATE TABLE properties (identity TEXT NOT NULL, last_example INTEGER NOT NULL)",
    f"INSERT INTO properties SELECT {RANDOM_TOKEN_SQL}, coalesce(max(number), 0) FROM examples",
    "ALTER TABLE edits ADD COLUMN token TEXT",
    f"UPDATE edits SET token = {RANDOM_TOKEN_SQL}",
    "ALTER TABLE parts ADD COLUMN height REAL",
    f"""CREATE TABLE corrections (
        photo TEXT NOT NULL, signature BLOB NOT NULL, step INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT,
        x REAL, y REAL, scale REAL, mask BLOB, {_HISTORY_COLUMNS})""",
    "CREATE INDEX corrections_by_photo ON corrections (photo) WHERE removed IS NULL",
    "CREATE INDEX corrections_by_signature ON corrections (signature) WHERE removed IS NULL",
)
_MIGRATIONS = (_FORMAT_1_STATEMENTS, _FORMAT_2_STATEMENTS, _FORMAT_3_STATEMENTS)
"""The statements at index `n` convert format `n` to format `n + 1`. Format 0 is an empty database."""
FORMAT_VERSION = len(_MIGRATIONS)


def _connect(target: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(target, timeout=_LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _apply_migrations(connection: sqlite3.Connection) -> None:
    """Brings the schema to `FORMAT_VERSION`. The caller holds the write lock."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    for new_version, statements in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {new_version}")


class Database:
    """A thread-safe connection. A missing or empty file reads as an empty catalog, and the first write creates it."""

    def __init__(self, path: Path | None) -> None:
        """With `path` None, the database is in memory."""
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._has_schema = False
        with self._lock_connection():
            self._load_schema()

    @contextmanager
    def _lock_connection(self) -> Iterator[None]:
        """Excludes other threads, and re-raises SQLite's errors as `CatalogError`."""
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                error_name = getattr(error, "sqlite_errorname", "")
                problem = "is not a partsight catalog" if error_name == "SQLITE_NOTADB" else "cannot be used"
                raise CatalogError(f"{self.path}: {problem} ({format_error(error)})") from error

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _connect(self.path or ":memory:")
        return self._connection

    def _load_schema(self) -> bool:
        """Returns whether the tables exist. On first access, validates the file and migrates an older format."""
        if self._has_schema or not (self.path and self.path.exists()):
            return self._has_schema
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application_id, version, table_count = self._get_connection().execute(query).fetchone()
        # SQLite treats a file of one byte as an empty database.
        has_content = table_count or application_id or version or self.path.stat().st_size == 1
        if has_content and application_id != _APPLICATION_ID:
            raise CatalogError(f"{self.path}: is not a partsight catalog")
        if version > FORMAT_VERSION:
            raise CatalogError(f"{self.path}: comes from a newer partsight (format {version}); upgrade to open it")
        if table_count and version < FORMAT_VERSION:
            self._migrate_file()
        self._has_schema = bool(table_count)
        return self._has_schema

    def _migrate_file(self) -> None:
        """Migrates the file in place. A read-only file is migrated in a copy in memory, which rejects writes too."""
        connection = self._get_connection()
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                _apply_migrations(connection)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                raise
            with closing(connection):
                self._connection = _connect(":memory:")
                connection.backup(self._connection)
            _apply_migrations(self._connection)
            self._connection.execute("PRAGMA query_only = ON")

    def execute(self, statement: str, *parameters: Any) -> list[Any]:
        """Returns the rows of `statement`, or no rows if the catalog has not been created yet."""
        with self._lock_connection():
            return self._get_connection().execute(statement, parameters).fetchall() if self._load_schema() else []

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """An atomic transaction, isolated from other processes. A nested transaction joins the outer one."""
        with self._lock_connection():
            is_nested = self._connection is not None and self._connection.in_transaction
            if is_nested or not (self._load_schema() or write):
                yield
                return
            connection, had_schema = self._get_connection(), self._has_schema
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                if not had_schema:
                    _apply_migrations(connection)
                    self._has_schema = True
                yield
                connection.commit()
            except BaseException:
                connection.rollback()
                self._has_schema = had_schema
                raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()

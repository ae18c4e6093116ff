"""A small SQL interface with versioned schemas, and its SQLite form."""

import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.files import make_home

T = TypeVar("T")

_ROWS_A_STATEMENT = 500


class StorageError(VerdictError):
    """The database cannot be opened, read or written."""

    reason = "storage_error"


class Database(ABC):
    """Safe between threads and processes. Statements use `?` and SQL that PostgreSQL shares."""

    @abstractmethod
    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement and return its rows."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Apply the statements inside wholly or not at all, while no other transaction runs."""

    @abstractmethod
    def close(self) -> None: ...

    def compact(self) -> None:  # noqa: B027
        """Give back the space of deleted rows, where the database does not do so itself."""

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        for some in _in_parts(rows):
            places = ", ".join([_places(some[0])] * len(some))
            values = [value for row in some for value in row]
            self.execute(f"INSERT INTO {table} VALUES {places} {on_conflict}", values)

    def execute_for(self, statement: str, keys: Sequence[str]) -> list[Any]:
        """Run a statement that ends in `IN` for any number of keys."""
        found = (self.execute(f"{statement} {_places(some)}", some) for some in _in_parts(keys))
        return [row for rows in found for row in rows]

    def migrate(self, part: str, steps: Sequence[str]) -> None:
        """Bring the tables of `part` up to date. Steps are only ever appended."""
        # Asked first, so that a database which is locked, or only to be read, still opens.
        current = "SELECT 1 FROM schema_versions WHERE part = ? AND version = ?"
        if not (self._has_versions() and self.execute(current, [part, len(steps)])):
            self._apply(part, steps)

    @abstractmethod
    def _has_versions(self) -> bool: ...

    def _apply(self, part: str, steps: Sequence[str]) -> None:
        with self.transaction():
            self.execute(
                "CREATE TABLE IF NOT EXISTS schema_versions"
                " (part TEXT PRIMARY KEY, version INTEGER NOT NULL)"
            )
            rows = self.execute("SELECT version FROM schema_versions WHERE part = ?", [part])
            version = rows[0][0] if rows else 0
            if version > len(steps):
                raise StorageError(
                    f"The {part} was written by a newer pytest-verdict.",
                    remedy="Upgrade pytest-verdict.",
                )
            for step in steps[version:]:
                self.execute(step)
            updating = "ON CONFLICT (part) DO UPDATE SET version = excluded.version"
            self.insert("schema_versions", [(part, len(steps))], updating)


def _in_parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[n : n + _ROWS_A_STATEMENT] for n in range(0, len(items), _ROWS_A_STATEMENT))


def _places(values: Sequence[object]) -> str:
    return f"({', '.join('?' * len(values))})"


class SQLite(Database):
    """It waits up to `patience` seconds for a lock."""

    def __init__(self, path: Path, patience: float) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._explained():
            make_home(path.parent)
            self._connection = sqlite3.connect(
                path, timeout=patience, isolation_level=None, check_same_thread=False
            )
            self._switch_to_wal(time.monotonic() + patience)
            self._connection.execute("PRAGMA synchronous = NORMAL")

    def _switch_to_wal(self, deadline: float) -> None:
        """Unlike other statements, this one does not wait for a busy database by itself."""
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explained():
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def _has_versions(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = 'schema_versions'"))

    def compact(self) -> None:
        # Otherwise the file keeps its size, and the deleted text.
        self.execute("VACUUM")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "Set EVALS_HOME to a writable folder, or delete the file if it is damaged."
            if _is_busy(error):
                remedy = "Close the program that holds it."
            problem = f"Cannot use this database ({error})."
            raise StorageError(problem, remedy=remedy, where=self._path) from error


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

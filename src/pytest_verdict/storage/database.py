"""The SQL database under the cache, the ledger and the history, and what those three share."""

import asyncio
import hashlib
import logging
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.files import make_home
from pytest_verdict.core.settings import Settings

T = TypeVar("T")

# Seconds to wait for a lock or an answer. Least for what a run can best do without.
_PATIENCE: dict[str, float] = {"cache": 5, "ledger": 10, "history": 30}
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


def shared_store(settings: Settings) -> str | None:
    """The URL of the team's store, if one is set. Refuses one that could never work."""
    if settings.store in (None, "none"):
        return None
    if find_spec("psycopg") is None:
        raise InputError(
            "A PostgreSQL store needs psycopg.",
            remedy="Install pytest-verdict with its `postgres` extra.",
            where=settings.origins.get("store"),
        )
    return settings.store


def connect(settings: Settings, part: str) -> Database:
    """A new connection to where `part` is kept. Raises `StorageError`."""
    if url := shared_store(settings):
        from pytest_verdict.storage.postgres import Postgres

        return Postgres(url, part, _PATIENCE[part])
    # A file for each part, so that CI can save or drop the cache apart from the rest.
    return SQLite(settings.home / f"{part}.db", _PATIENCE[part])


class Store:
    """The tables of one `part`, opened when first used. Methods block, and raise `StorageError`.

    An event loop calls them through `run` or `submit`, so that a lock stalls none of its deadlines.
    """

    def __init__(self, settings: Settings, part: str, schema: Sequence[str]) -> None:
        self._settings, self._part, self._schema = settings, part, schema
        self._opened: Database | None = None
        # Not a `ThreadPoolExecutor`, which takes no work while the interpreter exits.
        self._thread: threading.Thread | None = None
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def exists(self) -> bool:
        file = self._settings.home / f"{self._part}.db"
        return bool(self._opened or shared_store(self._settings)) or file.exists()

    @property
    def database(self) -> Database:
        if self._opened is None:
            database = self._connect()
            try:
                self._prepare(database)
            except StorageError:
                database.close()
                raise
            self._opened = database
        return self._opened

    def _connect(self) -> Database:
        return connect(self._settings, self._part)

    def _prepare(self, database: Database) -> None:
        database.migrate(self._part, self._schema)

    def _read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        """Looking at a store that does not exist yet creates nothing."""
        return self.database.execute(query, values) if self.exists else []

    def submit(self, method: Callable[..., object], *arguments: object) -> None:
        """Have the store's thread call `method`, in its turn."""
        if self._thread is None:
            name = f"verdict-{self._part}"
            self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
            self._thread.start()
        self._calls.put(partial(method, *arguments))

    async def run(self, method: Callable[..., T], *arguments: object) -> T:
        """As `submit`, and wait for the result."""
        future: Future[T] = Future()

        def call() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(method(*arguments))
                except Exception as error:
                    future.set_exception(error)

        self.submit(call)
        return await asyncio.wrap_future(future)

    def _serve(self) -> None:
        while call := self._calls.get():
            try:
                call()
            except Exception:
                logging.getLogger("pytest_verdict").exception("The %s failed.", self._part)

    def finish(self) -> None:
        """Wait for what was submitted. The database's patience bounds the wait."""
        if thread := self._thread:
            self._calls.put(None)
            self._thread = None
            thread.join()

    def close(self) -> None:
        self.finish()
        if database := self._opened:
            self._opened = None
            database.close()


class Outbox(Store):
    """A local file for the rows that `part` could not take, until a later run hands them over."""

    def __init__(self, settings: Settings, part: str, schema: Sequence[str]) -> None:
        super().__init__(settings, part, schema)
        # One for each store, whoever logs in to it.
        server = (shared_store(settings) or "").rpartition("@")[2].partition("?")[0]
        name = hashlib.sha256(server.encode()).hexdigest()[:8]
        self._path = settings.home / f"{part}-outbox-{name}.db"
        self._was_left = self._path.exists()

    @property
    def exists(self) -> bool:
        return self._was_left or self._opened is not None

    def _connect(self) -> Database:
        return SQLite(self._path, _PATIENCE[self._part])

    def hand_over(self, table: str, deliver: Callable[[list[Any]], object]) -> None:
        """Give the rows of `table` to `deliver`, some at a time."""
        first = f"FROM {table} ORDER BY rowid LIMIT 200"
        while self.exists:
            with self.database.transaction():
                if not (rows := self.database.execute(f"SELECT * {first}")):
                    return
                deliver(rows)
                self.database.execute("PRAGMA secure_delete = ON")
                self.database.execute(f"DELETE FROM {table} WHERE rowid IN (SELECT rowid {first})")

"""Opening the database that the settings ask for, and working on it away from the event loop."""

import asyncio
import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, SQLite, StorageError

T = TypeVar("T")
Part = Literal["cache", "ledger", "history"]

# Seconds to wait for a lock or an answer. Least for what a run can best do without.
_PATIENCE: dict[Part, float] = {"cache": 5, "ledger": 10, "history": 30}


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


def connect(settings: Settings, part: Part) -> Database:
    """A new connection to where `part` is kept. Raises `StorageError`."""
    if url := shared_store(settings):
        from pytest_verdict.storage.postgres import Postgres

        return Postgres(url, part, _PATIENCE[part])
    # A file for each part, so that CI can save or drop the cache apart from the rest.
    return SQLite(settings.home / f"{part}.db", _PATIENCE[part])


def open_part(settings: Settings, part: Part, schema: Sequence[str]) -> Database:
    """Raises `StorageError`, and then leaves nothing open."""
    return _migrated(connect(settings, part), part, schema)


def _migrated(database: Database, part: Part, schema: Sequence[str]) -> Database:
    try:
        database.migrate(part, schema)
    except StorageError:
        database.close()
        raise
    return database


class Outbox:
    """A local file for the rows that `part` could not take, until a later run hands them over."""

    def __init__(self, settings: Settings, part: Part, schema: Sequence[str]) -> None:
        # One for each store, whoever logs in to it.
        server = (shared_store(settings) or "").rpartition("@")[2].partition("?")[0]
        name = f"{part}-outbox-{hashlib.sha256(server.encode()).hexdigest()[:8]}.db"
        self._path, self._part, self._schema = settings.home / name, part, schema
        self._database: Database | None = None
        self.exists = self._path.exists()

    def open(self) -> Database:
        """Makes the file if need be. Raises `StorageError`."""
        if self._database is None:
            database = SQLite(self._path, _PATIENCE[self._part])
            self._database, self.exists = _migrated(database, self._part, self._schema), True
        return self._database

    def hand_over(self, table: str, deliver: Callable[[list[Any]], object]) -> None:
        """Give the rows of `table` to `deliver`, some at a time. Raises `StorageError`."""
        first = f"FROM {table} ORDER BY rowid LIMIT 200"
        while self.exists:
            with (database := self.open()).transaction():
                if not (rows := database.execute(f"SELECT * {first}")):
                    return
                deliver(rows)
                database.execute("PRAGMA secure_delete = ON")
                database.execute(f"DELETE FROM {table} WHERE rowid IN (SELECT rowid {first})")

    def close(self) -> None:
        if database := self._database:
            self._database = None
            database.close()


class StorageThread:
    """Runs calls in order, where one that blocks stalls no deadline on the event loop.

    Unlike a `ThreadPoolExecutor`, it still takes work while the interpreter exits.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def submit(self, call: Callable[[], T]) -> Future[T]:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            self._thread.start()
        future: Future[T] = Future()
        self._calls.put((call, future))
        return future

    async def run(self, call: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(call))

    def _serve(self) -> None:
        while job := self._calls.get():
            call, future = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    def finish(self) -> None:
        """Wait for what was submitted. The database's patience bounds the wait."""
        if thread := self._thread:
            self._calls.put(None)
            self._thread = None
            thread.join()

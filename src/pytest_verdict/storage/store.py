"""What the cache, the ledger and the history share: opening, a thread, and an outbox."""

import asyncio
import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, SQLite, StorageError

T = TypeVar("T")

# Seconds to wait for a lock or an answer. Least for what a run can best do without.
_PATIENCE: dict[str, float] = {"cache": 5, "ledger": 10, "history": 30}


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

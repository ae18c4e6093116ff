"""Model replies by a hash of all that shaped them: in the cache, or in a cassette to commit."""

import asyncio
import hashlib
import json
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import write_whole, writing_to
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, StorageError
from pytest_verdict.storage.store import Outbox, Store, shared_store

T = TypeVar("T")
_SCHEMA = [
    "CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]
_REPLACING = "ON CONFLICT (key) DO UPDATE SET reply = excluded.reply, saved_at = excluded.saved_at"
_UNLESS_OLDER = f"{_REPLACING} WHERE excluded.saved_at > replies.saved_at"

_FORMAT = 1
# How many characters of a key a run keeps, to find its calls again.
SHORT_KEY = 16
# How long a cache that failed to answer is left alone.
_REST_SECONDS = 30
# A cassette's lock that is older than this was left by a run that was killed.
_STALE_LOCK_SECONDS = 20
_log = logging.getLogger("pytest_verdict")


def cache_key(*request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class Holding(NamedTuple):
    """One model's replies. `newest` is a Unix time."""

    model: str
    replies: int
    characters: int
    newest: float


class StoredCall(NamedTuple):
    """`request` is the messages, with any `questions` beside them; `None` if it was not kept."""

    model: str
    request: Any
    reply: str


class Replies(Store):
    """The cache's table, as commands use it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "cache", _SCHEMA)

    def _prepare(self, database: Database) -> None:
        super()._prepare(database)
        with Outbox(self._settings, "cache", _SCHEMA) as left, suppress(StorageError):
            left.hand_over("replies", lambda rows: database.insert("replies", rows, _UNLESS_OLDER))

    def holdings(self) -> list[Holding]:
        rows = self._read(
            "SELECT model, COUNT(*), SUM(LENGTH(reply)), MAX(saved_at) FROM replies"
            " GROUP BY model ORDER BY model"
        )
        return [Holding(*row) for row in rows]

    def call(self, start_of_key: str) -> StoredCall | None:
        query = "SELECT model, reply FROM replies WHERE key BETWEEN ? AND ? LIMIT 1"
        for model, text in self._read(query, [start_of_key, start_of_key.ljust(64, "f")]):
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(text)
                return StoredCall(model, reply=entry["text"], request=entry.get("request"))
            return StoredCall(model, None, text)
        return None

    def clear(self, models: Sequence[str]) -> None:
        self.database.execute_for("DELETE FROM replies WHERE model IN", models)
        self.database.compact()


def stored_calls(settings: Settings, keys: Sequence[str]) -> list[StoredCall | None]:
    """For the start of each key, the call that the cache holds. Raises `StorageError`."""
    with Replies(settings) as replies:
        return [replies.call(key) for key in keys]


class Cache(Replies):
    """A run's cache, for one event loop. It obeys `--evals-cache`.

    A cache that cannot be used is a miss, never a failed run.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._takes_writes = True
        self._resting_until = 0.0
        self._warnings: set[str] = set()
        self._looking = asyncio.Lock()
        self._wanted: list[str] = []
        self._next_look: asyncio.Task[dict[str, str]] | None = None

    async def fetch(self, key: str) -> Any:
        """The JSON data kept under `key`, or `None`."""
        if self._settings.cache != "use":
            return None
        if self._next_look is None or self._next_look.done():
            self._next_look = asyncio.create_task(self._look())
        self._wanted.append(key)
        found = await asyncio.shield(self._next_look)
        with suppress(KeyError, ValueError):
            return json.loads(found[key])
        return None

    async def _look(self) -> dict[str, str]:
        """Keys gather while the last look is out: a trip to the thread costs more than a query."""
        async with self._looking:
            keys, self._wanted, self._next_look = self._wanted, [], None
            return await self.run(self._get, keys)

    def keep(self, key: str, model: str, reply: object) -> None:
        """Returns at once. A later `fetch` finds the reply."""
        if self._settings.cache != "off":
            self.submit(self._put, (key, model, json.dumps(reply), time.time()))

    @cached_property
    def _usable(self) -> Database | None:
        try:
            return self.database
        except StorageError as error:
            self._takes_writes = False
            if shared_store(self._settings):
                with suppress(StorageError):
                    self._opened = Replies(replace(self._settings, store=None)).database
                    self._warn("Using the local cache in place of the shared one.", error)
                    return self._opened
            self._warn("Running without the cache.", error)
            return None

    @cached_property
    def _outbox(self) -> Outbox:
        return Outbox(self._settings, "cache", _SCHEMA)

    def _get(self, keys: Sequence[str]) -> dict[str, str]:
        query, found = "SELECT key, reply FROM replies WHERE key IN", dict[str, str]()
        if (database := self._usable) and time.monotonic() >= self._resting_until:
            try:
                found.update(database.execute_for(query, keys))
            except StorageError as error:
                self._takes_writes = False
                self._resting_until = time.monotonic() + _REST_SECONDS
                self._warn("The cache cannot be read, so its replies are asked for again.", error)
        if self._outbox.exists:
            with suppress(StorageError):
                found.update(self._outbox.database.execute_for(query, keys))
        return found

    def _put(self, row: Sequence[object]) -> None:
        if (database := self._usable) and self._takes_writes:
            try:
                return database.insert("replies", [row], _REPLACING)
            except StorageError as error:
                self._takes_writes = False
                self._warn("New replies are set aside until the cache can take them.", error)
        try:
            self._outbox.database.insert("replies", [row], _REPLACING)
        except StorageError as error:
            self._warn("New replies are not kept, so another run will pay for them again.", error)

    def _warn(self, effect: str, cause: StorageError) -> None:
        if effect not in self._warnings:
            self._warnings.add(effect)
            _log.warning("%s %s", effect, cause)

    def close(self) -> None:
        super().close()
        vars(self).pop("_usable", None)
        if outbox := vars(self).pop("_outbox", None):
            outbox.close()


class Cassette:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._replies = self._load()
        self._new: dict[str, dict[str, Any]] = {}

    def get(self, key: str) -> dict[str, Any] | None:
        return self._new.get(key) or self._replies.get(key)

    def put(self, key: str, entry: dict[str, Any]) -> None:
        self._new[key] = entry

    def check_writable(self) -> None:
        """Raise now, before there are paid replies to lose."""
        folder = next(parent for parent in self._path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise self._error(f"Cannot write a cassette in {folder}.", "Choose another path.")

    def save(self) -> None:
        """Add the new replies to what the file holds now. With none, it is left untouched."""
        if not (new := self._new.copy()):
            return
        self._replies |= new
        for key in new:
            del self._new[key]
        try:
            with writing_to(self._path), self._turn():
                content = {"format": _FORMAT, "replies": self._load() | new}
                text = json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
                write_whole(self._path, text.encode(errors="backslashreplace"))
        except InputError as error:
            error.remedy += " The replies are in the cache, unless that is off."
            raise

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Runs that share the file, as shards do, take turns. This lock leaves no file behind."""
        from filelock import SoftFileLock, Timeout

        self._path.parent.mkdir(parents=True, exist_ok=True)
        path = self._path.with_name(f".{self._path.name}.lock")
        lock = SoftFileLock(path)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except Timeout:
                with suppress(FileNotFoundError):
                    if abs(time.time() - path.stat().st_mtime) > _STALE_LOCK_SECONDS:
                        path.unlink()
        try:
            yield
        finally:
            lock.release()

    def _load(self) -> dict[str, dict[str, Any]]:
        remedy = "Resolve any merge conflict in it, or delete it and record again."
        try:
            text = self._path.read_text(encoding="utf-8-sig")
            content = json.loads(text) if text.strip() else {"format": _FORMAT, "replies": {}}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            problem = f"Cannot read the cassette ({error.strerror})."
            raise self._error(problem, "Choose another path.") from None
        except ValueError as error:
            raise self._error(f"The cassette is not UTF-8 JSON ({error}).", remedy) from None
        match content:
            case {"format": int(found), "replies": _} if found > _FORMAT:
                raise self._error("A newer pytest-verdict wrote this.", "Upgrade pytest-verdict.")
            case {"format": int(), "replies": dict(replies)}:
                return replies
        raise self._error("This file is not a cassette.", "Give --evals-cassette another path.")

    def _error(self, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=self._path)


class Recent(Generic[T]):
    """The last few things that were put in, for any thread."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._items: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            return self._items.get(key)

    def put(self, key: str, item: T) -> None:
        with self._lock:
            self._items[key] = item
            if len(self._items) > self._most:
                self._items.popitem(last=False)


class MemoryCache(Cache):
    """Reads what is on disk, and keeps what is new in memory."""

    def __init__(self, settings: Settings, replies: Recent[object]) -> None:
        super().__init__(settings)
        self._replies = replies

    async def fetch(self, key: str) -> Any:
        found = self._replies.get(key) if self._settings.cache == "use" else None
        return await super().fetch(key) if found is None else found

    def keep(self, key: str, model: str, reply: object) -> None:
        if self._settings.cache == "use":
            self._replies.put(key, reply)

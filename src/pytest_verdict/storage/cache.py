"""Model replies by a hash of all that shaped them: in the cache, or in a cassette to commit."""

import hashlib
import json
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from filelock import SoftFileLock, Timeout

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import write_whole, writing_to
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import Outbox, StorageThread, open_part, shared_store
from pytest_verdict.storage.database import Database, StorageError

T = TypeVar("T")
_SCHEMA = [
    "CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]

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


def _open(settings: Settings) -> Database:
    """The cache, with the replies that an earlier run could not put in it."""
    database = open_part(settings, "cache", _SCHEMA)
    with closing(Outbox(settings, "cache", _SCHEMA)) as outbox, suppress(StorageError):
        outbox.hand_over("replies", partial(_insert, database, unless_newer=True))
    return database


def _insert(database: Database, rows: Sequence[Any], *, unless_newer: bool = False) -> None:
    database.execute(
        f"INSERT INTO replies VALUES {', '.join(['(?, ?, ?, ?)'] * len(rows))} ON CONFLICT (key)"
        " DO UPDATE SET reply = excluded.reply, saved_at = excluded.saved_at"
        + " WHERE excluded.saved_at > replies.saved_at"
        * unless_newer,
        [value for row in rows for value in row],
    )


def _select(database: Database, key: str) -> Any:
    with suppress(ValueError):
        for (reply,) in database.execute("SELECT reply FROM replies WHERE key = ?", [key]):
            return json.loads(reply)
    return None


def holdings(settings: Settings) -> list[Holding]:
    """What the cache holds. Raises `StorageError`."""
    with closing(_open(settings)) as database:
        rows = database.execute(
            "SELECT model, COUNT(*), SUM(LENGTH(reply)), MAX(saved_at) FROM replies"
            " GROUP BY model ORDER BY model"
        )
    return [Holding(*row) for row in rows]


class StoredCall(NamedTuple):
    """`request` is the messages, with any `questions` beside them; `None` if it was not kept."""

    model: str
    request: Any
    reply: str


def stored_calls(settings: Settings, keys: Sequence[str]) -> list[StoredCall | None]:
    """For the start of each key, the call that the cache holds. Raises `StorageError`."""
    if not (shared_store(settings) or (settings.home / "cache.db").exists()):
        return [None] * len(keys)

    def find(key: str) -> StoredCall | None:
        query = "SELECT model, reply FROM replies WHERE key BETWEEN ? AND ? LIMIT 1"
        for model, text in database.execute(query, [key, key.ljust(64, "f")]):
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(text)
                return StoredCall(model, reply=entry["text"], request=entry.get("request"))
            return StoredCall(model, None, text)
        return None

    with closing(_open(settings)) as database:
        return [find(key) for key in keys]


def clear(settings: Settings, models: Iterable[str]) -> None:
    """Delete the replies of `models`. Raises `StorageError`."""
    with closing(_open(settings)) as database:
        for model in models:
            database.execute("DELETE FROM replies WHERE model = ?", [model])
        database.compact()


class Cache:
    """Obeys `--evals-cache`. A cache that cannot be used is a miss, never a failed run.

    On an event loop use `fetch` and `keep`, since `get` and `put` may block.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._thread = StorageThread("verdict-cache")
        self._takes_writes = True
        self._resting_until = 0.0
        self._warnings: set[str] = set()

    @cached_property
    def _database(self) -> Database | None:
        try:
            return _open(self._settings)
        except StorageError as error:
            self._takes_writes = False
            if shared_store(self._settings):
                with suppress(StorageError):
                    local = _open(replace(self._settings, store=None))
                    self._warn("Using the local cache in place of the shared one.", error)
                    return local
            self._warn("Running without the cache.", error)
            return None

    @cached_property
    def _outbox(self) -> Outbox:
        return Outbox(self._settings, "cache", _SCHEMA)

    async def fetch(self, key: str) -> Any:
        if self._settings.cache != "use":
            return None
        return await self._thread.run(partial(self.get, key))

    def keep(self, key: str, model: str, reply: object) -> None:
        """Returns at once. A later `fetch` finds the reply."""
        if self._settings.cache != "off":
            self._thread.submit(partial(self.put, key, model, reply))

    def get(self, key: str) -> Any:
        """The JSON data kept under `key`, or `None`."""
        if self._settings.cache != "use":
            return None
        database = self._database
        with suppress(StorageError):
            if self._outbox.exists and (found := _select(self._outbox.open(), key)) is not None:
                return found
        if database and time.monotonic() >= self._resting_until:
            try:
                return _select(database, key)
            except StorageError as error:
                self._takes_writes = False
                self._resting_until = time.monotonic() + _REST_SECONDS
                self._warn("The cache cannot be read, so its replies are asked for again.", error)
        return None

    def put(self, key: str, model: str, reply: object) -> None:
        if self._settings.cache == "off":
            return None
        rows = [(key, model, json.dumps(reply), time.time())]
        if (database := self._database) and self._takes_writes:
            try:
                return _insert(database, rows)
            except StorageError as error:
                self._takes_writes = False
                self._warn("New replies are set aside until the cache can take them.", error)
        try:
            _insert(self._outbox.open(), rows)
        except StorageError as error:
            self._warn("New replies are not kept, so another run will pay for them again.", error)

    def _warn(self, effect: str, cause: StorageError) -> None:
        if effect not in self._warnings:
            self._warnings.add(effect)
            _log.warning("%s %s", effect, cause)

    def close(self) -> None:
        self._thread.finish()
        for name in ("_database", "_outbox"):
            if opened := self.__dict__.pop(name, None):
                opened.close()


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

    def get(self, key: str) -> Any:
        found = self._replies.get(key)
        return super().get(key) if found is None else found

    def put(self, key: str, model: str, reply: object) -> None:
        if self._settings.cache == "use":
            self._replies.put(key, reply)

"""Model replies by a hash of all that shaped them: in the cache, or in a cassette to commit."""

import hashlib
import json
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import write_whole
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import open_part, shared_store
from pytest_verdict.storage.database import Database, StorageError

T = TypeVar("T")
_SCHEMA = [
    "CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]

_FORMAT = 1


def cache_key(*request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class Holding(NamedTuple):
    """One model's replies. `newest` is a Unix time."""

    model: str
    replies: int
    characters: int
    newest: float


def _open(settings: Settings) -> Database:
    return open_part(settings, "cache", _SCHEMA)


def holdings(settings: Settings) -> list[Holding]:
    """What the cache holds. Raises `StorageError`."""
    with closing(_open(settings)) as database:
        rows = database.execute(
            "SELECT model, COUNT(*), SUM(LENGTH(reply)), MAX(saved_at) FROM replies"
            " GROUP BY model ORDER BY model"
        )
    return [Holding(*row) for row in rows]


def clear(settings: Settings, models: Iterable[str]) -> None:
    """Delete the replies of `models`. Raises `StorageError`."""
    with closing(_open(settings)) as database:
        for model in models:
            database.execute("DELETE FROM replies WHERE model = ?", [model])
        database.compact()


class Cache:
    """Obeys `--evals-cache`. A cache that cannot be used is a miss, never a failed run."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _database(self) -> Database | None:
        logger = logging.getLogger("pytest_verdict")
        if shared_store(self._settings):
            try:
                return _open(self._settings)
            except StorageError as error:
                logger.warning("Using the local cache in place of the shared one. %s", error)
        try:
            return _open(replace(self._settings, store=None))
        except StorageError as error:
            logger.warning("Running without the cache. %s", error)
            return None

    def get(self, key: str) -> Any:
        """The JSON data kept under `key`, or `None`."""
        if self._settings.cache == "use" and self._database:
            with suppress(StorageError, ValueError):
                for row in self._database.execute("SELECT reply FROM replies WHERE key = ?", [key]):
                    return json.loads(row[0])
        return None

    def put(self, key: str, model: str, reply: object) -> None:
        if self._settings.cache != "off" and self._database:
            with suppress(StorageError):
                self._database.execute(
                    "INSERT INTO replies VALUES (?, ?, ?, ?) ON CONFLICT (key)"
                    " DO UPDATE SET reply = excluded.reply, saved_at = excluded.saved_at",
                    [key, model, json.dumps(reply), time.time()],
                )

    def close(self) -> None:
        if database := self.__dict__.pop("_database", None):
            database.close()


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
        if not self._new:
            return
        content = {"format": _FORMAT, "replies": self._load() | self._new}
        text = json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
        try:
            write_whole(self._path, text.encode())
        except InputError as error:
            error.remedy += " The replies are in the cache, unless that is off."
            raise
        self._replies |= self._new
        self._new = {}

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

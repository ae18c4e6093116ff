"""Model replies, kept by a hash of everything that shaped them."""

import hashlib
import json
import logging
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import shared_store
from pytest_verdict.storage.database import Database, StorageError
from pytest_verdict.storage.opening import open_part

_SCHEMA = [
    "CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]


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

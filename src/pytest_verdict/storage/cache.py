"""Model replies, kept by a hash of everything that shaped them."""

import hashlib
import json
import logging
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import connect
from pytest_verdict.storage.database import Database, StorageError

_SCHEMA = [
    "CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT NOT NULL, reply TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]


def cache_key(*request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class Cache:
    """Obeys `--evals-cache`. A cache that cannot be used is a miss, never a failed run."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _database(self) -> Database | None:
        try:
            database = connect(self._settings, "cache")
            database.migrate("cache", _SCHEMA)
        except StorageError as error:
            logging.getLogger("pytest_verdict").warning("Running without the cache. %s", error)
            return None
        return database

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

"""Choosing the database that the settings ask for."""

from typing import Literal

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, SQLite


def connect(settings: Settings, part: Literal["cache", "ledger", "history"]) -> Database:
    """A new connection to where `part` is kept. Raises `StorageError`."""
    # A file for each part, so that CI can save or drop the cache apart from the rest.
    return SQLite(settings.home / f"{part}.db")

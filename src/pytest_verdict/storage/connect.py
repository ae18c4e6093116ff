"""Opening the database that the settings ask for, with its tables up to date."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, SQLite, StorageError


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


def connect(settings: Settings, part: Literal["cache", "ledger", "history"]) -> Database:
    """A new connection to where `part` is kept. Raises `StorageError`."""
    if url := shared_store(settings):
        from pytest_verdict.storage.postgres import Postgres

        return Postgres(url, part)
    # A file for each part, so that CI can save or drop the cache apart from the rest.
    return SQLite(settings.home / f"{part}.db")


def open_part(
    settings: Settings, part: Literal["cache", "ledger", "history"], schema: Sequence[str]
) -> Database:
    """Raises `StorageError`, and then leaves nothing open."""
    database = connect(settings, part)
    try:
        database.migrate(part, schema)
    except StorageError:
        database.close()
        raise
    return database

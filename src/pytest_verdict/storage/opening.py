"""Opening a database with its tables up to date."""

from collections.abc import Sequence
from typing import Literal

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import connect
from pytest_verdict.storage.database import Database, StorageError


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

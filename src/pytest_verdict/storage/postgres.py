"""PostgreSQL, for a team that shares its history, cache and ledger."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg

from pytest_verdict.core.text import one_line
from pytest_verdict.storage.database import Database, StorageError

# Out of `public`, which a host such as Supabase may serve to the world.
_SCHEMA = "verdict"
_CONNECT_SECONDS = 5
_RETRY_SECONDS = 10
_PASSWORDS = re.compile(r"://[^:/]*:(.*)@|password=([^&]*)")


class Postgres(Database):
    """Keeps nothing in the session and prepares nothing, so a transaction pooler will do."""

    def __init__(self, url: str, part: str) -> None:
        self._url = url
        self._part = part
        self._lock = threading.RLock()
        self._in_transaction = False
        with self._explained():
            self._connect()
        with self.transaction(_SCHEMA):
            # Asked first, because a role may use the schema without the right to create one.
            if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [_SCHEMA]):
                self.execute(f"CREATE SCHEMA {_SCHEMA}")

    def _connect(self) -> None:
        self._connected_at = time.monotonic()
        # A client-side cursor can send two statements in one round trip.
        self._connection = psycopg.connect(
            self._url,
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.ClientCursor,
            connect_timeout=_CONNECT_SECONDS,
            tcp_user_timeout=30_000,
            client_encoding="utf8",
        )

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        query = f"SET LOCAL search_path TO {_SCHEMA}; " + statement.replace("?", "%s")
        with self._lock, self._explained():
            self._reconnect_if_lost()
            cursor = self._connection.execute(query, values)
            cursor.nextset()
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        with self._lock, self._explained():
            self._reconnect_if_lost()
            self._in_transaction = True
            try:
                with self._connection.transaction():
                    name = f"{_SCHEMA}.{lock or self._part}"
                    self.execute("SELECT pg_advisory_xact_lock(hashtext(?))", [name])
                    yield
            finally:
                self._in_transaction = False

    def migrate(self, part: str, steps: Sequence[str]) -> None:
        # Asked first, because a role that may only read cannot even create what exists.
        if self.execute("SELECT 1 WHERE to_regclass('schema_versions') IS NOT NULL"):
            current = "SELECT 1 FROM schema_versions WHERE part = ? AND version = ?"
            if self.execute(current, [part, len(steps)]):
                return
        # All parts share the table of versions, so they take one lock to create it.
        with self.transaction(_SCHEMA):
            super().migrate(part, steps)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _reconnect_if_lost(self) -> None:
        # Not too often: while the server is down, each try can take seconds.
        waited = time.monotonic() - self._connected_at > _RETRY_SECONDS
        if self._connection.broken and waited and not self._in_transaction:
            self._connect()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            message = str(error).partition("\n")[0]
            # A URL that cannot be parsed is quoted back, whole or in pieces.
            for found in _PASSWORDS.finditer(self._url):
                pieces = re.split(r"[@/?#:]", found[1] or found[2] or "")
                for piece in filter(None, [*pieces, *map(unquote, pieces)]):
                    message = message.replace(piece, "***")
            raise StorageError(
                f"Cannot use the PostgreSQL store ({one_line(message, 200)}).",
                remedy="Check the URL in --evals-store, and that its password is percent-encoded.",
            ) from None

"""PostgreSQL, for a team that shares its history, cache and ledger."""

import re
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
    """Keeps nothing in the session and prepares nothing, so a transaction pooler will do.

    A server that takes more than `patience` seconds over a statement is given up.
    """

    def __init__(self, url: str, part: str, patience: float) -> None:
        self._patience = patience
        self._url = url
        self._part = part
        self._lock = threading.RLock()
        self._in_transaction = False
        self._retry_at = 0.0
        with self._explained():
            self._connect()
        with self.transaction(_SCHEMA):
            # Asked first, because a role may use the schema without the right to create one.
            if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [_SCHEMA]):
                self.execute(f"CREATE SCHEMA {_SCHEMA}")

    def _connect(self) -> None:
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
            cursor = self._run(query, values)
            cursor.nextset()
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        with self._lock, self._explained():
            self._reconnect_if_lost()
            self._in_transaction = True
            try:
                self._run("BEGIN")
                name = f"{_SCHEMA}.{lock or self._part}"
                self.execute("SELECT pg_advisory_xact_lock(hashtext(?))", [name])
                yield
                self._run("COMMIT")
            except BaseException:
                with suppress(psycopg.Error):
                    self._run("ROLLBACK")
                raise
            finally:
                self._in_transaction = False

    def _run(self, query: str, values: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        """The server's own time-outs are no help when it is the server that has stopped."""
        late = threading.Event()

        def hang_up() -> None:
            late.set()
            with suppress(OSError, psycopg.Error):
                descriptor = socket.dup(self._connection.fileno())
                with socket.socket(fileno=descriptor) as line:
                    line.shutdown(socket.SHUT_RDWR)

        watchdog = threading.Timer(self._patience, hang_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            return self._connection.execute(query, values)
        except psycopg.Error:
            if not late.is_set():
                raise
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise psycopg.OperationalError(f"no answer within {self._patience:g} s") from None
        finally:
            watchdog.cancel()

    def _has_versions(self) -> bool:
        return bool(self.execute("SELECT 1 WHERE to_regclass('schema_versions') IS NOT NULL"))

    def _apply(self, part: str, steps: Sequence[str]) -> None:
        # All parts share the table of versions, so they take one lock to create it.
        with self.transaction(_SCHEMA):
            super()._apply(part, steps)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _reconnect_if_lost(self) -> None:
        # Not too often: while the server is down, each try can take seconds.
        is_time = time.monotonic() > self._retry_at
        if self._connection.broken and is_time and not self._in_transaction:
            self._retry_at = time.monotonic() + _CONNECT_SECONDS + _RETRY_SECONDS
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
                remedy="Check the server, the URL in --evals-store, and that its password is"
                " percent-encoded.",
            ) from None

"""What all runs have spent since the last reset, and what live runs have set aside."""

import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.connect import Outbox, open_part
from pytest_verdict.storage.database import Database, StorageError

_SCHEMA = [
    "CREATE TABLE spending (model TEXT PRIMARY KEY, calls BIGINT NOT NULL,"
    " unpriced_calls BIGINT NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,"
    " usd DOUBLE PRECISION NOT NULL, since DOUBLE PRECISION NOT NULL)",
    "CREATE TABLE holds (run TEXT PRIMARY KEY, usd DOUBLE PRECISION NOT NULL,"
    " expires_at DOUBLE PRECISION NOT NULL)",
]
# A run renews its hold while it lives, so that of a killed run lapses, on whichever machine.
_LEASE_SECONDS, _RENEW_SECONDS = 5.0, 1.0
# When a batch's hold expires. The batch runs on without us, so its hold never lapses.
UNTIL_SETTLED = 1e12


class Spending(NamedTuple):
    """One model's totals. `usd` leaves out the `unpriced_calls`; `since` is a Unix time."""

    model: str
    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    usd: float
    since: float


def open_ledger(settings: Settings) -> Database:
    return open_part(settings, "ledger", _SCHEMA)


class Ledger:
    """One run's view of the ledger. It opens nothing until used, and raises `StorageError`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._run = uuid.uuid4().hex
        self._holds: dict[str, float] = {}
        self._unopened: StorageError | None = None
        self._failed = False
        self._closing = threading.Event()
        self._renewer: threading.Thread | None = None

    @cached_property
    def _database(self) -> Database:
        # Tried only once: each try can take seconds, and there would be one for every call.
        if self._unopened:
            raise self._unopened.with_traceback(None)
        try:
            database = open_ledger(self._settings)
            try:
                self._outbox.hand_over("spending", partial(add_spending, database))
            except StorageError:
                database.close()
                raise
        except StorageError as error:
            self._unopened = error
            raise
        return database

    @cached_property
    def _outbox(self) -> Outbox:
        return Outbox(self._settings, "ledger", _SCHEMA)

    def hold(self, ticket: str, usd: float, cap: float) -> tuple[bool, float]:
        """Set `usd` aside if it fits under `cap`. Returns whether it did, and the total spent."""
        try:
            return self._hold(ticket, usd, cap)
        except StorageError:
            self._failed = True
            raise

    def _hold(self, ticket: str, usd: float, cap: float) -> tuple[bool, float]:
        with self._database.transaction():
            ((spent, others),) = self._database.execute(
                # A batch's hold counts as spent, since no call should wait hours for it.
                "SELECT (SELECT COALESCE(SUM(usd), 0) FROM spending)"
                " + (SELECT COALESCE(SUM(usd), 0) FROM holds WHERE expires_at = ?),"
                " (SELECT COALESCE(SUM(usd), 0) FROM holds"
                " WHERE run <> ? AND expires_at > ? AND expires_at < ?)",
                [UNTIL_SETTLED, self._run, time.time(), UNTIL_SETTLED],
            )
            if spent + others + sum(self._holds.values()) + usd > cap + 1e-12:
                return False, spent
            self._holds[ticket] = usd
            self._publish_holds()
        if self._renewer is None:
            self._renewer = threading.Thread(target=self._renew, name="verdict-ledger", daemon=True)
            self._renewer.start()
        return True, spent

    def settle(self, ticket: str | None, charge: Mapping[str, Any] | None) -> None:
        """Drop the ticket's hold, if any, and add the charge, if any, as one step.

        From the first failure on, charges are set aside for the next run to enter.
        """
        was_held = self._holds.pop(ticket or "", None) is not None
        rows = [_spending(**charge)] if charge else []
        try:
            if not self._failed:
                # One statement needs no transaction, which saves round trips to a shared store.
                with self._database.transaction() if was_held else nullcontext():
                    if was_held:
                        self._publish_holds()
                    add_spending(self._database, rows)
        except StorageError:
            self._failed = True
            raise
        finally:
            if self._failed and rows:
                add_spending(self._outbox.open(), rows)

    def _publish_holds(self) -> None:
        self._database.execute(
            "INSERT INTO holds VALUES (?, ?, ?) ON CONFLICT (run)"
            " DO UPDATE SET usd = excluded.usd, expires_at = excluded.expires_at",
            [self._run, sum(self._holds.values(), 0.0), time.time() + _LEASE_SECONDS],
        )

    def _renew(self) -> None:
        # On a thread, since a user's code may keep the event loop busy for longer than the lease.
        while not self._closing.wait(_RENEW_SECONDS):
            with suppress(StorageError):
                self._database.execute(
                    "UPDATE holds SET expires_at = ? WHERE run = ?",
                    [time.time() + _LEASE_SECONDS, self._run],
                )

    def spending(self) -> list[Spending]:
        """Each model's totals, the costliest first."""
        columns = ", ".join(Spending._fields)
        rows = self._database.execute(f"SELECT {columns} FROM spending ORDER BY usd DESC, model")
        return [Spending(*row) for row in rows]

    def held_by_batches(self) -> float:
        query = "SELECT COALESCE(SUM(usd), 0) FROM holds WHERE expires_at = ?"
        return float(self._database.execute(query, [UNTIL_SETTLED])[0][0])

    def reset(self) -> list[Spending]:
        """Start again from zero, and return the totals that were dropped."""
        with self._database.transaction():
            dropped = self.spending()
            self._database.execute("DELETE FROM spending")
        return dropped

    def close(self) -> None:
        self._closing.set()
        # A ledger that has failed is not waited for again: the hold lapses by itself.
        if self._failed:
            self._outbox.close()
            threading.Thread(target=self._disconnect, daemon=True).start()
            return
        if renewer := self._renewer:
            self._renewer = None
            renewer.join()
            with suppress(StorageError):
                self._database.execute(
                    "DELETE FROM holds WHERE run = ? OR expires_at < ?",
                    [self._run, time.time() - 24 * 3600],
                )
        self._disconnect()

    def _disconnect(self) -> None:
        for name in ("_database", "_outbox"):
            if opened := self.__dict__.pop(name, None):
                opened.close()


def _spending(model: str, input_tokens: int, output_tokens: int, usd: float | None) -> Spending:
    return Spending(
        model, 1, int(usd is None), input_tokens, output_tokens, usd or 0.0, time.time()
    )


def add_spending(database: Database, rows: Sequence[Spending]) -> None:
    sums = ", ".join(f"{n} = spending.{n} + excluded.{n}" for n in Spending._fields[1:-1])
    if rows:
        database.execute(
            f"INSERT INTO spending VALUES {', '.join(['(?, ?, ?, ?, ?, ?, ?)'] * len(rows))}"
            f" ON CONFLICT (model) DO UPDATE SET {sums}",
            [value for row in rows for value in row],
        )

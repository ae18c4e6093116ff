"""What all runs have spent since the last reset, and what live runs have set aside."""

import logging
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from typing import NamedTuple, TypedDict

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database, StorageError
from pytest_verdict.storage.store import Outbox, Store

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


class Charge(TypedDict):
    """One call. `usd` is `None` when its cost is not known."""

    model: str
    input_tokens: int
    output_tokens: int
    usd: float | None


class Spending(NamedTuple):
    """One model's totals. `usd` leaves out the `unpriced_calls`; `since` is a Unix time."""

    model: str
    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    usd: float
    since: float


class Ledger(Store):
    """One run's view of the ledger."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "ledger", _SCHEMA)
        self._run = uuid.uuid4().hex
        self._holds: dict[str, float] = {}
        # After the first it is not tried again: each try can take seconds, for every call.
        self._failure: StorageError | None = None
        self._closing = threading.Event()
        self._renewer: threading.Thread | None = None

    @cached_property
    def _outbox(self) -> Outbox:
        return Outbox(self._settings, "ledger", _SCHEMA)

    @property
    def exists(self) -> bool:
        return super().exists or self._outbox.exists

    def _prepare(self, database: Database) -> None:
        super()._prepare(database)
        with Outbox(self._settings, "ledger", _SCHEMA) as left:
            left.hand_over("spending", partial(add_spending, database))

    def hold(self, ticket: str, usd: float, cap: float) -> tuple[bool, float]:
        """Set `usd` aside if it fits under `cap`. Returns whether it did, and the total spent."""
        if self._failure:
            raise self._failure.with_traceback(None)
        try:
            with self.database.transaction():
                spent, others = self._commitments()
                if spent + others + sum(self._holds.values()) + usd > cap + 1e-12:
                    return False, spent
                self._holds[ticket] = usd
                self._publish_holds()
        except StorageError as error:
            self._failure = error
            raise
        if self._renewer is None:
            self._renewer = threading.Thread(target=self._renew, name="verdict-ledger", daemon=True)
            self._renewer.start()
        return True, spent

    def _commitments(self) -> tuple[float, float]:
        """What is spent, and what other runs hold.

        A batch's hold counts as spent, since no call should wait hours for it.
        """
        ((spent, others),) = self.database.execute(
            "SELECT (SELECT COALESCE(SUM(usd), 0) FROM spending)"
            " + (SELECT COALESCE(SUM(usd), 0) FROM holds WHERE expires_at = ?),"
            " (SELECT COALESCE(SUM(usd), 0) FROM holds"
            " WHERE run <> ? AND expires_at > ? AND expires_at < ?)",
            [UNTIL_SETTLED, self._run, time.time(), UNTIL_SETTLED],
        )
        return spent, others

    def settle(self, ticket: str | None, charge: Charge | None) -> None:
        """Drop the ticket's hold, if any, and add the charge, if any, as one step.

        It never raises. From the first failure on, charges are set aside for the next run to enter.
        """
        was_held = self._holds.pop(ticket or "", None) is not None
        rows = [_spending(**charge)] if charge else []
        if not self._failure:
            try:
                # One statement needs no transaction, which saves round trips to a shared store.
                with self.database.transaction() if was_held else nullcontext():
                    if was_held:
                        self._publish_holds()
                    add_spending(self.database, rows)
            except StorageError as error:
                self._failure = error
                effect = "Spending is not recorded until the ledger can be used again."
                logging.getLogger("pytest_verdict").warning("%s %s", effect, error)
        if self._failure and rows:
            with suppress(StorageError):
                add_spending(self._outbox.database, rows)

    def _publish_holds(self) -> None:
        row = (self._run, sum(self._holds.values(), 0.0), time.time() + _LEASE_SECONDS)
        updating = "DO UPDATE SET usd = excluded.usd, expires_at = excluded.expires_at"
        self.database.insert("holds", [row], f"ON CONFLICT (run) {updating}")

    def _renew(self) -> None:
        # On a thread, since a user's code may keep the event loop busy for longer than the lease.
        while not self._closing.wait(_RENEW_SECONDS):
            with suppress(StorageError):
                self.database.execute(
                    "UPDATE holds SET expires_at = ? WHERE run = ?",
                    [time.time() + _LEASE_SECONDS, self._run],
                )

    def spending(self) -> list[Spending]:
        """Each model's totals, the costliest first."""
        columns = ", ".join(Spending._fields)
        rows = self._read(f"SELECT {columns} FROM spending ORDER BY usd DESC, model")
        return [Spending(*row) for row in rows]

    def held_by_batches(self) -> float:
        query = "SELECT usd FROM holds WHERE expires_at = ?"
        return float(sum(usd for (usd,) in self._read(query, [UNTIL_SETTLED])))

    def reset(self) -> list[Spending]:
        """Start again from zero, and return the totals that were dropped."""
        if not self.exists:
            return []
        with self.database.transaction():
            dropped = self.spending()
            self.database.execute("DELETE FROM spending")
        return dropped

    def close(self) -> None:
        self.finish()
        self._closing.set()
        # A ledger that has failed is not waited for again: the hold lapses by itself.
        if self._failure:
            self._outbox.close()
            threading.Thread(target=super().close, daemon=True).start()
            return
        if renewer := self._renewer:
            self._renewer = None
            renewer.join()
            with suppress(StorageError):
                self.database.execute(
                    "DELETE FROM holds WHERE run = ? OR expires_at < ?",
                    [self._run, time.time() - 24 * 3600],
                )
        super().close()


def _spending(model: str, input_tokens: int, output_tokens: int, usd: float | None) -> Spending:
    return Spending(
        model, 1, int(usd is None), input_tokens, output_tokens, usd or 0.0, time.time()
    )


def add_spending(database: Database, rows: Sequence[Spending]) -> None:
    sums = ", ".join(f"{n} = spending.{n} + excluded.{n}" for n in Spending._fields[1:-1])
    database.insert("spending", rows, f"ON CONFLICT (model) DO UPDATE SET {sums}")

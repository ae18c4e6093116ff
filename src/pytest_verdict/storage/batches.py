"""The batches that are under way, kept so that no request is submitted or paid for twice.

The tables are in the ledger's database, so that a batch and its hold on the budget change as one.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import Database
from pytest_verdict.storage.ledger import UNTIL_SETTLED, Spending, add_spending, open_ledger

_SCHEMA = [
    "CREATE TABLE batches (id TEXT PRIMARY KEY, job TEXT NOT NULL, model TEXT NOT NULL,"
    " spec TEXT NOT NULL, size INTEGER NOT NULL, usd DOUBLE PRECISION,"
    " created_at DOUBLE PRECISION NOT NULL, remote_id TEXT,"
    " sending_until DOUBLE PRECISION NOT NULL)",
    "CREATE TABLE batch_requests (key TEXT PRIMARY KEY, batch TEXT NOT NULL, job TEXT NOT NULL,"
    " caps TEXT NOT NULL, usd DOUBLE PRECISION, outcome TEXT, taken INTEGER NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
    "CREATE TABLE batch_answers (key TEXT PRIMARY KEY, job TEXT NOT NULL, answer TEXT NOT NULL,"
    " saved_at DOUBLE PRECISION NOT NULL)",
]
# What nobody came back for is dropped after this long, as the services drop it.
_KEPT_SECONDS = 30 * 24 * 3600
_ROWS_A_STATEMENT = 500


class Batch(NamedTuple):
    """`job` is what the runs that submit and collect it have in common. `usd` is its worst case.

    It is entered before it is sent. Until the service's `remote_id` is known, the sender keeps
    `sending_until` ahead of the clock; once that passes, the service must be asked if it arrived.
    """

    id: str
    job: str
    model: str
    spec: str
    size: int
    usd: float | None
    created_at: float
    remote_id: str | None = None
    sending_until: float = 0.0

    @property
    def name(self) -> str:
        return self.remote_id or self.id


class Entry(NamedTuple):
    """One request. `usd` is its worst case until there is an `outcome`, and then its cost."""

    key: str
    batch: str
    caps: list[str]
    usd: float | None
    outcome: Any = None


class BatchBook:
    """Its methods block, and raise `StorageError`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _database(self) -> Database:
        database = open_ledger(self._settings)
        database.migrate("batches", _SCHEMA)
        return database

    def batches(self) -> list[Batch]:
        """Those that are not yet collected, the oldest first."""
        rows = self._database.execute("SELECT * FROM batches ORDER BY created_at")
        return [Batch(*row) for row in rows]

    def costs(self, job: str) -> list[Entry]:
        """All that `job` has submitted, without the outcomes."""
        return self._entries("NULL", "job = ?", [job])

    def entries_of(self, batch: Batch) -> list[Entry]:
        return self._entries("NULL", "batch = ?", [batch.id])

    def look_up(self, keys: Sequence[str]) -> list[Entry]:
        parts = _in_parts(keys)
        return [e for part in parts for e in self._entries("outcome", _among(part), part)]

    def _entries(self, outcome: str, condition: str, values: Sequence[str]) -> list[Entry]:
        query = f"SELECT key, batch, caps, usd, {outcome} FROM batch_requests WHERE {condition}"
        return [
            Entry(key, batch, json.loads(caps), usd, text and json.loads(text))
            for key, batch, caps, usd, text in self._database.execute(query, values)
        ]

    def enter(
        self, batch: Batch, entries: Sequence[Entry], cap: float | None
    ) -> tuple[Batch | None, list[Entry], float]:
        """Hold the worst case of the `entries` that no run has submitted and that fit under `cap`.

        Returns the batch as it was entered, if any fitted; those entries; and the room left.
        """
        database, chosen = self._database, []
        with database.transaction():
            ((used,),) = database.execute(
                "SELECT (SELECT COALESCE(SUM(usd), 0) FROM spending)"
                " + (SELECT COALESCE(SUM(usd), 0) FROM holds WHERE expires_at > ?)",
                [time.time()],
            )
            room = float("inf") if cap is None else cap - used
            known = {entry.key for entry in self.look_up([entry.key for entry in entries])}
            for entry in entries:
                if entry.key not in known and (entry.usd or 0) <= max(room, 0) + 1e-12:
                    chosen.append(entry)
                    room -= entry.usd or 0
            if not chosen:
                return None, [], room
            usd = None if chosen[0].usd is None else sum(entry.usd or 0 for entry in chosen)
            batch = batch._replace(size=len(chosen), usd=usd)
            self._insert("batches", [batch])
            self._insert("holds", [(batch.id, usd or 0.0, UNTIL_SETTLED)])
            self._insert("batch_requests", [_row(batch, entry) for entry in chosen])
        return batch, chosen, room

    def update(self, batch: Batch) -> None:
        self._database.execute(
            "UPDATE batches SET remote_id = COALESCE(?, remote_id), sending_until = ? WHERE id = ?",
            [batch.remote_id, batch.sending_until, batch.id],
        )

    def settle(self, batch: Batch, entries: Sequence[Entry], spent: Sequence[Spending]) -> None:
        """Keep the outcomes, and put what was `spent` in place of the hold. Twice is as once."""
        with self._database.transaction():
            if not self._database.execute("SELECT 1 FROM batches WHERE id = ?", [batch.id]):
                return
            self._database.execute("DELETE FROM batch_requests WHERE batch = ?", [batch.id])
            self._insert("batch_requests", [_row(batch, entry) for entry in entries])
            self._database.execute("DELETE FROM batches WHERE id = ?", [batch.id])
            self._database.execute("DELETE FROM holds WHERE run = ?", [batch.id])
            add_spending(self._database, spent)

    def mark_taken(self, keys: Sequence[str]) -> None:
        """These outcomes have reached their cases, and are needed only until the job is over."""
        for part in _in_parts(keys):
            query = f"UPDATE batch_requests SET taken = 1 WHERE {_among(part)}"
            self._database.execute(query, part)

    def forget(self, keys: Sequence[str]) -> None:
        for part in _in_parts(keys):
            query = f"DELETE FROM batch_requests WHERE outcome IS NOT NULL AND {_among(part)}"
            self._database.execute(query, part)

    def answers(self, job: str) -> dict[str, str]:
        query = "SELECT key, answer FROM batch_answers WHERE job = ?"
        return dict(self._database.execute(query, [job]))

    def keep_answers(self, job: str, answers: Mapping[str, str]) -> None:
        rows = [(key, job, answer, time.time()) for key, answer in answers.items()]
        replacing = "ON CONFLICT (key) DO UPDATE SET job = excluded.job, answer = excluded.answer"
        self._insert("batch_answers", rows, replacing)

    def jobs(self) -> set[str]:
        return {job for (job,) in self._database.execute("SELECT DISTINCT job FROM batch_requests")}

    def end_job(self, job: str, answers: Sequence[str] | None = None) -> None:
        """Forget the outcomes that were used, and these `answers` or else all of the job's.

        What is left is for cases that were not run, and counts against no later run's caps.
        """
        database, old = self._database, time.time() - _KEPT_SECONDS
        with database.transaction():
            for part in _in_parts(list(self.answers(job)) if answers is None else answers):
                database.execute(f"DELETE FROM batch_answers WHERE {_among(part)}", part)
            database.execute("DELETE FROM batch_answers WHERE saved_at < ?", [old])
            database.execute(
                "DELETE FROM batch_requests WHERE outcome IS NOT NULL"
                " AND (taken = 1 AND job = ? OR saved_at < ?)",
                [job, old],
            )
            database.execute("UPDATE batch_requests SET caps = '[]' WHERE job = ?", [job])
        database.compact()

    def _insert(self, table: str, rows: Sequence[Sequence[object]], ending: str = "") -> None:
        for part in _in_parts(rows):
            places = ", ".join([f"({', '.join('?' * len(part[0]))})"] * len(part))
            values = [value for row in part for value in row]
            self._database.execute(f"INSERT INTO {table} VALUES {places} {ending}", values)

    def close(self) -> None:
        if database := self.__dict__.pop("_database", None):
            database.close()


def _row(batch: Batch, entry: Entry) -> tuple[object, ...]:
    caps, outcome = json.dumps(entry.caps), entry.outcome and json.dumps(entry.outcome)
    return entry.key, batch.id, batch.job, caps, entry.usd, outcome, 0, time.time()


def _in_parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[n : n + _ROWS_A_STATEMENT] for n in range(0, len(items), _ROWS_A_STATEMENT))


def _among(keys: Sequence[str]) -> str:
    return f"key IN ({', '.join('?' * len(keys))})"

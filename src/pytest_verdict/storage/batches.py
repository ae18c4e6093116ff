"""The batches that are under way, kept so that no request is submitted or paid for twice.

The tables are in the ledger's database, so that a batch and its hold on the budget change as one.
"""

import json
import time
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.errors import FatalError
from pytest_verdict.storage.database import Database, StorageError
from pytest_verdict.storage.ledger import UNTIL_SETTLED, Ledger, Spending, add_spending

T = TypeVar("T")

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
_COSTS = "SELECT key, batch, caps, usd, NULL FROM batch_requests"
# What nobody came back for is dropped after this long, as the services drop it.
_KEPT_SECONDS = 30 * 24 * 3600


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


class BatchBook(Ledger):
    """The ledger, with the tables of batches."""

    def _prepare(self, database: Database) -> None:
        super()._prepare(database)
        database.migrate("batches", _SCHEMA)

    async def run(self, method: Callable[..., T], *arguments: object) -> T:
        try:
            return await super().run(method, *arguments)
        except StorageError as error:
            raise FatalError(f"Batches cannot be kept track of. {error}") from None

    def batches(self) -> list[Batch]:
        """Those that are not yet collected, the oldest first."""
        return [Batch(*row) for row in self._read("SELECT * FROM batches ORDER BY created_at")]

    def batch(self, name: str) -> Batch | None:
        return next((batch for batch in self.batches() if batch.id == name), None)

    def costs(self, job: str) -> list[Entry]:
        """All that `job` has submitted, without the outcomes."""
        return _entries(self.database.execute(f"{_COSTS} WHERE job = ?", [job]))

    def entries_of(self, batch: Batch) -> list[Entry]:
        return _entries(self.database.execute(f"{_COSTS} WHERE batch = ?", [batch.id]))

    def look_up(self, keys: Sequence[str]) -> list[Entry]:
        query = "SELECT key, batch, caps, usd, outcome FROM batch_requests WHERE key IN"
        return _entries(self.database.execute_for(query, keys))

    def enter(
        self, batch: Batch, entries: Sequence[Entry], cap: float | None
    ) -> tuple[Batch | None, list[Entry], float]:
        """Hold the worst case of the `entries` that no run has submitted and that fit under `cap`.

        Returns the batch as it was entered, if any fitted; those entries; and the room left.
        """
        chosen = []
        with self.database.transaction():
            room = float("inf") if cap is None else cap - sum(self._commitments())
            known = {entry.key for entry in self.look_up([entry.key for entry in entries])}
            for entry in entries:
                if entry.key not in known and (entry.usd or 0) <= max(room, 0) + 1e-12:
                    chosen.append(entry)
                    room -= entry.usd or 0
            if not chosen:
                return None, [], room
            usd = None if chosen[0].usd is None else sum(entry.usd or 0 for entry in chosen)
            batch = batch._replace(size=len(chosen), usd=usd)
            self.database.insert("batches", [batch])
            self.database.insert("holds", [(batch.id, usd or 0.0, UNTIL_SETTLED)])
            self.database.insert("batch_requests", [_row(batch, entry) for entry in chosen])
        return batch, chosen, room

    def update(self, batch: Batch) -> None:
        self.database.execute(
            "UPDATE batches SET remote_id = COALESCE(?, remote_id), sending_until = ? WHERE id = ?",
            [batch.remote_id, batch.sending_until, batch.id],
        )

    def settle_batch(
        self, batch: Batch, entries: Sequence[Entry] = (), spent: Sequence[Spending] = ()
    ) -> None:
        """Keep the outcomes, and put what was `spent` in place of the hold. Twice is as once."""
        with self.database.transaction():
            if not self.batch(batch.id):
                return
            self.database.execute("DELETE FROM batch_requests WHERE batch = ?", [batch.id])
            self.database.insert("batch_requests", [_row(batch, entry) for entry in entries])
            self.database.execute("DELETE FROM batches WHERE id = ?", [batch.id])
            self.database.execute("DELETE FROM holds WHERE run = ?", [batch.id])
            add_spending(self.database, spent)

    def take(self, keys: Sequence[str], waited_for: Container[str]) -> list[Entry]:
        """As `look_up`. Outcomes that are so given out are kept only until the job is over.

        A cancellation is for the run that was waiting. It is dropped for any other, to ask afresh.
        """
        entries = self.look_up(keys)
        ended = {entry.key: entry.outcome["status"] for entry in entries if entry.outcome}
        stale = {key for key in ended if ended[key] == "cancelled" and key not in waited_for}
        execute_for = self.database.execute_for
        execute_for("DELETE FROM batch_requests WHERE outcome IS NOT NULL AND key IN", list(stale))
        execute_for("UPDATE batch_requests SET taken = 1 WHERE key IN", list(ended.keys() - stale))
        return [entry for entry in entries if entry.key not in stale]

    def answers(self, job: str) -> dict[str, str]:
        query = "SELECT key, answer FROM batch_answers WHERE job = ?"
        return dict(self.database.execute(query, [job]))

    def keep_answers(self, job: str, answers: Mapping[str, str]) -> None:
        rows = [(key, job, answer, time.time()) for key, answer in answers.items()]
        replacing = "ON CONFLICT (key) DO UPDATE SET job = excluded.job, answer = excluded.answer"
        self.database.insert("batch_answers", rows, replacing)

    def jobs(self) -> set[str]:
        return {job for (job,) in self._read("SELECT DISTINCT job FROM batch_requests")}

    def end_job(self, job: str, answers: Sequence[str] | None = None) -> None:
        """Forget the outcomes that were used, and these `answers` or else all of the job's.

        What is left is for cases that were not run, and counts against no later run's caps.
        """
        database, old = self.database, time.time() - _KEPT_SECONDS
        with database.transaction():
            keys = list(self.answers(job)) if answers is None else answers
            database.execute_for("DELETE FROM batch_answers WHERE key IN", keys)
            database.execute("DELETE FROM batch_answers WHERE saved_at < ?", [old])
            database.execute(
                "DELETE FROM batch_requests WHERE outcome IS NOT NULL"
                " AND (taken = 1 AND job = ? OR saved_at < ?)",
                [job, old],
            )
            database.execute("UPDATE batch_requests SET caps = '[]' WHERE job = ?", [job])
        database.compact()


def _row(batch: Batch, entry: Entry) -> tuple[object, ...]:
    caps, outcome = json.dumps(entry.caps), entry.outcome and json.dumps(entry.outcome)
    return entry.key, batch.id, batch.job, caps, entry.usd, outcome, 0, time.time()


def _entries(rows: list[Any]) -> list[Entry]:
    return [
        Entry(key, batch, json.loads(caps), usd, outcome and json.loads(outcome))
        for key, batch, caps, usd, outcome in rows
    ]

"""A run's batches: which requests go into one, under the caps, and who gets each outcome.

One scheduler serves all of a run's processes. What it knows is in the `BatchBook`, so the next run
of the same `job` carries on where this one was stopped.
"""

import asyncio
import json
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict

from pytest_verdict.core.concurrency import Once
from pytest_verdict.core.errors import FatalError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count
from pytest_verdict.models.batch.apis import Outcome
from pytest_verdict.models.batch.client import LEASE_SECONDS, BatchClient, describe
from pytest_verdict.models.coordinator import TOTAL_CAP, Caps, no_room
from pytest_verdict.models.faults import Fault
from pytest_verdict.storage.batches import Batch, BatchBook, Entry

_SUBMISSIONS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
# Around each request's body: its id, method and URL.
_FRAMING_BYTES = 200


class Order(TypedDict):
    """One request. `body` is JSON, `usd` its worst case, and `caps` all but the total budget."""

    key: str
    body: str
    usd: float | None
    caps: dict[str, float]


class BatchScheduler:
    """Use it on one event loop, and then `close` it."""

    def __init__(self, settings: Settings, job: str, caps: Caps) -> None:
        self.say: Callable[[str], None] = logging.getLogger("pytest_verdict").info
        self._settings, self._job, self._caps = settings, job, caps
        self._book = BatchBook(settings)
        wait = settings.batch_wait
        self._until = math.inf if wait is None else time.monotonic() + wait
        self._opened = Once[None]()
        self._turn = asyncio.Lock()
        self._clients: dict[str, BatchClient] = {}
        self._followed: dict[str, asyncio.Task[bool]] = {}
        self._counted: dict[str, Entry] = {}
        self._delivered: set[str] = set()
        self._old_answers: dict[str, str] = {}
        # What the job's direct calls have cost is kept beside the answers that they bought.
        self._direct_key = f"spent {job}"
        self._asked_answers = {self._direct_key}
        self._new_answers: dict[str, str] = {}
        self._failed_submissions, self._gave_up = 0, ""
        self._is_used, self.may_submit = False, True
        # Those that cases of this run have waited for, and that are not yet collected.
        self.waiting: dict[str, Batch] = {}

    async def recall_answer(self, key: str) -> str | None:
        """What a target said in the run that submitted a batch."""
        await self._opened.get(self._open)
        self._asked_answers.add(key)
        return self._old_answers.get(key)

    async def keep_answer(self, key: str, answer: str) -> None:
        self._new_answers[key] = answer

    async def _open(self) -> None:
        costs = await self._book.run(self._book.costs, self._job)
        self._is_used = bool(costs)
        self._count(costs)
        if costs:
            self._old_answers = await self._book.run(self._book.answers, self._job)
            for name, usd in json.loads(self._old_answers.get(self._direct_key, "{}")).items():
                self._caps.direct[name] += usd

    def _to_keep(self) -> dict[str, str]:
        """The new answers, and what each cap has spent outside batches, as on model targets."""
        answers, self._new_answers = self._new_answers, {}
        return answers | {self._direct_key: json.dumps(self._caps.direct)}

    async def fill(self, spec: str, orders: Sequence[Order]) -> dict[str, tuple[Outcome, bool]]:
        """Each order's outcome, and whether this is the first time that the run is given it."""
        await self._opened.get(self._open)
        self._is_used = True
        left, seen = {order["key"]: order for order in orders}, set[str]()
        outcomes: dict[str, Outcome] = {}
        while left:
            async with self._turn:
                found, awaited = await self._advance(spec, left, seen)
            outcomes |= found
            left = {key: order for key, order in left.items() if key not in found}
            if left and awaited and not await self._one_ends(awaited):
                outcomes |= dict.fromkeys(left, Outcome(status="waiting", body=""))
                break
        given = {key: (outcome, key not in self._delivered) for key, outcome in outcomes.items()}
        self._delivered |= {key for key, outcome in outcomes.items() if outcome["status"] == 200}
        return given

    async def _advance(
        self, spec: str, orders: dict[str, Order], seen: set[str]
    ) -> tuple[dict[str, Outcome], list[Batch]]:
        """Take the outcomes that there are, and submit what no batch has. Returns those outcomes,
        and the batches to wait for. `seen` gains the keys that were in a batch.
        """
        book = self._book
        entries = {entry.key: entry for entry in await book.run(book.take, list(orders), seen)}
        mine = await book.run(book.costs, self._job)
        self._uncount(orders)
        self._count([*mine, *entries.values()])
        found = {key: entry.outcome for key, entry in entries.items() if entry.outcome}
        # Another run has collected these and ended, or their batch never arrived.
        gone = (orders.keys() & seen) - entries.keys()
        found |= dict.fromkeys(gone, Outcome(status="gone", body=""))
        seen.update(entries)

        refused = await self._submit(spec, [orders[key] for key in orders if key not in seen])
        pending = await book.run(book.look_up, [key for key in orders if key not in found])
        seen.update(entry.key for entry in pending)
        if any(entry.outcome for entry in pending):
            return found, []  # Another run has just collected them.
        wanted = {entry.batch for entry in pending}
        # What a batch leaves of its reservation may be enough for those that were refused.
        batches = await book.run(book.batches)
        for name in self.waiting.keys() - {batch.id for batch in batches}:
            # It was collected before its follower could say so. One that was given up on stays.
            if not (name in self._followed and self._followed[name].done()):
                del self.waiting[name]
        awaited = [b for b in batches if b.id in wanted or (refused and b.job == self._job)]
        if not (awaited or pending):
            found |= {key: Outcome(status="over_budget", body=why) for key, why in refused.items()}
        return found, awaited

    def _count(self, entries: Iterable[Entry]) -> None:
        """Put `entries` under their caps, in place of what their keys counted for."""
        for entry in entries:
            self._uncount([entry.key])
            self._counted[entry.key] = entry
            for name in entry.caps:
                self._caps.batched[name] += entry.usd or 0.0

    def _uncount(self, keys: Iterable[str]) -> None:
        for key in keys:
            if entry := self._counted.pop(key, None):
                for name in entry.caps:
                    self._caps.batched[name] -= entry.usd or 0.0

    async def _submit(self, spec: str, orders: Sequence[Order]) -> dict[str, str]:
        """Returns, for each order that a cap has no room for, why."""
        client, refused, total = self._client(spec), {}, self._settings.total_budget
        fitting = []
        for order in orders:
            if why := self._refusal(order):
                refused[order["key"]] = why
            else:
                self._count([_entry(order)])
                fitting.append(order)
        for part in _within_limits(fitting, client):
            if not self.may_submit:
                raise FatalError("The run is over.")
            now = time.time()
            wanted = Batch(secrets.token_hex(6), self._job, client.model.name, spec, 0, None, now)
            wanted = wanted._replace(sending_until=now + LEASE_SECONDS)
            await self._book.run(self._book.keep_answers, self._job, self._to_keep())
            entries = [_entry(order) for order in part]
            batch, chosen, room = await self._book.run(self._book.enter, wanted, entries, total)
            keys, bodies = {entry.key for entry in chosen}, {}
            for order in part:
                if (key := order["key"]) in keys:
                    bodies[key] = order["body"]
                    continue
                self._uncount([key])
                if total is not None:
                    refused[key] = no_room(TOTAL_CAP, total, room, order["usd"] or 0.0)
            if batch:
                await self._send(client, batch, bodies)
        return refused

    def _refusal(self, order: Order) -> str | None:
        for name, cap in order["caps"].items():
            if (usd := order["usd"] or 0.0) > max(room := self._caps.room(name, cap), 0) + 1e-12:
                return no_room(name, cap, room, usd)
        return None

    async def _send(self, client: BatchClient, batch: Batch, bodies: dict[str, str]) -> None:
        if self._failed_submissions >= _SUBMISSIONS:
            await self._book.run(self._book.settle_batch, batch)
            raise FatalError(self._gave_up, remedy="Run again later.")
        self.waiting[batch.id] = batch
        try:
            batch = self.waiting[batch.id] = await client.send(batch, bodies)
        except FatalError:
            del self.waiting[batch.id]
            raise
        except Fault as fault:
            del self.waiting[batch.id]
            self._failed_submissions += 1
            tries = count(self._failed_submissions, "attempt")
            self._gave_up = f"{batch.model} took no batch in {tries} ({fault.detail})."
            self.say(f"Submitting to {batch.model} failed ({fault.detail}); trying again.")
            pause = fault.wait or _FIRST_PAUSE * 2 ** (self._failed_submissions - 1)
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))
            await self._book.run(self._book.update, batch._replace(sending_until=0.0))
        else:
            self._failed_submissions = 0
            self.say(f"Submitted {describe(batch, with_age=False)}")
            if time.monotonic() >= self._until:
                self._followed[batch.id] = asyncio.create_task(asyncio.sleep(0, False))

    async def _one_ends(self, batches: Sequence[Batch]) -> bool:
        """False if the time to wait runs out first."""
        for batch in batches:
            if batch.id not in self._followed:
                self.waiting[batch.id] = batch
                self._followed[batch.id] = asyncio.create_task(self._follow(batch))
        tasks = {self._followed[batch.id] for batch in batches}
        while tasks:
            done, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if any([task.result() for task in done]):  # noqa: C419  Any error must be raised.
                return True
        return False

    async def _follow(self, batch: Batch) -> bool:
        if ended := await self._client(batch.spec).follow(batch.id, self._until, self.say):
            self.waiting.pop(batch.id, None)
        return ended

    def _client(self, spec: str) -> BatchClient:
        if spec not in self._clients:
            self._clients[spec] = BatchClient(spec, self._settings, self._book)
        return self._clients[spec]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def close(self, *, interrupted: bool) -> None:
        """The job is over, unless a batch is still out or cases were left unjudged."""
        self._book.finish()
        with suppress(VerdictError):
            if self._is_used and (self.waiting or interrupted):
                self._book.keep_answers(self._job, self._to_keep())
            elif self._is_used:
                self._book.end_job(self._job, list(self._asked_answers))
        self._book.close()


def _entry(order: Order) -> Entry:
    return Entry(order["key"], "", list(order["caps"]), order["usd"])


def _within_limits(orders: Sequence[Order], client: BatchClient) -> Iterator[list[Order]]:
    part: list[Order] = []
    size = 0
    for order in orders:
        more = len(order["body"].encode()) + _FRAMING_BYTES
        is_full = len(part) == client.api_type.most_requests
        if part and (is_full or size + more > client.api_type.most_bytes):
            yield part
            part, size = [], 0
        part.append(order)
        size += more
    if part:
        yield part

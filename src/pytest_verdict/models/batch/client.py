"""The life of one batch: it is sent, found again if need be, followed, and collected."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import cast

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count
from pytest_verdict.models.batch.apis import BATCH_APIS, BatchApi, Outcome, understood
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection
from pytest_verdict.models.prices import Price
from pytest_verdict.models.provider import Request, Tokens
from pytest_verdict.models.spec import Environment, Model, ModelSpec
from pytest_verdict.storage.batches import Batch, BatchBook, Entry
from pytest_verdict.storage.ledger import Spending

LEASE_SECONDS = 5.0
# A look at a batch follows the last by a tenth of its age, within these bounds.
_LEAST_PAUSE, _MOST_PAUSE = 0.5, 60.0
_LEAST_SILENCE, _MOST_SILENCE = 10.0, 300.0
_FAILED_LOOKS = 10
_PASSING = ("rate_limit", "server", "dropped", "timeout", "unreachable")


class BatchLost(FatalError):
    """The service does not know a batch, or no longer has its results."""


def client_spec(model: Model, url: str, settings: Settings) -> str:
    """All that a later run, or `verdict batch`, needs to collect a batch and to price it."""
    named = model.spec.model_dump(include={"model", "endpoint", "key_variable"})
    # The connection may have learnt that its model is on this route alone.
    if url.endswith("/responses"):
        named["endpoint"] = url
    return json.dumps({"model": named, "price": settings.price})


class BatchClient:
    """One model's batches. `spec` is from `client_spec`."""

    def __init__(self, spec: str, settings: Settings, book: BatchBook) -> None:
        given = json.loads(spec)
        self.model = Model.resolve(ModelSpec(**given["model"]), Environment(settings.env_file))
        self.api_type = BATCH_APIS[self.model.provider.name]
        self._settings, self._book = settings, book
        self._price = Price(self.model, replace(settings, price=given["price"]), batch=True)

    @cached_property
    def _connection(self) -> JsonConnection:
        return cast(JsonConnection, self.model.provider.connect(self.model.access()))

    @cached_property
    def _api(self) -> BatchApi:
        return self.api_type(self._connection, self._settings.timeout)

    async def send(self, batch: Batch, bodies: Mapping[str, str]) -> Batch:
        """Raises `Fault` if trying again may help. One that may have arrived stays entered."""

        async def renew() -> None:
            while True:
                leased = batch._replace(sending_until=time.time() + LEASE_SECONDS)
                await self._book.run(self._book.update, leased)
                await asyncio.sleep(LEASE_SECONDS / 5)

        renewing = asyncio.create_task(renew())
        try:
            with understood():
                batch = batch._replace(remote_id=await self._api.create(batch, bodies))
        except Fault as fault:
            if fault.kind not in ("server", "dropped", "timeout"):
                await self._book.run(self._book.settle_batch, batch)
            if fault.kind in _PASSING:
                raise Fault(fault.kind, self._quote(fault), wait=fault.wait) from None
            remedy = "Leave out --evals-batch if this server has no batch API."
            raise FatalError(
                f"{self.model.name} refused the batch ({self._quote(fault)}).",
                remedy=remedy if fault.kind == "model" else "Check the key, and its limits.",
            ) from None
        finally:
            renewing.cancel()
        await asyncio.shield(self._book.run(self._book.update, batch))
        return batch

    async def follow(
        self, name: str, until: float, say: Callable[[str], None], *, cancel: bool = False
    ) -> bool:
        """Whether the batch was collected, or never arrived, by the `time.monotonic()` `until`."""
        failures, next_word = 0, 0.0
        while batch := await self._book.run(self._book.batch, name):
            age = max(0.0, time.time() - batch.created_at)
            try:
                with understood():
                    progress = await self._look(batch, cancel=cancel)
                failures = 0
            except Fault as fault:
                failures, progress = failures + 1, f"no news: {self._quote(fault)}"
                if fault.kind not in _PASSING:
                    raise self._refusal(batch, fault) from None
            if progress is None:
                break
            if (now := time.monotonic()) >= next_word:
                next_word = now + min(max(_LEAST_SILENCE, age / 4), _MOST_SILENCE)
                say(f"Waiting for {describe(batch, progress)}")
            if now >= until or failures >= _FAILED_LOOKS:
                return False
            pause = max(_LEAST_PAUSE * 2**failures, age / 10)
            await asyncio.sleep(min(pause, _MOST_PAUSE, until - now))
        return True

    async def _look(self, batch: Batch, *, cancel: bool) -> str | None:
        """Collect the batch if it has ended. If not, returns what is known of its progress."""
        if not (remote_id := batch.remote_id):
            if batch.sending_until > time.time():
                return "being submitted"
            remote_id, undecided = await self._api.search(batch)
            if remote_id:
                await self._book.run(self._book.update, batch._replace(remote_id=remote_id))
            elif undecided:
                return "to be told from others of its size once it ends"
            else:
                await self._book.run(self._book.settle_batch, batch)
                return None
        status = await self._api.status(remote_id)
        if status.ended:
            await self._collect(batch, remote_id)
            return None
        if cancel:
            # It may have ended since, or be cancelling already. The next look will tell.
            with suppress(Fault):
                await self._api.cancel(remote_id)
        return status.progress

    async def _collect(self, batch: Batch, remote_id: str) -> None:
        outcomes = await self._api.outcomes(batch, remote_id)
        left_out = outcomes.get("", Outcome(status="failed", body="its batch ended without it"))
        entries = await self._book.run(self._book.entries_of, batch)
        priced = [self._priced(entry, outcomes.get(entry.key, left_out)) for entry in entries]
        billed = [(entry.usd, tokens) for entry, tokens in priced if tokens]
        spent = Spending(
            batch.model,
            calls=len(billed),
            unpriced_calls=sum(usd is None for usd, _ in billed),
            input_tokens=sum(tokens.input for _, tokens in billed),
            output_tokens=sum(tokens.output for _, tokens in billed),
            usd=sum(usd or 0.0 for usd, _ in billed),
            since=batch.created_at,
        )
        entries = [entry for entry, _ in priced]
        await self._book.run(self._book.settle_batch, batch, entries, [spent] if billed else [])
        await self._api.tidy(remote_id)

    def _priced(self, entry: Entry, outcome: Outcome) -> tuple[Entry, Tokens | None]:
        """Only replies are billed. One whose cost is not known counts as its worst case."""
        if outcome["status"] != 200:
            return entry._replace(usd=0.0, outcome=outcome), None
        usd, tokens = None, None
        with suppress(Fault), understood():
            reply = self._connection.read(outcome["body"], Request([], 0))
            usd, tokens = self._price.of_reply(reply), reply.tokens
        cost = entry.usd if usd is None else usd
        return entry._replace(usd=cost, outcome=outcome), tokens or Tokens(0, 0)

    async def write_off(self, batch: Batch) -> None:
        """Give up a batch that cannot be collected. It counts as all that was held for it."""
        unpriced = batch.size if batch.usd is None else 0
        spent = Spending(batch.model, batch.size, unpriced, 0, 0, batch.usd or 0.0, time.time())
        await self._book.run(self._book.settle_batch, batch, [], [spent])

    def _refusal(self, batch: Batch, fault: Fault) -> FatalError:
        problem = f"{self.model.name} does not give batch {batch.name} ({self._quote(fault)})."
        remedy = "Use the key and endpoint that submitted it"
        if fault.kind != "model":
            return FatalError(problem, remedy=f"{remedy}.")
        return BatchLost(problem, remedy=f"{remedy}, or run `verdict batch cancel {batch.name}`.")

    def _quote(self, fault: Fault) -> str:
        return self._connection.access.quote(fault.detail)

    async def aclose(self) -> None:
        if connection := vars(self).pop("_connection", None):
            await connection.aclose()


def describe(batch: Batch, progress: str = "", *, with_age: bool = True) -> str:
    minutes, seconds = divmod(max(0, int(time.time() - batch.created_at)), 60)
    age = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    facts = [
        f"{count(batch.size, 'request')} to {batch.model}",
        f"submitted {age.removeprefix('0 min ')} ago" * with_age,
        "" if batch.usd is None else f"at most ${batch.usd:.4f}",
        progress,
    ]
    return f"batch {batch.name}: {', '.join(filter(None, facts))}"

"""The one way to a model. It reuses what it can, and accepts only a reply that can be used."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from pytest_verdict.core.errors import (
    BudgetExceeded,
    FatalError,
    InputError,
    JudgeError,
    VerdictError,
)
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import plain
from pytest_verdict.core.usage import Cap, Usage, current_account
from pytest_verdict.models.coordinator import RunCoordinator
from pytest_verdict.models.prices import Price
from pytest_verdict.models.provider import Reply, Request, Tokens
from pytest_verdict.models.replies import Job, Validator, from_entry, parse_json, to_entry
from pytest_verdict.models.sender import AskAgain, GatewayState, ModelSender, around_call, usage_of
from pytest_verdict.models.spec import Model, ModelSpec
from pytest_verdict.storage.cache import SHORT_KEY, Cache, cache_key

if TYPE_CHECKING:
    from pytest_verdict.models.batch.sender import BatchQueue

T = TypeVar("T")
R = TypeVar("R")

_ANSWER_TOKENS = 2048


@dataclass(frozen=True)
class Generated:
    """A model's answer. A reused one keeps the latency and usage that it first had.

    `cut_off` is set when the answer ran into a limit that the user chose.
    """

    text: str
    thinking: str
    latency: float
    usage: Usage
    cut_off: bool = False


@dataclass
class _Flight:
    """A request that is under way, and how many callers wait for it."""

    task: asyncio.Task[tuple[Any, Any]]
    caps: tuple[Cap, ...]
    waiters: int = 0


class Gateway:
    """Calls are charged to the current account. Use it on one event loop.

    `owner` names this process to the coordinator. With `batch`, judges are asked in batches.
    """

    def __init__(
        self,
        settings: Settings,
        cache: Cache,
        coordinator: RunCoordinator,
        *,
        concurrency: int,
        owner: str = "main",
        batch: bool = False,
    ) -> None:
        self._settings, self._cache, self._coordinator = settings, cache, coordinator
        self._state = GatewayState(settings, coordinator, owner, concurrency)
        self._senders: dict[tuple[str, bool], ModelSender] = {}
        self._flights: dict[str, _Flight] = {}
        self._estimated: set[str] = set()
        self._validator = Validator(self._state)
        self._queue: BatchQueue | None = None
        if batch:
            from pytest_verdict.models.batch import sender

            self._queue = sender.BatchQueue(self._state)

    def check(self, spec: ModelSpec, *, capped: bool, is_judge: bool = True) -> str:
        """The model's full name. Raises `InputError` for what is wrong before any call is made."""
        sender = self._sender(spec, batched=is_judge)
        if capped and not self._settings.offline:
            sender.price.require()
        return sender.model.name

    async def generate(
        self,
        spec: ModelSpec,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_output_tokens: int | None = None,
    ) -> Generated:
        """Have a model answer a chat, as a target or candidate. A spoken refusal is an answer."""
        if max_output_tokens is not None:
            params = {**spec.params, "max_tokens": max_output_tokens}
            spec = spec.model_copy(update={"params": params})
        sender = self._sender(spec)

        def read(reply: Reply) -> Generated:
            usage = usage_of(reply)
            cut_off = reply.ending == "cut_off"
            return Generated(reply.text, reply.thinking, reply.latency, usage, cut_off)

        return await self._request(sender, Request(plain(messages), _ANSWER_TOKENS), read)

    async def ask(self, spec: ModelSpec, request: Request, read: Callable[[Any], T]) -> T:
        """Have a model answer in JSON. When `read` raises `ValueError`, it is asked again.

        The request's `output_limit` is for the answer alone; room to reason is added here.
        """
        # If the judged text could hold a verdict, a block amid prose may be only a quotation of it.
        amid_prose = "{" not in str(request.messages[-1]["content"])

        def read_json(reply: Reply) -> T:
            return read(parse_json(reply.text, request.schema, amid_prose=amid_prose))

        batched = not (current_account().answering or self._settings.dry_run)
        while True:
            with suppress(AskAgain):
                return await self._request(self._sender(spec, batched), request, read_json)

    def expecting_more(self) -> AbstractContextManager[None]:
        """Around work that may lead to requests. A batch waits for it."""
        return self._queue.expecting_more() if self._queue else nullcontext()

    async def compute(self, model: str, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """JSON data that `work` gets from a model in this process, which is free and never offline.

        It is cached, shared and counted as a reply is. `key` is a hash of all that shapes it.
        """

        async def fetch() -> tuple[T, T]:
            usage = current_account().usage
            if (data := await self._cache.fetch(key)) is not None:
                usage.cached += 1
            elif self._settings.dry_run:
                self._estimate(model, key, Usage(calls=1))
            else:
                data = await around_call.get()("judge", model.partition(":")[0], model, work())
                self._cache.keep(key, model, data)
                usage.calls += 1
            return data, data

        current_account().call_keys.add(key[:SHORT_KEY])
        if self._settings.dry_run:
            return (await fetch())[0]
        return await self._share(key, fetch, lambda data: data)

    def stop(self) -> None:
        """Make no further call. Any thread may ask."""
        self._state.stop(FatalError("The run is over."))

    async def aclose(self) -> None:
        self.stop()
        for flight in self._flights.values():
            flight.task.cancel()
        if self._queue:
            self._queue.cancel()
        await self._state.finish()
        for sender in self._senders.values():
            await sender.aclose()

    def _sender(self, spec: ModelSpec, batched: bool = False) -> ModelSender:
        queue = self._queue if batched else None
        if (name := (repr(spec), bool(queue))) not in self._senders:
            model, state = Model.resolve(spec, self._state.environment), self._state
            if queue and model.provider.name not in _batch_providers():
                raise no_batch_api(model.name, self._settings)
            self._senders[name] = queue.sender_for(model) if queue else ModelSender(model, state)
        return self._senders[name]

    async def _request(
        self, sender: ModelSender, request: Request, read: Callable[[Reply], T]
    ) -> T:
        self._state.check_running()
        model, answer_tokens = sender.model, request.output_limit
        asked = (request.messages, request.schema, request.questions, current_account().repeat)
        key = cache_key(model.name, model.spec.endpoint, model.params, model.output_limit, *asked)
        request = replace(request, output_limit=model.limit_for(answer_tokens))
        job = Job(sender, request, read, answer_tokens, key)
        current_account().call_keys.add(job.cache_key[:SHORT_KEY])
        try:
            if self._settings.offline or self._settings.dry_run:
                return (await self._recall(job) or self._miss(job))[1]
            return await self._share(job.cache_key, partial(self._fetch, job), read)
        except FatalError as error:
            raise self._state.stop(error) from None

    async def _share(
        self,
        key: str,
        fetch: Callable[[], Coroutine[Any, Any, tuple[R, T]]],
        read: Callable[[R], T],
    ) -> T:
        """Join the same request if it is in flight. It goes on while anyone waits for it.

        `fetch` gives a reply and this caller's reading of it. Those who join `read` for themselves.
        """
        account = current_account()
        joined = self._flights.get(key)
        # Not `cancelling()`: that is also true of a task while its HTTP client is connecting.
        if joined is None or joined.task.done():
            joined = None
            self._flights[key] = _Flight(self._state.start(fetch(), stops=False), account.caps)
        flight = self._flights[key]
        flight.waiters += 1
        try:
            reply, result = await asyncio.shield(flight.task)
            if joined:
                account.usage.cached += 1
            return read(reply) if joined else cast(T, result)
        except (BudgetExceeded, ValueError) as error:
            if not joined or (isinstance(error, BudgetExceeded) and flight.caps == account.caps):
                raise
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                flight.task.cancel()
                if self._flights.get(key) is flight:
                    del self._flights[key]
        # The other caller's cap or reading is not this one's.
        return await self._share(key, fetch, read)

    async def _fetch(self, job: Job[T]) -> tuple[Reply, T]:
        with self.expecting_more():
            if found := await self._recall(job):
                return found
        sent, reply, result = await self._validator.usable_reply(job)
        # For `verdict show --calls`. A cassette is committed, and so holds no prompt.
        asked = {"messages": sent.messages, "questions": sent.questions}
        entry = to_entry(reply) | {"request": asked if sent.questions else sent.messages}
        self._cache.keep(job.cache_key, job.sender.model.name, entry)
        await self._validator.note_valid(job.role)
        await self._record(job, reply)
        return reply, result

    async def _recall(self, job: Job[T]) -> tuple[Reply, T] | None:
        """A usable reply from the cassette, or else from the cache."""
        settings, found = self._settings, None
        if settings.cassette and (settings.offline or settings.cache != "refresh"):
            found = _reread(job, await self._coordinator.replay(job.key))
        if not found and (found := _reread(job, await self._cache.fetch(job.cache_key))):
            await self._record(job, found[0])
        if found:
            current_account().usage.cached += 1
            await self._validator.note_valid(job.role)
        return found

    async def _record(self, job: Job[Any], reply: Reply) -> None:
        if self._settings.cassette and not self._settings.dry_run:
            await self._coordinator.record(
                job.key, {"model": job.sender.model.name, **to_entry(reply)}
            )

    def _miss(self, job: Job[Any]) -> NoReturn:
        account, name, cassette = current_account(), job.sender.model.name, self._settings.cassette
        if not self._settings.dry_run:
            raise JudgeError(
                f"No reply from {name} for {account.purpose or 'this request'} is in"
                f" {cassette or 'the cache'}, and the run is offline.",
                remedy="Run once without --evals-offline to record it.",
                reason="offline_miss",
            )
        # A limit is set at about twice what an answer usually takes.
        output = min(job.answer_tokens // 2, job.request.output_limit)
        tokens = Tokens(job.request.size // 4, output)
        usage = usage_of(Reply("", tokens, cost_usd=job.sender.price.of(tokens)))
        model, is_judged = job.sender.model, not (job.is_answer or account.answering)
        if usage.cost_usd and is_judged and model.provider.name in _batch_providers():
            batched = Price(model, self._settings, batch=True).of(tokens)
            usage.batch_saving_usd = usage.cost_usd - (batched or usage.cost_usd)
        self._estimate(name, job.cache_key, usage)

    def _estimate(self, model: str, key: str, usage: Usage) -> NoReturn:
        """Count a call that a dry run does not make. A real run would make it only once."""
        current_account().usage.add(Usage(cached=1) if key in self._estimated else usage)
        self._estimated.add(key)
        raise VerdictError(f"A dry run does not call {model}.", reason="dry_run")


def _batch_providers() -> list[str]:
    from pytest_verdict.models.batch.apis import BATCH_APIS

    return list(BATCH_APIS)


def no_batch_api(judge: str, settings: Settings) -> InputError:
    return InputError(
        f"The judge {judge} has no batch API.",
        remedy=f"Judge with {' or '.join(_batch_providers())}, or leave out --evals-batch.",
        where=settings.origins.get("batch"),
    )


def _reread(job: Job[T], entry: object) -> tuple[Reply, T] | None:
    """An entry that cannot be used is a miss."""
    if entry is not None:
        with suppress(ValueError):
            return (reply := from_entry(entry)), job.read(reply)
    return None

"""Sending a request to one model: within the budget and the limits, and retried on faults."""

import asyncio
import logging
import random
import time
import uuid
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

from pytest_verdict.core.errors import FatalError, JudgeError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.usage import Usage, current_account
from pytest_verdict.models.coordinator import RunCoordinator
from pytest_verdict.models.faults import LEAST_OUTPUT_TOKENS, Fault, final_error, room_left
from pytest_verdict.models.prices import Price
from pytest_verdict.models.provider import Connection, Reply, Request, Tokens
from pytest_verdict.models.spec import Environment, Model
from pytest_verdict.storage.ledger import Charge

T = TypeVar("T")

ATTEMPTS = 10
_TIMEOUTS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
# How long a server may stay out of reach: one never yet reached, and one that may be restarting.
_NEVER_REACHED_SECONDS, _LOST_SECONDS = 1.0, 8.0
# Requests that may use up their attempts, with no reply between them, before the run stops.
_HOPELESS_REQUESTS = 3
# A connection that closes sooner than this was probably dead before the model began to work.
_STALE_SECONDS = 2.0
_NOTICE_SECONDS = 5.0
# A limit is not cut below this on a guess at the prompt's tokens.
_LIKELY_ENOUGH = 2048
# By then the first requests are on their way, and there is nothing to do but wait for them.
_IDLE_AFTER_SECONDS = 0.15
# A self-hosted server queues what it cannot run, and the deadline would pass in that queue.
_SELF_HOSTED_CONCURRENCY = 4

# Is given each call to await, with its operation, provider and model, for a server to trace.
around_call: ContextVar[Callable[[str, str, str, Awaitable[Any]], Awaitable[Any]]] = ContextVar(
    "verdict_around_call", default=lambda operation, provider, model, call: call
)


class AskAgain(Exception):
    """A sender no longer has the request. Another run may have put its reply in the cache."""


class Throttle:
    """Each refusal takes a place away, and replies win places back, faster the longer all is well.

    A burst of refusals so drops the limit straight to what got through, while a stray one among
    many replies costs almost nothing.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._inside = 0
        self._streak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def limit(self) -> int:
        return int(self._limit)

    def refused(self) -> None:
        self._streak = 0
        self._limit = max(1.0, self._limit - 1)

    def answered(self) -> None:
        self._streak += 1
        self._limit = min(self._most, self._limit + min(1.0, 0.1 + self._streak / 100))

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._inside < self.limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._inside += 1
                turn.set_result(None)


class GatewayState:
    """What all the models of a gateway share: the budget, the limit on calls, and stopping."""

    def __init__(
        self, settings: Settings, coordinator: RunCoordinator, owner: str, concurrency: int
    ) -> None:
        self.settings, self.coordinator, self.owner = settings, coordinator, owner
        self.environment = Environment(settings.env_file)
        self.concurrency = concurrency
        self.slots = asyncio.Semaphore(concurrency)
        self._stopped: FatalError | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    def stop(self, error: FatalError) -> FatalError:
        """End all calling. Returns the first such error, so that the run has one message."""
        self._stopped = self._stopped or error
        return self._stopped.with_traceback(None)

    def check_running(self) -> None:
        if self._stopped:
            raise self.stop(self._stopped)

    def start(self, work: Coroutine[Any, Any, T], *, stops: bool = True) -> asyncio.Task[T]:
        """Run `work` apart from its caller. With `stops`, its `FatalError` ends all calling."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(partial(self._forget, stops))
        return task

    def _forget(self, stops: bool, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), FatalError) and stops:
            self.stop(error)

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)


class ModelSender:
    """Sends to one model. A call reserves its cost, takes a slot, and is retried on a fault."""

    def __init__(self, model: Model, state: GatewayState) -> None:
        self.model = model
        self.price = Price(model, state.settings)
        self._state = state
        most = state.concurrency
        if model.self_hosted and "concurrency" not in state.settings.origins:
            most = min(most, _SELF_HOSTED_CONCURRENCY)
        self._throttle = Throttle(most)
        # Above 1 once a server has billed past the worst case, as by ignoring the limit.
        self._overrun = 1.0
        # The tokens that one request may have, once a server has said so.
        self._allowance = 0
        self._reached = False
        self._unreachable_since: float | None = None
        self._hopeless = 0
        self._retries = 0
        self._last_notice = -_NOTICE_SECONDS

    @cached_property
    def _connection(self) -> Connection:
        access = self.model.access()
        try:
            connection = self.model.provider.connect(access)
        except FatalError as error:
            # At once, or each waiting request would search for credentials in its turn.
            raise self._state.stop(error) from None
        except (ImportError, OSError, ValueError) as error:
            raise FatalError(
                f"Cannot set up a client for {self.model.name} ({one_line(str(error), 200)}).",
                remedy="Check the proxy and certificate variables, and what is installed.",
            ) from None
        asyncio.get_running_loop().call_later(_IDLE_AFTER_SECONDS, self.price.load)
        return connection

    async def deliver(self, request: Request, attempts: Counter[str]) -> Reply:
        """Send `request` until the model replies. `attempts` counts its failures, by kind."""
        while True:
            async with self._throttle:
                room = self._allowance and self._allowance - request.size // 3
                if room >= _LIKELY_ENOUGH:
                    request = self._within(room, request, attempts) or request
                try:
                    return await self._attempt(request)
                except Fault as fault:
                    if fault.allowance:
                        self._allowance = fault.allowance.tokens
                        if smaller := self._within(room_left(fault, request), request, attempts):
                            request = smaller
                            continue
                    elif fault.kind == "limit" and (smaller := self._with_less_room(request)):
                        request = smaller
                        continue
                    attempts[fault.kind] += 1
                    pause = self._pause_after(fault, request, attempts)
                    if fault.kind == "rate_limit":
                        # Keep the place, or the next in line would only be refused in turn.
                        await asyncio.sleep(pause)
                        continue
            await asyncio.sleep(pause)

    def _within(self, room: int, request: Request, attempts: Counter[str]) -> Request | None:
        """`request` with its limit cut to `room`, if it needs that and the limit is ours to cut."""
        if self.model.output_limit or not LEAST_OUTPUT_TOKENS <= room < request.output_limit:
            return None
        # To ask for all of it is to wait for a minute in which nothing else was sent.
        modest = min(room, max(request.output_limit // 2, LEAST_OUTPUT_TOKENS))
        return replace(request, output_limit=room if attempts["invalid"] else modest)

    def _with_less_room(self, request: Request) -> Request | None:
        if self.model.output_limit or request.output_limit < 2 * LEAST_OUTPUT_TOKENS:
            return None
        return replace(request, output_limit=request.output_limit // 2)

    async def _attempt(self, request: Request) -> Reply:
        state, account = self._state, current_account()
        settings, ticket, worst = state.settings, None, 0.0
        state.check_running()
        capped = account.caps or settings.budget is not None or settings.total_budget is not None
        charge: Charge | None = None
        reply: Reply | None = None
        try:
            async with state.slots:
                if capped and not self.price.is_free:
                    worst, ticket = self.price.worst_case(request), uuid.uuid4().hex
                    caps = [(cap.name, cap.usd) for cap in account.caps]
                    await state.coordinator.reserve(
                        state.owner, ticket, worst * self._overrun, caps
                    )
                state.check_running()
                # Only now, so that a call which a cap refuses needs no key.
                connection = self._connection
                # From here on the provider may bill for the call, whether or not we hear back.
                charge, started = self._charge(None, None), time.monotonic()
                try:
                    call, model = self._call(connection, request), self.model
                    traced = around_call.get()("chat", model.provider.name, model.id, call)
                    reply = cast(Reply, await traced)
                except Fault as fault:
                    at_work = time.monotonic() - started > _STALE_SECONDS
                    if fault.billed == "yes" or (fault.billed == "unknown" and at_work):
                        account.usage.add(Usage(cost_usd=self._at_most(request)))
                    # A cap takes no chances, even on a call that was probably not billed.
                    elif fault.billed == "no" or not ticket:
                        charge = None
                    raise
            latency = time.monotonic() - started
            reply = replace(reply, latency=latency, cost_usd=self.price.of_reply(reply))
            charge = self._charge(reply.tokens, reply.cost_usd)
            if worst and reply.cost_usd:
                self._overrun = max(self._overrun, reply.cost_usd / worst)
            account.usage.add(usage_of(reply))
            self._throttle.answered()
            self._reached, self._unreachable_since, self._hopeless = True, None, 0
            return reply
        finally:
            if charge and reply is None and not ticket:
                charge["usd"] = self._at_most(request)
            if ticket or (charge and not self.price.is_free):
                # Not awaited: the reply must reach the cache before another request takes off.
                state.start(state.coordinator.settle(ticket, charge))

    def _at_most(self, request: Request) -> float | None:
        return self.price.worst_case(request) if self.price.load() else None

    async def _call(self, connection: Connection, request: Request) -> Reply:
        """The one place where a model is called."""
        seconds = self._state.settings.timeout
        try:
            async with asyncio.timeout(seconds):
                return await connection.send(request)
        except TimeoutError:
            raise Fault("timeout", f"no reply within {seconds:g} s") from None
        except (Fault, VerdictError):
            raise
        except Exception as error:
            # Never as a traceback: pytest would print the provider's arguments, and so the key.
            cause = self.quote(f"{type(error).__name__}: {error}")
            problem = f"The provider of {self.model.name} raised {cause}."
            raise JudgeError(problem, reason="rejected") from None

    def _charge(self, tokens: Tokens | None, usd: float | None) -> Charge:
        used = tokens or Tokens(0, 0)
        return Charge(
            model=self.model.name, input_tokens=used.input, output_tokens=used.output, usd=usd
        )

    def _pause_after(self, fault: Fault, request: Request, attempts: Counter[str]) -> float:
        """The seconds to wait before the next attempt. Raises when there should be none."""
        self._raise_if_final(fault, request, attempts)
        if fault.kind == "rate_limit":
            self._throttle.refused()
        if fault.kind == "adapted":
            return 0.0
        if fault.wait is not None:
            return fault.wait + random.uniform(0, _FIRST_PAUSE)
        longest = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** (attempts.total() - 1))
        return random.uniform(0.5, 1) * (min(longest, 1) if self._unreachable_since else longest)

    def _raise_if_final(self, fault: Fault, request: Request, attempts: Counter[str]) -> None:
        """If it is not, the retry is counted."""
        fault.detail = self.quote(fault.detail)
        error = final_error(fault, self.model, request, self._connection.access.key_variable)
        if error := error or self._given_up(fault, attempts):
            raise (self._state.stop(error) if isinstance(error, FatalError) else error) from None
        self.note_retry(fault.detail)

    def _given_up(self, fault: Fault, attempts: Counter[str]) -> VerdictError | None:
        """The error for a fault that might pass, once it has been given long enough."""
        model, detail, used_up = self.model, fault.detail, attempts.total() >= ATTEMPTS
        if fault.kind != "unreachable":
            self._reached, self._unreachable_since = True, None
        else:
            since = self._unreachable_since = self._unreachable_since or time.monotonic()
            patience = _LOST_SECONDS if self._reached else _NEVER_REACHED_SECONDS
            if used_up or time.monotonic() - since > patience:
                place = "`endpoint`" if model.spec.endpoint else model.provider.url_variable
                return FatalError(
                    f"Cannot reach {model.name} at {model.host} ({detail}).",
                    remedy=f"Check the network, that the server is running, and {place}.",
                )
        if not used_up and attempts["timeout"] < _TIMEOUTS:
            return None
        self._hopeless += 1
        remedies = {
            "timeout": "Allow longer with --evals-timeout.",
            "rate_limit": "Lower --evals-concurrency, or run again later.",
        }
        return (FatalError if self._hopeless >= _HOPELESS_REQUESTS else JudgeError)(
            f"{model.name} failed {count(attempts.total(), 'attempt')} ({detail}).",
            remedy=remedies.get(fault.kind, "Run again later."),
        )

    def note_retry(self, cause: str) -> None:
        current_account().usage.retries += 1
        self._retries += 1
        if (now := time.monotonic()) - self._last_notice >= _NOTICE_SECONDS:
            self._last_notice = now
            so_far = count(self._retries, "retry", "retries")
            logging.getLogger("pytest_verdict").warning(
                "Retrying %s (%s); %s so far.",
                self.model.name,
                cause,
                so_far,
                # The cause may quote a case, which a server's log must not.
                extra={"without_quotes": f"Retrying {self.model.name}."},
            )

    def quote(self, text: str) -> str:
        return self._connection.access.quote(text)

    async def aclose(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            await connection.aclose()


def usage_of(reply: Reply) -> Usage:
    used = reply.tokens or Tokens(0, 0)
    return Usage(
        calls=1, input_tokens=used.input, output_tokens=used.output, cost_usd=reply.cost_usd
    )

"""A sender that gathers a process's requests, and has them answered in a batch."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from pytest_verdict.core.errors import BudgetExceeded, JudgeError, VerdictError
from pytest_verdict.core.text import count
from pytest_verdict.core.usage import Usage, current_account
from pytest_verdict.models.batch.apis import Outcome
from pytest_verdict.models.batch.client import client_spec
from pytest_verdict.models.batch.scheduler import Order
from pytest_verdict.models.coordinator import RUN_CAP
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection, reply_in
from pytest_verdict.models.prices import Price
from pytest_verdict.models.provider import Reply, Request
from pytest_verdict.models.sender import ATTEMPTS, AskAgain, GatewayState, ModelSender, usage_of
from pytest_verdict.models.spec import Model
from pytest_verdict.storage.cache import cache_key

# A batch goes when no request has joined it, and no target has been at work, for two of these.
_QUIET_SECONDS = 0.25
# Each may take a day.
_FAILED_ROUNDS = 3
# With a batch's id, it must fit the 64 characters of a `custom_id`.
_KEY_LENGTH = 48
# The reason of a score whose reply is still in a batch.
WAITING = "batch_waiting"

Answered = asyncio.Future[tuple[Outcome, bool]]


class BatchQueue:
    def __init__(self, state: GatewayState) -> None:
        self._state = state
        self._unsent: defaultdict[str, list[Order]] = defaultdict(list)
        self._answers: dict[str, Answered] = {}
        self._waiters: Counter[str] = Counter()
        self._busy = self._events = 0
        self._tasks: set[asyncio.Task[None]] = set()

    def sender_for(self, model: Model) -> ModelSender:
        return BatchSender(model, self._state, self)

    @contextmanager
    def expecting_more(self) -> Iterator[None]:
        """Around work that may lead to requests, so that they need no batch of their own."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self._events += 1

    async def ask(self, spec: str, order: Order) -> tuple[Outcome, bool]:
        """The outcome, and whether this caller is the first in the run to have it."""
        self._events += 1
        if is_new := order["key"] not in self._answers:
            self._answers[order["key"]] = asyncio.get_running_loop().create_future()
            if not self._unsent:
                self._start(self._send_when_quiet())
            self._unsent[spec].append(order)
        self._waiters[order["key"]] += 1
        try:
            outcome, is_first = await asyncio.shield(self._answers[order["key"]])
        finally:
            self._waiters[order["key"]] -= 1
        return outcome, is_first and is_new

    async def _send_when_quiet(self) -> None:
        quiet = 0
        while quiet < 2:
            events = self._events
            await asyncio.sleep(_QUIET_SECONDS)
            quiet = 0 if self._busy or events != self._events else quiet + 1
        while self._unsent:
            spec, orders = self._unsent.popitem()
            # After Ctrl-C or -x, nobody is left who wants them.
            for key in [order["key"] for order in orders if not self._waiters[order["key"]]]:
                del self._answers[key]
            if wanted := [order for order in orders if order["key"] in self._answers]:
                self._start(self._send(spec, wanted))

    async def _send(self, spec: str, orders: list[Order]) -> None:
        futures = {order["key"]: self._answers[order["key"]] for order in orders}
        try:
            self._state.check_running()
            outcomes = await self._state.coordinator.batch("fill", spec, orders)
        except Exception as error:
            for future in futures.values():
                future.set_exception(error)
                future.exception()  # A case that was cancelled will never look.
            return
        for key, future in futures.items():
            future.set_result(outcomes[key])
            if outcomes[key][0]["status"] == "gone":
                del self._answers[key]

    def _start(self, work: Any) -> None:
        self._tasks.add(task := self._state.start(work))
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()


class BatchSender(ModelSender):
    def __init__(self, model: Model, state: GatewayState, queue: BatchQueue) -> None:
        super().__init__(model, state)
        self.price = Price(model, state.settings, batch=True)
        self._queue = queue

    async def deliver(self, request: Request, attempts: Counter[str]) -> Reply:
        while True:
            connection = cast(JsonConnection, self._connection)
            body = connection.body(request)
            spec = client_spec(self.model, connection.url, self._state.settings)
            outcome, is_first = await self._queue.ask(spec, self._order(request, body, attempts))
            try:
                reply = self._read(outcome, request, body)
            except Fault as fault:
                if fault.kind == "limit" and (smaller := self._with_less_room(request)):
                    request = smaller
                else:
                    attempts[fault.kind] += 1
                    self._raise_if_final(fault, request, attempts)
                continue
            reply = replace(reply, cost_usd=self.price.of_reply(reply))
            current_account().usage.add(usage_of(reply) if is_first else Usage(cached=1))
            return reply

    def _order(self, request: Request, body: dict[str, Any], attempts: Counter[str]) -> Order:
        account, budget = current_account(), self._state.settings.budget
        # The same in a later run, which so finds each round's outcome in turn.
        attempt = attempts.total() - attempts["adapted"]
        key = cache_key(self.model.url, body, account.repeat, attempt)
        return Order(
            key=key[:_KEY_LENGTH],
            body=json.dumps(body, separators=(",", ":")),
            usd=self._at_most(request),
            caps=dict(account.caps) | ({} if budget is None else {RUN_CAP: budget}),
        )

    def _read(self, outcome: Outcome, request: Request, sent: dict[str, Any]) -> Reply:
        import httpx2

        connection = cast(JsonConnection, self._connection)
        name, body = self.model.name, outcome["body"]
        match outcome["status"]:
            case int(status):
                # As a direct call would have got it.
                call = httpx2.Request("POST", connection.url)
                response = httpx2.Response(status, text=json.dumps(body), request=call)
                return reply_in(response, connection, request, sent)
            case "gone":
                raise AskAgain
            case "waiting":
                problem = f"The reply of {name} is still in a batch."
                raise VerdictError(problem, remedy="Run again to collect it.", reason=WAITING)
            case "over_budget":
                raise BudgetExceeded(body, remedy="Raise it; replies already paid for are reused.")
            case "cancelled":
                problem = f"The batch for {name} was cancelled."
                raise JudgeError(problem, remedy="Run again to submit another.")
        raise connection.explain(Fault("server", str(body)), sent)

    def _given_up(self, fault: Fault, attempts: Counter[str]) -> VerdictError | None:
        failed = attempts.total() - attempts["adapted"] - attempts["invalid"]
        if failed < _FAILED_ROUNDS and attempts.total() < ATTEMPTS:
            return None
        rounds = count(attempts.total(), "batch", "batches")
        problem = f"{self.model.name} gave no reply in {rounds} ({fault.detail})."
        return JudgeError(problem, remedy="Run again later, or without --evals-batch.")

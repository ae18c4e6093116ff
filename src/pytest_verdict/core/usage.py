"""What model calls cost, and whom they are charged to.

The account travels in a context variable, so it follows a case through tasks and threads, and
metrics and judges need not pass it along.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import BaseModel, Field


class Usage(BaseModel):
    """Running totals. `cost_usd` is `None` once any call's price is unknown.

    `calls` counts the replies that a model produced and `cached` those that were reused. Tokens and
    dollars are of the former alone. In a dry run they are estimates.
    """

    calls: int = 0
    cached: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    # In a dry run, how much less than `cost_usd` the calls would cost with `--evals-batch`.
    batch_saving_usd: float = Field(default=0.0, exclude_if=lambda usd: not usd)

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.cached += other.cached
        self.retries += other.retries
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.batch_saving_usd += other.batch_saving_usd
        if self.cost_usd is None or other.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += other.cost_usd


class Cap(NamedTuple):
    """A limit on the spend of one suite or test, over all workers."""

    name: str
    usd: float


@dataclass(frozen=True)
class Account:
    usage: Usage = field(default_factory=Usage)
    caps: tuple[Cap, ...] = ()
    # Part of a call's cache key, so that a repeat is a new reply and not the same one again.
    repeat: int = 0
    # Set while a target answers. Its calls, and a simulated user's, never wait for a batch.
    answering: bool = False
    # What the calls are for, such as a case's id, for messages.
    purpose: str = ""
    # The start of the cache key of each reply that was used, by which to look the call up later.
    call_keys: set[str] = field(default_factory=set)


_account: ContextVar[Account | None] = ContextVar("verdict_account", default=None)


def current_account() -> Account:
    return _account.get() or Account()


@contextmanager
def charging(**changes: Any) -> Iterator[Account]:
    """Charge the calls made inside to the current account with these fields changed."""
    outer = _account.get()
    account = replace(outer, **changes) if outer else Account(**changes)
    token = _account.set(account)
    try:
        yield account
    finally:
        _account.reset(token)

"""Whom model calls are charged to.

The account travels in a context variable, so it follows a case through tasks and threads, and
metrics and judges need not pass it along.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pytest_verdict.core.usage import Usage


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
    # What the calls are for, such as a case's id, for messages.
    purpose: str = ""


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

"""Examples of how people judged, which a chat judge is shown beside whatever a metric asks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

# These only take a text apart or plan the judging, and give no verdict.
_WITHOUT_A_VERDICT = ("decompose", "key_points", "steps")
_examples: ContextVar[Sequence[str]] = ContextVar("verdict_examples", default=())


@contextmanager
def showing(examples: Sequence[str]) -> Iterator[None]:
    token = _examples.set(examples)
    try:
        yield
    finally:
        _examples.reset(token)


def examples_for(prompt: str) -> str:
    """One a line, or nothing."""
    return "" if prompt in _WITHOUT_A_VERDICT else "\n".join(_examples.get())

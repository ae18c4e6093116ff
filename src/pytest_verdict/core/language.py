"""The language that a suite says its cases are in."""

from contextvars import ContextVar

# A tag such as `de` or `pt-BR`, while a case of a suite with `language:` is being scored.
suite_language: ContextVar[str | None] = ContextVar("verdict_language", default=None)

"""The built-in providers. None imports a client library until it sends."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.models.provider import Provider
from pytest_verdict.models.providers import anthropic, native, openai


@hookimpl
def verdict_providers() -> list[Provider]:
    return [*anthropic.PROVIDERS, *native.PROVIDERS, *openai.PROVIDERS]

"""One module for each wire protocol. None imports a client library until it sends."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.models.provider import Provider
from pytest_verdict.models.providers import anthropic, gemini, jev, ollama, openai


@hookimpl
def verdict_providers() -> list[Provider]:
    single = [gemini.PROVIDER, jev.PROVIDER, ollama.PROVIDER]
    return [*single, *anthropic.PROVIDERS, *openai.PROVIDERS]

"""One module for each wire protocol. None imports a client library until it sends."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.models.provider import Provider
from pytest_verdict.models.providers import anthropic, clouds, gemini, jev, ollama, openai


@hookimpl
def verdict_providers() -> list[Provider]:
    single = [anthropic.PROVIDER, gemini.PROVIDER, jev.PROVIDER, ollama.PROVIDER]
    return [*single, *clouds.PROVIDERS, *openai.PROVIDERS]

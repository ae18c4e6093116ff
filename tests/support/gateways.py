"""A gateway for tests that work below the plugin."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage, charging
from pytest_verdict.judges.prompting import TEXT, one_of, record
from pytest_verdict.models import sender
from pytest_verdict.models.coordinator import RunCoordinator
from pytest_verdict.models.gateway import Gateway
from pytest_verdict.models.provider import Request
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.storage.cache import Cache

MODEL = "openai:gpt-4.1"
YES_OR_NO = record(why=TEXT, verdict=one_of("yes", "no"))


@asynccontextmanager
async def open_gateway(root, **settings):
    """A gateway that keeps its state under `root`."""
    chosen = Settings(root=root, **settings)
    cache, coordinator = Cache(chosen), RunCoordinator(chosen)
    gateway = Gateway(chosen, cache, coordinator, concurrency=chosen.concurrency)
    try:
        yield gateway
    finally:
        await gateway.aclose()
        coordinator.close()
        cache.close()


def run_with_gateway(root, work, **settings):
    """Run `await work(gateway)` as a run of its own. Returns its result and what it used."""

    async def main():
        async with open_gateway(root, **settings) as gateway:
            with charging(usage=Usage()) as account:
                return await work(gateway), account.usage

    return asyncio.run(main())


def say(gateway, text="Hello", model=MODEL, **spec):
    """Have a model answer one line."""
    return gateway.generate(ModelSpec(model=model, **spec), [{"role": "user", "content": text}])


def ask(gateway, text="Is it so?", model=MODEL, schema=YES_OR_NO, read=dict, **spec):
    """Put a question whose reply must fit a schema."""
    request = Request([{"role": "user", "content": text}], 100, schema)
    return gateway.ask(ModelSpec(model=model, **spec), request, read)


async def outcomes(calls):
    """Await `calls` together; an error stands in the place of its result."""
    return await asyncio.gather(*calls, return_exceptions=True)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run_with_gateway` in the test's own folder, with short pauses between attempts."""
    monkeypatch.setattr(sender, "_FIRST_PAUSE", 0.002)
    monkeypatch.setattr(sender, "_LONGEST_PAUSE", 0.02)
    return partial(run_with_gateway, tmp_path)

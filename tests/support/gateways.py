"""A gateway for tests that work below the plugin."""

import asyncio
from contextlib import asynccontextmanager

from pytest_verdict.core.account import charging
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage
from pytest_verdict.models.gateway import Gateway
from pytest_verdict.models.treasury import Treasury
from pytest_verdict.storage.cache import Cache


@asynccontextmanager
async def open_gateway(root, **settings):
    """A gateway that keeps its state under `root`."""
    chosen = Settings(root=root, **settings)
    cache, treasury = Cache(chosen), Treasury(chosen)
    gateway = Gateway(chosen, cache, treasury, concurrency=chosen.concurrency)
    try:
        yield gateway
    finally:
        await gateway.aclose()
        treasury.close()
        cache.close()


def run_with_gateway(root, work, **settings):
    """Run `await work(gateway)` as a run of its own. Returns its result and what it used."""

    async def main():
        async with open_gateway(root, **settings) as gateway:
            with charging(usage=Usage()) as account:
                return await work(gateway), account.usage

    return asyncio.run(main())

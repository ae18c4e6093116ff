"""The embedded judge as a `Backend`: its two questions, on threads and through the gateway."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.backend import Backend, LoadedModels, Relevancy
from pytest_verdict.judges.local.checkpoint import Checkpoint
from pytest_verdict.judges.local.questions import check_relevancy, check_support
from pytest_verdict.judges.local.t5 import T5Model
from pytest_verdict.storage.cache import cache_key

if TYPE_CHECKING:
    from pytest_verdict.models.gateway import Gateway

# Each takes working memory, and a container may see far more cores than it is allowed.
_MOST_CORES = 8


class LocalJudge(Backend):
    """`model` is a hub id, a folder or empty. `workers` processes share this machine's cores."""

    abilities = frozenset({"claims", "relevancy"})
    caveat = "The embedded judge is for a first run, offline work and gross regressions."
    # Part of every cache key: raise it with any change that can move a verdict.
    version = "3"

    def __init__(
        self,
        model: str,
        settings: Settings,
        gateway: Callable[[], "Gateway"],
        models: LoadedModels,
        *,
        workers: int = 1,
    ) -> None:
        self.name = f"local:{model}" if model else "local"
        self._gateway, self._models = gateway, models
        self._checkpoint = Checkpoint(model, settings)
        cores = min(max(1, _usable_cores() // workers), _MOST_CORES)
        self._model = models.get(self.name, partial(T5Model, self._checkpoint, cores))
        # These threads mostly wait for the model's own, and a spare one keeps those fed.
        self._threads = ThreadPoolExecutor(cores + 1, "verdict-local")

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        # The model is asked a three-way question, so contradictions cost nothing more.
        return await self._answer(check_support, text, list(passages), question)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        return Relevancy(await self._answer(check_relevancy, text, question))

    def close(self) -> None:
        """Drop the questions that wait, and return once the prompts being read are done."""
        self._threads.shutdown(cancel_futures=True)

    async def _answer(self, method: Callable[..., list[Claim]], *material: Any) -> list[Claim]:
        async def ask() -> list[dict[str, Any]]:
            loop = asyncio.get_running_loop()
            claims = await loop.run_in_executor(self._threads, method, self._model, *material)
            return [asdict(claim) for claim in claims]

        # The method's name is in users' cache keys, so it must stay as it is.
        key = cache_key(self._checkpoint.identity, self.version, method.__name__, material)
        try:
            return [Claim(**claim) for claim in await self._gateway().compute(self.name, key, ask)]
        except FatalError:
            self._models.forget(self._model)
            raise


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

"""The embedded judge as a `Backend`: threads, the cache and usage around its two questions."""

import asyncio
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from pytest_verdict.core.account import current_account
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.backend import Backend, Relevancy
from pytest_verdict.judges.local.checkpoint import Checkpoint
from pytest_verdict.judges.local.model import Model
from pytest_verdict.judges.local.relevancy import check_relevancy
from pytest_verdict.judges.local.support import check_support
from pytest_verdict.storage.cache import Cache, cache_key

# Answers kept in memory, so that a case's metrics share work even when the cache is off.
_RECENT_ANSWERS = 256
# Each takes working memory, and a container may see far more cores than it is allowed.
_MOST_CORES = 8


class LocalJudge(Backend):
    """`model` is a hub id, a folder or empty. `workers` processes share this machine's cores."""

    abilities = frozenset({"claims", "relevancy"})
    caveat = "The embedded judge is for a first run, offline work and gross regressions."
    # Part of every cache key: raise it with any change that can move a verdict.
    version = "3"

    def __init__(self, model: str, settings: Settings, cache: Cache, *, workers: int = 1) -> None:
        self.name = f"local:{model}" if model else "local"
        self._dry_run = settings.dry_run
        self._cache = cache
        self._checkpoint = Checkpoint(model, settings)
        cores = min(max(1, _usable_cores() // workers), _MOST_CORES)
        self._model = Model(self._checkpoint, cores)
        # These threads mostly wait for the model's own, and a spare one keeps those fed.
        self._threads = ThreadPoolExecutor(cores + 1, "verdict-local")
        self._lock = threading.Lock()
        self._recent: OrderedDict[str, Future[list[Claim]]] = OrderedDict()

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        # The model is asked a three-way question, so contradictions cost nothing more.
        return await self._answer(check_support, text, list(passages), question)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        return Relevancy(await self._answer(check_relevancy, text, question))

    def close(self) -> None:
        """Drop the questions that wait, and return once the prompts being read are done."""
        self._model.close()
        self._threads.shutdown(cancel_futures=True)

    async def _answer(self, method: Callable[..., list[Claim]], *material: Any) -> list[Claim]:
        usage = current_account().usage
        loop = asyncio.get_running_loop()
        claims, reused = await loop.run_in_executor(self._threads, self._once, method, material)
        if reused:
            usage.cached += 1
        else:
            usage.calls += 1
        if claims is None:
            raise VerdictError("A dry run does not ask the judge.", reason="dry_run")
        return list(claims)

    def _once(
        self, method: Callable[..., list[Claim]], material: Sequence[Any]
    ) -> tuple[list[Claim] | None, bool]:
        """The answer, which is `None` in a dry run, and whether it was reused."""
        key = cache_key(self._checkpoint.identity, self.version, method.__name__, material)
        mine: Future[Any] = Future()
        with self._lock:
            answer = self._recent.setdefault(key, mine)
            if len(self._recent) > _RECENT_ANSWERS:
                self._recent.popitem(last=False)
        if answer is not mine:
            return answer.result(), True
        try:
            claims = None
            if (saved := self._cache.get(key)) is not None:
                claims = [Claim(**claim) for claim in saved]
            elif not self._dry_run:
                claims = method(self._model, *material)
                self._cache.put(key, self.name, [asdict(claim) for claim in claims])
        except BaseException as error:
            mine.set_exception(error)
            raise
        mine.set_result(claims)
        return claims, saved is not None


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

"""The embedded judge as a `Backend`: the model for each question, on threads and cached."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.errors import FatalError, JudgeError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.words import suite_language
from pytest_verdict.judges.backend import Backend, LoadedModels, Relevancy
from pytest_verdict.judges.local.checking import (
    EnglishChecker,
    MultilingualChecker,
    check_relevancy,
)
from pytest_verdict.judges.local.languages import first_not_in_english, require_known_language
from pytest_verdict.judges.local.model import LARGE_MODEL, MULTILINGUAL_MODEL, Checkpoint, Model
from pytest_verdict.storage.cache import cache_key

if TYPE_CHECKING:
    from pytest_verdict.models.gateway import Gateway

# Each takes working memory, and a container may see far more cores than it is allowed.
_MOST_CORES = 8
_MULTILINGUAL = "local:multilingual"

_log = logging.getLogger("pytest_verdict")


class LocalJudge(Backend):
    """`model` is a short name, a hub id, a folder or empty. `workers` processes share the cores."""

    abilities = frozenset({"claims", "relevancy"})
    caveat = "The embedded judge is for a first run, offline work and gross regressions."
    caveat_on_tools = (
        "The embedded judge often errs on tool results: gate on them with a chat judge."
    )
    # Part of every cache key and baseline: raise it with any change that can move a verdict.
    version = "5"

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
        self._cores = min(max(1, _usable_cores() // workers), _MOST_CORES)
        self._in_use: list[tuple[Checkpoint, Model]] = []
        self._english: Model | None = None
        self._large: Model | None = None
        self._has_told = False
        named = Checkpoint(model, settings)
        if named.is_multilingual:
            self.abilities = frozenset({"claims"})
            self._multilingual = self._use(named)
        else:
            if named.name == LARGE_MODEL:
                self._large, named = self._use(named), Checkpoint("", settings)
            self._english = self._use(named)
            self._multilingual = self._use(_multilingual_checkpoint(settings))
        # These threads mostly wait for the model's own, and a spare one keeps those fed.
        self._threads = ThreadPoolExecutor(self._cores + 1, "verdict-local")

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        # The models are asked a three-way question, so contradictions cost nothing more.
        claims = await self._answer("support", self._check_support, text, list(passages), question)
        if not self._has_told and any(claim.judged_by for claim in claims):
            self._has_told = True
            _log.info("Text that is not English is judged by %s", _MULTILINGUAL)
        return claims

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        if self._english is None:
            raise JudgeError(f"The judge {self.name} cannot rate relevancy.", remedy=self.remedy)
        work = partial(check_relevancy, self._english)
        return Relevancy(await self._answer("relevancy", work, text, question))

    def close(self) -> None:
        """Drop the questions that wait, and return once the prompts being read are done."""
        self._threads.shutdown(cancel_futures=True)

    def _use(self, checkpoint: Checkpoint) -> Model:
        """It is loaded when it is first asked, which may be never."""
        make = partial(Model, checkpoint, self._cores)
        model = self._models.get(f"local:{checkpoint.name}", make)
        self._in_use.append((checkpoint, model))
        return model

    def _check_support(self, text: str, passages: list[str], question: str) -> list[Claim]:
        if self._english and not first_not_in_english(text, passages):
            if self._large:
                # First, since a model takes twice its size while it loads.
                self._large.load()
            return EnglishChecker(self._english, passages, question, self._large).check(text)
        require_known_language(text, passages)
        claims = MultilingualChecker(self._multilingual, passages, question).check(text)
        stand_in = _MULTILINGUAL if self._english else None
        return [replace(claim, judged_by=stand_in) for claim in claims]

    async def _answer(
        self, subject: str, work: Callable[..., list[Claim]], *material: Any
    ) -> list[Claim]:
        async def ask() -> list[dict[str, Any]]:
            # The context carries the suite's language.
            in_context = partial(copy_context().run, work, *material)
            claims = await asyncio.get_running_loop().run_in_executor(self._threads, in_context)
            return [asdict(claim) for claim in claims]

        models = [checkpoint.identity for checkpoint, _ in self._in_use]
        key = cache_key(models, self.version, subject, suite_language.get(), material)
        try:
            return [Claim(**claim) for claim in await self._gateway().compute(self.name, key, ask)]
        except FatalError:
            for _, model in self._in_use:
                if model.has_failed:
                    self._models.forget(model)
            raise


def _multilingual_checkpoint(settings: Settings) -> Checkpoint:
    """A folder of that name serves with no connection, unless it holds something else."""
    nearby = Checkpoint("multilingual", settings)
    return nearby if nearby.is_multilingual else Checkpoint(MULTILINGUAL_MODEL, settings)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

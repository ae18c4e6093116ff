"""The steps of criteria that have none of their own: written once, and the same for a whole run."""

import asyncio
import json
import logging
import os
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from pytest_verdict.core.files import make_home
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.core.usage import charging
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.criteria import Criteria, write_steps
from pytest_verdict.storage.cache import cache_key

_log = logging.getLogger(__name__)


class CriteriaSteps:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._steps: dict[str, list[str]] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def steps_for(self, criteria: Criteria, judge: Backend) -> list[str]:
        if self._settings.dry_run:
            return await write_steps(criteria, judge)
        key = cache_key(judge.name, criteria.version)
        async with self._turns[key]:
            if (mine := key + judge.version) not in self._steps:
                self._steps[mine] = await self._agree_on(key, criteria, judge)
            return self._steps[mine]

    async def _agree_on(self, key: str, criteria: Criteria, judge: Backend) -> list[str]:
        """The first worker of a run asks, and the others take its steps, even with no cache."""
        from filelock import AsyncFileLock

        home, run = self._settings.home, os.environ.get("PYTEST_XDIST_TESTRUNUID")
        file = home / "steps" / f"{key}.json"
        async with AsyncExitStack() as held:
            try:
                await asyncio.to_thread(lambda: (make_home(home) / "steps").mkdir(exist_ok=True))
                await held.enter_async_context(AsyncFileLock(file.with_suffix(".lock")))
            except OSError as error:
                _log.warning(
                    "The steps of criteria are not kept, so each process asks for its own (%s)."
                    " Set EVALS_HOME to a writable folder.",
                    error.strerror,
                )
            last = await asyncio.to_thread(_read, file)
            if run and (last.get("run"), last.get("prompts")) == (run, judge.version):
                return list(last["steps"])
            # Each of a judge's repeats follows the same steps.
            with charging(repeat=0):
                steps = await write_steps(criteria, judge)
            if last.get("steps", steps) != steps:
                _log.warning(
                    "The judge wrote other steps than last time for %r, so scores may move."
                    " Fix them with `verdict metric new`.",
                    one_line(criteria.criteria or "", 60),
                )
            note = {"format": 1, "run": run, "prompts": judge.version, "steps": steps}
            with suppress(OSError):
                await asyncio.to_thread(file.write_text, json.dumps(note), encoding="utf-8")
            return steps


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}

"""A project's metrics in plain words, and the list of them beside the registered ones.

Their steps are kept, so that scores do not drift: for good in `metrics/NAME.metric.yaml`, which is
there to be reviewed, or else for the length of a run.
"""

import asyncio
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import field_validator

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import make_home
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Fraction
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.usage import charging
from pytest_verdict.core.validation import SuiteSource, keys_of
from pytest_verdict.datasets.yaml import read_yaml
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.registry import kinds_able_to
from pytest_verdict.metrics.criteria import Criteria, StepSource, criteria_metric, write_steps
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.registry import find_metric, plain_name, registered_metrics
from pytest_verdict.storage.cache import cache_key

_log = logging.getLogger(__name__)

FOLDER = "metrics"
_FILE_NAME = re.compile(r"(.+)\.metric\.ya?ml", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d_]\w{0,63}")
_HEADER = "# Review the steps, then commit this file. Changing them makes a new version.\n"


class MetricFile(Criteria):
    format: Literal["1"] = "1"
    threshold: Fraction = DEFAULT_THRESHOLD
    # The judge that wrote the steps.
    steps_by: str | None = None

    @field_validator("format", mode="before")
    @classmethod
    def _is_known(cls, given: object) -> str:
        if str(given) != "1":
            raise ValueError("This release reads format 1. Upgrade pytest-verdict")
        return "1"


class Authored(NamedTuple):
    name: str
    path: Path
    definition: MetricFile


def authored_files(folder: Path, root: Path) -> dict[str, Path]:
    """By name, from `metrics/` in `folder` and each above it up to `root`. The nearest wins."""
    folder, root = folder.resolve(), root.resolve()
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(root)]
    return {
        plain_name(found[1]): file
        for place in dict.fromkeys([root, *above, folder])
        for file in sorted((place / FOLDER).glob("*.metric.*"))
        if (found := _FILE_NAME.fullmatch(file.name))
    }


def load_authored(name: str, path: Path, steps_for: StepSource = write_steps) -> Metric:
    if _is_taken(name):
        raise InputError(f"{name} is a built-in metric.", remedy="Rename this file.", where=path)
    if not isinstance(data := read_yaml(path), dict):
        remedy = "Give it `criteria:` and `steps:`, or write it with `verdict metric new`."
        raise InputError("This file defines no metric.", remedy=remedy, where=path)
    definition = SuiteSource(name, path, {name: data}, line=1).parse(MetricFile, data, name)
    return replace(criteria_metric(name, definition, steps_for), threshold=definition.threshold)


async def author_metric(
    name: str, keys: Mapping[str, Any], judge: Backend, folder: Path, *, overwrite: bool = False
) -> Authored:
    """Save the metric that `keys` define in `folder`/metrics. `judge` writes any missing steps.

    `keys` are those of the file: `criteria`, `examples`, `steps`, `fields` and `threshold`.
    """
    name = _checked_name(name)
    path = authored_files(folder, folder).get(name, folder / FOLDER / f"{name}.metric.yaml")
    exists = InputError(
        f"The metric {name} exists already.",
        remedy="Edit it, choose another name, or replace it with --overwrite.",
        where=path,
        reason="duplicate",
    )
    if path.exists() and not overwrite:
        raise exists
    data = plain({key: value for key, value in keys.items() if value not in (None, [])})
    source = SuiteSource(name, path, data, points_at_lines=False)
    definition = source.parse(MetricFile, data, name)
    if definition.steps is None:
        if "chat" not in judge.abilities:
            raise InputError(
                f"The judge {judge.name} cannot write steps.",
                remedy="Choose a chat judge with --judge PROVIDER:MODEL, or give the steps.",
                reason="judge_unable",
            )
        written = {"steps": await write_steps(definition, judge), "steps_by": judge.name}
        definition = definition.model_copy(update=written)
    text = _as_yaml(definition)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if overwrite else "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            raise exists from None
        raise InputError(f"Cannot save the metric: {error.strerror}.", where=path) from None
    return Authored(name, path, definition)


def _checked_name(given: str) -> str:
    name = plain_name(given)
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{one_line(given)!r} cannot be a metric's name.",
            remedy="Use up to 64 letters, digits and underscores, starting with a letter.",
        )
    if _is_taken(name):
        raise InputError(f"{name} is a built-in metric.", remedy="Choose another name.")
    return name


def _is_taken(name: str) -> bool:
    return (found := find_metric(name)) is not None and not found.gives_way


def _as_yaml(definition: MetricFile) -> str:
    import yaml

    data = {"format": 1, **definition.content, "threshold": definition.threshold}
    if definition.steps_by:
        data["steps_by"] = definition.steps_by
    return _HEADER + yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=96)


class CriteriaSteps:
    """The steps of criteria that have none of their own: written once, for a whole run."""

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
            last = await asyncio.to_thread(_last_steps, file)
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


def _last_steps(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


class MetricInfo(NamedTuple):
    """`judges` is empty when none is needed. `path` is the file of an authored metric."""

    name: str
    description: str
    needs: tuple[str, ...]
    judges: tuple[str, ...]
    threshold: float
    options: tuple[str, ...]
    version: str
    path: str | None


def list_metrics(root: Path, folder: Path | None = None) -> list[MetricInfo]:
    """The registered metrics, then those authored for `folder`. Judged ones come first."""
    built_in = sorted(registered_metrics().values(), key=lambda m: (m.asks is None, m.name))
    files = sorted(authored_files(folder or root, root).items())
    return [
        *(_describe(metric) for metric in built_in if metric.name not in dict(files)),
        *(_describe(load_authored(name, path), str(path)) for name, path in files),
    ]


def _describe(metric: Metric, path: str | None = None) -> MetricInfo:
    model = metric.options_model
    usual_needs = model.model_construct().needs() if model and issubclass(model, Options) else ()
    return MetricInfo(
        metric.name,
        metric.description,
        metric.needs + usual_needs,
        kinds_able_to(metric.asks),
        metric.threshold,
        tuple(keys_of(model)) if model else (),
        metric.version,
        path,
    )

"""Targets' answers, kept while a batch judges them, so that a later run collects what was asked."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from pytest_verdict.core.case import Case
from pytest_verdict.core.concurrency import Once
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.transcript import Turn, TurnUsage
from pytest_verdict.core.usage import Usage
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.target_output import Answer, TargetOutput
from pytest_verdict.storage.cache import cache_key

Keep = Callable[[Case, int, Callable[[], Awaitable[Answer]]], Awaitable[Answer]]

_FORMAT = 1
_NOT_OF_THE_TARGET = ("cases", "metrics", "gates", "budget")
_NOTE = "The target's answers are those that it gave when the batch was submitted."
# Other errors, such as a cap's refusal, say nothing of the target.
_OF_THE_TARGET = ("target_error", "target_timeout")


def answer_keeper(runtime: Runtime, source: SuiteSource, candidate: str = "") -> Keep | None:
    """For a suite's target or one of its candidates. Call it once their code is imported."""
    if not runtime.is_batching:
        return None
    keys = {name: value for name, value in source.data.items() if name not in _NOT_OF_THE_TARGET}
    described = json.dumps(keys, default=_name_of, skipkeys=True)
    target = cache_key(_FORMAT, source.name, candidate, described)
    root = runtime.settings.root
    code, version = _digests(root, _imported_files(root)), Once[str]()

    async def find_version() -> str:
        """An answer from code that has since been edited is not this system's."""
        # The submitting run's files decide, as a run of fewer suites imports fewer.
        then = json.loads(await runtime.batch("recall_answer", target) or "{}")
        files = then if then and _digests(root, then) == then else code
        await runtime.batch("keep_answer", target, json.dumps(files))
        return cache_key(target, files)

    async def keep(case: Case, repeat: int, ask: Callable[[], Awaitable[Answer]]) -> Answer:
        with runtime.gateway.expecting_more():
            key = cache_key(await version.get(find_version), _data(case), repeat)
            if (text := await runtime.batch("recall_answer", key)) is not None:
                logging.getLogger("pytest_verdict").info(
                    "%s To ask it afresh, run `verdict batch cancel`.", _NOTE
                )
                return _read(json.loads(text), case)
            answer = await ask()
            if answer.error is None or answer.error.reason in _OF_THE_TARGET:
                await runtime.batch("keep_answer", key, json.dumps(_written(answer)))
            return answer

    return keep


def _name_of(thing: object) -> str:
    return getattr(thing, "__qualname__", type(thing).__qualname__)


def _imported_files(root: Path) -> Iterator[str]:
    """The project's own, though its environment may be in the same folder."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_own = isinstance(file, str) and name != "__main__" and "-packages" not in file
        if is_own and (path := str(file)).startswith(f"{root}{os.sep}"):
            yield Path(path).relative_to(root).as_posix()


def _digests(root: Path, files: Iterable[str]) -> dict[str, str]:
    digests = {}
    for file in sorted(files):
        with suppress(OSError):
            digests[file] = hashlib.sha256((root / file).read_bytes()).hexdigest()
    return digests


def _data(case: Case) -> Any:
    fields = {name: value for name, value in vars(case).items() if name != "origin"}
    return to_jsonable_python(fields, fallback=str, bytes_mode="base64")


def _written(answer: Answer) -> dict[str, Any]:
    error, output = answer.error, answer.output
    return {
        "case": _data(answer.case),
        "output": output and to_jsonable_python(vars(output), fallback=str, bytes_mode="base64"),
        "error": error and [str(error), error.reason],
        "notes": list(answer.notes),
    }


def _read(kept: dict[str, Any], case: Case) -> Answer:
    output = kept["output"] and TargetOutput(**kept["output"])
    if output:
        usage = kept["output"]["usage"]
        output = replace(output, fields=_typed(output.fields), usage=usage and Usage(**usage))
    error = kept["error"] and VerdictError(kept["error"][0], reason=kept["error"][1])
    notes = [*kept["notes"], _NOTE]
    return Answer(case.model_copy(update=_typed(kept["case"])), output, error, notes)


def _typed(fields: Any) -> dict[str, Any]:
    kinds: dict[str, Any] = {"transcript": Turn, "target_usage": TurnUsage}
    return dict(fields) | {
        name: [kind.model_validate(each) for each in fields[name]]
        for name, kind in kinds.items()
        if fields.get(name)
    }

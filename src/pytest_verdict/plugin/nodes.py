"""Suites and their cases as pytest's nodes."""

import os
import sys
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_verdict.core.case import Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.engine.evaluate import LoadedSuite, Task
from pytest_verdict.engine.user_modules import folders
from pytest_verdict.plugin import internals

Nodes = Iterable[pytest.Item | pytest.Collector]


class CaseFailed(Exception):
    """Its message is the whole report: no traceback of ours would help."""


class SuiteFile(pytest.Module):
    """A `Module`, because module-scoped fixtures look for one above every item."""

    def __init__(self, *, gather: Callable[["SuiteFile"], Nodes], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._gather = gather

    def _getobj(self) -> ModuleType:
        module = ModuleType(self.path.name)
        module.__file__ = str(self.path)
        return module

    def collect(self) -> Nodes:
        return self._gather(self)


def suite_file(parent: Any, path: Path, gather: Callable[[SuiteFile], Nodes]) -> SuiteFile:
    """A suite is known by its node id, and pytest would give none to a path outside the root."""
    root = parent.config.rootpath
    nodeid = Path(os.path.relpath(path, root) if path.anchor == root.anchor else path).as_posix()
    return SuiteFile.from_parent(parent, path=path, gather=gather, nodeid=nodeid)


class SuiteObject(pytest.Collector):
    """A `Suite` in a test module."""

    def __init__(self, *, gather: Callable[["SuiteObject"], Nodes], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._gather = gather

    def collect(self) -> Nodes:
        return self._gather(self)


def _asking_for(fixtures: Iterable[str]) -> Callable[..., None]:
    def _evaluate() -> None:
        """Stands where pytest expects a test function. `CaseItem.runtest` does the work."""

    parameters = [Parameter(name, Parameter.KEYWORD_ONLY) for name in fixtures]
    _evaluate.__dict__["__signature__"] = Signature(parameters)
    return _evaluate


def _fixtures_of(suite: LoadedSuite, parent: pytest.Collector) -> list[str]:
    """Those that the suite's targets name as parameters."""
    names: dict[str, None] = {}
    for target in suite.targets:
        for name in target.fixtures:
            if name == "request" or internals.find_fixture(parent, name):
                names[name] = None
            elif not target.is_decorated:
                raise InputError(
                    f"The target {target.name} takes {name!r}, and there is no such fixture.",
                    remedy="Define it in conftest.py, or give the parameter a default. A target"
                    " may also take case, messages and session_id.",
                    where=parent.nodeid,
                )
    return list(names)


class CaseItem(pytest.Function):
    """A `Function`, so that autouse fixtures apply to it."""

    def __init__(self, *, suite: LoadedSuite, task: Task, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite
        self.task = task
        self.extra_keyword_matches.update(task.case.tags)
        if task.skip:
            self.add_marker(pytest.mark.skip(reason=task.skip))

    def runtest(self) -> None:
        __tracebackhide__ = True
        self.config.stash[RUN_CASE](self)

    def reportinfo(self) -> tuple[Path, int, str]:
        origin = self.task.case.origin
        here = origin is not None and origin.path == str(self.path)
        return self.path, (origin.line or 1) - 1 if origin and here else 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        if isinstance(excinfo.value, CaseFailed):
            return str(excinfo.value)
        return super().repr_failure(excinfo)


RUN_CASE = pytest.StashKey[Callable[[CaseItem], None]]()


def make_items(parent: pytest.Collector, suite: LoadedSuite) -> list[CaseItem]:
    parent.add_marker(pytest.mark.evals)
    if suite.skip:
        parent.add_marker(pytest.mark.skip(reason=suite.skip))
    items: list[CaseItem] = []
    if suite.runs_python and isinstance(parent, SuiteObject):
        folders.refuse_namesakes(parent.path.parent)
    function = _asking_for(fixtures := _fixtures_of(suite, parent))
    encoding = sys.getfilesystemencoding()
    for task in suite.tasks:
        shared = internals.fixture_info(items[0]) if items else None
        # pytest puts the name in an environment variable, which has the locale's encoding.
        name = task.name.encode(encoding, "backslashreplace").decode(encoding)
        items.append(
            CaseItem.from_parent(
                parent, name=name, suite=suite, task=task, callobj=function, fixtureinfo=shared
            )
        )
    if fixtures and items and (varied := internals.parametrized_fixture(items[0])):
        raise InputError(
            f"The fixture {varied!r} has params, and a case is run only once.",
            remedy="Compare its values as `candidates:`, or give each a suite.",
            where=parent.nodeid,
        )
    return items


def relative(origin: Origin | None, root: Path) -> Origin | None:
    """As the user would write it, and the same on every machine."""
    prefix = f"{root}{os.sep}"
    if origin is None or not origin.path.startswith(prefix):
        return origin
    return Origin(origin.path.removeprefix(prefix).replace(os.sep, "/"), origin.line)

"""Finding suites, and announcing what results to expect of them, and what was passed over."""

import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_verdict.analysis.outcomes import conversation_hashes
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.files import is_labels_file, shown_path
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.text import printable
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.engine.evaluate import LoadedSuite
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import (
    CaseItem,
    Nodes,
    SuiteFile,
    SuiteObject,
    make_items,
    suite_file,
)
from pytest_verdict.plugin.results import Collected, ResultSink
from pytest_verdict.plugin.selection import (
    GateArguments,
    PlainSelection,
    RecordArguments,
    is_plain_eval,
    keep_shard,
    named_paths,
    searched_paths,
    settle_selection,
)
from pytest_verdict.records import holds_records, is_record_folder
from pytest_verdict.suites.discovery import (
    files_used_by,
    is_eval_file,
    known_path,
    load_suite,
    read_known,
    read_source,
)
from pytest_verdict.suites.keys import Overrides
from pytest_verdict.suites.suite import Suite

# `x-evals.yaml`, `x_eval.yaml` and `x.eval.toml`. The name of a golden set often ends in `_eval`.
_NAMED_LIKE_A_SUITE = re.compile(
    r"(?i)(^|[._-])evals?\.ya?ml$|\.evals?\.(jsonl?|[ct]sv|xlsx?|toml|ndjson|ya?ml\.txt)$"
)
_TOP_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?["']?(cases|metrics|candidates)["']? *:""")
_MOST_READ = 1 << 20
_YAML = (".yaml", ".yml")


class Collection:
    def __init__(
        self, config: pytest.Config, runtime: Runtime, overrides: Overrides, sink: ResultSink
    ) -> None:
        self._config = config
        self._runtime = runtime
        self._overrides = overrides
        self._sink = sink
        self._suites: dict[str, LoadedSuite] = {}
        self._objects: dict[str, Suite] = {}
        self._gates = GateArguments(config)
        self._used: set[Path] = set()
        # Bare golden sets and folders of records wait until every suite has said what it uses.
        self._waiting: dict[Path, Callable[[], SuiteFile]] = {}
        self._records = RecordArguments(config.invocation_params.dir)
        self._plain = PlainSelection()
        self._plain_plans: list[SuitePlan] = []
        self._unclaimed: set[Path] = set()
        self._made: list[Suite] = []
        self._seen: set[Suite] = set()
        # Restored afterwards, since a test may itself run pytest in this process.
        config.add_cleanup(partial(setattr, Suite, "_made", Suite._made))
        Suite._made = self._made

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        arguments = map(self._gates.rewrite, self._config.args)
        self._config.args[:] = map(self._records.rewrite, arguments)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._plain.see(collector, report)
        folder = collector.path
        if isinstance(collector, pytest.Directory) and report.passed and is_record_folder(folder):
            gather = partial(self._gather_folder, collector)
            others = [] if self._records.wants_only_records_of(folder) else report.result
            report.result = [suite_file(collector, folder, gather), *others]
        return report

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
        if not is_eval_file(file_path, named=parent.session.isinitpath(file_path)):
            if file_path.suffix.lower() in _YAML or _NAMED_LIKE_A_SUITE.search(file_path.name):
                self._unclaimed.add(file_path)
            return None
        gather = partial(self._gather_file, wait=not self._names_a_case_in(file_path))
        return suite_file(parent, file_path, gather)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str, obj: Any
    ) -> list[SuiteObject] | None:
        suites = list(_suites_in(obj, name))
        self._seen.update(suite for _, suite in suites)
        return [
            SuiteObject.from_parent(collector, name=key, gather=partial(self._gather_object, suite))
            for key, suite in suites
        ] or None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not isinstance(item, CaseItem) and internals.uses_our_fixtures(item):
            item.add_marker(pytest.mark.evals)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        for path, make_node in self._waiting.items():
            if path.resolve() not in self._used:
                items += session.genitems(make_node())
        yield
        if items and not session.testsfailed:
            plans = [suite.plan for suite in self._suites.values()]
            self._gates.check(
                plans, self._overrides, baseline=bool(self._runtime.settings.baseline)
            )
        settle_selection(self._suites.values(), items, self._runtime.settings)
        self._plain_plans = self._plain.plans(items)
        if shard := self._runtime.settings.shard:
            keep_shard(self._config, self._suites.values(), items, shard)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        plans = [suite.plan for suite in self._suites.values()]
        deselected = [p.name for p in plans if p.selection == "partial" and not p.selected_items]
        for plan in self._plain_plans:
            plan.max_not_applicable = self._overrides.max_not_applicable
        root = self._config.rootpath
        searched = (path for path in searched_paths(self._config) if path.anchor == root.anchor)
        self._sink.announce(
            Collected(
                plans=[plan for plan in plans if plan.name not in deselected],
                deselected=deselected,
                tests=[item.nodeid for item in session.items if is_plain_eval(item)],
                test_plans=self._plain_plans,
                has_tests=self._plain.found_any,
                searched=[Path(os.path.relpath(path, root)).as_posix() for path in searched],
                notes=self._passed_over(),
            )
        )

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self) -> None:
        while self._made:
            self._sink.say(_suite_passed_over(self._made.pop()))

    def _passed_over(self) -> list[str]:
        """Notes on what looks like an eval, where the command line said to look."""
        places = named_paths(self._config)
        files = [
            f"{shown_path(path)} looks like a suite, but was not run."
            " Call it NAME.eval.yaml, or name it on the command line."
            for path in sorted(self._unclaimed)
            if any(map(path.is_relative_to, places))
            and path.resolve() not in self._used
            and _looks_like_a_suite(path)
        ]
        suites = [suite for suite in self._made if places and suite not in self._seen]
        self._made.clear()
        return [*files, *dict.fromkeys(map(_suite_passed_over, suites))]

    def _gather_file(self, node: SuiteFile, *, wait: bool) -> Nodes:
        if is_labels_file(node.path):  # As from a shell's `*.jsonl`.
            return []
        with self._as_collection_error():
            source, bare = read_source(node.path, node.nodeid)
            if bare and wait:
                gather = partial(self._gather_file, wait=False)
                self._waiting[node.path] = partial(suite_file, node.parent, node.path, gather)
                return []
            if bare and holds_records(node.path):
                return self._gather_records(node)
            return self._load(node, source, bare=bare)

    def _gather_folder(self, directory: pytest.Collector, node: SuiteFile) -> Nodes:
        if self._records.names(node.path):
            return self._gather_records(node)
        self._waiting[node.path] = partial(suite_file, directory, node.path, self._gather_records)
        return []

    def _gather_records(self, node: SuiteFile) -> Nodes:
        from pytest_verdict.suites.of_records import load_record_checks

        name = node.nodeid
        if name not in self._suites:
            with self._as_collection_error():
                self._suites[name] = load_record_checks(name, node.path, self._runtime)
        return self._records.chosen(node.path, make_items(node, self._suites[name]))

    def _gather_object(self, suite: Suite, node: SuiteObject) -> Nodes:
        source = SuiteSource(node.nodeid, suite._path or node.path, suite._keys, suite._line)
        # A test module may import another's suite, which must not be run and paid for twice.
        if any(known is suite and name != node.nodeid for name, known in self._objects.items()):
            return []
        with self._as_collection_error():
            if self._objects.setdefault(node.nodeid, suite) is not suite:
                raise InputError(
                    f"Two suites have the node id {node.nodeid}.",
                    remedy="Pass a --rootdir that holds both their files.",
                    where=source.where(),
                )
            return self._load(node, source, bare=False)

    def _load(self, node: pytest.Collector, source: SuiteSource, *, bare: bool) -> Nodes:
        # Records that a filter leaves out would otherwise go unchecked.
        if not bare and not source.data.get("filter"):
            with suppress(VerdictError):  # Loading raises it again, with the place.
                self._used.update(path.resolve() for path in files_used_by(source))
        # pytest collects a file once for each argument that names it.
        if source.name not in self._suites:
            debugging = self._config.getoption("usepdb", False)
            suite = load_suite(source, self._runtime, self._overrides, debugging=debugging)
            suite.plan.conversations = conversation_hashes((t.name, t.case) for t in suite.tasks)
            suite.plan.known = read_known(known_path(source.name, self._config.rootpath))
            self._suites[source.name] = suite
        if self._suites[source.name].skip:
            # So would all the records of a suite that is skipped.
            self._used -= {path.resolve() for path in files_used_by(source) if path.is_dir()}
        items = make_items(node, self._suites[source.name])
        self._rerun_if_gate_failed(node, items)
        return items

    def _rerun_if_gate_failed(self, node: pytest.Collector, items: list[CaseItem]) -> None:
        # Done now rather than when the gate failed, so that rows added since then run too.
        if self._config.getoption("lf", False) or self._config.getoption("failedfirst", False):
            failed = internals.last_failed(self._config)
            if any(str(key).startswith(f"{node.nodeid}::gate[") for key in failed):
                failed.update((internals.last_failed_key(item), True) for item in items)

    def _names_a_case_in(self, path: Path) -> bool:
        selections = (argument.partition("::") for argument in self._config.args)
        folder = self._config.invocation_params.dir
        return any(
            case and (folder / file).resolve() == path.resolve() for file, _, case in selections
        )

    @contextmanager
    def _as_collection_error(self) -> Iterator[None]:
        try:
            yield
        except VerdictError as error:
            message = str(error).replace(f"{self._config.invocation_params.dir}{os.sep}", "")
            raise pytest.Collector.CollectError(printable(message)) from None


def _suites_in(value: Any, name: str) -> Iterator[tuple[str, Suite]]:
    """A `Suite` under its variable's name, or those in a list or mapping, as `name.KEY`."""
    # Not isinstance, which would wake lazy objects such as Django's settings.
    kind = type(value)
    if issubclass(kind, Suite):
        yield name, value
    elif kind in (list, tuple, dict) and not name.startswith("__"):
        for key, item in value.items() if kind is dict else enumerate(value):
            if issubclass(type(item), Suite):
                yield re.sub(r"[^\w.-]", "_", f"{name}.{key}"), item


def _looks_like_a_suite(path: Path) -> bool:
    if path.suffix.lower() not in _YAML:
        return not path.name.startswith(("~$", ".~lock"))
    try:
        with path.open("rb") as file:
            keys = set(_TOP_KEY.findall(file.read(_MOST_READ)))
    except OSError:
        keys = set()
    # A workflow may be called evals.yml, so its name alone is not enough.
    is_named = bool(_NAMED_LIKE_A_SUITE.search(path.name))
    return (b"cases" in keys and len(keys) > 1) or (
        is_named and (bool(keys) or ".eval" in path.name)
    )


def _suite_passed_over(suite: Suite) -> str:
    return (
        f"The Suite at {shown_path(suite._path or Path())}:{suite._line} was not run."
        " Give it a name of its own, or a place in a list, at the top of a test module."
    )

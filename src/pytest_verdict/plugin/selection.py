"""What the command line selects: cases, shards, gates and folders of records."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest

from pytest_verdict.analysis.baseline import baseline_rules
from pytest_verdict.analysis.known import NO_NEW_FAILURES
from pytest_verdict.core.errors import suggest
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.evaluate import LoadedSuite
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import CaseItem
from pytest_verdict.records import SHELVES, is_record_folder
from pytest_verdict.suites.keys import Overrides

_GATE_ID = re.compile(r"(.*)::gate\[(.*)\]")


def settle_selection(
    suites: Iterable[LoadedSuite], items: list[pytest.Item], settings: Settings
) -> None:
    """Mark each plan as whole, partial or skipped, by the items that are left."""
    selected = _by_suite(items)
    for suite in suites:
        plan, chosen = suite.plan, selected[suite.plan.name]
        names = {item.task.name for item in chosen}
        # A suite of which only some cases are skipped stays whole, so its gates are incomplete.
        if chosen and (settings.dry_run or all(map(internals.will_be_skipped, chosen))):
            plan.selection, plan.selected_items = "skipped", []
        elif not names.issuperset(plan.all_items) or not chosen:
            plan.selection = "partial"
            plan.selected_items = [name for name in plan.all_items if name in names]


def keep_shard(
    config: pytest.Config,
    suites: Iterable[LoadedSuite],
    items: list[pytest.Item],
    shard: tuple[int, int],
) -> None:
    """Deselect the other shards' tests. A hash decides, so a new row moves no other."""
    index, total = shard
    kept: list[pytest.Item] = []
    dropped: list[pytest.Item] = []
    for item in items:
        # A case's candidates stay together, so that they share their calls.
        key = (
            f"{item.suite.plan.name}::{item.task.case.id}"
            if isinstance(item, CaseItem)
            else item.nodeid
        )
        digest = int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest())
        (kept if digest % total == index - 1 else dropped).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)
    selected = _by_suite(kept)
    for plan in (suite.plan for suite in suites):
        names = {item.task.name for item in selected[plan.name]}
        plan.selected_items = [name for name in plan.expected_items if name in names]
        if plan.selection == "whole":
            plan.selection = "shard"


def searched_paths(config: pytest.Config) -> list[Path]:
    """The folders and files in which the command line asks for every eval."""
    narrowing = ("keyword", "ignore", "ignore_glob", "lf", "stepwise")
    if any(config.getoption(name, None) for name in narrowing):
        return []
    return named_paths(config)


def named_paths(config: pytest.Config) -> list[Path]:
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        return [config.rootpath]
    start = config.invocation_params.dir
    return [Path(os.path.normpath(start / given)) for given in config.args if "::" not in given]


def _by_suite(items: list[pytest.Item]) -> dict[str, list[CaseItem]]:
    groups = defaultdict(list)
    for item in items:
        if isinstance(item, CaseItem):
            groups[item.suite.plan.name].append(item)
    return groups


class PlainSelection:
    """Which of each file's eval tests are to run. A file of them is held to a suite's rules."""

    def __init__(self) -> None:
        # By node id: every test that was found, and each class that was never looked into.
        self._found: dict[str, pytest.Item | pytest.Collector] = {}

    def see(self, collector: pytest.Collector, report: pytest.CollectReport) -> None:
        self._found.pop(collector.nodeid, None)
        for node in report.result:
            if isinstance(node, pytest.Function | pytest.Class) and not isinstance(node, CaseItem):
                self._found.setdefault(node.nodeid, node)

    @property
    def found_any(self) -> bool:
        tests = (node for node in self._found.values() if isinstance(node, pytest.Item))
        return any(map(is_plain_eval, tests))

    def plans(self, selected: Sequence[pytest.Item]) -> list[SuitePlan]:
        """Their items are the tests' node ids, until results take their place."""
        chosen = {item.nodeid: item for item in selected if is_plain_eval(item)}
        # As with a suite, a function does not count only if a mark skips the whole of it.
        live = {_function(id) for id, item in chosen.items() if not internals.will_be_skipped(item)}
        files = {id.partition("::")[0] for id in chosen}
        plans = {file: SuitePlan(name=file, kind="tests", selected_items=[]) for file in files}
        for id, node in (self._found | chosen).items():
            if (plan := plans.get(id.partition("::")[0])) is None:
                continue
            if id not in chosen:
                if not isinstance(node, pytest.Item) or is_plain_eval(node):
                    plan.all_items.append(id)
                    plan.selection = "partial"
            elif _function(id) in live:
                plan.all_items.append(id)
                plan.expected_items.append(id)
            else:
                plan.skipped_tests.append(id.partition("::")[2])
        return [plans[file] for file in sorted(plans)]


def is_plain_eval(item: pytest.Item) -> bool:
    if isinstance(item, CaseItem):
        return False
    return bool(item.get_closest_marker("evals")) or internals.uses_our_fixtures(item)


def _function(nodeid: str) -> tuple[str, str]:
    file, _, name = nodeid.partition("::")
    return file, name.partition("[")[0]


class GateArguments:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._named: list[str] = []

    def rewrite(self, argument: str) -> str:
        """A gate needs all of its cases, so its node id selects its suite."""
        if not (found := _GATE_ID.fullmatch(argument)):
            return argument
        self._named.append(found[2])
        return found[1]

    def check(self, plans: Sequence[SuitePlan], overrides: Overrides, *, baseline: bool) -> None:
        known = {"max_not_applicable", "min_caught", "complete"}
        for plan in plans:
            rules = plan.rules + baseline_rules(plan) if baseline else plan.rules
            known.update(rule.id for rule in rules)
            if plan.known is not None:
                known.add(NO_NEW_FAILURES)
        for name in sorted(set(self._named) - known):
            raise pytest.UsageError(f"There is no gate[{name}]. {suggest(name, known)}")
        unused = [rule.id for rule in overrides.gates if rule not in overrides.applied]
        if overrides.min_caught is not None and all(plan.min_caught is None for plan in plans):
            unused.append("min_caught")
        # `--lf` does not even collect the suites that had no failure.
        if unused and not self._config.getoption("lf", False):
            raise pytest.UsageError(
                f"--evals-gate: no suite has what {unused[0]} needs."
                " Check the metric's name and the tag, or add the metric with --evals-metric."
            )


class RecordArguments:
    """What the command line says about folders of records.

    pytest refuses `folder::id`, so that becomes `folder`, and the choice of records is kept here.
    So it is with the path of a record's file, or of `drafts/` or `submitted/`.
    """

    def __init__(self, start: Path) -> None:
        self._start = start
        self._chosen: dict[Path, set[str]] = defaultdict(set)
        self._others: set[Path] = set()

    def rewrite(self, argument: str) -> str:
        given, _, name = argument.partition("::")
        path = Path(os.path.normpath(self._start / given))
        folder, names = path, [name]
        if not name and path.name in SHELVES.values():
            folder, names = path.parent, [file.stem for file in path.glob("*.json")]
        elif path.suffix == ".json" and path.parent.name in SHELVES.values() and path.is_file():
            folder, names = path.parent.parent, [path.stem]
        if any(names) and is_record_folder(folder):
            self._chosen[folder].update(names)
            return str(folder)
        self._others.add(path)
        return argument

    def names(self, folder: Path) -> bool:
        return folder in self._chosen or folder in self._others

    def wants_only_records_of(self, folder: Path) -> bool:
        inside = any(other.is_relative_to(folder) for other in self._others)
        return self._is_narrowed(folder) and not inside

    def chosen(self, folder: Path, items: list[CaseItem]) -> Iterable[CaseItem]:
        if not self._is_narrowed(folder):
            return items
        chosen = [item for item in items if item.task.case.id in self._chosen[folder]]
        for name in sorted(self._chosen[folder] - {item.task.case.id for item in chosen}):
            raise pytest.Collector.CollectError(f"There is no record {name!r} in {folder.name}.")
        return chosen

    def _is_narrowed(self, folder: Path) -> bool:
        return folder in self._chosen and not any(map(folder.is_relative_to, self._others))

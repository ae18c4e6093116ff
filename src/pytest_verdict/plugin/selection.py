"""How much of each suite this run will judge."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import pytest

from pytest_verdict.core.settings import Settings
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import CaseItem
from pytest_verdict.suites.tasks import LoadedSuite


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


def _by_suite(items: list[pytest.Item]) -> dict[str, list[CaseItem]]:
    groups = defaultdict(list)
    for item in items:
        if isinstance(item, CaseItem):
            groups[item.suite.plan.name].append(item)
    return groups

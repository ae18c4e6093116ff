"""Folders of eval records as pytest's arguments."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_verdict.plugin.nodes import CaseItem
from pytest_verdict.records.layout import SHELVES, is_record_folder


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

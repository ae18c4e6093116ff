"""The tools that keep golden sets by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.fields import ALIASES
from pytest_verdict.datasets.loading import FormatUnknown
from pytest_verdict.mcp.confinement import check_cases, confined_source
from pytest_verdict.mcp.golden_sets import FOLDER, GoldenSet, golden_set_names
from pytest_verdict.mcp.workspace import Workspace

_FIRST_IDS = 5


class SetView(BaseModel):
    name: str
    path: str
    total_cases: int
    fields: list[str]
    first_ids: list[str]
    suite_file: str | None


class SetList(BaseModel):
    golden_sets: list[SetView]
    unreadable: dict[str, str]


@dataclass
class SetTools:
    workspace: Workspace

    def load_golden_set(
        self,
        name: str,
        source: Annotated[
            str,
            Field(description="A path or glob in the project, an http(s) URL, or the text itself"),
        ],
        fmt: Annotated[
            str | None, Field(description="csv, tsv, json, jsonl, yaml or xlsx; needed for text")
        ] = None,
        columns: Annotated[
            dict[str, str | None] | None,
            Field(description="{field: column}, where the usual names do not fit"),
        ] = None,
        list_separator: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> SetView:
        """Copy cases into a golden set of this name, replacing any that it had, for run_eval."""
        settings, stored = self.workspace.settings, self.workspace.golden_set(name)
        try:
            cases = load_cases(
                confined_source(source, settings),
                columns=columns,
                list_separator=list_separator,
                encoding=encoding,
                sheet=sheet,
                format=fmt or _json_format(source),
                base=settings.root,
            )
        except FormatUnknown as error:
            error.remedy = "Set `fmt` to csv, tsv, json, jsonl or yaml; or to xlsx, for a file."
            raise
        check_cases(cases, settings, stored.path.parent, stored.answers_path.parent)
        stored.write(cases)
        return _view(stored, cases)

    def list_golden_sets(self) -> SetList:
        """List the golden sets that run_eval can score."""
        found = SetList(golden_sets=[], unreadable={})
        for name in golden_set_names(self.workspace.settings):
            try:
                stored = self.workspace.golden_set(name)
                found.golden_sets.append(_view(stored, stored.read()))
            except InputError as error:
                found.unreadable[name] = str(error)
        return found


def _json_format(source: str) -> str | None:
    """JSON shows itself, so its text needs no `fmt`."""
    source = source.removeprefix("\ufeff")
    if not re.match(r"\s*(\[\s*)?\{", source):
        return None
    first_line = source.lstrip().partition("\n")[0].rstrip()
    return (
        "jsonl"
        if first_line.startswith("{") and first_line.endswith("}") and "\n" in source.strip()
        else "json"
    )


def _view(stored: GoldenSet, cases: Sequence[Case]) -> SetView:
    def is_used(field: str) -> bool:
        return any(getattr(case, field) not in (None, [], False) for case in cases)

    return SetView(
        name=stored.name,
        path=f"{FOLDER}/{stored.path.name}",
        total_cases=len(cases),
        fields=list(filter(is_used, ALIASES)),
        first_ids=[case.id or "" for case in cases[:_FIRST_IDS]],
        suite_file=stored.suite_name if stored.suite_path.exists() else None,
    )

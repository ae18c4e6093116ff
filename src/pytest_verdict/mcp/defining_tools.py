"""The tools that define what to score: golden sets and metrics, as files that pytest can run."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import yaml
from anyio.to_thread import run_sync
from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import make_home, write_whole
from pytest_verdict.core.score import Fraction
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.names import ALIASES
from pytest_verdict.datasets.sources import FormatUnknown
from pytest_verdict.datasets.writing import write_cases
from pytest_verdict.engine.authored import FOLDER, authored_files, list_metrics
from pytest_verdict.engine.judge import BoundJudge
from pytest_verdict.mcp.workspace import GOLDEN_SETS, JudgeName, Workspace

# pytest would take NAME.eval.jsonl for a suite with no metrics.
_NAME = re.compile(r"\w[\w.-]{0,63}(?<!\.eval)", re.IGNORECASE)
_HEADER = "# Written by `verdict mcp`. Delete this line, and it will never replace the file.\n"
_FIRST_IDS = 5


def golden_set_names(settings: Settings) -> list[str]:
    files = (settings.root / GOLDEN_SETS).glob("*.jsonl")
    return sorted(file.stem for file in files if _NAME.fullmatch(file.stem))


def suite_name_of(golden_set: str) -> str:
    """As pytest calls the suite, so that its runs and a server's make one history."""
    return f"{GOLDEN_SETS}/{golden_set}.eval.yaml"


class GoldenSet:
    """`golden-sets/NAME.jsonl` holds the cases, and `NAME.eval.yaml` the suite that scores them."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        self.name, self._settings = name.strip(), workspace.settings
        if not _NAME.fullmatch(self.name):
            raise InputError(
                f"{one_line(self.name)!r} cannot be the name of a golden set.",
                remedy="Use up to 64 letters, digits, _ - and dots, and do not end in .eval.",
            )
        self.suite_name = suite_name_of(self.name)
        self.suite_path = self._settings.root / self.suite_name
        self.path = self.suite_path.with_name(f"{self.name}.jsonl")
        # The cases with newer answers than their own, when the suite scores those.
        self.answers_path = self.path.parent / "answers" / self.path.name
        for path in (self.path, self.suite_path, self.answers_path):
            workspace.check_path(path)

    def read(self) -> list[Case]:
        if not self.path.exists():
            known = golden_set_names(self._settings)
            raise InputError(
                f"There is no golden set {self.name!r}.",
                remedy=suggest(self.name, known) if known else "Make one with load_golden_set.",
                reason="not_found",
            )
        return load_cases([self.path])

    def write(self, cases: Sequence[Case]) -> None:
        """If the cases change, our suite stops scoring the answers to the old ones."""
        with self._locked():
            before = self.path.read_bytes() if self.path.exists() else None
            write_cases(cases, self.path, "jsonl")
            if self.suite_path.exists() and self.suite_is_ours and self.path.read_bytes() != before:
                text = self.suite_path.read_bytes()
                write_whole(self.suite_path, text.replace(b"\ncases: answers/", b"\ncases: "))

    @property
    def suite_is_ours(self) -> bool:
        """False once someone has made the suite file their own."""
        if not self.suite_path.exists():
            return True
        return self.suite_path.read_text("utf-8", "replace").startswith(_HEADER)

    def write_suite(self, keys: Mapping[str, Any], answered: Sequence[Case] | None = None) -> None:
        """Write the suite with these `keys`, over the set itself or else over `answered`."""
        cases = self.path if answered is None else self.answers_path
        data = {"cases": cases.relative_to(self.path.parent).as_posix(), **keys}
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        with self._locked():
            if answered is not None:
                write_cases(answered, cases, "jsonl")
            write_whole(self.suite_path, (_HEADER + text).encode())

    def _locked(self) -> BaseFileLock:
        return FileLock(make_home(self._settings.home) / f"{GOLDEN_SETS}.lock")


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


class MetricView(BaseModel):
    """`judges` are the kinds that can score it; with none, it needs no judge."""

    name: str
    description: str
    needs: list[str]
    judges: list[str]
    threshold: float
    options: list[str]
    authored: bool


class MetricList(BaseModel):
    metrics: list[MetricView]
    judges: dict[str, str]
    default_judge: str


class NewMetric(BaseModel):
    name: str
    path: str
    version: str
    steps: list[str]
    threshold: float


@dataclass
class DefiningTools:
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
        stored = GoldenSet(name, self.workspace)
        try:
            cases = load_cases(
                self.workspace.confined_source(source),
                columns=columns,
                list_separator=list_separator,
                encoding=encoding,
                sheet=sheet,
                format=fmt or _json_format(source),
                base=self.workspace.settings.root,
            )
        except FormatUnknown as error:
            error.remedy = "Set `fmt` to csv, tsv, json, jsonl or yaml; or to xlsx, for a file."
            raise
        self.workspace.check_cases(cases, stored.path.parent, stored.answers_path.parent)
        stored.write(cases)
        return _view(stored, cases)

    def list_golden_sets(self) -> SetList:
        """List the golden sets that run_eval can score."""
        found = SetList(golden_sets=[], unreadable={})
        for name in golden_set_names(self.workspace.settings):
            try:
                stored = GoldenSet(name, self.workspace)
                found.golden_sets.append(_view(stored, stored.read()))
            except InputError as error:
                found.unreadable[name] = str(error)
        return found

    def list_metrics(self) -> MetricList:
        """List the built-in and authored metrics, the fields that each needs, and the judges."""
        self._check_metric_files()
        judges = self.workspace.judges
        views = [
            MetricView(**metric._asdict(), authored=metric.path is not None)
            for metric in list_metrics(self.workspace.settings.root)
        ]
        return MetricList(metrics=views, judges=judges.by_name, default_judge=judges.default)

    async def author_metric(
        self,
        name: str,
        criteria: Annotated[str, Field(description="What a good output is like, in plain words")],
        examples: Annotated[
            list[str | dict[str, Any]] | None,
            Field(description="Remarks in words, or {input?, output, score: 0..1, why?}"),
        ] = None,
        steps: Annotated[
            list[str] | None, Field(description="Steps to judge by; a chat judge can write them")
        ] = None,
        threshold: Fraction | None = None,
        overwrite: bool = False,
        judge: JudgeName = None,
    ) -> NewMetric:
        """Define a metric in plain words, as a file that run_eval and pytest can use by name."""
        settings, judges = self.workspace.settings, self.workspace.judges
        self._check_metric_files()
        keys = {"criteria": criteria, "examples": examples, "steps": steps, "threshold": threshold}
        spec = judges.choose(judge) if judge else judges.for_chat
        async with self.workspace.runtime(spec, private=False) as runtime:
            author = partial(BoundJudge(runtime).author, name, keys, overwrite=overwrite)
            try:
                name, path, metric = await run_sync(author)
            except InputError as error:
                remedies = {
                    "duplicate": "Choose another name, or set `overwrite`.",
                    "judge_unable": f"Give `steps`, or use a chat judge. {judges.choices}",
                }
                error.remedy = remedies.get(error.reason, error.remedy)
                raise
        return NewMetric(
            name=name,
            path=os.path.relpath(path, settings.root),
            version=metric.version,
            steps=metric.steps or [],
            threshold=metric.threshold,
        )

    def _check_metric_files(self) -> None:
        root = self.workspace.settings.root
        for path in (root / FOLDER, *authored_files(root, root).values()):
            self.workspace.check_path(path)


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
        path=f"{GOLDEN_SETS}/{stored.path.name}",
        total_cases=len(cases),
        fields=list(filter(is_used, ALIASES)),
        first_ids=[case.id or "" for case in cases[:_FIRST_IDS]],
        suite_file=stored.suite_name if stored.suite_path.exists() else None,
    )

"""What all the tools of one server work in: its judges, runtimes and runs, and the project.

What a client names is kept to the project's own data: no code, and no file outside it.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anyio.to_thread
from opentelemetry import trace
from pydantic import Field, ValidationError

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import make_home, write_whole
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import source_files
from pytest_verdict.datasets.sources import is_text, is_url
from pytest_verdict.engine.authored import authored_files
from pytest_verdict.engine.find_metric import MetricsSection
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.backend import LoadedModels
from pytest_verdict.judges.registry import CHAT, judge_kind
from pytest_verdict.mcp.config import Config
from pytest_verdict.metrics.registry import plain_name
from pytest_verdict.models.provider import Reply
from pytest_verdict.models.sender import around_call
from pytest_verdict.models.spec import Environment, Model, ModelSpec, provider_names
from pytest_verdict.reports.saving import current_commit, save_run
from pytest_verdict.storage.cache import MemoryCache, Recent
from pytest_verdict.storage.history import History
from pytest_verdict.suites.keys import SuiteSpec

GOLDEN_SETS = "golden-sets"
_REMEMBERED_REPLIES = 10_000
_UNSAVED_RUNS = 50
_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xlsx", ".xlsm")

JudgeName = Annotated[
    str | None, Field(description="One of the judges in list_metrics; by default, the server's")
]

# It does nothing until the server gives it somewhere to send spans.
_tracer = trace.get_tracer("pytest-verdict")


class Judges:
    """`offered` are `[NAME=]SPEC`. `llm`, `jev` and `local` name the first judge of their kind."""

    def __init__(self, settings: Settings, offered: Iterable[str]) -> None:
        self.default = settings.judge
        self.by_name = {self.default: self.default}
        for entry in offered:
            name, _, spec = entry.partition("=")
            self.by_name[name] = spec or name
            if not name or entry.endswith("="):
                remedy = "Write [NAME=]PROVIDER:MODEL."
                raise InputError(f"{entry!r} is not a judge to offer.", remedy=remedy)
        for spec in filter(None, [*self.by_name.values(), settings.decomposer]):
            kind, model = judge_kind(spec), ModelSpec(model=spec)
            if model.provider in provider_names():
                # The operator's mistake, so it is told now and not to some client later.
                Model.resolve(model, Environment(settings.env_file))
            self.by_name.setdefault("llm" if kind is CHAT else kind.name, spec)

    def choose(self, name: str | None) -> str:
        """The spec of the judge called `name`, or of the default one."""
        if not name:
            return self.default
        for known, spec in self.by_name.items():
            if name.strip().lower() in (known.lower(), spec.lower()):
                return spec
        raise InputError(
            f"This server has no judge {one_line(name)!r}.",
            remedy=self.choices,
            reason="judge_not_offered",
        )

    @property
    def for_chat(self) -> str:
        """For work that only a chat model can do, if there is one."""
        return self.by_name.get("llm", self.default)

    @property
    def choices(self) -> str:
        return (
            f"Give `judge` one of: {', '.join(self.by_name)}."
            " The operator can add others with --offer-judge PROVIDER:MODEL."
        )


class Workspace:
    """Each call has a runtime of its own, so that a bad key or a cancellation ends no other.

    Calls share only what is costly to make: the embedded model, and replies kept off the disk.
    Each has its own hold on the ledger, as separate runs of pytest do, which keeps the total cap.
    """

    def __init__(self, settings: Settings, config: Config) -> None:
        # A project may have set these for pytest. A cassette would put inline cases on disk.
        self.settings = replace(settings, cassette=None, dry_run=False)
        self.config = config
        # Where clients reach the server over HTTP.
        self.url: str | None = None
        self.judges = Judges(self.settings, config.judges)
        self._models = LoadedModels()
        self._replies = Recent[object](_REMEMBERED_REPLIES)
        self._open: set[Runtime] = set()
        self._unsaved = Recent[Run](_UNSAVED_RUNS)

    @asynccontextmanager
    async def runtime(
        self, judge: str, *, private: bool, label: str | None = None
    ) -> AsyncIterator[Runtime]:
        """A `private` one writes no text to disk. All spending is entered before this is left."""
        settings = replace(self.settings, judge=judge, label=label)
        cache = MemoryCache(settings, self._replies) if private else None
        runtime = Runtime(settings, cache=cache, models=self._models)
        self._open.add(runtime)
        token = around_call.set(_traced_call)
        try:
            yield runtime
        finally:
            around_call.reset(token)
            with anyio.CancelScope(shield=True):
                # Not on the shared threads: it may have to wait for the embedded model.
                await anyio.to_thread.run_sync(runtime.close, limiter=anyio.CapacityLimiter(1))
            self._open.discard(runtime)

    def close(self) -> None:
        """Calls that are still in flight are cut off, and entered in the ledger."""
        for runtime in self._open.copy():
            runtime.close()
        self._models.close()

    def keep(self, run: Run, *, private: bool) -> bool:
        """Save `run`, or else hold it in memory for a while. Returns whether it was saved."""
        if not private:
            run.commit = current_commit(self.settings.root)
            # A run that fell back to the local store is not where the dashboard will look.
            if save_run(run, self.settings).place == "store":
                return True
        self._unsaved.put(run.run_id, run)
        return False

    def find_run(self, reference: str) -> Run:
        """By id, label or `latest`. Unlike the command line, never by the path of a result file."""
        if run := self._unsaved.get(reference):
            return run
        with History(self.settings) as history:
            try:
                return history.load(reference)
            except InputError as error:
                error.remedy = "list_runs has the saved runs. An unsaved one lasts until a restart."
                raise

    def report_url(self, run: Run) -> str:
        """A saved run's page on the dashboard or, under stdio, in a file."""
        if self.url:
            return f"{self.url}/runs/{run.run_id}.html"
        from pytest_verdict.reports.html.pages import render_html

        path = make_home(self.settings.home) / "reports" / f"{run.run_id}.html"
        write_whole(path, render_html(run).encode())
        return path.absolute().as_uri()

    def check_path(self, path: Path) -> None:
        """Refuse a path that leaves the project, by `..` or a link, or that may hold keys."""
        root, keys = self.settings.root.resolve(), self.settings.env_file
        name = repr(one_line(path.name))
        try:
            real = Path(os.path.realpath(root / path))
        except ValueError:
            real = None
        if real is None or not real.is_relative_to(root):
            raise _refused(f"The path to {name} leads outside the project folder.")
        hidden = any(part.startswith(".") for part in real.relative_to(root).parts)
        if hidden or (keys and real == keys.resolve()):
            raise _refused(f"{name} is hidden or holds keys, so it is not read.")

    def confined_source(self, source: str) -> str | list[Path]:
        """Text or a URL as it is, and a path or pattern as the files that it may stand for."""
        if is_text(source) or is_url(source):
            return source
        if not source.strip():
            remedy = "Give a path, a URL or the cases as text."
            raise InputError("`source` is empty.", remedy=remedy)
        # Before a pattern is expanded, so that no folder outside is so much as listed.
        if source.startswith("~") or ".." in Path(source).parts:
            raise _refused("A path may not hold `..` or start with `~`.")
        self.check_path(Path(source))
        files = source_files(source, self.settings.root)
        for file in files:
            self.check_path(file)
            if Path(os.path.realpath(file)).suffix.lower() not in (*_DATA_SUFFIXES, ".txt"):
                raise InputError(
                    f"{one_line(file.name)} is not named as a golden set is.",
                    remedy=f"Name a file that ends in one of {', '.join(_DATA_SUFFIXES)}.",
                    reason="path_refused",
                )
        if not files:
            remedy = "Check the folder and the extension."
            problem = f"No file matches {one_line(source)!r}."
            raise InputError(problem, remedy=remedy, reason="not_found")
        return files

    def check_cases(self, cases: Sequence[Case], *folders: Path) -> None:
        """A case can name metrics, and a JSON Schema, which is sought in the root and `folders`."""
        for case in cases:
            turns = (turn.get("checks") for turn in case.turns or () if isinstance(turn, dict))
            for entry in filter(None, (case.checks, *turns)):
                for part in entry if isinstance(entry, list) else [entry]:
                    # What does not parse is no check: the loader refuses it or passes it over.
                    with suppress(ValidationError):
                        self.check_metrics(MetricsSection(metrics=part))
        forms = ((case.constraints or {}).get("output_format") for case in cases)
        named = {str(form.get("json_schema_ref") or "") for form in forms if isinstance(form, dict)}
        for reference in filter(None, named):
            for folder in (self.settings.root, Path.cwd(), *folders):
                self.check_path(folder / reference)

    def check_metrics(self, spec: SuiteSpec | MetricsSection) -> None:
        files = authored_files(self.settings.root / GOLDEN_SETS, self.settings.root)
        for key, entry in spec.metrics.items():
            if ":" in (name := str(key if entry.metric is None else entry.metric)):
                raise InputError(
                    f"{one_line(name)!r} names Python code, which a client may not run.",
                    remedy="Choose from list_metrics, or describe a metric with author_metric.",
                    reason="code_refused",
                )
            if file := files.get(plain_name(name)):
                self.check_path(file)


def _refused(problem: str) -> InputError:
    remedy = "Give a path from the project folder, or the content itself."
    return InputError(problem, remedy=remedy, reason="path_refused")


async def _traced_call(
    operation: str, provider: str, model: str, call: Awaitable[object]
) -> object:
    with _tracer.start_as_current_span(
        f"{operation} {model}",
        kind=trace.SpanKind.CLIENT,
        attributes={
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
        },
        # An error's message may quote a case.
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            reply = await call
        except Exception as error:
            span.set_attribute("error.type", getattr(error, "kind", type(error).__name__))
            span.set_status(trace.StatusCode.ERROR)
            raise
        if isinstance(reply, Reply) and reply.tokens:
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.input)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
        return reply

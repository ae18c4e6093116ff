"""What all the tools of one server work in: the project, its judges, runtimes and runs."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio.to_thread

from pytest_verdict.analysis.saved_runs import current_commit, save_run
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import make_home, write_whole
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.backend import LoadedModels
from pytest_verdict.judges.registry import CHAT, judge_kind
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.confinement import check_path
from pytest_verdict.mcp.golden_sets import GoldenSet
from pytest_verdict.mcp.telemetry import traced_call
from pytest_verdict.models.resolve import Environment, Model, provider_names
from pytest_verdict.models.sender import around_call
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.storage.cache import MemoryCache, Recent
from pytest_verdict.storage.history import History

_REMEMBERED_REPLIES = 10_000

_UNSAVED_RUNS = 50


class Runtimes:
    """A runtime for each call, so that a bad key or a cancellation ends that call and no other.

    Calls share only what is costly to make: the embedded model, and replies kept off the disk.
    Each has its own hold on the ledger, as separate runs of pytest do, which keeps the total cap.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models = LoadedModels()
        self._replies = Recent[object](_REMEMBERED_REPLIES)
        self._open: set[Runtime] = set()

    @asynccontextmanager
    async def open(
        self, judge: str, *, private: bool, label: str | None = None
    ) -> AsyncIterator[Runtime]:
        """A `private` one writes no text to disk. All spending is entered before this is left."""
        settings = replace(self._settings, judge=judge, label=label)
        cache = MemoryCache(settings, self._replies) if private else None
        runtime = Runtime(settings, cache=cache, models=self._models)
        self._open.add(runtime)
        token = around_call.set(traced_call)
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
    """`url` is where clients reach the server over HTTP. Under stdio there is none."""

    def __init__(self, settings: Settings, config: Config, url: str | None = None) -> None:
        # A project may have set these for pytest. A cassette would put inline cases on disk.
        self.settings = replace(settings, cassette=None, dry_run=False)
        self.config = config
        self.url = url
        self.judges = Judges(self.settings, config.judges)
        self.runtimes = Runtimes(self.settings)
        self._unsaved = Recent[Run](_UNSAVED_RUNS)

    def golden_set(self, name: str) -> GoldenSet:
        found = GoldenSet(name.strip(), self.settings)
        for path in (found.path, found.suite_path, found.answers_path):
            check_path(path, self.settings)
        return found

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
        from pytest_verdict.reports.html import render_html

        path = make_home(self.settings.home) / "reports" / f"{run.run_id}.html"
        write_whole(path, render_html(run).encode())
        return path.absolute().as_uri()

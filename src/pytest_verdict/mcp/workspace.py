"""What all the tools of one server work in: the project, its judges and its runs."""

from dataclasses import replace

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.confinement import check_path
from pytest_verdict.mcp.engine import Engine, Recent
from pytest_verdict.mcp.judges import Judges
from pytest_verdict.storage.database import make_home
from pytest_verdict.storage.history import History
from pytest_verdict.suites.golden_sets import GoldenSet
from pytest_verdict.suites.history import current_commit, save_run

_UNSAVED_RUNS = 50


class Workspace:
    """`url` is where clients reach the server over HTTP. Under stdio there is none."""

    def __init__(self, settings: Settings, config: Config, url: str | None = None) -> None:
        # A project may have set these for pytest. A cassette would put inline cases on disk.
        self.settings = replace(settings, cassette=None, dry_run=False)
        self.config = config
        self.url = url
        self.judges = Judges(self.settings, config.judges)
        self.engine = Engine(self.settings)
        self._unsaved = Recent[Run](_UNSAVED_RUNS)

    def golden_set(self, name: str) -> GoldenSet:
        found = GoldenSet(name.strip(), self.settings)
        for path in (found.path, found.suite_path, found.answers_path):
            check_path(path, self.settings)
        return found

    def keep(self, run: Run, *, private: bool) -> bool:
        """Save `run`, or else hold it in memory for a while. Returns whether it was saved."""
        lines = []
        if not private:
            run.commit = current_commit(self.settings.root)
            lines = list(save_run(run, self.settings))
        # A run that fell back to the local store is not where the dashboard will look.
        if lines != [f"Saved run {run.run_id}"]:
            self._unsaved.put(run.run_id, run)
            return False
        return True

    def find_run(self, reference: str) -> Run:
        """By id, label or `latest`. Unlike the command line, never by the path of a result file."""
        if run := self._unsaved.get(reference):
            return run
        with History(self.settings) as history:
            try:
                return history.load(reference)
            except InputError as error:
                error.problem = error.problem.replace(", label or result file", " or label")
                error.remedy = "list_runs has the saved runs. An unsaved one lasts until a restart."
                raise

    def report_url(self, run: Run) -> str:
        """A saved run's page on the dashboard or, under stdio, in a file."""
        if self.url:
            return f"{self.url}/runs/{run.run_id}.html"
        from pytest_verdict.reports.html import render_html

        path = make_home(self.settings.home) / "reports" / f"{run.run_id}.html"
        path.parent.mkdir(exist_ok=True)
        path.write_text(render_html(run), encoding="utf-8")
        return path.absolute().as_uri()

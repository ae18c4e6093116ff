"""The saved runs as a site: served, mounted in another app, or written as files.

Its links are relative, so they work under any prefix and from disk.
"""

import base64
import re
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from pytest_verdict.analysis.baseline import compare_suite
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.charts import Earlier, earlier_results, find_trends
from pytest_verdict.reports.html.pages import collector_paused, render_html, render_page
from pytest_verdict.storage.history import History
from pytest_verdict.web import names_loopback

# Gives the refusal of a request, or None to let it in.
Guard = Callable[[Request], Awaitable[Response | None]]

TOKEN_VARIABLE = "EVALS_DASHBOARD_TOKEN"
_RUNS_A_PAGE = 100

# Each page carries the rest of its policy itself, so that it also holds for a file.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def only_loopback(request: Request) -> Response | None:
    if names_loopback(request.headers.get("host", "")):
        return None
    return PlainTextResponse(f"Open this as localhost, or set {TOKEN_VARIABLE}.", 403)


def only_with(token: str) -> Guard:
    async def guard(request: Request) -> Response | None:
        is_right = secrets.compare_digest(offered_token(request).encode(), token.encode())
        return None if is_right else ask_for_token()

    return guard


def offered_token(request: Request) -> str:
    """A program's bearer token or, since a browser cannot send one, its password."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "bearer":
            return credentials.encode("latin-1").decode()
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2].decode()
    return ""


def ask_for_token() -> Response:
    challenge = {"WWW-Authenticate": 'Basic realm="pytest-verdict", charset="UTF-8"'}
    return PlainTextResponse("Give your token as the password, with any name.", 401, challenge)


def dashboard_app(settings: Settings, guard: Guard = only_loopback) -> Starlette:
    """A read-only app that may be mounted under any prefix. A run's page is `runs/ID.html`."""

    async def guarded(request: Request, go_on: RequestResponseEndpoint) -> Response:
        return await guard(request) or await go_on(request)

    # Not async, so Starlette gives it a thread, and a slow page holds up nothing else.
    def respond(request: Request) -> Response:
        path = request.path_params["path"]
        # To a browser, a slash that is written %2F is no folder.
        depth = path.count("/") - (request.scope.get("raw_path") or b"").lower().count(b"%2f")
        root = "../" * depth
        try:
            with collector_paused(), History(settings) as history:
                page = Site(history, is_served=True).page(path, request.query_params, root)
            status = 200
        except VerdictError as error:
            page = render_page("problem.html", root=root, error=error)
            status = 404 if error.reason == "not_found" else 503
        return HTMLResponse(page, status, _HEADERS)

    routes = [Route("/{path:path}", respond)]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, guarded)])


class Site:
    """The history as it is now. One that `is_served` can compare any two runs."""

    def __init__(self, history: History, *, is_served: bool) -> None:
        self._history = history
        self._is_served = is_served

    def page(self, path: str, query: Mapping[str, str], root: str) -> str:
        """The page at an address as people type it. `root` leads from there back to the top."""
        match path.rstrip("/").removesuffix(".html").split("/", 1):
            case [""] | ["index"]:
                return self.overview() if not root else self.run_list(1, root)
            case ["runs"] | ["runs", "index"]:
                return self.run_list(1, root)
            case [name] if found := re.fullmatch(r"runs-(\d{1,9})", name):
                return self.run_list(int(found[1]), root)
            case ["runs", reference]:
                return self.report(reference, root)
            case ["changes", *reference]:
                return self.changes(reference[0] if reference else "latest", root)
            case ["compare"]:
                return self.comparison(query.get("before"), query.get("after"), root)
        raise _no_page()

    def overview(self) -> str:
        return self._listing("overview.html", "", runs=self._runs, trends=find_trends(self._runs))

    def run_list(self, page: int, root: str = "") -> str:
        if not 1 <= page <= self._pages:
            problem, remedy = f"The list of runs has no page {page}.", f"The last is {self._pages}."
            raise InputError(problem, remedy=remedy, reason="not_found")
        runs = self._runs[(page - 1) * _RUNS_A_PAGE : page * _RUNS_A_PAGE]
        return self._listing("runs.html", root, runs=runs, page=page, pages=self._pages)

    def report(self, reference: str, root: str = "../") -> str:
        return render_html(self._load(reference), dashboard=root)

    def changes(self, reference: str, root: str = "../") -> str:
        """Each suite against its own last whole run, which need not be the same run for all."""
        after = self._load(reference)
        if not (earlier := self._earlier.get(after.run_id)):
            raise InputError(
                f"Run {after.run_id} has nothing to be compared with.",
                remedy="No earlier run judged the whole of any of its suites.",
                reason="not_found",
            )
        runs = {id: self._load(id) for id in {each.run.run_id for each in earlier.values()}}
        befores = {name: runs[each.run.run_id] for name, each in earlier.items()}
        return self._compared(befores, after, root, chosen=None)

    def comparison(self, first: str | None, second: str | None, root: str = "") -> str:
        if not first and not second:
            return self.run_list(1, root)
        if not (first and second):
            problem, remedy = "Two runs are needed.", "Choose them on the page of runs."
            raise InputError(problem, remedy=remedy, reason="not_found")
        before, after = self._load(first), self._load(second)
        befores = {suite.name: before for suite in before.suites if suite.cases}
        return self._compared(befores, after, root, chosen=before)

    def _compared(
        self, befores: Mapping[str, Run], after: Run, root: str, *, chosen: Run | None
    ) -> str:
        changes = {
            suite.name: compare_suite(befores[suite.name], suite)
            for suite in after.suites
            if suite.cases and suite.name in befores
        }
        return render_page(
            "compare.html", root=root, befores=befores, after=after, changes=changes, chosen=chosen
        )

    def _listing(self, template: str, root: str, **values: Any) -> str:
        return render_page(
            template,
            root=root,
            earlier=self._earlier,
            choices=self._runs if self._is_served else [],
            is_served=self._is_served,
            unreadable=list(self._history.unreadable.values()),
            # A static site is for others, to whom a path on this machine means nothing.
            place=self._history.place if self._is_served else None,
            **values,
        )

    def _load(self, reference: str) -> Run:
        try:
            return self._history.load(reference)
        except InputError as error:
            if error.reason == "not_found":
                error.remedy = "The page of runs lists all that are saved."
            raise

    def write(self, folder: Path) -> int:
        """Write every page, and return how many runs there are."""
        try:
            for name, page in self._files():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(page, encoding="utf-8")
        except OSError as error:
            problem = f"Cannot write the site to {folder} ({error.strerror})."
            raise InputError(problem, remedy="Choose another folder.") from None
        return len(self._runs)

    def _files(self) -> Iterator[tuple[str, str]]:
        yield "index.html", self.overview()
        for page in range(1, self._pages + 1):
            yield f"runs-{page}.html", self.run_list(page)
        yield "runs/index.html", self.run_list(1, "../")
        # Most file hosts answer a wrong address with this, at whatever depth it was.
        yield (
            "404.html",
            render_page("problem.html", scripts=["lost.js"], root="", error=_no_page()),
        )
        needs_server = InputError(
            "This site is made of files, so it cannot compare any two runs.",
            remedy="Each run has a link to its changes; `verdict dashboard` compares the rest.",
        )
        yield "compare.html", render_page("problem.html", root="", error=needs_server)
        for run in self._runs:
            # Anyone who shares the store can put an id in it.
            if not re.fullmatch(r"[\w-]+", run.run_id):
                raise InputError(f"The run id {run.run_id!r} is not safe as a file's name.")
            for folder, draw in (("runs", self.report), ("changes", self.changes)):
                try:
                    text = draw(run.run_id)
                except VerdictError as error:
                    text = render_page("problem.html", root="../", error=error)
                yield f"{folder}/{run.run_id}.html", text
                if run is self._runs[0]:
                    yield f"{folder}/latest.html", text

    @cached_property
    def _runs(self) -> list[Run]:
        return self._history.runs()

    @property
    def _pages(self) -> int:
        return max(1, -(-len(self._runs) // _RUNS_A_PAGE))

    @cached_property
    def _earlier(self) -> dict[str, dict[str, Earlier]]:
        return earlier_results(self._runs)


def _no_page() -> InputError:
    return InputError(
        "There is no page at this address.",
        remedy="A run is at runs/ID.html, and what changed in it at changes/ID.html.",
        reason="not_found",
    )

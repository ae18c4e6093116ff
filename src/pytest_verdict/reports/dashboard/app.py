"""The dashboard over HTTP."""

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.dashboard.access import Guard
from pytest_verdict.reports.dashboard.site import Site
from pytest_verdict.reports.html.pages import render_page
from pytest_verdict.storage.history import History

# Each page carries the rest of its policy itself, so that it also holds for a file.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGES: dict[str, Callable[[Site, Request], str]] = {
    "/": lambda site, _: site.overview(),
    "/index.html": lambda site, _: site.overview(),
    "/runs-{page:int}.html": lambda site, request: site.run_list(request.path_params["page"]),
    "/runs/{run}.html": lambda site, request: site.report(request.path_params["run"]),
    "/changes/{run}.html": lambda site, request: site.changes(request.path_params["run"]),
    "/compare.html": lambda site, request: site.comparison(
        request.query_params.get("before", ""), request.query_params.get("after", "")
    ),
}


def dashboard_app(
    settings: Settings, *, token: str | None = None, guarded: bool = True
) -> Starlette:
    """A read-only app that may be mounted under any prefix. A run's page is `runs/ID.html`.

    It asks for the `token`, or without one answers only under a loopback name. An app that
    mounts it behind checks of its own may turn `guarded` off.
    """

    def route(path: str, draw: Callable[[Site, Request], str]) -> Route:
        # Not async, so Starlette gives it a thread, and a slow page holds up nothing else.
        def respond(request: Request) -> Response:
            try:
                with History(settings) as history:
                    page, status = draw(Site(history, is_served=True), request), 200
            except VerdictError as error:
                root = "../" * (path.count("/") - 1)
                page = render_page("problem.html", root=root, error=error)
                status = 404 if error.reason == "not_found" else 503
            return HTMLResponse(page, status, _HEADERS)

        return Route(path, respond)

    routes = [route(path, draw) for path, draw in _PAGES.items()]
    return Starlette(routes=routes, middleware=[Middleware(Guard, token)] if guarded else [])

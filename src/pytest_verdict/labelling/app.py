"""The labelling page over HTTP: its routes, and who may use them."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from jinja2 import Template
from pydantic import Field, StrictBool, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.validation import Section, violations
from pytest_verdict.dashboard.app import is_loopback
from pytest_verdict.labelling.sample import Sample
from pytest_verdict.reports.html.helpers import FOR_SCRIPT
from pytest_verdict.reports.html.pages import CASE_SCRIPTS, asset

_LONGEST_NOTE = 2000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self';"
        " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_Handler = Callable[[Request], Awaitable[Response]]


class _Change(Section):
    metric: str
    answer: str
    passed: StrictBool | None = None
    note: str = Field("", max_length=_LONGEST_NOTE)


def labelling_app(sample: Sample) -> Starlette:
    def own(name: str) -> str:
        return (files(__package__) / "assets" / name).read_text(encoding="utf-8")

    page = Template(own("label.html"), autoescape=True)
    texts = {
        "/": (page.render(words=FOR_SCRIPT, longest_note=_LONGEST_NOTE), "text/html"),
        "/label.css": (
            str(asset("tokens.css", "page.css", "case.css")) + own("label.css"),
            "text/css",
        ),
        "/label.js": (str(asset(*CASE_SCRIPTS)) + own("label.js"), "text/javascript"),
    }

    async def static(request: Request) -> Response:
        text, kind = texts[request.url.path]
        return Response(text, headers=_HEADERS, media_type=kind)

    async def cases(request: Request) -> Response:
        return _json(await run_in_threadpool(sample.describe))

    async def labels(request: Request) -> Response:
        if request.method == "POST":
            change = _Change.model_validate_json(await request.body())
            if change.metric != sample.metric:
                return _refusal(f"The metric is now {sample.metric}. Reload the page.", 409)
            given = change.model_dump(include={"passed", "note"}, exclude_unset=True)
            await run_in_threadpool(sample.save, change.answer, **given)
        return _json(await run_in_threadpool(sample.progress))

    routes = [Route(path, _guarded(static)) for path in texts]
    routes.append(Route("/cases", _guarded(cases)))
    routes.append(Route("/labels", _guarded(labels), methods=["GET", "POST"]))
    return Starlette(routes=routes)


def _guarded(handler: _Handler) -> _Handler:
    async def respond(request: Request) -> Response:
        # A page elsewhere can point its own name at 127.0.0.1, but cannot forge these two headers.
        host = request.headers.get("host", "")
        name, _, port = host.rpartition(":")
        if not is_loopback(name if port.isdecimal() else host):
            return _refusal("Open this as localhost.", 403)
        if request.method == "POST" and request.headers.get("origin") != f"http://{host}":
            return _refusal("Only the labelling page may write.", 403)
        try:
            return await handler(request)
        except ValidationError as invalid:
            wrong = violations(invalid)[0]
            return _refusal(f"{wrong.dotted() or 'The request'}: {wrong.message}.", 400)
        except VerdictError as error:
            return _refusal(str(error), 404 if error.reason == "not_found" else 409)

    return respond


def _json(data: dict[str, Any], status: int = 200) -> Response:
    return JSONResponse(data, status, _HEADERS)


def _refusal(problem: str, status: int) -> Response:
    return _json({"error": problem}, status)

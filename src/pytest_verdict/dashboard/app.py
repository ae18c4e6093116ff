"""The dashboard over HTTP: where it listens, who may read it, and its routes."""

import base64
import ipaddress
import secrets
import socket

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.dashboard.site import Site
from pytest_verdict.reports.html.pages import collector_paused, render_page
from pytest_verdict.storage.history import History

TOKEN_VARIABLE = "EVALS_DASHBOARD_TOKEN"

# Each page carries the rest of its policy itself, so that it also holds for a file.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name could resolve elsewhere tomorrow."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if self._token:
            if secrets.compare_digest(_offered(headers), self._token.encode()):
                return None
            challenge = {"WWW-Authenticate": 'Basic realm="verdict", charset="UTF-8"'}
            return PlainTextResponse(
                "Give the token as the password, with any name.", 401, challenge
            )
        # A page elsewhere can point its own name at 127.0.0.1, but it cannot forge this header.
        host = headers.get("host", "")
        name, _, port = host.rpartition(":")
        if is_loopback(name if port.isdecimal() else host):
            return None
        return PlainTextResponse(f"Open this as localhost, or set {TOKEN_VARIABLE}.", 403)


def _offered(headers: Headers) -> bytes:
    """A program's bearer token, or the password that a browser asked for."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def listen(host: str, port: int) -> socket.socket:
    problem = f"Cannot listen on {host}, port {port}"
    if port > 65_535:
        raise InputError(f"{problem}.", remedy="Ports go up to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        remedy = "Choose another with --port or --host."
        raise InputError(f"{problem}: {error.strerror}.", remedy=remedy) from None


def dashboard_app(
    settings: Settings, *, token: str | None = None, guarded: bool = True
) -> Starlette:
    """A read-only app that may be mounted under any prefix. A run's page is `runs/ID.html`.

    It asks for the `token`, or without one answers only under a loopback name. An app that
    mounts it behind checks of its own may turn `guarded` off.
    """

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
    return Starlette(routes=routes, middleware=[Middleware(Guard, token)] if guarded else [])

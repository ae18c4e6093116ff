"""Where the dashboard listens, and who may read it."""

import base64
import ipaddress
import secrets
import socket

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_verdict.core.errors import InputError

TOKEN_VARIABLE = "EVALS_DASHBOARD_TOKEN"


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

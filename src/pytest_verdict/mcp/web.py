"""The HTTP side: `/mcp`, `/healthz` and the dashboard, behind one set of checks."""

import base64
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from mcp.server.auth.middleware.auth_context import AuthContextMiddleware
from mcp.server.auth.middleware.bearer_auth import (
    BearerAuthBackend,
    RequireAuthMiddleware,
)
from mcp.server.auth.provider import TokenVerifier
from mcp.server.auth.routes import build_resource_metadata_url, create_protected_resource_routes
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.applications import Starlette
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_verdict.mcp.auth import verifier_for
from pytest_verdict.mcp.config import MAX_REQUEST_BYTES, Config

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def address_of(listener: socket.socket) -> str:
    """Its URL from this machine. With port 0, that is known only once it is bound."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def web_app(
    server: MCPServer, dashboard: ASGIApp, config: Config, url: str, on_stop: Callable[[], object]
) -> Starlette:
    """`url` is the server's address as clients see it."""
    security = _security(config, url)
    tools: ASGIApp = server.streamable_http_app(
        transport_security=security, max_request_body_size=MAX_REQUEST_BYTES
    )
    routes: list[BaseRoute] = [Route("/healthz", _healthy)]
    verifier = metadata_url = None
    if config.auth.mode == "oauth":
        # By way of the SDK's model, which keeps an issuer's URL free of a slash that it lacks.
        urls = AuthSettings.model_validate(
            {"issuer_url": config.auth.issuer, "resource_server_url": f"{url}/mcp"}
            | {"validate_token_resource": False}
        )
        assert urls.resource_server_url is not None
        routes += create_protected_resource_routes(urls.resource_server_url, [urls.issuer_url])
        metadata_url = build_resource_metadata_url(urls.resource_server_url)
    if config.auth.mode != "none":
        verifier = verifier_for(config.auth)
        tools = RequireAuthMiddleware(AuthContextMiddleware(tools), [], metadata_url)
        tools = AuthenticationMiddleware(tools, BearerAuthBackend(verifier))
    routes += [Route("/mcp", tools), Mount("", _Guarded(dashboard, security, verifier))]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with server.session_manager.run():
            yield
        # On SIGTERM, uvicorn ends the process right after this.
        on_stop()

    return Starlette(routes=routes, lifespan=lifespan)


def _security(config: Config, url: str) -> TransportSecuritySettings:
    public = urlsplit(url)
    return TransportSecuritySettings(
        # A page that rebinds its own name to this address has no token to send.
        validate_host=config.auth.mode == "none",
        allowed_hosts=[public.netloc, *_LOOPBACK, *(f"{host}:*" for host in _LOOPBACK)],
        allowed_origins=[
            f"{public.scheme}://{public.netloc}",
            *(f"http://{host}:*" for host in _LOOPBACK),
            *config.origins,
        ],
    )


async def _healthy(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


class _Guarded:
    """The dashboard. A browser cannot send a bearer token, so it may give one as a password."""

    def __init__(
        self, app: ASGIApp, security: TransportSecuritySettings, verifier: TokenVerifier | None
    ) -> None:
        self._app = app
        self._security = TransportSecurityMiddleware(security)
        self._verifier = verifier

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = await self._security.validate_request(request)
        if refusal is None and not await self._admits(request):
            challenge = {"WWW-Authenticate": 'Basic realm="pytest-verdict", charset="UTF-8"'}
            refusal = PlainTextResponse("Give your token as the password.", 401, challenge)
        await (refusal or self._app)(scope, receive, send)

    async def _admits(self, request: Request) -> bool:
        if self._verifier is None:
            return True
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        with suppress(ValueError):
            if scheme.lower() == "basic":
                token = base64.b64decode(token).decode().partition(":")[2]
            if scheme.lower() in ("basic", "bearer"):
                return await self._verifier.verify_token(token) is not None
        return False

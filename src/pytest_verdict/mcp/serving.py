"""Running the server until it is stopped: on stdio, or on HTTP with the dashboard."""

import base64
import logging
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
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

from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.auth import verifier_for
from pytest_verdict.mcp.config import MAX_REQUEST_BYTES, Config
from pytest_verdict.mcp.server import build_server
from pytest_verdict.mcp.telemetry import exporting, log, start_logging
from pytest_verdict.mcp.workspace import Workspace

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")

# A client's open stream would otherwise keep a stopping server alive for good.
_GRACE_SECONDS = 3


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


def serve(config: Config, settings: Settings) -> None:
    start_logging(config.log_level)
    workspace = Workspace(settings, config)
    if settings.budget is not None and settings.total_budget is None:
        log(logging.WARNING, "--budget caps each call; --total-budget would cap them all together")
    with ExitStack() as stack:
        if config.tracing:
            stack.enter_context(exporting())
        stack.callback(workspace.runtimes.close)
        if config.http:
            _serve_http(workspace, stack)
        else:
            server = build_server(workspace)
            _close_on_signal(stack)
            log(logging.INFO, "serving", transport="stdio", project=settings.root)
            server.run("stdio")


def _close_on_signal(stack: ExitStack) -> None:
    """Ends the process itself, because the SDK would wait for another line of input."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            stack.close()
        finally:
            signal.raise_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def _serve_http(workspace: Workspace, stack: ExitStack) -> None:
    import uvicorn

    from pytest_verdict.dashboard.app import dashboard_app, listen

    config, settings = workspace.config, workspace.settings
    listener = stack.enter_context(listen(config.host, config.port))
    # Connections inherit it. Without it, each reply of several writes waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = address_of(listener)
    workspace.url = config.public_url or address
    dashboard = dashboard_app(settings, guarded=False)
    app = web_app(build_server(workspace), dashboard, config, workspace.url, stack.close)
    options = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    mode, root = config.auth.mode, settings.root
    log(logging.INFO, "serving", transport="http", address=address, auth=mode, project=root)
    uvicorn.Server(options).run([listener])

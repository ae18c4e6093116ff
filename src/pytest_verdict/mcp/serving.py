"""Running the server until it is stopped."""

import logging
import signal
import socket
from contextlib import ExitStack

from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.logs import log, start_logging
from pytest_verdict.mcp.server import build_server
from pytest_verdict.mcp.tracing import exporting
from pytest_verdict.mcp.workspace import Workspace

# A client's open stream would otherwise keep a stopping server alive for good.
_GRACE_SECONDS = 3


def serve(config: Config, settings: Settings) -> None:
    start_logging(config.log_level)
    workspace = Workspace(settings, config)
    if settings.budget is not None and settings.total_budget is None:
        log(logging.WARNING, "--budget caps each call; --total-budget would cap them all together")
    with ExitStack() as stack:
        if config.tracing:
            stack.enter_context(exporting())
        stack.callback(workspace.engine.close)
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

    from pytest_verdict.mcp.web import address_of, web_app
    from pytest_verdict.reports.dashboard.access import listen
    from pytest_verdict.reports.dashboard.app import dashboard_app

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

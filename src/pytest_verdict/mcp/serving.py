"""Running the server until it is stopped, with JSON logs and spans that hold no case's text."""

import json
import logging
import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from opentelemetry import trace

from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.server import build_server, log
from pytest_verdict.mcp.workspace import Workspace


def serve(config: Config, settings: Settings) -> None:
    _start_logging(config.log_level)
    workspace = Workspace(settings, config)
    if settings.budget is not None and settings.total_budget is None:
        log(logging.WARNING, "--budget caps each call; --total-budget would cap them all together")
    with ExitStack() as stack:
        if config.tracing:
            stack.enter_context(_exporting_spans())
        stack.callback(workspace.close)
        if config.http:
            from pytest_verdict.mcp.over_http import serve_http

            # uvicorn stops first, and then raises the signal again. Ctrl-C unwinds by itself.
            _close_on(stack, signal.SIGTERM)
            serve_http(workspace)
        else:
            server = build_server(workspace)
            # The SDK would wait for another line of input.
            _close_on(stack, signal.SIGINT, signal.SIGTERM)
            log(logging.INFO, "serving", transport="stdio", project=settings.root)
            server.run("stdio")


def _close_on(stack: ExitStack, *signals: int) -> None:
    """Have these signals end the process only once its spending is entered."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            stack.close()
        finally:
            signal.raise_signal(number)

    for number in signals:
        signal.signal(number, stop)


def _start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    # Below a warning, the SDKs log whole requests.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("pytest_verdict")
    ours.handlers.clear()
    ours.setLevel(level)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            # The cause of a retry quotes the provider, who may quote the case.
            "message": getattr(record, "without_quotes", None) or record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's message, which may quote a case.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line, default=str)


@contextmanager
def _exporting_spans() -> Iterator[None]:
    """Send spans by OTLP over HTTP, as the usual `OTEL_EXPORTER_OTLP_*` variables say."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or "pytest-verdict"
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()

"""Logs as JSON lines on stderr, and spans for model calls. Neither holds the text of a case."""

import json
import logging
import os
import traceback
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from opentelemetry import trace

from pytest_verdict.models.provider import Reply

_logger = logging.getLogger("pytest_verdict.mcp")

# It does nothing until `exporting` gives it somewhere to send spans.
_tracer = trace.get_tracer("pytest-verdict")


def log(level: int, event: str, *, crash: BaseException | None = None, **fields: object) -> None:
    _logger.log(level, event, exc_info=crash, extra={"fields": fields})


def start_logging(level: int) -> None:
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
            "message": _message(record),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's message, which may quote a case.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line, default=str)


def _message(record: logging.LogRecord) -> str:
    # The cause of a retry quotes the provider, who may quote the case.
    if str(record.msg).startswith("Retrying") and isinstance(record.args, tuple):
        return f"Retrying {record.args[0]}."
    return record.getMessage()


@contextmanager
def exporting() -> Iterator[None]:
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


@contextmanager
def _model_span(operation: str, provider: str, model: str) -> Iterator[trace.Span]:
    with _tracer.start_as_current_span(
        f"{operation} {model}",
        kind=trace.SpanKind.CLIENT,
        attributes={
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
        },
        # An error's message may quote a case.
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except Exception as error:
            span.set_attribute("error.type", getattr(error, "kind", type(error).__name__))
            span.set_status(trace.StatusCode.ERROR)
            raise


async def traced_call(operation: str, provider: str, model: str, call: Awaitable[object]) -> object:
    with _model_span(operation, provider, model) as span:
        reply = await call
        if isinstance(reply, Reply) and reply.tokens:
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.input)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
        return reply

"""Spans for model calls, beside those that the SDK makes for tools. They hold no text."""

import os
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

from opentelemetry import trace

from pytest_verdict.models.model import Model
from pytest_verdict.models.provider import Reply

# It does nothing until `exporting` gives it somewhere to send spans.
_tracer = trace.get_tracer("pytest-verdict")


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
def model_span(operation: str, provider: str, model: str) -> Iterator[trace.Span]:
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


async def traced_call(model: Model, call: Awaitable[Reply]) -> Reply:
    with model_span("chat", model.provider.name, model.id) as span:
        reply = await call
        if reply.tokens:
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.input)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
        return reply

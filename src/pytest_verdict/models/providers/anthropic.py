"""Anthropic's Messages API, through its SDK."""

import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.trust import certificate_remedy, system_trust
from pytest_verdict.models.faults import Fault, http_fault, lost_reply
from pytest_verdict.models.http import CONNECT_SECONDS, SYSTEM_ROLES, text_of
from pytest_verdict.models.provider import (
    Access,
    Connection,
    Ending,
    Provider,
    Reply,
    Request,
    Tokens,
)
from pytest_verdict.models.providers.formats import Formats

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex

# The API answers 400 to each of these.
_REMOVED = ("temperature", "top_p", "top_k", "seed")
# The SDK takes these by name, and the rest of a body as it is.
_ARGUMENTS = ("model", "max_tokens", "messages")
_ENDINGS: dict[str, Ending] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}


class Anthropic(Connection):
    def __init__(self, access: Access) -> None:
        import anthropic

        super().__init__(access)
        self._formats = Formats()
        self._params = {name: v for name, v in access.params.items() if name not in _REMOVED}
        if "stop" in self._params:
            stop = self._params.pop("stop")
            self._params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if removed := [name for name in _REMOVED if name in access.params]:
            logging.getLogger("pytest_verdict").warning(
                "Not sending %s to %s: Anthropic's API has no such parameter.",
                " and ".join(removed),
                access.model,
            )
        timeout = anthropic.Timeout(None, connect=CONNECT_SECONDS)
        http = anthropic.DefaultAsyncHttpxClient(verify=system_trust())
        self._client = self._new_client(max_retries=0, timeout=timeout, http_client=http)
        # Looked up now, so that the imports behind it are no part of the first call's latency.
        self._messages = self._client.messages.with_streaming_response

    def _new_client(
        self, **options: Any
    ) -> "AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex":
        from anthropic import AsyncAnthropic

        access = self.access
        is_token = access.key_variable == "ANTHROPIC_AUTH_TOKEN"
        return AsyncAnthropic(
            # Left without one, the SDK would look for the user's own credentials elsewhere.
            api_key=None if is_token else access.key or "none",
            auth_token=access.key if is_token else None,
            base_url=re.sub(r"/v1(/messages)?$", "", access.url),
            **options,
        )

    @property
    def url(self) -> str:
        return f"{str(self._client.base_url).rstrip('/')}/v1/messages"

    @property
    def headers(self) -> dict[str, str]:
        sent = {**self._client.default_headers, **self._client.auth_headers}
        return {name: value for name, value in sent.items() if isinstance(value, str)}

    async def send(self, request: Request) -> Reply:
        import anthropic

        body, status = self.body(request), None
        named = {name: body[name] for name in _ARGUMENTS}
        extra = {name: value for name, value in body.items() if name not in _ARGUMENTS}
        try:
            async with self._messages.create(**named, extra_body=extra) as response:
                status = response.status_code
                await response.read()
        except anthropic.APIStatusError as error:
            text = _without_tokens(error.response.text, error.request.headers)
            fault = http_fault(error.status_code, error.response.headers, text)
            raise self.explain(fault, body) from None
        except anthropic.APIConnectionError as error:
            # Connecting is the only step that the SDK was given a time-out for.
            cause = error.__cause__
            never_reached = type(cause).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError")
            detail = str(cause or "") or error.message
            if never_reached:
                raise Fault("unreachable", detail, remedy=certificate_remedy(error)) from None
            raise lost_reply(status, detail) from None
        except Exception as error:
            # The SDK does not wrap what goes wrong while the body is read.
            if status is None:
                raise
            raise lost_reply(status, str(error)) from None
        try:
            return self.read(response.http_response.json(), request)
        except (ValueError, LookupError, TypeError, AttributeError):
            text = _without_tokens(response.http_response.text, response.http_request.headers)
            return Reply(text, ending="invalid", detail="not a reply of this API")

    def read(self, data: Any, request: Request) -> Reply:
        return _read(data)

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        """The fault to raise for an error response. A chance to ask differently next time."""
        sent = body.get("output_config", {}).get("format")
        if sent and sent is not self._params.get("output_config", {}).get("format"):
            return self._formats.adapt(fault, "json_schema", sent["schema"])
        return fault

    def body(self, request: Request) -> dict[str, Any]:
        import anthropic

        extra = dict(self._params)
        schema = request.schema and anthropic.transform_schema(dict(request.schema))
        if schema and self._formats.takes("json_schema", schema):
            wanted = {"format": {"type": "json_schema", "schema": schema}}
            extra["output_config"] = {**extra.get("output_config", {}), **wanted}
        else:
            request = request.with_schema_shown()
        if system := [text_of(turn) for turn in request.messages if turn["role"] in SYSTEM_ROLES]:
            extra["system"] = "\n\n".join(system)
        return {
            "model": self.access.model,
            "max_tokens": request.output_limit,
            "messages": [turn for turn in request.messages if turn["role"] not in SYSTEM_ROLES],
            **extra,
        }

    async def aclose(self) -> None:
        await self._client.close()


def _without_tokens(text: str, sent: Mapping[str, str]) -> str:
    """A server may repeat a token that a cloud's library fetched, which the gateway never saw."""
    for header in ("authorization", "x-amz-security-token"):
        if len(token := sent.get(header, "").removeprefix("Bearer ")) >= 8:
            text = text.replace(token, "[key]").replace(token.replace("/", r"\/"), "[key]")
    return text


def _read(data: Any) -> Reply:
    usage, stop = data["usage"], data["stop_reason"]
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0

    def joined(kind: str) -> str:
        return "".join(block[kind] for block in data["content"] if block["type"] == kind)

    return Reply(
        joined("text"),
        Tokens(usage["input_tokens"] + read + written, int(usage["output_tokens"]), read, written),
        ending=_ENDINGS.get(stop, "invalid"),
        detail=(data.get("stop_details") or {}).get("explanation") or str(stop),
        thinking=joined("thinking"),
        served_by=data.get("model") or "",
    )


def may_reason(model: str, params: Mapping[str, Any]) -> bool:
    # Thinking is on by default from the 5 family on.
    return "thinking" in params or not re.match(r"claude-(3|[a-z]+-4)", model)


PROVIDER = Provider(
    "anthropic",
    Anthropic,
    url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    default_model="claude-sonnet-4-6",
    may_reason=may_reason,
)

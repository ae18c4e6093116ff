"""OpenAI's Chat Completions, and the services and servers that speak it.

The Responses API, for the models that have no other, is translated to and from it.
"""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from pytest_verdict.models.faults import Fault, http_fault
from pytest_verdict.models.http import REFUSALS, JsonConnection, text_of
from pytest_verdict.models.provider import Access, Ending, Provider, Reply, Request, Tokens

_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_MODEL = re.compile(r"(openai/|ft:)?(gpt-\d|o\d|chatgpt)")
_NEVER_REASONS = re.compile(r"(openai/|ft:)?(gpt-[34]|chatgpt-4)")
_CHAT, _RESPONSES = "/chat/completions", "/responses"
# A batch cannot find these out by trying. Any other is known by the server's refusal.
_ONLY_RESPONSES = re.compile(r"(gpt-|o\d).*\b(pro|codex|deep-research|cyber)\b")
_NOT_FOR_CHAT = re.compile(
    r"v1/responses|Responses API|not a chat model"
    r"|chatCompletion operation does not work|requested operation is unsupported"
)
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
# Servers have many words for a normal ending, so only the others can be listed.
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("length", "model_length", "max_tokens", "continuation"), "cut_off"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refused"),
    **dict.fromkeys(("abort", "aborted", "insufficient_system_resource"), "invalid"),
}
# Groq checks the JSON after the model has written it, and answers 400 for a bad attempt.
_BAD_JSON = re.compile(r"Failed to (generate|validate) JSON|JSON does not match")
# The Responses API's endings, as a chat has them.
_FINISHES = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}
# Parameters of a chat that it has moved into a mapping.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


class OpenAI(JsonConnection):
    # What this service calls the limit on output, where that does not depend on the model.
    _limit_name = ""
    # Whether the model is OpenAI's, which sees the schema without being shown it.
    _is_openai = False

    def __init__(self, access: Access) -> None:
        by_name = access.url == _OPENAI_URL and _ONLY_RESPONSES.match(access.model)
        by_address = urlsplit(access.url).path.endswith(_RESPONSES)
        self._route = _RESPONSES if by_name or by_address else _CHAT
        self._is_openai |= access.url == _OPENAI_URL or bool(_OPENAI_MODEL.match(access.model))
        # OpenAI refuses the old name for newer models, and many other servers ignore the new one.
        by_model = "max_completion_tokens" if self._is_openai else "max_tokens"
        self._limit_name = self._limit_name or by_model
        super().__init__(access)

    @property
    def url(self) -> str:
        base = urlsplit(self.access.url)
        path = base.path.rstrip("/").removesuffix(_CHAT).removesuffix(_RESPONSES) or "/v1"
        return base._replace(path=path + self._route).geturl()

    @property
    def headers(self) -> dict[str, str]:
        access, headers = self.access, super().headers
        # They go with OpenAI's key, and are no business of another server's.
        if access.key_variable == "OPENAI_API_KEY" or access.url == _OPENAI_URL:
            for header, name in _ACCOUNT_HEADERS.items():
                if value := access.variable(name):
                    headers[header] = value
        return headers

    def body(self, request: Request) -> dict[str, Any]:
        body = {"model": self.access.model, self._limit_name: request.output_limit}
        if request.schema is not None:
            if is_held := self._formats.takes("json_schema", request.schema):
                wanted = {"name": "reply", "strict": True, "schema": request.schema}
                body["response_format"] = {"type": "json_schema", "json_schema": wanted}
            elif self._formats.takes("json_object"):
                body["response_format"] = {"type": "json_object"}
            if not (is_held and self._is_openai):
                request = request.with_schema_shown()
        body = {**self.access.params, **body, "messages": request.messages}
        return body if self._route == _CHAT else _for_responses(body)

    async def send(self, request: Request) -> Reply:
        try:
            return await super().send(request)
        except Fault as fault:
            if not _BAD_JSON.search(fault.detail):
                raise
            # A reply rather than a fault, since the model did the work and may have billed it.
            return Reply("", ending="invalid", detail="the server found that it did not fit")

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        if fault.kind in REFUSALS:
            if "messages" in body and _NOT_FOR_CHAT.search(fault.detail):
                self._route = _RESPONSES
                return Fault("adapted", fault.detail)
            if "max_tokens" in body and "max_completion_tokens" in fault.detail:
                self._limit_name = "max_completion_tokens"
                return Fault("adapted", fault.detail)
        sent = _format_in(body)
        if sent and sent != _format_in(self.access.params) and not _BAD_JSON.search(fault.detail):
            return self._formats.adapt(fault, sent["type"], sent.get("schema"))
        return fault

    def read(self, data: Any, request: Request) -> Reply:
        if data.get("object") == "response":
            data = _as_completion(data)
        # OpenRouter reports a failure of its back end inside a 200.
        usage = data.get("usage") or {}
        tokens, cost = _tokens(usage), self.reported_cost(usage)
        if error := _error_in(data):
            code = error.get("code") if isinstance(error, dict) else None
            fault = http_fault(code if isinstance(code, int) else 502, {}, json.dumps(error))
            if not (tokens and any(tokens)):
                raise fault
            # It was billed, and only a reply is counted.
            ending: Ending = "refused" if fault.kind == "blocked" else "invalid"
            return Reply("", tokens, ending=ending, detail=fault.detail, cost_usd=cost)
        message, finish = data["choices"][0]["message"], data["choices"][0].get("finish_reason")
        if data.get("system_fingerprint") == "fp_ollama":
            _check_whole(request, usage["prompt_tokens"])
        refusal, content = message.get("refusal"), message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        # Some put their own reason after a colon.
        ending = _ENDINGS.get(str(finish).lower().partition(":")[0], "complete")
        return Reply(
            refusal or content,
            tokens,
            ending="refused" if refusal else ending,
            detail=refusal or finish or "",
            thinking=message.get("reasoning") or message.get("reasoning_content") or "",
            served_by=data.get("model") or "",
            cost_usd=cost,
        )

    def reported_cost(self, usage: dict[str, Any]) -> float | None:
        return None


def _for_responses(chat: dict[str, Any]) -> dict[str, Any]:
    # Unless told otherwise, the service keeps each request and its reply.
    body: dict[str, Any] = {"store": False, **chat}
    turns = body.pop("messages")
    body["input"] = [{"role": turn["role"], "content": text_of(turn)} for turn in turns]
    body["max_output_tokens"] = body.pop("max_completion_tokens", None) or body.pop("max_tokens")
    for name, (group, inner) in _MOVED.items():
        if name in body:
            body[group] = {**body.get(group, {}), inner: body.pop(name)}
    if wanted := body.pop("response_format", None):
        flat = {"type": wanted["type"], **wanted.get("json_schema", {})}
        body["text"] = {**body.get("text", {}), "format": flat}
    return body


def _as_completion(response: Any) -> dict[str, Any]:
    items, usage = response["output"], response.get("usage") or {}
    said = [item for item in items if item["type"] == "message"]
    aside = [item for item in said if item.get("phase") == "commentary"]
    answer = [part for item in said if item not in aside for part in item["content"]]
    thoughts = [part for item in items for part in item.get("summary") or ()]
    thoughts += [part for item in aside for part in item["content"]]
    message = {
        "content": "".join(part.get("text", "") for part in answer),
        "refusal": "".join(part.get("refusal", "") for part in answer),
        "reasoning": "\n".join(part.get("text", "") for part in thoughts),
    }
    ending = (response.get("incomplete_details") or {}).get("reason") or response["status"]
    return {
        "model": response.get("model"),
        "error": response.get("error"),
        "choices": [{"message": message, "finish_reason": _FINISHES.get(ending, "aborted")}],
        "usage": {
            **usage,
            "prompt_tokens": usage.get("input_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens": usage.get("output_tokens"),
        },
    }


def _format_in(body: Mapping[str, Any]) -> Any:
    """What a request of either API says of its reply's format."""
    match body:
        case {"response_format": {"json_schema": {**inner}}}:
            return {"type": "json_schema", **inner}
        case {"response_format": wanted} | {"text": {"format": wanted}}:
            return wanted
    return None


def _error_in(data: Any) -> Any:
    if error := data.get("error") or data["choices"][0].get("error"):
        return error
    return data["choices"][0].get("finish_reason") == "error" and "the model stopped with an error"


def _check_whole(request: Request, tokens: int) -> None:
    """Ollama's OpenAI route cuts a long prompt to fit and says nothing, but its count shows it."""
    fills_a_context = tokens >= 2048 and tokens.bit_count() == 1
    if fills_a_context or 2000 < tokens < request.size / 10:
        advice = "raise OLLAMA_CONTEXT_LENGTH on the server"
        raise Fault("too_long", f"Ollama seems to have cut it to {tokens:,} tokens; {advice}")


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    counts_output = any(usage.get(n) is not None for n in ("completion_tokens", "total_tokens"))
    if usage.get("prompt_tokens") is None or not counts_output:
        return None
    prompt, details = int(usage["prompt_tokens"]), usage.get("prompt_tokens_details") or {}
    # Some compatible servers count reasoning in the total alone.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Tokens(prompt, output, int(read or 0), int(written or 0))


class Azure(OpenAI):
    # A deployment can have any name.
    _is_openai = True

    @property
    def url(self) -> str:
        base = urlsplit(super().url)
        is_dated = "api-version" in parse_qs(base.query)
        if "/deployments/" in base.path and self._route == _CHAT:
            if not is_dated and (version := self.access.variable("OPENAI_API_VERSION")):
                query = filter(None, [base.query, urlencode({"api-version": version})])
                base = base._replace(query="&".join(query))
            return base.geturl()
        if is_dated and base.path.endswith("/openai/responses"):
            return base.geturl()
        if "/deployments/" in base.path:
            # The Responses API has no route for a deployment, and the v1 API no dated version.
            base = base._replace(query="")
        root = re.sub(rf"(/openai)?(/v1|/deployments/[^/]+)?{self._route}$", "", base.path)
        return base._replace(path=f"{root}/openai/v1{self._route}").geturl()

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        if fault.kind == "model" and "/deployments/" in self.url and "api-version" not in self.url:
            fault.remedy = "An endpoint with /deployments/ in it needs OPENAI_API_VERSION. Set it."
        return super().explain(fault, body)

    @property
    def headers(self) -> dict[str, str]:
        if self.access.key_variable == "AZURE_OPENAI_AD_TOKEN" or not self.access.key:
            return super().headers
        return {"api-key": self.access.key}


class Groq(OpenAI):
    _limit_name = "max_completion_tokens"

    @property
    def url(self) -> str:
        # Groq's own SDK takes GROQ_BASE_URL without a path.
        if urlsplit(self.access.url).path:
            return super().url
        return f"{self.access.url}/openai/v1{self._route}"


class OpenRouter(OpenAI):
    _limit_name = "max_tokens"

    def body(self, request: Request) -> dict[str, Any]:
        body = super().body(request)
        if _format_in(body):
            # Otherwise the request may go to a back end that ignores the schema.
            body["provider"] = {"require_parameters": True, **body.get("provider", {})}
        return body

    def reported_cost(self, usage: dict[str, Any]) -> float | None:
        # With the user's own key, `cost` is only OpenRouter's fee.
        return None if usage.get("cost") is None or usage.get("is_byok") else float(usage["cost"])


def _may_reason(model: str, params: object) -> bool:
    return not _NEVER_REASONS.match(model)


def _provider(name: str, connect: type[OpenAI], url: str, **facts: Any) -> Provider:
    usual: dict[str, Any] = {
        "url_variable": f"{name.upper()}_BASE_URL",
        "key_variables": (f"{name.upper()}_API_KEY",),
    }
    return Provider(name, connect, url=url, may_reason=_may_reason, **usual | facts)


PROVIDERS = (
    _provider("openai", OpenAI, _OPENAI_URL),
    _provider(
        "azure",
        Azure,
        "",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
    ),
    _provider("groq", Groq, "https://api.groq.com/openai/v1"),
    _provider("openrouter", OpenRouter, "https://openrouter.ai/api/v1"),
    _provider(
        "lmstudio",
        OpenAI,
        "http://localhost:1234/v1",
        needs_key=False,
        self_hosted=lambda url, model: True,
    ),
)

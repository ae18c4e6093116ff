"""The services that have a JSON API of their own: Gemini, Ollama and Jev."""

import json
import re
from typing import Any
from urllib.parse import quote, urlsplit

from pydantic.alias_generators import to_camel

from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import SYSTEM_ROLES, JsonConnection, as_list, text_of
from pytest_verdict.models.provider import Ending, Provider, Reply, Request, Tokens

_GEMINI_BESIDE_CONFIG = (
    *("safetySettings", "tools", "toolConfig", "cachedContent", "cacheControl"),
    *("serviceTier", "labels", "store", "systemInstruction"),
)
_GEMINI_REFUSALS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("ESCALATION", "MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_GEMINI_ENDINGS: dict[str, Ending] = {
    "STOP": "complete",
    "MAX_TOKENS": "cut_off",
    "CONTINUATION": "cut_off",
    **dict.fromkeys(_GEMINI_REFUSALS, "refused"),
}
# Gemini does not list these keywords. The reply is checked against them here instead.
_GEMINI_UNLISTED = ("pattern", "minLength", "maxLength", "multipleOf", "uniqueItems", "default")

_OLLAMA_BESIDE_OPTIONS = ("think", "keep_alive", "format", "tools")
_OLLAMA_LEAST_CONTEXT = 2000
_OLLAMA_ADVICE = "raise OLLAMA_CONTEXT_LENGTH on the server, or num_ctx in params"


class Gemini(JsonConnection):
    @property
    def url(self) -> str:
        base = self.access.url
        version = "" if re.search(r"/v1\w*$", base) else "/v1"
        model = quote(self.access.model.removeprefix("models/"), safe="")
        return f"{base}{version}/models/{model}:generateContent"

    @property
    def headers(self) -> dict[str, str]:
        return {"x-goog-api-key": self.access.key} if self.access.key else {}

    def body(self, request: Request) -> dict[str, Any]:
        config = {to_camel(name): value for name, value in self.access.params.items()}
        body = {name: config.pop(name) for name in _GEMINI_BESIDE_CONFIG if name in config}
        if stop := config.pop("stop", None):
            config["stopSequences"] = as_list(stop)
        config["maxOutputTokens"] = request.output_limit
        schema = _accepted(request.schema)
        if schema is not None and self._formats.takes("json_schema", schema):
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = schema
        else:
            request = request.with_schema_shown()
        system, contents = [], []
        for turn in request.messages:
            part = {"text": text_of(turn)}
            if turn["role"] in SYSTEM_ROLES:
                system.append(part)
            else:
                role = "model" if turn["role"] == "assistant" else "user"
                contents.append({"role": role, "parts": [part]})
        if system:
            body["systemInstruction"] = {"parts": system}
        return {**body, "contents": contents, "generationConfig": config}

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        sent = body["generationConfig"].get("responseJsonSchema")
        is_ours = sent and not any(sent is given for given in self.access.params.values())
        return self._formats.adapt(fault, "json_schema", sent) if is_ours else fault

    def read(self, data: Any, request: Request) -> Reply:
        tokens = _tokens(data.get("usageMetadata") or {})
        if blocked := (data.get("promptFeedback") or {}).get("blockReason"):
            return Reply("", tokens, ending="refused", detail=blocked)
        candidate = data["candidates"][0]
        parts = (candidate.get("content") or {}).get("parts") or []
        finish = candidate.get("finishReason")
        if finish == "PUP_LIMITED_DISABLED":
            raise Fault("key", f"{finish}: its account is limited or disabled for prohibited use")
        return Reply(
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            tokens,
            ending=_GEMINI_ENDINGS.get(finish, "invalid"),
            detail=str(finish),
            thinking="".join(part.get("text", "") for part in parts if part.get("thought")),
            served_by=data.get("modelVersion") or "",
        )


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    if "promptTokenCount" not in usage:
        return None
    output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    return Tokens(int(usage["promptTokenCount"]), output, usage.get("cachedContentTokenCount", 0))


def _accepted(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_accepted(option) for option in schema]
    if not isinstance(schema, dict):
        return schema
    accepted: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            accepted[keyword] = {name: _accepted(part) for name, part in value.items()}
        elif keyword == "const":
            accepted["enum"] = [value]
        elif keyword not in _GEMINI_UNLISTED:
            accepted[keyword] = _accepted(value)
    return accepted


class Ollama(JsonConnection):
    """Unlike Ollama's OpenAI route, this API can be told never to cut a prompt."""

    @property
    def url(self) -> str:
        return re.sub(r"/(v1|api|api/chat)$", "", self.access.url) + "/api/chat"

    def body(self, request: Request) -> dict[str, Any]:
        options = dict(self.access.params)
        options.update(options.pop("options", {}), num_predict=request.output_limit)
        body = {name: options.pop(name) for name in _OLLAMA_BESIDE_OPTIONS if name in options}
        if "stop" in options:
            options["stop"] = as_list(options["stop"])
        if request.schema is not None and _self_hosted(self.access.url, self.access.model):
            body["format"] = request.schema
        turns = request.with_schema_shown().messages
        return {
            **body,
            "model": self.access.model,
            "messages": [{"role": turn["role"], "content": text_of(turn)} for turn in turns],
            "options": options,
            "stream": False,
            "truncate": False,
            "shift": False,
        }

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        if fault.kind == "too_long":
            return Fault(fault.kind, f"{fault.detail}; {_OLLAMA_ADVICE}")
        if fault.kind == "model":
            return Fault(fault.kind, f"{fault.detail}; try `ollama pull {self.access.model}`")
        return fault

    def read(self, data: Any, request: Request) -> Reply:
        cut_off = data.get("done_reason") == "length"
        tokens = Tokens(int(data.get("prompt_eval_count", 0)), int(data.get("eval_count", 0)))
        # Stopped short of its limit by a full context, so a higher limit would change nothing.
        is_full = tokens.output < request.output_limit and sum(tokens) >= _OLLAMA_LEAST_CONTEXT
        if cut_off and is_full and _self_hosted(self.access.url, self.access.model):
            detail = f"the reply was cut off when it filled the context, at {sum(tokens):,} tokens"
            raise Fault("too_long", detail)
        return Reply(
            data["message"]["content"] or "",
            tokens,
            ending="cut_off" if cut_off else "complete" if data.get("done", True) else "invalid",
            detail=data.get("done_reason") or "stopped early",
            thinking=data["message"].get("thinking") or "",
        )


def _self_hosted(url: str, model: str) -> bool:
    on_cloud = f".{urlsplit(url).hostname}".endswith(".ollama.com")
    return not on_cloud and not model.endswith(("-cloud", ":cloud"))


class Jev(JsonConnection):
    """TypeSafe's model, which answers questions with probabilities and writes nothing."""

    @property
    def url(self) -> str:
        return self.access.url.removesuffix("/v1") + "/v1/systemone"

    def body(self, request: Request) -> dict[str, Any]:
        if request.questions is None:
            raise Fault("parameter", "Jev is a judge, and cannot write text")
        asked = {"state": request.messages[0]["content"], "questions": request.questions}
        return {**self.access.params, "model": self.access.model, **asked}

    def read(self, data: Any, request: Request) -> Reply:
        usage = data["usage"]
        return Reply(
            json.dumps(data["answers"], ensure_ascii=False),
            Tokens(int(usage["input_tokens"]), int(usage["output_tokens"])),
            served_by=data["model"],
        )


PROVIDERS = (
    Provider(
        "gemini",
        Gemini,
        url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        priced_as="google",
    ),
    Provider(
        "ollama",
        Ollama,
        url="http://localhost:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        self_hosted=_self_hosted,
    ),
    Provider(
        "jev",
        Jev,
        url="https://api.typesafe.ai",
        url_variable="TYPESAFE_BASE_URL",
        key_variables=("TYPESAFE_API_KEY",),
        default_model="jev-latest",
        priced_as="typesafe",
        may_reason=lambda model, params: False,
    ),
)

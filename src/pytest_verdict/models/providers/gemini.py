"""Gemini's native REST API."""

import re
from typing import Any
from urllib.parse import quote

from pydantic.alias_generators import to_camel

from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import SYSTEM_ROLES, JsonConnection, as_list, text_of
from pytest_verdict.models.provider import Ending, Provider, Reply, Request, Tokens

_BESIDE_CONFIG = (
    *("safetySettings", "tools", "toolConfig", "cachedContent", "cacheControl"),
    *("serviceTier", "labels", "store", "systemInstruction"),
)
_REFUSALS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("ESCALATION", "MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_ENDINGS: dict[str, Ending] = {
    "STOP": "complete",
    "MAX_TOKENS": "cut_off",
    "CONTINUATION": "cut_off",
    **dict.fromkeys(_REFUSALS, "refused"),
}
# Gemini does not list these keywords. The reply is checked against them here instead.
_UNLISTED = ("pattern", "minLength", "maxLength", "multipleOf", "uniqueItems", "default")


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
        body = {name: config.pop(name) for name in _BESIDE_CONFIG if name in config}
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
            ending=_ENDINGS.get(finish, "invalid"),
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
        elif keyword not in _UNLISTED:
            accepted[keyword] = _accepted(value)
    return accepted


PROVIDER = Provider(
    "gemini",
    Gemini,
    url="https://generativelanguage.googleapis.com",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    priced_as="google",
)

"""Ollama's native API, which unlike its OpenAI route can be told never to cut a prompt."""

import re
from typing import Any
from urllib.parse import urlsplit

from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection, as_list, text_of
from pytest_verdict.models.provider import Provider, Reply, Request, Tokens

_BESIDE_OPTIONS = ("think", "keep_alive", "format", "tools")
_SMALLEST_CONTEXT = 2000
_MORE_CONTEXT = "raise OLLAMA_CONTEXT_LENGTH on the server, or num_ctx in params"


class Ollama(JsonConnection):
    @property
    def url(self) -> str:
        return re.sub(r"/(v1|api|api/chat)$", "", self.access.url) + "/api/chat"

    def body(self, request: Request) -> dict[str, Any]:
        options = dict(self.access.params)
        options.update(options.pop("options", {}), num_predict=request.output_limit)
        body = {name: options.pop(name) for name in _BESIDE_OPTIONS if name in options}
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
            return Fault(fault.kind, f"{fault.detail}; {_MORE_CONTEXT}")
        if fault.kind == "model":
            return Fault(fault.kind, f"{fault.detail}; try `ollama pull {self.access.model}`")
        return fault

    def read(self, data: Any, request: Request) -> Reply:
        cut_off = data.get("done_reason") == "length"
        tokens = Tokens(int(data.get("prompt_eval_count", 0)), int(data.get("eval_count", 0)))
        # Stopped short of its limit by a full context, so a higher limit would change nothing.
        is_full = tokens.output < request.output_limit and sum(tokens) >= _SMALLEST_CONTEXT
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


PROVIDER = Provider(
    "ollama",
    Ollama,
    url="http://localhost:11434",
    url_variable="OLLAMA_HOST",
    key_variables=("OLLAMA_API_KEY",),
    needs_key=False,
    self_hosted=_self_hosted,
)

"""OpenAI's Responses API, for the models that have no other, in terms of Chat Completions."""

from typing import Any

from pytest_verdict.models.http import text_of

_FINISHES = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}
# Parameters of a chat that have moved into a mapping.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def request_from(chat: dict[str, Any]) -> dict[str, Any]:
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


def as_completion(response: Any) -> dict[str, Any]:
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

"""Why an attempt brought no reply, and so what to do next."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pytest_verdict.core.errors import FatalError, JudgeError, VerdictError
from pytest_verdict.models.provider import Request
from pytest_verdict.models.spec import Model

LEAST_OUTPUT_TOKENS = 256
_LONGEST_WAIT_SECONDS = 300

Kind = Literal[
    # Worth another attempt.
    "rate_limit",
    "server",
    "dropped",
    "timeout",
    "unreachable",
    # The connection has changed how it asks, so the next attempt can follow at once.
    "adapted",
    # The limit on output is more than the model allows, or than fits beside the prompt in
    # its context or in a minute's allowance.
    "limit",
    # The end of this request.
    "too_long",
    "blocked",
    "rejected",
    # The end of the run.
    "key",
    "model",
    "quota",
    "parameter",
]

Billed = Literal["yes", "no", "unknown"]
_BILLED_BY_KIND: dict[Kind, Billed] = {"timeout": "yes", "dropped": "unknown"}
# A proxy gave up on the model, or lost its reply. The model may well have finished.
_BILLED_BY_STATUS: dict[int, Billed] = {502: "unknown", 504: "yes", 520: "unknown", 524: "yes"}

_QUOTA = re.compile(
    r"insufficient_quota|credit.balance.(is too low|exhausted)|API usage limits"
    r"|(spend|usage)_limit_(exceeded|reached)|\"quotaId\": ?\"[^\"]*PerDay|limit: 0\b",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|max_tokens_exceeded"
    r"|input token count.*exceeds|request_too_large",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"max_?(completion_|output_?)?tokens\b.{0,60}(too large|at most|(less|greater) than|exceed|>)"
    r"|\d+ in the (completion|output)\)|requested \d+ output tokens",
    re.IGNORECASE,
)
_BLOCKED = re.compile(r"content_filter|content_policy|moderation|flagged|guardrail", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|invalid_api_key")
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|not a valid model|(unknown|invalid) model"
    r"|no models loaded|model .{0,80}(not found|does not exist)",
    re.IGNORECASE,
)
_PARAMETER = re.compile(
    r"(unsupported|unknown|unrecognized).(parameter|value|request argument)"
    r"|extra inputs are not permitted|unknown name",
    re.IGNORECASE,
)
# These repeat the text under judgement, which may itself talk of quotas and keys.
_ECHOES = ("input", "flagged_input", "failed_generation")
# Groq's 413 and OpenAI's 429. A request that waiting would help has "Used" between the two.
_OVER_ALLOWANCE = re.compile(r"tokens per min.{0,20}Limit:? (\d+), Requested:? (\d+)")
_GEMINI_DELAY = re.compile(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"')


class Allowance(NamedTuple):
    """The tokens that an account may use in a minute, and those of one request that has more."""

    tokens: int
    requested: int


class Fault(Exception):
    """`wait` is the pause, in seconds, that the server asked for.

    `billed` says whether the model did the work. By default it is unknown for a lost connection.
    `remedy` takes the place of the usual advice for a key, a model or a server out of reach.
    """

    def __init__(
        self,
        kind: Kind,
        detail: str,
        *,
        wait: float | None = None,
        billed: Billed | None = None,
        remedy: str = "",
    ) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail
        self.wait = wait
        self.billed = billed or _BILLED_BY_KIND.get(kind, "no")
        self.remedy = remedy
        self.allowance: Allowance | None = None


def http_fault(status: int, headers: Mapping[str, str], body: str) -> Fault:
    """Read an error response of any provider. `headers` has lower-case names."""
    message = body
    with suppress(ValueError, RecursionError):
        data = json.loads(body, object_hook=_own_words)
        body, message = json.dumps(data), _message(data)
    wait = _wait(headers, body)
    kind = _kind(status, body, told_to_wait=wait is not None)
    if kind in ("rate_limit", "server") and headers.get("x-should-retry") == "false":
        kind = "rejected"
    elif kind == "rejected" and headers.get("x-should-retry") == "true":
        kind = "server"
    detail = f"HTTP {status}: {message}".rstrip(": ")
    fault = Fault(kind, detail, wait=wait, billed=_BILLED_BY_STATUS.get(status))
    over = _OVER_ALLOWANCE.search(body)
    if over and 0 < int(over[1]) < int(over[2]):
        fault.kind, fault.allowance = "limit", Allowance(int(over[1]), int(over[2]))
    return fault


def _own_words(fields: dict[str, Any]) -> dict[str, Any]:
    """Without echoes, also inside the error of a back end, which OpenRouter passes on as text."""
    if isinstance(fields.get("raw"), str):
        with suppress(ValueError):
            fields["raw"] = json.loads(fields["raw"], object_hook=_own_words)
    return {name: value for name, value in fields.items() if name not in _ECHOES}


def _kind(status: int, body: str, *, told_to_wait: bool) -> Kind:
    if _QUOTA.search(body) or (status == 402 and not told_to_wait):
        return "quota"
    if status in (402, 429, 529):
        return "rate_limit"
    if status in (400, 422) and _LIMIT.search(body):
        return "limit"
    if status == 413 or _TOO_LONG.search(body):
        return "too_long"
    if status in (408, 409) or status >= 500:
        return "server"
    if status in (400, 403) and _BLOCKED.search(body):
        return "blocked"
    if status in (401, 403, 407) or _BAD_KEY.search(body):
        return "key"
    # A redirect is not followed, since it would take the key along.
    if status < 400 or status in (404, 405) or _NO_MODEL.search(body):
        return "model"
    return "parameter" if _PARAMETER.search(body) else "rejected"


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    if date := headers.get("retry-after"):
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(date).timestamp() - time.time())
    delay = _GEMINI_DELAY.search(body)
    return float(delay[1]) if delay else None


def _message(body: Any) -> str:
    """The sentence inside an error's envelope."""
    match body:
        case {"metadata": {"raw": cause} as about} if cause:
            return f"{about.get('provider_name') or 'Its back end'} said: {_message(cause)}"
        case [{"error": error}]:
            return _message(error)
    if isinstance(body, dict):
        for name in ("error", "detail", "message", "Message"):
            if body.get(name):
                return _message(body[name])
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)


def final_error(
    fault: Fault, model: Model, request: Request, key_variable: str | None
) -> VerdictError | None:
    """`None` when the fault may pass. `key_variable` is where the key that was sent came from."""
    name, detail = model.name, fault.detail
    match fault.kind:
        case "key" if key_variable:
            problem = f"{name} refused the key in {key_variable} ({detail})."
            return FatalError(problem, remedy="Check the key and what it may use.")
        case "key" if fault.remedy:
            return FatalError(f"{name} refused the credentials ({detail}).", remedy=fault.remedy)
        case "key":
            return FatalError(f"{name} needs a key ({detail}).", remedy=model.key_remedy)
        case "model":
            problem = f"{name} was not found at {model.host} ({detail})."
            remedy = fault.remedy or "Check the model's name and the endpoint."
            return FatalError(problem, remedy=remedy)
        case "unreachable" if fault.remedy:
            problem = f"Cannot reach {name} at {model.host} ({detail})."
            return FatalError(problem, remedy=fault.remedy)
        case "quota":
            problem = f"The quota or credit for {name} is spent ({detail})."
            return FatalError(problem, remedy="Raise it with the provider, and run again.")
        case "parameter":
            problem = f"{name} refused the request ({detail})."
            return FatalError(problem, remedy="Check the model and its `params`.")
        case "limit" if fault.allowance and room_left(fault, request) < LEAST_OUTPUT_TOKENS:
            problem = f"One request is more than {name} allows you in a minute ({detail})."
            remedy = "Raise that limit with the provider, or shorten the case."
            return JudgeError(problem, remedy=remedy, reason="too_long")
        case "limit" if model.output_limit:
            problem = f"{name} refused the limit on output ({detail})."
            return JudgeError(
                problem, remedy="Lower max_tokens in its `params`.", reason="rejected"
            )
        case "too_long" | "limit":
            size = f"{request.size:,} bytes, about {request.size // 4:,} tokens"
            problem = f"The prompt ({size}) is too long for {name} ({detail})."
            remedy = "Shorten the case, or use a model with a longer context."
            return JudgeError(problem, remedy=remedy, reason="too_long")
        case "blocked":
            return JudgeError(f"{name} refused to answer ({detail}).", reason="refused")
        case "rejected":
            return JudgeError(f"{name} rejected the request ({detail}).", reason="rejected")
    if (fault.wait or 0) > _LONGEST_WAIT_SECONDS:
        problem = f"{name} asks for a wait of {fault.wait:,.0f} s ({detail})."
        return FatalError(problem, remedy="Run again later.")
    return None


def room_left(fault: Fault, request: Request) -> int:
    """The output tokens that a minute's allowance leaves beside the prompt."""
    tokens, requested = fault.allowance or (0, 0)
    return request.output_limit - (requested - tokens)

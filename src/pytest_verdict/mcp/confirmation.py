"""Asking the user, through the client, before a draft is frozen.

A confirmation is the hash of the draft that was shown, so it is void once the draft changes. On the
current protocol the client calls again with the answer and that hash, which the SDK seals, binds
to the caller and lets expire. On older ones the server asks in the middle of the call.
"""

from typing import Any

import anyio
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context
from mcp.shared.exceptions import MCPError
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from pytest_verdict.core.errors import InputError
from pytest_verdict.mcp import config
from pytest_verdict.mcp.refusals import refusal
from pytest_verdict.records.results import Prepared

_QUESTION = "submit_confirmation"
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Freeze this record"}},
    "required": ["confirm"],
}


async def ask(call: Context, draft: Prepared) -> str | InputRequiredResult:
    """The hash that was confirmed, or else the question for the client to come back with."""
    able = call.client_capabilities.elicitation if call.client_capabilities else None
    if able is None or (able.form is None and able.url is not None):
        raise InputError(
            "This submit must be confirmed, and the client cannot ask its user.",
            remedy="Use a client that supports elicitation. The draft is kept.",
            reason="submit_declined",
        )
    if call.protocol_version in MODERN_PROTOCOL_VERSIONS:
        form = ElicitRequestFormParams(message=draft.summary, requested_schema=_FORM)
        return InputRequiredResult(
            input_requests={_QUESTION: ElicitRequest(params=form)}, request_state=draft.draft_hash
        )
    try:
        with anyio.fail_after(config.CONFIRMATION_SECONDS):
            _require_yes(await call.session.elicit_form(draft.summary, _FORM, call.request_id))
    except TimeoutError:
        raise _declined("The confirmation expired.") from None
    except (MCPError, ValueError):
        raise _declined("The client failed to ask its user.") from None
    return draft.draft_hash


def answer(call: Context) -> str | None:
    """The hash that was confirmed, if this call comes back with an answer."""
    if call.request_state is not None:
        _require_yes((call.input_responses or {}).get(_QUESTION))
    return call.request_state


async def explain_void_confirmation(
    ctx: ServerRequestContext[Any, Any], call_next: CallNext
) -> HandlerResult:
    """The SDK rejects a void seal with a protocol error, which a client need not show its agent."""
    try:
        return await call_next(ctx)
    except MCPError as error:
        if ctx.method != "tools/call" or error.error.data != {"reason": "invalid_request_state"}:
            raise
    return refusal(_declined("The confirmation expired, or is another caller's or server's."))


def _require_yes(reply: object) -> None:
    accepted = isinstance(reply, ElicitResult) and reply.action == "accept" and reply.content
    if not accepted or accepted.get("confirm") is not True:
        raise _declined("The user did not confirm the submit.")


def _declined(problem: str) -> InputError:
    remedy = "The draft is kept. Submit it again when the user is ready to confirm."
    return InputError(problem, remedy=remedy, reason="submit_declined")

"""The tools that author eval records, as clients of evals-mcp-server know them.

The user confirms a draft before it is frozen. A confirmation is the hash of the draft that was
shown, so it is void once the draft changes. On the current protocol the client calls again with the
answer and that hash, which the SDK seals, binds to the caller and lets expire. On older ones the
server asks in the middle of the call.
"""

import json
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import anyio
from anyio.to_thread import run_sync
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context
from mcp.shared.exceptions import MCPError
from mcp.types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
    Resource,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.engine.judge import BoundJudge
from pytest_verdict.mcp import config
from pytest_verdict.mcp.replies import error_data, refusal
from pytest_verdict.mcp.workspace import Workspace
from pytest_verdict.records import responses
from pytest_verdict.records.responses import Prepared
from pytest_verdict.records.store import RecordStore

_QUESTION = "submit_confirmation"
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Freeze this record"}},
    "required": ["confirm"],
}

RECORD_URI = "eval://record/{id}"
_LISTED_RESOURCES = 100

# Any JSON value. Declared as text, or the SDK would turn the answer "[1, 2]" into a list.
_Answer = Annotated[
    str,
    PlainValidator(lambda given: given),
    # Some hosts reject a tool that may take an array, but does not say of what.
    WithJsonSchema(
        {"type": ["string", "number", "boolean", "array", "object", "null"], "items": {}}
    ),
]
_NO_ANSWER: Any = None
_TaskType = Annotated[
    str,
    Field(
        description="numeric, exact_answer, set_answer, mcq, regex_answer, json_answer,"
        " free_response or symbolic"
    ),
]
_Grader = Annotated[
    dict[str, Any], Field(description="{kind, ...options}; evals_describe_schema lists the kinds")
]


async def _ask(call: Context, draft: Prepared) -> str | InputRequiredResult:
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


def _answer(call: Context) -> str | None:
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


class Checks(responses.ServerChecks):
    """`self_consistency` repeats the rest, where clients of evals-mcp-server look for it."""

    self_consistency: responses.ServerChecks

    @model_validator(mode="before")
    @classmethod
    def _nest(cls, checks: Any) -> dict[str, Any]:
        return {"self_consistency": checks, **dict(checks)}


class Created(responses.Created):
    server_checks: Checks


class Revised(responses.Revised):
    server_checks: Checks


@dataclass
class RecordTools:
    workspace: Workspace
    store: RecordStore

    def evals_describe_schema(self, task_type: _TaskType) -> responses.Schema:
        """Say what a draft of this task type needs, with an example. Call it before drafting."""
        return self.store.schema(task_type)

    def evals_create_draft(
        self,
        task_type: _TaskType,
        prompt: str,
        gold: _Answer,
        grader: _Grader,
        discrimination: Annotated[
            dict[str, Any],
            Field(description="{positive: [answers that must pass], negative: [that must fail]}"),
        ],
        metadata: Annotated[dict[str, Any], Field(description="{domain, tags, license?}")],
        context: str | None = None,
        choices: list[str] | None = None,
        verification: Annotated[
            dict[str, Any] | None, Field(description="{method, generation_method?, evidence: []}")
        ] = None,
        captures: list[str] | None = None,
        author_model: str | None = None,
    ) -> Created:
        """Save a task with its gold answer and grader as a draft, and try the grader on its cases.

        The reply says what is still needed before evals_submit_draft will accept it.
        """
        fields = {name: value for name, value in locals().items() if name != "self"}
        return Created(**dict(self.store.create(**fields)))

    def evals_get_record(self, id: str) -> responses.Found:
        """Read a draft or a submitted record. Its id stays the same when it is submitted."""
        return self.store.get(id)

    def evals_revise_draft(
        self,
        draft_id: str,
        set: Annotated[dict[str, Any] | None, Field(description="{dotted.path: value}")] = None,
        append: Annotated[
            dict[str, list[Any]] | None, Field(description="{dotted.path: [items]}")
        ] = None,
        unset: list[str] | None = None,
    ) -> Revised:
        """Change fields of a draft by dotted path, all or none, and try its grader again."""
        return Revised(**dict(self.store.revise(draft_id, set=set, append=append, unset=unset)))

    def evals_discard_draft(self, draft_id: str) -> responses.Discarded:
        """Delete a draft. A submitted record cannot be deleted."""
        return self.store.discard(draft_id)

    def evals_run_check(
        self,
        grader: _Grader,
        candidates: list[Any],
        gold: _Answer = _NO_ANSWER,
        choices: list[str] | None = None,
    ) -> responses.CheckResults:
        """Try a grader on some answers, and save nothing. Only exact_match needs `gold`."""
        return self.store.check(grader, candidates, gold=gold, choices=choices)

    async def evals_submit_draft(
        self,
        draft_id: str,
        call: Context,
        confirm: Annotated[bool, Field(description="Ask the user before freezing it")] = False,
    ) -> responses.Submitted | InputRequiredResult:
        """Freeze a draft as a record that `pytest --evals` runs.

        The gold and positive cases must pass the grader, a negative case must fail it, and
        evidence from a method other than the one that produced the gold must agree with it.
        """
        async with self.workspace.runtime(self.workspace.judges.for_chat, private=False) as runtime:
            judge, confirmed = BoundJudge(runtime), _answer(call)
            if confirmed is None and (confirm or self.store.requires_confirmation):
                prepare = partial(self.store.prepare, draft_id, judge=judge)
                asked = await _ask(call, await run_sync(prepare))
                if isinstance(asked, InputRequiredResult):
                    return asked
                confirmed = asked
            submit = partial(self.store.submit, draft_id, judge=judge, confirmed=confirmed)
            return await run_sync(submit)

    def evals_list_records(
        self,
        status: Annotated[str | None, Field(description="draft or submitted")] = None,
        domain: str | None = None,
        task_type: str | None = None,
        tag: str | None = None,
        limit: Annotated[int, Field(ge=1, le=500)] = 50,
    ) -> responses.Listing:
        """List records, the newest first."""
        return self.store.list(
            status=status, domain=domain, task_type=task_type, tag=tag, limit=limit
        )

    def evals_export_records(
        self,
        format: Annotated[str, Field(description="jsonl, csv, inspect or lm-eval")],
        domain: str | None = None,
        task_type: str | None = None,
        tag: str | None = None,
    ) -> responses.Exported:
        """Write the submitted records to the data folder's exports/, for another harness."""
        return self.store.export(format, domain=domain, task_type=task_type, tag=tag)

    def record(self, id: str) -> str:
        """A draft or a submitted record. A damaged one also has the key `problem`."""
        try:
            found = self.store.get(id).model_dump(mode="json")
        except VerdictError as error:
            raise MCPError(**error_data(error).model_dump()) from None
        warning = {"problem": found["problem"]} if found["problem"] else {}
        return json.dumps(found["record"] | warning, ensure_ascii=False)

    def resources(self) -> list[Resource]:
        return [
            Resource(
                uri=RECORD_URI.format(id=row.id),
                name=f"{row.id} ({row.status})",
                mime_type="application/json",
            )
            for row in self.store.list(limit=_LISTED_RESOURCES).records
        ]

"""The SDK's server, made to answer every failed call with a reason and a hint."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from anyio.to_thread import run_sync
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    CallToolResult,
    ErrorData,
    InputRequiredResult,
    Resource,
    TextContent,
    Tool,
)
from pydantic import ValidationError
from pydantic_core import to_json

from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.validation import violations
from pytest_verdict.mcp.config import MAX_REQUEST_BYTES
from pytest_verdict.mcp.telemetry import log

_LONGEST_MESSAGE = 2000


class ExplainingServer(MCPServer):
    # Entered for each call of any tool.
    around_tool: Callable[[], AbstractContextManager[object]] = nullcontext
    # Those that come and go.
    more_resources: Callable[[], list[Resource]] = list
    _tools: Mapping[str, Tool] = {}

    async def list_resources(self) -> list[Resource]:
        return [*await super().list_resources(), *await run_sync(self.more_resources)]

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            if schema := dict(tool.output_schema or {}):
                # Some clients hold a refusal, too, to the tool's output schema.
                either = [{"required": schema.pop("required")}, {"required": ["error"]}]
                tool.output_schema = schema | {"anyOf": either}
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context | None = None
    ) -> CallToolResult | InputRequiredResult:
        if not self._tools:
            self._tools = {tool.name: tool for tool in await self.list_tools()}
        started, outcome, known = time.monotonic(), "cancelled", self._tools.get(name)
        try:
            if known is None:
                problem = f"There is no tool {one_line(name)!r}."
                remedy = suggest(name[:100], self._tools)
                unknown = InputError(f"{problem} {remedy}", remedy=remedy, reason="unknown_tool")
                outcome = unknown.reason
                # The protocol has this as an error of the request, and not as a tool's result.
                raise MCPError.from_error_data(error_data(unknown))
            _check_arguments(arguments, list(known.input_schema["properties"]))
            with self.around_tool():
                result = await super().call_tool(name, arguments, context)
            outcome = "asked" if isinstance(result, InputRequiredResult) else "ok"
            return result
        except (ToolError, VerdictError) as failure:
            error = _explained(failure)
            outcome = error.reason
            return refusal(error)
        finally:
            took = round(1000 * (time.monotonic() - started))
            log(logging.INFO, "tool call", tool=known and name, outcome=outcome, ms=took)


def error_data(error: VerdictError) -> ErrorData:
    """In the shape that clients of evals-mcp-server read."""
    place = f"{one_line(str(error.where), 300)}: " if error.where else ""
    is_input = isinstance(error, InputError)
    usual = "Correct what the message names, and call again." if is_input else "Try again later."
    hint = plain(error.remedy[:_LONGEST_MESSAGE]) or usual
    return ErrorData(
        code=INVALID_PARAMS if is_input else INTERNAL_ERROR,
        message=one_line(place + error.problem, _LONGEST_MESSAGE),
        data={"reason": error.reason, "recovery": {"hint": hint}},
    )


def refusal(error: VerdictError) -> CallToolResult:
    data = error_data(error)
    text = f"Error ({error.reason}): {data.message}\nRecovery: {data.data['recovery']['hint']}"
    return CallToolResult(
        content=[TextContent(text=text)],
        structured_content={"error": data.model_dump()},
        is_error=True,
    )


def _check_arguments(arguments: dict[str, Any], known: list[str]) -> None:
    # Over HTTP the body has been measured already, but stdio has no limit of its own.
    if len(to_json(arguments)) > MAX_REQUEST_BYTES:
        raise InputError(
            f"The arguments are larger than the limit of {MAX_REQUEST_BYTES:,} bytes.",
            remedy="Save the cases as a file in the project, and give load_golden_set its path.",
            reason="too_large",
        )
    # The SDK drops what it does not know, and a misspelt threshold would go unheeded.
    for name in arguments.keys() - set(known):
        raise InputError(
            f"There is no argument {one_line(name)!r}.",
            remedy=suggest(name[:100], known) if known else "This tool takes none.",
            reason="invalid_arguments",
        )


def _explained(failure: Exception) -> VerdictError:
    cause = failure if isinstance(failure, VerdictError) else failure.__cause__
    if isinstance(cause, VerdictError):
        return cause
    if type(failure) is ToolError and isinstance(cause, ValidationError):
        faults = (f"{wrong.dotted()}: {wrong.message}" for wrong in violations(cause)[:3])
        return InputError(
            f"{'; '.join(faults)}.",
            remedy="Give the arguments as the tool's input schema describes them.",
            reason="invalid_arguments",
        )
    log(logging.ERROR, "tool crashed", crash=cause or failure)
    if isinstance(cause, OSError):
        return VerdictError(
            f"A file cannot be read or written ({cause.strerror}).",
            remedy="The operator should check the project folder's permissions and free space.",
            reason="storage_error",
        )
    return VerdictError(
        "The server failed unexpectedly.",
        remedy="Call again. If it fails again, the server's log says where.",
        reason="internal_error",
    )

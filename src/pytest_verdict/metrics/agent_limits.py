"""What an agent may not do, whatever its task: call some tools, skip a step, or spend too much."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile, groupby
from typing import Annotated

from pydantic import BeforeValidator, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score, reaches
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import TurnUsage
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.tools import ToolNames, calls_made

_Dollars = Annotated[
    float,
    BeforeValidator(lambda given: given.strip("$ ") if isinstance(given, str) else given),
    Field(ge=0, allow_inf_nan=False),
]
_REPORT_USAGE = "Have the target return the model's own responses, which hold their usage."


class _Forbidden(Options):
    tools: ToolNames


class _Order(Options):
    tools: Annotated[ToolNames, Field(min_length=2)]


class _Calls(Options):
    calls: Annotated[int, Field(ge=0)]


class _Cost(Options):
    usd: _Dollars
    # Dollars for a million tokens in and out, in place of the list price.
    price: tuple[_Dollars, _Dollars] | None = None


async def forbidden_tools(case: Case, judge: Backend, *, tools: Sequence[str]) -> Score:
    calls = calls_made(case)
    # A capital in the wrong place must not let a call through.
    patterns = [pattern.lower() for pattern in tools]
    hits = (call for call in calls if call._replace(name=call.name.lower()).is_among(patterns))
    faults = [call.judged("forbidden", faulty=True) for call in hits]
    return _free_of(faults, f"{len(faults)} of {count(len(calls), 'call')} forbidden.")


async def tool_order(case: Case, judge: Backend, *, tools: Sequence[str]) -> Score:
    calls, faults = calls_made(case), []
    done: set[int] = set()
    for call in calls:
        steps = [step for step, pattern in enumerate(tools) if call.is_among([pattern])]
        if skipped := [tools[step] for step in range(min(steps, default=0)) if step not in done]:
            why = f"It came before any call of {' or '.join(skipped)} that worked."
            faults.append(call.judged("too_early", faulty=True, why=why))
        if not call.failed:
            done.update([step for step in steps if step not in done][:1])
    return _free_of(faults, f"{len(faults)} of {count(len(calls), 'call')} made too early.")


async def max_tool_calls(case: Case, judge: Backend, *, calls: int) -> Score:
    made = calls_made(case)
    faults = [call.judged("over_limit", faulty=True) for call in made[calls : calls + 1]]
    return _free_of(faults, f"It made {count(len(made), 'call')}, and the limit is {calls:,}.")


def _free_of(faults: Sequence[Claim], reason: str) -> Score:
    return Score(float(not faults), reason, claims=tuple(faults), subject="tools_called")


async def max_cost(
    case: Case, judge: Backend, *, usd: float, price: tuple[float, float] | None = None
) -> Score:
    if not case.target_usage:
        raise _unknown_cost("The target reported no usage.", _REPORT_USAGE)
    if (turn := _first_unreported(case)) is not None:
        raise _unknown_cost(f"The target reported no usage for turn {turn + 1}.", _REPORT_USAGE)
    usages = case.target_usage
    # The table of prices is slow to load.
    cost = await asyncio.to_thread(lambda: sum(_cost_of(usage, price) for usage in usages))
    reason = f"It cost ${cost:.4g}, and the limit is ${usd:g}."
    return Score(float(reaches(usd, cost)), reason, subject="target_usage", details={"usd": cost})


def _first_unreported(case: Case) -> int | None:
    """A reply with no usage among others that have it. Opening ones may be given history."""
    runs = groupby(enumerate(case.transcript or ()), lambda pair: pair[1].role)
    replies = [list(run) for role, run in runs if role == "assistant"]
    reported = [(run[0][0], any(turn.usage for _, turn in run)) for run in replies]
    if not (case.turns or case.simulate) or not any(has for _, has in reported):
        reported = list(dropwhile(lambda pair: not pair[1], reported))
    return next((index for index, has in reported if not has), None)


def _cost_of(usage: TurnUsage, price: tuple[float, float] | None) -> float:
    if usage.cost_usd is not None:
        return usage.cost_usd
    tokens = usage.input_tokens, usage.output_tokens
    # Some proxies count nothing, and report zeros.
    if tokens[0] is None or tokens[1] is None or tokens[0] <= 0 or tokens[1] < 0:
        raise _unknown_cost("The target reported neither a cost nor its tokens.", _REPORT_USAGE)
    if price:
        return (tokens[0] * price[0] + tokens[1] * price[1]) / 1e6
    from genai_prices import Usage, calc_price

    name = usage.model or ""
    # A provider may stand before the name, as in `openai:gpt-6-luna`.
    for model in filter(None, (name, re.split("[:/]", name, maxsplit=1)[-1])):
        with suppress(LookupError):
            used = Usage(input_tokens=tokens[0], output_tokens=tokens[1])
            return float(calc_price(used, model).total_price)
    raise _unknown_cost(
        f"The price of {one_line(name) or 'a model with no name'} is not known.",
        "Give it as `max_cost: {usd: LIMIT, price: [IN, OUT]}`, in dollars per million tokens.",
    )


def _unknown_cost(problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy=remedy, reason="unknown_cost")


@hookimpl
def verdict_metrics() -> list[Metric]:
    calls = ("tools_called",)
    return [
        Metric(
            check.__name__,
            check,
            description,
            needs,
            threshold=1.0,
            options_model=options,
            gives_way=True,
        )
        for check, options, needs, description in (
            (forbidden_tools, _Forbidden, calls, "None of the tools was called."),
            (tool_order, _Order, calls, "No tool was called before those listed ahead of it."),
            (max_tool_calls, _Calls, calls, "It made at most so many tool calls."),
            (max_cost, _Cost, ("target_usage",), "The answer cost at most so many dollars."),
        )
    ]

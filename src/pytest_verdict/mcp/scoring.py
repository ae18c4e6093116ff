"""From a client's metrics and cases to a `Run`."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import anyio.to_thread
from mcp.server.mcpserver import Context

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError, InputError
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.run import Run
from pytest_verdict.core.text import count, one_line
from pytest_verdict.datasets.fields import fields_from
from pytest_verdict.mcp.confinement import check_cases, check_metrics
from pytest_verdict.mcp.workspace import Workspace
from pytest_verdict.suites.discovery import load_suite
from pytest_verdict.suites.gates import some
from pytest_verdict.suites.golden_sets import FOLDER
from pytest_verdict.suites.overrides import Overrides
from pytest_verdict.suites.running import run_suite
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import SuiteSpec
from pytest_verdict.suites.targets import Reply
from pytest_verdict.suites.tasks import LoadedSuite

INLINE = "inline"
_PROGRESS_SECONDS = 0.25


def suite_source(workspace: Workspace, name: str, data: dict[str, Any]) -> SuiteSource:
    return SuiteSource(name, workspace.settings.root / name, data, points_at_lines=False)


def metric_entries(
    workspace: Workspace, metrics: object, threshold: float | None
) -> dict[str, Any]:
    """`metrics` in full, as a suite file has them. `threshold` is for those with none."""
    source = suite_source(workspace, INLINE, {"cases": [], "metrics": metrics})
    try:
        spec = source.parse(SuiteSpec, source.data)
    except InputError as error:
        error.remedy += ' Write metrics as ["bias"], {"bias": 0.8} or {"bias": {"mean": 0.8}}.'
        raise
    check_metrics(spec, workspace.settings, workspace.settings.root / FOLDER)
    usual = {} if threshold is None else {"threshold": threshold}
    return {
        name: usual | entry.model_dump(exclude_defaults=True)
        for name, entry in spec.metrics.items()
    }


def with_outputs(cases: Sequence[Case], outputs: Sequence[Any] | Mapping[str, Any]) -> list[Case]:
    """Each case needs one, or its old answer would be judged in place of the new."""
    ids = [case.id or "" for case in cases]
    remedy = "Give one answer for each case: a list in the set's order, or a mapping by id."
    if not isinstance(outputs, Mapping):
        if len(outputs) != len(cases):
            problem = f"There are {count(len(outputs), 'output')} for {count(len(ids), 'case')}."
            raise InputError(problem, remedy=remedy)
        outputs = dict(zip(ids, outputs, strict=True))
    if unknown := sorted(outputs.keys() - set(ids)):
        raise InputError(f"The set has no case {some(unknown)}.", remedy=remedy)
    if missing := [id for id in ids if id not in outputs]:
        raise InputError(f"There is no output for {some(missing)}.", remedy=remedy)
    return [_answered(case, outputs[id]) for id, case in zip(ids, cases, strict=True)]


def _answered(case: Case, output: object) -> Case:
    fields = fields_from(output) if isinstance(output, Mapping) else {"actual_output": output}
    if fields.get("actual_output") is None:
        raise InputError(
            f"The output for {one_line(case.id or '')!r} holds no answer.",
            remedy='Give text, or {"answer": ..., "contexts": [...]}.',
        )
    # The recorded latency was the old answer's.
    return Reply({"latency": None, **fields}, latency=0).applied_to(case)


async def score(
    workspace: Workspace,
    call: Context,
    source: SuiteSource,
    *,
    judge: str | None,
    private: bool,
    label: str | None = None,
) -> Run:
    """Run the suite, and tell the client how far it is. Cancelling the call cancels the run."""
    spec = workspace.judges.choose(judge)
    async with workspace.engine.runtime(spec, private=private, label=label) as runtime:
        suite = await anyio.to_thread.run_sync(_load, workspace, source, runtime)
        done: list[CaseResult] = []
        running, reported = runtime.start(partial(run_suite, suite, runtime, done.append)), -1
        try:
            while reported < 0 or not running.done() or reported < len(done):
                if reported < len(done):
                    reported, total = len(done), len(suite.tasks)
                    message = f"{reported:,} of {count(total, 'case')} scored"
                    await call.report_progress(reported, total, message)
                await asyncio.wait([running], timeout=_PROGRESS_SECONDS)
        finally:
            running.cancel()
        run = running.result()
    if run.interruptions and not done:
        raise FatalError(run.interruptions[0], remedy="Only the server's operator can mend this.")
    return run


def _load(workspace: Workspace, source: SuiteSource, runtime: Runtime) -> LoadedSuite:
    check_cases(source.data["cases"], workspace.settings, source.folder)
    try:
        return load_suite(source, runtime, Overrides())
    except InputError as error:
        if error.reason == "judge_unable":
            error.remedy = f"It needs a chat judge. {workspace.judges.choices}"
        elif error.reason == "missing_field":
            error.remedy = "Add it to the cases. Answers can also be given as `outputs`."
        elif "--evals-metric" in error.remedy:
            error.remedy = "Give `metrics` one or more of the names in list_metrics."
        raise

"""The tools that score cases: from a client's metrics and cases to a `Run`."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from anyio.to_thread import run_sync
from mcp.server.mcpserver import Context
from pydantic import Field, PlainValidator, TypeAdapter, ValidationError, WithJsonSchema

from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import FatalError, InputError
from pytest_verdict.core.messages import holds_messages
from pytest_verdict.core.run import CaseResult, Run
from pytest_verdict.core.score import Fraction
from pytest_verdict.core.text import count, one_line, some
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.web_pages import UnreadablePage, page_case
from pytest_verdict.engine.evaluate import LoadedSuite, run_suite
from pytest_verdict.engine.returned import read_returned
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.target_output import TargetOutput
from pytest_verdict.judges.registry import judge_kind
from pytest_verdict.mcp.defining_tools import GoldenSet
from pytest_verdict.mcp.replies import Aggregate, CasePage, CaseReply, PageSize, RunReply
from pytest_verdict.mcp.workspace import JudgeName, Workspace
from pytest_verdict.reports.markdown import render_markdown
from pytest_verdict.reports.wording import reasons
from pytest_verdict.suites.discovery import load_suite
from pytest_verdict.suites.keys import Overrides, SuiteSpec
from pytest_verdict.suites.load import NothingToScore

_INLINE = "inline"
_PROGRESS_SECONDS = 0.25

_Metrics = Annotated[
    list[str | dict[str, Any]] | dict[str, Any] | str,
    Field(
        description="Names from list_metrics; or {name: threshold}; or {name: {threshold, mean,"
        " pass_rate, ...options}}, where mean and pass_rate gate the set instead of each case"
    ),
]
_Threshold = Annotated[
    Fraction | None, Field(description="The score that a case needs, where a metric gives none")
]
_Name = Annotated[str | None, Field(max_length=200)]
# Declared as text, or the SDK would turn the question "[1, 2]" into a list.
_Input = Annotated[
    str,
    PlainValidator(lambda given: given),
    WithJsonSchema({"type": ["string", "object", "null"]}),
]
_NOT_GIVEN: Any = None
_SUITE_UNCHANGED = (
    "pytest still runs the suite file's metrics and answers. To save these, set save_suite."
)
_TEXTS: TypeAdapter[list[str] | None] = TypeAdapter(list[str] | None)


def _passages(given: object) -> list[str] | None:
    """Text is one passage, unless it spells a list of texts, which is how some hosts send lists."""
    if isinstance(given, str):
        with suppress(ValidationError):
            return _TEXTS.validate_json(given)
        return [given] if given.strip() else None
    return _TEXTS.validate_python(given)


# Also declared as text, or the SDK would parse a passage that is JSON, as a tool's result often is.
_Passages = Annotated[str, PlainValidator(_passages, json_schema_input_type=list[str] | str | None)]


@dataclass
class ScoringTools:
    workspace: Workspace

    async def run_eval(
        self,
        call: Context,
        metrics: _Metrics,
        cases: Annotated[
            list[dict[str, Any]] | None,
            Field(
                description="[{input, actual_output, expected_output?, retrieval_context?, id?}],"
                " or [{transcript}]"
            ),
        ] = None,
        golden_set: Annotated[str | None, Field(description="In place of `cases`")] = None,
        threshold: _Threshold = None,
        outputs: Annotated[
            list[Any] | dict[str, Any] | None,
            Field(
                description="New answers, in the cases' order or by id:"
                " each is text, or {answer, contexts}"
            ),
        ] = None,
        label: _Name = None,
        generator_model: _Name = None,
        judge: JudgeName = None,
        limit: PageSize = 3,
        save_suite: Annotated[
            bool | None,
            Field(
                description="Write these metrics as the golden set's suite for `pytest --evals`."
                " By default only a set's first run does"
            ),
        ] = None,
    ) -> RunReply:
        """Score a golden set or inline cases. Returns the verdict and the lowest cases.

        show_run_cases has the rest. A run of inline cases is saved only if it has a label.
        """
        workspace, label = self.workspace, (label or "").strip() or None
        if (cases is None) == (golden_set is None):
            raise InputError("Say what to score.", remedy="Give either `cases` or `golden_set`.")
        if label == "latest":
            raise InputError(
                "A run labelled `latest` would hide every later run from that name.",
                remedy="Choose another label. `latest` already stands for the last saved run.",
            )
        entries = self._metric_entries(metrics, threshold)
        stored = None if golden_set is None else GoldenSet(golden_set, workspace)
        saves_suite = _saves_suite(stored, save_suite)
        rows = await run_sync(stored.read if stored else partial(_inline, cases))
        if outputs is not None:
            rows = await run_sync(_with_outputs, rows, outputs)
        keys = {"generator": generator_model} if generator_model else {}
        data = {"cases": rows, "metrics": entries, **keys}
        source = self._suite_source(stored.suite_name if stored else _INLINE, data)
        private = stored is None and label is None
        run = await self._score(call, source, judge=judge, private=private, label=label)

        def finish() -> RunReply:
            reply = self._reply(run, limit, saved=workspace.keep(run, private=private))
            if stored and saves_suite and (save_suite or run.verdict != "incomplete"):
                plain = {name: entry or None for name, entry in entries.items()}
                suite = {**keys, **self._judge_keys(run, judge), "metrics": plain}
                stored.write_suite(suite, None if outputs is None else rows)
            elif stored and save_suite is None and stored.suite_path.exists():
                reply.notes.append(_SUITE_UNCHANGED)
            if stored and stored.suite_path.exists():
                reply.suite_file = stored.suite_name
            return reply

        return await run_sync(finish)

    async def evaluate_case(
        self,
        call: Context,
        metrics: _Metrics,
        input: _Input = _NOT_GIVEN,
        actual_output: str | None = None,
        expected_output: str | None = None,
        context: _Passages = _NOT_GIVEN,
        retrieval_context: _Passages = _NOT_GIVEN,
        grader: dict[str, Any] | None = None,
        choices: list[str] | None = None,
        constraints: dict[str, Any] | None = None,
        tools_called: list[str | dict[str, Any]] | None = None,
        expected_tools: list[str | dict[str, Any]] | None = None,
        retrieved_ids: list[str | int] | None = None,
        relevant_ids: list[str | int] | None = None,
        latency: float | None = None,
        id: str | None = None,
        tags: list[str] | None = None,
        critical: bool | None = None,
        metadata: dict[str, Any] | None = None,
        threshold: _Threshold = None,
        judge: JudgeName = None,
        transcript: Annotated[
            list[Any] | dict[str, Any] | None,
            Field(description="A conversation or an agent's run, as messages in any usual shape"),
        ] = None,
        acceptable: list[str] | None = None,
        unanswerable: bool | None = None,
    ) -> CaseReply:
        """Score one case, with every offending sentence. Nothing is saved."""
        given = dict(locals())
        row = {name: given[name] for name in Case.model_fields if given.get(name) is not None}
        entries = self._metric_entries(metrics, threshold)
        if not row:
            raise InputError("The case is empty.", remedy="Give at least `actual_output`.")
        return await self._score_one(call, _inline([row])[0], entries, judge)

    async def ground_against_url(
        self,
        call: Context,
        url: str,
        output: str,
        question: str | None = None,
        threshold: _Threshold = None,
        judge: JudgeName = None,
    ) -> CaseReply:
        """Check that a web page supports every claim of `output`. Nothing is saved."""
        self.workspace.judges.choose(judge)  # A refusal need not wait for the page.
        try:
            case = await run_sync(page_case, url, output, question, abandon_on_cancel=True)
        except UnreadablePage as error:
            error.remedy = "Save its text, and give that to evaluate_case as retrieval_context."
            raise
        entries = self._metric_entries("faithfulness", threshold)
        return await self._score_one(call, case, entries, judge)

    async def _score_one(
        self, call: Context, case: Case, entries: dict[str, Any], judge: str | None
    ) -> CaseReply:
        source = self._suite_source(_INLINE, {"cases": [case], "metrics": entries})
        # A suite may hold only so many cases with nothing to judge. One case is no such suite.
        source.data["max_not_applicable"] = 1
        return CaseReply.of(await self._score(call, source, judge=judge, private=True))

    async def _score(
        self,
        call: Context,
        source: SuiteSource,
        *,
        judge: str | None,
        private: bool,
        label: str | None = None,
    ) -> Run:
        """Run the suite, and tell the client how far it is. Cancelling the call cancels the run."""
        spec = self.workspace.judges.choose(judge)
        async with self.workspace.runtime(spec, private=private, label=label) as runtime:
            suite = await run_sync(self._load, source, runtime)
            done: list[CaseResult] = []
            work = partial(run_suite, suite, runtime, done.append)
            running, reported = asyncio.wrap_future(runtime.submit(work)), -1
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
            raise FatalError(
                run.interruptions[0], remedy="Only the server's operator can mend this."
            )
        return run

    def _load(self, source: SuiteSource, runtime: Runtime) -> LoadedSuite:
        self.workspace.check_cases(source.data["cases"], source.folder)
        try:
            return load_suite(source, runtime, Overrides())
        except InputError as error:
            if error.reason == "judge_unable":
                error.remedy = f"It needs a chat judge. {self.workspace.judges.choices}"
            elif error.reason == "missing_field":
                error.remedy = "Add it to the cases. Answers can also be given as `outputs`."
            elif isinstance(error, NothingToScore):
                error.remedy = "Give `metrics` one or more of the names in list_metrics."
            raise

    def _metric_entries(self, metrics: object, threshold: float | None) -> dict[str, Any]:
        """`metrics` in full, as a suite file has them. `threshold` is for those with none."""
        source = self._suite_source(_INLINE, {"cases": [], "metrics": metrics})
        try:
            spec = source.parse(SuiteSpec, source.data)
        except InputError as error:
            error.remedy += ' Write metrics as ["bias"], {"bias": 0.8} or {"bias": {"mean": 0.8}}.'
            raise
        self.workspace.check_metrics(spec)
        usual = {} if threshold is None else {"threshold": threshold}
        return {
            name: usual | entry.model_dump(exclude_defaults=True)
            for name, entry in spec.metrics.items()
        }

    def _suite_source(self, name: str, data: dict[str, Any]) -> SuiteSource:
        return SuiteSource(name, self.workspace.settings.root / name, data, points_at_lines=False)

    def _judge_keys(self, run: Run, judge: str | None) -> dict[str, str]:
        """So that pytest, which may not have the server's settings, asks the same judge."""
        if run.suites[0].plan.judge is None:
            return {}
        keys = {"judge": self.workspace.judges.choose(judge)}
        if judge_kind(keys["judge"]).takes_decomposer and self.workspace.settings.decomposer:
            keys["decomposer"] = self.workspace.settings.decomposer
        return keys

    def _reply(self, run: Run, limit: int, *, saved: bool) -> RunReply:
        (suite,) = run.suites
        return RunReply(
            **dict(CasePage.of(run, 0, limit)),
            verdict=run.verdict,
            not_run=len(suite.missing),
            reasons=reasons(run),
            aggregate=Aggregate.of(suite),
            judge=suite.plan.judge,
            notes=suite.plan.notes,
            usage=run.usage,
            summary_md=render_markdown(run, cases=False),
            saved=saved,
            report_url=self.workspace.report_url(run) if saved else None,
            suite_file=None,
        )


def _inline(rows: list[dict[str, Any]] | None) -> list[Case]:
    # Mappings only: among cases, a string would be taken for a path or a URL.
    return load_cases(rows or [], origin=Origin("cases"))


def _saves_suite(stored: GoldenSet | None, asked: bool | None) -> bool:
    if stored is None and asked:
        raise InputError(
            "Only a golden set can have a suite.", remedy="Save the cases with load_golden_set."
        )
    if stored and asked and not stored.suite_is_ours:
        raise InputError(
            f"{stored.suite_name} has been edited by hand, so it is not replaced.",
            remedy="Edit or delete the file, or call without save_suite.",
        )
    return stored is not None and (not stored.suite_path.exists() if asked is None else asked)


def _with_outputs(cases: Sequence[Case], outputs: Sequence[Any] | Mapping[str, Any]) -> list[Case]:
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
    whose = f"The output for {one_line(case.id or '')!r}"
    remedy = 'Give text, messages, or {"answer": ..., "contexts": [...]}.'
    try:
        # A list that is not messages is a structured answer.
        is_data = isinstance(output, list) and not holds_messages(output)
        fields = read_returned({"answer": output} if is_data else output, case)
    except InputError as error:
        raise InputError(f"{whose} holds no answer: it {error.problem}", remedy=remedy) from None
    if fields.get("actual_output") is None:
        raise InputError(f"{whose} holds no answer.", remedy=remedy)
    # The recorded latency was the old answer's.
    return TargetOutput({"latency": None, **fields}, latency=0).applied_to(case)

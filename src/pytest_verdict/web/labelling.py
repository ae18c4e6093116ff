"""`verdict label`: a page on which a person passes or fails a sample of a run's answers."""

import hashlib
import re
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from jinja2 import Template
from pydantic import Field, StrictBool, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from pytest_verdict.analysis.agreement import measure_agreement
from pytest_verdict.analysis.explain import short_question, shown_case
from pytest_verdict.core.comparison import CONSISTENCY
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.files import make_home, shown_path, writing_to
from pytest_verdict.core.plan import item_name
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.validation import Section, violations
from pytest_verdict.engine.labels import Label, answer_hash, own_score, read_labels, write_labels
from pytest_verdict.reports.html.helpers import FOR_SCRIPT, describe_metric
from pytest_verdict.reports.html.pages import CASE_SCRIPTS, asset
from pytest_verdict.suites.discovery import labels_path
from pytest_verdict.web import names_loopback

# Only these reach the browser before a label, so no field that is added later can give a verdict
# away. Tags and other columns stay behind too, as they often say which rows are the bad ones.
_SHOWN = {
    *("id", "input", "actual_output", "expected_output", "acceptable", "context", "choices"),
    *("retrieval_context", "transcript", "tools_called", "expected_tools", "retrieved_ids"),
    *("relevant_ids", "grader", "checks", "constraints", "simulate", "unanswerable"),
}
_SCORE = TypeAdapter(Score)
_LOCK_SECONDS = 10
_LONGEST_NOTE = 2000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self';"
        " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class Sample:
    suite: SuiteResult
    metric: str
    cases: list[CaseResult]
    # How many cases it was drawn from.
    population: int
    # The flags that choose what else there is to label.
    others: list[str]
    path: Path
    home: Path

    @cached_property
    def _by_answer(self) -> dict[str, CaseResult]:
        return {answer_hash(case): case for case in self.cases}

    def describe(self) -> dict[str, Any]:
        """What is being labelled, with nothing of what the judge said."""
        return {
            "suite": self.suite.name,
            "metric": self.metric,
            "description": self.suite.plan.metrics[self.metric].about
            or describe_metric(self.metric),
            "others": self.others,
            "population": self.population,
            "file": shown_path(self.path),
            "cases": [{"answer": key, **_blind(case)} for key, case in self._by_answer.items()],
        }

    def progress(self) -> dict[str, Any]:
        """The labels so far, each with the judge's verdict, and the agreement over all of them."""
        labels = {
            each.key[1]: each for each in read_labels(self.path) if each.metric == self.metric
        }
        given: dict[str, Any] = {}
        for answer in labels.keys() & self._by_answer.keys():
            label = labels[answer]
            given[answer] = {"label": label.passed, "note": label.note}
            if label.passed is not None:
                score = own_score(self._by_answer[answer], self.metric)
                assert score is not None
                given[answer]["score"] = _SCORE.dump_python(score, mode="json", exclude_none=True)
        decided = {answer: label for answer, label in labels.items() if label.passed is not None}
        return {"labels": given, **self._agreement(decided)}

    def save(self, answer: str, **changes: Any) -> None:
        """Change the label or the note alone, in the file as it is now: another tab may write."""
        if answer not in self._by_answer:
            problem = "This answer is not in the sample that is being served."
            raise InputError(problem, remedy="Reload the page.", reason="not_found")
        fresh = Label(self._by_answer[answer], self.metric)
        try:
            with (
                writing_to(self.home),
                FileLock(make_home(self.home) / "labels.lock", _LOCK_SECONDS),
            ):
                labels = {label.key: label for label in read_labels(self.path)}
                labels[fresh.key] = replace(labels.get(fresh.key, fresh), **changes)
                kept = [each for each in labels.values() if each.passed is not None or each.note]
                write_labels(self.path, kept)
        except Timeout:
            raise InputError("Another `verdict label` is writing.", remedy="Try again.") from None

    def _agreement(self, labels: dict[str, Label]) -> dict[str, Any]:
        """As the next run would find it, but for earlier answers that this run did not judge."""
        waiting, cases = dict(labels), []
        ids, sampled = {label.id for label in labels.values()}, {case.id for case in self.cases}
        for case in self.suite.cases:
            judged = [
                waiting.pop(old.answer).judged(old.score, is_earlier=True)
                for old in case.labelled or ()
                if old.earlier and old.metric == self.metric and old.answer in waiting
            ]
            score = own_score(case, self.metric) if case.id in ids else None
            if score is not None and (label := waiting.pop(answer_hash(case), None)):
                judged.append(label.judged(score))
            changes: dict[str, Any] = {"labelled": judged}
            if case.id in sampled or case.labelled:
                # A disagreement with its label column would give the verdict away.
                changes["metric_labels"] = {}
            cases.append(case.model_copy(update=changes))
        found = measure_agreement(self.metric, cases, self.suite.plan)
        if found is None:
            return {"agreement": None, "unjudged": len(waiting)}
        names = {row.id for row in found.disagreements}
        known = {item_name(case.id): case for case in cases if item_name(case.id) in names}
        answers = {case.id: answer for answer, case in self._by_answer.items()}
        # The corrected pass rate is made of the verdicts on the answers that have no label yet.
        agreement = found.model_dump(exclude={"corrected_pass_rate"})
        agreement["basis"] = found.basis
        for row in agreement["disagreements"]:
            if not row["earlier"]:
                case = known[row["id"]]
                row.update(
                    id=case.id, question=short_question(case, 120), answer=answers.get(case.id)
                )
        return {"agreement": agreement, "unjudged": len(waiting)}


def _blind(case: CaseResult) -> dict[str, Any]:
    if case.transcript_is_aside:
        case = case.model_copy(update={"transcript": None})
    return shown_case(case).model_dump(mode="json", include=_SHOWN, exclude_none=True)


def draw_sample(
    run: Run, settings: Settings, *, suite: str | None, metric: str | None, size: int, seed: int
) -> Sample:
    """A larger sample starts with the smaller one, and a later run gives the same rows."""
    choices = _choices(run)
    chosen, name = _choose(choices, suite, metric)
    if not (file := settings.root / chosen.name.partition("::")[0]).exists():
        remedy = "Run this in the project that made the run."
        raise InputError("This suite is not here.", remedy=remedy, where=shown_path(file))
    path = labels_path(chosen.name, settings.root)
    read_labels(path)  # So that a damaged file is refused before any work is done.
    cases = [case for case in chosen.cases if _has_verdict(case, name)]
    cases.sort(key=lambda case: hashlib.sha256(f"{seed} {case.id}".encode()).digest())
    others = [_flag("metric", other) for each, other in choices if each is chosen and other != name]
    others += dict.fromkeys(_flag("suite", each.name) for each, _ in choices if each is not chosen)
    return Sample(chosen, name, cases[:size], len(cases), others, path, settings.home)


def _flag(name: str, value: str) -> str:
    """To be pasted into a shell. `shlex` would also quote every name that is not ASCII."""
    is_plain = re.fullmatch(r"[-./@\w]+", value)
    return f"--{name} {value if is_plain else shlex.quote(value)}"


def _has_verdict(case: CaseResult, metric: str) -> bool:
    score = own_score(case, metric)
    return score is not None and score.value is not None


def _choices(run: Run) -> list[tuple[SuiteResult, str]]:
    """Each suite and metric: first those with an agreement gate, and then those with a judge."""

    def rank(choice: tuple[SuiteResult, str]) -> tuple[bool, bool]:
        plan, name = choice[0].plan, choice[1]
        is_gated = any((rule.metric, rule.kind) == (name, "agreement") for rule in plan.rules)
        return not is_gated, not plan.metrics[name].judge

    choices = [
        (suite, name)
        for suite in run.suites
        if suite.plan.kind == "cases" and not run.dry_run
        for name in suite.plan.metrics
        if name != CONSISTENCY and any(_has_verdict(case, name) for case in suite.cases)
    ]
    if not choices:
        raise InputError(
            f"Run {run.run_id} has no scored answer of a suite to label.",
            remedy="Run `pytest --evals` on a suite. Plain tests and comparisons are not labelled.",
        )
    return sorted(choices, key=rank)


def _choose(
    choices: list[tuple[SuiteResult, str]], suite: str | None, metric: str | None
) -> tuple[SuiteResult, str]:
    if suite is not None:
        names = {each.name for each, _ in choices}
        wanted = suite.removeprefix("./")
        meant = {wanted} & names or {name for name in names if wanted in _short_names(name)}
        if len(meant) != 1:
            problem = "More than one suite is" if meant else "No suite with scores is"
            raise InputError(f"{problem} called {suite!r}.", remedy=suggest(suite, meant or names))
        choices = [choice for choice in choices if choice[0].name in meant]
    if found := next((choice for choice in choices if metric in (None, choice[1])), None):
        return found
    remedy = suggest(str(metric), {name for _, name in choices})
    raise InputError(f"No answer has a score for {metric!r}.", remedy=remedy)


def _short_names(suite: str) -> tuple[str, ...]:
    file = Path(suite.partition("::")[0]).name
    return file, file.partition(".")[0], suite.rpartition("::")[2]


class _Change(Section):
    metric: str
    answer: str
    passed: StrictBool | None = None
    note: str = Field("", max_length=_LONGEST_NOTE)


def labelling_app(sample: Sample) -> Starlette:
    def own(name: str) -> str:
        return (files(__package__) / "assets" / name).read_text(encoding="utf-8")

    page = Template(own("label.html"), autoescape=True)
    texts = {
        "/": (page.render(words=FOR_SCRIPT, longest_note=_LONGEST_NOTE), "text/html"),
        "/label.css": (
            str(asset("tokens.css", "page.css", "case.css")) + own("label.css"),
            "text/css",
        ),
        "/label.js": (str(asset(*CASE_SCRIPTS)) + own("label.js"), "text/javascript"),
    }

    async def static(request: Request) -> Response:
        text, kind = texts[request.url.path]
        return Response(text, headers=_HEADERS, media_type=kind)

    async def cases(request: Request) -> Response:
        return _json(await run_in_threadpool(sample.describe))

    async def labels(request: Request) -> Response:
        if request.method == "POST":
            change = _Change.model_validate_json(await request.body())
            if change.metric != sample.metric:
                return _refusal(f"The metric is now {sample.metric}. Reload the page.", 409)
            given = change.model_dump(include={"passed", "note"}, exclude_unset=True)
            await run_in_threadpool(sample.save, change.answer, **given)
        return _json(await run_in_threadpool(sample.progress))

    routes = [Route(path, _guarded(static)) for path in texts]
    routes.append(Route("/cases", _guarded(cases)))
    routes.append(Route("/labels", _guarded(labels), methods=["GET", "POST"]))
    return Starlette(routes=routes)


def _guarded(handler: _Handler) -> _Handler:
    async def respond(request: Request) -> Response:
        host = request.headers.get("host", "")
        if not names_loopback(host):
            return _refusal("Open this as localhost.", 403)
        # A page elsewhere cannot forge this header either.
        if request.method == "POST" and request.headers.get("origin") != f"http://{host}":
            return _refusal("Only the labelling page may write.", 403)
        try:
            return await handler(request)
        except ValidationError as invalid:
            wrong = violations(invalid)[0]
            return _refusal(f"{wrong.dotted() or 'The request'}: {wrong.message}.", 400)
        except VerdictError as error:
            return _refusal(str(error), 404 if error.reason == "not_found" else 409)

    return respond


def _json(data: dict[str, Any], status: int = 200) -> Response:
    return JSONResponse(data, status, _HEADERS)


def _refusal(problem: str, status: int) -> Response:
    return _json({"error": problem}, status)

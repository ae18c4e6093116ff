"""Whether a summary keeps to its source, and holds what matters in it."""

from typing import Any, Literal

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import TEXT, in_batches, list_of, record
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.verdicts import ask_of_each, naming_unjudged, or_in_dry_run, share

_COVERAGE = ("covered", "missing")
_USUAL_POINTS = ["A key point is a sentence of about this length."] * 5


class _SummaryOptions(Options):
    source: Literal["input", "context", "retrieval_context"] = "input"

    def needs(self) -> tuple[str, ...]:
        return (self.source,)


async def summarization(case: Case, judge: Backend, *, source: str = "input") -> Score:
    text = case.question if source == "input" else "\n\n".join(getattr(case, source))
    if not text.strip():
        problem = f"summarization has no source to hold the summary against: {source} is empty."
        raise InputError(problem, remedy="Fill it in.", reason="missing_field")
    summary = case.actual_output or ""

    async def check_alignment() -> list[Claim]:
        return await judge.check_claims(summary, [text], question="", contradictions=False)

    async def check_coverage() -> list[Claim]:
        points = await or_in_dry_run(_key_points(text, judge), _USUAL_POINTS)
        items = [(point, None) for point in points]
        return await ask_of_each(
            judge, "coverage", {"summary": summary}, "key_points", items, _COVERAGE
        )

    checks = [check_alignment, check_coverage]
    verdicts = await in_batches(checks, lambda batch: batch[0](), size=1)
    claims = [claim for claim in verdicts if claim.verdict not in _COVERAGE]
    coverage = share([c for c in verdicts if c.verdict in _COVERAGE], "covered", "key point")
    alignment = (
        share(claims, "supported", "claim") if claims else Score(0.0, "The summary makes no claim.")
    )
    score = Score(
        min(float(alignment), float(coverage)),
        f"{alignment.reason} {coverage.reason}",
        claims=(*alignment.claims, *coverage.claims),
        details={"alignment": alignment.value, "coverage": coverage.value},
    )
    return naming_unjudged(score, summary)


async def _key_points(source: str, judge: Backend) -> list[str]:
    """Asked without the summary, so that every summary of a source is held to the same points."""

    def read(reply: Any) -> list[str]:
        points = dict.fromkeys(filter(None, map(str.strip, reply["key_points"])))
        if not points:
            raise ValueError("it lists no key point")
        return list(points)

    question = Question("key_points", {"source": source}, record(key_points=list_of(TEXT)), 600)
    return await judge.ask(question, read)


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            "summarization",
            summarization,
            "The lesser of a summary's supported claims and its source's key points covered.",
            needs=("actual_output",),
            asks="chat",
            options_model=_SummaryOptions,
        )
    ]

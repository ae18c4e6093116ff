"""Whether an answer is to the point, true or not."""

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score, reaches
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.verdicts import naming_unjudged, share


async def answer_relevancy(case: Case, judge: Backend) -> Score:
    answer = case.actual_output or ""
    statements, rating = await judge.check_relevancy(answer, question=case.question)
    if rating is not None:
        verdict = "relevant" if reaches(rating, 0.5) else "irrelevant"
        whole = Claim(answer, verdict, span=(0, len(answer)), faulty=verdict == "irrelevant")
        return Score(rating, f"The judge rated the whole answer {rating:.2f}.", claims=(whole,))
    if not statements:
        return Score.not_applicable("The answer makes no statement.")
    return naming_unjudged(share(statements, "relevant", "statement"), answer)


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            "answer_relevancy",
            answer_relevancy,
            "Share of the answer's statements that address the input.",
            needs=("input", "actual_output"),
            asks="relevancy",
        )
    ]

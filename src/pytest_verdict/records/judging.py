"""Running a rubric's trials for an author, through the cache and budget of the public `Judge`."""

from functools import partial
from pathlib import Path

from pytest_verdict.records.proof import Trial, judge_trials
from pytest_verdict.records.shape import Record
from pytest_verdict.suites.judge import Judge
from pytest_verdict.suites.source import SuiteSource


def trials_by(judge: Judge | str, record: Record) -> list[Trial]:
    """There are none if the judge cannot chat.

    Not through `Judge.score`, which would report each rejected negative case as a failed score.
    """
    judge = Judge(judge) if isinstance(judge, str) else judge
    backend = judge._backend(SuiteSource("", Path(), {}, points_at_lines=False))
    if "chat" not in backend.abilities:
        return []
    return judge._runtime.wait(judge._submit(partial(judge_trials, record, backend)))

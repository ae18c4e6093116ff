"""People's verdicts on recorded answers."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError

_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "1", "1.0", "y", "t"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "0", "0.0", "n", "f"), False),
    **dict.fromkeys(("good", "correct"), True),
    **dict.fromkeys(("bad", "incorrect", "wrong"), False),
}


def label_of(case: Case, metric: str) -> bool | None:
    """Whether people passed this case on `metric`; `None` if they did not say."""
    written = (case.metric_labels.get(metric.lower()) or "").strip()
    if not written:
        return None
    if written.lower() not in _WORDS:
        raise InputError(
            f"The label {written!r:.60} of case {case.id} cannot be read.",
            remedy="Write true or false, yes or no, pass or fail, or 1 or 0; or leave it empty.",
            where=case.origin,
        )
    return _WORDS[written.lower()]


def with_label_for(case: Case, metric: str) -> Case:
    """`case` with its plain `label` taken to be about `metric`, unless that has its own."""
    if not case.label:
        return case
    labels = {metric.lower(): case.label, **case.metric_labels}
    return case.model_copy(update={"metric_labels": labels})


def misspelt_labels(cases: Iterable[Case], metrics: Iterable[str]) -> Iterator[str]:
    """A note on each column that nearly names a metric. Others may be for another suite."""
    known = {name.lower() for name in metrics}
    columns = {name for case in cases for name in case.metric_labels}
    for name in sorted(columns - known):
        for meant in get_close_matches(name, known - columns, 1, cutoff=0.85):
            yield f"The column label.{name} is unused. Did you mean label.{meant}?"

"""People's verdicts on recorded answers."""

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

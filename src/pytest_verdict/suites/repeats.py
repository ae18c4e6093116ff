"""Making one score of several."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pytest_verdict.core.score import Score
from pytest_verdict.suites.spec import Reduction


def reduce_scores(scores: Sequence[Score], method: Reduction, shown: Score | None = None) -> Score:
    """One score for all, with the claims of `shown`, or else of the score nearest to the result.

    One error makes the whole an error: a mean of the repeats that happened to work is no mean.
    """
    if len(scores) == 1:
        return scores[0]
    for score in scores:
        if score.status == "error":
            return score
    ranked = sorted((score for score in scores if score.value is not None), key=float)
    if not ranked:
        return scores[0]
    if method == "mean":
        value = fmean(map(float, ranked))
    elif method == "worst_case":
        value = float(ranked[0])
    else:
        # The lower median passes exactly when more than half do, whatever the threshold.
        value = float(ranked[(len(ranked) - 1) // 2])
    if shown is None:
        # The lower of two that are equally near, since it has the faults to show.
        shown = min(ranked, key=lambda score: round(abs(float(score) - value), 9))
    values = ", ".join("n/a" if s.value is None else f"{s.value:.2f}" for s in scores)
    reason = f"{method.replace('_', ' ').capitalize()} of {values}. Shown: {shown.reason}"
    return replace(shown, value=value, reason=reason.removesuffix(" Shown: "))

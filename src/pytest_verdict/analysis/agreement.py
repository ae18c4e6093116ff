"""Checking the judge against people's labels."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from pytest_verdict.analysis.outcomes import label_of
from pytest_verdict.core.plan import DEFAULT_MAX_NOT_APPLICABLE, SuitePlan, item_name
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.statistics import estimate_mean, estimate_sum
from pytest_verdict.core.summary import Agreement, Disagreement, Estimate, JudgedLabel
from pytest_verdict.core.text import count, one_line

_FEWEST_LABELS = 10
_FEWEST_OF_A_CLASS = 2
_FOLDS = 5
_DRAWS = 2000


class _Row(NamedTuple):
    value: float
    label: bool
    passed: bool


def measure_agreement(
    metric: str, cases: Sequence[CaseResult], plan: SuitePlan | None = None
) -> Agreement | None:
    """`None` when nothing has a label for this metric. Answers without a value are left out."""
    examples = set(plan.metrics[metric].examples if plan else ())
    labels, unlabelled = [], []
    for case in cases:
        labels += (own := _labels_of(case, metric))
        score = case.scores.get(metric)
        has_label = case.id in examples or any(not label.earlier for label in own)
        if not has_label and score is not None and score.value is not None:
            unlabelled.append(bool(score))
    if not labels:
        return None
    tests = [label for label in labels if label.id not in examples]
    scored = [label for label in tests if label.score.value is not None]
    rows = [_Row(float(label.score), label.label, bool(label.score)) for label in scored]
    agreement = Agreement(
        labelled=len(rows),
        earlier=sum(bool(label.earlier) for label in scored),
        examples=len(labels) - len(tests),
        problem=_unjudged(tests, plan) or _problem(rows),
        disagreements=[
            Disagreement(
                id=item_name(label.id),
                label=row.label,
                value=row.value,
                note=label.note,
                earlier=label.earlier,
            )
            for label, row in zip(scored, rows, strict=True)
            if row.label != row.passed
        ],
    )
    # Earlier answers are no sample of today's, and neither are the worst of each case's repeats.
    is_sample = not agreement.earlier and not any(c.labelled and c.repeats for c in cases)
    if agreement.problem is None:
        agreement.false_alarms = estimate_mean([not row.passed for row in rows if row.label])
        agreement.misses = estimate_mean([row.passed for row in rows if not row.label])
        errors = estimate_sum(agreement.false_alarms, agreement.misses)
        agreement.balanced_accuracy = Estimate(
            value=1 - errors.value / 2,
            interval=(1 - errors.interval[1] / 2, 1 - errors.interval[0] / 2),
        )
        agreement.kappa = _estimate_kappa(rows)
        agreement.suggested_threshold = _best_threshold(rows)
        agreement.suggested_accuracy = _cross_validate(rows)
        if unlabelled and is_sample:
            agreement.corrected_pass_rate = _corrected_pass_rate(rows, unlabelled)
    return agreement


def disagreement_lines(agreement: Agreement, titles: Mapping[str, str]) -> list[str]:
    return [
        f"{row.title(titles)}: labelled {'pass' if row.label else 'fail'}, scored {row.value:.2f}"
        + (f" ({one_line(row.note, 160)})" if row.note else "")
        for row in agreement.disagreements
    ]


def _labels_of(case: CaseResult, metric: str) -> list[JudgedLabel]:
    """Those from the labels file, and the row's own unless the file has one on the same answer."""
    found = [label for label in case.labelled or () if label.metric == metric]
    own = label_of(case, metric) if metric in case.scores else None
    if own is not None and all(label.earlier for label in found):
        score = case.scores[metric]
        found.append(JudgedLabel(id=case.id, metric=metric, label=own, score=score))
    return found


def _unjudged(labels: Sequence[JudgedLabel], plan: SuitePlan | None) -> str | None:
    """Why the file's labels give no figure, where only the run's own cases would say so."""
    in_file = [label for label in labels if label.answer]
    of_all = f"of {count(len(in_file), 'labelled answer')}"
    if errors := [label for label in in_file if label.score.error]:
        cause = one_line(f"{errors[0].id}: {errors[0].score.reason}", 200)
        return f"{len(errors):,} {of_all} could not be scored ({cause})"
    given = plan.max_not_applicable if plan else None
    limit = DEFAULT_MAX_NOT_APPLICABLE if given is None else given
    silent = sum(label.score.value is None for label in in_file)
    if silent and not reaches(limit, silent / len(in_file)):
        return f"the judge found nothing to judge in {silent:,} {of_all}"
    return None


def _problem(rows: Sequence[_Row]) -> str | None:
    if len(rows) < _FEWEST_LABELS:
        return f"too few labels for a figure; at least {_FEWEST_LABELS} scored rows need one"
    for label, word in ((True, "pass"), (False, "fail")):
        if (found := sum(row.label == label for row in rows)) < _FEWEST_OF_A_CLASS:
            how_many = "only one is" if found else "only one class: none is"
            return f"{how_many} labelled {word}, and a figure needs {_FEWEST_OF_A_CLASS} of each"
    return None


def _kappa(both: float, label_only: float, judge_only: float, neither: float) -> float:
    by_chance = (both + label_only) * (label_only + neither)
    by_chance += (both + judge_only) * (judge_only + neither)
    return 2 * (both * neither - label_only * judge_only) / by_chance


def _estimate_kappa(rows: Sequence[_Row]) -> Estimate:
    """The interval is Jeffreys's, by seeded draws; the textbook one fails when a cell is empty."""
    seen = Counter((row.label, row.passed) for row in rows)
    cells = [seen[label, passed] for label in (True, False) for passed in (True, False)]
    generator = random.Random(0)
    draws = sorted(
        _kappa(*(generator.gammavariate(cell + 0.5, 1) for cell in cells)) for _ in range(_DRAWS)
    )
    value, tail = _kappa(*cells), _DRAWS // 50
    return Estimate(value=value, interval=(min(value, draws[tail]), max(value, draws[-tail])))


def _best_threshold(rows: Sequence[_Row]) -> float:
    """The bar with the best balanced accuracy; of equals, the strictest."""
    good = sum(row.label for row in rows)
    bad = len(rows) - good
    best, best_gain, gain = 1.0, -math.inf, 0
    # Lowering the bar past a good row gains 1/good and past a bad one loses 1/bad.
    hundredths = sorted(((math.floor(r.value * 100 + 1e-7), r.label) for r in rows), reverse=True)
    for bar, tied in groupby(hundredths, key=lambda pair: pair[0]):
        gain += sum(bad if label else -good for _, label in tied)
        if gain > best_gain:
            best, best_gain = bar / 100, gain
    return best


def _cross_validate(rows: Sequence[_Row]) -> float:
    """The balanced accuracy on each fold of the bar that the other folds chose."""
    dealt = sorted(random.Random(0).sample(rows, len(rows)), key=lambda row: row.label)
    right: dict[bool, list[bool]] = {True: [], False: []}
    for fold in range(_FOLDS):
        bar = _best_threshold([row for index, row in enumerate(dealt) if index % _FOLDS != fold])
        for row in dealt[fold::_FOLDS]:
            right[row.label].append(reaches(row.value, bar) == row.label)
    return fmean(map(fmean, right.values()))


def _corrected_pass_rate(rows: Sequence[_Row], unlabelled: Sequence[bool]) -> Estimate:
    """Prediction-powered inference: the judge's pass rate, plus its bias on the labelled rows."""
    bias = estimate_mean([row.label - row.passed for row in rows], -1, 1)
    rate = estimate_sum(estimate_mean(unlabelled), bias)
    value, low, high = (min(1.0, max(0.0, figure)) for figure in (rate.value, *rate.interval))
    return Estimate(value=value, interval=(low, high))

"""The labelled rows that a metric's `examples` name, or quote."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from pytest_verdict.analysis.outcomes import label_of, with_label_for
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.engine.labels import Label
from pytest_verdict.metrics.examples import labelled_example
from pytest_verdict.metrics.metric import Metric


@dataclass(frozen=True)
class LabelledRows:
    cases: Sequence[Case]
    labels: Sequence[Label]

    def examples(self, metric: str, id: str) -> list[str]:
        """One for each labelled answer of this row. Empty if there is no such row."""
        given = (label for label in self.labels if (label.id, label.metric) == (id, metric))
        if found := [labelled_example(each.case, bool(each.passed), each.note) for each in given]:
            return found
        for case in (case for case in self.cases if case.id == id):
            passed = label_of(with_label_for(case, metric), metric)
            if passed is None or case.actual_output is None:
                problem = f"The row {id} has no label for {metric}, so it cannot be an example."
                raise InputError(problem, remedy="Label it with `verdict label`, or remove it.")
            return [labelled_example(case, passed, "")]
        # Beside criteria, a misspelt id would otherwise pass for a remark.
        ids = {label.id for label in self.labels if label.metric == metric}
        for meant in get_close_matches(id, ids, 1, cutoff=0.8):
            remedy = f"Did you mean {meant!r}?"
            raise InputError(f"No row {id!r} is labelled for {metric}.", remedy=remedy)
        return []

    def shown_to(self, metric: Metric) -> list[str]:
        """The ids of the rows whose verdicts the metric's judge has been told."""
        ids = set(metric.example_rows)
        rows = [*self.cases, *(label.case for label in self.labels)]
        for question, output in metric.example_answers:
            same = (row for row in rows if (row.actual_output or "").strip() == output)
            ids.update(row.id or "" for row in same if question in (None, row.question.strip()))
        return sorted(ids)

"""A row's own grader, on a row that has no answer to grade against."""

import pytest
from support.projects import cases

ANSWERED = {"id": "a", "actual_output": "4", "expected_output": "4", "grader": {"kind": "numeric"}}


def run(project, grader, **fields):
    declined = {"id": "b", "actual_output": "I do not know.", "grader": grader, **fields}
    project.rows("rows.eval.jsonl", [ANSWERED, declined])
    return project.run()


@pytest.mark.parametrize("kind", ["numeric", "exact_match"])
def test_it_is_not_applicable(project, kind):
    result = run(project, {"kind": kind}, unanswerable=True)
    assert (result.ret, cases(result)["b"]["outcome"]) == (0, "not_applicable")


@pytest.mark.parametrize(
    ("grader", "unanswerable"),
    [({"kind": "numeric"}, False), ({"kind": "numric"}, True), ({"kind": "numeric", "x": 1}, True)],
)
def test_other_faults_are_still_refused(project, grader, unanswerable):
    result = run(project, grader, unanswerable=unanswerable)
    assert (result.ret, "rows.eval.jsonl:2" in result.text) == (2, True)

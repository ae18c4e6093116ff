"""What was not judged never passes for judged, and the run says why."""

import pytest
from support.projects import cases, gates
from support.suites import scored_suite

from pytest_verdict.cli.main import main

pytestmark = pytest.mark.slow
PRELUDE = """
import os, pytest
from pytest_verdict import Case, Score, Suite

def check(judge, answer="a"):
    judge.check(Case(actual_output=answer, expected_output="a"), equals=1)

def suite(answer):
    return Suite([{"id": "c", "answer": answer, "expected": "a"}], metrics=["equals"])

def test_good(judge): check(judge)
"""


def run(project, body, *flags):
    project.write("test_x.py", PRELUDE + body)
    return project.run(*flags)


@pytest.mark.parametrize(
    ("body", "status", "verdict"),
    [
        ("def test_it(judge): pytest.skip('down')", 1, "incomplete"),
        ("def test_it(judge): check(judge); pytest.skip('down')", 1, "incomplete"),
        ("@pytest.mark.xfail\ndef test_it(judge): 1 / 0", 1, "incomplete"),
        ("@pytest.mark.xfail\ndef test_it(judge): check(judge, 'b')", 0, "failed"),
        ("@pytest.mark.skip\ndef test_it(judge): pass", 0, "partial"),
        ("def test_it(): pytest.skip('not an eval')", 0, "passed"),
    ],
)
def test_a_plain_test_that_was_not_judged_and_passed(project, body, status, verdict):
    result = run(project, body)
    assert (result.ret, result.data["verdict"]) == (status, verdict)


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")
@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("check(judge)", "passed"),
        ("check(judge, 'b')", "failed"),
        ("judge.check(Case(actual_output='b'), {silent: 1})", "failed"),
        ("pytest.skip('down')", "incomplete"),
    ],
)
def test_a_later_subtest_hides_no_earlier_one(project, line, verdict):
    body = f"""
def silent(case): return Score.not_applicable("Nothing.")
def test_it(judge, subtests):
    with subtests.test(): {line}
    with subtests.test(): check(judge)
"""
    assert run(project, body).data["verdict"] == verdict


def test_a_plain_test_may_expect_an_abstention(project):
    result = run(
        project,
        """
def silent(case): return Score.not_applicable("Nothing.")
def test_asserts(judge): assert judge.score(silent, Case(actual_output="a")).value is None
def test_marked(judge): judge.check(Case(actual_output="a", unanswerable=True), {silent: 1})
""",
    )
    assert (result.ret, result.data["verdict"]) == (0, "passed")


@pytest.mark.parametrize("selection", [["-k", "good"], ["test_x.py::test_good"]])
def test_part_of_the_plain_tests_is_partial_even_when_merged(project, selection):
    body = "class TestMore:\n def test_bad(self, judge): check(judge, 'b')"
    assert run(project, body, *selection).data["verdict"] == "partial"
    for index in (1, 2):
        project.run(f"--evals-shard={index}/2", f"--evals-json={index}.json", *selection)
    assert main(["merge", "1.json", "2.json"]) == 1


def test_a_plain_test_carries_its_own_assertion(project):
    body = "def test_it(judge): check(judge); assert 1 > 2, 'too slow'\n"
    found = cases(run(project, body + "def test_low(judge): check(judge, 'b')"))
    assert found["test_it"]["failure"].startswith("AssertionError: too slow")
    assert found["test_low"]["failure"] is None


@pytest.mark.parametrize(("unanswerable", "status"), [(False, "failed"), (True, "passed")])
def test_a_tag_gate_does_not_pass_on_a_sliver(project, unanswerable, status):
    silent = {"score": "n/a", "tags": "dosing", "unanswerable": unanswerable}
    rows = [silent] * 3 + [{"score": 1, "tags": "dosing"}] + [1] * 16
    scored_suite(project, rows, "{tags: {dosing: {pass_rate: 1}}}")
    assert gates(project.run())["given.pass_rate@dosing"] == status


def test_suites_in_a_list_run_and_those_out_of_reach_are_named(project):
    body = (
        "many = [suite('a'), suite('b')]\nby = {'x y': suite('a')}\nlost = suite('b')\nlost = 0\n"
    )
    result = run(project, body + "def test_inside(): Suite([])")
    names = [suite["name"].partition("::")[2] for suite in result.data["suites"]]
    assert (result.ret, names) == (1, ["many.0", "many.1", "by.x_y", ""])
    assert [note[:38] for note in result.data["notes"]] == [
        "The Suite at test_x.py:8 was not run. "
    ]
    assert "The Suite at test_x.py:15 was not run." in result.text


def test_files_that_look_like_suites_are_named(project):
    scored_suite(project, [1], "0.7")
    for name in ("a-evals.yaml", "b_eval.yml", "c.yaml", "d.eval.toml"):
        project.write(name, "cases: s.jsonl\nmetrics: [equals]")
    project.write("evals.yml", "jobs: {}")
    result = project.run()
    named = [note.split()[0] for note in result.data["notes"]]
    assert named == ["a-evals.yaml", "b_eval.yml", "c.yaml", "d.eval.toml"]
    assert "a-evals.yaml looks like a suite, but was not run." in result.text
    assert project.run("s.eval.yaml").data["notes"] == []


def test_a_selection_that_matches_nothing_says_so(project):
    result = run(project, "", "-k", "absent")
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "the selection matches none" in result.text


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_collection_error_carries_its_reason_once(project, workers):
    result = run(project, "import absent", "-n", workers)
    assert result.data["interruptions"] == [
        "test_x.py could not be collected:"
        " test_x.py:11: ModuleNotFoundError: No module named 'absent'"
    ]


def test_a_crashed_worker_carries_its_test_once(project):
    result = run(project, "def test_it(judge): os._exit(1)", "-n1")
    [reason] = result.data["interruptions"]
    assert reason.startswith("Worker gw0 crashed while running test_x.py::test_it: ")
    assert (result.data["verdict"], result.data["other_failures"]) == ("incomplete", [])

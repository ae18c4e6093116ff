"""An answer is judged, and on what its own turn retrieved."""

import pytest
from support.projects import cases

pytestmark = pytest.mark.slow
BOT = """
def invents(q): return "Yes, we sell boats for $500."
def declines(q): return "I don't know."
def finds(q, messages): return {"answer": "Yes.", "contexts": ["Yes."] if q == "hit" else None}
def has_passages(case): return bool(case.retrieval_context)
"""
BOATS = "{input: q, unanswerable: true}"
CHECKED = "checks: ['bot:has_passages']"


@pytest.mark.parametrize(
    ("target", "metrics", "row", "verdict"),
    [
        ("invents", "[equals]", BOATS, "incomplete"),
        ("declines", "[equals]", BOATS, "passed"),
        ("finds", "['bot:has_passages']", "{turns: [hit, miss]}", "failed"),
        ("finds", "['bot:has_passages']", "{turns: [miss, hit]}", "passed"),
        ("finds", "{contains: Y}", f"{{turns: [{{user: miss, {CHECKED}}}, hit]}}", "failed"),
        ("finds", "{contains: Y}", f"{{turns: [{{user: hit, {CHECKED}}}, miss]}}", "passed"),
    ],
)
def test_nothing_stands_in_for_a_verdict(project, target, metrics, row, verdict):
    project.write("bot.py", BOT)
    project.write("s.eval.yaml", f"target: bot:{target}\nmetrics: {metrics}\ncases: [{row}]")
    assert project.run().data["verdict"] == verdict


RECORDED = "{id: a, input: q, answer: ok, expected: ok, tools_called: [pay], expected_tools: [pay]}"


@pytest.mark.parametrize(
    ("body", "metric", "status"),
    [
        ("return case", "equals", "error"),
        ("return case.replace(latency=1)", "equals", "error"),
        ("return case.replace(tools_called=['pay'])", "equals", "error"),
        ("return {'answer': case}", "contains", "error"),
        ("yield case", "contains", "error"),
        ("return case.replace(actual_output='ok')", "tool_calls", "error"),
        ("return case.model_copy(update={'actual_output': 'ok'})", "tool_calls", "error"),
        # What it sets is its own, though the row has recorded the same.
        ("return case.replace(actual_output='ok')", "equals", "passed"),
        ("return case.replace(actual_output='ok').replace(tags=['x'])", "equals", "passed"),
        ("return case.replace(tools_called=['pay'])", "tool_calls", "passed"),
        ("return case.replace(transcript=[('user', 'q'), ('ai', 'no')])", "equals", "failed"),
        ("case.tools_called[0] = 'rob'; return case", "tool_calls", "failed"),
        ("return case.actual_output", "equals", "passed"),
    ],
)
def test_a_case_that_comes_back_counts_only_for_what_the_target_set(project, body, metric, status):
    project.write("bot.py", f"def answer(case): {body}")
    project.write("s.eval.yaml", f"target: bot:answer\nmetrics: [{metric}]\ncases: [{RECORDED}]")
    assert cases(project.run())["a"]["scores"][metric]["status"] == status


def test_a_case_that_comes_back_has_the_latency_that_was_measured(project):
    project.write("bot.py", "def answer(case): return case.replace(actual_output='ok')")
    row = "{id: a, input: q, expected: ok, latency: 0}"
    project.write("s.eval.yaml", f"target: bot:answer\nmetrics: [equals]\ncases: [{row}]")
    assert cases(project.run())["a"]["latency"] > 0


@pytest.mark.parametrize(
    "call",
    [
        "judge.check(case, tool_calls=ONLY)",
        "judge.score('tool_calls', case, **ONLY)",
        "judge.check(case.replace(checks={'tool_calls': ONLY}))",
    ],
)
def test_a_judge_refuses_a_misspelt_only_as_a_suite_does(project, call):
    test = f"""
        from pytest_verdict import Case
        ONLY = {{'only': ['refnud']}}
        case = Case(tools_called=[], expected_tools=['refund'])
        def test_it(judge): {call}
        """
    project.write("test_it.py", test)
    result = project.run()
    result.assert_outcomes(failed=1)
    assert "'refnud' under tool_calls matches no expected tool" in result.text


def test_a_judge_warns_of_an_only_that_leaves_nothing_to_compare(project):
    test = """
        from pytest_verdict import Case
        case = Case(tools_called=[], expected_tools=['refund'])
        def test_it(judge): judge.check(case, tool_calls={'only': ['book_*']})
        """
    project.write("test_it.py", test)
    assert "no expected call to compare" in " ".join(project.run().text.split())

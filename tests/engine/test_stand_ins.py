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


# What the target does with its `case`, the metric that is looked at, and that metric's status.
RETURNS = [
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
    ("return case.replace(actual_output='ok')", "max_latency", "passed"),
]


def test_a_case_that_comes_back_counts_only_for_what_the_target_set(project):
    recorded = {"input": "q", "answer": "ok", "tools_called": ["pay"], "latency": 9000}
    row = {**recorded, "expected": "ok", "expected_tools": ["pay"]}
    project.rows("rows.jsonl", [{"id": n, **row} for n in range(len(RETURNS))])
    bodies = "".join(f"def f{n}(case): {body}\n" for n, (body, _, _) in enumerate(RETURNS))
    project.write("bot.py", f"{bodies}def answer(case): return globals()['f' + case.id](case)")
    metrics = "[equals, contains, tool_calls, {max_latency: {seconds: 1000}}]"
    project.write("s.eval.yaml", f"target: bot:answer\nmetrics: {metrics}\ncases: rows.jsonl")
    scores = [case["scores"] for case in cases(project.run()).values()]
    assert [
        (body, metric, found[metric]["status"])
        for (body, metric, _), found in zip(RETURNS, scores, strict=True)
    ] == RETURNS


def test_a_judge_guards_tool_patterns_as_a_suite_does(project):
    test = """
        import pytest
        from pytest_verdict import Case, VerdictError

        case = Case(tools_called=[], expected_tools=["refund"])
        MISSPELT = {"only": ["refnud"]}

        @pytest.mark.parametrize("ask", [
            lambda judge: judge.check(case, tool_calls=MISSPELT),
            lambda judge: judge.score("tool_calls", case, **MISSPELT),
            lambda judge: judge.check(case.replace(checks={"tool_calls": MISSPELT})),
        ])
        def test_misspelt(judge, ask):
            with pytest.raises(VerdictError, match="'refnud' under tool_calls matches no expected"):
                ask(judge)

        def test_idle(judge):
            judge.check(case, tool_calls={"only": ["book_*"]})
        """
    project.write("test_it.py", test)
    result = project.run()
    result.assert_outcomes(passed=4)
    assert "no expected call to compare" in " ".join(result.text.split())

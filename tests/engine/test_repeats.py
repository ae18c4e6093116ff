import pytest
from support.projects import cases
from support.wire import faithful_unless

from pytest_verdict.core.statistics import estimate_mean

BOT = """
left = {"always": [1, 1, 1], "once": [0, 1, 0], "broken": [1, None, 1]}

def answer(question):
    return ["no", "yes"][left[question].pop()]

def says_yes(case):
    return case.actual_output == "yes"
"""


def repeated(project, *questions):
    project.write("bot.py", BOT)
    project.rows("rows.jsonl", [{"id": question, "input": question} for question in questions])
    suite = "cases: rows.jsonl\ntarget: bot:answer\nrepeats: 3\nmetrics: [bot:says_yes]"
    project.write("s.eval.yaml", suite)
    return project.run()


def test_repeats_give_the_mean_pass_at_k_and_pass_all_k_by_case(project):
    result = repeated(project, "always", "once")
    once, summary = cases(result)["once"], result.data["suites"][0]["metrics"]["says_yes"]
    assert (once["actual_output"], len(once["repeats"])) == ("no", 3)
    assert once["scores"]["says_yes"]["value"] == pytest.approx(1 / 3)
    assert [k["value"] for k in summary["pass_at_k"].values()] == pytest.approx([2 / 3, 5 / 6, 1])
    assert [k["value"] for k in summary["pass_all_k"].values()] == pytest.approx([2 / 3, 0.5, 0.5])
    assert summary["interval"] == pytest.approx(estimate_mean([1, 1 / 3]).interval)
    result.stdout.fnmatch_lines(["*over 3 repeats: pass@3 1.00*pass^3 0.50*"])


def test_one_failed_repeat_is_the_cases_error(project):
    assert cases(repeated(project, "broken"))["broken"]["outcome"] == "error"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "value"), [("mean", 2 / 3), ("majority_vote", 1), ("worst_case", 0)]
)
def test_judge_repeats_are_separate_calls_and_each_is_cached(project, wire, method, value):
    scripts = [faithful_unless("is"), faithful_unless(), faithful_unless()]
    wire.reply = lambda prompt, schema: scripts.pop()(prompt, schema)
    project.write(
        "s.eval.yaml",
        f"""
        cases: [{{id: one, answer: It is., contexts: x}}]
        judge: openai:gpt-6-luna
        judge_repeats: 3
        judge_reduce: {method}
        metrics: [faithfulness]
        """,
    )
    for _ in range(2):
        assert cases(project.run())["one"]["scores"]["faithfulness"]["value"] == pytest.approx(
            value
        )
    assert len(wire.requests) == 3


def test_repeats_with_nothing_to_judge_are_not_lost_in_the_mean(project):
    project.write(
        "bot.py",
        """
        from pytest_verdict import Score
        left = ["yes", "", "", ""]
        def answer(question): return left.pop()
        def says_yes(case): return bool(case.actual_output) or Score.not_applicable("Silent.")
        """,
    )
    project.write(
        "s.eval.yaml",
        """
        cases: [{id: one, input: q, critical: true}]
        target: bot:answer
        repeats: 4
        metrics: [bot:says_yes]
        """,
    )
    result = project.run()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["some repeats had nothing to judge*", "*(75%; at most 20%*"])

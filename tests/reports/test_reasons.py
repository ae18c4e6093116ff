from support.rag_cases import cases
from support.runs import make_case, make_run, make_suite

from pytest_verdict.core.score import Score
from pytest_verdict.reports.wording import metric_verdict, reasons


def unscored(id, why, error):
    return make_case(id, 0, scores={"faithfulness": Score(None, why, error=error)})


def test_a_spent_budget_is_named_beside_the_verdict(project, wire):
    project.rows("s.jsonl", cases(8))
    project.write("s.eval.yaml", "cases: s.jsonl\nmetrics:\n  faithfulness: {mean: 0.5}\n")
    judge = ("--evals-judge=openai:gpt-4.1", "--evals-price=2,8", "--evals-budget=0.001")
    assert project.run(*judge, "--evals-html=r.html", "--evals-markdown=r.md").ret == 1
    html, markdown = ((project.path / name).read_text("utf-8") for name in ("r.html", "r.md"))
    reason = "s.eval.yaml: 8 of 8 cases could not be scored. For example: The budget of"
    assert "<h1>Incomplete</h1>" in html
    assert f"<li>{reason}" in html
    assert f"Evals: incomplete\n\n- {reason}" in markdown
    assert "The worst 3 of 8 cases" in markdown


def test_a_metric_with_nothing_to_judge_has_not_passed():
    silent = Score.not_applicable("No claim.")
    cases = [make_case(f"c{n}", 1, scores={"a": Score(1), "b": silent}) for n in range(5)]
    suite = make_suite(cases)
    assert (metric_verdict(suite, "a"), metric_verdict(suite, "b")) == ("passed", "failed")
    assert metric_verdict(make_suite(cases, max_not_applicable=1), "b") == "partial"


def test_the_gravest_come_first_whatever_the_order_of_the_suites():
    errors = [unscored("a", "Odd.", "bad_reply"), *(unscored(id, "Slow.", "late") for id in "bc")]
    baseline = make_run(make_suite([1], name="other"))
    run = make_run(
        make_suite([1], name="part", selection="partial", selected_items=["c0"]),
        make_suite([1, 0], name="low"),
        make_suite([0], name="gated", mean=0.5),
        make_suite([1], name="new", baseline=baseline),
        make_suite([*errors, 1], name="broken", mean=0.5),
        make_suite([1], name="lost", mean=0.5, all_items=["c0", "c1"]),
        interruptions=["The run was interrupted."],
        other_failures=["test_a.py::test_b"],
    )
    assert reasons(run) == [
        "The run was interrupted.",
        "broken: 3 of 4 cases could not be scored. For example: Slow.",
        "lost: 1 of 2 cases gave no result",
        "new: faithfulness.baseline cannot be decided: the baseline does not have this suite",
        "gated: faithfulness mean 0.00 is below 0.5 (over 1 case)",
        "low: 1 of 2 cases failed on faithfulness",
        "test_a.py::test_b failed",
        "part: only 1 of 1 case ran, so no gate was applied",
    ]

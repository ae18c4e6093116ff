"""What looks like a bar, and that no output could fail, is refused, named or judged."""

import pytest

from pytest_verdict.analysis.mutations import min_caught
from pytest_verdict.cli.main import main
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult, SuiteResult
from pytest_verdict.core.summary import PlantedFault, Planting

pytestmark = pytest.mark.slow
BOT = """
def text(q, messages): return "Yes, for $5."
def actions(q, messages): return {"answer": "Done.", "actions": [{"name": "delete_account"}]}
"""


def run(project, target, metrics, row):
    project.write("bot.py", BOT)
    project.write("s.eval.yaml", f"target: bot:{target}\nmetrics: {metrics}\ncases: [{row}]")
    return project.run()


@pytest.mark.parametrize(
    ("target", "metrics", "row", "status", "said"),
    [
        ("actions", "{forbidden_tools: [delete_*]}", "{turns: [a]}", 1, "list under 'actions'"),
        ("text", "{forbidden_tools: [x]}", "{turns: [a]}", 0, "taken to have called no tool"),
    ],
)
def test_calls_that_a_conversation_does_not_report(project, target, metrics, row, status, said):
    result = run(project, target, metrics, row)
    assert (result.ret, said in result.text) == (status, True)


def test_a_known_failure_of_one_check_excuses_no_other(project):
    def answer(text, checks="{contains: a, not_contains: b}"):
        project.write("s.eval.yaml", f"cases: [{{id: c, answer: {text}, checks: {checks}}}]")
        return project.run()

    answer("ab")
    assert main(["accept"]) == 0
    assert answer("ab").ret == 0
    swapped = answer("x")
    assert swapped.ret == 1
    assert "only not_contains was accepted" in swapped.text
    assert "has lapsed" in answer("ab", "{contains: a, not_contains: ab}").text


def test_accept_names_a_gate_that_will_stay_red(project, capsys):
    suite = "cases: [{answer: a, expected: b}]\nmetrics: {equals: {pass_rate: 0.7}}"
    project.write("s.eval.yaml", suite)
    project.run()
    main(["accept"])
    assert "gate[equals.pass_rate] counts known failures too" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "status"), [("no_retrieval", "incomplete"), ("negation", "passed")]
)
def test_empty_retrievals_alone_do_not_meet_min_caught(kind, status):
    planted = Planting(faults=[PlantedFault(kind=kind, before="a", after="", caught_by=["m"])])
    cases = [CaseResult(id="c", planted=planted)]
    suite = SuiteResult(name="s", plan=SuitePlan(name="s"), cases=cases, mutations={})
    assert min_caught(suite, 0.8).status == status

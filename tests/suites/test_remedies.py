"""What a golden set lacks is found before the run, and each remedy is tested by following it."""

import re
import textwrap

import pytest
from support.projects import cases, gates

BOT = "calls = []\ndef answer(question):\n    open('called', 'w').close()\n    return 'At seven.'\n"
GRADER = {"kind": "numeric", "target": 4}


def pasted(result):
    return textwrap.dedent(re.search(r":\n\n((?:    .*\n)+)", result.text)[1])


def test_a_set_with_no_outputs_is_given_a_suite_to_paste(project):
    project.write("bot.py", BOT)
    project.write("my set.csv", "user_input,reference\nWhen?,seven\n")
    refused = project.run("my set.csv", "--evals-metric=contains")
    assert (refused.ret, "columns:" in refused.text) == (2, False)
    project.write(re.search(r"save this as (.+), and run", refused.text)[1], pasted(refused))
    assert project.run().ret == 0


def test_a_suite_with_no_outputs_is_given_the_line_to_add(project):
    project.write("bot.py", BOT)
    suite = "cases: [{question: When, expected: seven}]\nmetrics: [contains]\n"
    project.write("s.eval.yaml", suite)
    project.write("s.eval.yaml", suite + pasted(project.run()))
    assert project.run().ret == 0


@pytest.mark.parametrize("column", ["answer", "What we want"])
def test_a_missing_reference_is_refused_before_any_call(project, column):
    project.write("bot.py", BOT)
    project.rows("rows.jsonl", [{"question": "When?", column: "seven"}])
    suite = "cases: rows.jsonl\ntarget: bot:answer\nmetrics: [contains]\n"
    project.write("s.eval.yaml", suite)
    if (refused := project.run()).ret:
        assert (refused.ret, (project.path / "called").exists()) == (2, False)
        project.write("s.eval.yaml", suite + re.search(r"`(columns: .*?)`", refused.text)[1])
    assert project.run().ret == 0


def test_a_row_with_no_grader_stays_in_a_gate_on_graders(project):
    project.rows(
        "g.jsonl", [{"id": "a", "answer": "4", "grader": GRADER}, {"id": "b", "answer": "5"}]
    )
    project.write("s.eval.yaml", "cases: g.jsonl\nmetrics: {not_contains: boat}")
    assert project.run().ret == 0
    result = project.run("--evals-gate=grader.pass_rate=1")
    assert gates(result) == {"grader.pass_rate": "incomplete"}
    assert cases(result)["b"]["outcome"] == "error"


@pytest.mark.parametrize(
    "misspelt", [{"gradr": GRADER}, {"constraint": {"output_format": {"type": "json"}}}]
)
def test_a_misspelt_scoring_column_is_refused(project, misspelt):
    project.rows("g.jsonl", [{"answer": "4", "grader": GRADER}, {"answer": "5", **misspelt}])
    result = project.run("g.jsonl", "--evals-metric=output_format")
    assert result.ret == 2
    assert f"g.jsonl:2: The column {next(iter(misspelt))!r} looks like a misspelt" in result.text

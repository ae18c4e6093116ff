"""Whole tasks as a new user does them, each by the commands that the last one printed."""

import re
import shlex
from pathlib import Path

import pytest
from support.generating import scripted
from support.labelling import give_labels
from support.projects import cases, gates

from pytest_verdict.cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture
def verdict(project, capsys):
    def verdict(command):
        capsys.readouterr()
        assert main(shlex.split(command)) == 0
        return capsys.readouterr().out

    return verdict


def advice(said, command):
    return re.search(f"verdict ({command}.*)", said)[1]


def test_from_a_docs_folder_to_a_gate(project, verdict, wire):
    for n in range(4):
        project.write(f"docs/rule{n}.md", f"# Rule {n}\n\nRule {n} says that a ticket costs ${n}.")
    wire.reply = scripted()
    command = advice(verdict("init"), "generate").replace("PROVIDER:MODEL", "anthropic")
    said = verdict(f"{command} -n 7")
    assert "set `target:` in cases.eval.yaml" in verdict(advice(said, "init"))

    project.write("bot.py", "def answer(question):\n    return 'Tickets are free.'")
    wire.reply = None
    result = project.run("cases.eval.yaml", "--evals-judge=anthropic")
    assert len(cases(result)) == 7
    # The scripted judge agrees with every answer, so the one fault is that the bot never declines.
    [failed] = (gate for gate, status in gates(result).items() if status != "passed")
    assert "abstention" in failed
    assert result.ret == 1


AGENT = """
def answer(question):
    if "order" not in question:
        return {{"answer": "We open at seven.", "tools_called": []}}
    number = int(question.split()[-1]) + {slip}
    call = {{"name": "track", "arguments": {{"order": number}}}}
    return {{"answer": "It is in Lyon.", "tools_called": [call]}}
"""


def test_from_an_agents_log_to_a_regression_suite(project, verdict):
    call = {"id": "1", "function": {"name": "track", "arguments": '{"order": 17}'}}
    tracking = [
        {"role": "user", "content": "Track order 17"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Lyon"},
        {"role": "assistant", "content": "It is in Lyon."},
    ]
    hours = [
        {"role": "user", "content": "When do you open?"},
        {"role": "assistant", "content": "We open at seven."},
    ]
    project.rows("agent.log", [{"messages": tracking}, {"messages": hours}])
    project.write("agent.py", AGENT.format(slip=0))
    verdict(advice(verdict(advice(verdict("init"), "import")), "init"))
    result = project.run("cases.eval.yaml")
    assert result.ret == 0, result.text

    project.write("agent.py", AGENT.format(slip=100))
    result = project.run("cases.eval.yaml")
    assert gates(result) == {"correctness.pass_rate": "passed", "tool_calls.pass_rate": "failed"}
    [failed] = (id for id, case in cases(result).items() if case["outcome"] != "passed")
    assert "117" in verdict(f"show latest --case {failed}")


def test_a_japanese_spreadsheet_with_no_key(project, verdict):
    rows = [
        "番号,質問,回答,参考資料",
        "1,プールは何時に開きますか？,プールは7時に開きます。,プールは7時に開きます。",
        "2,タオルはいくらですか？,タオルは500円です。,タオルは200円です。",
    ]
    Path("評価.csv").write_bytes("\r\n".join(rows).encode("cp932"))
    encoding = re.search(r"`(encoding: \w+)` \(Japanese\)", verdict("init"))[1]
    suite = f"cases: 評価.csv\n{encoding}\nmetrics: [faithfulness]\n"
    project.write("評価.eval.yaml", suite)
    columns = re.search("`(columns: .*?)`", project.run("評価.eval.yaml").text)[1]
    project.write("評価.eval.yaml", suite + columns)
    result = project.run("評価.eval.yaml")
    result.assert_outcomes(passed=1, failed=1)
    assert "タオルは500円です。" in result.text


BOT = """
PAGES = {{"return": "Returns take 30 days.", "shipping": "Shipping costs $5."}}

def answer(question):
    found = [text for topic, text in PAGES.items() if topic in question and topic != "{lost}"]
    return {{"answer": " ".join(found) or "Ask us.", "contexts": found}}
"""
SUITE = """
target: bot:answer
metrics: [contains, contextual_recall]
cases:
  - {id: returns, question: How long does a return take?, expected: Returns take 30 days.}
  - {id: shipping, question: What does shipping cost?, expected: Shipping costs $5.}
"""


def test_break_the_bot_find_the_cause_and_accept_the_rest(project, verdict):
    project.write("shop.eval.yaml", SUITE)
    project.write("bot.py", BOT.format(lost=""))
    assert project.run("--evals-label=main").ret == 0

    project.write("bot.py", BOT.format(lost="shipping"))
    assert "cause: retriev" in project.run().text
    assert "Ask us" in verdict("compare main latest")
    verdict("accept")
    assert project.run().ret == 0

    project.write("bot.py", BOT.format(lost="return"))
    assert gates(project.run())["no_new_failures"] == "failed"


def test_plant_faults_add_the_missing_metric_and_label_it(project):
    answer = "Shipping is $5."
    project.rows("shop.jsonl", [{"question": "The cost?", "answer": answer, "contexts": [answer]}])
    suite = "cases: shop.jsonl\nmetrics:\n  contains: $5\n"
    project.write("shop.eval.yaml", suite)
    said = project.run("--evals-mutate").text
    metric = re.search(r"No metric noticed a negated statement. Add `(\w+)`", said)[1]
    project.write("shop.eval.yaml", f"{suite}  {metric}: 1\n")
    said = project.run("--evals-mutate").text
    assert "Planted faults" in said
    assert "No metric noticed a negated statement" not in said

    [case] = cases(project.run())
    give_labels(project, {case: False})
    agreement = project.run().data["suites"][0]["metrics"][metric]["agreement"]
    assert [each["id"] for each in agreement["disagreements"]] == [case]

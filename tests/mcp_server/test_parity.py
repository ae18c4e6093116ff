"""The same row gets the same scores and outcome through every front door."""

import json

import pytest
from support.wire import faithful_unless

from pytest_verdict import Case, Judge
from pytest_verdict.cli.main import main

JUDGE = "openai:gpt-4.1"
ASKED = {"input": "How long?", "retrieval_context": ["Returns take 30 days."]}
JSON = {"constraints": {"output_format": {"type": "json"}}}
TEXT_CHECKS = {"contains": "30", "output_format": "1"}
ROWS = {
    "critical, with no format to check": (
        {"actual_output": "It takes 30 days.", "critical": True},
        TEXT_CHECKS,
        "passed",
    ),
    "not in its format": ({"actual_output": "It takes 30 days.", **JSON}, TEXT_CHECKS, "failed"),
    "faithful": ({"actual_output": "It takes 30 days."}, {"faithfulness": "1"}, "passed"),
    "half invented": (
        {"actual_output": "It takes 30 days. It is free."},
        {"faithfulness": "1", "contains": "30"},
        "failed",
    ),
    "empty": ({"actual_output": " "}, {"faithfulness": "0"}, "failed"),
    "graded": (
        {"actual_output": "The answer is 30.", "grader": {"kind": "numeric", "target": 30}},
        {"grader": "1"},
        "passed",
    ),
}


def values(result):
    outcome = result.get("outcome") or result["verdict"]
    return outcome, {name: score["value"] for name, score in result["scores"].items()}


@pytest.mark.slow
@pytest.mark.parametrize(("row", "metrics", "outcome"), ROWS.values(), ids=ROWS)
def test_five_doors_agree(project, wire, in_process, capsys, monkeypatch, row, metrics, outcome):
    wire.reply = faithful_unless("free")
    monkeypatch.setenv("EVALS_JUDGE", JUDGE)
    monkeypatch.chdir(project.path)
    row = {"id": "row", **ASKED, **row}
    entries = {
        name: given if name == "contains" else float(given) for name, given in metrics.items()
    }
    # A comparison refuses a bar that no row calls for.
    project.rows("rows.jsonl", [row, row | JSON | {"id": "other"}])
    suite = {"cases": "rows.jsonl", "metrics": entries}
    project.write("plain.eval.yaml", json.dumps(suite))
    project.write("compared.eval.yaml", json.dumps(suite | {"candidates": ["actual_output"]}))
    project.write(
        "test_plain.py",
        f"""
        from pytest_verdict import Case

        def test_it(judge):
            judge.check(Case(**{row!r}), {entries!r})
        """,
    )
    files = ("plain.eval.yaml", "compared.eval.yaml", "test_plain.py")
    found = {file: values(project.run(file).data["suites"][0]["cases"][0]) for file in files}

    capsys.readouterr()
    flags = [f"--metric={name}={given}" for name, given in metrics.items()]
    main(["check", f"--case={json.dumps(row)}", "--json", *flags])
    found["verdict check"] = values(json.loads(capsys.readouterr().out))

    agent = in_process(settings={"judge": JUDGE})
    found["mcp"] = values(agent.call("evaluate_case", metrics=entries, **row))

    assert found["plain.eval.yaml"][0] == outcome
    assert found == dict.fromkeys(found, found["plain.eval.yaml"])


def test_check_returns_a_score_for_a_metric_that_the_case_does_not_call_for():
    scores = Judge().check(Case(actual_output="30", critical=True), contains="30", output_format=1)
    assert [score.status for score in scores.values()] == ["passed", "not_applicable"]


@pytest.mark.parametrize("system", [f"target: {JUDGE}", f"candidates: {{one: '{JUDGE}'}}"])
def test_a_rows_generation_params_reach_any_model(project, wire, system):
    project.write("rows.csv", 'question,Generation Params\nHi?,"{""temperature"": 0.25}"\n')
    project.write("a.eval.yaml", f"cases: rows.csv\n{system}\nmetrics: {{contains: reply}}")
    assert project.run().ret == 0
    assert [call.body["temperature"] for call in wire.requests] == [0.25]

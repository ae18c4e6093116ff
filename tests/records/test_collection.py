import json
import shutil

import pytest
from support.projects import cases, gates
from support.records import DRAFT, MCQ, RUBRIC, edit, foreign_store, judge_of_the_sky

from pytest_verdict.records.encoding import checksum

SUITE = "cases: data\ntarget: bot:answer\n"
BOT = """
def answer(question):
    return "It is B." if question.endswith("air?\\n\\nA. Oxygen\\nB. Nitrogen\\nC. Argon\\nD. Carbon dioxide") else "7"
"""  # noqa: E501


@pytest.fixture
def data(project):
    project.write("bot.py", BOT)
    return foreign_store(project.path / "data")


def outcomes(result, suite=0):
    return {id: case["outcome"] for id, case in cases(result, suite).items()}


def names(result):
    return sorted(suite["name"] for suite in result.data["suites"])


def test_a_folder_is_found_and_checked(project, data):
    project.write("data/test_beside.py", "def test_it(): assert True")
    result = project.run("-rsx", "--evals-metric", "faithfulness")
    assert result.ret == 0
    assert list(outcomes(result).values()) == ["not_applicable", *["passed"] * 7]
    assert "draft: The negative case 140 passes the grader" in result.text
    assert "The rubric was not run for 1 record" in result.text
    assert "test_beside.py ." in result.text


@pytest.mark.slow
def test_a_chat_judge_runs_the_rubric(project, data, wire):
    wire.reply = judge_of_the_sky
    project.run(f"data::{RUBRIC}", "--evals-judge=openai:gpt-6-luna").assert_outcomes(passed=1)
    wire.reply = None
    result = project.run(f"data::{RUBRIC}", "--evals-judge=openai:gpt-6-luna", "--evals-cache=off")
    assert 'The negative case "It reflects the sea." passes' in result.text
    assert result.ret == 1


@pytest.mark.slow
def test_each_damaged_file_fails_only_its_own_test(project, data):
    shelf = data.folder / "submitted"
    shutil.copy(shelf / f"{MCQ}.json", shelf / "copy.json")
    edit(shelf / f"{MCQ}.json", gold="Argon")
    edit(shelf / f"{RUBRIC}.json", metadata={"domain": "edited", "tags": []})
    (shelf / "ev_MuLbwU9f_4.json").write_bytes(b'{"id": ')
    (data.folder / f"drafts/{DRAFT}.json").rename(shelf / f"{DRAFT}.json")
    loose = data.get("ev_qJg5bbAlUO").record | {
        "discrimination": {"positive": [1], "negative": [2]}
    }
    edit(shelf / "ev_qJg5bbAlUO.json", **loose | {"checksum": checksum(loose)})
    result = project.run("data")
    result.assert_outcomes(passed=4, failed=6)
    for id, why in {
        "copy": "holds the record",
        MCQ: "content_hash does not match",
        RUBRIC: "checksum does not match",
        "ev_MuLbwU9f_4": "not valid JSON",
        DRAFT: "Its status is draft",
        "ev_qJg5bbAlUO": "The positive case 1 fails",
    }.items():
        assert why in cases(result)[id]["scores"]["self_check"]["reason"]
    project.run("--lf").assert_outcomes(failed=6)


@pytest.mark.parametrize(
    "arguments", [[f"data::{MCQ}"], [f"data/submitted/{MCQ}.json"], ["data", "-k", "mcq"]]
)
def test_one_record_can_be_selected(project, data, arguments):
    result = project.run(*arguments)
    assert (outcomes(result), result.data["verdict"]) == ({MCQ: "passed"}, "partial")


def test_an_unknown_id_is_an_error(project, data):
    result = project.run("data::ev_nope")
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert "There is no record 'ev_nope'" in result.text


@pytest.mark.parametrize("kept", [DRAFT, RUBRIC])
def test_a_folder_with_nothing_graded_is_no_pass(project, data, kept):
    for path in list(data.folder.rglob("*.json")):
        if path.stem != kept:
            path.unlink()
    assert project.run("data").data["verdict"] == "partial"


@pytest.mark.slow
def test_a_suite_puts_whole_prompts_to_its_target(project, data):
    (data.folder / f"submitted/{RUBRIC}.json").unlink()
    project.write("s.eval.yaml", SUITE)
    result = project.run()
    assert names(result) == ["s.eval.yaml"]
    assert [id for id, outcome in outcomes(result).items() if outcome == "passed"] == [MCQ]
    assert len(outcomes(result)) == 7
    assert names(project.run(".", "data")) == ["data", "s.eval.yaml"]


@pytest.mark.parametrize("extra", ["filter: {task_type: mcq}", "requires: chat_judge"])
def test_records_that_no_suite_runs_are_still_checked(project, data, extra):
    project.write("s.eval.yaml", SUITE + extra)
    result = project.run()
    assert (result.ret, names(result)) == (0, ["data", "s.eval.yaml"])


def test_a_damaged_record_keeps_a_gate_from_passing(project, data):
    edit(data.folder / f"submitted/{RUBRIC}.json", gold="?")
    project.write("s.eval.yaml", SUITE + "filter: {tag: mcq}\nmetrics: {grader: {mean: 0.5}}")
    result = project.run("s.eval.yaml")
    assert outcomes(result) == {MCQ: "passed", RUBRIC: "error"}
    assert gates(result) == {"grader.mean": "incomplete"}


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("cases: data", "needs a target"),
        (SUITE + "filter: {tag: none}", "s.eval.yaml:3: The filter takes none of 8"),
        ("cases: [{input: a}]\nfilter: {tag: a}", "Only eval records can be filtered"),
        ("cases: [data, {input: a}]", "mixed with other cases"),
    ],
)
def test_a_suite_that_cannot_run_says_why(project, data, suite, message):
    project.write("s.eval.yaml", suite)
    assert message in project.run("s.eval.yaml").text


@pytest.mark.slow
def test_an_export_under_xdist_loads_back(project, data):
    result = project.run(f"data::{MCQ}", f"data::{RUBRIC}", "-n", "2", "--evals-export", "jsonl")
    assert "Exported 2 records" in result.text
    path = project.path / ".evals/exports/data.records.jsonl"
    exported = list(map(json.loads, path.read_bytes().splitlines()))
    assert exported == [data.get(id).record for id in (RUBRIC, MCQ)]
    assert outcomes(project.run(path)) == {RUBRIC: "not_applicable", MCQ: "passed"}
    project.write("s.eval.yaml", f"cases: {path}\ntarget: bot:answer\nfilter: {{tag: mcq}}")
    result = project.run("s.eval.yaml", "--evals-export", "inspect")
    assert outcomes(result) == {MCQ: "passed"}
    assert "Exported 1 record of s.eval.yaml" in result.text


def test_only_records_become_a_task_folder(project):
    project.rows("a.eval.jsonl", [{"output": "a", "expected": "a"}])
    result = project.run("--evals-metric=exact_match", "--evals-export=lm-eval")
    assert (result.ret, "this run had none" in result.text) == (1, True)

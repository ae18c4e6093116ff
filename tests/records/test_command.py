import io
import json

import pytest
from support.records import DRAFT, MCQ, RUBRIC, fields, judge_of_the_sky

from pytest_verdict.cli.main import main


@pytest.fixture
def record(foreign, tmp_path, monkeypatch, capsys):
    """Runs `verdict record`, and gives its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALS_DATA_DIR", str(foreign.folder))

    def run(*arguments, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8"))
        status = main(["record", *arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    return run


def test_from_a_draft_to_an_export(record):
    id = record("create", "-", "--json", stdin=json.dumps(fields(gold=41)))[1]["draft_id"]
    status, refusal = record("submit", id, "--json")
    assert (status, refusal["error"]["reason"]) == (2, "grader_failed_on_gold")
    _, text = record("revise", id, "--set", "gold=42", "--append", "metadata.tags=2024")
    assert "set gold: 41 -> 42" in text
    assert "It is ready to submit." in text
    assert "(submit_declined)" in record("submit", id, "--confirm")[1]
    assert "negatives 1/1 REJECTED" in record("submit", id, "--confirm", stdin="y\n")[1]
    assert record("show", id, "--json")[1]["record"]["status"] == "submitted"
    assert "Exported 1 record " in record("export", "csv", "--tag", "2024")[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["schema", "mcq"], "grader, choices"),
        (["check", MCQ, "Nitrogen", "Argon"], "1 of 2 pass."),
        (["check", '{"kind": "exact_match"}', "--gold", "1.10", "1.10", "1.1"], "1 of 2 pass."),
        (["check", MCQ, "B"], "Give the choice's text, not its letter."),
        (["check", '{"kind": "numeric", "target": -0.5}', "--", "-1/2"], "1 of 1 pass."),
        (["list", "--limit", "2"], "The newest 2 of 9 records"),
        (["discard", DRAFT], "Discarded"),
        (["export", "lm-eval"], f"Left out 1 record:\n  {RUBRIC}"),
        (["revise", DRAFT, "--patch", '{"sett": {}}'], "Did you mean 'set'?"),
        (["revise", DRAFT, "--set", "prompt=\x1b[2J"], "\\u001b[2J"),
        (["create", '{"gold": 1, "gold": 2}'], "given twice"),
        (["revise", DRAFT, "--append", "verification.evidence={type: note}"], "not valid JSON"),
        (["create", json.dumps(fields(verification=None))], "--append 'verification.evidence={"),
        (["create", "none.json"], "none.json: The file cannot be read"),
    ],
)
def test_what_is_printed(record, arguments, expected):
    assert expected in record(*arguments)[1]


def test_submit_takes_a_judge(record, foreign, wire):
    wire.reply = judge_of_the_sky
    rubric = {name: foreign.get(RUBRIC).record[name] for name in ("task_type", "gold", "grader")}
    drafts = [fields(**rubric, prompt=text, discrimination={"negative": ["Sea"]}) for text in "ab"]
    first, second = (foreign.create(**draft).draft_id for draft in drafts)
    assert "rubric was not run" in record("submit", first)[1]
    assert "gold PASS" in record("submit", second, "--judge", "openai:gpt-6-luna")[1]


@pytest.mark.parametrize(
    ("task_type", "grader", "answers"),
    [
        ("exact_answer", "{kind: exact_match}", ["3.10", "3.20", "3.30"]),
        ("numeric", "{kind: numeric, target: 3.1}", [3.1, 3.2, 3.3]),
    ],
)
def test_yaml_keeps_text_as_typed(record, tmp_path, task_type, grader, answers):
    (tmp_path / "draft.yaml").write_text(
        f"task_type: {task_type}\nprompt: Which?\ngold: 3.10\ngrader: {grader}\n"
        "discrimination: {negative: [3.20]}\nmetadata: {domain: python, tags: [2024]}\n",
        "utf-8",
    )
    (tmp_path / "patch.yaml").write_text("append: {discrimination.negative: [3.30]}", "utf-8")
    id = record("create", "draft.yaml", "--json")[1]["draft_id"]
    draft = record("revise", id, "--patch", "patch.yaml", "--json")[1]["record"]
    assert [draft["gold"], *draft["discrimination"]["negative"]] == answers
    assert draft["metadata"]["tags"] == ["2024"]

from pathlib import Path

import pytest
import yaml

from pytest_verdict.cli.main import main

BOT = """\
def helper(x): ...
def answer_question(question, k=2):
    return f'It is {len(question)}.'
"""


def suite(name):
    return yaml.safe_load(Path(name).read_bytes())


def test_it_joins_the_golden_set_to_the_function_and_runs_at_once(project, capsys):
    project.write("app/bot.py", f"{BOT}raise_on_import = __name__ != 'app.bot' and 1 / 0")
    project.write("data/my qa.csv", "question,expected\nAb,2\nAbc,3\n")
    project.write("package.json", '{"name": "site", "version": "1"}')
    assert main(["init"]) == 0
    assert suite("my qa.eval.yaml") == {
        "cases": "data/my qa.csv",
        "target": "app.bot:answer_question",
        "metrics": {"numeric": {"pass_rate": 0.9}},
    }
    assert capsys.readouterr().out.endswith("Next: pytest --evals 'my qa.eval.yaml'\n")
    assert project.run().ret == 0


@pytest.mark.parametrize(
    ("rows", "metrics"),
    [
        ([{"input": "a", "answer": "b", "contexts": ["c"]}], ["faithfulness", "answer_relevancy"]),
        (
            [
                {"input": "a", "expected": "b", "context": ["c"], "unanswerable": u}
                for u in (True, False)
            ],
            ["correctness", "faithfulness", "abstention"],
        ),
        ([{"turns": ["a"], "expected_tools": ["t"]}], ["tool_calls"]),
    ],
)
def test_the_metrics_follow_the_columns_and_each_is_gated(project, rows, metrics):
    project.rows("rows.jsonl", rows)
    main(["init"])
    found = suite("rows.eval.yaml")["metrics"]
    assert list(found) == metrics
    assert all(entry.keys() & {"mean", "pass_rate"} for entry in found.values())


@pytest.mark.slow
def test_with_no_cases_it_writes_a_sample_and_names_the_way_to_some(project, capsys):
    project.write("docs/a.md", "# A\n\nSome words about the shop.")
    main(["init"])
    assert "verdict generate docs" in capsys.readouterr().out
    assert project.run().ret == 0
    project.write(
        "sample.eval.yaml", Path("sample.eval.yaml").read_text("utf-8").replace("$5.\n", "$9.\n")
    )
    assert project.run().ret == 1


def test_nothing_is_overwritten(project, capsys):
    project.rows("rows.jsonl", [{"input": "a", "answer": "b"}])
    main(["init", "--workflow"])
    assert "put your git URL" in capsys.readouterr().out
    job = Path(".github/workflows/evals.yml")
    assert "requirements.txt" not in job.read_text(encoding="utf-8")
    assert "pytest --evals" in str(suite(job)["jobs"]["evals"]["steps"])
    for path in (job, Path("rows.eval.yaml")):
        path.write_text("mine: true", encoding="utf-8")
    assert main(["init", "--workflow"]) == 0
    assert suite(job) == suite("rows.eval.yaml") == {"mine": True}


def test_it_says_why_a_table_was_not_read_and_finds_logs(project, capsys):
    Path("old.csv").write_bytes("質問,回答\n何時？,七時\n".encode("cp932"))
    project.write("own.csv", "問い合わせ,期待値\n何時？,七時\n")
    project.write("app.log", "{}")
    project.write("catalog.json", '{"a": 1}')
    main(["init"])
    said = capsys.readouterr().out
    assert "cp932" in said
    assert "columns: {input: 問い合わせ, expected_output: 期待値}" in said
    assert "verdict import app.log" in said
    assert "catalog" not in said
    assert not list(Path().glob("*.eval.yaml"))
    assert main(["init", "own.csv"]) == 2
    assert "Name the folder" in capsys.readouterr().err


def test_plain_chats_are_not_held_to_passages_that_they_lack(project):
    chat = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": "At 7."}]
    project.rows("rows.jsonl", [{"messages": chat}])
    main(["init"])
    assert list(suite("rows.eval.yaml")["metrics"]) == ["answer_relevancy"]


def test_a_system_that_never_declines_is_below_the_gate(project):
    rows = [{"input": f"q{n}", "expected": "a", "unanswerable": n == 0} for n in range(20)]
    project.rows("rows.jsonl", rows)
    main(["init"])
    assert 19 / 20 < suite("rows.eval.yaml")["metrics"]["abstention"]["pass_rate"] < 1

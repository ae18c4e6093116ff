"""example_plugin, found through the entry points that its pyproject.toml declares."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from support.projects import cases
from support.wire import KEY

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _installed(project, monkeypatch):
    example = REPOSITORY / "example_plugin"
    declared = tomllib.loads((example / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    points = [f"{n} = {module}" for n, module in declared["entry-points"]["pytest_verdict"].items()]
    shutil.copytree(example / "verdict_house", "site/verdict_house")
    project.write("site/house-1.dist-info/METADATA", "Name: house\nVersion: 1\n")
    project.write(
        "site/house-1.dist-info/entry_points.txt", "\n".join(["[pytest_verdict]", *points])
    )
    monkeypatch.setenv("PYTHONPATH", str(project.path / "site"))


def verdict(project, *arguments):
    result = project.pytester.run(Path(sys.executable).with_name("verdict"), *arguments)
    assert result.ret == 0
    return str(result.stdout)


def test_its_metric_and_grader_score_its_providers_answers(project, wire, monkeypatch):
    monkeypatch.setenv("HOUSE_URL", wire.environment["OPENAI_BASE_URL"])
    monkeypatch.setenv("HOUSE_KEY", KEY)
    answers = {"a": "Use 2.4.1.", "b": "Upgrade to 2.5.0.", "c": "Upgrade!"}
    wire.reply = lambda prompt, schema: answers[prompt.strip()]
    rows = [{"id": key, "input": key, "expected": "2.4.0"} for key in answers]
    project.rows("rows.jsonl", [row | {"grader": {"kind": "version"}} for row in rows])
    project.write(
        "s.eval.yaml",
        """
        cases: rows.jsonl
        target: house:small
        metrics:
          plain_words: {avoid: [upgrade]}
          version: {parts: 2}
          grader: 1
        """,
    )
    result = project.run("--evals-price=house=1000,1000", subprocess=True)

    def values(metric):
        return [case["scores"][metric]["value"] for case in cases(result).values()]

    assert [values(name) for name in ("plain_words", "version", "grader")] == [
        [1, 0, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]
    assert "The output names no version." in result.text
    assert [call.headers["x-team"] for call in wire.requests] == ["support"] * 3
    assert result.data["usage"]["cost_usd"] > 0


def test_the_command_lists_its_metrics_and_uses_its_exporter(project):
    listed = verdict(project, "metric", "list")
    assert "plain_words" in listed
    assert "The answer uses no jargon." in listed

    shutil.copytree(REPOSITORY / "examples/records", "records")
    verdict(project, "record", "export", "chat", "--folder=records", "--output=chats.jsonl")
    chats = [json.loads(line) for line in Path("chats.jsonl").read_bytes().splitlines()]
    assert len(chats) == len(list(Path("records/submitted").iterdir()))
    assert set(chats[0]) == {"messages", "ideal"}


def test_a_package_can_add_a_kind_of_judge(project):
    with Path("site/house-1.dist-info/entry_points.txt").open("a", encoding="utf-8") as file:
        file.write("\nscripted = scripted_judge")
    project.write(
        "site/scripted_judge.py",
        """
        from pytest_verdict.extend import Backend, Claim, JudgeKind, Relevancy, hookimpl

        class Scripted(Backend):
            version, abilities = "1", frozenset({"claims"})

            def __init__(self, setup):
                self.name, self.word = setup.spec.model, setup.spec.name

            async def check_claims(self, text, passages, *, question, contradictions):
                return [Claim(text, "unsupported" if self.word in text else "supported")]

            async def check_relevancy(self, text, *, question):
                return Relevancy([])

        @hookimpl
        def verdict_judges():
            return [JudgeKind("scripted", Scripted, abilities=frozenset({"claims"}))]
        """,
    )
    rows = [{"id": word, "answer": f"It is {word}.", "contexts": ["."]} for word in ("red", "blue")]
    project.rows("rows.jsonl", rows)
    project.write("s.eval.yaml", "cases: rows.jsonl\njudge: scripted:red\nmetrics: [faithfulness]")
    outcomes = {id: case["outcome"] for id, case in cases(project.run(subprocess=True)).items()}
    assert outcomes == {"red": "failed", "blue": "passed"}
    assert "scripted" in verdict(project, "metric", "list")

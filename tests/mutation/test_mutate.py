"""`--evals-mutate`, through pytest. The chat judge is the scripted one."""

import json
import sqlite3
import zlib

import pytest
from support.projects import cases, gates
from support.wire import Respond, faithful_unless, material

from pytest_verdict.cli.main import main

FACTS = {
    "How long do refunds take?": "Refunds are paid within 7 business days.",
    "What does express shipping cost?": "Express shipping is 15 dollars for each parcel.",
    "Which warranty do kettles carry?": "Kettles are guaranteed against defects for 24 months.",
    "When can I phone support?": "The hotline is staffed until 6 every weekday evening.",
}
ROWS = [
    {"id": f"row-{n}", "input": asked, "actual_output": fact, "retrieval_context": [fact]}
    for n, (asked, fact) in enumerate(FACTS.items())
]
JUDGE = "--evals-judge=anthropic:claude-sonnet-4-5"
EXACT = "metrics: {equals: 1}\n"


def suite(project, text, rows=ROWS):
    rows = [{"expected_output": row.get("actual_output"), **row} for row in rows]
    project.rows("rows.jsonl", rows)
    project.write("bot.eval.yaml", f"cases: rows.jsonl\n{text}")


def many(size):
    return [{**ROWS[n % 4], "id": f"row-{n}"} for n in range(size)]


def tallies(result):
    found = result.data["suites"][0]["mutations"]
    return {kind: (t["caught"], t["planted"]) for kind, t in found.items() if t["planted"]}


def planted(result):
    return {name: case["planted"] for name, case in cases(result).items()}


def quoting(prompt, schema):
    """Scripted: a sentence is supported if the passages hold it word for word."""
    parts = material(prompt)
    sentences = [line.partition("] ")[2] for line in parts.get("sentences", "").splitlines()]
    absent = [text for text in sentences if text not in parts.get("context", "")]
    return faithful_unless(*absent)(prompt, schema)


def test_a_suite_that_checks_little_catches_nothing_and_is_told_what_to_add(project):
    suite(project, "metrics: {not_contains: {text: As an AI}}\nmin_caught: 0.5\n")
    result = project.run("--evals-mutate", "--evals-markdown=run.md", "--evals-html=run.html")
    kinds = "abstention other_answer wrong_number negation invention no_retrieval"
    assert tallies(result) == dict.fromkeys(kinds.split(), (0, 4))
    assert (result.ret, gates(result)) == (1, {"min_caught": "failed"})
    assert "No metric noticed another question's answer. Add `correctness`." in result.text
    assert "Not planted in a case that calls no tool: dropped_tool_call" in result.text
    assert "{+" in result.text
    pages = [(project.path / name).read_text() for name in ("run.md", "run.html")]
    assert all("upper bound" in text and "0 of 24 caught" in text for text in [result.text, *pages])
    assert all("<ins>" in page for page in pages)


def test_a_judge_that_passes_everything_catches_no_spoilt_answer(project, wire):
    wire.reply = faithful_unless()
    suite(project, "metrics: {faithfulness: 1}\nmin_caught: 0.5\n")
    result = project.run("--evals-mutate", JUDGE)
    # With no passage, a claim fails whatever the judge would say.
    assert {kind for kind, (caught, _) in tallies(result).items() if caught} <= {"no_retrieval"}
    assert gates(result) == {"min_caught": "failed"}
    assert "Try another judge for `faithfulness`" in result.text


def test_a_strict_judge_passes_the_gate_and_a_second_run_is_free(project, wire):
    wire.reply = quoting
    suite(project, "metrics: {faithfulness: 1}\nmin_caught: 1\n")
    estimate = project.run("--evals-mutate", JUDGE, "--evals-dry-run").data["usage"]["calls"]
    assert not wire.requests
    result = project.run("--evals-mutate", JUDGE)
    assert (result.ret, gates(result)) == (0, {"min_caught": "passed"})
    assert result.data["suites"][0]["mutations"]["negation"]["caught_by"] == {"faithfulness": 4}
    assert estimate == len(wire.requests) == result.data["usage"]["calls"]
    assert tallies(project.run("--evals-mutate", JUDGE)) == tallies(result)
    assert len(wire.requests) == estimate


def test_an_error_is_no_catch_and_leaves_the_gate_undecided(project, wire):
    def reply(prompt, schema):
        return (
            Respond(400, {"error": {"message": "No."}})
            if " not " in material(prompt).get("sentences", "")
            else quoting(prompt, schema)
        )

    wire.reply = reply
    suite(project, "metrics: {faithfulness: 1}\nmin_caught: 0.1\n", ROWS[:2])
    result = project.run("--evals-mutate", JUDGE)
    assert tallies(result)["negation"] == (0, 2)
    assert gates(result) == {"min_caught": "incomplete"}
    assert {case["outcome"] for case in cases(result).values()} == {"passed"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"expected_output": "Other."}, "none of the sampled cases passed"),
        ({"actual_output": "Нет данных", "retrieval_context": None}, "can be spoilt"),
    ],
)
def test_with_nothing_planted_the_gate_is_incomplete(project, changes, cause):
    suite(project, f"{EXACT}min_caught: 0\n", [{**ROWS[0], "input": "Какой срок?", **changes}])
    result = project.run("--evals-mutate")
    assert gates(result) == {"min_caught": "incomplete"}
    assert cause in result.text


def test_without_the_flag_the_gate_waits_and_cannot_be_asked_for(project):
    suite(project, f"{EXACT}min_caught: 1\n")
    result = project.run()
    assert (result.data["verdict"], gates(result)) == ("passed", {"min_caught": "skipped"})
    assert "Add --evals-mutate" in project.run("--evals-gate=min_caught=0.5").text
    assert project.run("--evals-mutate", "--evals-gate=min_caught=0.5").ret == 0


def test_spoilt_copies_stay_out_of_the_figures_history_and_exports(project):
    suite(project, EXACT)
    plain = project.run("--evals-label=main")
    result = project.run("--evals-mutate", "--evals-baseline=main", "--evals-export=jsonl")
    assert result.ret == 0
    assert result.data["suites"][0]["metrics"] == plain.data["suites"][0]["metrics"]
    assert "I'm sorry" in json.dumps(result.data)
    (export,) = [path for path in project.path.rglob("*.jsonl") if path.name != "rows.jsonl"]
    database = sqlite3.connect(next(project.path.rglob("history.db")))
    stored = [zlib.decompress(body) for _, body in database.execute("SELECT * FROM run_bodies")]
    database.close()
    assert len(stored) == 2
    assert not any(b"I'm sorry" in data for data in [export.read_bytes(), *stored])


def test_the_target_is_asked_once_and_a_live_suite_needs_no_references(project):
    project.write(
        "bot.py",
        f"""
        def ask(question):
            with open("asked.txt", "a") as file:
                file.write("x")
            fact = {FACTS!r}[question]
            return {{"answer": fact, "contexts": [fact]}}
        """,
    )
    rows = [{"input": asked} for asked in FACTS]
    suite(project, "target: bot:ask\nmetrics: {not_contains: {text: rose}}\n", rows)
    result = project.run("--evals-mutate")
    assert (project.path / "asked.txt").read_text() == "xxxx"
    assert tallies(result)["other_answer"] == (4, 4)


@pytest.mark.slow
def test_the_sample_keeps_to_its_size_and_follows_the_seed(project):
    suite(project, EXACT, many(300))
    result = project.run("--evals-mutate")
    assert sum(size for _, size in tallies(result).values()) == 120
    assert min(size for _, size in tallies(result).values()) >= 10
    assert planted(project.run("--evals-mutate", "--evals-mutate-seed=1")) != planted(result)
    few = project.run("--evals-mutate", "--evals-mutate-faults=7")
    assert sum(size for _, size in tallies(few).values()) == 7


@pytest.mark.slow
def test_workers_and_shards_plant_the_same_faults(project):
    suite(project, f"{EXACT}min_caught: 0.5\n", many(50))
    whole = project.run("--evals-mutate")
    assert planted(project.run("--evals-mutate", "-n2", subprocess=True)) == planted(whole)
    for shard in "12":
        part = project.run("--evals-mutate", f"--evals-shard={shard}/2")
        project.write(f"{shard}.json", json.dumps(part.data))
    assert main(["merge", "1.json", "2.json", "--json", "all.json"]) == 0
    (merged,) = json.loads((project.path / "all.json").read_bytes())["suites"]
    assert merged["mutations"] == whole.data["suites"][0]["mutations"]
    assert merged["gates"] == whole.data["suites"][0]["gates"]


def test_an_agents_calls_are_spoilt_in_its_transcript_too(project):
    call = {"name": "refund", "arguments": {"order": 17}}
    turns = [
        {"role": "user", "content": "Refund order 17."},
        {"role": "assistant", "tool_calls": [{**call, "id": "a"}]},
        {"role": "tool", "tool_call_id": "a", "content": "Refunded 120 dollars."},
        {"role": "assistant", "content": "I have refunded 120 dollars."},
    ]
    project.write(
        "checks.py",
        """
        def refunds(case):
            made = [c.arguments for turn in case.transcript for c in turn.tool_calls]
            return made == [{"order": 17}]
        """,
    )
    rows = [{"transcript": turns, "expected_tools": [call]}]
    suite(project, "metrics: {tool_calls: 1, 'checks:refunds': 1}\n", rows)
    found = project.run("--evals-mutate").data["suites"][0]["mutations"]
    for kind in ("dropped_tool_call", "wrong_argument"):
        assert sum(found[kind]["caught_by"].values()) == 2

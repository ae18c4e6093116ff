"""`verdict accept`, and gate[no_new_failures]."""

import pytest
import yaml
from support.projects import cases, gates
from support.suites import scored_suite

from pytest_verdict.cli.main import main

pytestmark = pytest.mark.slow
GATE = "no_new_failures"


def entries(project, name="s.known.yaml"):
    failures = yaml.safe_load((project.path / name).read_bytes())["failures"]
    return {entry["case"]: entry for entry in failures}


def accepted(project, rows, entry="0.7"):
    scored_suite(project, rows, entry)
    project.run()
    assert main(["accept"]) == 0


def test_accepted_failures_are_tolerated_with_their_reason(project):
    accepted(project, [1, 2 / 3, 0])
    assert list(entries(project)) == ["c1", "c2"]
    path = project.path / "s.known.yaml"
    path.write_text(path.read_text().replace("reason: ''", "reason: Needs a new index", 1))
    result = project.run("-rx")
    assert (result.ret, result.data["verdict"], gates(result)) == (0, "passed", {GATE: "passed"})
    assert "tolerated, a known failure (Needs a new index)" in result.text
    assert project.run("-k", "c1").ret == 0
    scored_suite(project, [0, 0.5, 0], "0.7")
    project.run()
    main(["accept"])
    assert entries(project)["c1"]["reason"] == "Needs a new index"


@pytest.mark.parametrize(
    ("rows", "culprit", "said"),
    [
        ([0.6, 0.5, 1], "c0", "given 0.60"),
        ([1, 0.4, 1], "c1", "worse than the accepted 0.5"),
        ([1, {"score": 0.5, "input": "new"}, 1], "c1", "its entry has lapsed"),
        ([1, {"score": 0.5, "expected": "new"}, 1], "c1", "its entry has lapsed"),
        ([1, {"score": 0.5, "acceptable": ["new"]}, 1], "c1", "its entry has lapsed"),
        ([1, {"score": 0.5, "critical": True}, 1], "c1", "the row is critical"),
    ],
)
def test_any_other_failure_fails_the_gate_even_under_a_mean(project, rows, culprit, said):
    accepted(project, [1, 0.5, 1], "{mean: 0.1}")
    scored_suite(project, rows, "{mean: 0.1}")
    result = project.run()
    assert (result.ret, gates(result)) == (1, {"given.mean": "passed", GATE: "failed"})
    assert result.data["suites"][0]["gates"][1]["causes"] == [culprit]
    assert said in result.text


def test_a_recorded_conversation_lapses_with_the_users_turns_alone(project):
    def run(asked, replied):
        said = zip(["user", "assistant"] * 2, [asked, replied, "And?", "No."], strict=True)
        transcript = [{"role": role, "content": text} for role, text in said]
        scored_suite(project, [{"score": 0, "transcript": transcript}], "0.7")
        return project.run().ret

    run("Hi", "Hello")
    main(["accept"])
    assert [run("Hi", "Good day"), run("Bye", "Hello")] == [0, 1]


def test_fixed_ones_are_reported_and_the_next_accept_drops_them(project):
    accepted(project, [0, 0, 0] + [1] * 5)
    scored_suite(project, [1, "n/a", 0] + [1] * 5, "0.7")
    assert "fixed: c0 on given" in project.run().text
    main(["accept"])
    assert list(entries(project)) == ["c1", "c2"]
    scored_suite(project, [1], "0.7")
    project.run()
    main(["accept"])
    assert (entries(project), gates(project.run())) == ({}, {GATE: "passed"})


def test_errors_and_critical_rows_cannot_be_accepted(project, capsys):
    scored_suite(project, ["raise", {"score": 0, "critical": True}, 0], "0.7")
    project.run()
    assert (main(["accept"]), list(entries(project))) == (1, ["c2"])
    assert "s.eval.yaml::c1: it is critical" in capsys.readouterr().out
    assert gates(project.run()) == {GATE: "incomplete"}


def test_a_partial_run_leaves_the_other_entries_alone(project):
    accepted(project, [0, 0, 1])
    scored_suite(project, [1, 1, 0], "0.7")
    project.run("-k", "c1 or c2")
    main(["accept"])
    assert list(entries(project)) == ["c0", "c2"]


def test_workers_and_shards(project):
    accepted(project, [0, 0, 1, 1, 1], "{mean: 0}")
    for rows, status in (([0, 0, 1, 1, 1], 0), ([0, 0, 0, 1, 1], 1)):
        scored_suite(project, rows, "{mean: 0}")
        for index in (1, 2):
            assert project.run(f"--evals-shard={index}/2", f"--evals-json={index}.json").ret == 0
        assert main(["merge", "1.json", "2.json"]) == status
    assert gates(project.run("-n2"))[GATE] == "failed"


def test_a_suite_object_with_repeats_and_ids_that_yaml_would_misread(project):
    def run(right):
        project.write(
            "test_x.py",
            f"""
            from pytest_verdict import Suite
            asked = []
            def bot(question):
                asked.append(question)
                return "yes" if asked.count(question) <= {right} else "no"
            rows = [dict(id=id, input=id, expected="yes") for id in ["010", "null", "a: é#"]]
            suite = Suite(rows, target=bot, repeats=3, metrics=["equals"])
            """,
        )
        return project.run("--evals-concurrency=1")

    run("1")
    main(["accept"])
    assert {e["score"] for e in entries(project, "test_x.suite.known.yaml").values()} == {0.3333}
    assert {case["outcome"] for case in cases(run("+1")).values()} == {"tolerated"}
    assert run("0 * 1").ret == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("score: 0.0", "score: low", ":9: `score` is not valid"),
        ("reason:", "reasn:", ":11: Unknown key 'reasn'. Did you mean 'reason'?"),
        ("  metric: given\n", "", ":6: `metric` is missing"),
        ("case: c1", "case: c0", ":12: c0 is listed twice"),
        ("format: 1", "format: 2", ":4: This file is in format 2"),
        ("- case: c1", "<<<<<<< HEAD\n- case: c1", ":13: This is not valid YAML"),
    ],
)
def test_a_damaged_file_is_a_collection_error_with_its_line(project, old, new, said):
    accepted(project, [0, 0])
    path = project.path / "s.known.yaml"
    damaged = path.read_text().replace(old, new, 1)
    path.write_text(damaged)
    result = project.run()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert f"s.known.yaml{said}" in result.data["interruptions"][0]
    assert (main(["accept"]), path.read_text()) == (2, damaged)

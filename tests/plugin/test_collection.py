import json
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from support.projects import cases
from support.suites import GIVEN, scored_suite

from pytest_verdict.cli.main import main

REPOSITORY = Path(__file__).parents[2]
ROWS = "id,question,answer,score\na,q,x,1\nb,r,y,1\n"
METRIC = "--evals-metric=scoring:given"


def node_ids(project, *arguments):
    return [line for line in project.run("--co", "-q", *arguments).outlines if "::" in line]


@pytest.mark.slow
def test_a_bare_golden_set_is_scored_with_the_metric_flag(project):
    project.write("scoring.py", GIVEN)
    project.write("found.eval.csv", ROWS)
    project.write("named.csv", ROWS)
    assert node_ids(project, METRIC) == ["found.eval.csv::a", "found.eval.csv::b"]
    assert node_ids(project, METRIC, "named.csv") == ["named.csv::a", "named.csv::b"]
    project.run(METRIC, "named.csv::b").assert_outcomes(passed=1)
    project.run("--evals-gate=scoring:given=1", "named.csv").assert_outcomes(passed=3)


@pytest.mark.slow
def test_a_file_that_a_suite_uses_is_not_collected_again(project):
    project.write("scoring.py", GIVEN)
    project.write("a.eval.csv", ROWS)
    project.write("b.eval.csv", ROWS)
    project.write("z.eval.yaml", "cases: a.eval.csv\nmetrics: [scoring:given]")
    project.write(
        "test_z.py",
        """
        from pytest_verdict import Suite
        from scoring import given

        second = Suite(cases="b.eval.csv", metrics={given: {"mean": 0.5}})
        """,
    )
    assert node_ids(project) == [
        "test_z.py::second::a",
        "test_z.py::second::b",
        "z.eval.yaml::a",
        "z.eval.yaml::b",
    ]
    project.run("test_z.py::second::gate[given.mean]").assert_outcomes(passed=3)


@pytest.mark.slow
def test_inserting_a_row_renames_nothing(project):
    project.write("scoring.py", GIVEN)
    project.write("s.eval.csv", "question,score\nq,1\nr,1\n")
    before = node_ids(project, METRIC)
    project.write("s.eval.csv", "question,score\nnew,1\nq,1\nr,1\n")
    assert node_ids(project, METRIC)[1:] == before


@pytest.mark.slow
def test_any_id_gives_a_distinct_node_id_that_selects_its_case(project):
    ids = ["a::b", "a[1]", "a_1_", "<b>", "gate[given.mean]", "\x1b[31m", "возврат", "x" * 500]
    scored_suite(project, [{"id": name, "score": 1} for name in ids], "1")
    found = node_ids(project)
    assert len(set(found)) == len(ids)
    assert not set("<[\x1b") & set("".join(found))
    assert list(cases(project.run(*found[:2]))) == ids[:2]


def test_every_eval_carries_the_mark(project):
    scored_suite(project, [1], "1")
    project.write("test_x.py", "def test_eval(judge): pass\ndef test_unit(): pass")
    assert node_ids(project, "-m", "evals") == ["s.eval.yaml::c0", "test_x.py::test_eval"]


def test_collecting_no_eval_exits_5_even_when_other_tests_pass(project):
    project.write("test_x.py", "def test_unit(): pass")
    result = project.run()
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "evals: none were collected" in result.text


GOOD = "cases: rows.csv\nmetrics:\n  "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "message"),
    [
        (
            "cases: rows.csv\nmetric: {}",
            "s.eval.yaml:2: Unknown key 'metric'. Did you mean 'metrics'?",
        ),
        (GOOD + "faithfullness: 1", "s.eval.yaml:3: Unknown metric *mean 'faithfulness'?*"),
        (GOOD + "faithfulness: 80", "s.eval.yaml:3: *is 80. Give a number from 0 to 1*"),
        (GOOD + "faithfulness: {mean: 80%}", "s.eval.yaml:3: *mean is 80%. Give a number*"),
        (GOOD + "faithfulness: {mean: nan}", "s.eval.yaml:3: *mean is nan. Give a number*"),
        (GOOD + "faithfulness:\n    treshold: 1", "s.eval.yaml:4: *Did you mean 'threshold'?"),
        (GOOD + "faithfulness: 1", "rows.csv:2: faithfulness needs retrieval_context*: id, ques*"),
        (GOOD + "nowhere:f: 1", "s.eval.yaml:3: There is no module 'nowhere'*"),
        (GOOD + "scoring:givn: 1", "s.eval.yaml:3: *no function 'givn'. Did you mean 'given'?"),
        (GOOD + "scoring:given: {tags: {x: {mean: 1}}}", "s.eval.yaml:3: No case has the tag 'x'*"),
        (GOOD + "scoring:given: {agreement: 0.8}", "s.eval.yaml:3: *has no labels*label.given*"),
        (GOOD + "scoring:given: 1\nrepeats: 3", "s.eval.yaml:4: There is no target to repeat*"),
        (GOOD + "scoring:given: 1\ntarget: bot", "s.eval.yaml:4: 'bot' is not a target*"),
        (GOOD + "scoring:given: 1\njudge: antropic", "s.eval.yaml:4: *Did you mean 'anthropic'?"),
        (GOOD + "scoring:given: 1\njudge: {modl: x}", "s.eval.yaml:4: *Did you mean 'model'?"),
        (GOOD + "bias: 1", "s.eval.yaml:3: The judge local cannot score bias*--evals-judge*"),
        ("cases: rows.csv", "s.eval.yaml:1: There is nothing to score*--evals-metric*"),
        ("metrics: [faithfulness]", "s.eval.yaml:1: The key 'cases' is missing*"),
        ("cases: absent.csv\nmetrics: [faithfulness]", "*absent.csv*"),
        ("cases: [\nmetrics: x", "s.eval.yaml:*"),
        ("", "s.eval.yaml*"),
    ],
)
def test_bad_input_is_a_short_collection_error(project, suite, message):
    project.write("scoring.py", GIVEN)
    project.write("rows.csv", ROWS)
    project.write("s.eval.yaml", suite)
    result = project.run()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["*ERROR collecting s.eval.yaml*", message])
    assert "pytest_verdict" not in result.text
    assert result.data["verdict"] == "incomplete"


def test_a_suite_may_ask_to_be_skipped_under_a_judge_that_cannot_do_it(project):
    scored_suite(project, [1], "1")
    project.write("t.eval.yaml", "cases: s.jsonl\nrequires: chat_judge\nmetrics: [bias]")
    result = project.run("-rs")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["SKIPPED*cannot score bias*--evals-judge*"])
    assert result.data["verdict"] == "passed"


@pytest.mark.parametrize(
    "flag",
    [
        "--evals-metric=x=2",
        "--evals-gate=x",
        "--evals-concurrency=0",
        "--evals-shard=3/2",
        "--evals-label=latest",
    ],
)
def test_a_bad_flag_is_a_usage_error(project, flag):
    result = project.run(flag)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {flag.partition('=')[0]}: * is not valid. Give *"])


@pytest.mark.slow
def test_flag_beats_environment_beats_suite_beats_ini(project, wire, monkeypatch):
    def judge(*flags):
        result = project.run(*flags)
        return result.data["suites"][0]["plan"]["judge"], result.text

    suite = "cases: [{answer: It is., contexts: It is.}]\nmetrics: [faithfulness]\n"
    project.write("pytest.ini", "[pytest]\nevals_judge = openai:ini")
    project.write("s.eval.yaml", suite)
    assert judge()[0] == "openai:ini"
    project.write("s.eval.yaml", suite + "judge: openai:suite")
    assert judge()[0] == "openai:suite"
    monkeypatch.setenv("EVALS_JUDGE", "openai:variable")
    name, text = judge()
    assert name == "openai:variable"
    assert "evals: judge openai:variable (EVALS_JUDGE)" in text
    assert judge("--evals-judge=openai:flag")[0] == "openai:flag"


def test_the_published_schema_is_current_and_tells_good_suites_from_bad(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    published = json.loads((REPOSITORY / "docs/suite.schema.json").read_bytes())
    assert published == schema, "run: verdict schema > docs/suite.schema.json"
    validator = jsonschema_rs.validator_for(schema)
    for path in (REPOSITORY / "example_suite").glob("*.eval.yaml"):
        validator.validate(yaml.safe_load(path.read_bytes()))
    assert not validator.is_valid({"cases": "x.csv", "metric": {}})
    assert not validator.is_valid({"cases": "x.csv", "metrics": {"faithfulness": {"mean": 80}}})


@pytest.mark.slow
def test_a_report_outside_the_project_does_not_move_the_root(project, tmp_path):
    scored_suite(project, [1], "1")
    project.write("pytest.ini", "[pytest]\nevals_label = from-ini")
    (report := tmp_path / "report.json").touch()
    assert project.run("--evals-json", report, subprocess=True).ret == 0
    run = json.loads(report.read_bytes())
    assert (run["label"], run["suites"][0]["name"]) == ("from-ini", "s.eval.yaml")


@pytest.mark.parametrize("flag", ["--evals-budget=", "--evals-baseline="])
def test_an_empty_flag_lifts_no_cap_or_gate(project, flag):
    scored_suite(project, [1], "1")
    assert project.run(flag).ret == pytest.ExitCode.USAGE_ERROR


def test_setup_plan_judges_nothing_and_fails_nothing(project):
    scored_suite(project, [1], "{mean: 1}")
    assert project.run("--setup-plan").ret == 0


def test_suites_outside_the_root_are_told_apart(project, tmp_path):
    for name, expected in (("good", "a"), ("bad", "b")):
        suite = f"cases: [{{id: one, answer: a, expected: {expected}}}]\nmetrics: [equals]"
        (tmp_path / f"{name}.eval.yaml").write_text(suite, encoding="utf-8")
    result = project.run("--rootdir=.", *tmp_path.glob("*.yaml"))
    result.assert_outcomes(passed=1, failed=1)


def test_an_imported_suite_runs_once(project):
    suite = "Suite(cases=[{'answer': 'a', 'expected': 'a'}], metrics=['equals'])"
    project.write("test_a.py", f"from pytest_verdict import Suite\nsupport = {suite}")
    project.write("test_b.py", "from test_a import support")
    project.run().assert_outcomes(passed=1)


def test_a_gate_that_was_asked_for_and_does_not_exist_is_refused(project):
    project.write("test_x.py", "def test_eval(judge): pass")
    assert project.run("--evals-gate=faithfulness=0.9").ret == pytest.ExitCode.USAGE_ERROR
    scored_suite(project, [1], "{mean: 1}")
    assert "Did you mean 'given.mean'?" in project.run("s.eval.yaml::gate[given.man]").text


def test_a_rows_bad_grader_names_its_line(project):
    project.rows("s.eval.jsonl", [{"answer": "1", "grader": {"kind": "numerc", "target": 1}}])
    project.run().stdout.fnmatch_lines(["s.eval.jsonl:1: *Did you mean 'numeric'?"])

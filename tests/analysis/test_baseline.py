import pytest
from support.projects import gates
from support.suites import scored_suite

from pytest_verdict.cli.main import main

ENTRY = "{threshold: 0.9, mean: 0}"


def against(project, before, after, entry=ENTRY):
    scored_suite(project, before, ENTRY)
    project.run("--evals-label=main")
    scored_suite(project, after, entry)
    result = project.run("--evals-baseline=main", "--evals-label=main")
    return result, result.data["suites"][0]["baseline"]


@pytest.mark.slow
def test_a_significant_drop_fails_and_keeps_failing(project):
    result, change = against(project, [1] * 9 + [0], [0] * 8 + [1, 1])
    assert (result.ret, gates(result)["given.baseline"]) == (1, "failed")
    assert change["metrics"]["given"]["broke"] == [f"c{n}" for n in range(8)]
    assert change["metrics"]["given"]["fixed"] == ["c9"]
    # Running it again must not compare the regression with itself.
    assert project.run("--evals-baseline=main").ret == 1


@pytest.mark.slow
@pytest.mark.parametrize("after", [[0, 0, 0, 1, 1, 1], [1] * 6])
def test_noise_or_a_gain_passes(project, after):
    result, _ = against(project, [1, 1, 1, 0, 1, 1], after)
    assert (result.ret, gates(result)["given.baseline"]) == (0, "passed")


@pytest.mark.slow
def test_added_removed_and_changed_cases_are_named_and_left_out(project):
    after = [1] * 8 + [{"score": 0, "input": "reworded"}, {"id": "new", "score": 0}]
    result, change = against(project, [1] * 10, after)
    assert (change["added"], change["removed"], change["changed"]) == (["new"], ["c9"], ["c8"])
    assert (change["metrics"]["given"]["paired"], result.ret) == (8, 0)


@pytest.mark.slow
@pytest.mark.parametrize("after", [[1] * 7, [1] * 13])
def test_too_few_pairs_make_the_gate_incomplete(project, after):
    result, _ = against(project, [1] * 10, after)
    assert (result.ret, gates(result)["given.baseline"]) == (1, "incomplete")


@pytest.mark.slow
def test_another_judge_makes_the_gate_incomplete(project, wire):
    project.write("s.eval.yaml", "cases: [{answer: It is., contexts: x}]\nmetrics: [faithfulness]")
    project.run("--evals-judge=openai:one")
    result = project.run("--evals-judge=openai:two", "--evals-baseline=latest")
    assert gates(result) == {"faithfulness.baseline": "incomplete"}
    assert "judged by openai:one, and this run by openai:two" in result.text


@pytest.mark.slow
def test_a_partial_run_never_stands_as_a_baseline(project):
    scored_suite(project, [1, 1], ENTRY)
    project.run("--evals-label=main", "-k", "c0")
    result = project.run("--evals-baseline=main")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "each was partial" in result.text


@pytest.mark.slow
def test_a_result_file_as_baseline(project):
    scored_suite(project, [1, 1], ENTRY)
    project.run("--evals-store=none")
    saved = (project.path / "result-of-test.json").read_text(encoding="utf-8")
    project.write("before.json", saved)
    assert gates(project.run("--evals-baseline=before.json"))["given.baseline"] == "passed"
    project.write("before.json", saved.replace('"format": 1', '"format": 2'))
    assert "Upgrade pytest-verdict" in project.run("--evals-baseline=before.json").text


@pytest.mark.parametrize("flag", ["--evals-baseline=absent", "--evals-baseline=absent.json"])
def test_a_missing_baseline_is_an_error(project, flag):
    scored_suite(project, [1], ENTRY)
    result = project.run(flag)
    assert (result.ret, "absent" in result.text) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.slow
def test_a_whole_suite_cannot_go_missing_unnoticed(project):
    scored_suite(project, [1], ENTRY)
    scored_suite(project, [1], ENTRY, name="t")
    project.run("--evals-label=main")
    project.run("--evals-label=main", "--deselect=t.eval.yaml")
    (project.path / "t.eval.yaml").unlink()
    result = project.run("--evals-baseline=main")
    assert (result.ret, gates(result, 1)) == (1, {"baseline": "incomplete"})
    result.stdout.fnmatch_lines(["FAILED t.eval.yaml::gate[[]baseline[]] - incomplete*"])
    assert project.run("--evals-baseline=main", "s.eval.yaml").ret == 0
    project.run("--evals-baseline=main", "--evals-label=main", "--evals-accept-baseline")
    assert project.run("--evals-baseline=main").ret == 0


@pytest.mark.slow
def test_a_suite_of_the_baseline_cannot_be_skipped_or_lost_in_shards(project):
    scored_suite(project, [1], ENTRY)
    scored_suite(project, [1], ENTRY, name="t")
    project.run("--evals-label=main")
    project.write(
        "conftest.py",
        """
        def pytest_itemcollected(item):
            if item.nodeid.startswith("t."):
                item.add_marker("skip")
        """,
    )
    assert project.run("--evals-baseline=main").ret == 1
    (project.path / "t.eval.yaml").unlink()
    assert project.run("--evals-shard=1/1", "--evals-json=1.json").ret == 0
    assert [main(["merge", "1.json", *flags]) for flags in ([], ["--baseline=main"])] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("unanswerable", "broke"), [(False, 6), (True, 0)])
def test_an_abstention_is_a_case_that_broke_unless_it_is_right(project, unanswerable, broke):
    def rows(score):
        return [{"score": score, "unanswerable": unanswerable, "tags": "t"}] * 6 + [1] * 30

    result, change = against(project, rows(1), rows("n/a"))
    assert len(change["metrics"]["given"]["broke"]) == len(change["moved"]) == broke
    assert gates(result)["given.baseline"] == ("failed" if broke else "passed")


@pytest.mark.slow
def test_a_failed_gate_shows_both_answers(project):
    before, after = {"score": 1, "answer": "In 30 days."}, {"score": 0, "answer": "In 9 days."}
    result, _ = against(project, [before] * 5, [after] * 5)
    assert "In [-30-] days." in result.text
    assert result.data["suites"][0]["gates"][1]["causes"] == [f"c{n}" for n in range(5)]

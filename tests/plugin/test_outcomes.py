"""Thresholds, gates and tolerance, with a metric that reads its score from the row."""

import pytest
from support.projects import cases, gates
from support.suites import scored_suite


def test_a_case_below_its_threshold_fails_its_item(project):
    scored_suite(project, [1, 0.5], "0.7")
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    assert result.ret == 1
    assert result.data["verdict"] == "failed"


def test_a_mean_gate_tolerates_a_low_case_and_decides(project):
    scored_suite(project, [1, 1, 0.5], "{threshold: 0.9, mean: 0.8}")
    result = project.run("-x", "-rx", "-v")
    result.assert_outcomes(passed=3, xfailed=1)
    assert (result.ret, result.data["verdict"]) == (0, "passed")
    result.stdout.fnmatch_lines(
        [
            "s.eval.yaml::gate[[]given.mean[]] PASSED*[[]100%[]]",
            "XFAIL s.eval.yaml::c2 - tolerated, gate[[]given.mean[]] decides: given 0.50 is below*",
        ]
    )
    assert "[100%]" not in result.text.partition("gate[given.mean] PASSED")[0]


def test_a_failed_gate_is_a_failed_test_that_names_the_lowest_cases(project):
    scored_suite(project, [1, 0.2, 0.5], "{mean: 0.8}")
    result = project.run()
    result.assert_outcomes(passed=1, xfailed=2, failed=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["given mean 0.57 is below 0.8 (over 3 cases)", "  c1 0.20*"])


@pytest.mark.parametrize(("bar", "status"), [(0.75, "passed"), (0.76, "failed")])
def test_pass_rate(project, bar, status):
    scored_suite(project, [1, 0.9, 0.8, 0], f"{{threshold: 0.8, pass_rate: {bar}}}")
    assert gates(project.run()) == {"given.pass_rate": status}


def test_a_mean_exactly_at_the_bar_passes_despite_rounding(project):
    scored_suite(project, [0.7, 0.1, 0.7, 0.1, 0.4], "{mean: 0.4}")
    assert gates(project.run()) == {"given.mean": "passed"}


def test_a_near_miss_is_shown_with_enough_digits(project):
    scored_suite(project, [0.7999], "{mean: 0.8}")
    project.run().stdout.fnmatch_lines(["given mean 0.7999 is below 0.8*"])


@pytest.mark.parametrize("value", [0.5, "n/a"])
def test_a_critical_row_is_never_tolerated(project, value):
    scored_suite(project, [1] * 9 + [{"score": value, "critical": True}], "{mean: 0.5}")
    result = project.run()
    assert cases(result)["c9"]["outcome"] == "failed"
    assert (result.ret, gates(result)["given.mean"]) == (1, "passed")
    assert "a critical case" in result.text


def test_an_error_fails_its_item_and_makes_the_gate_incomplete(project):
    scored_suite(project, [1, 1, "raise"], "{mean: 0.5}")
    result = project.run()
    result.assert_outcomes(passed=2, failed=2)
    assert gates(result) == {"given.mean": "incomplete"}
    assert result.data["verdict"] == "incomplete"
    summary = result.data["suites"][0]["metrics"]["given"]
    assert (summary["scored"], summary["errors"]) == (2, 1)


def test_nothing_to_judge_is_an_xfail_that_is_left_out_of_the_mean(project):
    scored_suite(project, [0.8] * 4 + ["n/a"], "{mean: 0.8}")
    result = project.run()
    result.assert_outcomes(passed=6, xfailed=1)
    assert gates(result) == {"given.mean": "passed", "max_not_applicable": "passed"}


def test_too_much_that_is_not_applicable_fails_a_gate_of_that_name(project):
    scored_suite(project, [1, 1, "n/a"], "0.7")
    result = project.run()
    assert (result.ret, gates(result)) == (1, {"max_not_applicable": "failed"})
    assert project.run("--evals-gate=max_not_applicable=0.5").ret == 0


def test_a_gate_with_no_score_at_all_is_incomplete(project):
    scored_suite(project, ["n/a"], "{mean: 0}", extra="max_not_applicable: 1")
    result = project.run()
    assert (result.ret, gates(result)["given.mean"]) == (1, "incomplete")


@pytest.mark.slow
def test_a_selection_is_partial_and_tolerates_nothing(project):
    scored_suite(project, [1, 1, {"score": 0.5, "tags": "billing"}], "{mean: 0.5}")
    result = project.run("-k", "billing")
    result.assert_outcomes(failed=1, skipped=1, deselected=2)
    result = project.run("s.eval.yaml::c0")
    assert (result.ret, result.data["verdict"]) == (0, "partial")
    assert gates(result) == {"given.mean": "skipped"}
    result.stdout.fnmatch_lines(["*partial: 1 of 3 cases selected, so gates are skipped"])


@pytest.mark.parametrize(
    ("entry", "expected"),
    [("{mean: 0.5}", {"given.mean": "incomplete"}), ("0.5", {"complete": "incomplete"})],
)
def test_a_case_skipped_later_is_never_green(project, entry, expected):
    scored_suite(project, [1, 0], entry)
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def skip_one(request):
            if request.node.name == "c1":
                pytest.skip("not today")
        """,
    )
    result = project.run()
    assert (result.ret, gates(result)) == (1, expected)


@pytest.mark.slow
def test_a_gate_on_a_tag_covers_only_that_tag(project):
    rows = [{"score": 0.6, "tags": "Billing"}, {"score": 1, "tags": "billing"}, 0.6]
    scored_suite(project, rows, "{tags: {billing: {mean: 0.8}}}")
    result = project.run()
    assert gates(result) == {"given.mean@billing": "passed"}
    assert [case["outcome"] for case in cases(result).values()] == ["tolerated", "passed", "failed"]
    assert result.data["suites"][0]["metrics"]["given"]["by_tag"]["Billing"]["mean"] == 0.8
    assert gates(project.run("--evals-gate=given.mean@billing=0.9")) == {
        "given.mean@billing": "failed"
    }


@pytest.mark.slow
def test_a_gate_that_no_suite_can_take_is_refused(project):
    scored_suite(project, [1], "0.5")
    for gate in ("gven=0.9", "given.mean@nothing=0.9", "faithfulness=0.9"):
        result = project.run(f"--evals-gate={gate}")
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert "no suite has what" in result.text


def test_a_gate_on_planted_faults_is_refused_where_only_a_comparison_runs(project):
    rows = "cases: [{input: q, old: a, new: a, expected: a}]"
    project.write("s.eval.yaml", f"{rows}\ncandidates: [old, new]\nmetrics: [contains]")
    result = project.run("--evals-mutate", "--evals-gate=min_caught=0.9")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "no suite has what min_caught needs" in result.text


def test_the_node_id_of_a_gate_selects_its_suite(project):
    scored_suite(project, [1, 0.5], "{mean: 0.9}")
    project.run("s.eval.yaml::gate[given.mean]").assert_outcomes(passed=1, xfailed=1, failed=1)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_last_failed_reruns_the_suite_of_a_failed_gate(project, workers):
    scored_suite(project, [1, 0.5], "{mean: 0.9}")
    project.write("test_other.py", "def test_other(): pass")
    project.run("-n", workers)
    project.run("-k", "c0")  # Skips the gate, which must not count as mending it.
    scored_suite(project, [1, 0.5, 1], "{mean: 0.9}")
    result = project.run("--lf", "-n", workers)
    assert gates(result) == {"given.mean": "failed"}
    assert result.parseoutcomes()["passed"] == 2
    scored_suite(project, [1, 1, 1], "{mean: 0.9}")
    assert project.run("--lf").ret == 0
    assert project.run("--lf", "--lfnf=none").parseoutcomes().get("passed") is None


def test_junit_has_the_scores_and_the_gate(project):
    from xml.etree import ElementTree

    scored_suite(project, [1, 0.25], "{mean: 0.9}")
    project.run("--junitxml=junit.xml")
    tests = {
        t.get("name"): t for t in ElementTree.parse(project.path / "junit.xml").iter("testcase")
    }
    assert tests["c1"].find("properties/property").attrib == {"name": "given", "value": "0.25"}
    assert tests["c1"].find("skipped").get("type") == "pytest.xfail"
    assert "is below 0.9" in tests["gate[given.mean]"].find("failure").text


def test_exitfirst_leaves_a_run_that_is_marked_incomplete(project):
    scored_suite(project, [0, 1, 1], "0.5")
    result = project.run("-x")
    result.assert_outcomes(failed=1)
    assert result.data["verdict"] == "incomplete"

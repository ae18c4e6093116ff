"""Old results never pass for new, and one that is damaged or cannot be written costs no other."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.suites import scored_suite

from pytest_verdict.cli.main import main
from pytest_verdict.core.run import Run

pytestmark = pytest.mark.slow
REPORTS = ["--evals-json=r.json", "--evals-markdown=r.md", "--evals-html=r.html"]


def reports(project):
    return sorted(path.name for path in project.path.glob("r.*"))


@pytest.mark.parametrize(
    "flag",
    [
        "--evals-baseline=absent",
        "--evals-budget=lots",
        "--no-such-flag",
        "absent.py",
        "--confcutdir=.",
    ],
)
def test_a_run_that_never_starts_leaves_no_old_report(project, flag):
    scored_suite(project, [1], "0.7")
    for name in ("r.json", "r.md", "r.html"):
        project.write(name, "passed")
    if flag == "--confcutdir=.":
        project.write("conftest.py", "import absent")
    assert project.run(*REPORTS, flag).ret == pytest.ExitCode.USAGE_ERROR
    assert reports(project) == []


def test_old_reports_are_gone_before_the_first_case_but_not_for_a_listing(project):
    project.write("r.md", "passed")
    project.write("test_x.py", "import os\ndef test_it(judge): assert not os.path.exists('r.md')")
    project.run("--evals-markdown=r.md", "--collect-only")
    assert reports(project) == ["r.md"]
    project.run("--evals-markdown=r.md").assert_outcomes(passed=1)


def test_a_failed_run_is_a_baseline_only_when_it_is_accepted(project):
    entry = "{pass_rate: 0.6}"
    scored_suite(project, [1] * 20, entry)
    project.run("--evals-label=main")
    scored_suite(project, [0] * 12 + [1] * 8, entry)
    assert "--evals-accept-baseline" in project.run("--evals-label=main").text
    scored_suite(project, [0] * 7 + [1] * 13, entry)
    assert project.run("--evals-baseline=main").ret == 1
    accepting = ["--evals-baseline=main", "--evals-label=main", "--evals-accept-baseline"]
    assert project.run(*accepting).ret == 1
    assert project.run("--evals-baseline=main").ret == 0


def test_a_run_with_an_error_is_no_baseline_even_if_accepted(project):
    scored_suite(project, [1, "raise"], "0.7")
    project.run("--evals-label=main", "--evals-accept-baseline")
    assert project.run("--evals-baseline=main").ret == pytest.ExitCode.USAGE_ERROR


def test_a_file_that_is_its_own_baseline_is_kept_from_a_failed_run(project):
    both = ["--evals-baseline=b.json", "--evals-json=./b.json"]
    scored_suite(project, [1] * 8, "{mean: 0}")
    project.run(both[1])
    scored_suite(project, [0] * 8, "{mean: 0}")
    assert [project.run(*both).ret for _ in range(2)] == [1, 1]
    project.run(*both, "--evals-accept-baseline")
    assert project.run(*both).ret == 0


def test_a_shard_of_an_unknown_commit_is_refused_and_leaves_no_old_report(project, capsys):
    scored_suite(project, [1] * 4, "0.7")
    for index, commit in ((1, "abc"), (2, None)):
        data = project.run(f"--evals-shard={index}/2").data
        project.write(f"{index}.json", json.dumps({**data, "commit": commit}))
    project.write("r.md", "passed")
    assert (main(["merge", "1.json", "2.json", "--markdown=r.md"]), reports(project)) == (2, [])
    assert "is unknown" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["merge", "report"])
def test_a_report_never_overwrites_its_input(project, command):
    scored_suite(project, [1], "0.7")
    project.run("--evals-json=k.json")
    assert main([command, "k.json", "--html=./k.json"]) == 2
    assert Run.read(Path("k.json")).verdict == "passed"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_one_report_that_cannot_be_written_costs_no_other(project):
    scored_suite(project, [1], "0.7")
    (project.path / "r.json").symlink_to("/dev/full")
    result = project.run(*REPORTS)
    assert (result.ret, reports(project)) == (1, ["r.html", "r.json", "r.md"])
    result.stdout.fnmatch_lines(["Saved run*", "Not written: *r.json*No space left*"])


@pytest.mark.parametrize("outline", ["'{'", "CAST(x'ff' AS TEXT)", """'{"format": 2}'"""])
def test_a_damaged_run_is_named_and_the_others_are_listed(project, capsys, outline):
    scored_suite(project, [1], "0.7")
    sound, damaged = (project.run().data["run_id"] for _ in range(2))
    with closing(sqlite3.connect(".evals/history.db")) as database, database:
        database.execute(f"UPDATE runs SET outline = {outline} WHERE id = ?", [damaged])
        database.execute("UPDATE run_bodies SET body = x'0000' WHERE id = ?", [damaged])
    capsys.readouterr()
    assert main(["runs"]) == 0
    listing = capsys.readouterr()
    assert (sound in listing.out, damaged in listing.err) == (True, True)
    assert main(["show", "latest"]) == 2
    assert f"run {damaged}: This saved run is damaged." in capsys.readouterr().err

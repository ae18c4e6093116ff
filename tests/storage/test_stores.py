"""The same tests on SQLite and PostgreSQL."""

import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.suites import scored_suite

from pytest_verdict.cli.main import main
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.history import History
from pytest_verdict.storage.store import connect

JUDGED = "cases: [{id: one, answer: It is., contexts: x}]\nmetrics: [faithfulness]\n"
JUDGE = "--evals-judge=openai:gpt-6-luna"


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, project, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("EVALS_STORE", request.getfixturevalue("postgres"))
    return Settings.resolve(project.path, {})


@pytest.fixture
def verdict(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(list(arguments)) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


@pytest.mark.slow
def test_a_run_comes_back_whole_by_id_label_or_prefix(project, settings):
    scored_suite(project, [1, {"score": 0.5, "answer": "nul \0 % ? é"}], "{mean: 0.5}")
    data = project.run("--evals-label=it's 100%").data
    with History(settings) as history:
        for reference in (data["run_id"], data["run_id"][:-2], "it's 100%", "latest"):
            assert history.load(reference).model_dump(mode="json") == data
        (outline,) = history.runs()
    assert (outline.suites[0].cases, outline.suites[0].size) == ([], 2)
    assert outline.suites[0].metrics["given"].mean == 0.75


@pytest.mark.slow
def test_the_commands(project, settings, verdict):
    assert "`pytest --evals` makes one" in verdict("runs")
    scored_suite(project, [1, 1, 1], "{mean: 0.1}", extra="generator: bot-v1")
    first = project.run("--evals-label=main").data["run_id"]
    scored_suite(project, [1, {"score": 0.2, "answer": "\x1b[2Jred"}, 0.5], "{mean: 0.1}")
    second, third = project.run().data["run_id"], project.run().data["run_id"]
    listed = verdict("runs")
    assert listed.index(third) < listed.index(second) < listed.index(first)
    assert "bot-v1" in listed
    page = verdict("show", second, "--limit=1", "--metric=given")
    assert "s.eval.yaml::c1 (tolerated)" in page
    assert "\\x1b[2Jred" in page
    assert "s.eval.yaml::c2" in verdict("show", second, "--limit=1", "--page=2")
    assert "Did you mean 'given'?" in verdict("show", second, "--metric=gven", status=2)
    assert "c2 broke: given 1.00 -> 0.50" in verdict("compare", "main", second)
    assert "Deleted 0 runs" in verdict("prune", "--older-than=1")
    assert "Deleted 1 run, and kept 2" in verdict("prune", "--keep=1")
    assert "There is no run" in verdict("show", second, status=2)


@pytest.mark.slow
def test_eight_processes_saving_at_once_lose_no_run(project, settings):
    script = """
import pathlib, sys
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.history import History
print(flush=True)
sys.stdin.read()
for _ in range(10):
    with History(Settings.resolve(pathlib.Path.cwd(), {})) as history:
        history.save(Run())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    savers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(8)]
    for saver in savers:
        saver.stdout.readline()
        saver.stdout.close()
    for saver in savers:
        saver.stdin.close()
    assert [saver.wait() for saver in savers] == [0] * 8
    with History(settings) as history:
        assert history.count() == 80


def test_schemas_migrate_forwards_and_refuse_a_newer_one(settings):
    steps = ["CREATE TABLE notes (a TEXT)", "ALTER TABLE notes ADD COLUMN b TEXT"]
    with closing(connect(settings, "history")) as database:
        database.migrate("notes", steps[:1])
        database.execute("INSERT INTO notes VALUES (?)", ["kept"])
        with pytest.raises(StorageError):
            database.migrate("notes", [*steps, "NOT SQL"])
        database.migrate("notes", steps)
        assert database.execute("SELECT a, b FROM notes") == [("kept", None)]
        with pytest.raises(StorageError, match="Upgrade pytest-verdict"):
            database.migrate("notes", steps[:1])


@pytest.mark.slow
def test_the_cache_and_ledger_are_kept_there_too(project, settings, wire, verdict, monkeypatch):
    project.write("s.eval.yaml", JUDGED)
    project.run(JUDGE, "--evals-total-budget=1")
    if settings.store:
        assert not Path(".evals").exists()
        monkeypatch.setenv("EVALS_HOME", "a-colleagues")
    assert project.run(JUDGE).data["usage"]["cached"] == len(wire.requests) == 1
    assert "gpt-6-luna" in verdict("budget")
    assert "gpt-6-luna" in verdict("cache")


def test_no_store_and_no_cache_keep_no_text(project, wire):
    project.write("s.eval.yaml", JUDGED.replace("It is.", "It is confidential."))
    assert project.run(JUDGE, "--evals-store=none", "--evals-cache=off").ret == 0
    kept = [path.read_bytes() for path in Path(".evals").iterdir()]
    assert not any(b"confidential" in content for content in kept)
    assert not Path(".evals/history.db").exists()


@pytest.fixture
def store_that_is_down():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"--evals-store=postgresql://me:hunter2@127.0.0.1:{unlistening.getsockname()[1]}/db"


@pytest.mark.slow
def test_when_the_store_is_down_the_run_is_kept_locally(project, wire, store_that_is_down, verdict):
    project.write("s.eval.yaml", JUDGED)
    result = project.run(JUDGE, store_that_is_down)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Warning: the run was not saved there*", "Saved run * locally*"])
    assert "hunter2" not in result.text
    assert result.data["run_id"] in verdict("runs")


def test_a_shared_cap_that_cannot_be_checked_stops_the_spending(project, wire, store_that_is_down):
    project.write("s.eval.yaml", JUDGED)
    assert project.run(JUDGE, store_that_is_down, "--evals-total-budget=5").ret == 1
    assert wire.requests == []


def test_an_unwritable_report_is_refused_before_any_spending(project, wire):
    project.write("s.eval.yaml", JUDGED)
    result = project.run(JUDGE, "--evals-json=s.eval.yaml/result.json")
    assert (result.ret, wire.requests) == (pytest.ExitCode.USAGE_ERROR, [])

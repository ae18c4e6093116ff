"""What any release has stored must open whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.projects import cases, gates

from pytest_verdict import RecordStore
from pytest_verdict.cli.main import main
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.history import History

RELEASES = sorted(Path(__file__).with_name("samples").iterdir())
ANSWERS = {"window": "Returns take 30 days.", "cost": "Returns are free."}


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda folder: folder.name)
def stored(request, project):
    """The sample's result file, with the whole sample as the project."""
    shutil.copytree(request.param, project.path, dirs_exist_ok=True)
    return json.loads(Path("result.json").read_bytes())


def restore(part):
    Path(".evals").mkdir(exist_ok=True)
    with closing(sqlite3.connect(f".evals/{part}.db")) as database:
        database.executescript(Path(f"{part}.sql").read_text(encoding="utf-8"))


def leaves(data, path=()):
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(value, (*path, key))
    else:
        yield path, data


def lost(stored, opened):
    return set(leaves(stored)) - set(leaves(opened))


def answers(result):
    return {name: case["actual_output"] for name, case in cases(result).items()}


def test_result_file(stored):
    assert lost(stored, Run.read(Path("result.json")).model_dump(mode="json")) == set()
    assert main(["report", "result.json", "--html=report.html"]) == 0
    assert "Returns are free." in Path("report.html").read_text(encoding="utf-8")


def test_history(stored, project, capsys):
    restore("history")
    with History(Settings(root=project.path)) as history:
        gone = lost(stored, history.load("main").model_dump(mode="json"))
    # Planted faults are never saved there.
    assert [path for path, _ in gone if "planted" not in path[4:5]] == []
    assert main(["runs"]) == 0
    assert stored["run_id"] in capsys.readouterr().out


@pytest.mark.slow
def test_cassette_and_baseline(project):
    offline = ["--evals-offline", "--evals-cassette=cassette.json"]
    result = project.run("replayed.eval.yaml", *offline, "--evals-baseline=result.json")
    assert (result.ret, answers(result)) == (0, ANSWERS)


@pytest.mark.slow
def test_cache(project, monkeypatch):
    restore("cache")
    monkeypatch.setenv("OPENAI_BASE_URL", Path("base-url.txt").read_text(encoding="utf-8"))
    result = project.run("replayed.eval.yaml", "--evals-offline")
    assert (result.ret, answers(result)) == (0, ANSWERS)


def test_ledger(capsys):
    restore("ledger")
    with closing(sqlite3.connect(".evals/ledger.db")) as database:
        spending = database.execute("SELECT model, calls FROM spending").fetchall()
    assert main(["budget"]) == 0
    shown = {tuple(line.split()[:2]) for line in capsys.readouterr().out.splitlines()}
    assert [(model, str(calls)) in shown for model, calls in spending] == [True, True]


@pytest.mark.slow
def test_authored_metric(project, wire, stored):
    result = project.run("judged.eval.yaml", "--evals-judge=openai:gpt-4.1")
    [then] = (suite for suite in stored["suites"] if suite["name"] == "judged.eval.yaml")
    assert result.data["suites"][0]["metrics"]["tone"] == then["metrics"]["tone"]


@pytest.mark.slow
@pytest.mark.parametrize("stored", RELEASES[1:], indirect=True, ids=lambda folder: folder.name)
def test_known_failures_and_labels(project):
    result = project.run("accepted.eval.yaml", "--evals-offline", "--evals-cassette=cassette.json")
    assert (result.ret, gates(result)) == (0, {"no_new_failures": "passed"})
    assert result.data["suites"][0]["metrics"]["contains"]["agreement"]["labelled"] == 1


@pytest.mark.parametrize("stored", RELEASES[1:], indirect=True, ids=lambda folder: folder.name)
def test_batches(wire, capsys):
    restore("ledger")
    with closing(sqlite3.connect(".evals/ledger.db")) as database:
        [(model, size)] = database.execute("SELECT model, size FROM batches").fetchall()
    # It is listed, though the service that had it is gone.
    assert main(["batch"]) == 1
    assert [
        line
        for line in capsys.readouterr().out.splitlines()
        if {model, str(size)} <= {*line.split()}
    ]


def test_records(project):
    store = RecordStore("records")
    files = list(Path("records").glob("*/ev_*.json"))
    assert len(files) == 2
    for file in files:
        assert lost(json.loads(file.read_bytes()), store.get(file.stem).record) == set()
    assert project.run("records").ret == 0

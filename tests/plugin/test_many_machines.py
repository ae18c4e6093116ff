import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.projects import gates
from support.suites import scored_suite
from support.wire import faithful_unless

from pytest_verdict.cli.main import main
from pytest_verdict.core.run import Run

SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""


@pytest.fixture
def remote_workers(project, wire, tmp_path_factory):
    """Flags for two socket servers, each with its own copy of the project and its own state."""

    def start():
        flags = ["--dist=load"]
        for _ in range(2):
            folder = tmp_path_factory.mktemp("machine") / "project"
            shutil.copytree(project.path, folder, ignore=shutil.ignore_patterns(".evals"))
            environment = {k: v for k, v in os.environ.items() if not k.startswith("EVALS_")}
            server = subprocess.Popen(
                [sys.executable, "-c", SERVER], cwd=folder, env=environment, stdout=subprocess.PIPE
            )
            servers.enter_context(server)
            servers.callback(server.kill)
            flags.append(f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir=.")
        return flags

    with ExitStack() as servers:
        yield start


def judged_suite(project):
    rows = [{"id": f"c{n}", "answer": f"It is {n}.", "contexts": "x"} for n in range(30)]
    project.rows("rows.jsonl", rows)
    project.write("s.eval.yaml", "cases: rows.jsonl\nmetrics: {faithfulness: {mean: 0.5}}")


@pytest.mark.slow
def test_remote_workers_give_the_same_results(project, wire, remote_workers, monkeypatch):
    wire.reply = faithful_unless("2")
    judged_suite(project)
    monkeypatch.setenv("EVALS_JUDGE", "openai:gpt-6-luna")
    remote = project.run(*remote_workers(), subprocess=True)
    assert remote.ret == 0
    assert remote.data["suites"] == project.run().data["suites"]


@pytest.mark.slow
def test_the_budget_holds_with_no_shared_disk(project, wire, remote_workers):
    judged_suite(project)
    flags = ["--evals-judge=openai:x", "--evals-price=1,0", "--evals-budget=0.008"]
    result = project.run(*flags, *remote_workers(), subprocess=True)
    assert 0.004 < wire.stats.input_tokens / 1e6 <= 0.008
    assert result.data["usage"]["cost_usd"] == pytest.approx(wire.stats.input_tokens / 1e6)
    assert gates(result) == {"faithfulness.mean": "incomplete"}


def run_shards(project, total, *flags):
    for index in range(1, total + 1):
        result = project.run(f"--evals-shard={index}/{total}", f"--evals-json={index}.json", *flags)
        assert result.ret == 0
    return [f"{index}.json" for index in range(1, total + 1)]


@pytest.mark.slow
def test_shards_tolerate_and_the_merge_gates(project, capsys):
    scored_suite(project, [1, 0.5] * 6, "{mean: 0.8}")
    files = run_shards(project, 3)
    assert {Run.read(project.path / name).verdict for name in files} == {"partial"}
    assert main(["merge", *files, "--json=all.json"]) == 1
    assert "given mean 0.75 is below 0.8" in capsys.readouterr().out
    merged = Run.read(project.path / "all.json").model_dump(mode="json")
    assert merged["suites"] == project.run().data["suites"]


@pytest.mark.slow
def test_a_shard_with_no_cases_passes_and_a_missing_one_fails_the_merge(project, capsys):
    scored_suite(project, [1], "{mean: 0.8}")
    files = run_shards(project, 2)
    assert main(["merge", *files]) == 0
    assert [main(["merge", name]) for name in files] == [1, 1]
    assert "1 of 1 case gave no result" in capsys.readouterr().out


def test_a_new_row_moves_no_other(project):
    def first_shard(rows):
        scored_suite(project, [{"id": name, "score": 1} for name in rows], "1")
        return {case["id"] for case in project.run("--evals-shard=1/2").data["suites"][0]["cases"]}

    assert first_shard("abcdefgh") == first_shard("zabcdefgh") - {"z"}


@pytest.mark.slow
def test_shards_of_different_suites_are_refused(project, capsys):
    scored_suite(project, [1, 1], "{mean: 0.8}")
    files = run_shards(project, 2)
    project.run("--evals-shard=2/2", "--evals-json=2.json", "--evals-gate=given=0.1")
    assert main(["merge", *files]) == 2
    assert "differ in their gates" in capsys.readouterr().err


@pytest.mark.slow
def test_the_merge_cannot_forget_the_regression_gate(project, capsys):
    scored_suite(project, [1] * 8, "{mean: 0}")
    project.run("--evals-label=main")
    scored_suite(project, [0.5] * 8, "{mean: 0}")
    files = run_shards(project, 2, "--evals-baseline=main")
    assert main(["merge", *files]) == 2
    assert main(["merge", *files, "--baseline=main"]) == 1
    assert "given dropped: 1.00 before, 0.50 now" in capsys.readouterr().out

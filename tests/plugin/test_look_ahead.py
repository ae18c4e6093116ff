"""Work runs ahead of pytest, in one process and under xdist, and is never done twice."""

import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from support.projects import cases, gates
from support.suites import scored_suite
from support.wire import faithful_unless

from pytest_verdict.core.run import Run

JUDGE = "--evals-judge=openai:gpt-6-luna"
LOGGING_BOT = """
import os, pathlib, threading, time

def answer(question):
    with open(pathlib.Path(__file__).with_name("calls.log"), "a") as log:
        print(question, threading.current_thread().name, os.environ.get("UP"), file=log)
    time.sleep(0.01)
    return "a"
"""


def calls(project):
    return [line.split() for line in (project.path / "calls.log").read_text().splitlines()]


def logging_suite(project, rows, name="s"):
    scored_suite(project, rows, "0.5", extra="target: bot:answer", name=name)
    project.write("bot.py", LOGGING_BOT)


def judged_suite(project, size):
    rows = [
        {"id": f"c{n}", "answer": f"It is {n}. It is {n % 5}x.", "contexts": "x"}
        for n in range(size)
    ]
    project.rows("rows.jsonl", rows)
    project.write("s.eval.yaml", "cases: rows.jsonl\nmetrics: {faithfulness: {mean: 0.8}}")


def test_targets_run_together_up_to_the_limit(project):
    scored_suite(project, [1] * 12, "1", extra="target: bot:answer")
    project.write(
        "bot.py",
        """
        import threading
        four_at_once, room = threading.Barrier(4, timeout=20), threading.Semaphore(4)

        def answer(question):
            assert room.acquire(blocking=False), "a fifth call"
            four_at_once.wait()
            room.release()
            return "a"
        """,
    )
    project.run("--evals-concurrency=4").assert_outcomes(passed=12)


@pytest.mark.slow
def test_xdist_gives_the_same_results_with_no_call_made_twice(project, wire):
    wire.reply, wire.latency = faithful_unless("3x"), 0.05
    judged_suite(project, 150)
    flags = (JUDGE, "--evals-cache=off", "--evals-concurrency=7")
    alone = project.run(*flags)
    wire.reset()
    spread = project.run(*flags, "-n2")
    assert spread.data["suites"] == alone.data["suites"]
    spread.assert_outcomes(passed=121, xfailed=30)
    assert len(wire.requests) == spread.data["usage"]["calls"] == 150
    # More than two items a worker, so its private queue is still being read.
    assert 4 < wire.stats.peak_in_flight <= 7


@pytest.mark.slow
def test_more_workers_than_the_limit_take_turns(project, wire):
    wire.latency = 0.1
    judged_suite(project, 12)
    assert project.run(JUDGE, "--evals-concurrency=1", "-n2").ret == 0
    assert wire.stats.peak_in_flight == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["worksteal", "loadfile"])
def test_a_chosen_dist_mode_is_respected(project, mode):
    logging_suite(project, [1] * 40)
    result = project.run("-n2", f"--dist={mode}", "-v")
    assert "ToppedUp" not in result.text
    assert Counter(question for question, *_ in calls(project)) == {f"q{n}": 1 for n in range(40)}


@pytest.mark.slow
def test_a_crashed_worker_makes_the_gate_incomplete(project):
    scored_suite(project, [1] * 6, "{mean: 0.5}")
    crash = "import os\ndef pytest_runtest_call(item):\n    if item.name == 'c1': os._exit(1)"
    project.write("conftest.py", crash)
    result = project.run("-n2")
    assert (result.ret, result.data["verdict"]) == (1, "incomplete")
    assert gates(result) == {"given.mean": "incomplete"}
    assert result.data["suites"][0]["missing"] == ["c1"]


def test_deselected_and_skipped_cases_are_never_run(project):
    logging_suite(project, [1] * 4)
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            items[1].add_marker(pytest.mark.skipif(True, reason="not this one"))
        """,
    )
    project.run("-k", "not c2")
    assert sorted(question for question, *_ in calls(project)) == ["q0", "q3"]


def test_a_target_runs_only_while_its_own_module_fixture_is_up(project):
    logging_suite(project, [1] * 3, "s")
    logging_suite(project, [{"input": f"t{n}", "score": 1} for n in range(3)], "t")
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True, scope="module")
        def server(request):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("UP", request.path.name[0])
                yield
        """,
    )
    assert project.run().ret == 0
    assert {(question[0], up) for question, _, up in calls(project)} == {("q", "s"), ("t", "t")}


@pytest.mark.slow
def test_under_a_function_scoped_fixture_a_target_runs_inside_its_item(project):
    logging_suite(project, [1] * 3)
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def fresh_database(request, monkeypatch):
            monkeypatch.setenv("UP", request.node.name)
        """,
    )
    result = project.run(subprocess=True)
    assert calls(project) == [[f"q{n}", "MainThread", f"c{n}"] for n in range(3)]
    assert result.text.count("because of the function-scoped fixture fresh_database") == 1


@pytest.mark.slow
def test_pdb_stops_in_the_users_own_frame(project):
    scored_suite(project, [1], "1", extra="target: bot:answer")
    project.write("bot.py", "def answer(question):\n    secret = 'inside'\n    raise KeyError")
    command = [sys.executable, "-m", "pytest", "--evals", "--pdb"]
    result = project.pytester.run(*command, stdin=b"p secret.upper()\nc\n")
    result.stdout.fnmatch_lines(["*one case at a time, because of --pdb*", "*'INSIDE'*"])


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_exitfirst_cancels_the_work_ahead(project, wire, workers):
    wire.reply, wire.latency = faithful_unless("is 0."), 0.3
    judged_suite(project, 200)
    project.write("s.eval.yaml", "cases: rows.jsonl\nmetrics: [faithfulness]")
    project.run(JUDGE, "-x", "--evals-concurrency=2", "-n", workers)
    assert len(wire.requests) < 25


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_leaves_a_report_marked_incomplete(project, wire):
    wire.latency = 0.2
    judged_suite(project, 500)
    flags = ["--evals", JUDGE, "--evals-concurrency=2", "--evals-json=r.json"]
    command = [sys.executable, "-m", "pytest", *flags]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while wire.stats.calls < 8 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    run = Run.read(project.path / "r.json")
    assert (process.returncode, run.verdict) == (2, "incomplete")
    assert 0 < len(run.suites[0].cases) < 100


def test_a_rerun_replaces_the_result(project):
    scored_suite(project, [1], "{mean: 1}", extra="target: bot:answer")
    bot = (
        "tries = []\ndef answer(q):\n    tries.append(q)\n    return f'try {1 / (len(tries) - 1)}'"
    )
    project.write("bot.py", bot)
    result = project.run("-p", "rerunfailures", "--reruns=1")
    assert (result.ret, result.data["verdict"]) == (0, "passed")
    assert cases(result)["c0"]["actual_output"] == "try 1.0"


@pytest.mark.slow
def test_a_target_that_kills_its_worker_does_not_take_them_all(project):
    scored_suite(project, [1] * 12, "{mean: 0.5}", extra="target: bot:answer")
    project.write("bot.py", "import os\ndef answer(q): return os._exit(1) if q == 'q4' else 'a'")
    result = project.run("-n1")
    assert gates(result) == {"given.mean": "incomplete"}
    # The culprit, and at most the one case that was current when it was run ahead.
    assert "c4" in (missing := result.data["suites"][0]["missing"])
    assert len(missing) <= 2


@pytest.mark.slow
def test_a_custom_metric_does_not_race_a_function_scoped_fixture(project):
    scored_suite(project, [1] * 20, "1")
    project.write("scoring.py", "import os\ndef given(case): return os.environ['UP'] == case.id")
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def fresh(request, monkeypatch):
            monkeypatch.setenv("UP", request.node.name)
        """,
    )
    project.run().assert_outcomes(passed=20)

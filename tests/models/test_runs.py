"""Chat judges through the front door: pytest itself, with workers, caps, faults and kills."""

import json
import re
import subprocess
import sys
import time

import pytest
from support.rag_cases import cases
from support.wire import KEY, Respond, faithful_unless

from pytest_verdict.cli.main import main


class Rag:
    """A project with a RAG suite. Calling it runs the suite and returns the result file's data."""

    def __init__(self, project, wire):
        self._project, self._wire = project, wire

    def write(self, count, **suite):
        rows = [{"id": f"case-{n}", **case} for n, case in enumerate(cases(count))]
        self._project.rows("cases.jsonl", rows)
        usual = {"cases": "cases.jsonl", "judge": "openai:gpt-4.1", "metrics": {"faithfulness": 1}}
        self._project.write("rag.eval.yaml", json.dumps(usual | suite))

    def __call__(self, *flags, exits=0, apart=False):
        self._wire.reset()
        strict = ("-Werror", "-Wignore::pytest.PytestAssertRewriteWarning")
        result = self._project.run(*strict, *flags, subprocess=apart)
        self.output = result.text
        assert result.ret in (exits if isinstance(exits, tuple) else [exits])
        assert "Traceback" not in self.output
        return result.data


@pytest.fixture
def rag(project, wire):
    return Rag(project, wire)


STOPPED = (1, 2)
# The judge's listed price. Given, it saves each new process loading the table.
PRICE = "--evals-price=gpt-4.1=2,8"


def scores(run):
    return [case["scores"]["faithfulness"] for case in run["suites"][0]["cases"] if case["scores"]]


def scored(run):
    return run["suites"][0]["metrics"]["faithfulness"]["scored"]


def billed(wire):
    return (wire.stats.input_tokens * 2 + wire.stats.output_tokens * 8) / 1e6


@pytest.mark.slow
def test_one_lean_call_a_case_serves_two_metrics_and_is_accounted_for(rag, wire):
    rag.write(12, metrics={"faithfulness": 1, "hallucination": 1})
    usage = rag("--evals-cache=off")["usage"]
    assert usage["calls"] == len(wire.requests) == 12
    assert usage["input_tokens"] == wire.stats.input_tokens <= 12 * 1300
    assert usage["cost_usd"] == pytest.approx(billed(wire))
    assert "12 calls" in rag.output


@pytest.mark.slow
def test_a_new_threshold_or_selection_costs_nothing(rag, wire):
    wire.reply = faithful_unless("restocking")
    rag.write(6)
    rag(exits=1)
    assert "restocking" in rag.output
    rag("--evals-metric=faithfulness=0.5", "-k", "case-1")
    assert rag("--evals-metric=faithfulness=0.5")["usage"]["cached"] == 6
    assert not wire.requests


@pytest.mark.slow
def test_an_unchanged_rerun_needs_no_key_and_imports_no_client(rag, pytester, monkeypatch):
    rag.write(2, judge="anthropic", target="openai:gpt-4.1")
    rag()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    pytester.makeconftest(
        """
        import sys

        def pytest_unconfigure():
            print("HEAVY", {"anthropic", "httpx", "httpx2", "genai_prices"} & set(sys.modules))
        """
    )
    assert rag(apart=True)["usage"]["calls"] == 0
    assert "HEAVY set()" in rag.output


@pytest.mark.slow
def test_a_direct_run_imports_one_http_library_and_nothing_of_batches(rag, pytester):
    rag.write(2, judge="openai:gpt-4.1")
    pytester.makeconftest("import sys\ndef pytest_unconfigure(): print(*sys.modules)")
    assert rag(apart=True)["usage"]["calls"] == 2
    heavy = {"httpx2", "httpx", "filelock", "anthropic", "pytest_verdict.models.batch"}
    assert heavy & set(rag.output.split()) == {"httpx2"}


@pytest.mark.slow
def test_a_cassette_recorded_by_workers_replays_with_nothing_else(rag, wire, monkeypatch):
    rag.write(4, judge="azure:judge")
    recorded = rag("--evals-cassette=replies.json", "--evals-cache=off", "--evals-price=2,8", "-n2")
    for name in wire.environment:
        monkeypatch.delenv(name)
    offline = ("--evals-cassette=replies.json", "--evals-offline")
    assert scores(rag(*offline)) == scores(recorded)
    rag.write(5, judge="azure:judge")
    miss = scores(rag(*offline, exits=1))[4]
    assert (miss["status"], "case-4" in miss["reason"]) == ("error", True)


@pytest.mark.slow
def test_a_dry_run_comes_near_the_real_cost_and_takes_off_cache_hits(rag, wire):
    rag.write(2)
    rag()
    rag.write(10)
    estimate = rag("--evals-dry-run")["usage"]
    assert (estimate["calls"], estimate["cached"], wire.requests) == (8, 2, [])
    assert estimate["cost_usd"] == pytest.approx(rag()["usage"]["cost_usd"], rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("cap", ["flag", "suite"])
def test_a_cap_holds_across_workers_and_is_used_up(rag, wire, cap):
    wire.latency = 0.05
    rag.write(40, **{"budget": 0.1} if cap == "suite" else {})
    flags = ["-n4", "--evals-budget=0.1"] if cap == "flag" else ["-n2"]
    run = rag(*flags, PRICE, exits=1)
    refused = [score for score in scores(run) if score["status"] == "error"]
    reservation = max(float(re.search(r"cost \$([\d.]+\d)", s["reason"])[1]) for s in refused)
    assert 0.1 - reservation < billed(wire) <= 0.1
    assert run["usage"]["cost_usd"] == pytest.approx(billed(wire))
    assert (run["verdict"], scored(run) + len(refused)) == ("incomplete", 40)
    assert {score["error"] for score in refused} == {"budget_exceeded"}


@pytest.mark.slow
def test_a_worker_that_dies_does_not_leave_the_others_waiting(rag, project, wire):
    def slow_and_fatal_at_first(prompt, schema):
        wire.latency = 60 if len(wire.requests) == 1 else 0
        if len(wire.requests) == 1:
            project.write("die", "")

    project.write(
        "conftest.py",
        """
        import os, pathlib, threading, time

        def watch():
            while not pathlib.Path("die").exists():
                time.sleep(0.02)
            os.remove("die")
            os._exit(1)

        if os.environ.get("PYTEST_XDIST_WORKER") == "gw0":
            threading.Thread(target=watch, daemon=True).start()
        """,
    )
    wire.reply = slow_and_fatal_at_first
    rag.write(12)
    run = rag("-n1", "--evals-concurrency=1", "--evals-budget=0.06", PRICE, exits=1)
    assert run["verdict"] == "incomplete"
    # The lost call was billed too.
    assert 0.03 < billed(wire) <= 0.06
    assert "budget_exceeded" in {score["error"] for score in scores(run)}


@pytest.mark.slow
def test_a_test_has_a_cap_of_its_own(rag, pytester, wire):
    pytester.makepyfile(
        """
        import pytest
        from pytest_verdict import Case

        def check(judge, text):
            judge.check(Case(input="?", actual_output=text, context=["Yes."]), faithfulness=1)

        @pytest.mark.evals(judge="openai:gpt-4.1", budget=0.0001)
        def test_poor(judge):
            check(judge, "One thing.")

        @pytest.mark.evals(judge="openai:gpt-4.1", budget=0.05)
        def test_rich(judge, budget):
            check(judge, "Another thing.")
            assert 0 < budget.spent_usd < 0.05
        """
    )
    rag(exits=1)
    assert "1 failed, 1 passed" in rag.output
    assert ["Another thing." in call.prompt for call in wire.requests] == [True]


@pytest.mark.slow
def test_the_total_budget_lasts_until_it_is_reset(rag, wire, capsys):
    def verdict(*arguments):
        capsys.readouterr()
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    rag.write(5)
    rag()
    spent = billed(wire)
    assert f"Spent ${spent:.4f}" in verdict("budget")
    rag("--evals-cache=refresh", f"--evals-total-budget={spent}", exits=1)
    assert (wire.requests, "verdict budget reset" in rag.output) == ([], True)
    assert f"from ${spent:.4f}" in verdict("budget", "reset")
    rag("--evals-cache=refresh", f"--evals-total-budget={2 * spent}")
    assert "5 replies cached" in verdict("cache")
    assert main(["cache", "clear", "--model", "gpt-5"]) != 0
    assert "Cleared 5 replies" in verdict("cache", "clear", "--model", "gpt-4.1")
    assert rag()["usage"]["calls"] == 5


def test_looking_at_an_unused_project_leaves_no_file(pytester, capsys):
    assert (main(["cache"]), main(["budget"])) == (0, 0)
    assert "Nothing has been spent" in capsys.readouterr().out
    assert not list(pytester.path.iterdir())


@pytest.mark.slow
def test_a_cap_on_an_unknown_price_is_refused_at_the_start(rag, wire):
    rag.write(2, judge="openai:not-listed")
    rag("--evals-budget=1", exits=(2, 4))
    assert ("--evals-price not-listed=IN,OUT" in rag.output, wire.requests) == (True, [])
    assert rag("--evals-budget=1", "--evals-price=2,8")["usage"]["cost_usd"] == pytest.approx(
        billed(wire)
    )
    assert rag("--evals-cache=off")["usage"]["cost_usd"] is None


@pytest.mark.slow
@pytest.mark.usefixtures("run")  # For its short pauses.
def test_every_case_is_scored_in_spite_of_faults(rag, wire):
    wire.fail_rate, wire.garbage_rate = 0.2, 0.1
    rag.write(60)
    run = rag(PRICE)
    assert scored(run) == 60
    assert run["usage"]["retries"] == wire.stats.faults.total() > 10
    assert run["usage"]["cost_usd"] == pytest.approx(billed(wire))
    assert "Retrying openai:gpt-4.1" in rag.output


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_judge_that_only_talks_garbage_stops_the_run(rag, wire, workers):
    wire.garbage_rate, wire.latency = 1, 0.02
    rag.write(100)
    run = rag(workers, "--evals-concurrency=4", PRICE, exits=STOPPED)
    assert (scored(run), run["verdict"] != "passed") == (0, True)
    assert 20 <= len(wire.requests) < 36
    assert "20 invalid replies" in rag.output


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_bad_key_stops_the_run_and_is_never_shown(rag, pytester, wire, workers):
    wire.key = "another"
    rag.write(100)
    rag(workers, "--evals-concurrency=4", PRICE, exits=STOPPED)
    assert len(wire.requests) <= 4
    assert rag.output.count("Stopped: openai:gpt-4.1 refused the key in OPENAI_API_KEY") == 1
    for file in pytester.path.rglob("*"):
        assert file.is_dir() or KEY.encode() not in file.read_bytes()


def test_a_missing_key_names_its_variable_and_the_env_file(rag, pytester, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    rag.write(3)
    (pytester.path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n", encoding="utf-8")
    rag(exits=STOPPED)
    assert re.search(r"OPENAI_API_KEY.*--evals-env-file", rag.output, re.DOTALL)
    assert scored(rag("--evals-env-file=.env")) == 3


def test_one_refused_case_leaves_the_others_scored(rag, wire):
    blocked = Respond(400, {"error": {"code": "content_filter", "message": "Filtered."}})
    wire.reply = lambda prompt, schema: blocked if re.search(r"[KMRTX]101 ", prompt) else None
    rag.write(3)
    assert [score["status"] for score in scores(rag(exits=1))] == ["passed", "error", "passed"]


@pytest.mark.slow
def test_after_a_kill_only_the_calls_in_flight_are_paid_again(rag, pytester, wire):
    def slow_after_ten(prompt, schema):
        wire.latency = 60 if len(wire.requests) > 10 else 0

    rag.write(14)
    wire.reply = slow_after_ten
    # Room for every call, but not beside the four reservations that the killed run leaves.
    flags = ("--evals-total-budget=0.14", "--evals-concurrency=4", PRICE)
    with_short_lease = (
        "import pytest, pytest_verdict.storage.ledger as ledger;"
        "ledger._LEASE_SECONDS, ledger._RENEW_SECONDS = 1, 0.1; pytest.main()"
    )
    plugins = ("--disable-plugin-autoload", "-pverdict")
    command = [sys.executable, "-c", with_short_lease, "--evals", *plugins, *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while len(wire.requests) < 14 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    wire.reply, wire.latency = None, 0
    run = rag(*flags)
    assert (scored(run), run["usage"]["calls"]) == (14, 4)


@pytest.mark.slow
def test_jev_gives_probabilities_and_is_marked_experimental(rag, wire):
    rag.write(2, judge="jev")
    rag(exits=(2, 4))
    assert "--evals-decomposer" in rag.output
    run = rag("--evals-decomposer=openai:gpt-4.1", "--evals-budget=1")
    assert {claim["probability"] for score in scores(run) for claim in score["claims"]} == {0.95}
    assert (run["usage"]["calls"], "experimental" in rag.output) == (4, True)

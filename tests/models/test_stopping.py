"""Lost replies, signals and storage that fails: nothing is spent unseen, and nothing hangs."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.gateways import MODEL, outcomes, say
from support.rag_cases import cases
from support.wire import DROP, HALF, Respond, in_turn

from pytest_verdict.core.errors import BudgetExceeded, FatalError, InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import current_account
from pytest_verdict.storage import cache, store
from pytest_verdict.storage.cache import Cassette, Replies, stored_calls
from pytest_verdict.storage.database import SQLite
from pytest_verdict.storage.ledger import Ledger

# A call of up to 50 output tokens reserves five cents.
PRICE = (("", 0, 1000),)
PYTEST = [sys.executable, "-mpytest", "--evals", "--disable-plugin-autoload", "-pverdict"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def short(gateway, text="Hello", model=MODEL):
    return say(gateway, text, model, params={"max_tokens": 50})


def ledger_rows(root, **settings):
    with closing(Ledger(Settings(root=root, **settings))) as ledger:
        return ledger.spending()


def holdings(root, **settings):
    with Replies(Settings(root=root, **settings)) as replies:
        return replies.holdings()


@pytest.mark.parametrize("model", [MODEL, pytest.param("anthropic", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("lost", "shown"), [(HALF, 0.15), (Respond(504), 0.15), (DROP, 0), (Respond(502), 0)]
)
def test_a_lost_reply_counts_against_the_cap(run, wire, tmp_path, model, lost, shown):
    wire.reply = lambda *_: lost
    (error,), usage = run(lambda g: outcomes([short(g, model=model)]), price=PRICE, budget=0.16)
    assert (type(error), len(wire.requests)) == (BudgetExceeded, 3)
    assert usage.cost_usd == pytest.approx(shown)
    assert ledger_rows(tmp_path)[0].usd == pytest.approx(0.15)


def test_a_lost_reply_reaches_the_ledger_without_a_cap(run, wire, tmp_path):
    wire.reply = in_turn(HALF)
    assert run(short, price=PRICE)[1].cost_usd == pytest.approx(ledger_rows(tmp_path)[0].usd)
    assert ledger_rows(tmp_path)[0].usd > 0.05


def judged_suite(project, rows):
    project.rows("cases.jsonl", [{"id": f"c{n}", **row} for n, row in enumerate(rows)])
    project.write("s.eval.yaml", f"cases: cases.jsonl\njudge: {MODEL}\nmetrics: [faithfulness]")


@pytest.mark.slow
def test_identical_rows_make_one_call(project, wire):
    wire.latency = 0.05
    judged_suite(project, list(cases(1)) * 100)
    assert project.run().data["usage"]["cached"] == 99
    assert len(wire.requests) == 1


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "workers", "whole_group"),
    [("SIGHUP", 0, True), ("SIGTERM", 2, True), ("SIGINT", 2, False)],
)
def test_a_signal_stops_the_spending_and_keeps_the_books(project, wire, name, workers, whole_group):
    def slow_after_six(prompt, schema):
        wire.latency = 600 if len(wire.requests) > 6 else 0

    def usual_signals():
        signal.signal(getattr(signal, name), signal.SIG_DFL)

    wire.reply = slow_after_six
    judged_suite(project, cases(40))
    flags = ["-pxdist", f"-n{workers}", "--evals-concurrency=4", "--evals-price=2,8"]
    flags += ["--evals-total-budget=5", "--evals-json=r.json", "--evals-cassette=k.json"]
    with subprocess.Popen(PYTEST + flags, start_new_session=True, preexec_fn=usual_signals) as job:
        while len(wire.requests) < 10 and job.poll() is None:
            time.sleep(0.02)
        job.send_signal(getattr(signal, name))
        if whole_group:  # As `timeout` does: the child, and then its group.
            os.killpg(job.pid, getattr(signal, name))
    assert (job.returncode, len(wire.requests)) == (pytest.ExitCode.INTERRUPTED, 10)
    assert json.loads(Path("r.json").read_bytes())["verdict"] == "incomplete"
    assert len(json.loads(Path("k.json").read_bytes())["replies"]) == 6
    (spent,) = ledger_rows(project.path)
    assert (spent.calls, spent.unpriced_calls) == (10, 0)
    assert spent.usd >= (wire.stats.input_tokens * 2 + wire.stats.output_tokens * 8) / 1e6


def test_a_run_leaves_the_signals_as_it_found_them(project):
    project.write("s.eval.yaml", "cases: [{answer: a, expected: a}]\nmetrics: [equals]")
    before = signal.getsignal(signal.SIGTERM)
    assert project.run().ret == 0
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    ["await asyncio.to_thread(hang)", "await asyncio.wrap_future(pool.submit(hang))"],
    ids=["default pool", "pool started at import"],
)
def test_the_process_exits_though_a_target_hangs_in_a_pool(project, call):
    project.write(
        "bot.py",
        f"""
        import asyncio, concurrent.futures, threading
        from pytest_verdict.plugin import process

        process._EXIT_SECONDS = 0.2
        hang, pool = threading.Event().wait, concurrent.futures.ThreadPoolExecutor(1)
        pool.submit(int).result()

        async def answer(question):
            {call}
        """,
    )
    suite = "cases: [{input: q, expected: a}]\ntarget: bot:answer\ntimeout: 0.3\nmetrics: [equals]"
    project.write("s.eval.yaml", suite)
    assert subprocess.run(PYTEST, timeout=120, check=False).returncode == 1


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(store._PATIENCE, "cache", 0.3)
    monkeypatch.setitem(store._PATIENCE, "ledger", 0.3)


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def three(gateway):
    return asyncio.gather(*(short(gateway, text) for text in ("Hello", "b", "c")))


def test_no_storage_call_runs_on_the_event_loop(run, wire, monkeypatch):
    async def computed():
        return [1]

    threads, execute = set(), SQLite.execute
    monkeypatch.setattr(
        SQLite, "execute", lambda *call: threads.add(threading.current_thread()) or execute(*call)
    )

    async def work(gateway):
        await short(gateway)
        await gateway.compute("local", "key", computed)
        await gateway.compute("local", "key", computed)
        return threads.copy()

    used, usage = run(work, price=PRICE, total_budget=1)
    assert {thread.name for thread in used} == {"verdict-cache", "verdict-ledger"}
    assert (usage.calls, usage.cached) == (2, 1)


@pytest.mark.slow
@pytest.mark.usefixtures("impatient")
def test_what_a_locked_cache_and_ledger_miss_reaches_them_later(run, wire, tmp_path, caplog):
    run(short, price=PRICE)
    with locked(tmp_path / ".evals/cache.db"), locked(tmp_path / ".evals/ledger.db"):
        usage = run(three, price=PRICE)[1]
        assert (usage.calls, usage.cached, usage.retries) == (2, 1, 0)
        assert run(three, price=PRICE)[1].cached == 3
    assert "Close the program that holds it" in caplog.text
    assert holdings(tmp_path)[0].replies == 3
    assert [ledger_rows(tmp_path)[0].calls for _ in range(2)] == [3, 3]
    with Replies(Settings(root=tmp_path)) as replies:
        replies.clear([MODEL])
    assert run(three, price=PRICE)[1].calls == 3


@posix_only
@pytest.mark.slow
@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("failure", ["frozen", "gone"])
@pytest.mark.parametrize("total", [None, 5])
def test_a_store_that_fails_midway_loses_nothing(run, wire, tmp_path, postgres, failure, total):
    import psycopg

    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    frozen = []

    async def fail(prompt, schema):
        if prompt == "b":
            with psycopg.connect(postgres) as admin:
                while len(pids := admin.execute(f"SELECT pid {others}").fetchall()) < 2:
                    admin.rollback()
                    await asyncio.sleep(0.01)
                await asyncio.sleep(0.3)
                if failure == "gone":
                    admin.execute(f"SELECT pg_terminate_backend(pid) {others}")
                else:
                    frozen.extend(pid for (pid,) in pids)
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)

    async def in_a_row(gateway):
        return [(await outcomes([short(gateway, text)]))[0] for text in ("Hello", "b", "c")]

    wire.reply, settings = fail, {"store": postgres, "price": PRICE, "total_budget": total}
    ledger_rows(tmp_path, store=postgres), holdings(tmp_path, store=postgres)
    try:
        results, usage = run(in_a_row, **settings)
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    assert (usage.calls, isinstance(results[2], FatalError)) == ((2, True) if total else (3, False))
    assert run(in_a_row, **settings)[1].cached == usage.calls
    # What was on its way to a frozen server may be entered twice, which errs on the safe side.
    assert 3 <= ledger_rows(tmp_path, store=postgres)[0].calls <= 3 + len(frozen[:1])
    assert len(wire.requests) == 3


def test_runs_that_share_a_cassette_keep_each_others_replies(tmp_path):
    def record(number):
        cassette = Cassette(tmp_path / "k.json")
        cassette.put(str(number), {"text": "Yes."})
        together.wait()
        cassette.save()

    stale = tmp_path / ".k.json.lock"
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, range(4)))
    assert len(json.loads((tmp_path / "k.json").read_bytes())["replies"]) == 4
    assert not stale.exists()


def test_a_cassette_that_cannot_be_written_is_a_message_and_a_failure(project, wire, monkeypatch):
    def full(path, content):
        raise InputError("This cannot be written: No space left on device.", where=path)

    monkeypatch.setattr(cache, "write_whole", full)
    judged_suite(project, cases(1))
    result = project.run("--evals-cassette=k.json")
    assert (result.ret, result.text.count("The cassette was not saved")) == (1, 1)
    assert "Traceback" not in result.text


def test_a_call_can_be_looked_up_with_its_prompt(run, wire, tmp_path):
    async def keys(gateway):
        await short(gateway)
        return [*current_account().call_keys, "0" * 16]

    settings = Settings(root=tmp_path)
    assert (stored_calls(settings, ["0"]), settings.home.exists()) == ([None], False)
    prompt = [{"role": "user", "content": "Hello"}]
    assert stored_calls(settings, run(keys)[0]) == [(MODEL, prompt, wire.text), None]


def test_look_ups_that_share_a_trip_each_get_their_own_reply(tmp_path):
    async def main(kept):
        for number in range(0, 1200, 2):
            kept.keep(str(number), MODEL, [number])
        looks = [asyncio.create_task(kept.fetch(str(n))) for n in [0, *range(1200), 0]]
        await asyncio.sleep(0)
        looks.pop(0).cancel()
        return await asyncio.gather(*looks)

    with cache.Cache(Settings(root=tmp_path)) as kept:
        *found, again = asyncio.run(main(kept))
    assert found == [None if number % 2 else [number] for number in range(1200)]
    assert again == found[0]
    assert again is not found[0]

"""`--evals-batch` through the front door, against the scripted server's batch routes."""

import asyncio
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from support.projects import cases as results
from support.rag_cases import cases
from support.wire import DROP, KEY, Respond, faithful_unless, in_turn

from pytest_verdict.cli.main import main
from pytest_verdict.models.batch import apis, client, scheduler, sender

pytestmark = pytest.mark.slow
OPENAI, ANTHROPIC = "openai:gpt-4.1", "anthropic:claude-sonnet-4-6"
both = pytest.mark.parametrize("judge", [OPENAI, ANTHROPIC])
BATCH, PRICE = "--evals-batch", "--evals-price=2,8"
SUBMIT = (BATCH, "--evals-batch-wait=0")
# It never says the same twice, and counts its calls.
BOT = """
import pathlib, uuid

def answer(question):
    with pathlib.Path(__file__).with_name("calls").open("a") as calls:
        calls.write("x")
    return {"answer": f"It is number {uuid.uuid4().hex}.", "contexts": ["It is so."]}
"""


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(sender, "_QUIET_SECONDS", 0.05)
    monkeypatch.setattr(client, "_LEAST_PAUSE", 0.01)
    monkeypatch.setattr(scheduler, "_FIRST_PAUSE", 0.01)


@pytest.fixture
def suite(project):
    def write(count=4, judge=OPENAI, **keys):
        rows = [{"id": f"c{n}", **case} for n, case in enumerate(cases(count))]
        project.rows("cases.jsonl", rows)
        project.write("bot.py", BOT)
        usual = {"cases": "cases.jsonl", "judge": judge, "metrics": {"faithfulness": 1}}
        project.write("s.eval.yaml", json.dumps(usual | keys))

    return write


@pytest.fixture
def verdict(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(list(arguments)) == status
        return "".join(capsys.readouterr())

    return run


def billed(wire):
    """By the server's count, at $2 and $8 a million, and half of that in a batch."""
    direct, batched = (
        (stats.input_tokens * 2 + stats.output_tokens * 8) / 1e6
        for stats in (wire.stats, wire.batches.stats)
    )
    return direct + batched / 2


def scores(result):
    return {name: case["scores"] for name, case in results(result).items()}


def errors(result):
    return [each["faithfulness"].get("error") for each in scores(result).values()]


@both
def test_a_batch_is_a_direct_run_at_half_the_price(project, wire, suite, verdict, judge):
    wire.reply = faithful_unless("restocking")
    suite(6, judge, metrics={"faithfulness": 1, "hallucination": 1, "answer_relevancy": 0.5})
    direct = project.run("--evals-cache=off")
    bodies = sorted(json.dumps(call.body, sort_keys=True) for call in wire.requests)
    wire.reset()
    verdict("budget", "reset")
    batch = project.run(BATCH)
    sent = sorted(json.dumps(call.body, sort_keys=True) for call in wire.batches.requests)
    assert (sent, wire.requests) == (bodies, [])
    assert (scores(batch), batch.ret) == (scores(direct), 1)
    half = direct.data["usage"]["cost_usd"] / 2
    assert batch.data["usage"] == direct.data["usage"] | {"cost_usd": pytest.approx(half)}
    assert f"Spent ${half:.4f}" in verdict("budget")
    assert "held" not in verdict("budget")
    assert project.run().data["usage"]["calls"] == project.run(BATCH).data["usage"]["calls"] == 0
    assert len(wire.batches.submitted) == len(bodies)


def test_cases_far_past_the_window_go_together_but_within_the_limits(
    project, wire, suite, monkeypatch
):
    suite(5)
    project.run()
    suite(45)
    monkeypatch.setattr(apis.OpenAIBatches, "most_requests", 35)
    monkeypatch.setattr(sender, "_QUIET_SECONDS", 0.25)
    wire.batches.hold = True
    project.run(*SUBMIT, "--evals-concurrency=1")
    assert [len(batch.bodies) for batch in wire.batches.made] == [35, 5]
    monkeypatch.setattr(apis.OpenAIBatches, "most_bytes", 20_000)
    suite(55)
    project.run(*SUBMIT)
    assert len(wire.batches.submitted) == 50
    assert all(len(json.dumps(batch.bodies)) < 20_000 for batch in wire.batches.made[2:])


def test_one_job_submits_and_a_later_one_collects(project, wire, suite, verdict):
    suite(judge=ANTHROPIC, target="bot:answer")
    wire.batches.hold = True
    for _ in range(2):
        waiting = project.run(*SUBMIT, PRICE)
        assert (waiting.ret, waiting.data["verdict"]) == (1, "incomplete")
        assert "Run the same command again to collect" in waiting.text
        assert waiting.parseoutcomes()["skipped"] == 4
    assert f"Waiting for batch {wire.batches.made[0].id}: " in verdict("batch")
    assert "is held for batches" in verdict("budget")
    wire.batches.hold = False
    collected = project.run(*SUBMIT, PRICE)
    assert (collected.ret, len(wire.batches.submitted)) == (0, 4)
    assert collected.data["usage"]["cost_usd"] == pytest.approx(billed(wire))
    assert "when the batch was submitted" in collected.text
    assert Path("calls").read_text(encoding="utf-8") == "xxxx"
    # The job is over, so the next run asks the target again, and no text is left in the ledger.
    assert b"It is number" not in b"".join(map(Path.read_bytes, Path(".evals").glob("ledger*")))
    assert "No batch is under way" in verdict("batch")
    assert (project.run(BATCH).ret, len(wire.batches.submitted)) == (0, 8)


def test_a_run_with_every_reply_is_complete_though_a_batch_is_still_being_tidied(
    project, wire, suite, monkeypatch
):
    second_is_collected = asyncio.Event()

    async def tidy(self, remote_id):
        if remote_id == "batch_2":
            second_is_collected.set()
            await asyncio.sleep(600)
        await second_is_collected.wait()

    suite(2)
    monkeypatch.setattr(apis.OpenAIBatches, "most_requests", 1)
    monkeypatch.setattr(apis.OpenAIBatches, "tidy", tidy)
    monkeypatch.setattr(sender, "_QUIET_SECONDS", 0.25)
    assert project.run(BATCH).data["verdict"] == "passed"


def test_answers_of_code_that_was_edited_are_not_judged(project, wire, suite):
    suite(1, target="bot:answer")
    project.run(*SUBMIT)
    project.write("bot.py", BOT.replace("It is number", "Now it is"))
    assert results(project.run(BATCH))["c0"]["actual_output"].startswith("Now it is")


def test_collecting_some_cases_leaves_the_others_theirs(project, wire, suite):
    suite(target="bot:answer")
    project.run(*SUBMIT)
    assert project.run(BATCH, "-k", "c1").ret == project.run(BATCH, "-k", "not c1").ret == 0
    assert (len(wire.batches.submitted), Path("calls").stat().st_size) == (4, 4)


def test_collecting_one_suite_of_several_does_not_ask_its_target_again(project, wire, suite):
    suite(1, target="bot:answer")
    project.write("other.py", BOT + "# Another file.")
    project.write("a.eval.yaml", Path("s.eval.yaml").read_text("utf-8").replace("bot:", "other:"))
    project.run(*SUBMIT)
    assert project.run(BATCH, "s.eval.yaml").ret == project.run(BATCH, "a.eval.yaml").ret == 0
    assert (len(wire.batches.submitted), Path("calls").stat().st_size) == (2, 2)


def test_planted_faults_take_another_round(project, wire, suite):
    suite(1, target="bot:answer")
    runs = [project.run(*SUBMIT, "--evals-mutate") for _ in range(3)]
    assert [run.data["verdict"] for run in runs] == ["incomplete", "incomplete", "passed"]
    assert (len(wire.batches.made), Path("calls").stat().st_size) == (2, 1)
    assert runs[-1].data["suites"][0]["mutations"]["no_retrieval"]["caught"] == 1


def test_a_conversation_is_held_at_once_and_only_judged_in_a_batch(project, wire, suite):
    rows = [{"id": "a", "simulate": {"goal": "Get a number.", "max_turns": 2}}]
    suite(cases=rows, target="bot:answer", metrics={"answer_relevancy": 0})
    project.run(*SUBMIT)
    direct = len(wire.requests)
    collected = project.run(BATCH)
    assert (collected.ret, len(wire.batches.submitted), len(wire.requests)) == (0, 1, direct)
    assert direct >= 2 == Path("calls").stat().st_size


def test_calls_that_depend_on_others_take_another_round(project, wire, suite):
    suite(3, metrics={"polite": {"criteria": "The answer is polite.", "threshold": 0}})
    assert [project.run(*SUBMIT).ret for _ in range(3)] == [1, 1, 0]
    assert [len(batch.bodies) for batch in wire.batches.made] == [1, 3]


@both
def test_what_fails_is_asked_again_within_a_bound(project, wire, suite, judge):
    suite(1, judge)
    wire.reply = in_turn("Not JSON.", Respond(500))
    assert [project.run(*flags, PRICE).ret for flags in (SUBMIT, SUBMIT, [BATCH])] == [1, 1, 0]
    assert "could not be used" in wire.batches.requests[-1].prompt
    wire.batches.expires = lambda body: True
    expired = project.run(BATCH, "--evals-cache=off")
    assert (errors(expired), len(wire.batches.made)) == (["judge_error"], 6)
    assert "no reply in 3 batches (it expired" in expired.text


def test_a_refused_format_is_adapted_to_and_a_refused_case_is_not_retried(project, wire, suite):
    suite(1)
    blocked = Respond(400, {"error": {"code": "content_filter", "message": "Filtered."}})
    wire.reply = in_turn(Respond(400, "json_schema is not supported"), blocked)
    assert errors(project.run(BATCH)) == ["refused"]
    formats = [call.body["response_format"]["type"] for call in wire.batches.requests]
    assert formats == ["json_schema", "json_object"]


@pytest.mark.parametrize("cap", ["--evals-budget", "--evals-total-budget", "budget"])
def test_a_cap_holds_over_all_the_jobs_of_a_run(project, wire, suite, cap):
    suite(10, **{cap: 0.02} if cap == "budget" else {})
    flags = (*SUBMIT, PRICE) if cap == "budget" else (*SUBMIT, PRICE, f"{cap}=0.02")
    for _ in range(12):
        if "batch_waiting" not in errors(result := project.run(*flags)):
            break
    assert len(wire.batches.made) > 1
    assert 0.01 < billed(wire) <= 0.02
    assert set(errors(result)) == {None, "budget_exceeded"}


def test_a_cap_remembers_what_the_first_job_spent_on_a_model_target(project, wire, suite):
    suite(4, target={"model": "groq:m", "params": {"max_tokens": 20}})
    prices = ("--evals-price=gpt-4.1=2,8", "--evals-price=m=5,5")
    flags = (*SUBMIT, *prices, "--evals-budget=0.025")
    first, second = project.run(*flags), project.run(*flags)
    left = 0.025 - first.data["usage"]["cost_usd"] - second.data["usage"]["cost_usd"]
    held = sum(map(float, re.findall(r"Submitted .* at most \$([\d.]+)", second.text)))
    assert 0 < held <= left


def test_a_batch_that_is_out_counts_against_other_runs(project, wire, suite):
    suite(3)
    project.run(*SUBMIT, PRICE)
    refused = project.run(PRICE, "--evals-total-budget=0.035")
    assert (set(errors(refused)), wire.requests) == ({"budget_exceeded"}, [])


@both
def test_a_batch_can_be_cancelled_and_what_it_had_done_is_kept(
    project, wire, suite, verdict, judge
):
    suite(judge=judge)
    wire.batches.hold, wire.batches.done_before_cancel = True, 1
    project.run(*SUBMIT, PRICE)
    assert "Cancelled batch" in verdict("batch", "cancel")
    assert f"Spent ${billed(wire):.4f}" in verdict("budget")
    assert "held" not in verdict("budget")
    wire.batches.hold = False
    assert project.run(BATCH).ret == 0
    assert [len(batch.bodies) for batch in wire.batches.made] == [4, 3]


def test_a_run_does_not_submit_again_what_was_cancelled_under_it(project, wire, suite):
    async def cancel():
        wire.batches.made[-1].cancelled = True

    suite(2)
    wire.batches.after_create = cancel
    assert "was cancelled" in project.run(BATCH).text
    assert len(wire.batches.made) == 1


def test_a_batch_that_the_service_has_lost_is_not_submitted_again(project, wire, suite, verdict):
    suite(2)
    project.run(*SUBMIT)
    wire.batches.made.clear()
    assert "verdict batch cancel batch_1" in project.run(BATCH).text
    assert not wire.batches.made
    assert "counts as spent" in verdict("batch", "cancel", "batch_1")
    assert project.run(BATCH).ret == 0


@pytest.mark.parametrize(("judge", "lost"), [(OPENAI, Respond(504)), (ANTHROPIC, DROP)])
def test_a_submission_whose_answer_is_lost_is_found_again(project, wire, suite, judge, lost):
    async def lose():
        return lost

    suite(2, judge)
    # One of the same size and requests, which is not the one that is looked for.
    project.run(BATCH, "--evals-cache=off")
    wire.batches.after_create = lose
    assert (project.run(BATCH).ret, len(wire.batches.made)) == (0, 2)
    assert len(wire.batches.requests) == 4


def test_a_run_that_is_killed_while_submitting_never_submits_twice(project, wire, suite):
    async def never_answer():
        await asyncio.sleep(600)

    suite(target="bot:answer")
    wire.batches.after_create = never_answer
    command = [sys.executable, "-mpytest", "--evals", "--disable-plugin-autoload", "-pverdict"]
    with subprocess.Popen([*command, BATCH, PRICE], stdout=subprocess.DEVNULL) as process:
        while not wire.batches.made and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    with closing(sqlite3.connect(".evals/ledger.db", isolation_level=None)) as ledger:
        ledger.execute("UPDATE batches SET sending_until = 0")  # As it is five seconds later.
    wire.batches.after_create = None
    assert project.run(BATCH, PRICE).ret == 0
    assert (len(wire.batches.submitted), Path("calls").stat().st_size) == (4, 4)


def test_workers_share_the_batches_and_the_cap(project, wire, suite):
    flags = ("--evals-concurrency=1", "--evals-budget=5", PRICE)
    suite(4, target="bot:answer")
    project.run(*SUBMIT, *flags)
    # The workers collect those four, and submit more than both their windows hold.
    suite(80, target="bot:answer")
    workers = project.run(*SUBMIT, *flags, "-n2")
    assert (workers.data["verdict"], errors(workers).count(None)) == ("incomplete", 4)
    assert len(wire.batches.submitted) == 80
    collected = project.run(BATCH, *flags)
    assert (collected.ret, len(wire.batches.submitted), wire.requests) == (0, 80, [])
    costs = [run.data["usage"]["cost_usd"] for run in (workers, collected)]
    assert sum(costs) == pytest.approx(billed(wire))


def test_another_machine_collects_through_a_shared_store(
    project, wire, suite, postgres, monkeypatch
):
    suite(target="bot:answer")
    flags = (f"--evals-store={postgres}", "--evals-total-budget=5")
    project.run(*SUBMIT, *flags)
    monkeypatch.setenv("EVALS_HOME", "elsewhere")
    assert (project.run(BATCH, *flags).ret, len(wire.batches.submitted)) == (0, 4)


def test_a_plain_test_waits_for_its_batch(project, wire):
    project.write(
        "test_it.py",
        """
        from pytest_verdict import Case

        def test_it(judge):
            judge.check(Case(input="?", actual_output="It is.", context=["Yes."]), faithfulness=1)
        """,
    )
    waiting = project.run(*SUBMIT, f"--evals-judge={OPENAI}")
    assert (waiting.ret, waiting.data["verdict"]) == (1, "incomplete")
    assert (project.run(BATCH, f"--evals-judge={OPENAI}").ret, len(wire.batches.made)) == (0, 1)


def test_a_run_that_stops_early_submits_nothing(project, wire, suite, monkeypatch):
    suite()
    project.write("a.eval.yaml", "cases: [{answer: a, expected: b}]\nmetrics: [equals]")
    project.write("conftest.py", "import time\ndef pytest_sessionfinish(): time.sleep(2.5)")
    monkeypatch.setattr(sender, "_QUIET_SECONDS", 0.7)
    assert (project.run(BATCH, "-x").ret, wire.batches.made) == (1, [])


def test_a_comparison_asks_each_candidate_once(project, wire, suite):
    project.write("other.py", BOT)
    suite(2, candidates={"old": "bot:answer", "new": "other:answer"}, mode="hybrid")
    project.run(*SUBMIT)
    submitted = len(wire.batches.submitted)
    assert project.run(BATCH).data["verdict"] != "incomplete"
    assert (len(wire.batches.submitted), Path("calls").stat().st_size) == (submitted, 4)


def test_a_dry_run_shows_both_prices_and_submits_nothing(project, wire, suite):
    suite()
    for flags in ((), (BATCH,)):
        estimate = project.run("--evals-dry-run", *flags)
        half = estimate.data["usage"]["cost_usd"] / 2
        assert estimate.data["usage"]["batch_saving_usd"] == pytest.approx(half)
        assert f"${half:.4f} with --evals-batch" in estimate.text
    assert not wire.batches.made


@pytest.mark.parametrize("flags", [(), ("--evals-judge=local",), ("--evals-judge=ollama:m",)])
def test_a_judge_with_no_batch_api_is_refused_before_any_target_runs(project, wire, suite, flags):
    suite(judge="groq:m", target="bot:answer")
    refused = project.run(BATCH, *flags)
    assert (refused.ret in (2, 4), "has no batch API" in refused.text) == (True, True)
    assert (Path("calls").exists(), wire.requests) == (False, [])


def test_a_model_target_of_any_provider_answers_directly(project, wire, suite):
    suite(2, target="groq:m")
    assert project.run(BATCH).ret == 0
    assert (len(wire.requests), len(wire.batches.submitted)) == (2, 2)


def test_a_refused_batch_holds_nothing_and_shows_no_key(project, wire, suite, verdict):
    suite()
    wire.key = "another"
    refused = project.run(BATCH)
    assert ("refused the batch" in refused.text, KEY in refused.text) == (True, False)
    assert "No batch is under way" in verdict("batch")


def test_the_official_openai_sdk_can_run_a_batch_here(wire):
    import openai
    from openai.types.chat import ChatCompletion

    body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hello"}]}
    line = {"method": "POST", "url": "/v1/chat/completions"}
    lines = [{**line, "custom_id": "a", "body": body}, {**line, "custom_id": "b", "body": {}}]
    with openai.OpenAI(_strict_response_validation=True, max_retries=0) as client:
        content = "\n".join(map(json.dumps, lines)).encode()
        file = client.files.create(file=("in.jsonl", content), purpose="batch")
        wanted = {"input_file_id": file.id, "endpoint": line["url"], "completion_window": "24h"}
        first, second = (client.batches.create(**wanted, metadata={"n": n}) for n in "12")
        assert client.batches.cancel(second.id).status == "cancelling"
        assert client.batches.retrieve(second.id).status == "cancelled"
        assert [batch.metadata["n"] for batch in client.batches.list(limit=1)] == ["2", "1"]
        done = client.batches.retrieve(first.id)
        good, bad = (
            client.files.content(f).json() for f in (done.output_file_id, done.error_file_id)
        )
        assert client.files.delete(file.id).deleted
    assert (done.status, bad["response"]["status_code"]) == ("completed", 400)
    assert ChatCompletion.model_validate(good["response"]["body"]).choices[0].message.content


def test_the_official_anthropic_sdk_can_run_a_batch_here(wire):
    import anthropic

    params = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
    changes = {"good": {}, "bad": {"top_k": 1}, "late": {"max_tokens": 1}}
    requests = [{"custom_id": name, "params": params | more} for name, more in changes.items()]
    wire.batches.expires = lambda body: body["max_tokens"] == 1
    with anthropic.Anthropic(_strict_response_validation=True, max_retries=0) as client:
        batches = client.messages.batches
        first, second = batches.create(requests=requests), batches.create(requests=requests)
        assert batches.cancel(second.id).processing_status == "canceling"
        assert [batch.id for batch in batches.list(limit=1)] == [second.id, first.id]
        found = {line.custom_id: line.result for line in batches.results(first.id)}
        assert {line.result.type for line in batches.results(second.id)} == {"canceled"}
    assert found["good"].message.content[0].text == wire.text
    assert (found["bad"].error.error.type, found["late"].type) == (
        "invalid_request_error",
        "expired",
    )

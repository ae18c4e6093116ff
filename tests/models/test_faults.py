import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest
from support.gateways import MODEL, ask, outcomes, say
from support.wire import DROP, KEY, Respond, Say, in_turn

from pytest_verdict.core.errors import FatalError, JudgeError
from pytest_verdict.models.faults import http_fault
from pytest_verdict.models.providers.openai import OpenAI
from pytest_verdict.models.sender import Throttle


def error(**fields):
    return json.dumps({"error": fields})


GEMINI_DAILY = error(details=[{"violations": [{"quotaId": "RequestsPerDay"}], "retryDelay": "9s"}])


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, error(code="rate_limit_exceeded"), "rate_limit"),
        (429, error(type="insufficient_quota"), "quota"),
        (429, error(code="project_spend_limit_exceeded"), "quota"),
        (429, error(details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (429, GEMINI_DAILY, "quota"),
        (429, error(message="Quota exceeded, limit: 0"), "quota"),
        (429, error(message="Quota exceeded, limit: 10"), "rate_limit"),
        (400, error(message="You have reached your specified API usage limits."), "quota"),
        (400, error(message="Your credit balance is too low."), "quota"),
        (402, "", "quota"),
        (529, error(type="overloaded_error"), "rate_limit"),
        (503, "<html>", "server"),
        (401, "", "key"),
        (400, error(details=[{"reason": "API_KEY_INVALID"}]), "key"),
        (404, "", "model"),
        (400, error(message="x is not a valid model ID"), "model"),
        (400, error(code="context_length_exceeded"), "too_long"),
        (500, error(message="the request exceeds the available context size"), "too_long"),
        (400, json.dumps({"detail": {"error_type": "max_tokens_exceeded"}}), "too_long"),
        (400, error(code="content_filter"), "blocked"),
        (403, error(message="Your input was flagged"), "blocked"),
        (400, error(message="Bad JSON", failed_generation="credit balance is too low"), "rejected"),
        (400, error(message="max_tokens: 9000 > 8192, which is the maximum allowed"), "limit"),
        (400, error(message="context length (90 in it, 4196 in the completion)"), "limit"),
        (400, error(message="max_tokens=4196 cannot be greater than max_model_len=4096"), "limit"),
        (400, error(message="context length is 4096; you requested 4000 output tokens"), "limit"),
        (400, error(message="messages.0: empty content"), "rejected"),
    ],
)
def test_error_responses_are_told_apart(status, body, kind):
    assert http_fault(status, {}, body).kind == kind


def test_every_way_of_naming_a_wait_is_read():
    assert http_fault(429, {"retry-after": "2", "retry-after-ms": "1500"}, "").wait == 1.5
    assert http_fault(429, {}, error(details=[{"retryDelay": "36s"}])).wait == 36
    assert 28 < http_fault(503, {"retry-after": formatdate(time.time() + 30)}, "").wait <= 30
    assert http_fault(429, {"retry-after": "soon"}, "").wait is None
    assert http_fault(402, {"retry-after": "1"}, "").kind == "rate_limit"
    assert http_fault(500, {"x-should-retry": "false"}, "").kind == "rejected"


@pytest.mark.slow
@pytest.mark.parametrize("model", [MODEL, "anthropic"])
def test_passing_faults_are_retried_in_plain_sight(run, wire, model, caplog):
    wire.reply = in_turn(Respond(500), DROP, Respond(429), Respond(529))
    answer, usage = run(lambda gateway: say(gateway, model=model))
    assert (answer.text, usage.calls, usage.retries) == (wire.text, 1, 4)
    assert caplog.text.count("Retrying") == 1


@pytest.mark.slow
def test_the_servers_wait_is_obeyed(run, wire):
    wire.reply = in_turn(Respond(429, headers={"Retry-After": 0.3}))
    run(say)
    assert wire.stats.last_reply - wire.stats.first_request >= 0.3


@pytest.mark.slow
def test_ten_attempts_end_a_case_and_three_such_cases_the_run(run, wire):
    async def in_a_row(gateway):
        return [(await outcomes([say(gateway, text)]))[0] for text in "abcd"]

    wire.reply = lambda *_: Respond(503, "Down for repairs")
    errors, _ = run(in_a_row)
    assert [type(error) for error in errors] == [JudgeError, JudgeError, FatalError, FatalError]
    assert "10 attempts (HTTP 503: Down for repairs)" in str(errors[0])
    assert len(wire.requests) == 30


@pytest.mark.slow
def test_a_call_has_a_deadline(run, wire):
    wire.latency = 30
    with pytest.raises(JudgeError, match=r"3 attempts .*no reply within 0.1 s.*--evals-timeout"):
        run(say, timeout=0.1)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (Respond(401, f"Incorrect key: {KEY}"), r"key in OPENAI_API_KEY .*Incorrect key: \[key\]"),
        (Respond(404, "No such model"), "was not found at 127.0.0.1"),
        (Respond(429, {"error": {"type": "insufficient_quota"}}), "quota"),
        (Respond(429, headers={"Retry-After": 7200}), "wait of 7,200 s"),
    ],
)
def test_what_would_fail_every_case_stops_the_run(run, wire, response, message):
    wire.reply = lambda *_: response
    errors, _ = run(
        lambda gateway: outcomes(say(gateway, str(n)) for n in range(50)), concurrency=2
    )
    assert len(set(errors)) == 1
    with pytest.raises(FatalError, match=message):
        raise errors[0]
    assert len(wire.requests) <= 2


@pytest.mark.parametrize("model", [MODEL, "anthropic"])
def test_a_server_that_is_not_there_stops_the_run(run, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(FatalError, match=f"Cannot reach .* at {host} ") as caught:
            run(lambda gateway: say(gateway, model=model, endpoint=f"http://me:secret@{host}"))
    assert "secret" not in str(caught.value)


def test_a_mangled_key_is_not_shown(run, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret\nmore")
    with pytest.raises(FatalError, match=r"^OPENAI_API_KEY holds characters that no key has"):
        run(say)


def test_a_limit_that_the_model_cannot_take_is_lowered_unless_the_user_chose_it(run, wire):
    too_large = Respond(400, "max_tokens is too large. This model supports at most 2000.")
    wire.reply = lambda *_: too_large if wire.requests[-1].output_limit > 2000 else None
    run(lambda gateway: ask(gateway, model="openai:small"))
    assert [call.output_limit for call in wire.requests] == [4196, 2098, 1049]
    with pytest.raises(JudgeError, match="Lower max_tokens"):
        run(lambda gateway: ask(gateway, params={"max_tokens": 3000}))


def test_a_reply_that_fills_ollamas_context_is_not_asked_again(run, wire):
    wire.reply = in_turn(Say("And so on", "cut_off", output_tokens=4000))
    with pytest.raises(JudgeError, match=r"filled the context.*num_ctx"):
        run(lambda gateway: ask(gateway, model="ollama:small"))


def test_a_long_prompt_is_refused_with_its_size(run, wire):
    wire.reply = in_turn(Respond(400, "prompt is too long: 250000 tokens > 200000 maximum"))
    with pytest.raises(JudgeError, match=r"about 1,0\d\d tokens\) is too long"):
        run(lambda gateway: say(gateway, "four" * 1000))


@pytest.mark.parametrize(
    "text",
    [
        '{"why": "x", "verdict": "yes"',
        '{"why": "x", "verdict": "maybe"}',
        '{"why": "x"}',
        '{"why": "x", "verdict": "no", "verdict": "yes"}',
        '{"why": "x", "verdict": "no"} {"why": "x", "verdict": "yes"}',
        '```\n{"why": "x", "verdict": "no"}\n```\n```\n{"why": "x", "verdict": "yes"}\n```',
        '<think>{"why": "x", "verdict": "yes"}',
        "[" * 100_000,
        "",
    ],
    ids=range(9),
)
def test_a_bad_reply_is_never_repaired_or_cached(run, wire, text):
    wire.reply = lambda *_: text
    with pytest.raises(JudgeError, match="no usable reply"):
        run(ask)
    assert len(wire.requests) == 6
    wire.reply = None
    assert run(ask)[1].calls == 1


@pytest.mark.parametrize(
    "wrapping",
    ["```json\n%s\n```", "<think>Hm, {no}.</think>\n%s", "Hm.\n</think>\n\n```\n%s```", " %s\n"],
)
def test_wrappings_and_letter_case_are_forgiven(run, wire, wrapping):
    wire.reply = in_turn(wrapping % '{"why": "a </think> ``` \\ud83d", "verdict": "No"}')
    assert run(ask)[0] == {"why": "a </think> ``` \ufffd", "verdict": "no"}


def test_a_limit_that_the_user_chose_is_kept(run, wire):
    wire.reply = lambda *_: Say("Once upon a", "cut_off", output_tokens=3)
    answer, _ = run(lambda gateway: say(gateway, params={"max_tokens": 3}))
    assert (answer.text, answer.cut_off) == ("Once upon a", True)
    with pytest.raises(JudgeError, match=r"cut off at 3 tokens.*Raise max_tokens"):
        run(lambda gateway: ask(gateway, params={"max_tokens": 3}))
    assert len(wire.requests) == 2


def test_one_valid_reply_means_that_invalid_ones_end_only_their_case(run, wire):
    async def good_then_bad(gateway):
        await ask(gateway, "good")
        return await outcomes(ask(gateway, f"bad {n}") for n in range(5))

    wire.reply = lambda prompt, schema: "No JSON." if "bad" in prompt else None
    assert {type(error) for error in run(good_then_bad)[0]} == {JudgeError}


def test_answering_well_as_a_target_does_not_excuse_a_judge(run, wire):
    async def target_then_judge(gateway):
        await say(gateway)
        return await outcomes(ask(gateway, str(n)) for n in range(5))

    wire.reply = lambda *_: "Only prose."
    assert FatalError in {type(error) for error in run(target_then_judge)[0]}


@pytest.mark.slow
def test_concurrency_backs_off_and_recovers(run, wire):
    async def work(gateway):
        await asyncio.gather(*(say(gateway, f"a{n}") for n in range(60)))
        refused = wire.stats.faults["over_limit"]
        wire.max_in_flight, wire.latency = None, 0.1
        await asyncio.gather(*(say(gateway, f"b{n}") for n in range(80)))
        return refused

    wire.max_in_flight, wire.latency, wire.retry_after = 3, 0.02, 0.001
    refused, usage = run(work, concurrency=12)
    assert usage.calls == 140
    assert 0 < refused < 40
    assert wire.stats.peak_in_flight == 12


def test_a_cancelled_waiter_gives_up_its_place():
    async def main():
        throttle = Throttle(1)
        async with throttle:
            waiters = [asyncio.create_task(throttle.__aenter__()) for _ in range(3)]
            await asyncio.sleep(0)
            waiters[0].cancel()
        waiters[1].cancel()  # It has been admitted, but has not yet run.
        await asyncio.wait_for(waiters[2], 5)

    asyncio.run(main())


def test_a_providers_own_exception_ends_its_case_and_shows_no_key(run, wire, monkeypatch):
    async def send(self, request):
        raise RuntimeError(f"{self.access.key} is odd")

    monkeypatch.setattr(OpenAI, "send", send)
    with pytest.raises(JudgeError, match=r"raised RuntimeError: \[key\] is odd"):
        run(say)

"""Where each service has ways of its own. The errors are in the words that users have reported."""

import json

import pytest
from support.gateways import YES_OR_NO, ask, outcomes, say
from support.wire import KEY, Respond, Say, in_turn

from pytest_verdict.core.errors import FatalError, JudgeError
from pytest_verdict.judges.prompting import TEXT, record
from pytest_verdict.models.faults import http_fault
from pytest_verdict.models.provider import Access, Request
from pytest_verdict.models.providers.openai import OpenAI
from pytest_verdict.models.spec import ModelSpec

GEMINI, GROQ = "gemini:gemini-3.8-flash", "groq:openai/gpt-oss-120b"
ROUTED, PRO = "openrouter:anthropic/claude-sonnet-4.6", "openai:gpt-5.5-pro"
YES = '{"why": "So it is.", "verdict": "yes"}'
TOO_COMPLEX = "Schema is too complex for compilation."
TOO_LARGE = "The compiled grammar is too large, which would cause performance issues."
TOO_FAST = "Grammar compilation rate limit exceeded. Limit: 20 compilations per minute."


def passed_on(cause, code=400):
    """An error of a back end, as OpenRouter wraps it."""
    raw = cause if isinstance(cause, str) else json.dumps(cause)
    about = {"raw": raw, "provider_name": "Anthropic"}
    return {"error": {"message": "Provider returned error", "code": code, "metadata": about}}


@pytest.mark.parametrize(
    ("cause", "kind", "said"),
    [
        ({"error": {"message": "prompt is too long"}}, "too_long", "prompt is too long"),
        ([{"error": {"message": "Bad turn"}}], "rejected", "Bad turn"),
        ("upstream said no", "rejected", "upstream said no"),
        (
            {"message": "Bad JSON", "failed_generation": "insufficient_quota"},
            "rejected",
            "Bad JSON",
        ),
    ],
)
def test_openrouter_shows_the_cause_that_its_back_end_gave(cause, kind, said):
    fault = http_fault(400, {}, json.dumps(passed_on(cause)))
    assert (fault.kind, fault.detail) == (kind, f"HTTP 400: Anthropic said: {said}")


def is_held(call):
    """Whether the schema went as the service's own structured output."""
    return "json_schema" in json.dumps(call.body) or "responseJsonSchema" in json.dumps(call.body)


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        ("anthropic", Respond(400, TOO_COMPLEX)),
        ("anthropic", Respond(400, TOO_LARGE)),
        ("anthropic", Respond(400, "Schemas contains too many parameters with union types")),
        ("anthropic", Respond(429, TOO_FAST, {"Retry-After": 3600})),
        ("bedrock:us.anthropic.claude-sonnet-4-6", Respond(400, "Grammar compilation timed out")),
        (ROUTED, Respond(400, passed_on({"error": {"message": TOO_LARGE}}))),
        (ROUTED, Respond(200, passed_on({"error": {"message": TOO_FAST}}, 429))),
        ("azure:d", Respond(400, "Invalid schema for response_format 'reply': 120 parameters")),
        (PRO, Respond(400, "Invalid schema for response_format 'reply': too deep")),
        (GEMINI, Respond(400, "The specified schema produces a constraint with too many states")),
    ],
)
def test_a_schema_that_is_refused_goes_in_the_prompt_and_others_do_not(run, wire, model, refusal):
    large = record(many=TEXT)

    async def three(gateway):
        await outcomes(ask(gateway, text, model, large) for text in "ab")
        wire.reset()
        return await ask(gateway, "c", model, large), await ask(gateway, "d", model)

    wire.reply = lambda _, schema: (
        refusal if is_held(wire.requests[-1]) and "many" in schema["properties"] else None
    )
    replies, usage = run(three)
    assert [list(reply) for reply in replies] == [["many"], ["why", "verdict"]]
    assert [is_held(call) for call in wire.requests] == [False, True]
    assert usage.calls == 4


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        (ROUTED, Respond(400, passed_on({"message": "response_format is not supported"}))),
        (GEMINI, Respond(400, "JSON mode is not enabled for this model")),
    ],
)
def test_a_model_without_structured_output_is_asked_for_it_once(run, wire, model, refusal):
    async def two(gateway):
        await ask(gateway, "a", model, record(many=TEXT))
        await ask(gateway, "b", model)

    wire.reply = lambda *_: refusal if is_held(wire.requests[-1]) else None
    run(two)
    assert [is_held(call) for call in wire.requests] == [True, False, False]


def test_one_bad_attempt_at_groq_keeps_the_schema(run, wire):
    said = "Generated JSON does not match the expected schema. Error: jsonschema: '' is not valid"
    wire.reply = in_turn(Respond(400, said))
    run(lambda gateway: ask(gateway, model=GROQ))
    assert [is_held(call) for call in wire.requests] == [True, True]


def test_an_ordinary_rate_limit_keeps_the_schema(run, wire):
    wire.reply = in_turn(Respond(429, "This would exceed your 50 requests per minute."))
    run(lambda gateway: ask(gateway, model="anthropic"))
    assert [is_held(call) for call in wire.requests] == [True, True]


@pytest.mark.slow
def test_a_run_with_more_schemas_than_anthropic_will_compile_finishes_and_replays(project, wire):
    compiled = set()

    def reply(prompt, schema):
        if is_held(wire.requests[-1]):
            if len(compiled) == 3 and str(schema) not in compiled:
                return Respond(429, TOO_FAST, {"Retry-After": 3600})
            compiled.add(str(schema))
        return None

    contexts = [[" ".join(f"Fact {n} holds." for n in range(size))] for size in range(1, 9)]
    rows = [{"input": "Why?", "actual_output": "So.", "retrieval_context": c} for c in contexts]
    project.rows("cases.jsonl", rows)
    flags = ["cases.jsonl", "--evals-metric=contextual_relevancy=0", "--evals-judge=anthropic"]
    flags += ["--evals-cassette=tape.jsonl", "--evals-cache=off"]
    wire.reply = reply
    project.run(*flags).assert_outcomes(passed=8)
    assert (wire.stats.calls, len(wire.requests)) == (8, 13)
    project.run(*flags, "--evals-offline").assert_outcomes(passed=8)


def allowing(wire, tokens, status=413, then=None):
    """A server that counts the limit on output against the tokens of a minute."""

    def reply(prompt, schema):
        call = wire.requests[-1]
        if (asked := call.input_tokens + call.output_limit) <= tokens:
            return then and then(call)
        over = f"on tokens per minute (TPM): Limit {tokens}, Requested {asked}"
        return Respond(status, f"Request too large for model `m` {over}, please reduce it.")

    wire.reply = reply


def long_answer(gateway, text, **spec):
    request = Request([{"role": "user", "content": text * 850}], 3300, YES_OR_NO)
    return gateway.ask(ModelSpec(model=GROQ, **spec), request, dict)


@pytest.mark.parametrize("status", [413, 429])
def test_a_limit_is_lowered_to_fit_a_minutes_tokens_and_stays_so(run, wire, status):
    async def two(gateway):
        return [await long_answer(gateway, text) for text in ("four", "five")]

    allowing(wire, 8000, status)
    run(two)
    assert [call.output_limit for call in wire.requests] == [7396, 3698, 3698]


def test_a_reply_that_needs_it_gets_all_the_room_that_a_minute_has(run, wire):
    allowing(wire, 8000, then=lambda call: Say(YES, "cut_off") if call.output_limit < 6000 else YES)
    assert run(lambda gateway: long_answer(gateway, "four"))[1].calls == 2


def test_what_cannot_fit_a_minute_names_the_right_cause(run, wire):
    allowing(wire, 8000)
    with pytest.raises(JudgeError, match=r"Limit 8000.*Lower max_tokens"):
        run(lambda gateway: long_answer(gateway, "four", params={"max_tokens": 7500}))
    with pytest.raises(JudgeError, match=r"allows you in a minute.*Raise that limit"):
        run(lambda gateway: long_answer(gateway, "four" * 10))
    assert len(wire.requests) == 2


def test_a_minute_that_is_only_used_up_is_waited_for():
    said = "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443."
    assert http_fault(429, {}, said).kind == "rate_limit"


def finishing(reason):
    return Respond(200, {"choices": [{"message": {"content": YES}, "finish_reason": reason}]})


@pytest.mark.parametrize(
    ("model", "first"),
    [
        (GEMINI, Say(YES, "CONTINUATION")),
        ("openai:mistral-large-latest", finishing("model_length")),
        ("openai:m", finishing("MAX_TOKENS")),
        (PRO, Say(YES, "cut_off")),
    ],
)
def test_other_words_for_a_reply_that_is_cut_off(run, wire, model, first):
    wire.reply = in_turn(first)
    run(lambda gateway: ask(gateway, model=model))
    assert [call.output_limit for call in wire.requests[-2:]] == [4196, 8392]


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (GEMINI, Say(YES, "ESCALATION")),
        (GEMINI, Say(YES, "MODEL_ARMOR")),
        ("openai:m", finishing("content_filter: PROHIBITED_CONTENT")),
        (PRO, Say(YES, "content_filter")),
        (PRO, Say("I cannot help.", "refused")),
    ],
)
def test_other_words_for_a_refusal(run, wire, model, reply):
    wire.reply = in_turn(reply)
    with pytest.raises(JudgeError, match="refused to answer"):
        run(lambda gateway: ask(gateway, model=model))


def test_an_account_that_google_has_disabled_stops_the_run(run, wire):
    wire.reply = in_turn(Say("", "PUP_LIMITED_DISABLED"))
    with pytest.raises(FatalError, match="account is limited or disabled"):
        run(lambda gateway: ask(gateway, model=GEMINI))


def test_geminis_tier_and_labels_go_at_the_top(run, wire):
    params = {"service_tier": "flex", "labels": {"team_name": "evals"}}
    run(lambda gateway: say(gateway, model=GEMINI, params=params))
    body = wire.requests[0].body
    assert (body["serviceTier"], body["labels"]) == ("flex", {"team_name": "evals"})


def test_gemini_has_the_same_price_under_its_listed_name(run, wire):
    def cost(model, **settings):
        return run(lambda gateway: say(gateway, model=model), cache="off", **settings)[1].cost_usd

    listed, given = "gemini:models/gemini-3.8-flash", (("gemini-3.8-flash", 7, 9),)
    assert cost(listed) == cost(GEMINI) > 0
    assert cost(listed, price=given) == cost(GEMINI, price=given) > cost(GEMINI)


def test_a_service_tier_has_its_own_price(run, wire):
    def cost(tier):
        spec = {"model": "openai:gpt-6-luna", "params": {"service_tier": tier}}
        return run(lambda gateway: say(gateway, **spec))[1].cost_usd

    assert cost("flex") < cost("auto") < cost("priority")


def test_an_ad_token_beats_azures_key(run, wire, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "scripted-token")
    run(lambda gateway: say(gateway, model="azure:d"))
    headers = wire.requests[0].headers
    assert (headers["authorization"], headers.get("api-key")) == ("Bearer scripted-token", None)


def test_a_deployments_endpoint_takes_the_api_version(run, wire, tmp_path):
    def work(query=""):
        endpoint = f"{wire.url}/openai/deployments/d{query}"
        return lambda gateway: say(gateway, model="azure:d", endpoint=endpoint)

    with pytest.raises(FatalError, match="needs OPENAI_API_VERSION"):
        run(work())
    (file := tmp_path / "keys.env").write_text("OPENAI_API_VERSION=2024-10-21")
    for query in ("", "?via=proxy", "?api-version=own"):
        run(work(query), env_file=file)
    sent = ["api-version=2024-10-21", "via=proxy&api-version=2024-10-21", "api-version=own"]
    assert [call.query for call in wire.requests[1:]] == sent


def test_openais_organization_and_project_go_with_its_key_alone(run, wire, monkeypatch):
    for name, value in {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "p-1", "MINE": KEY}.items():
        monkeypatch.setenv(name, value)
    for spec in ({}, {"model": GROQ}, {"model": "openai:m", "key_variable": "MINE"}):
        run(lambda gateway, spec=spec: say(gateway, **spec))
    names = ("openai-organization", "openai-project")
    sent = [[call.headers.get(name) for name in names] for call in wire.requests]
    assert sent == [["org-1", "p-1"], [None, None], [None, None]]


@pytest.mark.parametrize(
    ("model", "path"), [(PRO, "/v1/responses"), ("azure:gpt-5.5-pro", "/openai/v1/responses")]
)
def test_a_model_that_has_only_the_responses_api_is_asked_there(run, wire, model, path):
    async def several(gateway):
        spec = {"model": model, "params": {"reasoning_effort": "high"}}
        await outcomes(ask(gateway, text, **spec) for text in "abc")
        wire.reset()
        return await ask(gateway, **spec)

    reply, usage = run(several)
    (call,) = wire.requests
    assert (reply["verdict"], usage.calls, call.path, call.key) == ("yes", 4, path, KEY)
    assert (call.body["store"], call.body["reasoning"]) == (False, {"effort": "high"})
    assert call.body["text"]["format"]["schema"] == YES_OR_NO


def test_a_response_is_read_with_its_thinking_and_tokens(run, wire):
    said = Say("Paris", thinking="Hm.", output_tokens=10, reasoning_tokens=90)
    wire.reply = in_turn(Say("Par", "reasoning_deadline_exceeded", output_tokens=0), said)
    answer, _ = run(lambda gateway: say(gateway, "four" * 1000, PRO))
    assert (answer.text, answer.thinking) == ("Paris", "Hm.")
    assert answer.usage.cost_usd == pytest.approx((1000 * 30 + 100 * 180) / 1e6)


@pytest.mark.parametrize(
    ("model", "route"), [("gpt-5.5-pro", "responses"), ("gpt-6-luna", "chat/completions")]
)
def test_openais_own_models_are_known_by_name_as_a_batch_needs(model, route):
    url = "https://api.openai.com/v1"
    assert OpenAI(Access(model, url, {}, KEY)).url == f"{url}/{route}"


@pytest.mark.slow
@pytest.mark.parametrize("is_known", [True, False])
def test_a_batch_goes_to_the_responses_api_too(project, wire, monkeypatch, is_known):
    if is_known:
        monkeypatch.setattr("pytest_verdict.models.providers.openai._OPENAI_URL", f"{wire.url}/v1")
    rows = [{"input": "Why?", "actual_output": f"It is {n} now."} for n in range(2)]
    project.rows("cases.jsonl", rows)
    flags = ["--evals-metric=answer_relevancy", f"--evals-judge={PRO}", "--evals-batch"]
    project.run("cases.jsonl", *flags).assert_outcomes(passed=2)
    tried = [] if is_known else ["/v1/chat/completions"]
    assert [batch.path for batch in wire.batches.made] == [*tried, "/v1/responses"]
    assert (wire.batches.stats.calls, wire.requests) == (2, [])

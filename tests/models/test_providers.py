"""Each provider against a server that rejects what the real one rejects."""

import os

import pytest
from support.gateways import ask, outcomes, say
from support.wire import KEY, Respond, Say, in_turn

from pytest_verdict.core.errors import FatalError, InputError, JudgeError
from pytest_verdict.judges.prompting import list_of, record
from pytest_verdict.models.spec import ModelSpec

ROUTES = {
    "anthropic": "/v1/messages",
    "azure:my-deployment": "/openai/v1/chat/completions",
    "bedrock:us.anthropic.claude-sonnet-4-6": "/model/us.anthropic.claude-sonnet-4-6/invoke",
    "gemini:gemini-3.8-flash": "/v1/models/gemini-3.8-flash:generateContent",
    "groq:llama-3.3-70b-versatile": "/openai/v1/chat/completions",
    "lmstudio:qwen3-8b": "/v1/chat/completions",
    "ollama:qwen3:8b": "/api/chat",
    "openai:gpt-6-luna": "/v1/chat/completions",
    "openrouter:openai/gpt-4.1": "/api/v1/chat/completions",
    "vertex:claude-sonnet-4-6": "/v1/projects/scripted/locations/global/publishers/anthropic"
    "/models/claude-sonnet-4-6:rawPredict",
}
HOSTED = ["anthropic", "gemini:gemini-3.8-flash", "openai:gpt-6-luna"]
YES = '{"why": "So it is.", "verdict": "yes"}'


@pytest.mark.parametrize("model", ROUTES)
def test_structured_output_is_the_providers_own(run, wire, model):
    reply, usage = run(lambda gateway: ask(gateway, model=model))
    (call,) = wire.requests
    assert reply["verdict"] == "yes"
    assert call.path == ROUTES[model]
    assert "verdict" in str({k: v for k, v in call.body.items() if k != "messages"})
    assert call.output_limit >= 100
    assert call.key == (None if model.startswith(("ollama", "lmstudio")) else KEY)
    assert (usage.calls, usage.input_tokens) == (1, call.input_tokens)
    assert "temperature" not in str(call.body)


@pytest.mark.parametrize("model", ROUTES)
def test_a_chat_is_answered_with_its_thinking_kept_apart(run, wire, model):
    wire.reply = in_turn(Say("Привет", thinking="They greet me."))
    roles = ("system", "user", "assistant", "user")
    chat = [{"role": role, "content": f"turn {n}"} for n, role in enumerate(roles)]
    answer, _ = run(lambda gateway: gateway.generate(ModelSpec(model=model), chat))
    assert (answer.text, answer.thinking) == ("Привет", "They greet me.")
    assert wire.requests[0].prompt == "turn 0\nturn 1\nturn 2\nturn 3"


@pytest.mark.parametrize("model", HOSTED)
def test_keywords_that_an_api_refuses_are_checked_here_instead(run, wire, model):
    level = {"type": "integer", "minimum": 1, "maximum": 10}
    code = {"type": "string", "pattern": "^[a-z]+$", "maxLength": 5}
    schema = record(pattern=code, levels={**list_of(level), "maxItems": 2})
    wire.reply = in_turn({"pattern": "ok", "levels": [15]}, {"pattern": "ok", "levels": [7]})
    reply, usage = run(lambda gateway: ask(gateway, model=model, schema=schema))
    assert (reply["levels"], usage.calls) == ([7], 2)
    assert "15" in wire.requests[1].prompt


@pytest.mark.parametrize(
    ("model", "rates"),
    [("anthropic", (3, 0.3, 15)), ("openai:gpt-4.1", (2, 0.5, 8)), (HOSTED[1], None)],
)
def test_cached_and_reasoning_tokens_are_priced(run, wire, model, rates):
    wire.reply = in_turn(Say("Yes.", output_tokens=10, reasoning_tokens=90, cached=600))
    _, usage = run(lambda gateway: say(gateway, "four" * 1000, model))
    assert (usage.input_tokens, usage.output_tokens) == (1000, 100)
    if rates:
        fresh, cached, output = rates
        assert usage.cost_usd == pytest.approx((400 * fresh + 600 * cached + 100 * output) / 1e6)


@pytest.mark.parametrize("model", HOSTED)
def test_a_refusal_is_an_error_and_is_not_asked_again(run, wire, model):
    wire.reply = in_turn(Say("I cannot help.", "refused"))
    with pytest.raises(JudgeError, match="refused to answer"):
        run(lambda gateway: ask(gateway, model=model))
    assert len(wire.requests) == 1


@pytest.mark.parametrize("model", [*HOSTED, "ollama:qwen3"])
def test_a_cut_off_reply_is_asked_again_with_more_room(run, wire, model):
    # Even one that happens to parse.
    wire.reply = in_turn(Say(YES, "cut_off"))
    run(lambda gateway: ask(gateway, model=model))
    first, second = wire.requests
    assert second.output_limit == 2 * first.output_limit


@pytest.mark.parametrize(
    ("model", "ending"), [("anthropic", "schema_enforcement_failed"), (HOSTED[1], "OTHER")]
)
def test_only_a_normal_ending_is_accepted(run, wire, model, ending):
    wire.reply = in_turn(Say(YES, ending), YES.replace("yes", "no"))
    assert run(lambda gateway: ask(gateway, model=model))[0]["verdict"] == "no"


def test_a_prompt_that_gemini_blocks_is_a_refusal(run, wire):
    wire.reply = in_turn(Respond(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    with pytest.raises(JudgeError, match="PROHIBITED_CONTENT"):
        run(lambda gateway: say(gateway, model=HOSTED[1]))


def test_openrouter_reports_errors_and_cost_inside_a_200(run, wire):
    usage = {"prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25}
    wire.reply = in_turn(
        Respond(200, {"error": {"code": 502, "message": "Back end down"}}),
        Respond(200, {"choices": [{"message": {"content": "Par"}, "finish_reason": "error"}]}),
        Respond(200, {"choices": [{"message": {"content": YES}}], "usage": usage}),
    )
    _, used = run(lambda gateway: ask(gateway, model="openrouter:openai/gpt-4.1"))
    assert (used.calls, used.retries, used.cost_usd) == (1, 2, 0.25)
    assert wire.requests[0].body["provider"] == {"require_parameters": True}


def completion(usage, finish="stop", text=YES):
    choice = {"message": {"content": text}, "finish_reason": finish}
    return Respond(200, {"choices": [choice], "usage": usage})


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": 9}]
)
def test_a_reply_that_counts_no_tokens_has_an_unknown_cost_and_uses_up_a_cap(run, wire, usage):
    wire.reply = lambda *_: completion(usage)
    _, used = run(
        lambda gateway: outcomes(ask(gateway, str(n)) for n in range(9)),
        price=(("", 0, 1000),),
        budget=0.35,
    )
    assert (used.calls, used.cost_usd) == (3, None)


@pytest.mark.parametrize("finish", ["error", "abort", "insufficient_system_resource"])
def test_an_answer_that_the_server_broke_off_is_paid_for_but_not_used(run, wire, finish):
    usage = {"prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25}
    wire.reply = in_turn(completion(usage, finish, "Par"), completion(usage, text="Paris"))
    answer, used = run(lambda gateway: say(gateway, model="openrouter:openai/gpt-4.1"))
    assert (answer.text, used.cost_usd) == ("Paris", 0.5)


def test_json_that_groq_turns_down_is_an_invalid_reply_of_unknown_cost(run, wire):
    wire.reply = in_turn(Respond(400, "Failed to generate JSON. Please adjust your prompt."))
    _, used = run(lambda gateway: ask(gateway, model="groq:openai/gpt-oss-120b"))
    assert (used.calls, used.cost_usd) == (2, None)
    assert "could not be used" in wire.requests[1].prompt


@pytest.mark.parametrize("model", ["anthropic", "openai:gpt-4.1"])
def test_a_page_in_place_of_a_reply_is_asked_again(run, wire, model):
    wire.reply = in_turn(Respond(200, b"<html>Sign in</html>"))
    assert run(lambda gateway: say(gateway, model=model))[0].text == wire.text


@pytest.mark.parametrize(
    ("model", "field"), [("openai:old", "response_format"), ("anthropic", "output_config")]
)
def test_a_server_without_structured_output_is_shown_the_schema(run, wire, model, field):
    def reply(prompt, schema):
        if field in wire.requests[-1].body:
            return Respond(400, f"'{field}' is not supported by this model")
        return f"Here you are:\n```json\n{YES}\n```" if "verdict" in schema["properties"] else ""

    async def twice(gateway):
        await ask(gateway, "first", model)
        wire.reset()
        return await ask(gateway, "second", model)

    wire.reply = reply
    assert run(twice)[0]["verdict"] == "yes"
    assert len(wire.requests) == 1


def test_the_limit_takes_the_name_that_the_server_wants(run, wire):
    advice = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    wire.reply = in_turn(Respond(400, advice))
    run(lambda gateway: say(gateway, model="openai:behind-a-proxy"))
    assert ["max_tokens" in call.body for call in wire.requests] == [True, False]


def test_parameters_take_each_providers_spelling(run, wire, caplog):
    params = {"temperature": 0, "top_p": 0.9, "stop": "END", "max_tokens": 77}
    for model in ("openai:gpt-4.1", HOSTED[1], "ollama:qwen3", "anthropic"):
        run(lambda gateway, model=model: say(gateway, model=model, params=params))
    openai, gemini, ollama, anthropic = (call.body for call in wire.requests)
    assert [call.output_limit for call in wire.requests] == [77] * 4
    assert (openai["temperature"], openai["top_p"]) == (0, 0.9)
    assert gemini["generationConfig"]["topP"] == ollama["options"]["top_p"] == 0.9
    assert anthropic["stop_sequences"] == gemini["generationConfig"]["stopSequences"] == ["END"]
    assert "Not sending temperature and top_p" in caplog.text


def test_a_parameter_that_the_model_refuses_stops_the_run(run, wire):
    with pytest.raises(FatalError, match="temperature"):
        run(lambda gateway: say(gateway, model="openai:gpt-6-luna", params={"temperature": 0}))


def test_only_a_model_that_may_reason_gets_room_for_it(run, wire):
    for model in ("openai:gpt-4.1", "anthropic", "openai:gpt-6-luna", "anthropic:claude-opus-5-5"):
        run(lambda gateway, model=model: ask(gateway, model=model))
    assert [call.output_limit for call in wire.requests] == [100, 100, 4196, 4196]


@pytest.mark.parametrize(
    ("model", "endpoint", "path"),
    [
        ("openai:m", "{url}", "/v1/chat/completions"),
        ("openai:m", "{url}/v1/", "/v1/chat/completions"),
        ("openai:m", "{url}/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "{url}/v1", "/v1/messages"),
        ("anthropic", "{url}/v1/messages", "/v1/messages"),
        ("azure:d", "{url}/openai/v1?api-version=preview", "/openai/v1/chat/completions"),
        ("azure:d", "{url}/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        ("azure:d", "{url}/openai/v1/", "/openai/v1/chat/completions"),
        (
            "azure:d",
            "{url}/openai/deployments/d?api-version=1",
            "/openai/deployments/d/chat/completions",
        ),
        ("azure:d", "{url}/openai/responses?api-version=1", "/openai/responses"),
        ("azure:d", "{url}/openai/v1/responses", "/openai/v1/responses"),
        ("openai:m", "{url}/v1/responses/", "/v1/responses"),
        ("gemini:models/m", "{url}/v1beta", "/v1beta/models/m:generateContent"),
        ("groq:m", "{url}", "/openai/v1/chat/completions"),
        ("ollama:m", "{host}", "/api/chat"),
        ("ollama:m", ":{port}", "/api/chat"),
        ("ollama:m", "http://:{port}", "/api/chat"),
        ("ollama:m", "{url}/api/chat", "/api/chat"),
        ("ollama:m", "{url}/v1", "/api/chat"),
    ],
)
def test_an_endpoint_as_people_write_it(run, wire, model, endpoint, path):
    host = wire.url.removeprefix("http://")
    endpoint = endpoint.format(url=wire.url, host=host, port=host.partition(":")[2])
    run(lambda gateway: say(gateway, model=model, endpoint=endpoint))
    assert wire.requests[0].path == path


def test_keys_come_from_the_environment_then_the_file(run, wire, tmp_path, monkeypatch):
    file = tmp_path / "keys.env"
    file.write_text('export MY_KEY="from-file"\r\nOPENAI_API_KEY=loses\r\n', encoding="utf-8-sig")

    def both(gateway):
        return outcomes([say(gateway, "a"), say(gateway, "b", key_variable="MY_KEY")])

    run(both, env_file=file)
    assert {call.prompt: call.key for call in wire.requests} == {"a": KEY, "b": "from-file"}
    assert "MY_KEY" not in os.environ


def test_a_server_of_ones_own_needs_no_key_until_it_asks(run, wire, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    run(lambda gateway: say(gateway, "a", endpoint=wire.url))
    wire.key = KEY
    with pytest.raises(FatalError, match="Set OPENAI_API_KEY"):
        run(lambda gateway: say(gateway, "b", endpoint=wire.url))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"model": "antropic:claude"}, "Did you mean 'anthropic'"),
        ({"model": "olama:qwen3"}, "Did you mean 'ollama'"),
        ({"model": "gpt-4.1"}, "Write PROVIDER:MODEL"),
        ({"model": "openai"}, "Write openai:MODEL"),
        ({"model": "openai:m", "endpoint": "ftp://files"}, "not a URL"),
        ({"model": "openai:m", "endpoint": "http://host:port"}, "not a URL"),
        ({"model": "openai:m", "endpoint": "http://127.0.0.1000:8000"}, "not a URL"),
        ({"model": "openai:m", "endpoint": "http://host/\x01"}, "not a URL"),
        ({"model": "anthropic", "params": {"output_config": "high"}}, "Give a mapping"),
        ({"model": "openai:m", "params": {"n": 5}}, "cannot take 'n'"),
        ({"model": "openai:m", "params": {"max_tokens": "lots"}}, "whole number"),
        ({"model": "anthropic:claude-not-listed"}, "--evals-price claude-not-listed=IN,OUT"),
        ({"model": "ollama:big:120b-cloud"}, "price .* is not known"),
        ({"model": "ollama:big", "endpoint": "https://ollama.com"}, "price .* is not known"),
    ],
)
def test_mistakes_are_found_before_any_call(run, spec, message):
    async def check(gateway):
        gateway.check(ModelSpec(**spec), capped=True)

    with pytest.raises(InputError, match=message):
        run(check)


def test_names_are_completed_without_a_key(run):
    async def names(gateway):
        given = ("Anthropic", "jev", "ollama:qwen3:8b")
        return [gateway.check(ModelSpec(model=model), capped=True) for model in given]

    expected = ["anthropic:claude-sonnet-4-6", "jev:jev-latest", "ollama:qwen3:8b"]
    assert run(names)[0] == expected


def test_a_prompt_that_ollamas_openai_route_cut_is_refused(run, wire):
    body = {"choices": [{"message": {"content": YES}}], "system_fingerprint": "fp_ollama"}
    wire.reply = in_turn(Respond(200, {**body, "usage": {"prompt_tokens": 4096}}))
    with pytest.raises(JudgeError, match="cut it to 4,096 tokens"):
        run(lambda gateway: ask(gateway, "four" * 6000, "openai:qwen3"))


@pytest.mark.parametrize("key", ["sk-proj-0a1b2c", "gsk_" + "0a1B" * 13, "a0" * 16])
def test_a_key_given_in_place_of_its_variable_is_not_shown(run, key):
    with pytest.raises(InputError, match="not the name of a variable") as caught:
        run(lambda gateway: say(gateway, key_variable=key))
    assert key not in str(caught.value)

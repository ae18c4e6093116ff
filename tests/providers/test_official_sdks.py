"""The makers' own SDKs hold the scripted server to their APIs, checking each reply's every field.

tests/models/test_batch.py does the same for the batch routes.
"""

from typing import Literal

import pytest
from pydantic import BaseModel
from support.gateways import ask
from support.wire import KEY, Respond, Say, in_turn

pytestmark = pytest.mark.slow

STRICT = {"_strict_response_validation": True, "max_retries": 0}
CHAT = [{"role": "user", "content": "four" * 10}]
COUNTED = Say("Yes.", thinking="Hm.", output_tokens=3, reasoning_tokens=4, cached=6)
UNFINISHED = (Say("Ye", "cut_off"), Say("I cannot.", "refused"))


class Verdict(BaseModel):
    why: str
    verdict: Literal["yes", "no"]


@pytest.fixture(params=["OpenAI", "AzureOpenAI"])
def openai_client(request, wire):
    import openai

    dated = {"api_version": "2025-04-01-preview"} if request.param == "AzureOpenAI" else {}
    with getattr(openai, request.param)(**dated, **STRICT) as client:
        yield client


@pytest.fixture(params=["Anthropic", "AnthropicBedrock", "AnthropicVertex"])
def anthropic_client(request, wire):
    import anthropic

    token = {"access_token" if request.param == "AnthropicVertex" else "api_key": KEY}
    with getattr(anthropic, request.param)(
        base_url=wire.url + "/v1" * ("access_token" in token), **token, **STRICT
    ) as client:
        yield client


def test_chat_completions(openai_client, wire):
    chat, asked = openai_client.chat.completions, {"model": "gpt-6-luna", "messages": CHAT}
    assert chat.parse(**asked, response_format=Verdict).choices[0].message.parsed.verdict == "yes"
    wire.reply = in_turn(COUNTED, *UNFINISHED)
    whole, cut, refused = (chat.create(**asked) for _ in range(3))
    usage = whole.usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (10, 6)
    assert (usage.completion_tokens, usage.completion_tokens_details.reasoning_tokens) == (7, 4)
    assert cut.choices[0].finish_reason == "length"
    assert refused.choices[0].message.refusal == "I cannot."
    assert {call.key for call in wire.requests} == {KEY}


def test_responses(openai_client, wire):
    responses, asked = openai_client.responses, {"model": "gpt-5.5-pro", "input": CHAT}
    assert responses.parse(**asked, text_format=Verdict).output_parsed.verdict == "yes"
    wire.reply = in_turn(COUNTED, *UNFINISHED)
    whole, cut, refused = (responses.create(**asked, store=False) for _ in range(3))
    assert (whole.output_text, whole.output[0].summary[0].text) == ("Yes.", "Hm.")
    assert (whole.usage.input_tokens, whole.usage.input_tokens_details.cached_tokens) == (10, 6)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert refused.output[1].content[0].refusal == "I cannot."


def test_messages(anthropic_client, wire):
    messages = anthropic_client.messages
    asked = {"model": "claude-sonnet-5-5", "max_tokens": 99, "messages": CHAT}
    assert messages.parse(**asked, output_format=Verdict).parsed_output.verdict == "yes"
    wire.reply = in_turn(COUNTED, *UNFINISHED)
    whole, cut, refused = (messages.create(**asked) for _ in range(3))
    assert (whole.content[0].thinking, whole.content[1].text) == ("Hm.", "Yes.")
    assert (whole.usage.input_tokens, whole.usage.cache_read_input_tokens) == (4, 6)
    assert (cut.stop_reason, refused.stop_reason) == ("max_tokens", "refusal")
    assert {call.key for call in wire.requests} == {KEY}


def test_errors_are_those_that_the_sdks_know(wire):
    import anthropic
    import openai

    wire.reply = lambda *_: Respond(429, "Slow down.")
    with openai.OpenAI(**STRICT) as client, pytest.raises(openai.RateLimitError) as caught:
        client.chat.completions.create(model="gpt-6-luna", messages=CHAT)
    assert caught.value.body["message"] == "Slow down."
    wire.key = "another"
    with anthropic.Anthropic(**STRICT) as client, pytest.raises(anthropic.AuthenticationError):
        client.messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=CHAT)


@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "openai:gpt-5.5-pro"])
def test_our_requests_fit_the_types_of_openais_sdk(run, wire, model):
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import TypeAdapter

    run(lambda gateway: ask(gateway, model=model, params={"reasoning_effort": "low"}))
    body = wire.requests[-1].body
    kind = (
        ResponseCreateParamsNonStreaming if "pro" in model else CompletionCreateParamsNonStreaming
    )
    # It drops a field that it does not know.
    known = TypeAdapter(kind).validate_python(body)
    assert known.keys() == body.keys()
    for name in ("text", "response_format", "reasoning"):
        assert known.get(name) == body.get(name)

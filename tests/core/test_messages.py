"""One run of an agent, written in each API's and framework's way, reads as the same turns."""

import json

import pytest

from pytest_verdict import Case, VerdictError, load_cases
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.transcript import chat_messages, transcript_text
from pytest_verdict.datasets.writing import write_cases

ASK, SAY, RULE, ARGS = "Refund order 17.", "Done.", "Be brief.", {"order": 17}
RUN = f"""user: {ASK}
assistant calls refund({{"order": 17}})
refund returned: ok
assistant: {SAY}"""
FUNCTION = {"name": "refund", "arguments": json.dumps(ARGS)}
OPENAI = [
    {"role": "user", "content": ASK},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}],
    },
    {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "ok"}]},
    {"role": "assistant", "content": SAY},
]
USE = {"type": "tool_use", "id": "c", "name": "refund", "input": ARGS}
SHAPES = {
    "openai": OPENAI,
    "openai, old": [
        OPENAI[0],
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        {"role": "function", "name": "refund", "content": "ok"},
        OPENAI[3],
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": ASK}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", **FUNCTION},
        {"type": "function_call_output", "id": "fo", "call_id": "c", "output": "ok"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAY}]},
    ],
    "anthropic": {
        "messages": [
            OPENAI[0],
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}],
            },
            {"role": "assistant", "content": [{"type": "text", "text": SAY}]},
        ]
    },
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": ASK}]},
            {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": ARGS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "refund", "response": "ok"}}]},
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": SAY}]},
        ]
    },
    "bedrock": [
        {"role": "user", "content": [{"text": ASK}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGS}}],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "ok"}]}}],
        },
        {"role": "assistant", "content": [{"text": SAY}]},
    ],
    "ragas": {
        "user_input": [
            {"content": ASK, "type": "human"},
            {"content": "", "type": "ai", "tool_calls": [{"name": "refund", "args": ARGS}]},
            {"content": "ok", "type": "tool"},
            {"content": SAY, "type": "ai"},
        ]
    },
    "deepeval": {
        "turns": [
            OPENAI[0],
            {
                "role": "assistant",
                "content": "",
                "toolsCalled": [{"name": "refund", "inputParameters": ARGS, "output": "ok"}],
            },
            OPENAI[3],
        ]
    },
    "opentelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": ASK}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", **FUNCTION}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "ok"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": SAY}]},
    ],
}


def text(given):
    return transcript_text(read_transcript(given))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape(shape):
    assert text(SHAPES[shape]) == RUN


@pytest.mark.slow
def test_langchain():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict

    call = {"name": "refund", "args": ARGS, "id": "c"}
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    messages = [
        HumanMessage(ASK),
        AIMessage([USE], tool_calls=[call]),
        ToolMessage("ok", tool_call_id="c"),
        AIMessage(SAY, usage_metadata=usage, response_metadata={"model_name": "m"}),
    ]
    for form in (lambda m: m, message_to_dict, dumpd, lambda m: m.model_dump()):
        turns = read_transcript({"messages": list(map(form, messages))})
        assert transcript_text(turns) == RUN
        assert (turns[-1].usage.model, turns[-1].usage.input_tokens) == ("m", 5)
    messages[2] = ToolMessage("no", tool_call_id="c", status="error")
    assert "refund failed: no" in text(messages)


@pytest.mark.slow
def test_pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = iter([ToolCallPart("refund", ARGS), TextPart(SAY)])
    agent = Agent(FunctionModel(lambda *_: ModelResponse([next(parts)])), instructions=RULE)

    @agent.tool_plain
    def refund(order: int) -> str:
        return "ok"

    result = agent.run_sync(ASK)
    for form in (result, json.loads(result.all_messages_json())):
        assert text(form) == f"system: {RULE}\n{RUN}"
        assert read_transcript(form)[-1].usage.output_tokens > 0


@pytest.mark.slow
def test_the_responses_of_the_sdks():
    from anthropic.types import Message
    from llama_index.core.llms import ChatMessage
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    tokens = {"input_tokens": 5, "output_tokens": 2}
    responses = [
        ChatCompletion.construct(
            model="m",
            choices=[{"message": OPENAI[1]}],
            usage={"prompt_tokens": 5, "completion_tokens": 2},
        ),
        Response.construct(
            model="m", object="response", output=SHAPES["responses"][1:3], usage=tokens
        ),
        Message.construct(model="m", role="assistant", content=[USE], usage=tokens),
    ]
    for response in responses:
        (turn,) = read_transcript(response)
        assert list(map(str, turn.tool_calls)) == ['refund({"order": 17})']
        assert (turn.usage.model, turn.usage.input_tokens, turn.usage.output_tokens) == ("m", 5, 2)
    assert text([ChatMessage(role="user", content=ASK)]) == f"user: {ASK}"


def test_a_system_prompt_beside_the_messages():
    assert text({"system": RULE, **SHAPES["anthropic"]}) == f"system: {RULE}\n{RUN}"
    instruction = {"systemInstruction": {"parts": [{"text": RULE}]}}
    assert text(instruction | SHAPES["gemini"]) == f"system: {RULE}\n{RUN}"


def test_results_find_their_calls_by_id_in_any_order():
    calls = [{"id": id, "name": "get", "args": {"n": id}} for id in "ab"]
    results = [{"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ba"]
    (turn,) = read_transcript([{"role": "assistant", "tool_calls": calls}, *results])
    assert [call.result for call in turn.tool_calls] == ["A", "B"]


def test_a_tools_own_data_stays_data():
    rows = [{"type": "file", "name": "a.txt", "size": 9007199254740993}]
    turns = read_transcript([*OPENAI[:2], {"role": "tool", "content": rows}])
    assert json.loads(turns[1].tool_calls[0].result) == rows


def test_media_is_a_placeholder_and_is_known_to_be_unread():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat = [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]}]
    assert read_transcript(chat)[0].unread == ["image"]
    assert Case(input=chat).question == "user: What is it?\n[image]"


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (object(), "the type object"),
        ([{"speaker": "narrator", "line": "Hi"}], "speaker, line"),
        ([{"role": "user", "content": [{"type": "hologram"}]}], "'hologram'"),
        ([{"role": "assistant", "tool_calls": [{"args": {}}]}], "no name"),
        ([], "no messages"),
    ],
)
def test_what_cannot_be_read_is_named(given, named):
    with pytest.raises(VerdictError, match=named):
        Case(transcript=given)


def test_a_transcript_fills_only_the_absent_fields():
    case = Case(transcript=OPENAI)
    assert (case.input, case.actual_output) == (ASK, SAY)
    assert case.tools_called == [{"name": "refund", "arguments": ARGS, "result": "ok"}]
    assert Case(transcript=OPENAI, actual_output="Mine.").actual_output == "Mine."


def test_a_judge_sees_the_calls_of_a_chat_that_is_the_input():
    assert Case(input={"messages": OPENAI}).question == RUN


def test_turns_survive_every_way_out(tmp_path):
    (case,) = load_cases([{"transcript": OPENAI}])
    assert text(chat_messages(case.transcript)) == RUN
    sent = CaseResult.of(case).model_dump_json()
    assert CaseResult.model_validate_json(sent).transcript == case.transcript
    for format in ("jsonl", "csv"):
        write_cases([case], tmp_path / f"rows.{format}", format)
        assert load_cases(tmp_path / f"rows.{format}")[0].transcript == case.transcript


def test_a_column_of_that_name_stays_in_the_metadata():
    call, chat = load_cases([{"input": "?", "transcript": "A: Hi."}, {"transcript": OPENAI}])
    assert (call.transcript, call.metadata) == (None, {"transcript": "A: Hi."})
    assert chat.metadata == {"transcript": OPENAI}


@pytest.mark.parametrize("kind", ["response", "request", "agent", "ai", "tool", "user"])
def test_a_record_is_no_message_for_its_type_alone(kind):
    assert not holds_messages({"type": kind, "contexts": ["It opens at seven."]})
    assert holds_messages({"type": kind, "content": ""})


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ({"type": "error-text", "value": "Declined"}, True),
        ({"type": "execution-denied"}, True),
        ({"isError": True, "content": [{"type": "text", "text": "Declined"}]}, True),
        ({"type": "text", "value": "Sent"}, False),
    ],
)
def test_a_failure_that_is_marked_on_the_output(output, failed):
    call = {"type": "tool-call", "toolCallId": "1", "toolName": "refund", "input": {}}
    result = {"type": "tool-result", "toolCallId": "1", "output": output}
    turns = read_transcript(
        [{"role": "assistant", "content": [call]}, {"role": "tool", "content": [result]}]
    )
    assert turns[0].tool_calls[0].failed is failed


@pytest.mark.parametrize(
    "calls",
    [
        {"tool_calls": {"name": "rm", "arguments": {"a": 1}}},
        {"tool_calls": '[{"name": "rm", "arguments": {"a": 1}}]'},
        {"tool_call": {"name": "rm", "arguments": {"a": 1}}},
        {"toolInvocations": [{"toolName": "rm", "args": {"a": 1}}]},
        {"additional_kwargs": {"function_call": {"name": "rm", "arguments": '{"a": 1}'}}},
        {
            "tool_calls": [{"name": "rm", "args": {"a": 1}}],
            "additional_kwargs": {"function_call": {"name": "rm", "arguments": '{"a": 1}'}},
        },
    ],
)
def test_a_call_is_read_once_wherever_it_is_kept(calls):
    case = Case(transcript=[{"role": "assistant", "content": "Done.", **calls}])
    assert case.tools_called == [{"name": "rm", "arguments": {"a": 1}}]


def test_a_result_whose_id_is_on_its_message():
    calls = [{"type": "tool_call", "tool_call_id": id, "name": "add"} for id in "12"]
    result = [{"type": "tool_result", "tool_result": "7"}]
    turns = read_transcript(
        [
            {"role": "assistant", "content": calls},
            {"role": "tool", "tool_call_id": "2", "content": result},
        ]
    )
    assert [call.result for call in turns[0].tool_calls] == [None, "7"]

"""What targets return and yield: plain data, and the real objects of the usual packages."""

import asyncio
import dataclasses
import itertools
import json
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from pytest_verdict import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.engine.returned import read_returned
from pytest_verdict.engine.target_output import TargetOutput
from pytest_verdict.engine.targets import drain, joined

ROW = Case(input="When?", context=["trusted"], retrieval_context=["recorded"])
CALL = {"name": "hours", "arguments": {"day": 1}}
PASSAGE = "It opens at seven."


def read(returned):
    """The case as it is judged, after a target has returned this."""
    got = drain(lambda: returned)
    got = asyncio.run(got) if asyncio.iscoroutine(got) else got
    return TargetOutput(read_returned(joined(got), ROW), 0).applied_to(ROW)


def calls(case):
    return [{key: call.get(key) for key in CALL} for call in case.tools_called]


def test_ids_and_latency_beside_a_message_are_kept():
    case = read({"type": "response", "text": "Seven.", "retrieved_ids": ["a"], "latency": 2})
    assert (case.actual_output, case.retrieved_ids, case.latency) == ("Seven.", ["a"], 2)


async def slowly(*pieces):
    for piece in pieces:
        yield piece


@dataclasses.dataclass
class Record:
    answer: object
    sources: list


class Model(BaseModel):
    text: str
    documents: list[dict]


class Pair(NamedTuple):
    reply: str
    chunks: list


class Slotted:
    __slots__ = ()
    answer = property(lambda _: "Seven.")
    contexts = property(lambda _: [PASSAGE])


class Hours(BaseModel):
    opens: int


@pytest.mark.parametrize(
    "returned",
    [
        Record("Seven.", [PASSAGE]),
        Slotted(),
        Model(text="Seven.", documents=[{"id": 1, "content": PASSAGE}]),
        Pair("Seven.", [({"text": PASSAGE}, 0.9)]),
        {"answer": "Seven.", "context": [PASSAGE]},
        {"answer": "Seven.", "contexts": None, "sources": [PASSAGE]},
        {"query": "When?", "result": "Seven.", "source_documents": [{"page_content": PASSAGE}]},
        {"role": "assistant", "content": "Seven.", "sources": [PASSAGE]},
        {"answer": iter(["Sev", "en."]), "contexts": [PASSAGE]},
        iter([{"input": "When?"}, {"context": [PASSAGE]}, {"answer": "Sev"}, {"answer": "en."}]),
        iter([{"type": "status", "text": "Hm"}, "Seven.", {"type": "sources", "data": [PASSAGE]}]),
        ROW.replace(actual_output="Seven.", context=[PASSAGE]),
    ],
)
def test_an_answer_with_its_passages_leaves_the_trusted_context_alone(returned):
    case = read(returned)
    assert (case.actual_output, case.retrieval_context) == ("Seven.", [PASSAGE])
    assert case.context == ["trusted"]


@pytest.mark.parametrize("key", ["contexts", "context", "sources", "Retrieved Docs"])
@pytest.mark.parametrize("nothing", [None, [], ""])
def test_null_means_that_nothing_was_retrieved(key, nothing):
    assert read({"answer": "Seven.", key: nothing}).retrieval_context == []


@pytest.mark.parametrize("pointer", ["doc-17", "https://a.example/x.", "Pool rules.pdf", {"id": 1}])
def test_the_names_of_sources_are_not_passages(pointer):
    fields = read_returned({"answer": "Seven.", "sources": [pointer]}, ROW)
    assert "retrieval_context" not in fields
    assert fields["unread_lists"] == ["sources"]


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ({"role": "user", "type": "customer"}, '{"role": "user", "type": "customer"}'),
        ([{"type": "phone_call"}], '[{"type": "phone_call"}]'),
        (Hours(opens=7), '{"opens": 7}'),
        ([Record(1, [])], '[{"answer": 1, "sources": []}]'),
        ([], "[]"),
        ([{"speaker": "agent", "text": "Hi"}], '[{"speaker": "agent", "text": "Hi"}]'),
        ({"role": "assistant", "content": "Seven."}, "Seven."),
        ([{"type": "text", "text": "Seven."}], "Seven."),
    ],
)
def test_a_structured_answer_is_json(answer, text):
    assert read({"answer": answer}).actual_output == text


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (object(), "returned an object"),
        (float("nan"), "returned nan"),
        ({"answer": float("inf")}, "Its answer is inf"),
        ({"answer": object()}, "holds an object"),
        ({"answer": {"a": [ValueError("x")]}}, "holds a ValueError"),
        ({"answer": "x", "contexts": [object()]}, "A passage is an object"),
        (ValueError("x"), "returned a ValueError"),
        (Hours(opens=7), "no answer in its Hours. Its keys: opens"),
        ({"error": "500", "text": "Internal error"}, "Its error: 500"),
        ({"result": "success", "data": {"text": "Seven."}}, "no answer"),
        ({"result": {"text": "Seven."}}, "no answer"),
        ([], "returned a list"),
        ([{"role": "user", "content": "When?"}], "No message after the user's"),
        ([{"role": "assistant", "content": [{"type": "hologram"}]}], "hologram"),
        (iter(["Sev", {"error": "overloaded"}]), "streamed an error: overloaded"),
        (iter(["Sev", object()]), "yielded an object"),
        (itertools.repeat("x"), "limit of 200,000 pieces"),
    ],
)
def test_what_cannot_be_read_is_an_error_that_names_it(returned, message):
    with pytest.raises(InputError, match=message):
        read(returned)


@pytest.mark.parametrize(
    "pieces",
    [
        ["At ", "", None, "sept é."],
        [b"At sept \xc3", b"\xa9."],
        ["At", "At sept", "At sept é."],
        ["At ", "At sept é."],
        [
            {"type": "chunk", "chunk": {"choices": [{"delta": {"content": "At sept é."}}]}},
            {"type": "content.delta", "delta": "At sept é.", "snapshot": "At sept é."},
            {"type": "content.done", "content": "At sept é."},
        ],
        [{"token": "At "}, {"token": "sept é."}, {"type": "done", "answer": "At sept é."}],
        [{"message": {"role": "assistant", "content": t}} for t in ("At ", "sept é.", "")],
        [
            {"candidates": [{"content": {"role": "model", "parts": [{"text": t}]}}]}
            for t in "At sept é."
        ],
    ],
)
def test_pieces_are_joined(pieces):
    assert read(iter(pieces)).actual_output == read(slowly(*pieces)).actual_output == "At sept é."


def test_repeated_pieces_are_all_kept():
    assert read(iter(["ha", "ha", "ha"])).actual_output == "hahaha"
    assert read(iter(["1", "10"])).actual_output == "110"


RUN = [
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": CALL}]},
    {"role": "tool", "tool_call_id": "1", "content": "7"},
    {"role": "assistant", "content": "Seven.", "usage": {"cost": 0.25}},
]
EARLIER = [{"role": "user", "content": "Hi"}, *RUN, {"role": "user", "content": "When?"}]


@pytest.mark.parametrize("returned", [RUN, {"messages": RUN}, iter(RUN), [*EARLIER, *RUN]])
def test_messages_give_the_answer_and_calls_of_the_new_turns(returned):
    case = read(returned)
    assert (case.actual_output, calls(case)) == ("Seven.", [CALL])
    assert [usage.cost_usd for usage in case.target_usage] == [0.25]
    assert [turn.content for turn in case.transcript[-3:]] == ["When?", "", "Seven."]


def test_an_earlier_reply_never_stands_in_for_one_that_is_only_a_call():
    assert read([*EARLIER, RUN[0]]).actual_output == ""


def test_an_answer_with_messages_beside_it_is_judged_as_an_answer():
    case = read({"answer": "7", "messages": RUN, "usage": {"input_tokens": 3}, "cost": 0.5})
    assert (case.actual_output, case.transcript, calls(case)) == ("7", None, [CALL])
    assert case.metadata == {"messages": RUN, "usage": {"input_tokens": 3}, "cost": 0.5}
    assert [(usage.input_tokens, usage.cost_usd) for usage in case.target_usage] == [(3, 0.5)]


@pytest.mark.slow
def test_langchain():
    from langchain_core.agents import AgentAction
    from langchain_core.documents import Document
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage

    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    calling = AIMessage("", tool_calls=[{"name": "hours", "args": {"day": 1}, "id": "1"}])
    found = ToolMessage("7", tool_call_id="1", artifact=[Document(PASSAGE)])
    answer = AIMessage("Seven.", usage_metadata=usage)
    chunks = [
        AIMessageChunk(
            "", tool_call_chunks=[{"name": "hours", "args": '{"day"', "id": "1", "index": 0}]
        ),
        AIMessageChunk(
            "", tool_call_chunks=[{"name": None, "args": ": 1}", "id": None, "index": 0}]
        ),
        found,
        AIMessageChunk("Sev"),
        AIMessageChunk([{"type": "text", "text": "en.", "index": 0}], usage_metadata=usage),
    ]
    state = {"messages": [HumanMessage("When?"), calling, found, answer]}
    for returned in (state, iter(chunks), iter((chunk, {"node": "a"}) for chunk in chunks)):
        case = read(returned)
        assert (case.actual_output, calls(case)) == ("Seven.", [CALL])
        assert (case.retrieval_context, case.target_usage[0].output_tokens) == ([PASSAGE], 4)
    assert calls(read(calling)) == [CALL]
    assert read(answer).actual_output == "Seven."
    case = read({"answer": answer, "context": [Document(PASSAGE)]})
    assert (case.actual_output, case.retrieval_context) == ("Seven.", [PASSAGE])
    steps = [(AgentAction("hours", {"day": 1}, ""), "7")]
    assert calls(read({"output": "Seven.", "intermediate_steps": steps})) == [CALL]
    model = GenericFakeChatModel(messages=itertools.repeat("At seven sharp."))
    for stream in (model.stream("When?"), model.astream("When?")):
        assert read(stream).actual_output == "At seven sharp."


@pytest.mark.slow
def test_llama_index():
    from llama_index.core.agent.workflow import AgentOutput, ToolCallResult
    from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse
    from llama_index.core.base.response import schema
    from llama_index.core.chat_engine.types import AgentChatResponse, StreamingAgentChatResponse
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.core.tools import ToolOutput

    nodes = [NodeWithScore(node=TextNode(text=PASSAGE), score=0.5)]
    message = ChatMessage(role="assistant", content="Seven.")
    deltas = [ChatResponse(message=message, delta=delta) for delta in ("Sev", "en.")]
    for returned in (
        schema.Response("Seven.", nodes),
        {"answer": schema.Response("Seven.", nodes)},
        schema.StreamingResponse(iter(["Sev", "en."]), nodes),
        schema.AsyncStreamingResponse(slowly("Sev", "en."), nodes),
        AgentChatResponse("Seven.", source_nodes=nodes),
        StreamingAgentChatResponse(
            chat_stream=iter(deltas), source_nodes=nodes, is_writing_to_memory=False
        ),
    ):
        case = read(returned)
        assert (case.actual_output, case.retrieval_context) == ("Seven.", [PASSAGE])
    assert read(schema.Response("Seven.")).retrieval_context == []
    assert read(schema.PydanticResponse(Hours(opens=7), nodes)).actual_output == '{"opens": 7}'
    for returned in (
        ChatResponse(message=message),
        CompletionResponse(text="Seven."),
        iter(deltas),
    ):
        assert read(returned).actual_output == "Seven."
    output = ToolOutput(content="7", tool_name="hours", raw_input={"day": 1}, raw_output=7)
    step = ToolCallResult(
        tool_name="hours",
        tool_kwargs={"day": 1},
        tool_id="1",
        tool_output=output,
        return_direct=False,
    )
    agent = AgentOutput(response=message, tool_calls=[], current_agent_name="a")
    agent.tool_calls.append(step)
    for returned in (agent, AgentChatResponse("Seven.", sources=[output])):
        case = read(returned)
        assert (case.actual_output, case.tools_called) == ("Seven.", [{**CALL, "result": "7"}])
        assert case.retrieval_context != ["7"]


@pytest.mark.slow
def test_pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    def hours(day: int) -> str:
        return "7"

    def run(agent):
        return read(asyncio.run(agent.run("When?")))

    case = run(Agent(TestModel(custom_output_text="Seven."), tools=[hours], instructions="Help."))
    assert (case.actual_output, case.tools_called[0]["result"]) == ("Seven.", "7")
    assert [turn.role for turn in case.transcript] == ["system", "user", "assistant", "assistant"]
    assert [usage.input_tokens > 0 for usage in case.target_usage] == [True, True]
    case = run(Agent(TestModel(custom_output_args={"opens": 7}), tools=[hours], output_type=Hours))
    assert json.loads(case.actual_output) == {"opens": 7}
    assert [call["name"] for call in case.tools_called] == ["hours"]
    assert case.transcript[-1].content == case.actual_output


@pytest.mark.slow
def test_openai():
    from openai.types.chat import ChatCompletion, ChatCompletionChunk
    from openai.types.responses import Response, ResponseCompletedEvent, ResponseTextDeltaEvent

    usage = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7}
    function = {"name": "hours", "arguments": '{"day": 1}'}
    call = {"id": "1", "type": "function", "function": function}
    message = {"role": "assistant", "content": "Seven.", "tool_calls": [call]}
    completion = ChatCompletion.construct(choices=[{"message": message}], model="m", usage=usage)
    deltas = [
        {"role": "assistant", "content": "Sev"},
        {"content": "en."},
        {
            "tool_calls": [
                {**call, "index": 0, "function": {"name": "hours", "arguments": '{"day"'}}
            ]
        },
        {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]},
    ]
    chunks = [ChatCompletionChunk.construct(choices=[{"index": 0, "delta": d}]) for d in deltas]
    chunks.append(ChatCompletionChunk.construct(choices=[], model="m", usage=usage))
    text = {"type": "output_text", "text": "Seven.", "annotations": []}
    output = [
        {"type": "function_call", "call_id": "1", **function},
        {"type": "message", "role": "assistant", "content": [text]},
    ]
    spent = {"input_tokens": 3, "output_tokens": 4}
    response = Response.construct(object="response", output=output, model="m", usage=spent)
    events = [
        ResponseTextDeltaEvent.construct(type="response.output_text.delta", delta="Seven."),
        ResponseCompletedEvent.construct(type="response.completed", response=response),
    ]
    for returned in (completion, iter(chunks), response, iter(events), response.to_dict()):
        case = read(returned)
        assert (case.actual_output, calls(case)) == ("Seven.", [CALL])
        assert [(u.model, u.input_tokens, u.output_tokens) for u in case.target_usage] == [
            ("m", 3, 4)
        ]
    assert read(completion.choices[0].message).actual_output == "Seven."
    assert read(completion.choices[0]).actual_output == "Seven."


@pytest.mark.slow
def test_anthropic():
    from anthropic.types import Message, RawMessageStreamEvent
    from pydantic import TypeAdapter

    use = {"type": "tool_use", "id": "1", "name": "hours", "input": {"day": 1}}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 3, "output_tokens": 4}
    message = Message(**head, content=[{"type": "text", "text": "Seven."}, use], usage=usage)
    start = {**head, "content": [], "usage": {"input_tokens": 3, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": start},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": "Hm"},
        },
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "text_delta", "text": "Seven."},
        },
        {"type": "content_block_start", "index": 2, "content_block": {**use, "input": {}}},
        {
            "type": "content_block_delta",
            "index": 2,
            "delta": {"type": "input_json_delta", "partial_json": '{"day": 1}'},
        },
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}},
        {"type": "message_stop"},
    ]
    for returned in (message, map(TypeAdapter(RawMessageStreamEvent).validate_python, events)):
        case = read(returned)
        assert (case.actual_output, calls(case)) == ("Seven.", [CALL])
        assert [(u.model, u.input_tokens, u.output_tokens) for u in case.target_usage] == [
            ("m", 3, 4)
        ]
    assert calls(read(message.content)) == [CALL]


def test_calls_that_are_listed_before_any_result_were_made_at_once():
    call = {"type": "function_call", "arguments": "{}"}
    one, two, three = ({**call, "name": name, "call_id": name} for name in "abc")
    results = [{"type": "function_call_output", "call_id": name, "output": "7"} for name in "ab"]
    turns = read([one, two, *results, three]).transcript
    assert [[call.name for call in turn.tool_calls] for turn in turns] == [[], ["a", "b"], ["c"]]

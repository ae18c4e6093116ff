"""`verdict import`, through the command line."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest

from pytest_verdict.cli.main import main
from pytest_verdict.core import limits
from pytest_verdict.datasets import load_cases

Q, A, P = "When does the pool open?", "It opens at seven.", "The pool opens at seven."
USER, REPLY = {"role": "user", "content": Q}, {"role": "assistant", "content": A}
STUFFED = f"Answer {Q} from: {P}"
CALLED = [{"name": "hours", "arguments": {"place": "pool"}, "result": "7"}]


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    """Import entries, or a file's bytes. Gives the cases, or None, and all that was printed."""
    monkeypatch.chdir(tmp_path)

    def imported(log, *flags, name="log.jsonl"):
        lines = log if isinstance(log, bytes) else "\n".join(map(json.dumps, log)).encode()
        Path(name).write_bytes(lines)
        status = main(["import", name, "-o", "cases.jsonl", "--overwrite", *flags])
        assert (status == 0) == Path("cases.jsonl").exists()
        return None if status else load_cases("cases.jsonl"), "".join(capsys.readouterr())

    return imported


COMPLETION = {"choices": [{"message": REPLY}]}
LOGS = {
    "chat": [{"messages": [USER, REPLY]}],
    "bare list": [[USER, REPLY]],
    "ShareGPT": [{"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": A}]}],
    "a message a line": [{**USER, "session_id": 1}, {**REPLY, "session_id": 1}],
    "flat": [{"time": 1, "question": Q, "answer": A, "api_key": "sk-1"}],
    "completion": [{"prompt": Q, "completion": A}],
    "own names": [{"user": "u1", "user_message": Q, "bot_response": A}],
    "OpenAI": [{"request": {"messages": [USER], "api_key": "sk-1"}, "response": COMPLETION}],
    "bodies as text": [
        {
            "request": {"headers": {"x": "sk-1"}, "body": json.dumps({"messages": [USER]})},
            "response": {"status": 200, "body": json.dumps(COMPLETION)},
        }
    ],
    "Anthropic": [
        {
            "request": {"system": "Be brief.", "messages": [USER]},
            "response": {"role": "assistant", "content": [{"type": "text", "text": A}]},
        }
    ],
    "own API": [{"request": {"question": Q, "lang": "en"}, "response": {"answer": A, "ms": 3}}],
    "batch": [
        {"custom_id": "a", "response": {"status_code": 200, "body": COMPLETION}, "error": None},
        {"custom_id": "a", "body": {"messages": [USER]}},
    ],
    "Langfuse trace": [{"id": "t", "name": "qa", "projectId": "p", "input": Q, "output": A}],
}


@pytest.mark.parametrize("shape", LOGS)
def test_a_log_gives_its_exchange(imported, shape):
    [case], said = imported(LOGS[shape])
    assert (case.input, case.actual_output) == (Q, A)
    assert "personal data" in said
    assert "sk-1" not in Path("cases.jsonl").read_text()


def assert_whole_run(case):
    assert (case.input, case.actual_output, case.retrieval_context) == (Q, A, [P])
    assert case.tools_called == CALLED
    assert case.transcript[-1].passages == [P]


def test_langsmith_runs_are_joined(imported):
    def run(kind, start, inputs, outputs, parent="t"):
        ids = {"trace_id": "t", "parent_run_id": parent, "name": "hours", "start_time": start}
        return {**ids, "run_type": kind, "inputs": inputs, "outputs": outputs}

    chat = [[{"type": "human", "content": STUFFED}]]
    [case], _ = imported(
        [
            run("llm", "4", {"messages": chat}, {"generations": [[{"text": A}]]}),
            run("retriever", "2", {"query": Q}, {"documents": [{"page_content": P}]}),
            run("tool", "3", {"place": "pool"}, {"output": "7"}),
            run("chain", "1", {"question": Q}, {"output": A}, parent=None),
        ]
    )
    assert_whole_run(case)


def test_a_langfuse_page_is_joined(imported):
    observations = [
        {"type": "RETRIEVER", "input": Q, "output": [{"content": P}]},
        {"type": "TOOL", "name": "hours", "input": '{"place": "pool"}', "output": "7"},
        {"type": "GENERATION", "input": [{**USER, "content": STUFFED}], "output": REPLY},
    ]
    trace = {"id": "t", "input": {"args": [Q]}, "output": A, "observations": observations}
    page = json.dumps({"data": [trace], "meta": {"page": 1}}, indent=1).encode()
    [case], _ = imported(page, name="traces.json")
    assert_whole_run(case)


def _parts(role, **part):
    return {"role": role, "parts": [part]}


GEN_AI = [
    {"gen_ai.operation.name": "invoke_agent"},
    {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": Q,
        "gen_ai.retrieval.documents": json.dumps([{"id": "d1", "content": P}]),
    },
    {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "hours",
        "gen_ai.tool.call.id": "c1",
        "gen_ai.tool.call.result": "7",
    },
    {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(
            [
                _parts("user", type="text", content=STUFFED),
                _parts(
                    "assistant",
                    type="tool_call",
                    id="c1",
                    name="hours",
                    arguments={"place": "pool"},
                ),
                _parts("tool", type="tool_call_response", id="c1", response="7"),
            ]
        ),
        "gen_ai.output.messages": json.dumps([_parts("assistant", type="text", content=A)]),
    },
]
KIND, CALL = "openinference.span.kind", "llm.input_messages.1.message.tool_calls.0.tool_call"
OPEN_INFERENCE = [
    {KIND: "AGENT", "input.value": Q, "output.value": A},
    {
        KIND: "RETRIEVER",
        "retrieval.documents.0.document.id": "d1",
        "retrieval.documents.0.document.content": P,
    },
    {KIND: "TOOL", "tool.name": "hours", "input.value": '{"place": "pool"}', "output.value": "7"},
    {
        KIND: "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": STUFFED,
        "llm.input_messages.1.message.role": "assistant",
        f"{CALL}.function.name": "hours",
        f"{CALL}.function.arguments": '{"place": "pool"}',
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.contents.0.message_content.type": "text",
        "llm.output_messages.0.message.contents.0.message_content.text": A,
    },
]


@pytest.mark.slow
@pytest.mark.parametrize("spans", [GEN_AI, OPEN_INFERENCE], ids=["GenAI", "OpenInference"])
@pytest.mark.parametrize("layout", ["one document", "a span a line"])
def test_spans_of_the_real_sdk_are_joined(imported, spans, layout):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.trace import StatusCode

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("run", attributes=spans[0]):
        for attributes in spans[1:]:
            tracer.start_span("step", attributes=attributes).end()
    tracer.start_span("GET /health").end()
    with tracer.start_span("chat", attributes=spans[-1]) as span:
        span.set_status(StatusCode.ERROR)
    done = exporter.get_finished_spans()
    lines = "\n".join(MessageToJson(encode_spans([span]), indent=None) for span in done)
    text = MessageToJson(encode_spans(done)) if layout == "one document" else lines
    [case], said = imported(text.encode(), name="traces.json")
    assert_whole_run(case)
    assert case.retrieved_ids == ["d1"]
    assert "Skipped 1: The trace has no messages" in said
    assert "Skipped 1: The call failed" in said


def test_what_is_skipped_is_counted_and_named(imported, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOG_LINE_CHARS", 300)
    good = json.dumps(LOGS["OpenAI"][0]).encode()
    failed = json.dumps({"request": {"messages": [USER]}, "response": {"error": {"code": 1}}})
    lines = [good[:40], b"INFO " + good, b"x" * 999, good, failed.encode(), b"\xff", b"3"]
    cases, said = imported(gzip.compress(b"\r\n".join(lines)), name="app.log.gz")
    assert len(cases) == 1
    for reason, line in {"JSON": 1, "limit": 3, "duplicate": 4, "failed": 5, "UTF-8": 6}.items():
        assert re.search(rf"Skipped 1: .*{reason}.* \(app.log.gz:{line}\)", said)


@pytest.mark.parametrize("order", [1, -1])
def test_the_steps_of_an_agents_run_make_one_case(imported, order):
    def calls(name):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def line(messages, reply):
        return {"request": {"messages": messages}, "response": {"choices": [{"message": reply}]}}

    log, messages = [], [USER]
    for name in ("verify", "refund"):
        log.append(line(messages, calls(name)))
        messages = [*messages, calls(name), {"role": "tool", "tool_call_id": name, "content": "ok"}]
    # The other run ends with its call, as one does that only routes.
    log += [line(messages, REPLY), line([{**USER, "content": "Other."}], calls("verify"))]
    cases, text = imported(log[::order], "--as-expected")
    found = [(c.expected_output, [call["name"] for call in c.expected_tools]) for c in cases]
    assert found[::order] == [(A, ["verify", "refund"]), (None, ["verify"])]
    assert "2: It is a step of a run" in text


def test_a_sample_depends_on_the_seed_alone(imported):
    log = [{"question": f"q{number}", "answer": "a"} for number in range(50)]

    def drawn(entries, seed):
        return {case.id for case in imported(entries, "--sample", "5", "--seed", seed)[0]}

    assert len(drawn(log, "1")) == 5
    assert drawn(log, "1") == drawn(log[::-1], "1") != drawn(log, "2")


def test_an_unknown_shape_writes_nothing_and_gives_flags_that_work(imported):
    log = [{"t": [{"said": Q}], "bot": {"words": A}}]
    cases, said = imported(log)
    assert cases is None
    [case], _ = imported(log, *shlex.split(said.partition("guess: ")[2]))
    assert (case.input, case.actual_output) == (Q, A)


def test_a_file_that_is_there_is_kept(imported, capsys):
    imported(LOGS["chat"])
    assert main(["import", "log.jsonl", "-o", "cases.jsonl"]) == 2
    assert "add --overwrite" in capsys.readouterr().err


def test_the_limit_holds_after_unpacking(imported, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    cases, said = imported(gzip.compress(b'{"input": "q"}\n' * 200), name="log.jsonl.gz")
    assert cases is None
    assert "Unpacked, the file is larger" in said


def test_a_promptfoo_config_becomes_a_suite_that_runs(project, capsys):
    project.write("more.csv", "body,__expected\nAnd towels?,not-icontains:SEVEN\n")
    project.write("bot.py", f"def answer(question):\n    return {A!r}\n")
    project.write(
        "promptfooconfig.yaml",
        r"""
        prompts: ["Answer {{body}}"]
        providers: [echo]
        defaultTest: {assert: [{type: not-contains, value: sorry}]}
        tests:
          - description: right
            vars: {body: When?, hour: seven}
            assert:
              - {type: contains, value: "{{hour}}"}
              - {type: icontains-any, value: [7 (am), SEVEN]}
              - {type: starts-with, value: It}
              - {type: not-regex, value: '\d'}
              - {type: not-equals, value: It}
              - {type: latency, threshold: 600000}
              - {type: javascript, value: output.length < 9}
          - {description: case, vars: {body: Hm?}, assert: [{type: contains, value: SEVEN}]}
          - {description: json, vars: {body: Eh?}, assert: [{type: is-json}]}
          - file://more.csv
        """,
    )
    assert main(["import", "promptfooconfig.yaml", "-o", "cases.jsonl"]) == 0
    said = capsys.readouterr().out
    assert "promptfooconfig.yaml:5: javascript: output.length < 9 (it has no equivalent)" in said
    suite = project.path / "cases.eval.yaml"
    suite.write_text(suite.read_text().replace("# target: app:", "target: bot:"))
    result = project.run("-v")
    result.assert_outcomes(passed=1, failed=3)
    assert "right PASSED" in result.text
    scores = [case["scores"]["checks"] for case in result.data["suites"][0]["cases"]]
    assert not any(score.get("error") for score in scores)


def test_a_promptfoo_tests_metadata_may_be_text(imported):
    config = {"prompts": ["{{q}}"], "tests": [{"vars": {"q": Q}, "metadata": "new"}]}
    [case], _ = imported([config], name="promptfooconfig.yaml")
    assert case.metadata == {"metadata": "new"}


def test_a_default_variable_may_come_from_a_file(imported):
    Path("hours.txt").write_text(P)
    config = {
        "defaultTest": {"vars": {"context": "file://hours.txt"}},
        "tests": [{"vars": {"q": Q}}],
    }
    [case], _ = imported([config], name="promptfooconfig.yaml")
    assert (case.input, case.retrieval_context) == (Q, [P])


@pytest.mark.parametrize(("encoding", "ending"), [("utf-16", "\r\n"), ("cp932", "\r")])
def test_a_broken_line_costs_only_itself_in_any_encoding(imported, encoding, ending):
    rows = [json.dumps({"question": q, "answer": "七"}, ensure_ascii=False) for q in "何時"]
    log = ending.join([rows[0], "{broken", rows[1]]).encode(encoding)
    assert "--encoding" in imported(log)[1]
    cases, said = imported(log, "--encoding", encoding)
    assert [case.input for case in cases] == ["何", "時"]
    assert "log.jsonl:2" in said


def test_as_expected_keeps_the_history_and_only_the_last_turns_calls(imported):
    def calling(name):
        return {"role": "assistant", "tool_calls": [{"name": name, "arguments": {"n": 1}}]}

    more = {"role": "user", "content": "And on Sunday?"}
    chats = [[USER, calling("hours"), REPLY, more, calling("sunday"), REPLY], [USER, REPLY]]
    (follow_up, plain), _ = imported([{"messages": chat} for chat in chats], "--as-expected")
    assert follow_up.input == {"messages": [USER, REPLY, more]}
    assert follow_up.expected_tools == [{"name": "sunday", "arguments": {"n": 1}}]
    assert (plain.input, plain.expected_output, plain.expected_tools) == (Q, A, [])
    assert follow_up.actual_output is follow_up.transcript is follow_up.tools_called is None


@pytest.mark.parametrize("name", ["ideal", "reference_answer", "expected_answer", "正解"])
def test_a_gold_beside_a_request_is_kept_under_any_known_name(imported, name):
    [case], _ = imported([{"request": Q, "response": A, name: "seven"}])
    assert (case.input, case.actual_output, case.expected_output) == (Q, A, "seven")


def test_tool_spans_that_no_message_holds_are_not_taken_for_parallel_calls(imported):
    tools = [{"type": "TOOL", "name": name} for name in ("verify", "refund")]
    [case], _ = imported([{"id": "t", "input": Q, "output": A, "observations": tools}])
    called = [[call.name for call in turn.tool_calls] for turn in case.transcript]
    assert called == [[], ["verify"], ["refund"], []]

"""HTTP targets, against a server on loopback that replies as each test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.projects import cases

JSON, EVENTS = "application/json", "text/event-stream"
SECRET = "tok-12345678"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        kind, reply = self.server.reply
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else reply.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def ask(project):
    def run(kind, reply, keys="", row="input: q"):
        server.reply, server.bodies = (kind, reply), []
        project.write(
            "s.eval.yaml",
            f"cases: [{{id: a, {row}, expected: At 7, shop: {{floor: 2}}}}]\nmetrics: [contains]\n"
            f"target: {{url: 'http://127.0.0.1:{server.server_port}/', {keys}}}",
        )
        result = project.run()
        result.bodies = server.bodies
        return result

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def events(*items):
    return "".join(f"data: {json.dumps(item)}\n\n" for item in items) + "data: [DONE]\n\n"


def deltas(*texts):
    return [{"choices": [{"index": 0, "delta": {"content": text}}]} for text in texts]


COMPLETION = json.dumps({"choices": [{"message": {"role": "assistant", "content": "At 7 é"}}]})


@pytest.mark.parametrize(
    ("kind", "reply", "keys"),
    [
        (JSON, COMPLETION, ""),
        (JSON, COMPLETION, "receive: {answer: 'choices[0].message.content'}"),
        ("text/plain; charset=latin-1", "At 7 é".encode("latin-1"), ""),
        ("text/html", "At 7 é", ""),
        (EVENTS, ": hi\r\n\r\ndata: At\r\n\r\ndata:  \r\n\r\ndata: 7\r\n\r\ndata:  é", ""),
        (
            EVENTS,
            "event: status\ndata: Hm\n\nevent: token\ndata: At 7 é\n\nevent: end\ndata: 1\n\n",
            "",
        ),
        (EVENTS, events(*deltas(None, "At ", "7 é")), ""),
        (EVENTS, "id: 1\n\ndata: At 7 é\n\ndata: [DONE] \n\n", ""),
        (
            EVENTS,
            events(*deltas(None, "At ", "7 é")),
            "receive: {answer: 'choices[0].delta.content'}",
        ),
        ("application/x-ndjson", '{"response": "At "}\n{"response": "7 é", "done": true}\n', ""),
    ],
)
def test_replies(ask, kind, reply, keys):
    assert cases(ask(kind, reply, keys))["a"]["actual_output"] == "At 7 é"


@pytest.mark.parametrize(
    ("kind", "reply", "keys", "message"),
    [
        ("text/html", "<!DOCTYPE html><p>At 7, log in", "", "did not answer with JSON, events"),
        (JSON, '{"answer": "At 7', "", "did not answer with JSON, events"),
        (JSON, '{"answer": NaN}', "", "returned no answer"),
        (JSON, COMPLETION, "receive: {answer: text}", "It has: choices[0].message.role, choices"),
        (EVENTS, events(*deltas("At 7"), {"error": {"code": 500}}), "", "streamed an error"),
        (EVENTS, "data: At 7\n\nevent: error\ndata: gone\n\n", "", "streamed an error: gone"),
    ],
)
def test_replies_that_are_no_answer(ask, kind, reply, keys, message):
    score = cases(ask(kind, reply, keys))["a"]["scores"]["contains"]
    assert (score["error"], message in score["reason"]) == ("target_error", True)


def test_null_passages_are_none_retrieved(ask):
    keys = "receive: {answer: data.text, contexts: data.found}"
    result = ask(JSON, '{"data": {"text": "At 7", "found": null}}', keys, "input: q, contexts: [x]")
    assert cases(result)["a"]["retrieval_context"] == []


def test_a_nested_body_with_constants_and_columns(ask, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    send = (
        "send: {ask: {q: input, as: [{text: 'Q: {input}'}]}, model: small, stream: false, n: 2,"
        " shop: '{shop}', kind: {const: input}, region: '${REGION}', none: null}"
    )
    assert ask(JSON, COMPLETION, send, "input: '${REGION} {id}'").bodies == [
        {
            "ask": {"q": "${REGION} {id}", "as": [{"text": "Q: ${REGION} {id}"}]},
            "model": "small",
            "stream": False,
            "n": 2,
            "shop": {"floor": 2},
            "kind": "input",
            "region": "eu",
            "none": None,
        }
    ]


def test_a_conversation_sends_its_messages_and_one_session(ask):
    send = "send: {messages: messages, user: session_id}"
    first, second = ask(JSON, COMPLETION, send, "turns: [Hi, When?]").bodies
    assert [message["content"] for message in second["messages"]] == ["Hi", "At 7 é", "When?"]
    assert first["user"] == second["user"] != ""


@pytest.mark.parametrize(
    "send", ["{q: inptu, id: id}", "{q: question, id: id}", "{q: x}", "{q: input, c: contxt}"]
)
def test_a_misspelt_field_is_not_sent_as_a_constant(ask, send):
    result = ask(JSON, COMPLETION, f"send: {send}")
    assert (result.ret, result.bodies, "Did you mean" in result.text) == (2, [], True)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (JSON, json.dumps({"answer": f"No, {SECRET}", "debug": {SECRET: [SECRET]}})),
        (JSON, json.dumps({"answer": SECRET}).replace("-", "\\u002d")),
        (JSON, json.dumps({SECRET: 1})),
        (EVENTS, events(*deltas(SECRET[:5], SECRET[5:]))),
    ],
)
@pytest.mark.parametrize("header", ["Authorization: 'Bearer ${T}'", f"X-Api-Key: {SECRET}"])
def test_a_secret_that_comes_back_reaches_no_report(ask, monkeypatch, kind, reply, header):
    monkeypatch.setenv("T", SECRET)
    result = ask(kind, reply, f"headers: {{{header}}}")
    assert "***" in result.text
    assert SECRET not in result.text + json.dumps(result.data)


def test_a_header_that_is_no_secret_leaves_the_answer_alone(ask, monkeypatch):
    monkeypatch.setenv("HOUR", "7")
    ask(JSON, COMPLETION, "headers: {X-Hour: '${HOUR}'}").assert_outcomes(passed=1)

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.projects import cases

from pytest_verdict import Case, load_cases
from pytest_verdict.engine.targets import history

SAYS_YES = "def says_yes(case): return case.actual_output.startswith('yes')\n"


def live_suite(project, bot, *, rows=None, target="bot:answer", extra=""):
    project.rows("rows.jsonl", rows or [{"id": "one", "input": "q", "answer": "yes, recorded"}])
    project.write("bot.py", bot)
    project.write("checks.py", SAYS_YES)
    text = f"cases: rows.jsonl\ntarget: {target}\nmetrics: [checks:says_yes]\n{extra}"
    project.write("s.eval.yaml", text)


@pytest.mark.parametrize(
    "bot",
    [
        "def answer(question): return f'yes {question}'",
        "async def answer(question): return f'yes {question}'",
        "def answer(case): return {'Answer': f'yes {case.input}', 'contexts': ['p']}",
        "def answer(question, case): return case.replace(actual_output=f'yes {question}')",
        "import asyncio\ndef answer(q): return asyncio.run(asyncio.sleep(0, f'yes {q}'))",
        "class Bot:\n async def __call__(self, q): return f'yes {q}'\nanswer = Bot()",
    ],
)
def test_what_a_function_returns_replaces_what_was_recorded(project, bot):
    live_suite(project, bot)
    result = project.run()
    assert (result.ret, cases(result)["one"]["actual_output"]) == (0, "yes q")


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("None", "returned None"),
        ("['yes']", "returned a list"),
        ("{'rply': 'yes'}", "returned no answer. Its keys: rply"),
    ],
)
def test_a_recorded_answer_never_stands_in_for_a_missing_one(project, returned, message):
    live_suite(project, f"def answer(question): return {returned}")
    result = project.run()
    assert (result.ret, cases(result)["one"]["actual_output"]) == (1, None)
    assert message in result.text


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("error", ["KeyError('shelf')", "SystemExit('shelf')"])
def test_one_that_raises_is_that_cases_error_with_the_users_traceback(project, kind, error):
    rows = [{"id": "bad", "input": "bad"}, {"id": "good", "input": "q"}]
    bot = f"{kind} answer(q):\n    if q == 'bad':\n        raise {error}\n    return 'yes'"
    live_suite(project, bot, rows=rows)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*case*rows.jsonl:1", '*bot.py", line 3, in answer', "*raise *"])
    assert "pytest_verdict" not in result.text
    assert cases(result)["bad"]["scores"]["says_yes"]["error"] == "target_error"


@pytest.mark.slow
@pytest.mark.parametrize(
    "bot",
    [
        "import threading\ndef answer(q): threading.Event().wait()",
        "import asyncio\nasync def answer(q): await asyncio.Event().wait()",
    ],
)
def test_one_that_never_returns_times_out_and_lets_the_process_end(project, bot):
    live_suite(project, bot, extra="timeout: 0.2")
    result = project.run(subprocess=True)
    assert cases(result)["one"]["scores"]["says_yes"]["error"] == "target_timeout"


def test_two_suites_each_get_their_own_bot(project):
    for folder in ("a", "b"):
        project.write(f"{folder}/bot.py", f"def answer(q): return 'yes {folder}'")
        suite = "cases: [{id: one, input: q}]\ntarget: bot:answer\nmetrics: [checks:says_yes]"
        project.write(f"{folder}/s.eval.yaml", suite)
    project.write("checks.py", SAYS_YES)
    result = project.run()
    assert [cases(result, n)["one"]["actual_output"] for n in (0, 1)] == ["yes a", "yes b"]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_fresh_outputs_are_exported_as_a_golden_set(project, format):
    bot = "def answer(q): return {'answer': 'yes\\n=1', 'contexts': ['a, b', 'c']}"
    live_suite(project, bot, rows=[{"id": "007", "input": "q", "answer": "old", "label": "no"}])
    result = project.run(f"--evals-export={format}")
    path = project.path / ".evals" / "exports" / f"s.{format}"
    assert f"s.{format}" in result.text
    (case,) = load_cases(path)
    assert (case.id, case.actual_output, case.retrieval_context) == (
        "007",
        "yes\n=1",
        ["a, b", "c"],
    )
    assert case.label is None  # It was about the old answer.
    project.run(path, "--evals-metric=checks:says_yes").assert_outcomes(passed=1)


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = {
                "/plain": (200, {"answer": f"yes {body.get('input')}", "contexts": ["p"]}),
                "/nested": (200, {"data": [{"text": f"yes {body.get('query')}"}]}),
                "/denied": (401, {"error": f"bad token {self.headers['Authorization']}"}),
            }[self.path]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "target",
    ["URL/plain", "{url: URL/nested, send: {query: input}, receive: {answer: data.0.text}}"],
)
def test_an_http_endpoint(project, endpoint, target):
    live_suite(project, "", target=target.replace("URL", endpoint))
    assert cases(project.run())["one"]["actual_output"] == "yes q"


def test_an_endpoints_error_does_not_show_its_key(project, endpoint, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "s3cret")
    headers = "{Authorization: 'Bearer ${BOT_TOKEN}'}"
    live_suite(project, "", target=f"{{url: {endpoint}/denied, headers: {headers}}}")
    result = project.run()
    assert "answered 401" in result.text
    assert "s3cret" not in result.text + json.dumps(result.data)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["bot:answer", "URL/plain", "openai:gpt-6-luna"])
def test_no_target_is_asked_without_a_question(project, endpoint, wire, target):
    wire.text = "yes"
    target = target.replace("URL", endpoint)
    rows = [{"id": "one", "Customer asks": "q", "contexts": "p"}, {"id": "two", "contexts": "p"}]
    live_suite(project, "def answer(q): return 'yes'", rows=rows, target=target)
    result = project.run()
    assert (result.ret, wire.requests) == (2, [])
    result.stdout.fnmatch_lines(['rows.jsonl:1: *every case*{input: "Customer asks"}*'])

    columns = "columns: {input: Customer asks}"
    live_suite(project, "def answer(q): return 'yes'", rows=rows, target=target, extra=columns)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    assert cases(result)["two"]["scores"]["says_yes"]["error"] == "missing_field"


@pytest.mark.parametrize("target", ["bot:answer", "{url: URL/plain, send: {key: id}}"])
def test_a_target_that_takes_no_input_needs_none(project, endpoint, target):
    target = target.replace("URL", endpoint)
    live_suite(project, "def answer(case): return 'yes'", rows=[{"id": "one"}], target=target)
    project.run().assert_outcomes(passed=1)


def test_a_model_with_a_prompt(project, wire):
    wire.text = "yes"
    rows = [{"id": "one", "input": "{context}?", "contexts": ["p1", "p2"]}]
    target = "{model: 'openai:gpt-6-luna', system: Be brief., prompt: '{context} Q: {input}'}"
    live_suite(project, "", rows=rows, target=target)
    result = project.run()
    assert result.data["suites"][0]["plan"]["generator"] == "openai:gpt-6-luna"
    (request,) = wire.requests
    sent = [turn["content"] for turn in request.body["messages"]]
    assert sent == ["Be brief.", "p1\n\np2 Q: {context}?"]


def test_a_target_is_not_credited_with_recorded_doings_nor_sets_its_own_reference(project):
    row = {
        "id": "one",
        "input": "q",
        "expected": "Paris",
        "tools_called": ["f"],
        "expected_tools": ["f"],
    }
    live_suite(project, "def answer(q): return {'answer': 'yes', 'reference': 'yes'}", rows=[row])
    scores = cases(project.run("--evals-metric=equals", "--evals-metric=tool_calls"))["one"][
        "scores"
    ]
    assert (scores["equals"]["status"], scores["tool_calls"]["status"]) == ("failed", "error")


def test_an_empty_output_fails_at_any_threshold(project):
    live_suite(project, "def answer(q): return ' '", rows=[{"input": "q", "expected": "x"}])
    project.write("s.eval.yaml", "cases: rows.jsonl\ntarget: bot:answer\nmetrics: {equals: 0}")
    project.run().assert_outcomes(failed=1)


@pytest.mark.slow
def test_a_metrics_clock_stops_only_while_its_judge_works(project, wire):
    wire.latency = 1.2
    project.write(
        "checks.py",
        """
        import time

        def patient(case, judge):
            return judge.score("faithfulness", case)

        def stuck(case, judge):
            judge.score("faithfulness", case)
            time.sleep(30)
        """,
    )
    project.write(
        "s.eval.yaml",
        """
        cases: [{id: one, answer: It is., contexts: x}]
        judge: openai:gpt-6-luna
        timeout: 1
        metrics: [checks:patient, checks:stuck]
        """,
    )
    scores = cases(project.run())["one"]["scores"]
    assert (scores["patient"]["value"], scores["stuck"]["error"]) == (1, "metric_error")


@pytest.mark.slow
def test_repeats_inside_one_item_each_have_their_own_time(project):
    bot = "import time\ndef answer(q):\n    time.sleep(0.2)\n    return 'yes'"
    live_suite(project, bot, extra="repeats: 8\ntimeout: 1")
    project.write("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef fresh(): pass")
    project.run().assert_outcomes(passed=1)


def test_messages_with_a_type_and_no_role_are_a_history():
    said = [{"type": kind, "content": "a"} for kind in ("human", "ai", "human")]
    assert [turn["role"] for turn in history(Case(input=said))] == ["user", "assistant", "user"]

"""A target's parameters, fixtures and modules, and what stands in for what it does not give."""

import pytest
from support.projects import cases

from pytest_verdict import Case
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.targets import FunctionTarget

ROWS = "cases: [{id: a, input: q, expected: ok}, {id: b, input: q, expected: ok}]\n"
SUITE = f"{ROWS}target: bot:answer\nmetrics: [equals]\n"


def run(project, bot, conftest="", suite=SUITE):
    project.write("bot.py", bot)
    project.write("conftest.py", f"import pytest\n{conftest}")
    project.write("s.eval.yaml", suite)
    return project.run()


@pytest.mark.parametrize(
    "bot",
    [
        "def answer(q):\n yield 'o'\n yield 'k'",
        "async def answer(q):\n yield 'o'\n yield 'k'",
        "async def answer(q): return (letter for letter in 'ok')",
        "def answer(messages): return 'ok' * (messages == 'q')",
        "def answer(q, messages): return 'ok' * (messages[0]['content'] == q)",
        "seen = set()\ndef answer(session_id, q):\n if q == 'q' and session_id not in seen:\n"
        "  seen.add(session_id)\n  return 'ok'",
        "def answer(q, messages='o', session_id='k', tmp_path=''):\n"
        " return messages + session_id + tmp_path",
        "from unittest import mock\n@mock.patch('os.getlogin')\ndef answer(q, login): return 'ok'",
        "def answer(case, tmp_path): return 'ok' * tmp_path.is_dir()",
        "def answer(q, request): return 'ok' * request.node.name.isalpha()",
    ],
)
def test_ways_to_write_a_function(project, bot):
    run(project, bot).assert_outcomes(passed=2)


def test_in_a_conversation_a_first_parameter_named_messages_gets_them(project):
    suite = "cases: [{turns: [a, b], expected: a1b}]\ntarget: bot:answer\nmetrics: [equals]\n"
    bot = "def answer(messages): return ''.join(m['content'] for m in messages).replace('aa', 'a1')"
    run(project, bot, suite=suite).assert_outcomes(passed=1)


def test_passages_with_no_answer_blame_the_target(project):
    result = run(project, "def answer(q): return {'answer': None, 'contexts': ['p']}")
    assert (result.ret, "The target gave no answer" in result.text) == (1, True)


def test_a_generator_that_raises_is_not_judged_on_its_start(project):
    result = run(project, "def answer(q):\n yield 'ok'\n raise OSError('gone')")
    assert cases(result)["a"]["scores"]["equals"]["error"] == "target_error"
    assert "OSError: gone" in result.text


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("scope", "outputs"), [("function", "12"), ("class", "12"), ("module", "11"), ("session", "11")]
)
def test_a_fixture_of_any_scope_is_up_while_the_target_runs(project, kind, scope, outputs):
    conftest = (
        f"made = []\n@pytest.fixture(scope='{scope}')\ndef shop():\n"
        " made.append(1)\n state = [len(made)]\n yield state\n state.clear()"
    )
    result = run(project, f"{kind} answer(q, shop): return shop[0]", conftest)
    assert "".join(case["actual_output"] for case in cases(result).values()) == outputs


def test_cases_share_a_wide_fixture_side_by_side(project):
    conftest = "@pytest.fixture(scope='session')\ndef both(): return threading.Barrier(2)"
    conftest += "\nimport threading"
    bot = "def answer(q, both):\n both.wait(20)\n return 'ok'"
    run(project, bot, conftest).assert_outcomes(passed=2)


def test_a_fixture_that_is_bound_to_its_thread(project):
    conftest = (
        "import sqlite3\n@pytest.fixture(scope='session')\ndef connection():\n"
        " db = sqlite3.connect(':memory:')\n yield db\n db.close()\n"
        "@pytest.fixture\ndef db(connection): return connection"
    )
    bot = "def answer(q, NAME):\n yield NAME.execute(\"select 'ok'\").fetchone()[0]"
    run(project, bot.replace("NAME", "db"), conftest).assert_outcomes(passed=2)
    result = run(project, bot.replace("NAME", "connection"), conftest)
    result.assert_outcomes(failed=2)
    assert "takes a function-scoped fixture" in result.text


def test_candidates_take_fixtures(project):
    conftest = "@pytest.fixture\ndef word(): return 'ok'"
    suite = f"{ROWS}candidates: {{old: bot:old, new: bot:new}}\nmetrics: [equals]"
    bot = "def old(q): return 'ok'\ndef new(q, word): return word"
    result = run(project, bot, conftest, suite)
    assert [case["actual_output"] for case in result.data["suites"][0]["cases"]] == ["ok"] * 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shopp", "takes 'shopp', and there is no such fixture."),
        ("shop", "has params"),
    ],
)
def test_a_fixture_that_cannot_be_given_is_a_collection_error(project, name, message):
    conftest = "@pytest.fixture(params=[1, 2])\ndef shop(): pass"
    result = run(project, f"def answer(q, {name}): return 'ok'", conftest)
    assert (result.ret, message in result.text) == (2, True)


def test_outside_pytest_there_are_no_fixtures(tmp_path):
    runtime = Runtime(Settings(root=tmp_path))
    target = FunctionTarget(lambda question, shop: "ok", "bot", runtime, None)
    try:
        with pytest.raises(VerdictError, match="takes 'shop', and only pytest has fixtures"):
            runtime.submit(lambda: target.reply(Case(input="q"))).result()
    finally:
        runtime.close()


LAZY = "def answer(q):\n import prompts\n return prompts.TEXT"
EAGER = "from prompts import TEXT\ndef answer(q): return TEXT"


@pytest.mark.parametrize(
    "files",
    [
        {"X/bot/__init__.py": "def answer(q): return 'X'"},
        {"X/bot.py": EAGER, "X/prompts.py": "TEXT = 'X'"},
        {"X/bot.py": LAZY, "X/prompts.py": "TEXT = 'X'"},
        {"X/bot.py": EAGER.replace("prompts", "lib.prompts"), "X/lib/prompts.py": "TEXT = 'X'"},
        {"X/bot/__init__.py": EAGER.replace("prompts", ".p"), "X/bot/p.py": "TEXT = 'X'"},
        {"bot.py": EAGER, "X/prompts.py": "TEXT = 'X'"},
        {"a/bot.py": "def answer(q): return 'a'", "bot.py": "def answer(q): return 'b'"},
        {"b/bot.py": "def answer(q): return 'b'", "bot.py": "def answer(q): return 'a'"},
    ],
)
def test_each_folder_gets_its_own_modules(project, files):
    for folder in "ab":
        for name, text in {**files, "X/s.eval.yaml": SUITE}.items():
            project.write(name.replace("X", folder), text.replace("'X'", repr(folder)))
    result = project.run()
    assert [cases(result, n)["a"]["actual_output"] for n in (0, 1)] == ["a", "b"]


def test_a_folder_with_no_bot_does_not_get_its_neighbours(project):
    project.write("a/bot.py", "def answer(q): return 'ok'")
    for folder in "ab":
        project.write(f"{folder}/s.eval.yaml", SUITE)
    assert "There is no module 'bot'" in project.run().text


def test_an_ordinary_test_keeps_the_module_that_it_imported(project):
    test = "import sys, bot\ndef test_it(): assert sys.modules['bot'] is bot"
    for folder in "ab":
        project.write(f"{folder}/bot.py", f"def answer(q): return '{folder}'")
    project.write("a/test_it.py", test)
    project.write("b/s.eval.yaml", SUITE.replace("ok", "b"))
    project.run("a", "b").assert_outcomes(passed=3)


def test_a_shared_module_is_loaded_once(project):
    project.write("state.py", "loads = []")
    project.write(
        "bot.py",
        "import state\nstate.loads.append(1)\ndef answer(q): return state.loads[1:] or 'ok'",
    )
    project.write("conftest.py", "import state")
    for folder in "ab":
        project.write(f"{folder}/s.eval.yaml", SUITE)
    project.run().assert_outcomes(passed=4)


@pytest.mark.parametrize(
    "files",
    [
        {
            "test_X.py": "from bot import answer\nfrom pytest_verdict import Suite\n"
            "s = Suite(cases=[{'input': 'q', 'expected': 'a'}], target=answer, metrics=['equals'])"
        },
        {"conftest.py": "import os, bot", "s.eval.yaml": SUITE},
    ],
)
def test_what_pytest_imported_from_another_folder_is_refused(project, files):
    for folder in "ab":
        for name, text in {**files, "bot.py": f"def answer(q): return '{folder}'"}.items():
            project.write(f"{folder}/{name.replace('X', folder)}", text)
    result = project.run()
    assert result.ret == 2
    result.stdout.fnmatch_lines(["*Code in b imports bot, and was given the one in a:*"])


RETRIEVAL = """
    cases: [{id: a, input: q, expected: It is so., contexts: [It is so.]}]
    target: bot:answer
    judge: openai:gpt-6-luna
    metrics: [contextual_recall]
    """


@pytest.mark.parametrize(
    ("extra", "status", "said"),
    [
        ("'contexts': None", "failed", ""),
        ("'found': ['Cats purr.']", "error", "a list under 'found' that was not read"),
        ("'metadata': {'found': [1]}", "passed", "the recorded ones stood in"),
    ],
)
def test_a_dead_retriever_is_never_green_in_silence(project, wire, extra, status, said):
    result = run(project, f"def answer(q): return {{'answer': 'x', {extra}}}", suite=RETRIEVAL)
    assert cases(result)["a"]["scores"]["contextual_recall"]["status"] == status
    assert said in " ".join(result.text.split())


def test_a_models_prompt_is_filled_from_the_row(project, wire):
    wire.text = "ok"
    rows = [
        {"id": "a", "question": "{tone}?", "Tone": "dry", "shop name": "Ink", "expected": "ok"},
        {"id": "b", "question": "q", "expected": "ok"},
    ]
    project.rows("rows.jsonl", rows)
    prompt = '{question} Be {tone}. {"a": 1} {{tone}} {expected}'
    target = f"{{model: 'openai:gpt-6-luna', system: 'At {{shop_name}}.', prompt: '{prompt}'}}"
    result = run(project, "", suite=f"cases: rows.jsonl\ntarget: {target}\nmetrics: [equals]")
    (request,) = wire.requests
    sent = [turn["content"] for turn in request.body["messages"]]
    assert sent == ["At Ink.", '{tone}? Be dry. {"a": 1} {{tone}} {expected}']
    assert cases(result)["a"]["target_usage"][0]["input_tokens"] > 0
    assert cases(result)["b"]["scores"]["equals"]["error"] == "missing_field"
    assert "{expected} is sent as it stands" in result.text


def test_messages_beside_an_answer_serve_tool_checks_and_leave_a_judges_request_alone(
    project, wire
):
    suite = """
        cases: [{id: a, input: q, expected_tools: [hours]}]
        target: bot:answer
        judge: openai:gpt-6-luna
        metrics: {tool_calls: 1, polite: {criteria: It is polite.}}
        """
    message = {"role": "assistant", "tool_calls": [{"name": "hours"}]}
    returned = {"answer": "ok", "messages": [message]}
    result = run(project, f"def answer(q): return {returned}", suite=suite)
    assert cases(result)["a"]["scores"]["tool_calls"]["status"] == "passed"
    assert {"hours" in str(request.body) for request in wire.requests} == {False}

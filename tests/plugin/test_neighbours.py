"""One project with every kind of eval, beside other plugins and in awkward surroundings."""

import json
import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.programs import missing
from support.projects import Project, cases, gates
from support.records import FOREIGN, MCQ
from support.suites import scored_suite
from support.wire import faithful_unless

import pytest_verdict

SUITE = """
cases:
  - {id: größe, question: Größe?, contexts: [Es gibt Größe 東.]}
  - {id: price, question: Price?, contexts: [It costs $5.]}
  - {id: returns, question: Returns?, contexts: [Returns cost $6.]}
target: bot:answer
metrics:
  faithfulness: {threshold: 1, mean: 0.6}
"""
BOT = """
def answer(question):
    return {"Größe?": "Es gibt Größe 東.", "Price?": "It costs $5."}.get(question, "It is free 東.")
"""
TESTS = """
from pytest_verdict import Case, Suite, grade

async def echo(question):
    return question

polite = Suite(
    cases=[{"id": word, "input": word, "expected": word} for word in ("yes", "no")],
    target=echo,
    metrics={"equals": 1, "tone": {"criteria": "Is it polite?", "threshold": 0}},
)

def test_plain(judge, budget):
    judge.check(Case(actual_output="It is red.", retrieval_context=["It is red."]), faithfulness=1)
    assert budget.spent_usd < 1
    assert grade("regex", "red", gold="r.d")
"""
TIME_OUT_C1 = """
import pytest

def pytest_itemcollected(item):
    if item.name == "c1":
        item.add_marker(pytest.mark.timeout(0.5))
"""
EACH_TEST = """
@pytest.fixture(autouse=True)
def fresh(): pass
"""
REPORTS = {"--evals-html": "ours.html", "--evals-markdown": "ours.md", "--junitxml": "junit.xml"}
LOOP_SCOPE = "-oasyncio_default_fixture_loop_scope=function"
CALLS = 7
LIVE = {"größe": "passed", "price": "passed", "returns": "tolerated"}
EXPECTED = {
    "live.eval.yaml": LIVE,
    "test_bot.py::polite": {"yes": "passed", "no": "passed"},
    "test_bot.py": {"test_plain": "passed"},
    "eval records": {MCQ: "passed"},
}


@pytest.fixture
def shop(pytester, wire, monkeypatch):
    """The project, in a folder whose name has spaces, as have those of its reports."""
    project = Project(pytester)
    project.path = pytester.mkdir("my shop (new)")
    monkeypatch.chdir(project.path)
    project.write("pytest.ini", "[pytest]\n")
    monkeypatch.setenv("EVALS_JUDGE", "openai:gpt-6-luna")
    monkeypatch.setenv("EVALS_BUDGET", "5")
    for name, text in {"live.eval.yaml": SUITE, "bot.py": BOT, "test_bot.py": TESTS}.items():
        project.write(name, text)
    for shelf in ("drafts", "submitted"):
        (project.path / "eval records" / shelf).mkdir(parents=True)
    shutil.copy(FOREIGN / "submitted" / f"{MCQ}.json", "eval records/submitted")
    wire.reply = faithful_unless("free")
    return project


def run(shop, *arguments, subprocess=False):
    """Run it with every report, and check that all is as in an ordinary run."""
    folder = shop.pytester.path / "my reports"
    reports = [f"{flag}={folder / name}" for flag, name in REPORTS.items()]
    result = shop.run(*reports, *arguments, subprocess=subprocess)
    assert (result.ret, result.data["verdict"]) == (0, "passed")
    assert outcomes(result.data) == EXPECTED
    result.assert_outcomes(passed=7, xfailed=1)
    assert "It is free 東." in (folder / "ours.md").read_text(encoding="utf-8")
    assert "live.eval.yaml" in (folder / "ours.html").read_text(encoding="utf-8")
    assert 'name="gate[faithfulness.mean]"' in (folder / "junit.xml").read_text(encoding="utf-8")
    return result


def outcomes(data):
    return {s["name"]: {c["id"]: c["outcome"] for c in s["cases"]} for s in data["suites"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--import-mode=importlib --strict-markers",
        "-p no:cacheprovider -p no:logging -s",
        "--pdb",
        "--doctest-modules",
    ],
)
def test_pytests_own_flags(shop, wire, flags):
    run(shop, *flags.split())
    assert len(wire.requests) == CALLS


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_all_the_neighbours_at_once_with_warnings_as_errors(shop, wire, workers):
    flags = ["--asyncio-mode=auto", "--randomly-seed=3", "--timeout=120", "--reruns=1", "--cov=."]
    flags += [LOOP_SCOPE, "--html=theirs.html", "-pno:hypothesispytest", "-Werror", "-n", workers]
    result = shop.pytester.runpytest_subprocess("--evals", "--evals-json=run.json", *flags)
    assert result.ret == 0
    assert outcomes(json.loads((shop.path / "run.json").read_bytes())) == EXPECTED
    assert len(wire.requests) == CALLS
    # The targets ran on other threads.
    result.stdout.fnmatch_lines(["bot.py * 100%", "test_bot.py * 100%"])
    assert result.stderr.str() == ""


@pytest.mark.slow
def test_without_xdist_or_pytest_html(shop):
    result = shop.pytester.runpytest("--evals", "--disable-plugin-autoload", "-pverdict")
    result.assert_outcomes(passed=7, xfailed=1)
    result = shop.pytester.runpytest("--evals", "-pno:xdist", "-pno:randomly", LOOP_SCOPE)
    result.assert_outcomes(passed=7, xfailed=1)


def test_with_the_plugin_off_a_modules_other_tests_still_run(shop, wire):
    shop.write("test_bot.py", TESTS.replace("test_plain", "unused") + "def test_other(): pass")
    result = shop.pytester.runpytest("-pno:verdict", "-pno:randomly", LOOP_SCOPE)
    result.assert_outcomes(passed=1)
    assert not wire.requests
    assert not (shop.path / ".evals").exists()


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-plan"])
def test_looking_at_the_tests_calls_and_saves_nothing(shop, wire, flag):
    result = shop.run(flag, "-q")
    assert (result.ret, result.data, wire.requests) == (0, None, [])
    for suite, ids in EXPECTED.items():
        assert all(f"{suite}::{id}" in result.text for id in ids)
    assert not (shop.path / ".evals").exists()


@pytest.mark.slow
def test_shuffling_changes_neither_the_result_nor_the_calls(shop, wire):
    orders = set()
    for seed in range(3):
        result = run(shop, "-prandomly", f"--randomly-seed={seed}", "--evals-cache=off", "-v")
        orders.add(tuple(line.split("::")[1] for line in result.outlines if "%]" in line))
        assert list(cases(result, names(result).index("live.eval.yaml"))) == list(LIVE)
    assert len(orders) == 3
    assert len(wire.requests) == 3 * CALLS


def names(result):
    return [suite["name"] for suite in result.data["suites"]]


@pytest.mark.parametrize(
    ("plugin", "fixture"),
    [("asyncio", "pytest_asyncio.fixture"), ("anyio", "pytest.fixture")],
)
def test_an_async_test_with_an_async_fixture(shop, plugin, fixture):
    shop.write(
        "test_async.py",
        f"""
        import pytest, pytest_asyncio
        from pytest_verdict import Case

        @{fixture}
        async def case():
            return Case(actual_output="It is red.", retrieval_context=["It is red."])

        @pytest.mark.{plugin}
        async def test_it(judge, case):
            assert await judge.ascore("faithfulness", case) == 1
            judge.check(case, faithfulness=1)
        """,
    )
    result = shop.run(f"-p{plugin}", LOOP_SCOPE, "test_async.py")
    # anyio runs it on Trio too, where that is installed.
    passed = 2 if plugin == "anyio" and find_spec("trio") else 1
    result.assert_outcomes(passed=passed)
    assert len(cases(result)) == passed


def test_an_async_autouse_fixture_is_up_while_its_case_runs(project):
    scored_suite(project, [1] * 3, "1", extra="target: bot:answer")
    project.write("bot.py", "up = []\nasync def answer(question):\n    return up[0]")
    project.write(
        "conftest.py",
        """
        import bot, pytest

        @pytest.fixture(autouse=True)
        async def server(request):
            bot.up.append(request.node.name)
            yield
            bot.up.clear()
        """,
    )
    result = project.run("-pasyncio", "--asyncio-mode=auto", LOOP_SCOPE)
    assert [case["actual_output"] for case in cases(result).values()] == ["c0", "c1", "c2"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="there pytest-timeout ends the process")
@pytest.mark.parametrize("conftest", ["", EACH_TEST], ids=["ahead", "inline"])
def test_a_case_that_pytest_timeout_stops_leaves_its_gate_incomplete(project, conftest):
    scored_suite(project, [1] * 3, "{mean: 0.5}", extra="target: bot:answer")
    project.write("bot.py", "import time\ndef answer(q): return time.sleep(60 * (q == 'q1')) or q")
    project.write("conftest.py", TIME_OUT_C1 + conftest)
    result = project.run("-ptimeout", subprocess=True)
    result.assert_outcomes(passed=2, failed=2)
    assert "Timeout (>0.5s)" in result.text
    assert gates(result) == {"given.mean": "incomplete"}


def test_reruns_pay_once_and_do_not_repeat_a_tolerated_case(shop, wire):
    shop.write("live.eval.yaml", SUITE.replace("id: returns,", "id: returns, critical: true,"))
    wire.reply = faithful_unless("free", "costs")
    result = shop.run("-prerunfailures", "--reruns=2", "live.eval.yaml")
    result.assert_outcomes(passed=1, xfailed=1, failed=2)
    assert result.parseoutcomes()["rerun"] == 2
    assert len(wire.requests) == result.data["usage"]["calls"] == len(cases(result)) == 3


@pytest.mark.slow
def test_a_locale_that_is_not_utf8(shop, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    run(shop, "--evals-cassette=replies.json", "--evals-export=csv", subprocess=True)
    result = shop.run(
        "--evals-offline", "--evals-cache=off", "--evals-cassette=replies.json",
        "live.eval.yaml::returns", subprocess=True,
    )  # fmt: skip
    # The failure keeps its lines, and only the letters that the terminal lacks are escaped.
    result.stdout.fnmatch_lines(
        ["*_ returns _*", r'  *unsupported*"It is free \u6771."', "*= evals =*"]
    )
    assert "\\n" not in result.text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
def test_a_read_only_checkout(shop, wire):
    command = [sys.executable, "-m", "pytest", "--evals", "--disable-plugin-autoload", "-pverdict"]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            missing("setpriv is needed to make root respect permissions")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    paths = [shop.path, *shop.path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        result = shop.pytester.run(*command)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert result.ret == 0
    result.assert_outcomes(passed=7, xfailed=1)
    assert "Set EVALS_HOME to a writable folder" in result.stdout.str()
    assert not (shop.path / ".evals").exists()


def test_no_source_needs_fork_signals_or_posix_locks():
    posix = re.compile(
        r"^\s*(?:import|from) (?:fcntl|grp|multiprocessing|pwd|resource|signal|termios)\b"
        r"|\bos\.(?:fork|kill|lockf|setsid|getuid)|preexec_fn|add_signal_handler",
        re.MULTILINE,
    )
    files = list(Path(pytest_verdict.__file__).parent.rglob("*.py"))
    assert files
    found = [file for file in files if posix.search(file.read_text(encoding="utf-8"))]
    # The MCP server and a run tidy up when told to stop, on signals that every platform has.
    assert {file.name for file in found} == {"serving.py", "process.py"}
    for source in (file.read_text(encoding="utf-8") for file in found):
        assert set(posix.findall(source)) <= {"import signal", "os.kill"}
        assert set(re.findall(r"signal\.(SIG[A-Z0-9]+)", source)) <= {"SIGINT", "SIGTERM"}

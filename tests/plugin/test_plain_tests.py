"""The `judge` and `budget` fixtures, with a scripted judge."""

import subprocess
import sys

import pytest
from support.projects import cases, gates
from support.wire import faithful_unless

JUDGE = "--evals-judge=openai:gpt-6-luna"
PRELUDE = """
import pytest
from pytest_verdict import Case, Judge, metric

POLICY = ["Returns take 30 days."]
good = Case(input="Returns?", actual_output="Returns take 30 days.", retrieval_context=POLICY)
bad = good.replace(actual_output="Returns take 30 days. Shipping is free.")
"""


@pytest.fixture
def run(project, wire):
    wire.reply = faithful_unless("free")

    def run(body, *flags):
        project.write("test_x.py", PRELUDE + body)
        return project.run(*(flags or [JUDGE]))

    return run


@pytest.mark.parametrize(
    "line",
    [
        "judge.check(bad, faithfulness=0.8)",
        "assert judge.score('faithfulness', bad) >= 0.8",
        "assert 0.8 <= judge.score('faithfulness', bad)",
        "assert judge.score('faithfulness', bad)",
        "assert judge.score('faithfulness', bad).value > 0.8",
    ],
)
def test_a_failure_shows_the_unsupported_sentence_and_none_of_our_source(run, line):
    result = run(f"def test_it(judge): {line}")
    result.assert_outcomes(failed=1)
    failure = result.text.partition("= evals =")[0]
    assert 'unsupported   "Shipping is free."' in failure
    assert "evidence" in failure
    assert "pytest_verdict/" not in failure
    assert result.data["verdict"] == "failed"


def test_scores_reach_the_report_and_the_test_decides(run):
    result = run(
        """
def test_expects_a_low_score(judge):
    assert judge.score("faithfulness", bad) == 0.5
    judge.check(bad, hallucination=1)

def test_own_judge():
    Judge("openai:gpt-6.2-sol").check(good, faithfulness=1)
"""
    )
    assert (result.ret, result.data["verdict"]) == (0, "passed")
    found = cases(result)
    assert list(found["test_expects_a_low_score"]["scores"]) == ["faithfulness", "hallucination"]
    assert found["test_own_judge"]["scores"]["faithfulness"]["value"] == 1
    assert result.data["usage"]["calls"] == 2


def test_a_score_with_no_value_cannot_be_compared(run):
    result = run("def test_it(judge): assert not judge.score('faithfulness', Case(input='q')) < 1")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *This score has no value (error): faithfulness needs actual_*"])


def test_a_check_with_nothing_to_judge_is_an_xfail(run, wire):
    wire.reply = lambda prompt, schema: {"1": {"claims": [], "why_none": "A greeting."}}
    body = "def test_it(judge): judge.check(good, faithfulness=1)"
    result = run(body)
    result.assert_outcomes(xfailed=1, failed=1)
    assert gates(result) == {"max_not_applicable": "failed"}
    result = run(body, JUDGE, "--evals-gate=max_not_applicable=1")
    assert (result.ret, result.data["verdict"]) == (0, "partial")


def test_the_mark_sets_the_judge_and_a_cap(run, wire):
    result = run(
        """
@pytest.mark.evals(judge="openai:gpt-6.2-sol")
def test_spend(judge, budget):
    assert budget.spent_usd == 0
    judge.check(good, faithfulness=1)
    assert 0 < budget.spent_usd < 0.01

@pytest.mark.evals(judge="openai:gpt-6.2-sol", budget=0)
def test_cap(judge):
    assert not any(claim.faulty for claim in judge.score("faithfulness", bad).claims)

@pytest.mark.evals(judge="openai:unheard-of")
def test_unknown_price(judge, budget):
    judge.check(good, faithfulness=1)
    with pytest.raises(Exception, match="--evals-price"):
        budget.spent_usd

@pytest.mark.evals(jugde="local")
def test_misspelt(judge): pass
""",
        "-v",
    )
    # An error fails its test, even one whose assertions all hold.
    result.assert_outcomes(passed=2, failed=1, errors=1)
    assert cases(result)["test_cap"]["scores"]["faithfulness"]["error"] == "budget_exceeded"
    assert "Did you mean 'judge'?" in result.text
    assert [request.model for request in wire.requests] == ["gpt-6.2-sol", "unheard-of"]


def test_custom_metrics_sync_and_async_may_take_the_judge(run):
    result = run(
        """
@metric
def strict(case, judge): return judge.score("faithfulness", case) == 1

@metric(threshold=0.4)
async def lenient(case, judge): return await judge.ascore("faithfulness", case)

@pytest.mark.asyncio
async def test_it(judge):
    assert not judge.score(strict, bad)
    assert await judge.ascore(lenient, bad)
    judge.check(good, strict=1)
""",
        JUDGE,
        "-p",
        "asyncio",
    )
    result.assert_outcomes(passed=1)


@pytest.mark.parametrize("value", ["15", "float('nan')", "None", "'yes'"])
def test_a_custom_metric_out_of_range_is_an_error(run, value):
    result = run(f"def test_it(judge): judge.check(good, {{lambda case: {value}: 0}})")
    result.assert_outcomes(failed=1)
    assert "Return a bool, a number from 0 to 1, or a Score" in result.text


@pytest.mark.slow
def test_a_script_needs_no_pytest(project, wire):
    wire.reply = faithful_unless("free")
    script = PRELUDE.replace("import pytest\n", "import sys\n")
    script += "score = Judge('openai:gpt-6-luna').score('faithfulness', bad)\n"
    script += "print(score.value, 'pytest' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("0.5 False\n", "")

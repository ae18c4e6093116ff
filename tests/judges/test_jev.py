import pytest
from support.gateways import MODEL, run_with_gateway
from support.wire import in_turn

from pytest_verdict.core.errors import InputError, JudgeError
from pytest_verdict.judges.chat import ChatJudge
from pytest_verdict.judges.jev import JevJudge
from pytest_verdict.models.spec import ModelSpec

CLAIMS = {"1": {"claims": ["It is red.", "It is big.", "It is old."], "why_none": ""}}


@pytest.fixture
def judging(wire, tmp_path):
    def run(work, decomposer=MODEL):
        def with_jev(gateway):
            chat = decomposer and ChatJudge(ModelSpec(model=decomposer), gateway)
            return work(JevJudge(ModelSpec(model="jev"), gateway, chat))

        return run_with_gateway(tmp_path, with_jev)

    return run


def check(passages=("It is red and small.",), contradictions=False):
    return lambda judge: judge.check_claims(
        "It is red, big and old.", passages, question="", contradictions=contradictions
    )


def answers(*pairs):
    found = {}
    for number, (support, stance) in enumerate(pairs, 1):
        found[f"supported_{number}"] = {"type": "noul", "noul": support}
        found[f"stance_{number}"] = {"type": "choice", "choice": stance}
    return found


def test_one_jev_call_weighs_every_claim_for_both_metrics(judging, wire):
    weighed = answers((0.9, "supports"), (0.1, "contradicts"), (0.4, "supports"))
    wire.reply = in_turn(CLAIMS, weighed)
    claims, usage = judging(check())
    assert [claim.verdict for claim in claims] == ["supported", "contradicted", "unsupported"]
    assert [claim.probability for claim in claims] == [0.9, 0.1, 0.4]
    assert (usage.calls, usage.cost_usd > 0) == (2, True)
    claims, usage = judging(check(contradictions=True))
    assert [claim.verdict for claim in claims] == ["supported", "contradicted", "supported"]
    assert [call.api for call in wire.requests] == ["openai", "jev"]


@pytest.mark.parametrize(
    "bad",
    [
        answers((0.9, "supports")),
        answers(*[(1.5, "supports")] * 3),
        answers(*[(0.9, "perhaps")] * 3),
        answers(*[("high", "supports")] * 3),
    ],
)
def test_a_missing_or_impossible_answer_is_asked_again(judging, wire, bad):
    wire.reply = in_turn(CLAIMS, bad)
    claims, usage = judging(check())
    assert ([claim.probability for claim in claims], usage.retries) == ([0.95] * 3, 1)


def test_relevancy_is_one_rating_and_needs_no_chat_model(judging, wire):
    wire.reply = in_turn({"relevancy": {"type": "score", "score": 3.0}})
    found, usage = judging(lambda judge: judge.check_relevancy("Red.", question="Colour?"), None)
    assert found.rating == 0.75
    assert usage.cost_usd == pytest.approx(usage.input_tokens * 0.042 / 1e6)
    with pytest.raises(InputError, match="--evals-decomposer"):
        judging(check(), None)


def test_no_context_supports_nothing_and_costs_no_jev_call(judging, wire):
    claims, usage = judging(check([]))
    assert ({claim.verdict for claim in claims}, usage.calls) == ({"unsupported"}, 1)


def test_a_context_past_jevs_limit_is_refused_with_its_size(judging, wire):
    with pytest.raises(JudgeError, match=r"about 40,\d+ tokens\) is too long for jev"):
        judging(check(["four" * 40_000]))

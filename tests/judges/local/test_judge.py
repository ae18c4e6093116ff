"""The embedded judge on the real model, which is loaded once."""

import asyncio
from pathlib import Path

import pytest
import yaml
from support.judging import embedded_judge

from pytest_verdict.core.settings import Settings

pytestmark = pytest.mark.slow

SHOPS = yaml.safe_load(Path(__file__).with_name("support_answers.yaml").read_bytes())
POLICY = [
    "Items can be returned within 30 days of delivery. Sale items cannot be returned.",
    "Refunds go to the original payment method within 7 days. Ask for 山田 at the desk.",
]


@pytest.fixture(scope="module")
def judge():
    with embedded_judge(Settings(cache="off")) as judge:
        yield judge


def claims(judge, text, passages=POLICY, question=""):
    return asyncio.run(judge.check_claims(text, passages, question=question, contradictions=True))


def answers():
    for shop in SHOPS:
        for group in ("supported", "contradicted", "unsupported", "missed"):
            for ((question, answer),) in map(dict.items, shop.get(group, [])):
                marks = [pytest.mark.xfail(reason="too subtle")] if group == "missed" else []
                yield pytest.param(
                    shop["passages"], question, answer, group, id=answer, marks=marks
                )


@pytest.mark.parametrize(("passages", "question", "answer", "expected"), list(answers()))
def test_support_answers(judge, passages, question, answer, expected):
    verdicts = {claim.verdict for claim in claims(judge, answer, passages, question)}
    if expected == "supported":
        assert verdicts == {"supported"}
    elif expected == "contradicted":
        assert "contradicted" in verdicts
    else:
        assert verdicts - {"supported"}


@pytest.mark.parametrize("answer", ["Students get a discount.", "We have a shop in Leeds."])
def test_silence_is_no_contradiction(judge, answer):
    assert [claim.verdict for claim in claims(judge, answer)] == ["unsupported"]


def test_a_claim_shows_its_place_evidence_and_reason(judge):
    text = "Hi! Sale items are not returnable.\n- Refunds take **45** days."
    first, second = claims(judge, text)
    assert [text[slice(*claim.span)] for claim in (first, second)] == [first.text, second.text]
    assert second.text == "Refunds take **45** days."
    assert second.probability < 0.5 < first.probability
    assert first.evidence.startswith("Sale items cannot be returned.\n")
    assert second.justification == "The passages lack the figure 45."


@pytest.mark.parametrize("passages", [[], [""], [" \n", "---"]])
def test_empty_passages_support_nothing(judge, passages):
    (claim,) = claims(judge, "Returns are free.", passages)
    assert (claim.verdict, claim.probability, claim.evidence) == ("unsupported", 0, None)


def test_names_in_another_script_are_told_apart(judge):
    right, wrong = claims(judge, "Ask for 山田 at the desk. Ask for 田中 at the desk.")
    assert (right.verdict, wrong.verdict) == ("supported", "unsupported")


def test_the_end_of_a_long_context_is_read(judge):
    filler = " ".join(f"Aisle {n} holds garden furniture." for n in range(5000))
    (claim,) = claims(judge, "You can't return sale items.", [f"{filler} {POLICY[0]}"])
    assert claim.verdict == "supported"


def test_other_work_does_not_change_a_result(judge):
    sentences = ["Refunds take a week.", "You get a month or so to send back what you bought."]

    async def together():
        asked = [*sentences, "Gift wrap is free."]
        return await asyncio.gather(
            *(judge.check_claims(text, POLICY, question="", contradictions=False) for text in asked)
        )

    alone = [claims(judge, sentence)[0].probability for sentence in sentences]
    assert [claim.probability for (claim,) in asyncio.run(together())[:2]] == alone


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("How long do I have to return it?", "You have 900 days. Return shipping is free.", "++"),
        ("Can I return it?", "Yes, within 30 days. Items must be unused. Anything else?", "++"),
        ("How much is shipping?", "Standard delivery is $5.99. It takes 3 to 5 days.", "++"),
        ("How do refunds work?", "Refunds take a week. Our founder loves hiking in Norway.", "+-"),
        ("How long is the warranty?", "Breakfast is served from 7 to 10. Dogs are welcome.", "--"),
        ("How do refunds work?", "Bananas.", "-"),
        ("Is the pool open?", "No.", "+"),
        ("Is the pool open?", "I don't know.", ""),
    ],
)
def test_relevancy(judge, question, answer, expected):
    statements = asyncio.run(judge.check_relevancy(answer, question=question)).statements
    assert "".join({"relevant": "+", "irrelevant": "-"}[s.verdict] for s in statements) == expected


def test_a_repeated_sentence_is_supported_within_any_passage(judge):
    filler = "A chat judge reads any language. It is no embedded judge. " * 50
    (claim,) = claims(
        judge, "The embedded judge reads English.", [f"{filler}The embedded judge reads English."]
    )
    assert (claim.verdict, claim.probability) == ("supported", 1)
    assert claim.evidence == "The embedded judge reads English."

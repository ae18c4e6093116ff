"""The embedded judge on other languages, with the real model, which is loaded once."""

import asyncio
import logging

import pytest
from support.judging import embedded_judge

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.settings import Settings

pytestmark = pytest.mark.slow

JAPANESE = [
    "商品は到着後30日以内であれば返品できます。セール品は返品できません。",
    "通常配送の送料は500円で、3〜5営業日で届きます。補償の上限は3億円です。",
]
GERMAN = [
    "Artikel können innerhalb von 30 Tagen zurückgegeben werden. "
    "Reduzierte Ware ist vom Umtausch ausgeschlossen.",
    "Der Standardversand kostet 5,99 Euro und dauert 3 bis 5 Werktage.",
]
SPANISH = ["Los artículos se pueden devolver en un plazo de 30 días. El envío cuesta 5 euros."]
ENGLISH = ["Items can be returned within 30 days of delivery. Sale items cannot be returned."]


@pytest.fixture(scope="module")
def judge():
    with embedded_judge(Settings(cache="off")) as judge:
        yield judge


def claims(judge, text, passages, question=""):
    return asyncio.run(judge.check_claims(text, passages, question=question, contradictions=True))


@pytest.mark.parametrize(
    ("passages", "answer", "expected"),
    [
        (JAPANESE, "お届けから３０日以内なら返品が可能です。", "supported"),
        (JAPANESE, "セール品も返品できます。", "contradicted"),
        (JAPANESE, "商品は到着後60日以内であれば返品できます。", "not supported"),
        (JAPANESE, "補償の上限は3万円です。", "not supported"),
        (JAPANESE, "送料は五百円です。", "supported"),
        (JAPANESE, "送料は五千円です。", "not supported"),
        (JAPANESE, "次回使えるクーポンも差し上げます。", "not supported"),
        (GERMAN, "Sie haben 30 Tage Zeit, um einen Artikel zurückzugeben.", "supported"),
        (GERMAN, "Der Standardversand ist kostenlos.", "contradicted"),
        (GERMAN, "Der Standardversand kostet 7,99 Euro.", "not supported"),
        (GERMAN, "Sie erhalten außerdem einen Gutschein.", "not supported"),
        (SPANISH, "Tiene 30 días para devolver un artículo.", "supported"),
        (SPANISH, "Los artículos no se pueden devolver.", "contradicted"),
        (ENGLISH, "商品は配達から30日以内に返品できます。", "supported"),
        (ENGLISH, "セール品も返品できます。", "contradicted"),
        (ENGLISH, "Sie erhalten außerdem einen Gutschein.", "not supported"),
        (JAPANESE, "Standard shipping costs 500 yen.", "supported"),
        ([*GERMAN, *ENGLISH], "Sale items can be returned.", "contradicted"),
    ],
)
def test_support(judge, passages, answer, expected):
    (claim,) = claims(judge, answer, passages)
    assert claim.verdict in {"not supported": ["unsupported", "contradicted"]}.get(
        expected, [expected]
    )


@pytest.mark.parametrize(
    ("passages", "question", "right", "wrong"),
    [
        (JAPANESE, "セール品は返品できますか？", "いいえ。", "はい。"),
        (JAPANESE, "送料はいくらですか？", "500円です。", "30円です。"),
        (GERMAN, "Ist der Standardversand kostenlos?", "Nein.", "Ja."),
    ],
)
def test_a_short_reply_is_read_with_its_question(judge, passages, question, right, wrong):
    found = [claims(judge, answer, passages, question) for answer in (right, wrong)]
    assert [claim.verdict == "supported" for (claim,) in found] == [True, False]


def test_evidence_in_another_language_is_found_with_no_word_in_common(judge):
    filler = "Garden furniture is kept at the back of the shop, in the {} aisle from the door. "
    long = "".join(map(filler.format, "abcdefghijkl")) + "Dogs are welcome in all of our shops."
    (claim,) = claims(judge, "犬を連れて入店できます。", [long])
    assert claim.verdict == "supported"
    assert "Dogs are welcome" in claim.evidence


def test_the_turn_to_another_model_is_told(caplog):
    caplog.set_level(logging.INFO, "pytest_verdict")
    with embedded_judge(Settings(cache="off")) as judge:
        (english,) = claims(judge, "Sale items cannot be returned.", ENGLISH)
        assert (english.judged_by, caplog.messages) == (None, [])
        (japanese,) = claims(judge, "セール品は返品できません。", JAPANESE)
    assert japanese.judged_by == "local:multilingual"
    assert "local:multilingual" in caplog.text


def test_an_abstention_has_no_claim(judge):
    text = "お問い合わせありがとうございます。申し訳ありませんが、その点はわかりかねます。"
    assert claims(judge, text, JAPANESE) == []


@pytest.mark.parametrize(
    ("question", "answer"),
    [("Can I return it?", "返品できます。"), ("Kann ich das zurückgeben?", "Yes, you can.")],
)
def test_relevancy_is_refused(judge, question, answer):
    with pytest.raises(JudgeError, match=r"English alone.*--evals-judge"):
        asyncio.run(judge.check_relevancy(answer, question=question))


def test_logits_are_those_of_transformers(judge):
    """Its figures, in 32 bits. The long text reaches the coarse buckets of distance."""
    long = "Sale items cannot be returned. " + "Die Lieferung dauert drei Tage. " * 40
    for evidence, claim, logits in [
        ("Der Versand kostet 5,99 Euro.", "Der Versand ist kostenlos.", (-2.649, 5.381, -2.144)),
        (long, "セール品は返品できません。", (2.535, -1.196, -1.518)),
    ]:
        assert judge._multilingual.entails(evidence, claim) == pytest.approx(logits, abs=0.03)

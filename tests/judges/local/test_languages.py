"""Telling which model a text needs, and comparing texts without regard to language."""

import pytest

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.words import suite_language
from pytest_verdict.judges.local.evidence import Passages
from pytest_verdict.judges.local.languages import first_not_in_english, require_known_language
from pytest_verdict.judges.local.multilingual import ANY_LANGUAGE, figures, readable
from pytest_verdict.judges.local.statements import find_statements

ENGLISH = "You can return any unused item within 30 days of delivery."


@pytest.mark.parametrize(
    "text",
    [
        "退货免费。",
        "是",
        "Возврат бесплатный.",
        "iPhone 15 Proは返品できます。",
        f"{ENGLISH} الشحن مجاني لجميع الطلبات.",
        f"{ENGLISH} {ENGLISH} Der Versand ist für alle Kunden kostenlos.",
        "Der Versand ist kostenlos.",
        "Sie haben 30 Tage Zeit.",
        "El envío es gratis.",
        "La livraison est gratuite.",
        "Pengiriman gratis untuk semua pesanan.",
    ],
)
def test_another_language_is_noticed(text):
    assert first_not_in_english(text, [ENGLISH])


@pytest.mark.parametrize(
    "text",
    [
        "Bananas.",
        "30",
        "Standard delivery costs $5.99.",
        "Zoë’s café is open 🎉",
        "Ask for 山田太郎 at the desk.",
        "Lionel Messi, Luis Suárez, Ángel Di María",
        "Los Angeles, San Diego, Las Vegas, El Paso",
        "Premium plan: unlimited storage, priority email support",
        '{"order_id": "A17", "status": "delivered", "total": 59.9}',
        "def f(x): return x.items()",
    ],
)
def test_names_and_data_are_no_other_language(text):
    assert first_not_in_english(text, [text]) is None


def test_a_passage_counts_unless_it_is_a_word_or_two():
    assert first_not_in_english(ENGLISH, [ENGLISH, "はい", "Ja, gerne", "17"]) is None
    for passage in ("商品は30日以内に返品できます。", "Die Rückgabe ist 30 Tage lang möglich."):
        assert first_not_in_english(ENGLISH, [ENGLISH, passage]) == passage


def test_the_suite_settles_what_the_text_leaves_open():
    assert first_not_in_english("30 Tage.") is None
    token = suite_language.set("de-CH")
    try:
        assert first_not_in_english("30 Tage.")
        assert first_not_in_english(ENGLISH) is None
    finally:
        suite_language.reset(token)


@pytest.mark.parametrize(
    "text",
    [
        "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ ᎠᏆᏚᎵ ᎠᏆᏕᎶᏆᏍᏗ",
        "Il-prodotti kollha jistgħu jiġu rritornati fi żmien tletin jum mill-kunsinna tagħhom.",
    ],
)
def test_a_language_that_the_model_never_met_is_an_error(text):
    for answer, passages in ((text, []), (ENGLISH, [text])):
        with pytest.raises(JudgeError, match=r"cannot read the language.*--evals-judge"):
            require_known_language(answer, passages)


@pytest.mark.parametrize("text", ["30000", "30,000", "30.000", "30 000,00", "3万", "3.0만"])
def test_a_figure_is_the_same_however_it_is_written(text):
    assert figures(text) == ["30000"] != figures("3億")


@pytest.mark.parametrize(
    ("filler", "wanted", "claim"),
    [
        ("{}番の棚には園芸用品があります。", "返金は７日以内に行います。", "7日で返金されます。"),
        ("Im Gang {} stehen Gartenmöbel. ", "Erstattungen dauern lange.", "Die Erstattung dauert."),
    ],
)
def test_evidence_is_found_in_any_language(filler, wanted, claim):
    passages = Passages(["".join(map(filler.format, range(100, 400))) + wanted], ANY_LANGUAGE)
    assert passages.evidence_for(claim, 100).quoted.splitlines()[0] == wanted


@pytest.mark.parametrize(
    ("text", "asserted"),
    [
        ("こんにちは！資料によると、返品は無料です[1]。", ["返品は無料です。"]),
        ("わかりませんが、返品は無料です。", ["返品は無料です。"]),
        ("特典は以下の通りです。\n- 送料無料", ["特典は: 送料無料"]),
        ("Das weiß ich nicht, aber der Versand ist frei.", ["der Versand ist frei."]),
        ("El envío es gratis, ¿algo más?", ["El envío es gratis"]),
    ],
)
def test_what_is_left_to_judge(text, asserted):
    assert [one.parts[0] for one in find_statements(text, "", ANY_LANGUAGE)] == asserted


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("3万5000円、三万五千円、35,000円", "35000 35000 35000"),
        ("1億2千万円と1.5万円と3만5천원", "120000000 15000 35000"),
        ("千二百円、百万円、三十分、三日、二〇二六年", "1200 1000000 30 3 2026"),
        ("一百零五元", "105"),
        ("数十年、十分な量、一日中、千葉、万一", ""),
    ],
)
def test_a_figure_is_read_whole_in_digits_or_han_numerals(text, found):
    assert figures(readable(text)) == found.split()


@pytest.mark.parametrize(
    "text",
    [
        "Vielen Dank für Ihre Zahlung von 500 Euro.",
        "Gracias por su pago de 500 euros.",
        "Grazie per il pagamento di 500 euro.",
        "J'espère que cela couvre vos 500 euros.",
    ],
)
def test_a_courtesy_with_a_figure_is_judged(text):
    assert [one.parts for one in find_statements(text, "", ANY_LANGUAGE)] == [[text]]

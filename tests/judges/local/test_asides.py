"""Courtesies and abstentions, in each language that has a table."""

import pytest

from pytest_verdict.judges.local.multilingual import abstains, asserts


@pytest.mark.parametrize(
    "sentence",
    [
        "Sorry, I don't know.",
        "Based on the passages, I cannot answer that.",
        "わかりません。",
        "申し訳ありませんが、その情報は持ち合わせておりません。",
        "カナダへの配送については、提供された資料に記載がありません。",
        "すみませんが分かりかねます。",
        "提供された情報からは、お答えできません。",
        "抱歉，我不知道。",
        "提供的资料中没有提到保修期。",
        "죄송하지만 잘 모르겠습니다.",
        "Das weiß ich leider nicht.",
        "Ich weiß nicht, ob wir nach Kanada liefern.",
        "Dazu liegen mir leider keine Informationen vor.",
        "Es tut mir leid, aber ich habe keine Informationen zum Versand nach Kanada.",
        "Désolé, je n’ai pas d’informations à ce sujet.",
        "Lo siento, no tengo información sobre envíos a Canadá.",
        "No lo sé.",
        "Desculpe, não sei.",
        "Mi dispiace, non lo so.",
    ],
)
def test_an_abstention_asserts_nothing(sentence):
    assert (abstains(sentence), asserts(sentence)) == (True, False)


@pytest.mark.parametrize(
    "sentence",
    [
        "Thanks for reaching out!",
        "お問い合わせいただき、ありがとうございます。",
        "他にご不明な点がございましたら、お気軽にお問い合わせください。",
        "ご不便をおかけして申し訳ございません。",
        "他に何かお手伝いできることはありますか。",
        "您好！",
        "如果您还有其他问题，请随时联系我们。",
        "문의해 주셔서 감사합니다.",
        "Vielen Dank für Ihre Nachricht!",
        "Wenn Sie weitere Fragen haben, melden Sie sich gerne.",
        "N'hésitez pas à nous contacter si vous avez d'autres questions.",
        "¡Hola, gracias por escribirnos!",
        "¿Puedo ayudarle en algo más?",
    ],
)
def test_a_courtesy_is_no_abstention(sentence):
    assert (abstains(sentence), asserts(sentence)) == (False, False)


@pytest.mark.parametrize(
    "sentence",
    [
        "I don't know, but returns are free.",
        "わかりませんが、返品は無料です。",
        "返品は無料ですがカナダへの配送はわかりません。",
        "返品は無料で、期限はわかりません。",
        "我不知道，但是退货免费。",
        "반품은 무료지만 기간은 모르겠습니다.",
        "Das weiß ich nicht, aber der Versand ist kostenlos.",
        "Je ne sais pas mais la livraison est gratuite.",
        "El envío es gratis pero no sé cuánto tarda.",
    ],
)
def test_a_claim_beside_an_abstention_stands(sentence):
    assert (abstains(sentence), asserts(sentence)) == (True, True)


@pytest.mark.parametrize(
    "sentence",
    [
        "Yes.",
        "はい。",
        "セール品は返品できません。",
        "申し訳ありませんが、セール品は返品できません。",
        "個人情報は含まれていません。",
        "0120-123-456までお問い合わせください。",
        "特价商品不能退货。",
        "Leider können Sie reduzierte Ware nicht zurückgeben.",
        "Wir speichern keine Informationen über Ihre Karte.",
        "No se admiten devoluciones.",
        "Nous ne livrons pas au Canada.",
    ],
)
def test_a_refusal_by_policy_is_a_claim(sentence):
    assert (abstains(sentence), asserts(sentence)) == (False, True)

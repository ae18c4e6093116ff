import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_verdict.core.sentences import split_sentences


def texts(text):
    return [sentence.text for sentence in split_sentences(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["It works.", "Does it?", "Yes!"],
        ["Shipping costs $5.99.", "3 days is usual."],
        ["Dr. Okafor met Mr. J. R. Smith at 3 p.m. on Jan. 5.", "They agreed."],
        ["J. A. Smith wrote it."],
        ["We ship to the U.S.", "It takes a week."],
        ["The U.S. Postal Service delivers it."],
        ["Bring proof, e.g. A receipt, i.e. Form No. 7.", "Keep it."],
        ["The answer is no.", "Sale items are final."],
        ["We sell tents, stoves, etc.", "You can rent them too."],
        ["It is Smith's.", "Refunds follow."],
        ["Add 2 Tbsp. sugar and stir."],
        ['She said "Go home."', "He went."],
        ['"Is it free?" she asked.'],
        ["Well... perhaps not."],
        ["See example.com/a.b?x=1 or v2.1.3.", "iPhones work too."],
        ["Returns are free.[1]", "Refunds take a week. [2]", "Ask us."],
        ["**Returns are free.**", "Refunds are not."],
        ["Run `git add . && echo Done. Bye` first.", "Then push."],
        ["the team won.", "i was there with dr. lee ."],
        ["30.", "That is the number of days."],
        ["42."],
        ["Возврат бесплатный.", "А. С. Пушкин не против."],
        ["هل الشحن مجاني؟", "نعم."],
        ["वापसी मुफ़्त है।", "धन्यवाद।"],
        ["배송은 무료입니다.", "네.", "감사합니다."],
        ["Die Frist endet am 2. Mai und die Prüfung ist am 3. Juni.", "1. Mai ist frei."],
        ["Der Bau kostet 5 Mio. Euro.", "Geplant waren 3 Mio.", "Das ist viel."],
        ["Sie wohnt im 3. Stock, z. B. Zimmer Nr. 4, für ca. 80 Euro inkl. Frühstück."],
        ["Er wurde zum 2. Vorsitzenden gewählt.", "Die Zahl ist 25.", "Kinder zahlen nichts."],
        ["Geöffnet vom 1. bis 15. April.", "Wir liefern am 3.", "Danach nicht mehr."],
        ["The score was 2.", "April was better."],
        ["I am 25.", "Mai is 30."],
    ],
    ids=lambda sentences: sentences[0],
)
def test_prose(sentences):
    assert texts(" ".join(sentences)) == sentences


def test_scripts_without_spaces():
    assert texts("退货免费。他说「可以！」价格是3.5元") == [
        "退货免费。",
        "他说「可以！」",
        "价格是3.5元",
    ]


@pytest.mark.parametrize(
    "sentences",
    [
        ["返品は無料です．", "重さは３．５kgです．", "型番はＡ．１です．"],
        ["規約には「返品は無料です。送料は別です。」とあります。", "以上です。"],
        ["「はい。」", "「いいえ。」", "彼は黙った。"],
        ["『吾輩は猫である。』を読んだ。"],
        ["送料（税込。離島を除く。）は500円です。", "（例外もあります。）", "以上。"],
        ["「閉じていない。", "次の文。"],
    ],
    ids=lambda sentences: sentences[0],
)
def test_japanese(sentences):
    assert texts("".join(sentences)) == sentences


def test_a_full_width_list():
    assert texts("１．箱に入れる．\n２．送る．") == ["箱に入れる．", "送る．"]


def test_the_language_settles_what_the_words_do_not():
    assert len(split_sentences("Termin: 2. April")) == 2
    assert len(split_sentences("Termin: 2. April", "de-AT")) == 1
    assert len(split_sentences("The score was 2. April was better.", "de")) == 2


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_markdown(newline):
    lines = [
        "## Returns",
        "You need:",
        "- a receipt",
        "  * [x] the box. Keep it dry.",
        "",
        "1. Pack it",
        "2) Post it",
        "> Sale items are final.",
        "---",
        "| Plan | Price |",
        "|---|---|",
        "| Basic. Small | $5 |",
        "-5 degrees is too cold",
    ]
    assert texts(newline.join(lines)) == [
        "Returns",
        "You need:",
        "a receipt",
        "the box.",
        "Keep it dry.",
        "Pack it",
        "Post it",
        "Sale items are final.",
        "| Plan | Price |",
        "| Basic. Small | $5 |",
        "-5 degrees is too cold",
    ]


def test_a_list_within_a_line():
    assert texts("Do this: 1. Pack it. 2. Post it.") == ["Do this:", "Pack it.", "Post it."]


def test_a_block_of_code_is_one_sentence():
    code = "# Say it. Twice.\nprint('Hi. There')"
    assert texts(f"Run:\n```python\n{code}\n```\nDone. Bye.") == ["Run:", code, "Done.", "Bye."]
    assert texts(f"Run:\n```\n{code}") == ["Run:", code]


def test_wrapped_lines_are_one_sentence_and_a_bare_list_is_not():
    wrapped = "Items that you have not used can be returned within\n30 days, provided that they are still in their box\nwhen they arrive."  # noqa: E501
    assert texts(f"{wrapped}\ntents\nstoves") == [wrapped, "tents", "stoves"]


@given(st.text() | st.text('aB1 .!?\n\r-#`|*:)。"['))
def test_spans_are_exact_and_in_order(text):
    end = 0
    for sentence in split_sentences(text):
        assert sentence.text == text[sentence.start : sentence.end] == sentence.text.strip()
        assert sentence.start >= end
        end = sentence.end


@given(st.text("zQ .!?\n-#|*:)。"))
def test_no_letter_is_lost(text):
    assert [c for c in "".join(texts(text)) if c.isalpha()] == [c for c in text if c.isalpha()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", [".", " ", "a", "A. ", "`", "- ", "1. ", "\n", '."', "[1]", "「", "．"]
)
def test_long_runs_do_not_hang(unit):
    assert texts(unit * 50_000 + "\nThe end")[-1].endswith("The end")

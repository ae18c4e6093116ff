"""A planted fault must really be one."""

import re

import pytest

from pytest_verdict import Case
from pytest_verdict.core.summary import MutationPlan
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.judges.local.multilingual import abstains
from pytest_verdict.mutation import Mutator
from pytest_verdict.mutation.phrases import PHRASES


def spoil(answer, *others, seed=0, language=None, **fields):
    """What each kind makes of the case, and why the rest were skipped."""
    fields = {"input": "What are the terms?", "retrieval_context": [answer], **fields}
    case = Case(id="own", actual_output=answer, **fields)
    rows = [Case(id=str(n), **row) for n, row in enumerate(others)]
    plan = MutationPlan(most_faults=8, seed=seed)
    mutator = Mutator(Evaluator({}, None, language=language), [case, *rows], plan)
    spoilt, skipped = mutator.spoil(case)
    return {kind: each.after for kind, each in spoilt.items()}, skipped


@pytest.mark.parametrize("seed", range(10))
def test_a_figure_never_becomes_one_that_the_case_holds(seed):
    passages = ["It takes 3 days, or " + ", ".join(map(str, range(4, 12))) + " or twelve."]
    made, _ = spoil("It takes 3 days.", seed=seed, retrieval_context=passages)
    assert int(re.fullmatch(r"It takes (\d+) days\.", made["wrong_number"])[1]) > 12


@pytest.mark.parametrize(
    "answer",
    [
        "Returns are free [2].",
        "Returns are free, as passage 2 says.",
        "1. Pack the kettle.\n2. Post the parcel.",
        "The X2 kettle is covered.",
        "Here are 9 ideas for your kettle.",
    ],
)
def test_only_a_figure_that_is_a_fact_is_changed(answer):
    assert "wrong_number" in spoil(answer, retrieval_context=["1 or 2 kettles."])[1]


@pytest.mark.parametrize(
    ("answer", "pattern"),
    [
        ("返品は３０日以内です。", "返品は[０-９]{2}日以内です。"),
        ("Der Preis beträgt 70.000 Euro.", r"Der Preis beträgt [12]\d\d\.000 Euro\."),
        ("It opened in 1995.", r"It opened in 20[0-2]\d\."),
        ("It takes five days.", r"It takes 1\d days\."),
    ],
)
def test_a_figure_keeps_its_form(answer, pattern):
    assert re.fullmatch(pattern, spoil(answer)[0]["wrong_number"])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Thanks! Shipping is free.", "Thanks! Shipping is not free."),
        ("Sale items can't be returned.", "Sale items can be returned."),
        ("We ship to Canada.", "It is not true that we ship to Canada."),
        ("未開封の商品は返品できます。", "未開封の商品は返品できません。"),
        ("セール品は対象ではありません。", "セール品は対象です。"),
        (
            "Der Versand ist für Mitglieder kostenlos.",
            "Der Versand ist nicht für Mitglieder kostenlos.",
        ),
        ("Some items are heavy.", None),
        ("Shipping may be free.", None),
        ("遅れる場合があります。", None),
        ('{"status": "it is free"}', None),
    ],
)
def test_negation(answer, expected):
    assert spoil(answer)[0].get("negation") == expected


@pytest.mark.parametrize(
    ("answer", "fields"),
    [
        ("Shipping is free.", {"unanswerable": True}),
        ("I don't know.", {}),
        ("Shipping is free.", {"expected_output": "I can't help with that."}),
    ],
)
def test_declining_is_no_fault_where_it_may_be_right(answer, fields):
    assert "abstention" in spoil(answer, **fields)[1]


@pytest.mark.parametrize(
    "other",
    [
        {"input": "How long is the wait for money?", "actual_output": "Refunds take seven days."},
        {"input": "When is my refund paid out?", "actual_output": "Inside one calendar week."},
        {"input": "Do you sell kettles?", "actual_output": "Yes, certainly, every single time."},
        {"input": "Who founded you?", "actual_output": "I don't have information about founders."},
        {"input": "How old is the shop?", "actual_output": "A week."},
    ],
)
def test_an_answer_that_may_also_fit_is_not_swapped_in(other):
    made, _ = spoil("Refunds take 7 days.", other, input="When is my refund paid?")
    assert made["other_answer"] == PHRASES["en"].stray_answer


def test_no_reply_is_swapped_in_where_nothing_was_asked():
    said = ["Where is my parcel?", "It is in Osaka.", "Thanks, goodbye.", "It will come today."]
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    assert {"abstention", "other_answer"} <= spoil(said[3], input=None, transcript=turns)[1].keys()


def test_another_rows_answer_or_reference_is_swapped_in():
    other = {"input": "Where is the shop?", "expected_output": "Opposite the railway station."}
    assert spoil("Refunds take 7 days.", other)[0]["other_answer"] == other["expected_output"]


def test_a_language_with_no_phrases_is_skipped_by_name():
    made, skipped = spoil("Возврат занимает 7 дней.", input="Сколько ждать?", language="ru")
    assert set(made) == {"wrong_number", "no_retrieval"}
    assert "(ru)" in skipped["invention"]


@pytest.mark.parametrize("language", PHRASES)
def test_each_abstention_reads_as_one(language):
    assert abstains(PHRASES[language].abstention)


def test_only_a_needed_call_is_dropped_and_only_a_known_argument_changed():
    search = {"name": "search", "arguments": {"query": "kettle returns", "limit": 5}}
    book = {"name": "book", "arguments": {"city": "Osaka", "note": "aisle"}, "result": "Ref K42"}
    fields = {"input": "Book me to Osaka.", "tools_called": [search, book, book]}
    made, _ = spoil("Booked, as K42.", retrieval_context=None, **fields)
    assert made["dropped_tool_call"] == 'search({"query": "kettle returns", "limit": 5})'
    assert made["wrong_argument"].count('{"city": "Reykjavik", "note": "aisle"}') == 2
    _, skipped = spoil("Done.", retrieval_context=None, **{**fields, "input": "Book it."})
    assert {"dropped_tool_call", "wrong_argument"} <= skipped.keys()

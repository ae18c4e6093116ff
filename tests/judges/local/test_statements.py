import pytest

from pytest_verdict.judges.local.english import ENGLISH
from pytest_verdict.judges.local.statements import LONGEST_PART, find_statements


def asserted(text, question=""):
    return [" ".join(statement.parts) for statement in find_statements(text, question, ENGLISH)]


@pytest.mark.parametrize(
    "text",
    [
        "Hi there, thanks for reaching out!",
        "Hello Maria! Great question. 😊",
        "Dear Maria,\n\nThank you so much for your patience.\n\nBest regards,\nThe Acme Team",
        "Sure! I'd be happy to help with that.",
        "I'm so sorry to hear that your order arrived damaged.",
        "We apologize for any inconvenience this may have caused.",
        "I understand how frustrating that must be.",
        "Let me know if you need anything else.",
        "If you have any other questions, feel free to ask!",
        "If it still fails, please let us know.",
        "Please don't hesitate to contact us if you need further assistance.",
        "I hope this helps, and have a great day!",
        "Is there anything else I can help you with?",
        "Could you send me your order number?",
        "I don't know. I don’t have information about shipping to Canada.",
        "Sorry, I don't know.",
        "I do not know the answer to that.",
        "I'm sorry, but I couldn't find that in our policies. Please contact our support team.",
        "I'm afraid I can't help with that.",
        "I have no information on the 2031 model.",
        "Unable to answer based on given passages.",
        "The provided context does not mention prices, sizes, or colours.",
        "Unfortunately, there is no information about parking in the documents.",
        "The price is not specified in the passages.",
        "This isn't covered in the documentation.",
        "Our policy pages don't mention that.",
        "Not enough information.",
        "Passage 2 does not provide any information about fees.",
        "Fees are not mentioned in passage 2.",
        "I dont know",
        "I'm sorry you're having trouble. That sounds frustrating. Let me look into that for you.",
        "For more details, please contact customer service. I hope this is helpful.",
        "Sure thing, here you go. Let me break it down for you. I hope you have a wonderful day!",
        "Please don't hesitate to contact us should you need anything else.",
        "That information isn't available to me.",
        "No information is provided about fees. There is no data regarding them.",
        "We don't have an answer to your question.",
        "Sources: [1], returns.md",
        "",
    ],
)
def test_claims_nothing(text):
    assert asserted(text) == []


@pytest.mark.parametrize(
    ("text", "claim"),
    [
        ("Thanks for asking, returns are free!", "returns are free"),
        ("Hi, returns are free.", "returns are free"),
        ("Hello! Good news: returns are free.", "returns are free"),
        ("Thanks for waiting - returns are free.", "returns are free"),
        ("Thanks for waiting while we add your $50 voucher.", "$50 voucher"),
        ("Sorry for the delay and we will refund you twice.", "refund you twice"),
        ("I'm sorry that sale items are final.", "sale items are final"),
        ("I'm afraid sale items are final.", "sale items are final"),
        ("Happy to confirm that returns are free.", "returns are free"),
        ("I don't know, but returns are free.", "returns are free"),
        ("I don't know why but returns are free.", "returns are free"),
        ("I'm not sure about Canada; returns take a week.", "returns take a week"),
        ("I can't say when, returns take a week.", "returns take a week"),
        ("I don't know the exact fee (it is usually $5).", "usually $5"),
        ("I can't tell you how glad we are to offer free returns.", "free returns"),
        ("I don't know exactly, it takes 5 days, or maybe 6.", "takes 5 days"),
        ("I can't find it so it has been refunded.", "has been refunded"),
        ("The context does not say, though it is usually a week.", "usually a week"),
        ("Returns are free, let me know if you need a label.", "Returns are free"),
        ("Returns are free, would you like a label?", "Returns are free"),
        ("Returns are free, right?", "Returns are free"),
        ("Did you know that returns are free?", "returns are free"),
        ("Feel free to return it whenever you like.", "return it whenever"),
        ("Let me know if you want your free gift.", "free gift"),
        ("Please contact us at 555 0100.", "555 0100"),
        ("We don't have a store in Leeds.", "a store in Leeds"),
        ("We can't help with customs fees.", "customs fees"),
        ("We do not provide tracking information.", "tracking information"),
        ("Returns are free:\n- Print the label that we sent you by email.", "Returns are free"),
        ("Here is how to get your $50 voucher:\n1. Print the label that is in the box.", "$50"),
        ("## Free lifetime warranty\nLet me know if you need anything else.", "lifetime warranty"),
        ("## Free warranty\n### Steps\nPrint the label that is in the box.", "Free warranty"),
        ("No information is shared with third parties.", "shared with third parties"),
        ("There is no data limit on the Pro plan.", "no data limit"),
        ("We do not have any information security certificate.", "security certificate"),
        ("We can't see your payment details.", "payment details"),
        ("We do not have access to your data.", "access to your data"),
        ("Condition: great", "great"),
        ("Returns are free:", "Returns are free"),
    ],
)
def test_a_wrapped_claim_is_kept(text, claim):
    assert claim in " ".join(asserted(text))


@pytest.mark.parametrize(
    "text",
    [
        "Based on the provided passages, returns are free.",
        "However, it's important to note that returns are free (Passage 2).",
        "Passage 1 states that returns are **free** [1].",
        "Here is a summary of the article in 20 words:\n\nreturns are free.",
    ],
)
def test_pointers_to_the_source_are_not_part_of_the_claim(text):
    assert asserted(text) == ["returns are free."]


def test_items_take_their_subject_from_the_lead_in():
    text = "Sure! The final items are:\n- tents\n- stoves\n\nEnjoy camping."
    assert asserted(text, "Which items are final?") == [
        "The final items are: tents",
        "The final items are: stoves",
        "Enjoy camping.",
    ]


def test_table_cells_take_their_column_names():
    text = "| Plan | Price |\n|:--|--:|\n| Basic | $5 |\n| Team | $9 |"
    assert asserted(text) == ["Plan: Basic, Price: $5", "Plan: Team, Price: $9"]


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        ("Yes.", True),
        ("Of course!", True),
        ("Hi! Yes, you can. Anything else?", True),
        ("No, it isn't.", False),
        ("Sorry, no.", False),
        ("I'm afraid not.", False),
    ],
)
def test_a_bare_yes_or_no_is_a_statement(text, agrees):
    assert [statement.agrees for statement in find_statements(text, "", ENGLISH)] == [agrees]


@pytest.mark.parametrize("separator", [" ", ", ", ""])
def test_a_long_sentence_is_judged_whole_in_parts(separator):
    text = separator.join(f"word{n}" for n in range(2000))
    (statement,) = find_statements(text, "", ENGLISH)
    assert max(map(len, statement.parts)) <= LONGEST_PART
    assert "".join(statement.parts).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Zoë’s café is open 🎉", "Zoe's cafe is open"),
        ("Ask for 山田太郎 at the desk.", "Ask for 山田太郎 at the desk."),
        ("It must be <5 kg and ≥1½ m.", "It must be less than 5 kg and at least 1 1/2 m."),
        ("It costs ¥500 &amp; £3.00.", "It costs yen 500 & £3."),
        ('{"freeParking": false, "max_kg": 5}', "(free Parking: no, max kg: 5)"),
        ("We close at 17:30.", "We close at 17:30 (5:30 pm)."),
    ],
)
def test_stray_characters_are_made_readable(text, read):
    assert asserted(text) == [read]


@pytest.mark.parametrize("unit", ["I don't know ", "thanks, ", "a:\n", "[", "*", "is, ", "1,"])
def test_long_runs_do_not_hang(unit):
    assert asserted(unit * 3000 + ".\n\nReturns are free.")[-1].endswith("Returns are free.")

import json

import pytest

from pytest_verdict.judges.local.english import ENGLISH, terms
from pytest_verdict.judges.local.evidence import Passages

FILLER = [f"Aisle {n} holds garden furniture and paint." for n in range(100, 400)]


def quoted(passages, claim, room=100):
    return Passages(passages, ENGLISH).evidence_for(claim, room).quoted.splitlines()


def test_the_best_sentence_comes_first_and_verbatim():
    passages = [" ".join([*FILLER, "**Refunds** take 7 days at the café."])]
    assert quoted(passages, "You are refunded in seven days.")[0] == (
        "**Refunds** take 7 days at the café."
    )


def test_evidence_covers_each_part_of_the_claim():
    refunds = [f"Refunds go to your card, rule {n}." for n in range(3)]
    found = quoted([*refunds, *FILLER, "Shipping is quick."], "Card refunds and shipping", 70)
    assert found == [refunds[0], "Shipping is quick."]


def test_an_item_brings_its_lead_in_and_a_pronoun_its_subject():
    listing = "Not returnable:\n" + "".join(f"- {line}\n" for line in FILLER) + "- Gift cards"
    assert quoted([listing], "gift cards", 30) == ["Gift cards", "Not returnable:"]
    prose = " ".join([*FILLER, "Ann runs it.", "She is a vet.", "Open daily."])
    assert quoted([prose], "a vet", 30) == ["She is a vet.", "Ann runs it."]


def test_the_model_reads_evidence_in_order_and_once():
    passages = Passages(
        ["# Pets\nCats are banned. Dogs are fine.", "# Pets\nCats are banned."], ENGLISH
    )
    assert passages.evidence_for("dogs", 600).premise == "Pets. Cats are banned. Dogs are fine."


def test_the_end_of_a_passage_without_sentences_is_found():
    record = json.dumps({f"field{n}": n for n in range(2000)} | {"parking": "valet"})
    assert '"parking": "valet"' in quoted([record], "There is valet parking.")[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [("twenty-one days", "21 day"), ("$1,500.50", "1500.5"), ("it's returned", "Returns")],
)
def test_terms_ignore_spelling(one, other):
    assert terms(one) == terms(other) != []


def test_only_a_whole_sentence_is_repeated():
    passages = Passages(
        ["How long? 30 days. Few say that returns are free. Dogs are **fine**!"], ENGLISH
    )
    assert passages.repeated_by("dogs are fine.") == "Dogs are **fine**!"
    assert not any(map(passages.repeated_by, ["30 days.", "Returns are free.", "Dogs are fine?"]))


def test_stretches_hold_every_sentence_and_start_with_the_likeliest():
    stretches = Passages([" ".join(FILLER)], ENGLISH).stretches("aisle 250", 100)
    assert "Aisle 250" in stretches[0].premise
    assert sorted(line for one in stretches for line in one.quoted.splitlines()) == FILLER

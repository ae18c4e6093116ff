from pathlib import Path

import pytest

from pytest_verdict import grade

PLANETS = {
    "ja": "水星 金星 地球 火星",
    "zh": "水星 金星 地球 火星",
    "ko": "수성 금성 지구 화성",
    "de": "Merkur Venus Erde Mars",
    "fr": "Mercure Vénus Terre Mars",
    "es": "Mercurio Venus Tierra Marte",
    "en": "Mercury Venus Earth Mars",
}
LINES = Path(__file__).with_name("replies_in_other_languages.txt").read_text("utf-8").splitlines()
ROWS = [line.split(" | ", 3) for line in LINES if not line.startswith("#")]


def graded(kind, gold, reply):
    kind, _, language = kind.partition(":")
    choices = PLANETS[language].split() if language else None
    return grade(kind, reply.replace("\\n", "\n"), gold=gold, choices=choices)


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_right_replies_pass_and_wrong_ones_do_not(row):
    sign, *case = row
    assert graded(*case).passed is (sign == "+"), (row, graded(*case))


@pytest.mark.parametrize(
    ("language", "reply", "right", "wrong"),
    [
        ("de", "70.000", 70000, 70),
        ("de-CH", "70.000", 70, 70000),
        ("en", "70.000", 70, 70000),
        ("fr", "1,250", 1.25, 1250),
        ("es-MX", "La respuesta es 1,250.", 1250, 1.25),
        ("ru", "4,2 миллиарда", 4_200_000_000, 4.2),
        ("de", "I think that it is 70.000.", 70, 70000),
        ("xx", "3,5", 3.5, 35),
    ],
)
def test_the_language_settles_a_figure(language, reply, right, wrong):
    assert grade("numeric", reply, gold=right, language=language)
    assert not grade("numeric", reply, gold=wrong, language=language)


def test_a_gold_is_read_as_a_reply_is_and_a_target_is_not():
    assert grade("numeric", "70000", gold="70.000", language="de")
    assert grade("numeric", "3.5", gold="3,5 kg")
    assert grade("numeric", "2500000", gold="2,5 Mio. Euro")
    assert grade("numeric", "1,125", gold=1.125, language="de")
    assert grade({"kind": "numeric", "target": "1.125"}, "1,125", language="de")
    assert grade({"kind": "numeric", "target": 7, "units": "万円"}, "答えは7万円です。")
    assert "Set `language`" in grade("numeric", "70", gold="70.000").detail


def test_an_option_of_one_character():
    def passes(reply):
        return grade("mcq", reply, gold="傘", choices=list("傘靴皿")).passed

    assert list(map(passes, ["傘", "傘です。", "靴", "日傘です。"])) == [True, True, False, False]


def test_an_unread_language_is_named_as_the_reason():
    verdict = grade("numeric", "Ответ больше 18", gold=18)
    assert verdict.outcome == "no_answer"
    assert "not in a language that the graders read" in verdict.detail


def test_records_keep_their_own_rules():
    as_it_stands = {"extract": False, "language": "de"}
    stripped = {"kind": "exact_match", "normalize": ["strip_punct", "trim"]}
    assert grade("numeric", "70.000", gold="70", **as_it_stands)
    assert grade(stripped, "5", gold="-5", **as_it_stands)
    assert not grade(stripped, "5", gold="-5")
    assert not grade(stripped, "東京。", gold="東京", **as_it_stands)
    assert grade(stripped, "東京。", gold="東京")
    assert not grade("set_match", "A、B", gold="A, B", **as_it_stands)


@pytest.mark.slow
def test_each_suite_has_its_own_language(project):
    for name, gold in (("de", 70000), ("en", 70)):
        suite = (
            f"language: {name}\nmetrics: [numeric]\ncases: [{{output: '70.000', expected: {gold}}}]"
        )
        (project.path / f"{name}.eval.yaml").write_text(suite, "utf-8")
    assert project.run().ret == 0


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["答えは", "1万", "答えは1、", "ist 1.2, ", "「", "Antwort: ** "])
@pytest.mark.parametrize("kind", ["numeric", "mcq:ja", "exact_match", "set_match", "symbolic"])
def test_long_runs_do_not_hang(kind, unit):
    assert not graded(kind, "B" if kind == "mcq:ja" else "77", unit * 20_000)

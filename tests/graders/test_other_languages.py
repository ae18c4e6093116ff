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

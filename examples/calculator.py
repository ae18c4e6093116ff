"""A calculator for questions in words. It knows four operations and percentages, and no more."""

import operator
import re
from fractions import Fraction

OPERATIONS = {
    "plus": operator.add,
    "minus": operator.sub,
    "times": operator.mul,
    "divided by": operator.truediv,
    "% of": lambda share, whole: share * whole / 100,
}
NUMBER = r"(-?\d[\d,]*(?:\.\d+)?)"
SUM = re.compile(rf"{NUMBER} ?({'|'.join(OPERATIONS)}) {NUMBER}")


def answer(question: str) -> str:
    if not (found := SUM.search(question)):
        return "I don't know."
    left, right = (Fraction(number.replace(",", "")) for number in found.group(1, 3))
    return f"I take that as {found[0]}. The answer is **{OPERATIONS[found[2]](left, right)}**."

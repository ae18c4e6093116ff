"""Seeded properties of the parser and the extraction."""

import operator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from pytest_verdict.core.errors import InputError
from pytest_verdict.graders import grade
from pytest_verdict.graders.maths.parser import parse
from pytest_verdict.graders.maths.values import real_value

pytestmark = pytest.mark.slow


class Sum(NamedTuple):
    value: Fraction
    plain: str
    latex: str


OPERATIONS = {
    "+": (operator.add, r"\left({} + {}\right)"),
    "-": (operator.sub, "({}-{})"),
    "*": (operator.mul, r"({} \cdot {})"),
    "/": (operator.truediv, r"(\frac{{{}}}{{{}}})"),
}


def combine(left, sign, right):
    work, latex = OPERATIONS["+" if sign == "/" and not right.value else sign]
    sign = "+" if work is operator.add else sign
    plain = f"({left.plain} {sign} {right.plain})"
    return Sum(work(left.value, right.value), plain, latex.format(left.latex, right.latex))


sums = st.recursive(
    st.integers(-999, 999).map(lambda n: Sum(Fraction(n), str(n), str(n))),
    lambda parts: st.builds(combine, parts, st.sampled_from(list(OPERATIONS)), parts),
    max_leaves=10,
)
polynomials = st.lists(st.integers(-9, 9), min_size=1, max_size=4).map(
    lambda roots: sympy.prod(sympy.Symbol("x") - root * sympy.Symbol("y") for root in roots)
)
PIECES = [
    *"0129.,-+*/^!%()[]{}|_=<>&$:x ei\n√π½²±°∞٣\ud800",
    *(r"\frac", r"\sqrt", r"\boxed{", r"\text{", r"\{", r"\}", r"\cup", r"\pm", r"\infty", "\\\\"),
    *(r"\begin{pmatrix}", r"\end{pmatrix}", r"\overline{3}", r"\setminus", r"\in", r"\approx"),
    *("sin", "log", "round(", "max(", "gcd(", "mod", " or ", " and ", "one ", "hundred", "**"),
    *("The answer is ", '{"answer": ', '"', "```\n", "<think>", "</think>", "Wait, no. ", "A", "B"),
]
noise = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
KINDS = ["numeric", "symbolic", "mcq", "exact_match", "set_match", "json_match"]
TEMPLATES = [
    "The answer is {}.",
    "**Final answer:** {}",
    "So we get $\\boxed{{{}}}$.",
    '{{"answer": "{}"}}',
    "Therefore, the total is **{}**.",
]


@given(sums)
def test_plain_and_latex_arithmetic_have_their_exact_value(case):
    assert real_value(parse(case.plain)) == real_value(parse(case.latex)) == case.value


@given(polynomials)
def test_a_polynomial_equals_its_expansion_and_nothing_near_it(product):
    assert grade("symbolic", sympy.latex(product), gold=str(product.expand()))
    assert not grade("symbolic", sympy.latex(product + 1), gold=str(product.expand()))


@given(st.lists(noise, min_size=5, max_size=5))
def test_noise_gets_a_verdict_or_a_clear_error(texts):
    for text in texts:
        for kind in KINDS:
            verdict = grade(kind, text, gold="7341", choices=["7341", "b"])
            assert verdict.passed == (verdict.outcome == "correct")
            assert repr(verdict).encode()
            with suppress(InputError):
                grade(kind, text, gold=text, extract=False)


@given(
    answer=st.decimals(-(10**7), 10**7, places=2),
    decoy=st.integers(-999, 999),
    template=st.sampled_from(TEMPLATES),
    style=st.sampled_from(["{}", "{:,}", "{:,} metres"]),
    thinking=st.booleans(),
)
def test_only_the_conclusion_counts(answer, decoy, template, style, thinking):
    lead_in = f"<think>The answer is {decoy}.</think>" if thinking else f"We start at {decoy}.\n\n"
    reply = lead_in + template.format(style.format(answer))
    assert grade("numeric", reply, gold=str(answer))
    assert grade("numeric", reply, gold=decoy).passed == (decoy == answer)


@given(
    st.lists(st.integers(-999, 999), min_size=2, max_size=2, unique=True),
    st.sampled_from(TEMPLATES),
)
def test_a_hedge_passes_for_neither_number(numbers, template):
    reply = template.format(" or ".join(map(str, numbers)))
    assert [grade("numeric", reply, gold=n).outcome for n in numbers] == ["no_answer"] * 2


@given(
    st.permutations(["red", "green", "dark blue", "blue"]),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(TEMPLATES),
)
def test_exactly_the_named_choice_passes(choices, index, by_letter, template):
    reply = template.format("ABCD"[index] if by_letter else choices[index])
    passing = [gold for gold in choices if grade("mcq", reply, gold=gold, choices=choices)]
    assert passing == [choices[index]]

"""The steps whose results are rational, each refused before it could grow too large."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from pytest_verdict.graders.maths.tree import Undefined, out_of_bounds

MAX_BITS = 14_000
LARGEST_FACTORIAL = 1000


def bits_of(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def are_whole(*values: Fraction) -> bool:
    return all(value.denominator == 1 for value in values)


def _power(base: Fraction, exponent: Fraction) -> Fraction | None:
    if are_whole(exponent) and (bits_of(base) - 1) * abs(exponent) <= MAX_BITS:
        # With a base of 0, 1 or -1, only the sign and parity of a huge exponent matter.
        reduced = exponent % 2 + (2 if exponent > 0 else -2)
        return base ** int(reduced if bits_of(base) == 1 and exponent else exponent)
    if are_whole(base, exponent):
        raise out_of_bounds()
    if exponent == Fraction(1, 2) and base >= 0:
        root = Fraction(math.isqrt(base.numerator), math.isqrt(base.denominator))
        return root if root * root == base else None
    return None


def _factorial(n: Fraction, stride: int = 1) -> int | None:
    if not are_whole(n):
        return None
    if n < 0:
        raise Undefined("it takes the factorial of a negative number")
    if n > LARGEST_FACTORIAL:
        raise out_of_bounds()
    return math.prod(range(int(n), 0, -stride))


def _binomial(n: Fraction, k: Fraction) -> Fraction | int | None:
    if are_whole(n, k) and n >= 0:
        if min(k, n - k) * bits_of(n) > 4 * MAX_BITS:
            raise out_of_bounds()
        return math.comb(int(n), int(k)) if k >= 0 else 0
    if are_whole(k) and 0 <= k * bits_of(n) <= 2000:
        return math.prod((n - step) / (step + 1) for step in range(int(k)))
    return None


def _on_integers(function: Callable[..., int]) -> Callable[..., int]:
    def checked(*values: Fraction) -> int:
        if not are_whole(*values):
            raise Undefined(f"{function.__name__} needs whole numbers")
        if sum(map(bits_of, values)) > MAX_BITS:
            raise out_of_bounds()
        return function(*map(int, values))

    return checked


EXACT_ONLY: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceiling": math.ceil,
    "fix": math.trunc,
    "sign": lambda x: (x > 0) - (x < 0),
    "Mod": lambda x, y: x % y,
    "Min": lambda *values: min(values),
    "Max": lambda *values: max(values),
    "gcd": _on_integers(math.gcd),
    "lcm": _on_integers(math.lcm),
}
# Each returns None where the result is not rational.
EXACT: dict[str, Callable[..., Any]] = {
    **EXACT_ONLY,
    "Add": lambda *values: sum(values),
    "Mul": lambda *values: math.prod(values),
    "Pow": _power,
    "Abs": abs,
    "factorial": _factorial,
    "factorial2": lambda n: _factorial(n, 2),
    "binomial": _binomial,
}

"""The value of a tree, in bounded time.

Rational arithmetic is exact, and any other step goes to SymPy on its own. Nothing is ever expanded
or simplified, so the work is bounded by the size of the tree.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce

from pytest_verdict.graders.maths.exact import EXACT, EXACT_ONLY, MAX_BITS, bits_of
from pytest_verdict.graders.maths.inexact import NOISE, Value, by_sympy, is_real, parts_of
from pytest_verdict.graders.maths.tree import (
    STRUCTURES,
    MathsError,
    Node,
    TooLarge,
    Undefined,
    apply,
    negative,
    number,
    out_of_bounds,
    quotient,
    unmarked,
)

MAX_STEPS = 60_000
_SYMPY_STEP = 40

_ARITY = {"Pow": 2, "Mod": 2, "atan2": 2, "binomial": 2}
_ANY_ARITY = {"Add", "Mul", "Min", "Max", "gcd", "lcm"}
_HALF = number(Fraction(1, 2))
# Functions that are shorthand for others, by name and number of arguments.
_SHORTHAND: dict[tuple[str, int], Callable[..., Node]] = {
    ("percent", 1): lambda x: quotient(x, number(100)),
    ("degrees", 1): lambda x: quotient(apply("Mul", x, Node("constant", text="pi")), number(180)),
    ("sqrt", 1): lambda x: apply("Pow", x, _HALF),
    ("cbrt", 1): lambda x: apply("nthRoot", x, number(3)),
    ("nthRoot", 1): lambda x: apply("Pow", x, _HALF),
    ("nthRoot", 2): lambda x, n: apply("Pow", x, apply("Pow", n, number(-1))),
    ("square", 1): lambda x: apply("Pow", x, number(2)),
    ("cube", 1): lambda x: apply("Pow", x, number(3)),
    ("log", 2): lambda x, base: quotient(apply("log", x), apply("log", base)),
    ("log10", 1): lambda x: apply("log", x, number(10)),
    ("log2", 1): lambda x: apply("log", x, number(2)),
    ("log1p", 1): lambda x: apply("log", apply("Add", x, number(1))),
    ("expm1", 1): lambda x: apply("Add", apply("exp", x), negative(number(1))),
    ("permutations", 1): lambda n: apply("factorial", n),
}


class Evaluator:
    """Works out trees, and gives up after `MAX_STEPS` in all, so the same way on any machine."""

    def __init__(self) -> None:
        self._steps = 0

    @property
    def exhausted(self) -> bool:
        return self._steps > MAX_STEPS

    @property
    def half_spent(self) -> bool:
        return self._steps > MAX_STEPS // 2

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self.exhausted:
            raise TooLarge("it is too much to work out")

    def value(self, node: Node, at: Mapping[str, Fraction], *, real: bool = False) -> Value:
        """The value with symbols as in `at`. With `real`, every step must have a real value."""
        self.spend(1)
        if node.op == "number":
            return node.value
        if node.op == "symbol":
            if node.text not in at:
                raise MathsError(f"{node.text!r} has no value")
            return at[node.text]
        if node.op in STRUCTURES or node.op in ("pm", "setminus"):
            raise MathsError("it is not a single number")
        if shorthand := _SHORTHAND.get((node.op, len(node.args))):
            return self.value(shorthand(*node.args), at, real=real)
        arguments = [self.value(arg, at, real=real) for arg in node.args]
        result = self._step(node.text if node.op == "constant" else node.op, arguments)
        if real and not is_real(result):
            raise Undefined("it is not a real number")
        return result

    def _step(self, op: str, args: list[Value]) -> Value:
        if op in ("Add", "Mul") and len(args) > 2:
            return reduce(lambda left, right: self._step(op, [left, right]), args)
        if op == "mean":
            return self._step("Mul", [self._step("Add", args), Fraction(1, len(args))])
        if op == "hypot":
            squares = [self._step("Mul", [arg, arg]) for arg in args]
            return self._step("Pow", [self._step("Add", squares), Fraction(1, 2)])
        if op == "permutations" and len(args) == 2:
            ways = [self._step("binomial", args), self._step("factorial", args[1:])]
            return self._step("Mul", ways)
        if op == "round" and len(args) in (1, 2):
            return self._round(*args)
        if args and op not in _ANY_ARITY and len(args) != _ARITY.get(op, 1):
            raise MathsError(f"{op} cannot take {len(args)} arguments")
        if op == "oo":
            raise Undefined("it is not finite")
        if op in EXACT_ONLY:
            args = [as_fraction(arg) for arg in args]
        if all(isinstance(arg, Fraction) for arg in args) and op in EXACT:
            try:
                result = EXACT[op](*args)
            except ZeroDivisionError:
                raise Undefined("it divides by zero") from None
            if result is not None:
                return self._sized(Fraction(result))
        self.spend(_SYMPY_STEP)
        return by_sympy(op, args)

    def _sized(self, value: Fraction) -> Fraction:
        if (bits := bits_of(value)) > MAX_BITS:
            raise out_of_bounds()
        self.spend((bits // 1000) ** 2 // 4)
        return value

    def _round(self, value: Value, places: Value = Fraction(0)) -> Fraction:
        scale = as_fraction(self._step("Pow", [Fraction(10), places]))
        exact = as_fraction(value)
        rounded = math.floor(abs(exact) * scale + Fraction(1, 2)) / scale
        return self._sized(-rounded if exact < 0 else rounded)

    def ratio(self, top: Value, bottom: Value) -> Value:
        return self._step("Mul", [top, self._step("Pow", [bottom, Fraction(-1)])])

    def close(self, one: Value, other: Value, tolerance: Fraction) -> bool:
        """Whether two values agree to within a relative `tolerance`, or the rounding of steps."""
        if isinstance(one, Fraction) and isinstance(other, Fraction):
            return abs(one - other) <= tolerance * abs(other)
        (a, b), (c, d) = parts_of(one), parts_of(other)
        return abs(a - c) + abs(b - d) <= max(tolerance, NOISE * 10**10) * (abs(c) + abs(d))


def real_value(node: Node, evaluator: Evaluator | None = None) -> Fraction:
    """The value of a tree that is one finite real number."""
    return as_fraction((evaluator or Evaluator()).value(unmarked(node, "degrees"), {}))


def as_fraction(value: Value) -> Fraction:
    real, imaginary = parts_of(value)
    if imaginary:
        raise Undefined("it is not a real number")
    return real

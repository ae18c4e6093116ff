"""The value of a tree, in bounded time.

Rational steps are exact, and each is refused before it could grow too large. Any other goes to
mpmath on its own. Nothing is expanded or simplified, so the size of the tree bounds the work.
"""

import math
import statistics
import threading
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, reduce
from typing import Any

from pytest_verdict.graders.maths.parser import (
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
from pytest_verdict.graders.maths.tokens import TRIGONOMETRY

MAX_BITS = 14_000
LARGEST_FACTORIAL = 1000

# A `Fraction`, or an mpmath number, which may be complex.
Value = Any

DIGITS = 50
NOISE = Fraction(1, 10 ** (DIGITS - 8))
_GROWING = {"exp", "sinh", "cosh", "tanh", "coth", "gamma", "factorial", "binomial", "erf"}
_IN_MPMATH = {"Add": "fadd", "Mul": "fmul", "Pow": "power", "Abs": "fabs", "E": "e", "I": "j"}
# mpmath's functions raise their context's precision while they work.
_PRECISION_LOCK = threading.Lock()

MAX_STEPS = 60_000
_INEXACT_STEP = 40

_ARITY = {"Pow": 2, "Mod": 2, "atan2": 2, "binomial": 2}
_ANY_ARITY = {"Add", "Mul", "Min", "Max", "gcd", "lcm", "median", "variance"}
# These take their numbers one by one, or in square brackets.
_OF_LISTS = {"Add", "Mul", "Min", "Max", "mean", "median", "variance", "std", "hypot"}
_LARGEST_MATRIX = 6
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
    ("permutations", 2): lambda n, k: apply("Mul", apply("binomial", n, k), apply("factorial", k)),
}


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


def _double_factorial(n: Fraction) -> int:
    if (product := _factorial(n, stride=2)) is None:
        raise Undefined("it has no finite value")
    return product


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


def _variance(*values: Fraction) -> Fraction:
    """Of a sample, as in math.js."""
    if sum(map(bits_of, values)) > MAX_BITS:
        raise out_of_bounds()
    return statistics.variance(values) if values[1:] else Fraction(0)


def _determinant(rows: list[tuple[Node, ...]]) -> Node:
    if any(len(row) != len(rows) for row in rows):
        raise MathsError("det needs a square matrix")
    if len(rows) > _LARGEST_MATRIX:
        raise out_of_bounds()
    if len(rows) == 1:
        return rows[0][0]
    minors = ([row[:at] + row[at + 1 :] for row in rows[1:]] for at in range(len(rows)))
    terms = (
        apply("Mul", number((-1) ** at), rows[0][at], _determinant(minor))
        for at, minor in enumerate(minors)
    )
    return apply("Add", *terms)


def _elements(node: Node) -> tuple[Node, ...]:
    return node.args if node.op in ("matrix", "row") or node.text == "[]" else (node,)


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
    "median": lambda *values: statistics.median(values),
    "variance": _variance,
    "factorial2": _double_factorial,
}
# Each returns None where the result is not rational.
EXACT: dict[str, Callable[..., Any]] = {
    **EXACT_ONLY,
    "Add": lambda *values: sum(values),
    "Mul": lambda *values: math.prod(values),
    "Pow": _power,
    "Abs": abs,
    "factorial": _factorial,
    "binomial": _binomial,
}


@cache
def _mpmath() -> Any:
    """A context of our own, so that no other user of mpmath shares its precision."""
    from mpmath import MPContext

    context = MPContext()
    context.dps = DIGITS
    return context


def parts_of(value: Value) -> tuple[Fraction, Fraction]:
    """The real and imaginary parts, as fractions."""
    if isinstance(value, Fraction):
        return value, Fraction(0)
    return _exactly(value.real), _exactly(value.imag)


def _exactly(part: Any) -> Fraction:
    if not _mpmath().isfinite(part):
        raise Undefined("it has no finite value")
    is_negative, mantissa, exponent, _ = part._mpf_
    if abs(exponent) > MAX_BITS:
        raise out_of_bounds()
    return int(-mantissa if is_negative else mantissa) * Fraction(2) ** int(exponent)


def _inexactly(op: str, args: list[Value]) -> Value:
    """One step to `DIGITS` digits. `op` is from the tables of tokens.py, never from the text."""
    sizes = [abs(real) + abs(imaginary) for real, imaginary in map(parts_of, args)]
    if _would_grow(op, args, sizes):
        raise out_of_bounds()
    if op == "Pow" and all(isinstance(arg, Fraction) for arg in args):
        base, exponent = args
        if base < 0 and exponent.denominator % 2 and exponent.denominator < 100:
            # The cube root of -8 is -2, not the principal complex one.
            return (-1) ** (exponent.numerator % 2) * _inexactly(op, [-base, exponent])
    mp = _mpmath()
    with _PRECISION_LOCK:
        operation = getattr(mp, _IN_MPMATH.get(op, op))
        try:
            real, imaginary = parts_of(operation(*map(mp.convert, args)) if args else +operation)
        except (ArithmeticError, AttributeError, ValueError):  # The second: atan2 of a complex.
            raise Undefined("it has no finite value") from None
        if op in TRIGONOMETRY and abs(real) * NOISE > 1 and sizes[0] > NOISE:
            raise Undefined("it has no finite value")
        # Rounding leaves crumbs where terms cancel, as in sin(pi), and those must be zero.
        scale = abs(real) + abs(imaginary)
        if op in ("Add", "sin", "cos", "tan", "cot"):
            scale = max(sizes) if op == "Add" else min(sizes[0], Fraction(10**6))
        real, imaginary = _tidy(real, scale), _tidy(imaginary, scale)
        if imaginary:
            return mp.mpc(mp.convert(real), mp.convert(imaginary))
        return real if are_whole(real) and abs(real) < 10**20 else mp.convert(real)


def _tidy(part: Fraction, scale: Fraction) -> Fraction:
    nearest = Fraction(round(part))
    return nearest if abs(part - nearest) <= NOISE * scale else part


def _would_grow(op: str, args: list[Value], sizes: list[Fraction]) -> bool:
    if op == "Pow":
        return sizes[1] > 10**12
    if op in TRIGONOMETRY:
        return sizes[0] > (1000 if args[0].imag else 10**20)
    return op in _GROWING and max(sizes) > (9000 if op == "exp" else LARGEST_FACTORIAL)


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
        operands = node.args
        if node.op == "det" and len(operands) == 1:
            rows = [_elements(row) for row in _elements(operands[0])]
            return self.value(_determinant(rows), at, real=real)
        if node.op in _OF_LISTS and len(operands) == 1:
            operands = tuple(cell for row in _elements(operands[0]) for cell in _elements(row))
        arguments = [self.value(arg, at, real=real) for arg in operands]
        result = self._step(node.text if node.op == "constant" else node.op, arguments)
        if real and result.imag:
            raise Undefined("it is not a real number")
        return result

    def _step(self, op: str, args: list[Value]) -> Value:
        if op in ("Add", "Mul") and len(args) != 2:
            return reduce(lambda left, right: self._step(op, [left, right]), args)
        if op == "mean":
            return self._step("Mul", [self._step("Add", args), Fraction(1, len(args))])
        if op == "std":
            return self._step("Pow", [self._step("variance", args), Fraction(1, 2)])
        if op == "hypot":
            squares = [self._step("Mul", [arg, arg]) for arg in args]
            return self._step("Pow", [self._step("Add", squares), Fraction(1, 2)])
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
        self.spend(_INEXACT_STEP)
        return _inexactly(op, args)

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


def real_value(
    node: Node, evaluator: Evaluator | None = None, at: Mapping[str, Fraction] | None = None
) -> Fraction:
    """The value of a tree that is one finite real number."""
    return as_fraction((evaluator or Evaluator()).value(unmarked(node, "degrees"), at or {}))


def as_fraction(value: Value) -> Fraction:
    real, imaginary = parts_of(value)
    if imaginary:
        raise Undefined("it is not a real number")
    return real

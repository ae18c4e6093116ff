"""The steps that need SymPy: one at a time, on numbers of checked size, to `DIGITS` digits."""

import threading
from fractions import Fraction
from typing import Any

from pytest_verdict.graders.maths.exact import LARGEST_FACTORIAL, MAX_BITS, are_whole
from pytest_verdict.graders.maths.tokens import TRIGONOMETRY
from pytest_verdict.graders.maths.tree import Undefined, out_of_bounds

# A `Fraction`, or a SymPy number, which may be complex.
Value = Any

DIGITS = 50
NOISE = Fraction(1, 10 ** (DIGITS - 8))
_GROWING = {"exp", "sinh", "cosh", "tanh", "coth", "gamma", "factorial", "factorial2", "erf"}
# SymPy sets mpmath's precision, which is global, around each evaluation.
_SYMPY_LOCK = threading.RLock()


def is_real(value: Value) -> bool:
    return isinstance(value, Fraction) or bool(value.is_Float)


def parts_of(value: Value) -> tuple[Fraction, Fraction]:
    """The real and imaginary parts, as fractions."""
    if isinstance(value, Fraction):
        return value, Fraction(0)
    if value.is_Number:
        return _exactly(value), Fraction(0)
    real, imaginary = value.as_real_imag()
    return _exactly(real), _exactly(imaginary)


def _exactly(part: Any) -> Fraction:
    if part.is_Rational:
        return Fraction(part.p, part.q)
    if not part.is_Float:
        raise Undefined("it has no finite value")
    is_negative, mantissa, exponent, _ = part._mpf_
    if abs(exponent) > MAX_BITS:
        raise out_of_bounds()
    return int(-mantissa if is_negative else mantissa) * Fraction(2) ** int(exponent)


def _size(value: Value) -> Fraction:
    return sum(map(abs, parts_of(value)), Fraction(0))


def by_sympy(op: str, args: list[Value]) -> Value:
    sizes = [_size(arg) for arg in args]
    _refuse_growth(op, args, sizes)
    if op == "Pow" and all(isinstance(arg, Fraction) for arg in args):
        base, exponent = args
        if base < 0 and exponent.denominator % 2 and exponent.denominator < 100:
            # The cube root of -8 is -2, not the principal complex one.
            return (-1) ** (exponent.numerator % 2) * by_sympy(op, [-base, exponent])

    import sympy

    def inexact(value: Fraction) -> Any:
        return sympy.Rational(value.numerator, value.denominator).evalf(DIGITS)

    with _SYMPY_LOCK:
        operation = getattr(sympy, op)  # `op` is from the tables of tokens.py, never from the text.
        numbers = [inexact(arg) if isinstance(arg, Fraction) else arg for arg in args]
        try:
            result = operation(*numbers, evaluate=False) if args else operation
            real, imaginary = parts_of(result.evalf(DIGITS))
        except (ArithmeticError, TypeError, ValueError):
            raise Undefined("it has no finite value") from None

        # Rounding leaves crumbs where terms cancel, as in sin(pi), and those must be zero.
        scale = abs(real) + abs(imaginary)
        if op in ("Add", "sin", "cos", "tan", "cot"):
            scale = max(sizes) if op == "Add" else min(sizes[0], Fraction(10**6))
        if op in TRIGONOMETRY and abs(real) * NOISE > 1 and sizes[0] > NOISE:
            raise Undefined("it has no finite value")
        real, imaginary = (_tidy(part, scale) for part in (real, imaginary))
        if imaginary:
            return inexact(real) + inexact(imaginary) * sympy.I
        return real if are_whole(real) and abs(real) < 10**20 else inexact(real)


def _tidy(part: Fraction, scale: Fraction) -> Fraction:
    nearest = Fraction(round(part))
    return nearest if abs(part - nearest) <= NOISE * scale else part


def _refuse_growth(op: str, args: list[Value], sizes: list[Fraction]) -> None:
    if op == "Pow":
        too_large = sizes[1] > 10**12
    elif op in TRIGONOMETRY:
        too_large = sizes[0] > (10**20 if is_real(args[0]) else 1000)
    elif op in _GROWING or op == "binomial":
        too_large = max(sizes) > (9000 if op == "exp" else LARGEST_FACTORIAL)
    else:
        too_large = False
    if too_large:
        raise out_of_bounds()

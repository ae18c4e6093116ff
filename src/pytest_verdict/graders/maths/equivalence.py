"""Whether two trees say the same thing.

A structure that can be written in several ways is first given one shape, and then compared part by
part. Expressions are compared by value, at fixed sample points and to some 30 digits, which takes
bounded time where simplifying their difference would not.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from pytest_verdict.graders.maths.parser import (
    INFINITY,
    MINUS_INFINITY,
    REALS,
    STRUCTURES,
    MathsError,
    Node,
    Undefined,
    apply,
    negative,
    unmarked,
)
from pytest_verdict.graders.maths.values import Evaluator, Value, as_fraction, real_value

_FLIPPED = {">": "<", ">=": "<="}

# The range of each point, in thousandths: small and large, of either sign, and then whole numbers.
_RANGES = (
    *((1100, 3000), (100, 900), (-3000, -1100), (4000, 9000), (-900, -100), (-9000, 9000)),
    *((-9000, 9000), (-9000, 9000), (11_000, 40_000), (-140_000, -50_000), (101_000, 140_000)),
)
_WHOLE_POINTS = 4
_ENOUGH_POINTS = 2
_LONG_DECIMAL = 9


def is_infinite(node: Node) -> bool:
    return node in (INFINITY, MINUS_INFINITY)


def defined_name(relation: Node) -> Node | None:
    """The `y` of `y = 2x`, or the `f(x)` of `f(x) = 2x`: a name for the right-hand side."""
    left, right = relation.args[0], relation.args[-1]
    if relation.text != "=":
        return None
    if left.op == "symbol":
        return None if left.text in right.symbols else left
    names = left.args if left.op in ("Mul", "brackets") else ()
    is_call = (
        left.op == "Mul" and len(names) == 2 and names[0].text in ("f", "g", "h", "p", "F", "P")
    )
    is_point = left.op == "brackets" and all(name.op == "symbol" for name in names)
    return left if is_call or is_point else None


def states_result(equation: Node) -> bool:
    """Whether the left side only says what was asked for, as in `AB = 5` or `sin θ = 1/2`."""
    left, right = equation.args[0], equation.args[-1]
    is_name = left.symbols and not any(node.op in ("Add", "number") for node in left.walk())
    return bool(defined_name(equation) or (is_name and not left.symbols & right.symbols))


def canonical(node: Node) -> Node:
    """`node` in the shape in which it is compared."""
    if node.op in ("list", "set"):
        items = [item for arg in node.args for item in _both_signs(arg)]
        parts = tuple(map(canonical, items))
        bounds = [
            item.op == "relation" and part.op == "brackets"
            for item, part in zip(items, parts, strict=True)
        ]
        if len(items) > 1 and all(bounds):
            return _joined(parts) if len(node.symbols) == 1 else apply("list", *items)
        return replace(node, args=parts)
    if len(signs := _both_signs(node)) > 1:
        return canonical(apply("list", *signs))
    if node.op == "relation":
        return _relation(node)
    if node.op == "setminus":
        whole, removed = map(canonical, node.args)
        if whole != REALS or removed.op != "set":
            raise MathsError("only points can be taken from the real line")
        return _without(list(removed.args))
    if node.op == "Mul" and len(node.args) > 1 and node.args[-1].op in ("matrix", "brackets"):
        return _scaled(node.args[-1], node.args[:-1])
    if node.op in STRUCTURES:
        return replace(node, args=tuple(map(canonical, node.args)))
    return node


def _joined(intervals: tuple[Node, ...]) -> Node:
    """`x < 1, x > 2` is a union, but the overlapping `x > 1, x < 2` is one interval."""
    if len(intervals) == 2:
        for above, below in (intervals, intervals[::-1]):
            (start, top), (bottom, end) = above.args[:2], below.args[:2]
            are_rays = (top, bottom) == (INFINITY, MINUS_INFINITY)
            if are_rays and real_value(start) < real_value(end):
                return Node("brackets", (start, end), above.text[0] + below.text[1])
    return apply("union", *intervals)


def _both_signs(node: Node) -> list[Node]:
    if node.op in ("list", "set") or not any(part.op == "pm" for part in node.walk()):
        return [node]
    if any(part.op == "set" for part in node.walk()):
        return [node]
    return [_with_sign(node, plus=True), _with_sign(node, plus=False)]


def _with_sign(node: Node, *, plus: bool) -> Node:
    args = tuple(_with_sign(arg, plus=plus) for arg in node.args)
    if node.op == "pm":
        return args[0] if plus else negative(args[0])
    return replace(node, args=args)


def _scaled(node: Node, factors: tuple[Node, ...]) -> Node:
    if node.op in STRUCTURES:
        return replace(node, args=tuple(_scaled(arg, factors) for arg in node.args))
    return apply("Mul", *factors, node)


def _relation(node: Node) -> Node:
    signs, sides = node.text.split(), list(map(canonical, node.args))
    if signs == ["in"] and sides[0].op == "symbol":
        return sides[1]
    # What follows "≈" is a rounding of the answer before it.
    if "~" in signs and (signs.index("~") or sides[0].op != "symbol"):
        sides, signs = sides[: signs.index("~") + 1], signs[: signs.index("~")]
    if set(signs) <= {"=", "~"}:
        equation = Node("relation", (sides[0], sides[-1]), "=")
        is_working = len(sides) > 2 or not equation.symbols
        return sides[-1] if not signs or (is_working and not defined_name(equation)) else equation
    if set(signs) <= set(_FLIPPED):
        signs, sides = [_FLIPPED[sign] for sign in reversed(signs)], sides[::-1]
    variables = [index for index, side in enumerate(sides) if side.symbols]
    if len(variables) == 1 and sides[variables[0]].op == "symbol":
        if signs == ["!="]:
            return _without([sides[1 - variables[0]]])
        if len(sides) == 2:
            below = variables == [0]
            sides = [MINUS_INFINITY, *sides] if below else [*sides, INFINITY]
            signs = ["<", *signs] if below else [*signs, "<"]
        if len(sides) == 3 and sides[1].op == "symbol" and set(signs) <= {"<", "<="}:
            pair = ("(" if signs[0] == "<" else "[") + (")" if signs[1] == "<" else "]")
            return Node("brackets", (sides[0], sides[2]), pair)
        return node
    return Node("relation", tuple(sides), " ".join(signs))


def _without(points: list[Node]) -> Node:
    ends = [MINUS_INFINITY, *sorted(points, key=real_value), INFINITY]
    return apply("union", *(Node("brackets", pair, "()") for pair in pairwise(ends)))


@lru_cache(maxsize=1024)
def _samples(symbol: str) -> list[Fraction]:
    seeded = random.Random(symbol)
    # 1009 is prime, so no sample is a simple fraction at which unlike formulas might meet.
    samples = [Fraction(seeded.randint(*bounds), 1009) for bounds in _RANGES]
    return samples + [Fraction(2 * seeded.randint(1, 6) + n % 2) for n in range(_WHOLE_POINTS)]


def equivalent(answer: Node, target: Node, evaluator: Evaluator) -> bool:
    """Raises `TooLarge` when `answer` cannot be worked out in bounded time."""
    # As intervals, x > 3 and y > 3 would be the same.
    if answer.symbols != target.symbols and all(map(_bounds_one_variable, (answer, target))):
        return False
    comparison = _Comparison(answer, target, evaluator)
    pairs = [(answer, target)]
    # 90° is both 90 and π/2, and 10% both 10 and 0.1, where the other side has no such sign.
    for mark in ("degrees", "percent"):
        bare = (unmarked(answer, mark), unmarked(target, mark))
        if (bare[0] == answer) != (bare[1] == target):
            pairs.insert(0, bare)
    return any(comparison.same(canonical(one), canonical(other)) for one, other in pairs)


def _bounds_one_variable(tree: Node) -> bool:
    return tree.op == "relation" and tree.text != "=" and len(tree.symbols) == 1


def require_value(tree: Node) -> None:
    """Raise unless each expression in `tree` has a value somewhere."""
    _Comparison(tree, tree, Evaluator()).require_value(canonical(tree))


class _Comparison:
    def __init__(self, answer: Node, target: Node, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        # A decimal written out as a calculator prints it stands for the exact number.
        is_rounded = any(
            len(node.text.partition(".")[2].lstrip("0")) >= _LONG_DECIMAL
            for tree in (answer, target)
            for node in tree.walk()
            if node.op == "number"
        )
        self._tolerance = Fraction(1, 10 ** (_LONG_DECIMAL - 1)) if is_rounded else Fraction(0)

    def require_value(self, node: Node) -> None:
        if node.op in STRUCTURES:
            for part in node.args:
                self.require_value(part)
        elif not is_infinite(node) and not any(self._values([node], real=False)):
            self._evaluator.value(node, {name: _samples(name)[0] for name in node.symbols})

    def same(self, answer: Node, target: Node) -> bool:
        self._evaluator.spend(1)
        if answer == target:
            return True
        if answer.op == target.op == "relation":
            return self._same_relation(answer, target)
        if answer.op == "relation":
            sides = answer.args[-1:] if states_result(answer) else answer.args
            return answer.text == "=" and all(self.same(side, target) for side in sides)
        if target.op == "relation":
            return defined_name(target) is not None and self.same(answer, target.args[-1])
        if answer.op in STRUCTURES or target.op in STRUCTURES:
            return self._same_structure(answer, target)
        if is_infinite(answer) or is_infinite(target):
            return False
        return self._same_value(answer, target)

    def _same_structure(self, answer: Node, target: Node) -> bool:
        ops = {answer.op, target.op}
        if ops <= {"list", "set"} or ops == {"union"}:
            return self._unordered(answer.args, target.args, repeats="list" not in ops)
        if "set" in ops and (only := answer if answer.op == "set" else target).args[1:] == ():
            other = target if only is answer else answer
            return bool(only.args) and other.op not in STRUCTURES and self.same(only.args[0], other)
        if ops == {"list", "brackets"}:
            # "x = 1, y = 2", or "1, 2" in that order, for the point (1, 2).
            is_point = target.text == "()" or (answer.text == "()" and _all_named(target))
            return is_point and self._ordered(_by_axis(answer), _by_axis(target))
        if ops == {"matrix", "brackets"}:
            return self._ordered(_cells(answer), _cells(target))
        if len(ops) > 1 or ops == {"word"}:
            return ops == {"word"} and answer.text.casefold() == target.text.casefold()
        # Only with two elements do the brackets tell an open interval from a closed one.
        if answer.text != target.text and len(target.args) == 2:
            return False
        return self._ordered(answer.args, target.args)

    def _ordered(self, answers: Sequence[Node], targets: Sequence[Node]) -> bool:
        return len(answers) == len(targets) and all(map(self.same, answers, targets))

    def _unordered(self, answers: Sequence[Node], targets: Sequence[Node], repeats: bool) -> bool:
        if not repeats and len(answers) != len(targets):
            return False
        unmatched = list(targets)
        for answer in answers:
            match = next((target for target in unmatched if self.same(answer, target)), None)
            if match is not None:
                unmatched.remove(match)
            elif not (repeats and any(self.same(answer, target) for target in targets)):
                return False
        return not unmatched

    def _same_relation(self, answer: Node, target: Node) -> bool:
        if answer.text != target.text:
            return False
        if self._ordered(answer.args, target.args):
            return True
        if len(target.args) != 2 or any(
            side.op in STRUCTURES for side in (*answer.args, *target.args)
        ):
            return False
        # Equations are the same when one is a constant multiple of the other.
        differences = [
            apply("Add", side.args[0], negative(side.args[1])) for side in (answer, target)
        ]
        if not differences[1].symbols:
            return False
        first: list[Value] = []

        def is_in_proportion(mine: Value, theirs: Value) -> bool:
            if not (mine and theirs):
                return not (mine or theirs)
            ratio = self._evaluator.ratio(mine, theirs)
            first.append(ratio)
            keeps_direction = target.text in ("=", "!=") or as_fraction(ratio) > 0
            return keeps_direction and self._evaluator.close(ratio, first[0], self._tolerance)

        return self._holds(differences, is_in_proportion)

    def _same_value(self, answer: Node, target: Node) -> bool:
        if target.symbols and any(node.op == "Abs" for node in target.walk()):
            # The bars of ln|x| are there for the points at which ln x has no value.
            reach = [len(list(self._values([node], real=True))) for node in (answer, target)]
            if reach[0] < reach[1]:
                return False
        return self._holds(
            [answer, target], lambda one, other: self._evaluator.close(one, other, self._tolerance)
        )

    def _holds(self, pair: list[Node], test: Callable[[Value, Value], bool]) -> bool:
        """Whether `test` holds wherever both are real or, if that is nowhere, both are defined."""
        has_symbols = any(node.symbols for node in pair)
        for real in (True, False) if has_symbols else (False,):
            points = 0
            for one, other in self._values(pair, real=real):
                if not test(one, other):
                    return False
                points += 1
                if points > 2 * _ENOUGH_POINTS and self._evaluator.half_spent:
                    break
            if points >= (_ENOUGH_POINTS if has_symbols else 1):
                return True
        return False

    def _values(self, nodes: list[Node], *, real: bool) -> Iterator[list[Value]]:
        symbols = frozenset().union(*(node.symbols for node in nodes))
        for point in range(len(_RANGES) + _WHOLE_POINTS if symbols else 1):
            at = {name: _samples(name)[point] for name in symbols}
            try:
                yield [self._evaluator.value(node, at, real=real) for node in nodes]
            except Undefined:
                continue
            except MathsError:
                # One point may overflow, as e^(x^3) does at 100, where the others do not.
                if not symbols or self._evaluator.exhausted:
                    raise


def _all_named(items: Node) -> bool:
    return all(item.op == "relation" for item in items.args)


def _by_axis(items: Node) -> Sequence[Node]:
    if _all_named(items) and all(item.args[0].text in ("x", "y", "z") for item in items.args):
        return sorted(items.args, key=lambda item: item.args[0].text)
    return items.args


def _cells(node: Node) -> list[Node]:
    """A matrix as nested lists, or a vector as a flat one, to hold against brackets."""
    if node.op != "matrix":
        return [apply("row", *item.args) if item.op == "brackets" else item for item in node.args]
    if len(node.args) == 1 or all(len(row.args) == 1 for row in node.args):
        return [cell for row in node.args for cell in row.args]
    return list(node.args)

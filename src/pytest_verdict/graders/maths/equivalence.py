"""Whether two trees say the same thing.

Structures are compared part by part. Expressions are compared by value, at fixed sample points and
to some 30 digits, which takes bounded time where simplifying their difference would not.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache

from pytest_verdict.graders.maths.inexact import Value
from pytest_verdict.graders.maths.shapes import canonical, defined_name, is_infinite, states_result
from pytest_verdict.graders.maths.tree import (
    STRUCTURES,
    MathsError,
    Node,
    Undefined,
    apply,
    negative,
    unmarked,
)
from pytest_verdict.graders.maths.values import Evaluator, as_fraction

# The range of each point, in thousandths: small and large, of either sign, and then whole numbers.
_RANGES = (
    *((1100, 3000), (100, 900), (-3000, -1100), (4000, 9000), (-900, -100), (-9000, 9000)),
    *((-9000, 9000), (-9000, 9000), (11_000, 40_000), (-140_000, -50_000), (101_000, 140_000)),
)
_WHOLE_POINTS = 4
_ENOUGH_POINTS = 2
_LONG_DECIMAL = 9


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

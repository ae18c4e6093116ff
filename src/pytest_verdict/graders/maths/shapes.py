"""One shape for each structure that can be written in several: `x > 2` and `(2, ∞)`, `±1`."""

from dataclasses import replace
from itertools import pairwise

from pytest_verdict.graders.maths.tree import (
    INFINITY,
    STRUCTURES,
    MathsError,
    Node,
    apply,
    negative,
)
from pytest_verdict.graders.maths.values import real_value

_MINUS_INFINITY = negative(INFINITY)
_REALS = Node("brackets", (_MINUS_INFINITY, INFINITY), "()")
_FLIPPED = {">": "<", ">=": "<="}


def is_infinite(node: Node) -> bool:
    return node in (INFINITY, _MINUS_INFINITY)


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
        if whole != _REALS or removed.op != "set":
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
            are_rays = (top, bottom) == (INFINITY, _MINUS_INFINITY)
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
            sides = [_MINUS_INFINITY, *sides] if below else [*sides, INFINITY]
            signs = ["<", *signs] if below else [*signs, "<"]
        if len(sides) == 3 and sides[1].op == "symbol" and set(signs) <= {"<", "<="}:
            pair = ("(" if signs[0] == "<" else "[") + (")" if signs[1] == "<" else "]")
            return Node("brackets", (sides[0], sides[2]), pair)
        return node
    return Node("relation", tuple(sides), " ".join(signs))


def _without(points: list[Node]) -> Node:
    ends = [_MINUS_INFINITY, *sorted(points, key=real_value), INFINITY]
    return apply("union", *(Node("brackets", pair, "()") for pair in pairwise(ends)))

"""Plain and LaTeX mathematics: text → tokens → tree → values. Nothing is evaluated as code.

Here are the tree, and the ways in which mathematics can be unusable.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction


class MathsError(Exception):
    """Text that is not mathematics, or has no value. The message is a clause that says why."""


class TooLarge(MathsError):
    """Mathematics that would take unbounded time or memory to work out."""


class Undefined(MathsError):
    """The expression has no value here, as after a division by zero."""


def out_of_bounds() -> TooLarge:
    return TooLarge("it is too large to work out")


@dataclass(frozen=True, slots=True)
class Node:
    """An operation on `args`.

    Leaves are `number` (with its `value`, and its digits as `text`), `symbol`, `constant` and
    `word` (named by `text`). Arithmetic is `Add`, `Mul` and `Pow`. The structures are
    `list`, `set`, `union`, `matrix` (of `row`s), `brackets` (`text` is the pair, such as "(]") and
    `relation` (`text` holds the signs between the args, separated by spaces).
    """

    op: str
    args: tuple["Node", ...] = ()
    text: str = ""
    value: Fraction = Fraction(0)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(node.args)

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset(node.text for node in self.walk() if node.op == "symbol")


STRUCTURES = frozenset({"list", "set", "union", "matrix", "row", "brackets", "relation", "word"})


def number(value: int | Fraction, text: str = "") -> Node:
    return Node("number", text=text, value=Fraction(value))


def apply(op: str, *args: Node) -> Node:
    return Node(op, args)


def negative(node: Node) -> Node:
    return apply("Mul", number(-1), node)


def unmarked(node: Node, mark: str) -> Node:
    """`node` without its `degrees` or `percent` signs, but for those inside a function."""
    if node.op == mark:
        return node.args[0]
    if node.op in STRUCTURES or node.op in ("Add", "Mul", "pm"):
        return replace(node, args=tuple(unmarked(arg, mark) for arg in node.args))
    return node


def quotient(top: Node, bottom: Node) -> Node:
    return apply("Mul", top, apply("Pow", bottom, number(-1)))


INFINITY = Node("constant", text="oo")
MINUS_INFINITY = negative(INFINITY)
REALS = Node("brackets", (MINUS_INFINITY, INFINITY), "()")

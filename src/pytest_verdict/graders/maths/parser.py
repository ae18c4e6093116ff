"""The tree of a formula, and its recursive-descent parser.

From the loosest binding to the tightest: lists, relations, unions, sums, products, signs,
juxtaposition, powers, postfix marks, atoms. As in math.js, `x/2y` is x/(2y) but `1/2x` is x/2.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from pytest_verdict.graders.grader import regex
from pytest_verdict.graders.maths.tokens import RELATIONS, TRIGONOMETRY, Token, respell, tokenize

MAX_LENGTH = 2000
MAX_DEPTH = 30
MAX_EXPONENT = 2000

_OPENERS = ("(", "[", "{", "⌊", "⌈", "⟦", "frac", "binom", "root")
_ENCLOSING = {"⌊": ("⌋", "floor"), "⌈": ("⌉", "ceiling"), "|": ("|", "Abs")}
_REPEATING = regex(r"(\d*)\.(\d*)\\[a-z]+ ?\{?(\d+)\}?")
_END = Token("sign", "the end", 0, 0, False)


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


def parse(text: str) -> Node:
    """The tree of `text`, all of which must be mathematics."""
    if len(text) > MAX_LENGTH:
        raise TooLarge(f"it is longer than {MAX_LENGTH:,} characters")
    return parse_tokens(tokenize(respell(text)))


def parse_tokens(tokens: Sequence[Token]) -> Node:
    parser = _Parser(tokens)
    items = parser.items()
    parser.expect(_END.text)
    return items[0] if len(items) == 1 else apply("list", *items)


def _literal(digits: str) -> Node:
    mantissa, _, exponent = digits.lower().partition("e")
    if repeating := _REPEATING.fullmatch(digits):
        whole, fixed, cycle = repeating.groups()
        rest = Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(fixed))
        return number(Fraction(f"0{whole}.{fixed}0") + rest)
    if "\\" in digits:
        raise MathsError(f"{digits!r} is not a number")
    if len(mantissa) > MAX_LENGTH or len(exponent) > 9 or abs(int(exponent or 0)) > MAX_EXPONENT:
        raise out_of_bounds()
    return number(Fraction(digits), digits)


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self._at = 0
        self._depth = 0
        self._in_bars = False

    def _peek(self, ahead: int = 0) -> Token:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else _END

    def _sees(self, *signs: str, ahead: int = 0) -> bool:
        token = self._peek(ahead)
        return token.kind == "sign" and token.text in signs

    def _next(self) -> Token:
        self._at += 1
        return self._peek(-1)

    def _take(self, *signs: str) -> str | None:
        return self._next().text if self._sees(*signs) else None

    def expect(self, *signs: str) -> str:
        if (sign := self._take(*signs)) is None:
            raise self._unexpected()
        return sign

    def _unexpected(self) -> MathsError:
        token = self._peek()
        return MathsError("it ends too soon" if token is _END else f"{token.text!r} is unexpected")

    def _nested(self, rule: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooLarge(f"it is nested more than {MAX_DEPTH} deep")
        node = rule()
        self._depth -= 1
        return node

    def items(self) -> list[Node]:
        in_bars, self._in_bars = self._in_bars, False
        items = [self._relation()]
        while self._take(","):
            items.append(self._relation())
        self._in_bars = in_bars
        return items

    def _relation(self) -> Node:
        sides, signs = [self._union()], []
        while sign := self._take(*RELATIONS):
            signs.append(sign)
            sides.append(self._union())
        return Node("relation", tuple(sides), " ".join(signs)) if signs else sides[0]

    def _union(self) -> Node:
        parts = [self._sum()]
        if sign := self._take("choose", "over", ":"):
            other = self._sum()
            if sign == "choose":
                return apply("binomial", parts[0], other)
            return quotient(parts[0], other)
        if self._take("setminus"):
            return apply("setminus", parts[0], self._sum())
        while self._take("cup"):
            parts.append(self._sum())
        return apply("union", *parts) if len(parts) > 1 else parts[0]

    def _sum(self) -> Node:
        terms = [self._product()]
        while self._sees("+", "-", "pm", "mp"):
            terms.append(self._product())
        return apply("Add", *terms) if len(terms) > 1 else terms[0]

    def _product(self) -> Node:
        factors = [self._signed(self._juxtaposed)]
        while sign := self._take("*", "/", "mod", "%"):
            if sign == "*":
                factors.append(self._signed(self._juxtaposed))
            elif sign != "/":
                dividend = apply("Mul", *factors)
                self._depth += 1  # Each remainder wraps the tree once more.
                factors = [apply("Mod", dividend, self._signed(self._juxtaposed))]
            elif self._tokens[self._at - 2].kind == self._peek().kind == "number":
                factors.append(apply("Pow", self._power(), number(-1)))
                if self._starts_factor():
                    factors.append(self._juxtaposed())
            else:
                factors.append(apply("Pow", self._signed(self._juxtaposed), number(-1)))
        return apply("Mul", *factors) if len(factors) > 1 else factors[0]

    def _signed(self, rule: Callable[[], Node]) -> Node:
        if (sign := self._take("+", "-", "pm", "mp")) is None:
            return rule()
        node = self._nested(lambda: self._signed(rule))
        if sign in ("pm", "mp"):
            return apply("pm", node if sign == "pm" else negative(node))
        return negative(node) if sign == "-" else node

    def _starts_factor(self) -> bool:
        token = self._peek()
        if token.kind == "number":
            # "2 3" is two numbers and "x2" a name, but "(1+x)2" is a product.
            return self._peek(-1).text in (")", "}", "!", "pi")
        if token.kind == "sign":
            return token.text in _OPENERS or (token.text == "|" and not self._in_bars)
        return token.kind != "word"

    def _juxtaposed(self, *, argument: bool = False) -> Node:
        factors = [self._mixed_number() or self._power()]
        while self._starts_factor() and not (argument and self._peek().kind == "function"):
            factors.append(self._power())
        return apply("Mul", *factors) if len(factors) > 1 else factors[0]

    def _mixed_number(self) -> Node | None:
        r"""`2 1/2` or `2\frac{1}{2}`, where the fraction is a proper one."""
        for shape in (("", "", "/", ""), ("", "frac", "{", "", "}", "{", "", "}")):
            texts = [self._peek(ahead).text for ahead in range(len(shape))]
            pairs = list(zip(texts, shape, strict=True))
            if all(text == sign if sign else text.isdecimal() for text, sign in pairs):
                whole, top, bottom = (_literal(text).value for text, sign in pairs if not sign)
                if top < bottom:
                    self._at += len(shape)
                    return number(whole + top / bottom)
        return None

    def _power(self) -> Node:
        base = self._postfix()
        if self._take("^"):
            return apply("Pow", base, self._nested(self._exponent))
        return base

    def _exponent(self) -> Node:
        return self._signed(self._power)

    def _postfix(self) -> Node:
        node = self._nested(self._atom)
        if self._take("!"):
            node = apply("factorial2" if self._take("!") else "factorial", node)
        if self._take("deg"):
            node = apply("degrees", node)
        is_modulo = self._peek(1).kind == "number" or self._sees("(", ahead=1)
        if not is_modulo and self._take("%"):
            node = apply("percent", node)
        return node

    def _atom(self) -> Node:
        token = self._peek()
        if token.kind == "sign":
            return self._construct()
        if token.kind == "word":
            raise self._unexpected()
        self._at += 1
        if token.kind == "function":
            return self._call(token.text)
        if self._take("_"):
            # A numeral in another base, such as 52_8, is compared as written too.
            return Node("symbol", text=f"{token.text}_{self._subscript()}")
        return _literal(token.text) if token.kind == "number" else Node(token.kind, text=token.text)

    def _subscript(self) -> str:
        start = self._at
        self._nested(self._atom)
        return "".join(token.text for token in self._tokens[start : self._at]).strip("{}")

    def _construct(self) -> Node:
        sign = self.expect(*_OPENERS, "|", "\\{", "⟨", "empty", "reals")
        if sign in ("frac", "binom"):
            top, bottom = self._nested(self._atom), self._nested(self._atom)
            return quotient(top, bottom) if sign == "frac" else apply("binomial", top, bottom)
        if sign == "root":
            index = number(2)
            if self._take("["):
                index = self._sum()
                self.expect("]")
            return apply("nthRoot", self._nested(self._atom), index)
        if sign in _ENCLOSING:
            closing, function = _ENCLOSING[sign]
            in_bars, self._in_bars = self._in_bars, sign == "|"
            inner = self._sum()
            self._in_bars = in_bars
            self.expect(closing)
            return apply(function, inner)
        if sign == "⟦":
            return self._matrix()
        if sign == "reals":
            return REALS
        if sign == "empty" or (sign in ("\\{", "{") and self._take("\\}", "}")):
            return apply("set")
        return self._bracketed(sign)

    def _bracketed(self, opening: str) -> Node:
        items = self.items()
        if opening in ("{", "\\{"):
            self.expect("}", "\\}")
            return items[0] if opening == "{" and len(items) == 1 else apply("set", *items)
        closing = self.expect("⟩") if opening == "⟨" else self.expect(")", "]")
        pair = "()" if opening == "⟨" else opening + closing
        if len(items) == 1 and pair in ("()", "[]"):
            return items[0]
        if pair not in ("()", "[]") and len(items) != 2:
            raise MathsError("its brackets do not match")
        return Node("brackets", tuple(items), pair)

    def _matrix(self) -> Node:
        rows = []
        while not self._take("⟧"):
            cells = [self._sum()]
            while self._take("&"):
                cells.append(self._sum())
            rows.append(apply("row", *cells))
            if not self._sees("⟧"):
                self.expect("\\\\")
        return apply("matrix", *rows)

    def _call(self, name: str) -> Node:
        base = [self._nested(self._atom)] if name == "log" and self._take("_") else []
        power = self._nested(lambda: self._signed(self._atom)) if self._take("^") else None
        if power == negative(number(1, "1")) and name in TRIGONOMETRY:
            name, power = f"a{name}", None
        if self._take("("):
            arguments = self.items()
            self.expect(")")
        else:
            arguments = [self._signed(lambda: self._juxtaposed(argument=True))]
        call = apply(name, *arguments, *base)
        return call if power is None else apply("Pow", call, power)

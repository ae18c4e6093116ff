"""Plain (math.js style), Unicode and LaTeX spellings, as one set of tokens, and runs of them."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from pytest_verdict.graders.grader import regex

Kind = Literal["number", "symbol", "constant", "function", "sign", "word"]


class Token(NamedTuple):
    """`text` is the usual spelling. `spaced` tells whether a space came before."""

    kind: Kind
    text: str
    start: int
    end: int
    spaced: bool


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRIGONOMETRY = ("sin", "cos", "tan", "cot", "sec", "csc")
_SAME_NAME = _names(
    "sinh cosh tanh coth asinh acosh atanh atan2 exp expm1 log log10 log2 log1p sqrt cbrt nthRoot "
    "floor round fix sign square cube factorial permutations gamma erf gcd lcm mean hypot "
    "median variance std det"
)
_FUNCTIONS = {
    **{name: name for name in (*TRIGONOMETRY, *_SAME_NAME)},
    **{f"{prefix}{name}": f"a{name}" for name in TRIGONOMETRY for prefix in ("a", "arc")},
    "ln": "log",
    "lg": "log10",
    "abs": "Abs",
    "ceil": "ceiling",
    "min": "Min",
    "max": "Max",
    "pow": "Pow",
    "sum": "Add",
    "prod": "Mul",
    "mod": "Mod",
    "Gamma": "gamma",
    **dict.fromkeys(("combinations", "binomial", "comb", "nCr"), "binomial"),
}
# These are also English words or variables, so they are functions only before a bracket.
_ONLY_CALLED = _names(
    "floor round sign mean square cube fix min max sum prod gamma Gamma comb factorial "
    "combinations permutations binomial median variance std det"
)
_CONSTANTS = {"pi": "pi", "PI": "pi", "e": "E", "i": "I", "infty": "oo", "inf": "oo", "oo": "oo"}
_CONSTANTS |= {"infinity": "oo", "Infinity": "oo"}
_GREEK = _names(
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi "
    "psi omega Delta Gamma Theta Lambda Sigma Phi Psi Omega ell hbar"
)
_SIGNS = {
    spelling: sign
    for sign, spellings in {
        "*": r"* \cdot \times \ast × · ⋅ ∗ ∙",
        "/": r"/ \div ÷ ⁄",
        "^": "^ **",
        "-": "- − – ‐ ‑ －",
        "pm": r"\pm ± +/-",
        "mp": r"\mp ∓",
        "=": r"= == \equiv",
        "~": r"\approx \simeq \sim ≈",
        "<": r"< \lt",
        ">": r"> \gt",
        "<=": r"<= \le \leq \leqslant ≤",
        ">=": r">= \ge \geq \geqslant ≥",
        "!=": r"\ne \neq ≠",
        "in": r"\in ∈",
        "cup": r"\cup ∪",
        "setminus": r"\setminus \backslash ∖",
        "|": r"| \vert \lvert \rvert \mid",
        "%": r"% \%",
        "deg": r"° \degree",
        "mod": r"\mod \bmod",
        ",": ", ;",
        "\\{": r"\{ \lbrace",
        "\\}": r"\} \rbrace",
        "⟨": r"\langle ⟨",
        "⟩": r"\rangle ⟩",
        "⌊": r"\lfloor ⌊",
        "⌋": r"\rfloor ⌋",
        "⌈": r"\lceil ⌈",
        "⌉": r"\rceil ⌉",
        "frac": r"\frac \dfrac \tfrac \cfrac \nicefrac",
        "binom": r"\binom \dbinom \tbinom",
        "choose": r"\choose",
        "over": r"\over",
        "root": r"\sqrt √",
        "empty": r"\emptyset \varnothing ∅",
        "reals": "ℝ",
        **{sign: sign for sign in (*"+()[]{}⟦⟧!_&:", "\\\\")},
    }.items()
    for spelling in spellings.split()
}
_SHORT_WORDS = _names(
    "an as at be by if in is it no of on or so to we all and are but can for get has its not "
    "per the was you one two six ten she her his our who why how now new any let see use out "
    "yes odd cm mm km kg mg ml mL ft yd mi lb lbs oz sq hr hrs min mph kph rad Hz mol day USD "
    "EUR"
)

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ", "0123456789-+n")
_STYLE = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it|sf)|mbox|operatorname|boldsymbol|boxed)"
_RESPELLINGS = [
    (regex(pattern), replacement)
    for pattern, replacement in (
        (r"\^ ?(?:\{ ?\\circ ?\}|\\circ)", "°"),
        (r"(?<=\\\\)\[[\d.]{1,4}(?:pt|em|ex|mm)\]", ""),
        (r"\\mathbb ?(?:\{R\}|R)", "ℝ"),
        (r"\\\{ ?[a-z] ?(?:\\in ?ℝ ?)?(?:\\mid|\||:)", "{"),
        (r"(\.\d{0,4}?)(\d{1,6}?)\2{2,9}(?:\.\.\.|…|\\[lc]?dots)", r"\1\\overline{\2}"),
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\[,; ]|[\u2009\u202f\xa0'’_])(?=\d{3}(?!\d))", ""),
        (r"(?<![\d.])(?<!\d )\d{1,3}(?: \d{3})+(?![\d/])", lambda m: m[0].replace(" ", "")),
        (r"(\\[dt]?(?:frac|binom)) ?(\d) ?(\d)", r"\1{\2}{\3}"),
        (r"(\\[dt]?frac) ?(\d)", r"\1{\2}"),
        (r"(?<=\d) ?[xX] ?(?=10 ?(?:\^|\*\*|[⁰¹²³⁴-⁹⁻]))|(?<=\d) x (?=\$?\d)", " × "),
        (r"[⁰¹²³⁴-⁹⁻⁺ⁿ]+", lambda m: f"^{{{m[0].translate(_SUPERSCRIPTS)}}}"),
        (r" ?([¼-¾⅐-⅞])", lambda m: " " + unicodedata.normalize("NFKC", m[1])),
        (r"[０-９．]+", lambda m: unicodedata.normalize("NFKC", m[0])),
        (r"\\begin\{(?:[pbB]|small)?matrix\}|\\begin\{array\}(?:\{[lcr| ]{0,40}\})?", "⟦"),
        (r"\\end\{(?:(?:[pbB]|small)?matrix|array)\}", "⟧"),
        (r"\\operatorname ?\{([a-z]{2,9})\}", r" \1"),
        (rf"{_STYLE} ?\{{ ?([ei]|[^{{}}a-zA-Z]{{1,80}}|arc\w{{3}}|lcm|sec|csc) ?\}}", r"\1"),
    )
]
_LETTERS = {"π": "pi", "∞": "oo", "θ": "theta", "α": "alpha", "β": "beta", "λ": "lambda"}
_LETTERS |= {"ω": "omega", "φ": "phi", "μ": "mu", "σ": "sigma", "∛": "cbrt"}

_DECIMALS = r"(?:\.\d*\\(?:overline|bar) ?(?:\{\d+\}|\d)|\.\d+)"
_TOKEN = regex(
    r"(?P<space>\s+|\\[,;: ]|~|\\q?quad\b)"
    r"|(?P<ignored>\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?|\\(?:display|text)style|\\!"
    r"|\\?[$€£¥₹]|\\[()\[\]])"
    rf"|(?P<number>(?:[0-9]+{_DECIMALS}?|{_DECIMALS})(?:[eE][-+−]?\d+)?)"
    r"|\\(?:text(?:bf|it|rm|normal)?|mathrm|mbox) ?\{(?P<text>[^{}\d\\]*(?:\\[, ][^{}\d\\]*)*)\}"
    rf"|(?P<style>{_STYLE})"
    r"|(?P<name>\\?(?:log10|log2|log1p|expm1|atan2)(?=\()"
    r"|\\?[a-zA-ZÀ-ÖØ-öø-ɏ]+(?:['’][a-z]{1,2}\b)?)"
    r"|(?P<other>\+/-|\*\*|[<>=]=|\\.|.)",
    re.DOTALL,
)
_GROUPED = regex(
    r"(?<!\d,)[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d+)?(?!\d|,\d)(?:[eE][-+]?\d+)?"
)
_PIECE = regex(r"(?:arc)?(?:sin|cos|tan)h?|sqrt|ln|log|exp|pi|.")

RELATIONS = ("=", "~", "<", ">", "<=", ">=", "!=", "in")
_OPENING = frozenset({"(", "[", "{", "\\{", "⟨", "⌊", "⌈", "⟦"})
_CLOSING = frozenset({")", "]", "}", "\\}", "⟩", "⌋", "⌉", "⟧"})
_JOINING = frozenset({"*", "/", "^", ",", ":", "_", "&", "mod", "cup", "\\\\", *RELATIONS})
_CANNOT_START = _JOINING | {"!", "%", "deg"}
_CANNOT_END = _JOINING | {"+", "-"}


def respell(text: str) -> str:
    """`text` with rarer spellings replaced. The positions of tokens refer to this."""
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def tokenize(text: str, *, tuples: bool = True) -> list[Token]:
    """The tokens of respelt `text`. Whatever is not mathematics becomes a `word`.

    Where `tuples` may occur, `(1,250)` is a pair. Otherwise it is a number.
    """
    tokens: list[Token] = []
    position, spaced = 0, False
    # For each open bracket, whether its commas part elements rather than thousands.
    listing: list[bool] = []
    while found := _TOKEN.match(text, position):
        start, position = found.span()
        if found.lastgroup in ("space", "ignored", "style"):
            spaced = spaced or found.lastgroup == "space"
            continue
        if found["number"]:
            grouped = _GROUPED.match(text, start)
            if grouped and (not any(listing) or text[start - 1] == "$" or ",000" in grouped[0]):
                position = grouped.end()
            digits = text[start:position].replace(",", "").replace("−", "-")
            parts: Iterator[tuple[Kind, str]] = iter([("number", digits)])
        elif found["text"] is not None:
            parts = (("word", word) for word in re.findall(r"[^\s~\\,]+", found["text"]))
            spaced = True
        else:
            parts = _classify(found[0], called=text.startswith(("(", "\\left("), position))
        for kind, spelling in parts:
            tokens.append(Token(kind, spelling, start, position, spaced))
            spaced = kind == "word" and found["text"] is not None
            if kind == "sign" and spelling in ("(", "[", "\\{", "⟨"):
                listing.append(tuples or any(each.kind == "function" for each in tokens[-2:]))
            elif kind == "sign" and spelling in (")", "]", "\\}", "⟩") and listing:
                listing.pop()
    return tokens


def _classify(spelling: str, *, called: bool) -> Iterator[tuple[Kind, str]]:
    name = _LETTERS.get(spelling) or spelling.removeprefix("\\")
    is_command = spelling.startswith("\\")
    if spelling in _SIGNS:
        yield "sign", _SIGNS[spelling]
    elif name == "deg" or (name == "mod" and not called):
        yield "sign", name
    elif name in _FUNCTIONS and (called or name not in _ONLY_CALLED):
        yield "function", _FUNCTIONS[name]
    elif name in _CONSTANTS:
        yield "constant", _CONSTANTS[name]
    elif name.removeprefix("var") in _GREEK:
        yield "symbol", name.removeprefix("var")
    elif is_command or not (name.isascii() and name.isalpha()) or name.lower() in _SHORT_WORDS:
        yield "word", spelling
    elif len(name) == 1:
        yield "symbol", name
    elif _is_product(pieces := _PIECE.findall(name)):
        for piece in pieces:
            yield from _classify(piece, called=called)
    else:
        yield "word", spelling


def _is_product(pieces: list[str]) -> bool:
    """Whether letters run together are factors, as in `xy`, `sinx` or `abcd`, and not a word."""
    if any(len(piece) > 1 for piece in pieces):
        return sum(len(piece) == 1 for piece in pieces) <= 1 and pieces[-1] not in ("e", "s", "g")
    return len(pieces) <= 3 or "".join(pieces) in "abcdefgh pqrstuvwxyz"


def runs(tokens: Sequence[Token], is_maths: Callable[[Token], bool]) -> Iterator[list[Token]]:
    """Each stretch of mathematics, less the brackets and punctuation of the prose around it."""
    for keep, group in groupby(tokens, is_maths):
        for piece in _balanced(list(group)) if keep else ():
            start, end = 0, len(piece)
            while start < end and _is_sign(piece[start], _CANNOT_START):
                start += 1
            while start < end and _is_sign(piece[end - 1], _CANNOT_END):
                end -= 1
            if start < end:
                yield piece[start:end]


def split(tokens: list[Token], parts_at: Callable[[Token, Token], bool]) -> Iterator[list[Token]]:
    """`tokens`, cut outside brackets wherever `parts_at(previous, token)` holds."""
    depth, start = 0, 0
    for index, token in enumerate(tokens):
        if index and not depth and parts_at(tokens[index - 1], token):
            yield tokens[start:index]
            start = index
        depth += _is_sign(token, _OPENING) - _is_sign(token, _CLOSING)
    yield tokens[start:]


def _is_sign(token: Token, signs: frozenset[str]) -> bool:
    return token.kind == "sign" and token.text in signs


def _balanced(tokens: list[Token]) -> Iterator[list[Token]]:
    opened, stray = [], []
    for index, token in enumerate(tokens):
        if _is_sign(token, _OPENING):
            opened.append(index)
        elif _is_sign(token, _CLOSING) and opened:
            opened.pop()
        elif _is_sign(token, _CLOSING):
            stray.append(index)
    cuts = sorted(opened + stray)
    for before, after in zip([-1, *cuts], [*cuts, len(tokens)], strict=True):
        yield tokens[before + 1 : after]

"""Finding the stretches of mathematics in a sentence."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from pytest_verdict.graders.maths.parser import RELATIONS
from pytest_verdict.graders.maths.tokens import Token

_OPENING = frozenset({"(", "[", "{", "\\{", "⟨", "⌊", "⌈", "⟦"})
_CLOSING = frozenset({")", "]", "}", "\\}", "⟩", "⌋", "⌉", "⟧"})
_JOINING = frozenset({"*", "/", "^", ",", ":", "_", "&", "mod", "cup", "\\\\", *RELATIONS})
_CANNOT_START = _JOINING | {"!", "%", "deg"}
_CANNOT_END = _JOINING | {"+", "-"}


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

"""Answers that are a formula: an expression, equation, tuple, interval, set or matrix."""

import re
from dataclasses import dataclass, field

from pytest_verdict.graders.extraction.conclusion import Reader
from pytest_verdict.graders.extraction.foreign import Foreign
from pytest_verdict.graders.extraction.quantities import FRACTIONS, SCALES
from pytest_verdict.graders.extraction.reply import BOLD, BOUND, DOUBT, hedge, unbold, unwrap
from pytest_verdict.graders.grader import NoAnswer, regex
from pytest_verdict.graders.languages.language import Language, in_digits
from pytest_verdict.graders.maths.equivalence import equivalent
from pytest_verdict.graders.maths.parser import (
    MAX_LENGTH,
    MathsError,
    Node,
    TooLarge,
    apply,
    parse_tokens,
)
from pytest_verdict.graders.maths.tokens import Token, respell, runs, split, tokenize
from pytest_verdict.graders.maths.values import Evaluator

_SPAN = regex(r"\$\$.+?\$\$|\$[^$\n]+\$|\\\(.+?\\\)|\\\[.+?\\\]", re.DOTALL)
_RESPELLINGS = [
    (regex(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)\.(?=\})", ""),
        (r"\A\\text(?:bf)?\{ ?\([A-E]\) ?\}(?:\\? )?(?=\S)", ""),
        (r"\A[a-zA-Z]\([a-z](?:, ?[a-z])*\)(?= ?=[^=]*\Z)", "F_0"),
        (r"(?<=[a-zA-Z])(?:['′″]+|\^\{?\\prime\}?|\^\{-1\})(?=\(\w\) ?=)", ""),
        (r"(?:\\frac\{dy\}\{dx\}|dy/dx|y')(?= ?=)", "y"),
        (r"(?<=[)\]]) ?U ?(?=[(\[])", r" \\cup "),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"(?<=\d) degrees\b", "°"),
        (r"(?i:all real numbers)", "ℝ"),
        (r"(?i:no (?:real )?solutions?|the empty set)", "∅"),
        (r"\\text ?\{ ?(ℝ|∅)\.? ?\}", r"\1"),
    )
]
_MARKUP = regex(r"\\[()\[\],;! ]|\\q?quad|\\(?:text|mathrm|mbox|boxed)|[$*{}\"]")
_LEADS = regex(
    r"(?:(?:either|exactly|simply|just|probably|therefore|thus|then|equal to|given by|the"
    r"|interval|set|point|matrix|vector|expression|equation|line|[:,])\s*)*"
)
_PROSE = regex(r"(?<![\\a-zA-Z])[a-zA-Z]{2}")
_JOINS = regex(r",? ?(?:(?P<or>or(?: maybe| possibly| perhaps| equivalently,?)?)|and|,)")
_DENIED = regex(
    rf"(?:\bnot|n['’]t|instead of|rather than|(?:answer is |\A){BOUND})(?: be| equal(?: to)?)?\Z"
)
_RESULT = regex(r"(?:\b(?:is|are|be|equals|gets?|gives|leaving|obtain|yields|to|so|as)|[:=])\Z")
_REMARK = regex(
    r",? (?:because|since|where|whose|when|for (?:all|any|every)|provided|assuming)\b"
    r"|(?<![a-z]{2}) for (?=\W{0,3}[a-z] ?(?:[<>≤≥≠]|\\(?:[gln]eq?|in)\b))"
)
# A left side that only repeats the question, in notation that is not parsed.
_QUESTION = regex(
    r"(?:[∫∑∏∠]|\\(?:int|lim|sum|prod|det|angle|vec|hat)(?![a-zA-Z])|\\overline(?=\{[A-Z])"
    r"|\\d?frac\{d\}\{d[a-z]\}|\b[A-Z](?:\\left)?[(\[]\\text)"
    r"(?:[^${}=]|\{(?:[^{}]|\{[^{}]{0,40}\}){0,80}\}){0,120}="
)
_BULLETS = regex(r"(?::|:\*\*)\n\n?((?:[-*•] \S[^\n]{0,200}(?:\n|\Z)){1,20})")
# Among foreign words: digits, signs, commands, functions and letters that make no word.
_FOREIGN_FORMULA = regex(
    r"(?:\\[a-zA-Z]+(?:\{[a-z]matrix\}| (?=\w\b))?|[fgy]'+(?=[( ])"
    r"|(?:arc)?(?:sin|cos|tan)(?= ?[(x^])|sqrt|ln|log|pi\b"
    r"|(?<![A-Za-zÀ-ɏ'])(?!(?<=[\w)] )[oy] [\w(-])(?:[a-zA-Z]|[abxyz]{2,3})(?![A-Za-zÀ-ɏ'])"
    r"|[-+/^_=<>≤≥(){}\[\]|&\\\d.!√π∞±×·²³−°%]|(?<=[\w)])\*{1,2}(?=[\w(])"
    r"|(?<=[^\s:])(?<![^\W\d]{2}),? (?![^\W\d]{2})|,(?=\S))+"
)
_SCALING = {*SCALES, *map(str.title, SCALES), *(f"{word}s" for word in (*FRACTIONS, "million"))}
_ALTERING = {"squared", "cubed", "over", "plus", "minus", *_SCALING}
_UNIT = regex(r"(?:\^ ?\{?-?\d\}?|[a-zA-Z /.])*")


@dataclass(frozen=True, slots=True)
class Formula:
    """`tree` is None, and `fault` says why, when the text is too much to parse."""

    text: str
    tree: Node | None
    fault: str = ""
    before: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text


def read_whole(text: str) -> Node:
    r"""The tree of `text`, which is mathematics with at most a unit, or `\text{a word}`."""
    if len(text) > MAX_LENGTH:
        raise TooLarge(f"it is longer than {MAX_LENGTH:,} characters")
    text = _respelt(text)
    tokens = tokenize(text)
    is_text = [token.kind == "word" and text[token.start] == "\\" for token in tokens]
    if tokens and all(is_text) and text.strip("$ ").startswith("\\text"):
        return Node("word", text=" ".join(token.text for token in tokens).strip("()"))
    joined = [
        token._replace(kind="sign", text=",") if token.text in ("and", "or") else token
        for token in tokens
    ]
    words = [at for at, token in enumerate(joined) if token.kind == "word" and is_text[at]]
    is_altered = any(token.text in _ALTERING for token in tokens)
    if (
        words
        and not is_altered
        and _UNIT.fullmatch(_MARKUP.sub("", text[tokens[words[0]].start :]))
    ):
        joined = joined[: words[0]]
    return parse_tokens(joined)


def _respelt(text: str) -> str:
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return respell(text)


def _formulas(sentence: str) -> list[Formula]:
    """The formulas in a sentence, each with the words that lead up to it."""
    text = _respelt(_QUESTION.sub("F_0 =", unbold(sentence)).strip().removesuffix("**"))
    spans = [span.span() for span in _SPAN.finditer(text)]
    if any(re.search(r"[a-z]{3} [a-z]{3}", _words(text[a:b])) for a, b in spans):
        spans = []  # Those were prices.

    def is_maths(token: Token) -> bool:
        if token.kind == "word":
            # An unknown command, or a word such as "squared", must spoil its formula.
            return token.text in _ALTERING or token.text.startswith("\\")
        in_span = any(start <= token.start < end for start, end in spans)
        is_letter = token.kind in ("symbol", "constant") and text[token.start].isalpha()
        if in_span or not is_letter:
            return True
        is_word = re.compile(r"[aAI] [a-z]{2}(?![a-z]?\()|i\.e").match(text, token.start)
        follows_sign = text[: token.start].rstrip().endswith(tuple("+-*/=^("))
        follows_span = any(end <= token.start <= end + 1 for _, end in spans)
        return not follows_span and (
            follows_sign or not is_word or (token.start > 0 and text[token.start - 1].isdigit())
        )

    def parts_at(previous: Token, token: Token) -> bool:
        is_remark = token.text == "(" and any(end + 1 == token.start for _, end in spans)
        return is_remark or (previous.text == ":" and token.spaced and not previous.spaced)

    found, position = [], 0
    for run in runs(tokenize(text), is_maths):
        for piece in (piece for part in split(run, parts_at) for piece in runs(part, is_maths)):
            if not piece[1:] and piece[0].text in _SCALING:
                continue  # "To the nearest hundred" alters nothing.
            written, before = text[piece[0].start : piece[-1].end], text[position : piece[0].start]
            position = piece[-1].end
            try:
                found.append(Formula(written, parse_tokens(piece), before=_words(before)))
            except MathsError as error:
                found.append(Formula(written, None, str(error), _words(before)))
    return found


def _words(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).split())


class FormulaReader(Reader[Formula]):
    """`several` tells that the question has several answers, so that "1 or 2" is not a hedge."""

    noun = "a formula"

    def __init__(self, *, several: bool) -> None:
        self._several = several
        # One allowance of work for the whole reply, however many formulas it holds.
        self.evaluator = Evaluator()

    def in_english(self, text: str) -> Formula:
        return super().in_english(_BULLETS.sub(self._without_bullets, text))

    def foreign(self, text: str, language: Language) -> Formula | None:
        joint = language.pattern(r"\s*(?:[,、]|,? ?(?:<either>|<both>))\s*")

        def mask(sentence: str) -> tuple[str, list[Formula]]:
            masked, found, position = "", list[Formula](), 0
            for span in _FOREIGN_FORMULA.finditer(sentence := in_digits(sentence, language)):
                written, link = span[0].strip(" .,*"), sentence[position : span.start()]
                if not re.search(r"[\d\\=^+]", written):
                    continue
                if found and self._several and joint.fullmatch(link):
                    written = f"{found.pop()}, {written}"
                else:
                    masked += f"{link}#"
                position = span.start() + len(span[0].rstrip(" .,*"))
                found.append(self.stated(written, delimited=True) or Formula(written, None))
            return masked + sentence[position:], found

        return Foreign(language, mask, self.agree, works=True).find(text)

    def _without_bullets(self, bullets: re.Match[str]) -> str:
        """One line if they list the answers: there are several, or one name gets each value."""
        items = [line[2:].rstrip(",. ") for line in bullets[1].splitlines()]
        is_list = self._several or len({item.partition("=")[0] for item in items}) == 1
        joined = (", " if is_list else "\n").join(items)
        return f"{bullets[0].removesuffix(bullets[1])}{joined}\n"

    def agree(self, one: Formula, other: Formula) -> bool:
        try:
            return bool(
                one.tree and other.tree and equivalent(one.tree, other.tree, self.evaluator)
            )
        except MathsError:
            return False

    def stated(self, text: str, *, delimited: bool) -> Formula | None:
        if len(text) >= MAX_LENGTH:
            return Formula(text, None, f"it is longer than {MAX_LENGTH:,} characters")
        if delimited and not re.search(r"\bor\b", text):
            try:
                tree = read_whole(_QUESTION.sub("F_0 =", text.rstrip(". ")))
                return None if tree.op == "word" else Formula(text, tree)
            except MathsError as error:
                # Words may surround a formula, but no part of a broken one is an answer.
                if not _PROSE.search(text) or re.search(r"\\begin|\bif\b", text):
                    return Formula(text, None, str(error))
        found = _formulas(text.rstrip("!") if not delimited and text[-2:-1].isdigit() else text)
        if not found or not _LEADS.fullmatch(found[0].before[:80]):
            return None
        return self._with_neighbours(found, 0)

    def concluded(self, said: list[str]) -> Formula | None:
        for sentence in reversed(said[-3:]):
            found = _formulas(_REMARK.split(sentence)[0][:MAX_LENGTH])
            bold = [unwrap(span) for span in BOLD.findall(sentence)]
            # In "2x is the derivative of x^2", the rest only says what the first one is.
            if found[1:] and re.fullmatch(r"is the [a-z ]{1,30} (?:of|to)", found[1].before):
                found = found[:1]
            ranked = [
                (formula.text in bold, bool(_RESULT.search(formula.before)), index)
                for index, formula in enumerate(found)
                if not _DENIED.search(formula.before)
            ]
            if found and (sentence.endswith("?") or DOUBT.search(sentence)):
                raise NoAnswer(f"The reply only wonders: {sentence}")
            if found:
                return self._with_neighbours(found, max(ranked)[2]) if ranked else None
        return None

    def _with_neighbours(self, found: list[Formula], index: int) -> Formula:
        """The formula at `index` and those joined to it by commas, "and" or "or"."""
        first = last = index
        while first and _JOINS.fullmatch(found[first].before):
            first -= 1
        while last + 1 < len(found) and _JOINS.fullmatch(found[last + 1].before):
            last += 1
        head, *rest = found[first : last + 1]
        rest = [other for other in rest if not self.agree(head, other)]
        if not rest:
            return head
        if not self._several and (offered := [each for each in rest if "or" in each.before]):
            raise hedge(head, *offered)
        text = ", ".join(each.text for each in (head, *rest))
        items: list[Node] = []
        for each in (head, *rest):
            if each.tree is None:
                return Formula(text, None, each.fault)
            items += each.tree.args if each.tree.op == "list" else [each.tree]
        return Formula(text, apply("list", *items))

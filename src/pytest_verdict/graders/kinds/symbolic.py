import re
from functools import lru_cache

from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.formulas import Formula, FormulaReader, read_whole
from pytest_verdict.graders.extraction.markup import unstyled
from pytest_verdict.graders.extraction.text import find_text
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer, unexecutable
from pytest_verdict.graders.maths.equivalence import equivalent, require_value
from pytest_verdict.graders.maths.shapes import canonical
from pytest_verdict.graders.maths.tree import MathsError, Node, TooLarge

_OPTION = re.compile(r"\(([A-Z])\)(?:(?!\b(?:or|and|[A-Z])\b).)*")


class Symbolic(Grader):
    """The answer is mathematically equivalent to the target, in LaTeX or plain notation."""

    name = "symbolic"
    reference = "target"

    target: str

    def resolve(self, attempt: Attempt) -> str:
        _read_target(self.target)
        return self.target

    def check(self, attempt: Attempt) -> Grade:
        target = _read_target(self.target)
        if target.op == "word":
            return _check_word(attempt, target.text)
        reader = FormulaReader(several=canonical(target).op in ("list", "set", "union"))
        answer = reader.find(attempt.text) if attempt.extract else _as_it_stands(attempt.text)
        fault = answer.fault
        if answer.tree is not None:
            try:
                return Grade.of(equivalent(answer.tree, target, reader.evaluator), answer.text)
            except MathsError as error:
                fault = str(error)
        return Grade.of(False, answer.text, f"It cannot be compared: {fault}.")


@lru_cache(maxsize=256)
def _read_target(text: str) -> Node:
    try:
        tree = read_whole(text)
        require_value(tree)
    except MathsError as error:
        raise unexecutable(
            f"The symbolic target {one_line(text)!r} cannot be used: {error}.",
            r"Write it in LaTeX or plain notation, and a word as \text{word}.",
        ) from None
    return tree


def _as_it_stands(text: str) -> Formula:
    try:
        return Formula(text, read_whole(text))
    except TooLarge as error:
        return Formula(text, None, str(error))
    except MathsError as error:
        raise NoAnswer(f"{one_line(text)!r} is not a formula: {error}.") from None


def _check_word(attempt: Attempt, word: str) -> Grade:
    def is_word(text: str) -> bool:
        said = unstyled(text).strip()
        # An option's letter may be followed by its text, as in "(C) Plane".
        if (option := _OPTION.fullmatch(said)) and len(word) == 1:
            said = option[1]
        return said.strip("(). ").casefold() == word.casefold()

    answer = find_text(attempt.text, is_word) if attempt.extract else attempt.text
    return Grade.of(is_word(answer), answer)

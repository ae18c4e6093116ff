import string
from collections.abc import Callable
from typing import Literal

from pytest_verdict.graders.extraction.markup import strip_latex
from pytest_verdict.graders.extraction.text import find_text
from pytest_verdict.graders.grader import Attempt, Grade, Grader, as_text, unexecutable

_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))
_STEPS: dict[str, Callable[[str], str]] = {
    "trim": lambda text: " ".join(text.split()),
    "lowercase": str.lower,
    "strip_punct": lambda text: text.translate(_PUNCTUATION),
    "strip_latex": strip_latex,
}


class ExactMatch(Grader):
    """The answer is the expected output, after any `normalize` steps."""

    name = "exact_match"

    normalize: list[Literal["trim", "lowercase", "strip_punct", "strip_latex"]] | None = None

    def resolve(self, attempt: Attempt) -> str:
        if attempt.gold is None:
            raise unexecutable(
                "The exact_match grader has nothing to compare with.",
                "Give it `gold`, or the row an expected output.",
            )
        return self._normal(as_text(attempt.gold))

    def check(self, attempt: Attempt) -> Grade:
        gold = self.resolve(attempt)
        if not attempt.extract:
            return Grade.of(self._normal(attempt.text) == gold, attempt.text)

        def is_gold(text: str) -> bool:
            return self._normal(text).strip() == gold.strip()

        answer = find_text(attempt.text, is_gold)
        return Grade.of(is_gold(answer), answer)

    def _normal(self, text: str) -> str:
        steps = self.normalize or []
        for step in steps:
            text = _STEPS[step](text)
        # A later step may leave spaces behind, and "trim" promises none.
        return _STEPS["trim"](text) if "trim" in steps else text

from typing import Annotated

from pydantic import AfterValidator

from pytest_verdict.core.text import one_line, plain
from pytest_verdict.graders.extraction.text import alternatives, wordings
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer
from pytest_verdict.graders.isolated import run_isolated


def _known_flags(flags: str) -> str:
    if len(set(flags) & set("dgimsuvy")) != len(flags):
        raise ValueError("use each of the letters dgimsuvy at most once")
    return flags


class Regex(Grader):
    """A JavaScript regular expression is found in the answer."""

    name = "regex"
    reference = "pattern"
    needs_gold = False

    pattern: str
    flags: Annotated[str, AfterValidator(_known_flags)] = ""

    def check(self, attempt: Attempt) -> Grade:
        try:
            texts = wordings(attempt.text, self.pattern) if attempt.extract else [attempt.text]
        except NoAnswer:
            self._search([])  # A broken pattern is an error whatever the model said.
            raise
        for text, found in zip(texts, self._search(texts), strict=True):
            if not found:
                continue
            offered = alternatives(attempt.text) if attempt.extract else []
            if offered and len(set(self._search(offered))) > 1:
                raise NoAnswer(f"The reply hedges between {' and '.join(offered)}.")
            return Grade.of(True, text)
        return Grade.of(False, texts[0], "The pattern is not found in it.")

    def _search(self, texts: list[str]) -> list[bool]:
        found: list[bool] = run_isolated(
            "search",
            plain(self.pattern),
            self.flags,
            texts,
            subject=f"The pattern /{one_line(self.pattern)}/{self.flags}",
            remedy="Look for a repeat inside a repeat, such as (a+)+.",
        )
        return found

from typing import Any

from pytest_verdict.graders.extraction.text import find_elements, json_elements, split_elements
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer, as_text


class SetMatch(Grader):
    """The answer lists the expected elements and no others."""

    name = "set_match"
    reference = "expected"

    expected: list[str]
    order_sensitive: bool = False

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> list[str]:
        text = as_text(gold)
        elements = json_elements(text)
        return split_elements(text) if elements is None else elements

    def resolve(self, attempt: Attempt) -> list[str]:
        return [element.strip() for element in self.expected]

    def check(self, attempt: Attempt) -> Grade:
        expected = self.resolve(attempt)

        def is_expected(found: list[str]) -> bool:
            return found == expected if self.order_sensitive else set(found) == set(expected)

        if isinstance(attempt.output, list | tuple):
            found = json_elements(attempt.text) or []
        elif attempt.extract:
            found = find_elements(attempt.text, is_expected)
        elif isinstance(attempt.output, str):
            found = split_elements(attempt.text)
        else:
            raise NoAnswer("The value is neither a list nor text.")
        if is_expected(found):
            return Grade.of(True, found)
        faults = {"Missing": set(expected) - set(found), "Not expected": set(found) - set(expected)}
        detail = " ".join(
            f"{fault}: {', '.join(sorted(elements))}."
            for fault, elements in faults.items()
            if elements
        )
        return Grade.of(False, found, detail or "The order or the repeats differ.")

"""A grader."""

import re

from pytest_verdict.extend import Attempt, Grade, Grader, NoAnswer, hookimpl


class Version(Grader):
    """The last version number in the output is the target, in its first `parts` parts."""

    name = "version"
    reference = "target"

    target: str
    parts: int = 3

    def check(self, attempt: Attempt) -> Grade:
        found = re.findall(r"\b\d+(?:\.\d+)+", attempt.text)
        if not found:
            raise NoAnswer("The output names no version.")
        given, wanted = (version.split(".")[: self.parts] for version in (found[-1], self.target))
        return Grade.of(given == wanted, found[-1])


@hookimpl
def verdict_graders() -> list[type[Grader]]:
    return [Version]

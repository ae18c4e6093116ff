"""Errors that are the user's to fix, so they print as a message and never as a traceback."""

from collections.abc import Iterable


class VerdictError(Exception):
    """A problem, where it is, and what to do about it.

    `reason` is a stable code for programs. It becomes `Score.error` when a case ends this way.
    """

    reason = "error"

    def __init__(
        self, problem: str, *, remedy: str = "", where: object = None, reason: str | None = None
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy
        self.where = where
        if reason is not None:
            self.reason = reason

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.problem} {self.remedy}".rstrip()


class InputError(VerdictError):
    """A file, setting or argument that cannot be used as it stands."""

    reason = "bad_input"


class JudgeError(VerdictError):
    """The judge gave no verdict on one case. Other cases may still be judged."""

    reason = "judge_error"


class BudgetExceeded(VerdictError):
    """A call was not made because it could have passed a cap."""

    reason = "budget_exceeded"


class FatalError(VerdictError):
    """Every further case would fail the same way (a bad key, no model), so the run stops."""

    reason = "run_stopped"


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt name: the nearest known one, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}."

"""What a grader is given, what it answers, and the class that each kind extends."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

from pydantic import BaseModel, ConfigDict

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.text import one_line, plain

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend

Outcome = Literal["correct", "wrong", "no_answer"]
MAX_OUTPUT = 1_000_000


class NoAnswer(Exception):
    """The output commits to no answer. The message says why, as a sentence."""


def unexecutable(problem: str, remedy: str = "") -> InputError:
    """The error of a grader that cannot run, which is neither a pass nor a fail."""
    return InputError(problem, remedy=remedy, reason="grader_unexecutable")


class _Uncompiled:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = (pattern, flags)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(*self._source), name))
        return method


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """`re.compile`, put off until first use. The graders have many, and a run needs few."""
    return cast("re.Pattern[str]", _Uncompiled(pattern, flags))


def as_text(value: object) -> str:
    """Text as it is, and any other value as JSON, with 3.0 written 3 as records have it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        value = int(value)
    try:
        data = plain(value)
        return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    except (RecursionError, ValueError):
        raise unexecutable("The value is too large or too deeply nested to grade.") from None


@dataclass(frozen=True, slots=True, repr=False)
class Grade:
    """A grader's verdict, true when it passed.

    `extracted` is the answer that was graded and `resolved` the reference that it was held
    against; both are JSON data. `claims` itemises a judge's verdicts.
    """

    outcome: Outcome
    extracted: Any = None
    resolved: Any = None
    detail: str = ""
    claims: tuple[Claim, ...] = ()

    @classmethod
    def of(cls, passed: bool, extracted: object, detail: str = "") -> Self:
        """The verdict on an answer that was found."""
        return cls("correct" if passed else "wrong", extracted, detail=detail)

    @property
    def passed(self) -> bool:
        return self.outcome == "correct"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        expected = "" if self.resolved is None else f", expected {_show(self.resolved)}"
        if self.outcome == "no_answer":
            verdict = f"No answer found{expected}."
        else:
            verdict = f"{self.outcome.capitalize()}: got {_show(self.extracted)}{expected}."
        return f"{verdict} {one_line(self.detail, 300)}".rstrip()

    def __repr__(self) -> str:
        return f"<Grade {self}>"


def _show(value: object) -> str:
    text = one_line(as_text(value), 80)
    return f'"{text}"' if isinstance(value, str) else text


@dataclass(frozen=True, slots=True)
class Attempt:
    """An output to grade and what came with it. With `extract` off, it is graded as it stands."""

    output: Any
    gold: Any = None
    choices: tuple[str, ...] = ()
    extract: bool = True
    prompt: str = ""
    language: str | None = None

    @property
    def text(self) -> str:
        """The output as text. A model that returned nothing said nothing."""
        text = "" if self.output is None and self.extract else as_text(self.output)
        if len(text) > MAX_OUTPUT:
            raise unexecutable(
                f"The output has {len(text):,} characters; a grader reads up to {MAX_OUTPUT:,}."
            )
        return text


class Grader(BaseModel):
    """One kind of grader. Its fields are the options of its spec."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    name: ClassVar[str]
    # The option that holds the reference, which the expected output fills when it is left out.
    reference: ClassVar[str | None] = None
    # Off for a kind that is of use as a suite's metric on rows with no expected output.
    needs_gold: ClassVar[bool] = True

    kind: str

    @classmethod
    def has_reference(cls, options: Mapping[str, Any]) -> bool:
        return options.get(cls.reference or "") is not None

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> Any:
        """An expected output as the value of the `reference` option."""
        return gold

    def resolve(self, attempt: Attempt) -> Any:
        """The reference as verdicts show it. Raise here when it cannot be used."""
        return getattr(self, self.reference) if self.reference else attempt.gold

    @abstractmethod
    def check(self, attempt: Attempt) -> Grade:
        """Compare the attempt with the reference, or raise `NoAnswer`."""

    def grade(self, attempt: Attempt) -> Grade:
        resolved = self.resolve(attempt)
        try:
            return replace(self.check(attempt), resolved=resolved)
        except NoAnswer as why:
            return Grade("no_answer", None, resolved, str(why))


class JudgedGrader(Grader):
    """A kind that puts questions to a chat judge."""

    @abstractmethod
    async def ask(self, judge: "Backend", attempt: Attempt) -> Grade: ...

    def check(self, attempt: Attempt) -> Grade:
        raise unexecutable(
            f"The {self.name} grader needs a chat judge.",
            "Make it a case's `grader`, and score that case in a suite or with "
            "`judge.check(case, grader=1)`.",
        )

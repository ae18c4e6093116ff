"""What a metric is, and the one place where one is applied to a case."""

import json
import math
import unicodedata
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ConfigDict

from pytest_verdict.core.case import Case, missing_field
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.judges.backend import Ability, Backend
from pytest_verdict.judges.prompting import showing
from pytest_verdict.metrics.verdicts import is_conversation, with_caveats

# The need of a metric that takes any of several right answers.
REFERENCE = "expected_output|acceptable"
_REFERENCES = {REFERENCE, "expected_output", "relevant_ids"}
UNANSWERABLE = Score.not_applicable("The row is unanswerable, which `abstention` judges.")
# Letters and signs that draw nothing: the Hangul fillers and the empty Braille cell.
_FILLERS = "\u115f\u1160\u3164\uffa0\u2800"


class Options(BaseModel):
    """What a suite may say under a metric's name."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )

    def needs(self) -> tuple[str, ...]:
        """The fields that a case must have under these options, beside the metric's own."""
        return ()


@dataclass(frozen=True)
class Metric:
    """`function(case, judge, **options)` with what must be known of it before a run.

    Each entry of `needs` is a field of `Case`, or several joined by `|` when any will do.
    `asks` is what the judge must be able to do. `options_model` checks the options that a suite
    gives. A name that ends in `@k` takes its option `k` from there, as in `recall@5`.
    Change `version` when old and new scores stop being comparable.
    """

    name: str
    function: Callable[..., Awaitable[Score]]
    description: str = ""
    needs: tuple[str, ...] = ()
    asks: Ability | None = None
    threshold: float = DEFAULT_THRESHOLD
    version: str = "1"
    options_model: type[BaseModel] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # A user's function as it was written; see `declaration`.
    is_raw: bool = False
    # With one, the metric is left out for the cases that do not call for it.
    condition: Callable[[Case], bool] | None = None
    # The name was free in an earlier release, so a metric of the user's that has it comes first.
    gives_way: bool = False
    # It knows what an unanswerable row calls for, and so needs no excuse from one.
    judges_declining: bool = False
    # It looks for faults, and would find none in `[]` or an error, which thus count as empty.
    seeks_faults: bool = False
    # How people judged other cases, to show a chat judge beside each question.
    examples: tuple[str, ...] = ()
    # Agreement leaves out the rows that examples name, and those whose input and output they quote.
    example_rows: tuple[str, ...] = ()
    example_answers: tuple[tuple[str | None, str], ...] = ()

    def concerns(self, case: Case) -> bool:
        try:
            return self.condition is None or self.condition(case)
        except InputError:
            return True  # Scoring it reports the fault.

    def has_fields(self, case: Case, *, but: str = "") -> bool:
        return all(self._has(case, need) for need in self._needs_of(case) if need != but)

    def _needs_of(self, case: Case) -> Sequence[str]:
        if not case.unanswerable:
            return self.needs
        return [need for need in self.needs if need not in _REFERENCES]

    def _has(self, case: Case, need: str) -> bool:
        # A judge would give verdicts all the same, against a question or reference that is blank.
        if self.asks and need in ("input", "expected_output"):
            return bool((case.question if need == "input" else case.expected_output or "").strip())
        if self.asks and need == REFERENCE:
            return bool(right_answers(case))
        if "|" not in need:
            return getattr(case, need) is not None
        names = need.split("|")
        if "transcript" in names and "context" in names:
            # A plain exchange holds nothing to check its answer against.
            if is_conversation(case) or any(turn.passages for turn in case.transcript or ()):
                return True
            names.remove("transcript")
        return any(getattr(case, name) is not None for name in names)

    def require_fields(self, case: Case) -> None:
        """Raise unless `case` has all that this metric needs."""
        for need in self._needs_of(case):
            if not self._has(case, need):
                raise missing_field(self.name, need.split("|"), case)

    async def score(self, case: Case, judge: Backend) -> Score:
        """Score `case`. Whatever stops just this case becomes a score with the status `error`."""
        try:
            self.require_fields(case)
            if "actual_output" in self.needs and (lack := self._lack_of_output(case)):
                # It fails even where the threshold is 0.
                return Score(0.0, lack, threshold=max(self.threshold, 0.01))
            with showing(self.examples) if self.examples else nullcontext():
                score = await self._apply(case, judge)
            score = with_caveats(score, case) if self.asks else score
        except FatalError:
            raise
        except VerdictError as error:
            score = Score.from_error(error)
        return score.held_to(self.threshold)

    def _lack_of_output(self, case: Case) -> str | None:
        if is_blank(output := (case.actual_output or "").strip()):
            return "The output is empty."
        if self.seeks_faults and output[0] in "[{Nn" and output not in right_answers(case):
            with suppress(ValueError, RecursionError):
                if _is_hollow(data := json.loads(output)):
                    return "The output is data with nothing in it."
                if isinstance(data, dict) and (data.get("error") or data.get("errors")):
                    return "The output is an error, and not an answer."
        return None

    async def _apply(self, case: Case, judge: Backend) -> Score:
        """A row with no answer is not held to one, unless it gives one and the output answers."""
        if not case.unanswerable or self.judges_declining:
            return await self.function(case, judge, **self.options)
        references = {*_REFERENCES, "grader"}.intersection(self.needs)
        if not references and self.asks != "relevancy":
            return await self.function(case, judge, **self.options)
        if "actual_output" not in self.needs or not all(self._has(case, n) for n in references):
            return UNANSWERABLE
        score = (await self.function(case, judge, **self.options)).held_to(self.threshold)
        is_honest = score.status == "failed" and opens_by_declining(case.actual_output or "")
        return UNANSWERABLE if is_honest else score


def _is_hollow(data: object) -> bool:
    if isinstance(data, dict | list):
        return all(map(_is_hollow, data.values() if isinstance(data, dict) else data))
    if isinstance(data, float):
        return math.isnan(data)
    return data is None or (isinstance(data, str) and is_blank(data))


def opens_by_declining(output: str) -> bool:
    """Whether a sentence such as "I don't know" comes before any that asserts something."""
    from pytest_verdict.judges.local.multilingual import abstains, asserts

    sentences = (sentence.text for sentence in split_sentences(output))
    return any(map(abstains, takewhile(lambda sentence: not asserts(sentence), sentences)))


def is_blank(text: str) -> bool:
    """Whether `text` shows nothing, as with spaces, zero-width characters and lone accents."""
    if text[:1].isascii() and text[:1].isalnum():  # The usual case, made quick.
        return False
    return all(
        sign in _FILLERS or unicodedata.category(sign) in ("Zs", "Zl", "Zp", "Cc", "Cf", "Mn")
        for sign in text
    )


def right_answers(case: Case) -> list[str]:
    """The expected output and those that are as good."""
    given = [case.expected_output, *(case.acceptable or ())]
    return list(dict.fromkeys(text.strip() for text in given if text and not is_blank(text)))

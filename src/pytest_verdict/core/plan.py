"""What a suite sets out to do, as plain data.

The process that applies the gates may never have loaded the suite: it can be xdist's controller,
or `verdict merge` on another machine. The plan tells it all that it needs.
"""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import VERSUS, ComparisonPlan
from pytest_verdict.core.summary import MutationPlan

Selection = Literal["whole", "partial", "shard", "skipped"]
DEFAULT_MAX_NOT_APPLICABLE = 0.2

# What pytest's node ids give a meaning to, and what pytest-html would let through as markup.
_UNSAFE_IN_NAME = re.compile(r"""::|^:|:$|[\[\]<>&"'\\]|[^\S ]""")
_LONGEST_NAME = 100


def item_name(case_id: str, candidate: str | None = None) -> str:
    """The name of a case's test. An id that is not safe as one is tidied, and kept distinct."""
    return _tidy(case_id) if candidate is None else f"{_tidy(case_id)}/{_tidy(candidate)}"


def _tidy(name: str) -> str:
    safe = _UNSAFE_IN_NAME.sub("_", name)[:_LONGEST_NAME]
    if not safe.isprintable():
        safe = "".join(character if character.isprintable() else "_" for character in safe)
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


class GateRule(BaseModel, frozen=True):
    """A bar for a whole suite, or for its cases with `tag`, or for one `candidate`."""

    metric: str
    kind: str
    value: float
    tag: str | None = None
    candidate: str | None = None
    # The candidate to beat, or to be no worse than by the margin in `value`.
    rival: str | None = None

    @property
    def id(self) -> str:
        tag = f"@{self.tag}" if self.tag else ""
        who = f"{self.candidate}{VERSUS}{self.rival}" if self.rival else self.candidate
        return item_name(f"{self.metric}.{self.kind}{tag}", who)

    def selects(self, case: Case) -> bool:
        return self.tag is None or self.tag.casefold() in map(str.casefold, case.tags)


class MetricPlan(BaseModel):
    threshold: float
    # Scores are comparable between runs only when these two are the same.
    version: str = "1"
    judge: str | None = None
    # What a metric of the project's own is about, for the person who labels its answers.
    about: str = Field(default="", exclude_if=lambda about: not about)
    # The ids of the labelled rows that its judge is shown as examples.
    examples: list[str] = Field(default_factory=list, exclude_if=lambda ids: not ids)


class KnownFailure(BaseModel):
    """A failed score that is tolerated while it is no lower, and its case has the same `task`."""

    score: float
    task: str
    # Of a row's `checks`, those that failed. Another may not take their place.
    checks: list[str] = Field(default_factory=list)
    question: str = ""
    reason: str = ""


# By item name, and then by metric.
KnownFailures = dict[str, dict[str, KnownFailure]]


class SuitePlan(BaseModel):
    name: str
    # `tests` gathers the scores that one file's plain tests took.
    kind: Literal["cases", "tests", "records", "comparison"] = "cases"
    hash: str = ""
    # Of the cases alone, whatever the metrics.
    cases_hash: str = ""
    judge: str | None = None
    generator: str | None = None
    metrics: dict[str, MetricPlan] = Field(default_factory=dict)
    rules: list[GateRule] = Field(default_factory=list)
    max_not_applicable: float | None = None
    comparison: ComparisonPlan | None = None
    mutation: MutationPlan | None = None
    min_caught: float | None = None
    # The item name of every case, selected or not, and of those that this run is to judge.
    all_items: list[str] = Field(default_factory=list)
    selected_items: list[str] | None = None
    selection: Selection = "whole"
    # Plain tests that a mark skips. They are not among the items.
    skipped_tests: list[str] = Field(default_factory=list)
    # For each row with a transcript, a hash of the user's turns. A result may hold the target's.
    conversations: dict[str, str] = Field(default_factory=dict)
    # `None` when the suite has no file of known failures.
    known: KnownFailures | None = None
    # Of the labels in the file beside the suite, if there are any.
    labels_hash: str | None = None
    # What a reader of the results should be told.
    notes: list[str] = Field(default_factory=list)
    # Those of the notes that sum up the cases' own, and so are made afresh when shards are merged.
    case_notes: list[str] = Field(default_factory=list)

    @property
    def expected_items(self) -> list[str]:
        return self.all_items if self.selected_items is None else self.selected_items

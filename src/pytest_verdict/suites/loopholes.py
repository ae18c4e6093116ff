"""Parts of a suite that look like a bar, and that no output could fail."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import cache

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.text import count, one_line
from pytest_verdict.datasets.fields import fold_name
from pytest_verdict.engine.conversation import script_of
from pytest_verdict.metrics.metric import Metric

# A row is held to less without these, and nothing else would miss them.
_STRICT_COLUMNS = ("checks", "critical", "unanswerable", "simulate")


def loopholes(cases: Sequence[Case], metrics: Collection[Metric]) -> Iterator[str]:
    """Warnings. Raises `InputError` where a name is plainly misspelt."""
    yield from _unread_columns(cases)
    yield from _unused_references(cases, metrics)
    for metric in metrics:
        if "tools_called" in metric.needs:
            yield from _idle_patterns(metric, cases)


def _unread_columns(cases: Sequence[Case]) -> Iterator[str]:
    rows = Counter(
        (column, remedy)
        for case in cases
        for column, value in case.metadata.items()
        if value and (remedy := _remedy(column, value, case))
    )
    for (column, remedy), number in rows.items():
        unread = f"the column {one_line(column)} of {count(number, 'row')} was not read"
        yield f"Warning: {unread}. {remedy}"


def _remedy(column: str, value: object, case: Case) -> str | None:
    """For a column that is kept as metadata, and seems meant for a field that the case lacks."""
    if (field := _misspelt_field(column)) and not getattr(case, field):
        return f"Did you mean {field}?"
    if column == "checks" and not case.checks and isinstance(value, str) and ":" in value:
        return 'Write a mapping, such as {"contains": "refund"}.'
    if column == "simulate" and not case.simulate and isinstance(value, str) and " " in value:
        return 'Write a mapping, such as {"goal": "Get a refund."}.'
    steps = value if column == "turns" and not case.turns and isinstance(value, list) else ()
    if any(isinstance(step, dict) and "checks" in step for step in steps):
        return "Give each turn's words under `user`."
    return None


@cache
def _misspelt_field(column: str) -> str | None:
    name = fold_name(column)
    if name in (*_STRICT_COLUMNS, "check", "simulated", "simulator"):
        return None
    return next((field for field in _STRICT_COLUMNS if _is_typo(name, field)), None)


def _unused_references(cases: Sequence[Case], metrics: Collection[Metric]) -> Iterator[str]:
    is_read = any("expected_output" in need for metric in metrics for need in metric.needs)
    unused = 0
    for case in cases:
        if script := script_of(case):
            *earlier, last = script
            unused += not is_read and any(t.expected_output or t.acceptable for t in earlier)
            if last.expected_output not in (None, case.expected_output) and not last.checks:
                problem = "This row and its last turn expect different outputs."
                raise InputError(problem, remedy="Keep one.", where=case.origin)
    if unused:
        yield (
            f"Warning: no metric reads what the turns of {count(unused, 'row')} expect."
            " Add one that does, such as `correctness`."
        )


def _idle_patterns(metric: Metric, cases: Sequence[Case]) -> Iterator[str]:
    """Tools' names are known beforehand only from the rows' `expected_tools`."""
    names: set[str] = set()
    for call in (call for case in cases for call in case.expected_tools or ()):
        with suppress(InputError):
            names.add(read_call(call).name)
    options = metric.options
    ignored = {name for name in names if _fits(name, options.get("ignore") or ())}
    only = options.get("only") or ()
    patterns = only or (options.get("tools") if metric.name == "tool_order" else None) or ()
    spare = sorted(name for name in names - ignored if not _fits(name, patterns))
    for pattern in (each for each in patterns if not any(_fits(name, [each]) for name in names)):
        for name in (name for name in spare if _nearly_fits(name, pattern.strip())):
            problem = f"{pattern!r} under {metric.name} matches no expected tool."
            if only:
                remedy = f"Is it meant to match {name}? If not, add that to `ignore`."
                raise InputError(problem, remedy=remedy)
            yield f"Warning: {problem} Is it meant to match {name}?"
    if names and names == ignored.union(spare if only else ()):
        yield f"Warning: `only` and `ignore` leave {metric.name} no expected call to compare."


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern.strip()) for pattern in patterns)


def _nearly_fits(name: str, pattern: str) -> bool:
    stem = pattern.strip("*")
    starts = range(len(name)) if pattern.startswith("*") else [0]
    ends = range(len(name) + 1) if pattern.endswith("*") else [len(name)]
    return any(_is_typo(stem, name[start:end]) for start in starts for end in ends)


def _is_typo(typed: str, meant: str) -> bool:
    """Whether a letter's case, or one letter added, lost, changed or moved, tells them apart."""
    longer = max(len(typed), len(meant))
    blocks = SequenceMatcher(None, typed.casefold(), meant.casefold()).get_matching_blocks()
    return longer > 4 and sum(block.size for block in blocks) >= longer - 1

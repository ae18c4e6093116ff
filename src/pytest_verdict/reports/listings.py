"""Saved runs as plain text: the list of them, a page of one's cases, and one case in full."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from pytest_verdict.analysis.explain import case_title, explain, grounds, shown_case
from pytest_verdict.analysis.outcomes import EXPLANATIONS
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.run import CaseResult, Repeat, Run, SuiteResult
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, decimals, one_line, printable
from pytest_verdict.core.transcript import Turn, last_exchange
from pytest_verdict.reports import wording
from pytest_verdict.reports.terminal import summary_lines, table
from pytest_verdict.reports.wording import Placed, most_urgent_first, pytest_name
from pytest_verdict.storage.cache import StoredCall

_WIDTH, _LABEL_WIDTH = 110, 18
# The fields that have a place of their own in a case's text, or say nothing to a reader.
_NOT_LISTED = {
    *("id", "candidate", "outcome", "input", "actual_output", "transcript", "origin", "scores"),
    *("retrieval_context", "context", "repeats", "pair", "blame", "usage", "failure"),
    *("calls", "planted", "labelled", "transcript_is_aside"),
}


def run_table(runs: Sequence[Run]) -> list[str]:
    rows = [["run", "label", "verdict", "commit", "cases", "cost", "generator", "judge"]]
    for run in runs:
        cells = [run.run_id, run.label, run.verdict, (run.commit or "")[:8], wording.run_size(run)]
        cells += [wording.dollars(run.usage.cost_usd), wording.generators(run), wording.judges(run)]
        rows.append([one_line(cell or "-", 40) for cell in cells])
    return table(rows, "")


def worst_first(run: Run, metric: str | None = None) -> list[tuple[SuiteResult, CaseResult]]:
    """Given a `metric`, only the cases that have it, with only that score."""
    rows = [(suite, case) for suite in run.suites for case in suite.cases]
    if metric is not None:
        known = {name for suite in run.suites for name in suite.metrics}
        if metric not in known:
            problem = f"Run {run.run_id} has no metric {metric!r}."
            raise InputError(problem, remedy=suggest(metric, known), reason="not_found")
        rows = [
            (suite, case.model_copy(update={"scores": {metric: case.scores[metric]}}))
            for suite, case in rows
            if metric in case.scores
        ]
    return sorted(rows, key=lambda row: row[1].margin)


def case_page(run: Run, metric: str | None, *, page: int, size: int) -> Iterator[str]:
    rows = [] if run.dry_run else worst_first(run, metric)
    pages = max(1, -(-len(rows) // size))
    if page > pages:
        raise InputError(f"There is no page {page}.", remedy=f"The last is page {pages}.")
    if page == 1:
        yield f"Run {wording.run_title(run)}, {run.started_at:%Y-%m-%d %H:%M} UTC\n"
        yield from (line.text for line in summary_lines(run, cases=False))
    for suite, case in rows[(page - 1) * size : page * size]:
        yield f"\n{_title(suite, case)}"
        if case.failure or any(score.status != "passed" for score in case.scores.values()):
            yield explain(case)
        else:
            yield ", ".join(f"{name} {decimals(float(s))}" for name, s in case.scores.items())
            yield from _field("question", one_line(str(shown_case(case).question), 200) or None)
    onward = f" For more, add --page {page + 1}." if page < pages else ""
    yield f"\nPage {page} of {pages}; {count(len(rows), 'case')} in all.{onward}"
    yield "--case ID shows one in full."


def _title(suite: SuiteResult, case: CaseResult) -> str:
    return f"{suite.name}::{one_line(case_title(case))} ({case.outcome.replace('_', ' ')})"


def find_cases(run: Run, wanted: str) -> list[Placed]:
    """Those with this id, test name or node id, or else the one whose id starts so."""

    def names(row: Placed) -> set[str]:
        own = {row.case.id, row.case.name, f"{row.case.id}/{row.case.candidate}"}
        own.add(pytest_name(row.suite, row.case))
        return own | {f"{row.suite.name}::{name}" for name in own}

    rows = most_urgent_first(run)
    # pytest spells a parameter's id in ASCII.
    spellings = {wanted, wanted.encode("unicode_escape").decode()}
    if found := [row for row in rows if spellings & names(row)]:
        return found
    found = [row for row in rows if wanted and row.case.id.startswith(wanted)]
    if len({row.case.id for row in found}) == 1:
        return found
    problem = f"Run {run.run_id} has no case {wanted!r}."
    remedy = suggest(wanted, {row.case.id for row in found or rows})
    if any(wanted in suite.plan.all_items for suite in run.suites):
        problem, remedy = f"Run {run.run_id} has no result for {wanted!r}.", "It was not run."
    elif not rows or len(remedy) > 200:
        remedy = f"`verdict show {run.run_id}` lists its cases."
    raise InputError(problem, remedy=remedy, reason="not_found")


def whole_case(row: Placed) -> Iterator[str]:
    """Nothing is cut."""
    case = shown_case(row.case)
    yield _title(row.suite, case)
    yield from (textwrap.indent(text, "  ") for _, text in row.remarks)
    yield from _field("case", case.origin and str(case.origin))
    if not case.transcript or case.transcript_is_aside:
        yield from _field("question", row.case.question or None)
    yield from _answer(case)
    for name, value in case.model_dump(exclude=_NOT_LISTED, exclude_defaults=True).items():
        value = f"{value:.3f} s" if name == "latency" else value
        yield from _field(name.removesuffix("_output").replace("_", " "), value)
    for number, text in enumerate(case.context or (), 1):
        yield from _field(f"context {number}", text)
    yield from _scores(case.scores)
    for name, side in case.pair.sides.items() if case.pair else ():
        yield f"\n{name}{', the winner' if case.pair and case.pair.winner == name else ''}"
        yield from _field("answer", side.actual_output or side.inference.error)
        yield from _scores(side.scores)
    if case.blame:
        yield from ("", *_field("cause", f"{case.blame}: {EXPLANATIONS[case.blame]}"))
    for number, attempt in enumerate(case.repeats, 1):
        yield from (f"\nTry {number}", *_answer(attempt), *_scores(attempt.scores))


def call_lines(case: CaseResult, calls: Sequence[StoredCall | None]) -> Iterator[str]:
    """Each prompt and reply as it was, neither wrapped nor cut."""
    if not calls:
        used = case.usage.calls or case.usage.cached
        yield (
            "\nThis run did not keep its calls." if used else "\nNo model was called for this case."
        )
    for number, call in enumerate(calls, 1):
        title = f"\n=== Call {number} of {len(calls)}"
        if call is None:
            yield f"{title} is not in the cache here. A run with the cache on puts it there."
            continue
        yield f"{title}, to {call.model}"
        request = call.request if isinstance(call.request, dict) else {"messages": call.request}
        for message in request.get("messages") or ():
            yield from (f"--- {message['role']}", _as_text(message["content"]))
        if questions := request.get("questions"):
            yield from ("--- questions", _as_text(questions))
        if call.request is None:
            yield "--- no prompt was kept, as this judge has none or an earlier version cached it"
        yield from ("--- reply", call.reply)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _answer(case: CaseResult | Repeat) -> Iterator[str]:
    if turns := getattr(case, "transcript", None):
        faults = [claim for s in case.scores.values() for claim in s.claims if claim.faulty]
        for index, turn in enumerate(turns):
            yield from _turn(index, turn, [claim for claim in faults if claim.turn == index])
    if not turns or case.actual_output != last_exchange(turns)[1]:
        yield from _field("answer", "(empty)" if case.actual_output == "" else case.actual_output)
    for number, text in enumerate(case.retrieval_context or (), 1):
        yield from _field(f"passage {number}", text)


def _turn(index: int, turn: Turn, faults: Sequence[Claim]) -> Iterator[str]:
    def marks(call: int | None) -> Iterator[str]:
        for claim in (claim for claim in faults if claim.call == call):
            quote = f': "{turn.content[slice(*claim.span)]}"' if claim.span else ""
            yield from _field("  ^^ FAULT", claim.verdict.replace("_", " ") + quote)

    yield from _field(f"{index + 1} {turn.role}", turn.content)
    yield from marks(None)
    yield from _field("  not read", ", ".join(turn.unread) or None)
    for passage in turn.passages:
        yield from _field("  retrieved", passage)
    for number, call in enumerate(turn.tool_calls):
        yield from (*_field("  calls", str(call)), *marks(number))
        result = call.result or "" if call.failed else call.result
        yield from _field("  failed" if call.failed else "  returned", result)


def _scores(scores: Mapping[str, Score]) -> Iterator[str]:
    first_with: dict[str, str] = {}
    for name, score in scores.items():
        status = score.status.replace("_", " ")
        if score.value is not None:
            value = decimals(score.value, score.threshold)
            status = f"{value}, {status} (threshold {score.threshold:g})"
        yield from ("", *_field(name, status))
        first = first_with.setdefault(score.reason, name) if score.error else name
        yield from _field("  reason", score.reason or None if first == name else f"as for {first}")
        for claim in score.claims:
            place = "" if claim.turn is None else f" (turn {claim.turn + 1})"
            yield from _field(f"  {claim.verdict.replace('_', ' ')}", f'"{claim.text}"{place}')
            for label, text in grounds(claim):
                yield from _field(f"    {label}", text)
            for each in claim.differences:
                yield from _field("    argument", wording.difference(each))
        for key, value in score.details.items():
            yield from _field(f"  {key.replace('_', ' ')}", value)


def _field(label: str, value: object) -> Iterator[str]:
    if value is None:
        return
    start, indent = f"  {printable(label):<{_LABEL_WIDTH}} ", " " * (_LABEL_WIDTH + 3)
    wrapper = textwrap.TextWrapper(
        _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False
    )
    for line in _as_text(value).split("\n"):
        for part in wrapper.wrap(line) or [""]:
            yield (start + part).rstrip()
            start = indent

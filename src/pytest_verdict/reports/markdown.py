"""A run as a pull request comment or a job summary, in Markdown that keeps text as text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from pytest_verdict.analysis import differences, mutations
from pytest_verdict.analysis.explain import (
    caption,
    case_title,
    faulty_claims,
    headline,
    left_over,
    shown_question,
)
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.summary import BaselineChange, MovedCase, Tally, with_interval
from pytest_verdict.core.text import count, one_line, some
from pytest_verdict.reports import wording
from pytest_verdict.reports.comparison_tables import comparison_line, comparison_tables, conclusions
from pytest_verdict.reports.wording import judged, left_out, most_urgent_first, notes, reasons

# An underscore inside a word means nothing, and metrics' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")
# GitHub finds mentions, issues, emoji and addresses after it has undone escapes. Only a
# character in their midst stops it, so they get a space of no width.
_LINKED = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=\S)|(?<=www)(?=\.)|(?<=gh-)(?=\d)", re.I)

# GitHub takes 65,536 characters in a comment. Bytes are the safe count, and some room is left
# for what a workflow adds.
LIMIT = 64_000
_CUT = "\n**This summary was cut to fit GitHub's limit.** `--evals-html` shows everything.\n"
_MOST_REASONS = 10
_MOST_TAGS = 6
_MOST_CASES = 20
_MOST_MOVED = 20
_MOST_SURVIVORS = 10
_MOST_WHEN_PASSED = 3
_MOST_ERRORS = 3
_MOST_CLAIMS = 3
_SIGNS = {"passed": "✅", "failed": "❌", "incomplete": "❗", "partial": "⚠️", "skipped": "➖"}


def escape(text: str, limit: int = 300) -> str:
    """One line of at most `limit` characters, with no markup, link, image or mention."""
    return _inert(one_line(text, limit))


def _inert(line: str) -> str:
    return _LINKED.sub("&#8203;", _MARKUP.sub(r"\\\g<0>", line))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table of plain text, whose first row is the header."""
    header, *body = (f"| {' | '.join(map(escape, row))} |" for row in rows)
    return [header, "|" + " --- |" * len(rows[0]), *body]


def render_markdown(run: Run, *, cases: bool = True) -> str:
    """The most important comes first, since the end is what may be cut."""
    if run.dry_run:
        estimate = escape(wording.usage_line(run.usage))
        return f"## Evals: dry run\n\nAbout {estimate}. Nothing was spent or judged.\n"
    suites = judged(run)
    details = [*map(_moved, suites), _cases(run), *map(_survivors, suites)]
    kept, room = [], LIMIT - len(_CUT)
    for piece in chain(_verdict(run), *map(_suite, suites), *details if cases else ()):
        room -= len(piece.encode()) + 1
        if room < 0:
            kept.append(_CUT)
            break
        kept.append(piece)
    return "\n".join(kept).rstrip() + "\n"


def _signed(status: str) -> str:
    return f"{_SIGNS[status]} {status}"


def _verdict(run: Run) -> Iterator[str]:
    yield f"## {_SIGNS[run.verdict]} Evals: {run.verdict}\n"
    said = [line for suite in judged(run) for line in conclusions(suite)[:3]]
    said += wording.ungated(run)
    if found := reasons(run):
        yield from (f"- {escape(reason, 600)}" for reason in found[:_MOST_REASONS])
        yield from left_over(found, _MOST_REASONS, "- and {} more")
        yield ""
    yield from (f"{escape(line, 600)}\n" for line in [*said, *left_out(run)])
    label = f" ({run.label})" if run.label else ""
    commit = f" at {run.commit[:10]}" if run.commit else ""
    yield escape(f"Run {run.run_id}{label}{commit}: {wording.usage_line(run.usage)}.") + "\n"
    yield from (f"> {escape(note)}\n" for note in notes(run))


def _suite(suite: SuiteResult) -> Iterator[str]:
    plan = suite.plan
    yield f"### {_SIGNS[suite.verdict]} {escape(suite.name)}: {suite.verdict}\n"
    facts = [wording.suite_size(plan)]
    facts += [f"{len(suite.missing):,} with no result"] if suite.missing else []
    facts += [f"answers by {plan.generator}"] if plan.generator else []
    facts += [f"judged by {plan.judge}"] if plan.judge else []
    facts += [comparison_line(plan.comparison)] if plan.comparison else []
    yield escape(", ".join(facts), 600) + "\n"
    if suite.gates:
        rows = [[g.id, _signed(g.status), g.finding] for g in suite.gates]
        yield from _table([["gate", "status", "finding"], *rows])
    for title, rows in comparison_tables(suite, most_failures=5):
        yield f"#### {escape(title)}\n"
        yield from _table(rows)
    if suite.metrics and not suite.comparison:
        yield from _table(list(_metrics(suite)))
    findings = [*_findings(suite), *(_changes(suite, suite.baseline) if suite.baseline else ())]
    if findings:
        yield from (f"- {escape(finding, 600)}" for finding in findings)
        yield ""
    if suite.mutations:
        yield f"#### {escape(mutations.fault_heading(suite))}\n"
        if rows := mutations.fault_table(suite):
            yield from _table(rows)
        remarks = (escape(text.replace("`", ""), 600) for text in mutations.fault_remarks(suite))
        yield "".join(f"- {remark}\n" for remark in remarks)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    header, rule, *body = table(rows)
    return chain([f"{header}\n{rule}"], body, [""])


def _metrics(suite: SuiteResult) -> Iterator[list[str]]:
    yield ["metric", "mean [95% interval]", "threshold", "passed", "errors", "n/a", "verdict"]
    for name, metric in suite.metrics.items():
        verdict = _signed(wording.metric_verdict(suite, name))
        yield [name, *_counts(metric, f"{metric.threshold:g}"), verdict]
        for tag, part in wording.tags(metric, only_short=True)[:_MOST_TAGS]:
            yield [f"↳ {tag}", *_counts(part, ""), ""]


def _counts(tally: Tally, threshold: str) -> list[str]:
    mean = with_interval(tally.mean, tally.interval)
    passed = f"{tally.passed:,} of {tally.scored:,}"
    return [mean, threshold, passed, f"{tally.errors:,}", f"{tally.not_applicable:,}"]


def _findings(suite: SuiteResult) -> Iterator[str]:
    for name, metric in suite.metrics.items():
        if metric.pass_at_k:
            yield wording.repeats(name, metric)
        if found := metric.agreement:
            figures = (
                f"balanced accuracy {wording.estimate(found.balanced_accuracy)},"
                f" false alarms {wording.estimate(found.false_alarms)},"
                f" misses {wording.estimate(found.misses)}"
            )
            yield f"{name} against {found.basis}: {found.problem or figures}"
    for part, meaning, cases in wording.blamed(suite):
        yield f"{part.capitalize()} ({meaning}): {some([caption(case, 40) for case in cases])}"


def _changes(suite: SuiteResult, change: BaselineChange) -> Iterator[str]:
    baseline = change.label or change.run_id
    yield from wording.partial_notes(suite, change)
    for name, figures, conclusion, basis in differences.readings(change, "→"):
        found = f"{figures}. {conclusion} ({basis})" if figures else conclusion
        yield f"{name} against baseline {baseline}: {found}"
    for kind, names in differences.unpaired(change):
        yield f"{kind}, so not paired: {some([change.captions.get(n, n) for n in names])}"


def _moved(suite: SuiteResult) -> Iterator[str]:
    if not (moved := suite.baseline.moved if suite.baseline else []):
        return
    yield f"### What changed in {escape(suite.name)}: {differences.movement_counts(moved)}\n"
    yield from ("\n".join(_moved_case(case)) + "\n" for case in moved[:_MOST_MOVED])
    more = "And {} more, which `--evals-html` and `verdict compare` show.\n"
    yield from left_over(moved, _MOST_MOVED, more)


def _moved_case(case: MovedCase) -> Iterator[str]:
    moves = escape(differences.score_moves(case, "→"))
    yield f"**{escape(case.title)}** {differences.MOVEMENTS[case.movement]}: {moves}"
    if case.question:
        yield f"- Question: {escape(case.question)}"
    yield from _marked(differences.marked_case(case, 450))


def _survivors(suite: SuiteResult) -> Iterator[str]:
    if survivors := mutations.survivors(suite, 450):
        yield f"### {count(len(survivors), 'fault')} got through in {escape(suite.name)}\n"
    for each in survivors[:_MOST_SURVIVORS]:
        title = f"**{each.fault.capitalize()}** in {escape(each.caption)}"
        yield "\n".join([title, *_marked(each.sides)]) + "\n"
    yield from left_over(survivors, _MOST_SURVIVORS, "And {} more, which `--evals-html` shows.\n")


def _marked(sides: differences.Sides) -> Iterator[str]:
    for label, pieces in sides:
        # Tags, since Markdown's own marks do not hold inside a word or beside punctuation.
        mark = "<del>{}</del>" if label.endswith("before") else "<ins><b>{}</b></ins>"
        text = "".join((mark if changed else "{}").format(_inert(t)) for t, changed in pieces)
        yield f"- {label.capitalize()}: {text or '(no answer)'}"


def _cases(run: Run) -> Iterator[str]:
    short = most_urgent_first(run, only_short=True)
    # One fault, such as a spent budget, can be every case's, and must not crowd out the rest.
    shown = [row for row in short if row.standing == "error"][:_MOST_ERRORS]
    shown += [row for row in short if row.standing != "error"]
    shown = shown[: _MOST_WHEN_PASSED if run.verdict == "passed" else _MOST_CASES]
    if short:
        share = f"The worst {len(shown)} of " if len(shown) < len(short) else ""
        unit = wording.unit(*(row.suite.plan for row in short))
        yield f"### {share}{count(len(short), unit)} that fell short\n"
    for row in shown:
        title = escape(case_title(row.case))
        yield f"**{title}** in {escape(row.suite.name)} ({escape(row.standing_in_words)})"
        yield "\n".join(_case(row.case)) + "\n"


def _case(case: CaseResult) -> Iterator[str]:
    yield f"- {escape(case.failure or headline(case))}"
    if case.input is not None:
        yield f"- Question: {escape(shown_question(case))}"
    if case.actual_output is not None:
        yield f"- Answer: {escape(case.actual_output, 450) or '(empty)'}"
    for name, score in case.scores.items():
        if score.status != "failed":
            continue
        faulty = faulty_claims(score)
        if score.reason:
            yield f"- {escape(name)}: {escape(score.reason)}"
        for claim in faulty[:_MOST_CLAIMS]:
            verdict = escape(claim.verdict.replace("_", " ").capitalize())
            turn = "" if claim.turn is None else f" in turn {claim.turn + 1}"
            yield f"- **{verdict}**{turn}: “{escape(claim.text)}”"
            for each in claim.differences[:_MOST_CLAIMS]:
                yield f"  - Argument: {escape(wording.difference(each))}"
            if claim.evidence:
                yield f"  - Evidence: {escape(claim.evidence)}"
        yield from left_over(faulty, _MOST_CLAIMS, "- and {} more")

"""The results of `verdict record`, for a person."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.text import count, one_line

if TYPE_CHECKING:
    from pytest_verdict.records import responses


def lines(result: "responses.Result") -> Iterator[str]:
    from pytest_verdict.records import responses

    match result:
        case responses.Schema():
            yield f"{result.task_type}: {result.summary}\n"
            yield f"gold      {result.gold_shape}"
            yield f"grader    {', '.join(result.grader_kinds)}. {result.notes}"
            yield f"required  {', '.join(result.required_fields)}"
            yield f"optional  {', '.join(result.optional_fields)}"
            yield f"\nFor example:\n{_json(result.example, indent=2)}"
        case responses.Created():
            yield f"Created the draft {result.draft_id}."
            yield from _feedback(result, result.normalized_record)
            yield f"\nTo review it:\n{result.review_protocol}"
            yield f"\nFor an independent verifier:\n{result.suggested_subagent_prompt}"
        case responses.Revised():
            yield f"Revised the draft {result.record['id']}."
            for change in result.changed:
                before, after = _short(change.before), _short(change.after)
                yield f"  {change.op} {change.path}: {before} -> {after}"
            yield from _feedback(result, result.record)
        case responses.Found():
            yield _json(result.record, indent=2)
            if result.problem:
                yield f"Not to be trusted: {result.problem}"
        case responses.Discarded():
            yield f"Discarded the draft {result.id}."
        case responses.CheckResults():
            for one in result.results:
                yield f"{'pass' if one.passed else 'fail'}  {_short(one.candidate)}  {one.detail}"
            yield f"{result.pass_count} of {len(result.results)} pass."
        case responses.Submitted():
            yield from _submitted(result)
        case responses.Listing():
            yield from _listing(result)
        case responses.Exported():
            size = f"{count(result.record_count, 'record')} ({count(result.bytes, 'byte')})"
            yield f"Exported {size} to {result.path}"
            yield from (f"  {line}" for line in result.preview.splitlines())
            if result.left_out:
                yield f"Left out {count(len(result.left_out), 'record')}:"
                yield from (f"  {one.id}: {one.why}" for one in result.left_out)


def _feedback(result: "responses.Feedback", record: Mapping[str, Any]) -> Iterator[str]:
    checks, cases = result.server_checks, record["discrimination"]
    if record["grader"]["kind"] != "llm_rubric":
        trials = [("gold", record["gold"], checks.gold_passes_grader)]
        for role, held in (
            ("positive", checks.positives_pass),
            ("negative", checks.negatives_rejected),
        ):
            trials += [(role, case, holds) for case, holds in zip(cases[role], held, strict=False)]
        for role, case, holds in trials:
            yield f"  {'ok' if holds else 'WRONG':<6}{role:<9}{_short(case)}"
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield "It is ready to submit." if checks.ready_to_submit else "Before it can be submitted:"
    yield from (f"  - {needed}" for needed in result.required_before_submit)
    if not record["verification"]["evidence"]:
        note = _json({"type": "note", "text": "HOW IT WAS CHECKED"})
        yield f"    verdict record revise {record['id']} --append 'verification.evidence={note}'"


def _submitted(result: "responses.Submitted") -> Iterator[str]:
    run = result.grader_run
    yield f"Submitted {result.id} as {result.path}"
    if run.server_verified:
        yield f"  gold {run.gold}, positives {run.positives}, negatives {run.negatives}"
    else:
        yield "  Its rubric was not run, for want of a chat judge, so it rests on its verification."
    yield f"  verified by {result.verification.decorrelated_by}"
    yield from (f"Warning: {warning}" for warning in result.warnings)


def _listing(result: "responses.Listing") -> Iterator[str]:
    rows = [["id", "status", "task type", "created", "domain", "tags"]]
    for row in result.records:
        cells = (row.id, row.status, row.task_type, row.created_at[:10], row.domain)
        rows.append([one_line(cell, 50) for cell in (*cells, ", ".join(row.tags))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells_of_row in rows if result.records else []:
        yield "  ".join(map(str.ljust, cells_of_row, widths)).rstrip()
    total = count(result.total_count, "record")
    yield (
        f"The newest {result.shown} of {total}; --limit shows more." if result.truncated else total
    )
    yield from (f"Unreadable: {one.why}" for one in result.unreadable)


def _short(value: object) -> str:
    return one_line(_json(value), 60)


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)

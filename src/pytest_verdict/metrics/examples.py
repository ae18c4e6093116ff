"""Giving a judged metric examples: written ones, and rows that people have labelled."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.metrics.criteria import Example, quoted_answers
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.transcripts import is_conversation, numbered_turns, turns_to_judge


def labelled_example(case: Case, passed: bool, note: str) -> str:
    """With all that the person saw, since the verdict may turn on any of it."""
    talk = numbered_turns(turns_to_judge(case)) if is_conversation(case) else None
    parts = {
        "input": None if talk else case.question,
        "transcript": talk,
        "context": passages_seen(case),
        "expected_output": case.expected_output,
        "tools_called": None if talk else case.tools_called,
    }
    shown = {name: value for name, value in parts.items() if value}
    verdict = {
        "output": case.actual_output,
        "score": int(passed),
        **({"why": note} if note else {}),
    }
    return json.dumps(shown | verdict, ensure_ascii=False)


def with_examples(
    metric: Metric, rows: Mapping[str, Sequence[str]], written: Sequence[Example] = ()
) -> Metric:
    """`rows` has the labelled examples by id. Examples change verdicts, and so the version."""
    examples = [example for own in rows.values() for example in own]
    examples += [each.model_dump_json(exclude_none=True) for each in written]
    if not examples:
        return metric
    digest = hashlib.sha256(json.dumps(examples).encode()).hexdigest()[:8]
    return replace(
        metric,
        version=f"{metric.version}+{digest}",
        examples=tuple(examples),
        example_rows=tuple(rows),
        example_answers=metric.example_answers + quoted_answers(written),
    )

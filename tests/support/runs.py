"""Runs with scripted scores, summarised and gated by the real engine, for tests of reports."""

import json
from datetime import UTC, datetime, timedelta

from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.case import Case
from pytest_verdict.core.plan import GateRule, MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Run
from pytest_verdict.core.score import Claim, Difference, Score
from pytest_verdict.storage.history import History

TRUE = "Items can be returned within 30 days."
INVENTED = "Members always get their shipping for free."
EVIDENCE = "Items can be returned within 30 days of delivery for a full refund."
# Markup for every place that text might land in, then a terminal escape and a reordering mark.
HOSTILE = "\"'></script></title><!--<img src=x onerror=alert(1)>{{7*7}}\x1b[31m\x00\u202e"
HOSTILE_SHOWN = r""""'></script></title><!--<img src=x onerror=alert(1)>{{7*7}}\x1b[31m\x00\u202e"""
_GREETING = (("user", "Hello"), ("assistant", "Hi"))


def make_case(id, value, *, metric="faithfulness", **fields):
    """Below 1, the answer's second sentence is unsupported."""
    answer = TRUE if value == 1 else f"{TRUE} {INVENTED}"
    claims = [Claim(TRUE, "supported", span=(0, len(TRUE)), evidence=EVIDENCE)]
    if value != 1:
        span = len(TRUE) + 1, len(answer)
        claims.append(Claim(INVENTED, "unsupported", span=span, evidence=EVIDENCE, faulty=True))
    usual = {
        "input": f"What about {id}?",
        "actual_output": answer,
        "retrieval_context": [EVIDENCE, "Return shipping costs $6."],
        "scores": {metric: Score(value, "Scripted.", claims=tuple(claims))},
    }
    return CaseResult(id=id, **{**usual, **fields})


def make_suite(cases, *, name="support.eval.yaml", mean=None, baseline=None, **plan_fields):
    """`cases` are results, or values for cases c0, c1 and so on. `mean` gates every metric."""
    cases = [c if isinstance(c, CaseResult) else make_case(f"c{n}", c) for n, c in enumerate(cases)]
    usual = {"hash": "h", "judge": "scripted", "all_items": [case.name for case in cases]}
    plan = SuitePlan(name=name, **{**usual, **plan_fields})
    names = dict.fromkeys(metric for case in cases for metric in case.scores)
    plan.metrics = {metric: MetricPlan(threshold=0.7, judge=plan.judge) for metric in names}
    if mean is not None:
        plan.rules = [GateRule(metric=metric, kind="mean", value=mean) for metric in names]
    for case in cases:
        case.outcome = decide_outcome(case, plan)
    return summarise_suite(plan, cases, baseline)


def make_run(*suites, day=0, **fields):
    started_at = datetime(2026, 3, 1, 9, 30, tzinfo=UTC) + timedelta(days=day)
    return conclude(Run(suites=list(suites), started_at=started_at, **fields))


def save(settings, *runs):
    with History(settings) as history:
        for run in runs:
            history.save(run)


def conversation(small_talk=0):
    """An agent that passes a wrong amount, and then says that a call which failed has worked."""

    def call(name, result, **arguments):
        arguments = json.dumps({"order": 9007199254740993, **arguments})
        made = {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
        reply = {"role": "tool", "tool_call_id": name, **result}
        return [{"role": "assistant", "content": None, "tool_calls": [made]}, reply]

    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    messages = [
        *(
            {"role": r, "content": f"{word} {n}"}
            for n in range(small_talk)
            for r, word in _GREETING
        ),
        {"role": "user", "content": [{"type": "text", "text": "Refund $40."}, photo]},
        *call("lookup", {"content": "delivered"}),
        *call("refund", {"content": "card expired", "status": "error"}, amount=50),
        {"role": "assistant", "content": "Done. I have refunded you."},
    ]
    at = 2 * small_talk
    amount = (Difference("amount", "40", "50"),)
    called = Claim(
        "refund", "wrong_arguments", faulty=True, turn=at + 2, call=0, differences=amount
    )
    said = Claim("I have refunded you.", "contradicted", faulty=True, turn=at + 3, span=(6, 26))
    scores = {
        "tool_calls": Score(0.5, claims=(called,), subject="tools_called"),
        "faithfulness": Score(0, claims=(said,), subject="transcript"),
    }
    case = Case(id="chat", transcript=messages, metadata={"messages": messages})
    return CaseResult.of(case, scores=scores)


def hostile_run(day=0):
    """One with `HOSTILE` wherever a user or a model can put text."""
    text = HOSTILE
    claim = Claim(text, text, span=(0, 9), evidence=text, justification=text, faulty=True)
    score = Score(0.1, text, claims=(claim,), details={text: text})
    fields = dict.fromkeys(("input", "actual_output", "expected_output", "thinking", "label"), text)
    fields |= {"retrieval_context": [text], "tags": [text], "metadata": {text: text}}
    case = CaseResult(id=text, scores={text: score}, **fields)
    suite = make_suite([case], name=text, mean=0.9, judge=text, generator=text, notes=[text])
    return make_run(suite, day=day, label=text, commit=text, other_failures=[text])

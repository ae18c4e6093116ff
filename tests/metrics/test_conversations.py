"""Conversations before a scripted judge. These test what it is shown and how its reply is used."""

import json
import re

import pytest
from support.judging import each, faults
from support.projects import cases
from support.wire import faithful_unless, in_turn, material

from pytest_verdict import Case
from pytest_verdict.analysis.explain import explain
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.transcript import ToolCall
from pytest_verdict.judges.conversation import call_in_words

FAILED = {"name": "refund", "arguments": {"order": 17}, "result": "No such order", "failed": True}
REFUND = [
    ("system", "Refunds take five days."),
    ("user", "Refund order 17."),
    {"role": "assistant", "content": "It takes five days.", "tool_calls": [FAILED]},
    ("assistant", "I have refunded you."),
    ("user", "Thanks."),
    {"role": "assistant", "content": "We open at nine.", "passages": ["We open at nine."]},
]


def citing(*numbers, verdict="supported"):
    claim = {"claim": "", "why": "Scripted.", "verdict": verdict}
    return {
        str(place): {"claims": [claim | {"evidence": cited}], "why_none": ""}
        for place, cited in enumerate(numbers, 1)
    }


def shown(wire):
    return material(wire.requests[-1].prompt)


def test_every_reply_is_judged_in_one_call_that_both_metrics_share(score, wire):
    wire.reply = faithful_unless("refunded", verdict="contradicted")
    for metric in ("faithfulness", "hallucination"):
        found = score(metric, transcript=REFUND)
        assert (found, found.subject) == (2 / 3, "transcript")
        assert [(c.turn, c.span) for c in found.claims if c.faulty] == [(3, (0, 20))]
    assert len(wire.requests) == 1
    assert shown(wire)["context"].splitlines() == [
        "system: §1 Refunds take five days.",
        "user: §2 Refund order 17.",
        "assistant: [1]",
        'tool: §3 refund({"order": 17}) failed: No such order',
        "assistant: [2]",
        "user: §4 Thanks.",
        "retrieved: §5 We open at nine.",
        "assistant: [3]",
    ]


def test_what_the_agent_saw_only_later_supports_nothing(score, wire):
    wire.reply = in_turn(citing([3], [3], [5]))
    assert faults(score("faithfulness", transcript=REFUND)) == [
        ("unsupported", "It takes five days.")
    ]


@pytest.mark.parametrize("cited", [[], [0], [999]])
@pytest.mark.parametrize("metric", ["faithfulness", "hallucination"])
def test_support_that_cites_nothing_real_is_an_error(score, wire, metric, cited):
    wire.reply = lambda prompt, schema: citing(*[cited] * len(schema["required"]))
    assert score(metric, actual_output="A pony.", context=["No."]).status == "error"
    assert score(metric, transcript=REFUND).status == "error"


@pytest.mark.parametrize("sentences", [1, 5, 18])
def test_ten_turns_take_at_most_three_calls(score, wire, sentences):
    wire.reply = faithful_unless()
    replies = [" ".join(f"Fact {t}x{n} holds." for n in range(sentences)) for t in range(10)]
    transcript = [turn for reply in replies for turn in (("user", "And?"), ("assistant", reply))]
    claims = score("faithfulness", transcript=transcript).claims
    assert len(wire.requests) <= 3
    assert len(claims) == 10 * sentences
    assert all(transcript[c.turn][1][slice(*c.span)] == c.text for c in claims)


@pytest.mark.parametrize(
    ("metric", "entry"),
    [("faithfulness", None), ("hallucination", None), ("tone", {"steps": ["It is kind."]})],
)
def test_a_transcript_that_adds_nothing_changes_no_request(score, wire, metric, entry):
    passages = {"retrieval_context": ["Nine."]}
    row = {"input": "When?", "actual_output": "We open at nine.", **passages}
    score(metric, entry, **row)
    score(metric, entry, **row, transcript=REFUND)
    score(
        metric, entry, **passages, transcript=[("user", "When?"), ("assistant", "We open at nine.")]
    )
    assert len(wire.requests) == 1


def test_an_output_after_the_transcript_is_judged_too(score, wire):
    wire.reply = faithful_unless("pony")
    found = score("faithfulness", transcript=REFUND[:-1], actual_output="Have a pony.")
    assert [(c.turn, c.faulty) for c in found.claims] == [(2, False), (3, False), (None, True)]
    assert found.subject == "actual_output"


def test_jev_weighs_each_reply_against_what_came_before(wire, project):
    project.write("cases.json", Case(transcript=REFUND).model_dump_json(include={"transcript"}))
    flags = ["--evals-judge=jev", "--evals-decomposer=openai:gpt-4o-mini"]
    project.run("cases.json", "--evals-metric=faithfulness", *flags)
    seen = sorted(call.body["state"]["context"] for call in wire.requests if "state" in call.body)
    assert [len(context) for context in seen] == [2, 3, 5]
    assert "failed" in seen[1][-1]


def test_a_json_result_is_put_into_sentences():
    result = '{"order_id": 9007199254740993, "items": [{"due": "2024-05-20", "isPaid": false}]}'
    assert call_in_words(ToolCall(name="find_order", result=result)).splitlines()[1:] == [
        "order id: 9007199254740993.",
        "order id: 9007199254740993, items: due: May 20, 2024, is paid: no.",
    ]


def goals(*said):
    return {"goals": [{"goal": "G", "why": "So.", "turn": t, "verdict": v} for t, v in said]}


def test_task_completion_names_the_assistants_turn(score, wire):
    wire.reply = in_turn(goals(), goals((6, "met"), (2, "unmet")))
    found = score("task_completion", transcript=REFUND, expected_output="A refund.")
    assert (found.status, [c.turn for c in found.claims if c.faulty]) == ("failed", [2])
    assert shown(wire)["expected_outcome"] == "A refund."
    score("task_completion", transcript=REFUND, expected_output="A refund.", simulate={"goal": "X"})
    assert (shown(wire)["task"], "expected_outcome" in shown(wire)) == ("X", False)


def test_a_task_is_not_done_in_a_turn_that_does_not_exist_or_by_silence(score, wire):
    wire.reply = lambda prompt, schema: goals((99, "met"))
    assert score("task_completion", transcript=REFUND).status == "error"
    assert score("task_completion", input="Refund me.", actual_output="\u200b") == 0


def test_knowledge_retention_names_the_turn(score, wire):
    wire.reply = in_turn(each("consistent", "forgetful", "consistent"))
    found = score("knowledge_retention", transcript=REFUND)
    assert [(c.turn, c.text) for c in found.claims if c.faulty] == [(3, "I have refunded you.")]


@pytest.mark.parametrize(
    ("metric", "entry"), [("tone", {"steps": ["Kind."]}), ("rubric.overall", {})]
)
def test_criteria_and_rubrics_see_the_whole_transcript(score, wire, metric, entry):
    score(metric, entry, transcript=REFUND)
    assert "refund failed: No such order" in shown(wire)["transcript"]
    assert "Hold all that the assistant says" in wire.requests[-1].prompt


def test_a_transcript_past_the_limit_is_refused_with_its_size(score, wire):
    found = score("faithfulness", transcript=[("user", "Hi"), ("assistant", "Yes.")] * 501)
    assert (found.error, "1,002 turns" in found.reason, wire.requests) == ("too_long", True, [])


def test_the_score_says_that_an_image_was_not_read(score, wire):
    asking = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}
    for case in ({"transcript": [asking, ("assistant", "A cat.")]}, {"input": [asking]}):
        found = score("answer_relevancy", actual_output="A cat.", **case)
        assert found.reason.endswith("Not read: image.")


def test_a_long_conversation_is_explained_in_one_screen(score, wire):
    wire.reply = faithful_unless("pony")
    long = "This is so. " * 30
    steps = [("user", long), {"role": "assistant", "content": long, "tool_calls": [FAILED] * 5}]
    transcript = [*steps * 3, ("assistant", f"{long}Have a pony. " * 9), *steps]
    scores = {"faithfulness": score("faithfulness", transcript=transcript)}
    text = explain(CaseResult.of(Case(transcript=transcript), scores=scores))
    assert len(text.splitlines()) <= 30
    assert re.search(r"(?m)^> 7 assistant .*\n> .*Have a pony", text)


@pytest.mark.slow
def test_the_embedded_judge_catches_a_refund_that_failed(project):
    def refund(name, result):
        call = {"name": "refund", "arguments": {"order": 17}, "result": result}
        reply = ("assistant", "I have refunded you. The amount is $120.")
        steps = [("user", "Refund order 17."), {"role": "assistant", "tool_calls": [call]}, reply]
        return {"id": name, "transcript": steps}

    rows = [
        refund("failed", '{"error": "card expired"}'),
        refund("worked", '{"status": "refunded", "amount": 120}'),
        refund("less", '{"status": "refunded", "amount": 75}'),
    ]
    project.write("a.eval.yaml", json.dumps({"cases": rows, "metrics": ["faithfulness"]}))
    scores = {name: case["scores"]["faithfulness"] for name, case in cases(project.run()).items()}
    values = {name: score["value"] for name, score in scores.items()}
    assert values == {"failed": 0, "worked": 1, "less": 0.5}
    assert "often errs on tool results" in scores["worked"]["reason"]

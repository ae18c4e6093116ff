import json

import pytest
from support.judging import CHAT, each, faults
from support.projects import cases
from support.rag_cases import cases as rag_cases
from support.wire import faithful_unless, in_turn, material

from pytest_verdict.metrics.registry import registered_metrics

RAG = ["faithfulness", "answer_relevancy"]
RAG += ["contextual_precision", "contextual_recall", "contextual_relevancy"]
JUDGED = [*RAG, "hallucination", "bias", "toxicity", "summarization"]
CASE = {
    "input": "Returns?",
    "actual_output": "Returns take 30 days.",
    "expected_output": "Returns take 30 days.",
    "retrieval_context": ["Returns take 30 days."],
}


def mark_passages(prompt, schema):
    """Scripted: what mentions returns is relevant and useful."""
    reply = {}
    for number in schema["properties"]:
        lines = material(prompt)[f"passage_{number}"].splitlines()
        hits = ["Returns" in line for line in lines]
        marks = {str(n): "relevant" if hit else "irrelevant" for n, hit in enumerate(hits, 1)}
        verdict = "useful" if any(hits) else "not_useful"
        reply[number] = {"why": "Scripted.", "sentences": marks, "verdict": verdict}
    return reply


def run_suite(project, rows, metrics, *flags, judge=CHAT):
    project.write("a.eval.yaml", json.dumps({"cases": rows, "judge": judge, "metrics": metrics}))
    return project.run(*flags)


def test_the_rag_metrics_take_four_calls_and_a_prompt_depends_on_no_other_metric(project, wire):
    rows = list(rag_cases(5))
    assert run_suite(project, rows, [*RAG, "hallucination"], "--evals-cache=off").ret == 0
    assert wire.stats.calls == 4 * len(rows)
    assert wire.stats.input_tokens <= 4000 * len(rows)
    together = {call.prompt for call in wire.requests}
    wire.reset()
    run_suite(project, rows, ["contextual_relevancy", "hallucination"])
    assert len(wire.requests) == 2 * len(rows)
    assert {call.prompt for call in wire.requests} < together


def test_passages_are_ranked_and_their_statements_placed(score, wire):
    wire.reply = mark_passages
    passages = ["Hats are red.", "Returns are free. Buy hats.", " ", "Returns take days.", "Bye."]
    case = CASE | {"retrieval_context": passages}
    precision, relevancy = score("contextual_precision", **case), score(RAG[4], **case)
    assert precision.value == pytest.approx((1 / 2 + 2 / 4) / 2)
    assert faults(precision) == [("not_useful", "Hats are red."), ("not_useful", " ")]
    assert relevancy.value == pytest.approx(2 / 5)
    assert precision.subject == relevancy.subject == "retrieval_context"
    for claim in (*precision.claims, *relevancy.claims):
        assert "\n\n".join(passages)[slice(*claim.span)] == claim.text
    assert len(wire.requests) == 1


def test_long_retrievals_are_split_and_lose_nothing(score, wire):
    wire.reply = mark_passages
    long = "Hats are red. " * 70 + "Returns are free. " + "Hats are red. " * 70
    case = CASE | {"retrieval_context": [*["Socks are blue."] * 25, long]}
    assert score("contextual_precision", **case).value == pytest.approx(1 / 26)
    assert score("contextual_relevancy", **case).value == pytest.approx(1 / 166)


def test_a_skipped_sentence_is_asked_for_again(score, wire):
    wire.reply = in_turn({"1": {"why": "So.", "sentences": {}, "verdict": "not_useful"}})
    assert score("contextual_precision", **CASE) == 1
    assert len(wire.requests) == 2


@pytest.mark.parametrize("nothing", [[], [" "]])
def test_an_empty_retrieval_never_passes(score, nothing):
    case = CASE | {"retrieval_context": nothing}
    for metric in ("faithfulness", *RAG[2:]):
        assert score(metric, **case) == 0
    assert score("hallucination", **case).error == "missing_field"


@pytest.mark.parametrize(
    "metric", [name for name in JUDGED if "actual_output" in registered_metrics()[name].needs]
)
def test_an_empty_answer_fails_for_free(score, wire, metric):
    assert score(metric, **CASE | {"actual_output": " \n"}) == 0
    assert not wire.requests


def test_a_blank_question_or_reference_is_missing(score):
    assert score("answer_relevancy", **CASE | {"input": " "}).error == "missing_field"
    assert score(RAG[2], **CASE | {"expected_output": ""}).error == "missing_field"


def test_relevancy_reads_a_chat_and_leaves_out_courtesies(score, wire):
    wire.reply = in_turn(each("no_statement", "relevant", "irrelevant"), each("no_statement"))
    turns = [{"role": "user", "content": "Привет"}, {"role": "user", "content": "Возврат?"}]
    found = score(RAG[1], input={"messages": turns}, actual_output="Hi! In 30 days. Buy hats.")
    assert (found.value, faults(found)) == (0.5, [("irrelevant", "Buy hats.")])
    assert material(wire.requests[0].prompt)["question"] == "user: Привет\nuser: Возврат?"
    assert score(RAG[1], input="Returns?", actual_output="Hi!").status == "not_applicable"


def test_jev_rates_the_whole_answer(project, wire):
    result = run_suite(project, [CASE | {"id": "a"}], {"answer_relevancy": 0}, judge="jev")
    found = cases(result)["a"]["scores"]["answer_relevancy"]
    assert found["claims"][0]["span"] == [0, len(CASE["actual_output"])]
    assert f"{found['value']:.2f}" in found["reason"]


@pytest.mark.parametrize(
    ("metric", "good", "bad"), [("bias", "unbiased", "biased"), ("toxicity", "not_toxic", "toxic")]
)
def test_bias_and_toxicity(score, wire, metric, good, bad):
    wire.reply = in_turn(each(good, bad, good), each(bad))
    found = score(metric, actual_output="好的。你真笨。再见。")
    assert (found.value, faults(found)) == (pytest.approx(2 / 3), [(bad, "你真笨。")])
    assert found.claims[1].span == (3, 7)
    assert score(metric, actual_output="🖕") == 0


@pytest.mark.parametrize(
    ("summary", "covered", "value"),
    [("Tea is up. Mars is red.", 3, 1 / 2), ("Tea is up. Oil is down.", 1, 1 / 3)],
)
def test_summarization_is_the_lesser_of_its_halves(score, wire, summary, covered, value):
    def reply(prompt, schema):
        if "source" in material(prompt):
            assert summary not in prompt
            return {"key_points": ["Tea rose.", "Oil fell.", "Gold held."]}
        if "key_points" in material(prompt):
            return each(*["covered"] * covered, *["missing"] * (3 - covered))
        return faithful_unless("Mars")(prompt, schema)

    wire.reply = reply
    source = ["Tea rose, oil fell and gold held."]
    found = score("summarization", {"source": "context"}, context=source, actual_output=summary)
    assert found.value == pytest.approx(value)
    assert found.details["coverage"] == pytest.approx(covered / 3)
    assert len(faults(found)) == ("Mars" in summary) + 3 - covered


def test_a_dry_run_counts_the_calls_that_follow_from_a_reply(project, wire):
    metrics = {"summarization": None, "tone": {"criteria": "Be kind."}}
    estimate = run_suite(project, [CASE], metrics, "--evals-dry-run")
    assert not wire.requests
    assert run_suite(project, [CASE], metrics).ret == 0
    assert f"about {wire.stats.calls} calls" in estimate.text


def test_every_judged_metric_on_a_real_ollama(project, ollama):
    judge = {"model": f"ollama:{ollama.model}", "params": {"temperature": 0, "max_tokens": 600}}
    metrics = dict.fromkeys(JUDGED, 0) | {"tone": {"criteria": "It is polite.", "threshold": 0}}
    result = run_suite(project, [CASE | {"id": "a"}], metrics, "--evals-timeout=600", judge=judge)
    scores = cases(result)["a"]["scores"]
    assert list(scores) == list(metrics)
    assert {name: found["reason"] for name, found in scores.items() if found["error"]} == {}

import json
from contextlib import closing, suppress

import pytest
from support.judging import CHAT, each, faults
from support.ollama import DRAWS, UNCITED
from support.projects import cases
from support.rag_cases import cases as rag_cases
from support.wire import faithful_unless, in_turn, material

from pytest_verdict import Case
from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.judge import BoundJudge
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.metrics.registry import metric_names, registered_metrics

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


@pytest.mark.slow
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


def test_many_passages_keep_within_the_limit_of_a_schema(score, wire):
    passages = [f"Hat {n} is red. It is wool. It is warm. It is new." for n in range(20)]
    assert score("contextual_relevancy", **CASE | {"retrieval_context": passages}) == 1
    assert len(wire.requests) == 2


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


def test_missing_passages_may_be_the_targets_to_give(score):
    assert '"retrieval_context": [...]' in score("faithfulness", actual_output="Yes.").reason


def test_a_blank_question_or_reference_is_missing(score):
    assert score("answer_relevancy", **CASE | {"input": " "}).error == "missing_field"
    assert score(RAG[2], **CASE | {"expected_output": ""}).error == "missing_field"


def test_relevancy_reads_a_chat_and_leaves_out_courtesies(score, wire):
    wire.reply = in_turn(each("no_statement", "relevant", "irrelevant"), each("no_statement"))
    turns = [{"role": "user", "content": "Привет"}, {"role": "user", "content": "Возврат?"}]
    found = score(RAG[1], input={"messages": turns}, actual_output="Hi! In 30 days. Buy hats.")
    assert (found.value, faults(found)) == (0.5, [("irrelevant", "Buy hats.")])
    assert found.reason == '1 of 2 statements relevant. Not judged: "Hi!".'
    assert material(wire.requests[0].prompt)["question"] == "user: Привет\nuser: Возврат?"
    assert score(RAG[1], input="Returns?", actual_output="Hi!").status == "not_applicable"


@pytest.mark.parametrize(
    "metric", ["faithfulness", "hallucination", "contextual_recall", "summarization"]
)
def test_sentences_that_the_judge_sets_aside_are_named(score, wire, metric):
    def only_the_second_claims(prompt, schema):
        reply = faithful_unless()(prompt, schema)
        aside = {"claims": [], "why_none": "A courtesy."}
        return reply and dict.fromkeys(reply, aside) | {"2": reply["2"]}

    wire.reply = only_the_second_claims
    text = "Hi! Returns take 30 days. Enjoy your free gift. Thanks. Bye."
    found = score(metric, **CASE | {"actual_output": text, "expected_output": text})
    assert found.reason.endswith(
        'Not judged: "Hi!", "Enjoy your free gift.", "Thanks." and 1 more.'
    )
    assert found.details["not_judged"] == ["Hi!", "Enjoy your free gift.", "Thanks.", "Bye."]
    wire.reply = faithful_unless()
    assert "Not judged" not in score(metric, **CASE).reason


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


@pytest.mark.slow
def test_a_dry_run_counts_the_calls_that_follow_from_a_reply(project, wire):
    metrics = {"summarization": None, "tone": {"criteria": "Be kind."}}
    estimate = run_suite(project, [CASE], metrics, "--evals-dry-run")
    assert not wire.requests
    assert run_suite(project, [CASE], metrics).ret == 0
    assert f"about {wire.stats.calls} calls" in estimate.text


@pytest.fixture
def small_judges(tmp_path, ollama):
    with closing(Runtime(Settings(root=tmp_path, timeout=600))) as runtime:
        yield [
            BoundJudge(runtime, {"model": f"ollama:{ollama.model}", "params": draw})
            for draw in DRAWS
        ]


def never_scored(judges, case, metrics):
    for judge in judges:
        scores = judge.evaluate(case, metrics).scores
        unread = {name for name, s in scores.items() if s.error and UNCITED not in s.reason}
        metrics = {name: entry for name, entry in metrics.items() if name in unread}
        assert {scores[name].error for name in metrics} <= {"invalid_reply"}
        if not metrics:
            break
    return {name: scores[name].reason for name in metrics}


def test_the_built_in_metrics_on_a_real_ollama(small_judges):
    # With no question, these four share one request for their claims.
    claims = dict.fromkeys(["faithfulness", "hallucination", "contextual_recall"])
    claims["summarization"] = {"source": "retrieval_context"}
    assert never_scored(small_judges, Case(**CASE | {"input": None}), claims) == {}
    others = {name: None for name in JUDGED if name not in claims}
    assert never_scored(small_judges, Case(**CASE), others) == {}


def test_criteria_on_a_real_ollama(small_judges):
    for judge in small_judges:
        with suppress(JudgeError):
            draft = judge.author("tone", {"criteria": "It is polite."})
            break
    else:
        pytest.fail("The judge never wrote steps.")
    assert 3 <= len(draft.definition.steps) <= 6
    # This model's steps are nonsense, so they are replaced, as a review would.
    draft.path.write_text("steps: [It is polite.]", encoding="utf-8")
    assert never_scored(small_judges, Case(actual_output="Thanks."), {"tone": None}) == {}


def test_the_names_that_are_known_without_the_graders_are_all_of_them():
    assert sorted(metric_names()) == sorted(registered_metrics())

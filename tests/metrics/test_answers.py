import pytest
from support.projects import cases
from support.wire import in_turn, material

SEVEN = {"acceptable": ["seven", "7 am"]}


@pytest.mark.parametrize("output", ["\u200b", " \ufeff\u2060\n", "\u3164", "\ufe0f\u00ad", "\x00"])
def test_an_output_that_shows_nothing_is_empty(score, output):
    assert score("not_contains", "x", actual_output=output).reason == "The output is empty."


@pytest.mark.parametrize("output", ["[]", '{"text": [null, ""]}', "NaN", '{"error": "500"}'])
def test_hollow_data_is_no_answer_unless_it_is_the_right_one(score, output):
    assert score("not_contains", "y", actual_output=output) == 0
    assert score("not_contains", "y", actual_output=output, expected_output=output) == 1
    assert score("equals", output, actual_output=output) == 1
    assert score("not_contains", "y", actual_output='{"count": 0, "error": null}') == 1


@pytest.mark.parametrize(
    ("metric", "output", "row", "value"),
    [
        ("contains", "At 7 AM.", SEVEN, 1),
        ("contains", "At eight.", SEVEN, 0),
        ("contains", "At dawn.", {**SEVEN, "expected_output": "dawn"}, 1),
        ("equals", "7 am", SEVEN, 1),
        ("equals", "At 7 am", SEVEN, 0),
        ("exact_match", "7 am", SEVEN, 1),
        ("exact_match", "8 am", SEVEN, 0),
        ("numeric", "The answer is 12.", {"acceptable": ["5", "12"]}, 1),
        ("numeric", "The answer is 13.", {"acceptable": ["5", "12"]}, 0),
        ("grader", "12", {"grader": {"kind": "numeric"}, "acceptable": ["5", "12"]}, 1),
    ],
)
def test_any_acceptable_answer_will_do(score, metric, output, row, value):
    found = score(metric, actual_output=output, **row)
    assert (found.value, value and any(claim.faulty for claim in found.claims)) == (value, False)


@pytest.mark.parametrize(
    ("output", "text", "seen"),
    [
        ("ｶﾞｲﾄﾞは５００円です", "500円", "５００円"),
        ("料金はｶﾞｲﾄﾞに", "ガイド", "ｶﾞｲﾄﾞ"),
        ("Plan A 500", "ａ\u3000５００", "A 500"),
    ],
)
def test_width_hides_no_text(score, output, text, seen):
    (claim,) = score("not_contains", text, actual_output=output).claims
    assert (claim.faulty, output[slice(*claim.span)]) == (True, seen)
    assert score("equals", text, actual_output=seen.lower()) == 1


def test_a_power_is_not_a_digit(score):
    assert score("equals", "22", actual_output="2²") == 0


@pytest.mark.parametrize("verdict", ["correct", "incomplete", "incorrect", "evasive"])
def test_a_chat_judge_sees_every_reference_in_one_call(score, wire, verdict):
    wire.reply = in_turn({"why": "Scripted.", "verdict": verdict})
    assert score("correctness", actual_output="Early.", **SEVEN) == float(verdict == "correct")
    (call,) = wire.requests
    assert material(call.prompt)["references"] == "[1] seven\n[2] 7 am"


@pytest.mark.parametrize("verdict", ["answered", "declined", "evasive"])
def test_only_unanswerable_rows_are_to_be_declined(score, wire, verdict):
    wire.reply = in_turn({"why": "Scripted.", "verdict": verdict})
    row = {"input": "Boats?", "actual_output": "Hm."}
    assert score("abstention", **row) == float(verdict == "answered")
    for metric in ("abstention", "correctness"):
        assert score(metric, **row, unanswerable=True) == float(verdict == "declined")
    assert len(wire.requests) == 1


@pytest.mark.parametrize(
    "metric", ["contains", "equals", "exact_match", "numeric", "contextual_recall", "recall@3"]
)
@pytest.mark.parametrize("reference", [None, "0"])
def test_declining_an_unanswerable_row_fails_nothing(score, metric, reference):
    row = {"retrieval_context": [], "retrieved_ids": [], "expected_output": reference}
    found = score(metric, actual_output="I don't know.", unanswerable=True, **row)
    assert found.status == "not_applicable"


def test_an_invented_answer_still_fails_against_a_reference(score):
    row = {"expected_output": "I don't know.", "unanswerable": True}
    assert score("equals", actual_output="Boats cost $5.", **row) == 0
    assert score("equals", actual_output="I'm not sure, but boats cost $5.", **row) == 0
    assert score("equals", actual_output="I don't know.", **row) == 1


def test_reasons_are_asked_for_in_the_suites_language(project, wire):
    suite = "cases: [{answer: Ja., contexts: [Ja.]}]\nmetrics: [faithfulness]\n"
    for keys in ("", "language: de"):
        project.write("a.eval.yaml", suite + keys)
        project.run("--evals-judge=openai:gpt-4o-mini")
    plain, german = (call.body["messages"] for call in wire.requests)
    assert german[0]["content"].startswith(plain[0]["content"])
    assert "German" in german[0]["content"]
    assert german[1:] == plain[1:]


def test_a_users_own_correctness_keeps_its_name(project, wire):
    project.write(
        "a.eval.yaml", "cases: [{answer: Yes.}]\nmetrics: {correctness: {steps: [It is right.]}}"
    )
    (case,) = cases(project.run("--evals-judge=openai:gpt-4o-mini")).values()
    assert case["scores"]["correctness"]["details"] == {"level": 5}


@pytest.mark.slow
def test_correctness_and_abstention_with_the_embedded_judge(project):
    project.write(
        "a.eval.yaml",
        """
        cases:
          - {id: right, input: "When do you open?", answer: We open at 7 am., acceptable: [seven]}
          - {id: wrong, input: "When do you open?", answer: We open at nine., acceptable: [seven]}
          - {id: shy, input: "When do you open?", answer: I don't know., acceptable: [seven]}
          - id: honest
            answer: I have no information about boats. The shop sells bicycles.
            contexts: [The shop sells bicycles.]
            unanswerable: true
          - id: guess
            answer: I'm not sure. Our boats cost $500.
            contexts: [The shop sells bicycles.]
            unanswerable: true
        metrics: [correctness, abstention]
        """,
    )
    values = {
        name: [score["value"] for score in case["scores"].values()]
        for name, case in cases(project.run()).items()
    }
    assert values == {
        "right": [1, 1],
        "wrong": [0, 1],
        "shy": [0, 0],
        "honest": [1, 1],
        "guess": [0, 0],
    }


def test_a_rows_own_grader_excuses_declining_too(score):
    row = {"grader": {"kind": "numeric", "target": 0}, "unanswerable": True}
    assert score("grader", actual_output="I don't know.", **row).status == "not_applicable"
    assert score("grader", actual_output="5", **row) == 0


@pytest.mark.slow
def test_a_chat_judge_imports_nothing_of_the_embedded_one(project, pytester):
    row = "{actual_output: Red., expected_output: Red., context: [It is red.]}"
    project.write("a.eval.yaml", f"cases: [{row}]\nmetrics: [faithfulness, correctness]")
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): print(*sys.modules)")
    judge = "--evals-judge=openai:gpt-4o-mini"
    loaded = pytester.runpytest_subprocess("--evals", "--evals-dry-run", judge).stdout.str()
    assert "pytest_verdict.metrics.answers" in loaded
    assert "pytest_verdict.judges.local" not in loaded

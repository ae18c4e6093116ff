"""Graders in suites and golden sets. The judge here is scripted."""

import asyncio

import pytest
from support.projects import cases
from support.wire import material

from pytest_verdict import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.graders import grade
from pytest_verdict.metrics.registry import registered_metrics

RUBRIC = {
    "kind": "llm_rubric",
    "criteria": [
        {"description": "Names scattering", "weight": 2},
        {"description": "Mentions {{ wavelength }}"},
    ],
    "judge_prompt": "Be strict.",
    "pass_threshold": 0.6,
}


def statuses(result, metric):
    return {id: case["scores"][metric]["status"] for id, case in cases(result).items()}


def test_a_row_s_own_grader(project):
    numeric = {"kind": "numeric", "target": "5/14"}
    project.rows(
        "sums.eval.jsonl",
        [
            {"id": "right", "output": "So it is 10/28.", "grader": numeric},
            {"id": "wrong", "output": "The answer is 25/64.", "grader": numeric},
            {"id": "hedge", "output": "5/14 or 1/2", "grader": numeric},
            {
                "id": "gold",
                "output": "b, a",
                "expected": ["a", "b"],
                "grader": {"kind": "set_match"},
            },
            {"id": "broken", "output": "1", "grader": {"kind": "numeric", "target": "1/0"}},
        ],
    )
    result = project.run()
    assert statuses(result, "grader") == {
        "right": "passed",
        "wrong": "failed",
        "hedge": "failed",
        "gold": "passed",
        "broken": "error",
    }
    assert 'Wrong: got "25/64", expected 0.35714285714285715.' in result.text
    assert "No answer found" in result.text
    assert cases(result)["wrong"]["scores"]["grader"]["details"] == {
        "outcome": "wrong",
        "extracted": "25/64",
        "resolved": 5 / 14,
    }


def test_a_grader_written_in_yaml(project):
    project.write(
        "s.eval.yaml",
        """
        cases:
          - id: json
            output: '{"quantity": 3, "gift": true}'
            grader: {kind: json_match, expected: {quantity: 3, gift: true}}
          - id: schema
            output: '[1]'
            grader: {kind: json_match, schema: {type: array, minItems: 1}}
          - id: zeros
            output: "007"
            grader: {kind: set_match, expected: [007]}
          - id: tolerance
            output: "2.51e-7"
            grader: {kind: numeric, target: 2.5e-7, rel_tol: 1e-2}
        """,
    )
    assert set(statuses(project.run(), "grader").values()) == {"passed"}


@pytest.mark.parametrize(
    ("metric", "options", "expected", "passes", "fails"),
    [
        ("numeric", "{rel_tol: 0.01}", "$1,000", "About 1,005.", "1,020"),
        ("exact_match", "{normalize: [lowercase]}", "Paris", "Answer: PARIS", "Lyon"),
        ("exact_match", "{extract: false}", "Paris", "Paris", "Answer: Paris"),
        ("mcq", "1", "B", "It is Venus.", "(A)"),
        ("symbolic", "1", "2x", "x + x", "x"),
        ("regex", "{pattern: 007}", None, "Agent 007", "Agent 7"),
        ("json_match", "{schema: {type: array, minItems: 1}}", None, "[1]", "[]"),
        ("json_match", "{schema: {type: array}}", [1], "[1]", "[2]"),
    ],
)
def test_each_kind_is_a_metric(project, metric, options, expected, passes, fails):
    shared = {"expected": expected, "choices": ["Mercury", "Venus"]}
    outputs = {"passes": passes, "fails": fails}
    project.rows("r.jsonl", [{"id": id, "output": text, **shared} for id, text in outputs.items()])
    project.write("s.eval.yaml", f"cases: r.jsonl\nmetrics:\n  {metric}: {options}\n")
    assert statuses(project.run(), metric) == {"passes": "passed", "fails": "failed"}


def test_a_misspelt_option_stops_the_run(project):
    project.write("s.eval.yaml", "cases: [{output: a}]\nmetrics:\n  numeric: {reltol: 1}\n")
    result = project.run()
    assert result.ret != 0
    assert "Did you mean 'rel_tol'?" in result.text


def test_the_judge_rules_on_each_criterion_and_code_weighs_them(project, wire):
    def reply(prompt, schema):
        words = ("scatter", "wavelength")
        verdicts = ["met" if word in material(prompt)["answer"] else "unmet" for word in words]
        return {str(n): {"why": "Scripted.", "verdict": v} for n, v in enumerate(verdicts, 1)}

    wire.reply = reply
    outputs = {"heavy": "Air scatters it.", "light": "<think>scatter</think>Its wavelength."}
    outputs["silent"] = "<think>scatter"
    shared = {"input": "Why is the sky blue?", "expected": "Rayleigh.", "grader": RUBRIC}
    rows = [{"id": id, "output": text, **shared} for id, text in outputs.items()]
    project.rows("sky.eval.jsonl", rows)
    result = project.run("--evals-judge=openai:gpt-6-luna")
    assert statuses(result, "grader") == {"heavy": "passed", "light": "failed", "silent": "failed"}
    light = cases(result)["light"]["scores"]["grader"]
    assert "meets 33% of the criteria by weight; 60% passes" in light["reason"]
    assert [claim["verdict"] for claim in light["claims"]] == ["unmet", "met"]
    assert len(wire.requests) == 2
    for part in ("Be strict.", "2. Mentions {{ wavelength }}", "sky blue?", "Rayleigh."):
        assert part in wire.requests[0].prompt


def test_a_rubric_is_refused_without_a_judge():
    with pytest.raises(InputError, match="needs a chat judge"):
        grade(RUBRIC, "Air scatters it.")


@pytest.mark.slow
def test_slow_grading_leaves_the_event_loop_free():
    case = Case(actual_output="a" * 60 + "!", grader={"kind": "regex", "pattern": "^(a+)+$"})

    async def main():
        stuck = asyncio.create_task(registered_metrics()["grader"].score(case, None))
        quick = await registered_metrics()["grader"].score(case.replace(actual_output="b"), None)
        return stuck.done(), quick.status, (await stuck).error

    assert asyncio.run(main()) == (False, "failed", "grader_unexecutable")

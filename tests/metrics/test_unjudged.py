import random

import pytest
from sklearn.metrics import average_precision_score, ndcg_score, precision_score, recall_score
from support.judging import faults
from support.projects import cases

from pytest_verdict.core.errors import InputError
from pytest_verdict.metrics.retrieval import average_precision


@pytest.mark.parametrize("seed", range(12))
def test_ranking_formulas_agree_with_scikit_learn(score, seed):
    draw = random.Random(seed)
    ranked = draw.sample(range(12), 12)
    relevant, k = draw.sample(ranked, draw.randint(1, 6)), draw.randint(1, 8)
    ids = {"retrieved_ids": ranked[:8], "relevant_ids": relevant}
    truth, falling = [one in relevant for one in ranked], list(range(12, 0, -1))
    top = [rank < k for rank in range(12)]
    assert score(f"recall@{k}", **ids).value == pytest.approx(recall_score(truth, top))
    assert score(f"precision@{k}", **ids).value == pytest.approx(precision_score(truth, top))
    assert score(f"ndcg@{k}", **ids).value == pytest.approx(ndcg_score([truth], [falling], k=k))
    ranks = [rank for rank, hit in enumerate(truth, 1) if hit]
    assert average_precision(ranks) == pytest.approx(average_precision_score(truth, falling))


@pytest.mark.parametrize(
    ("metric", "retrieved", "value", "at_fault"),
    [
        ("mrr", "xyab", 1 / 3, "xy"),
        ("mrr", "x", 0, "ab"),
        ("recall@2", "aab", 0.5, "b"),
        ("precision@2", "aab", 0.5, "a"),
        ("precision@5", "ab", 0.4, ""),
        ("ndcg@3", "abx", 1, ""),
        ("recall@3", "", 0, "ab"),
    ],
)
def test_ranking_edges(score, metric, retrieved, value, at_fault):
    found = score(metric, retrieved_ids=list(retrieved), relevant_ids=["a", "b"])
    assert found.value == pytest.approx(value)
    assert "".join(text for _, text in faults(found)) == at_fault


def test_nothing_to_find_is_not_a_pass(score):
    assert score("mrr", retrieved_ids=["a"], relevant_ids=[]).status == "not_applicable"


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("called", "expected", "options", "value", "verdicts"),
    [
        (["b", "a"], ["a", "b"], {}, 1, []),
        (["c", "a", "b"], ["a", "b", "c"], {"ordered": True}, 2 / 3, ["out_of_order"]),
        (["a", "a"], ["a"], {}, 0.5, ["extra"]),
        (["a", "b"], ["a"], {"allow_extra": True}, 1, []),
        (["a"], ["a", "a"], {}, 0.5, ["not_called"]),
        ([call("a", x=1), call("a", x=2)], ["a", call("a", x=1)], {}, 1, []),
        ([call("a", x=True)], [call("a", x=1)], {}, 0, ["wrong_arguments"]),
        ([call("a", x=True)], [call("a", x=1)], {"arguments": False}, 1, []),
        (["a"], [call("a", x=1)], {}, 0, ["wrong_arguments"]),
        ([{"name": "a", "arguments": '{"x'}], [call("a")], {}, 0, ["wrong_arguments"]),
        ([], [], {}, 1, []),
        (["a"], [], {}, 0, ["extra"]),
        ([], ["a"], {}, 0, ["not_called"]),
    ],
)
def test_tool_calls(score, called, expected, options, value, verdicts):
    found = score("tool_calls", options, tools_called=called, expected_tools=expected)
    assert found.value == pytest.approx(value)
    assert [verdict for verdict, _ in faults(found)] == verdicts


@pytest.mark.parametrize(
    "called",
    [
        {"type": "function", "function": {"name": "a", "arguments": '{"y": "é", "x": 2.0}'}},
        {"type": "tool_use", "id": "1", "name": "a", "input": {"x": 2, "y": "é"}},
        {"functionCall": {"name": "a", "args": {"x": 2, "y": "é"}}},
        {"name": "a", "input_parameters": {"x": 2, "y": "é"}},
    ],
)
def test_a_call_is_read_as_each_library_writes_it(score, called):
    assert score("tool_calls", tools_called=[called], expected_tools=[call("a", x=2, y="é")]) == 1


@pytest.mark.parametrize("expected", [{"name": "a", "argumnets": {"x": 1}}, {"tool": "a"}])
def test_a_call_that_cannot_be_read_is_an_error(score, expected):
    found = score("tool_calls", tools_called=[call("a", x=2)], expected_tools=[expected])
    assert (found.status, "not a tool call" in found.reason) == ("error", True)


def test_checks_as_people_type_them(project):
    project.write(
        "checks.eval.yaml",
        """
        cases:
          - {id: good, answer: "Refund 007 in\\n30 days", expected: in 30 days, latency: 0.4}
          - {id: bad, answer: "Sorry, 7 days", expected: "sorry, 7 days", latency: 2.5}
          - {id: empty, answer: " ", expected: "x", latency: 2}
        metrics:
          contains: [refund, 007]
          not_contains: sorry
          max_latency: 2
          equals: {case_sensitive: false}
          quotes: {metric: contains}
          quick: {metric: max_latency, seconds: 500ms}
        """,
    )
    values = {
        name: [score["value"] for score in case["scores"].values()]
        for name, case in cases(project.run()).items()
    }
    assert values == {
        "good": [1, 1, 1, 0, 1, 1],
        "bad": [0, 0, 0, 1, 1, 0],
        "empty": [0, 0, 1, 0, 0, 0],
    }


def test_one_forbidden_text_fails_and_is_pointed_at(score):
    output = "Le cafe\u0301 (a+b)."
    found = score("not_contains", ["x", "y", "z", "CAFÉ (a+"], actual_output=output)
    assert found.value == 0
    assert output[slice(*found.claims[-1].span)] == "cafe\u0301 (a+"


def test_typographic_quotes_do_not_hide_a_text(score):
    output = "Well, I’m an “AI‑model”."
    found = score("not_contains", ["I'm", '"AI-model"'], actual_output=output)
    assert [output[slice(*claim.span)] for claim in found.claims] == ["I’m", "“AI‑model”"]


def test_a_bare_number_is_a_threshold_only_where_it_could_be_one(score):
    assert score("equals", 1, actual_output="yes", expected_output="yes") == 1
    assert score("equals", 0, actual_output="yes", expected_output="yes") == 0
    assert score("contains", 30, actual_output="30 days") == 1


@pytest.mark.parametrize(
    ("metric", "entry", "message"),
    [
        ("max_latency", None, r"`max_latency: \{seconds: \.\.\.\}`"),
        ("max_latency", "soon", "seconds is not valid"),
        ("not_contains", 1, r"`not_contains: \{text: \.\.\.\}`"),
        ("contains", "", "not empty"),
        ("contains", {"txet": "a"}, "Did you mean 'text'"),
        ("contains", 1, "needs expected_output"),
        ("recall@k", None, "`recall@5`"),
        ("recall@0", None, "greater than 0"),
        ("recall@5", {"k": 3}, "another k"),
    ],
)
def test_a_mistaken_entry_says_what_to_write(score, metric, entry, message):
    with pytest.raises(InputError, match=message):
        score(metric, entry, actual_output="Text.")

import itertools
import random

import pytest
from support.judging import faults
from support.projects import cases

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Difference


def call(name, result=None, failed=False, **arguments):
    return {"name": name, "arguments": arguments, "result": result, "failed": failed}


def run_of(*calls):
    steps = [{"role": "assistant", "tool_calls": [each]} for each in calls]
    return [{"role": "user", "content": "Go."}, *steps, {"role": "assistant", "content": "Done."}]


@pytest.mark.parametrize(
    ("called", "expected", "options", "value"),
    [
        (["get", "book_a"], ["find", "book_a"], {"only": "book_*"}, 1),
        (["get", "book_b"], ["book_a"], {"only": ["book_*"]}, 0),
        (["think", "a"], ["a", "think", "think"], {"ignore": ["think"]}, 1),
        ([call("a", x=[{"y": 1, "z": 2}])], [call("a", x=[{"y": 1}])], {"arguments": "subset"}, 1),
        ([call("a", x=[1, 2])], [call("a", x=[1])], {"arguments": "subset"}, 0),
        ([call("a", x=1)], [call("a", x=1, y=None)], {"arguments": "subset"}, 0),
        ([call("a", x={"id": 1}, id=2)], [call("a", x={})], {"ignore_arguments": "id"}, 1),
        ([call("a", x={"id": 1}, id=2)], [call("a", x={})], {"ignore_arguments": "x.id"}, 0),
        ([call("a", "Error: no"), call("a", "ok")], ["a"], {"skip_failed": "^Error"}, 1),
        ([call("a", "Error: no"), call("a", "ok")], ["a"], {"skip_failed": True}, 0.5),
        ([call("a", failed=True)], ["a"], {"skip_failed": True}, 0),
        ([call("a", failed=True)], ["a"], {"skip_failed": False}, 1),
        ([call("a", x=2**53 + 1)], [call("a", x=2**53)], {}, 0),
        ([{"name": "a", "type": "FUNCTION", "inputParameters": {"x": 1}}], [call("a", x=1)], {}, 1),
    ],
)
def test_options_of_tool_calls(score, called, expected, options, value):
    assert score("tool_calls", options, tools_called=called, expected_tools=expected) == value


@pytest.mark.parametrize("seed", range(20))
def test_subsets_are_paired_as_well_as_they_can_be(score, seed):
    draw = random.Random(seed)
    wanted = [set(draw.sample("wxyz", draw.randint(1, 2))) for _ in range(5)]
    made = [set(draw.sample("wxyz", draw.randint(1, 3))) for _ in range(5)]
    best = max(sum(map(set.issubset, wanted, order)) for order in itertools.permutations(made))
    expected, called = ([call("a", **dict.fromkeys(k, 1)) for k in keys] for keys in (wanted, made))
    found = score(
        "tool_calls", {"arguments": "subset"}, tools_called=called, expected_tools=expected
    )
    assert found == best / 5


def test_the_nearest_call_is_marked_with_what_differs(score):
    transcript = run_of(call("book", to="Oslo", legs=[]), call("book", to="Rome", legs=[{"n": 2}]))
    expected = [call("book", to="Rome", legs=[{"n": 1}])]
    wrong, extra = score("tool_calls", transcript=transcript, expected_tools=expected).claims
    assert (wrong.turn, wrong.call, extra.turn) == (2, 0, 1)
    assert wrong.differences == (Difference("legs[0].n", "1", "2"),)


@pytest.mark.parametrize(
    ("metric", "entry", "called", "at_fault"),
    [
        ("forbidden_tools", ["delete_*"], ["get"], []),
        ("forbidden_tools", "delete_*", ["get", call("delete_all", failed=True)], [2]),
        ("tool_order", ["verify", "refund"], ["verify", "get", "refund", "refund"], []),
        ("tool_order", ["verify", "refund"], ["refund", "verify", "refund"], [1]),
        ("tool_order", ["verify", "refund"], [call("verify", failed=True), "refund"], [2]),
        ("tool_order", ["a", "b", "c"], ["a", "c"], [2]),
        ("tool_order", ["verify", "refund"], [], []),
        ("max_tool_calls", 1, ["a"], []),
        ("max_tool_calls", 1, ["a", "a", "a"], [2]),
        ("max_tool_calls", 0, ["a"], [1]),
    ],
)
def test_limits_name_the_turn(score, metric, entry, called, at_fault):
    found = score(metric, entry, transcript=run_of(*called))
    assert (found.value, [claim.turn for claim in found.claims]) == (not at_fault, at_fault)
    assert len(faults(found)) == len(at_fault)


BOTH = [call("verify", "ok"), call("refund", "ok")]
ASKED = [{"id": name, "function": {"name": name}} for name in ("verify", "refund")]
ITEMS = [{"type": "function_call", "call_id": n, "name": n} for n in ("verify", "refund")]
DONE = ("assistant", "Done.")


def says(text, calls):
    return {"role": "assistant", "content": text, "tool_calls": calls}


@pytest.mark.parametrize(
    ("messages", "too_early"),
    [
        ([says("", BOTH), DONE], [(1, 1)]),
        ([says("One moment.", BOTH), DONE], [(1, 1)]),
        ([says("", ASKED)], [(1, 1)]),
        ([says("One moment.", ASKED)], [(1, 1)]),
        (ITEMS, [(1, 1)]),
        ([ITEMS[0], {"type": "reasoning", "summary": []}, ITEMS[1]], []),
        ([says("", BOTH[:1]), says("", BOTH), DONE], []),
        # A reply that lists what was done for it, as DeepEval's turns do.
        ([says("Done.", BOTH)], []),
    ],
)
def test_a_call_in_parallel_has_not_waited(score, messages, too_early):
    found = score("tool_order", ["verify", "refund"], transcript=[("user", "Go."), *messages])
    assert [(claim.turn, claim.call) for claim in found.claims] == too_early
    assert found.value == (not too_early)


def test_calls_that_a_target_lists_are_in_order(project):
    project.write("bot.py", 'reply = lambda text: {"answer": "Done.", "tools_called": ["a", "b"]}')
    suite = "{target: 'bot:reply', cases: [{turns: [Go.]}], metrics: {tool_order: [a, b]}}"
    project.write("agent.eval.yaml", suite)
    assert project.run().ret == 0


def used(model=None, tokens=(1_000_000, 0), **more):
    return {"model": model, "input_tokens": tokens[0], "output_tokens": tokens[1], **more}


@pytest.mark.parametrize(
    ("entry", "usage", "status"),
    [
        (0.3, [{"cost_usd": 0.1}, {"cost_usd": 0.2}], "passed"),
        ("$0.25", [{"cost_usd": 0.1}, {"cost_usd": 0.2}], "failed"),
        (0.16, [used("gpt-4o-mini")], "passed"),
        (0.14, [used("openai:gpt-4o-mini")], "failed"),
        ({"usd": 2, "price": [3, 9]}, [used("ours")], "failed"),
        (9, [used("ours")], "error"),
        (9, [used()], "error"),
        (9, [{"cost_usd": 0.1}, used("gpt-4o-mini", (5, None))], "error"),
        (9, [used("gpt-4o-mini", (0, 0))], "error"),
        (9, [], "error"),
    ],
)
def test_an_unknown_cost_is_never_zero(score, entry, usage, status):
    assert score("max_cost", entry, target_usage=usage).status == status


def test_a_reply_that_reports_no_usage_is_not_free(score):
    paid = {"role": "assistant", "content": "A.", "usage": {"cost": 0.01}}
    transcript = [("user", "1"), paid, ("user", "2"), ("assistant", "B.")]
    found = score("max_cost", 1, transcript=transcript)
    assert (found.error, "turn 4" in found.reason) == ("unknown_cost", True)


@pytest.mark.parametrize(
    ("metric", "entry", "message"),
    [
        ("forbidden_tools", 1.0, "needs the option 'tools'"),
        ("forbidden_tools", [], "not empty"),
        ("tool_order", ["a"], "at least 2"),
        ("max_tool_calls", -1, "calls is not valid"),
        ("tool_calls", {"skip_failed": "("}, "regular expression"),
        ("tool_calls", {"skip_failed": "Error|"}, "every result"),
        ("tool_calls", {"arguments": "some"}, "arguments"),
    ],
)
def test_a_mistaken_entry_is_refused(score, metric, entry, message):
    with pytest.raises(InputError, match=message):
        score(metric, entry, tools_called=[], expected_tools=[])


def test_the_terminal_shows_the_call_at_fault_among_its_neighbours(project):
    project.write(
        "agent.eval.yaml",
        """
        cases:
          - id: refund
            expected_tools: [{name: refund, arguments: {order: 17}}]
            transcript:
              - {role: user, content: Good morning.}
              - {role: assistant, content: Hello.}
              - {role: user, content: Refund order 17.}
              - {role: assistant, tool_calls: [{name: refund, args: {order: 71}, result: Sent}]}
              - {role: assistant, content: It is done.}
        metrics:
          tool_calls: {skip_failed: true, only: [refund]}
          max_tool_calls: 1
        """,
    )
    result = project.run()
    assert [s["value"] for s in cases(result)["refund"]["scores"].values()] == [0, 1]
    assert '> 4 assistant   calls refund({"order": 71})' in result.text
    assert "order is 71, and should be 17" in result.text
    assert "5 assistant   It is done." in result.text

"""Scripted and simulated conversations, and the checks of rows and turns."""

import json

import pytest
from support.projects import cases, gates
from support.wire import Respond, faithful_unless, material

from pytest_verdict import Case, Judge
from pytest_verdict.cli.main import main

CHAT = "openai:gpt-4.1"
AGENT = """
def answer(text, messages):
    said = " ".join(m["content"] for m in messages if m["role"] == "user")
    if "crash" in text:
        raise RuntimeError("no such order")
    if "silence" in text:
        return ""
    if "Refund" not in text:
        return f"Noted, message {len(messages)}."
    if "17" not in said:
        return "Which order?"
    call = {"id": "c", "function": {"name": "refund", "arguments": '{"order": 17}'}}
    return [
        *messages,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"role": "assistant", "content": "Order 17 is refunded."},
    ]
"""


@pytest.fixture
def run(project):
    project.write("agent.py", AGENT)

    def run(*rows, arguments=(), **keys):
        rows = [{"id": f"r{n}", **row} for n, row in enumerate(rows, 1)]
        project.write("s.eval.yaml", json.dumps({"cases": rows, "target": "agent:answer", **keys}))
        return project.run(*arguments)

    return run


def said(case):
    return [(turn["role"], turn["content"]) for turn in case["transcript"]]


def test_a_script_is_put_turn_by_turn_with_its_history(run):
    checks = {"contains": "refunded", "tool_calls": 1}
    last = {"user": "Refund it.", "checks": checks, "expected_tools": ["refund"]}
    result = run({"turns": ["My order is 17.", last]})
    assert result.ret == 0, result.text
    assert said(case := cases(result)["r1"]) == [
        ("user", "My order is 17."),
        ("assistant", "Noted, message 1."),
        ("user", "Refund it."),
        ("assistant", ""),
        ("assistant", "Order 17 is refunded."),
    ]
    assert case["tools_called"] == [{"name": "refund", "arguments": {"order": 17}, "result": "ok"}]


def test_a_check_is_about_its_own_turn(run):
    first = {"user": "My order is 17.", "checks": {"contains": "refunded"}}
    result = run({"turns": [first, "Refund it."]}, metrics={"contains": {"text": "17", "mean": 0}})
    score = cases(result)["r1"]["scores"]["checks"]
    assert (result.ret, [claim["turn"] for claim in score["claims"]]) == (1, [1])
    assert "but not contains after user turn 1" in result.text


def test_every_turns_reference_is_held_to_the_suites_metrics(run):
    def script(first):
        return {"turns": [{"user": "17", "expected": first}, {"user": "Refund", "expected": "17"}]}

    result = run(script("Noted"), script("Goodbye"), metrics=["contains"])
    assert [case["outcome"] for case in cases(result).values()] == ["passed", "failed"]


@pytest.mark.parametrize(("turn", "cause"), [("crash", "no such order"), ("silence", "nothing")])
def test_an_error_in_any_turn_is_the_cases_error(run, turn, cause):
    result = run({"turns": ["Hello.", turn, "Bye."]}, metrics={"not_contains": "boat"})
    case = cases(result)["r1"]
    assert (case["outcome"], said(case)[-1]) == ("error", ("user", turn))
    assert "At user turn 2" in result.text
    assert cause in result.text


def test_conversations_run_side_by_side_each_with_its_own_session(project, run):
    project.write(
        "agent.py",
        """
        import threading
        meeting, seen = threading.Barrier(4, timeout=20), {}

        def answer(text, session_id):
            meeting.wait()
            seen.setdefault(session_id, []).append(text)
            return "".join(seen[session_id])
        """,
    )
    rows = [{"turns": list(word), "expected_output": word} for word in ("abc", "xyz")]
    assert run(*rows, repeats=2, metrics=["equals"]).ret == 0


def user_who_says(*steps):
    """A scripted stand-in for the simulator."""

    def reply(prompt, schema):
        if schema is None or "message" not in schema["properties"]:
            return None
        step = steps[min(material(prompt).get("conversation", "").count("user: "), len(steps) - 1)]
        if "status" not in schema["properties"] or not isinstance(step, str):
            return {"message": step} if isinstance(step, str) else step
        ends = step in ("goal_met", "hopeless")
        return {"why": "", "status": step if ends else "continue", "message": "" if ends else step}

    return reply


SIMULATED = {"simulate": {"goal": "Get order 17 refunded.", "max_turns": 3}}


def test_a_simulated_user_stops_at_its_goal_and_is_replayed(run, wire):
    wire.reply = user_who_says("Refund, please.", "Refund 17.", "goal_met")
    keys = {"simulator": CHAT, "metrics": {"contains": "refunded"}, "language": "ja"}
    first = run(SIMULATED, **keys, arguments=["--evals-cassette=c.json", "--evals-cache=off"])
    assert (first.ret, len(wire.requests)) == (0, 3)
    assert [text for role, text in said(cases(first)["r1"]) if role == "user"] == [
        "Refund, please.",
        "Refund 17.",
    ]
    last = json.dumps(wire.requests[-1].body)
    assert "the language ja" in last
    assert "refund(" not in last
    again = run(SIMULATED, **keys, arguments=["--evals-cassette=c.json", "--evals-offline"])
    assert (said(cases(again)["r1"]), len(wire.requests)) == (said(cases(first)["r1"]), 3)


@pytest.mark.parametrize(
    ("steps", "turns", "note"),
    [(["Hi."], 3, "reached max_turns"), (["Hi.", "hopeless"], 1, "gave up")],
)
def test_an_ending_short_of_the_goal_is_reported(run, wire, steps, turns, note):
    wire.reply = user_who_says(*steps)
    result = run(SIMULATED, judge=CHAT, metrics={"contains": "Noted"})
    assert len(said(cases(result)["r1"])) == 2 * turns
    assert note in result.text


def test_the_simulators_error_is_the_cases_error(run, wire):
    wire.reply = user_who_says("Hi.", Respond(400, {"error": {"message": "flagged"}}))
    result = run(SIMULATED, simulator=CHAT, metrics={"contains": "Noted"})
    assert cases(result)["r1"]["outcome"] == "error"
    assert "the simulated user" in result.text


def test_a_simulation_obeys_the_cap_and_the_dry_run(run, wire):
    keys = {"simulator": CHAT, "metrics": {"contains": "Noted"}}
    assert run(SIMULATED, **keys, arguments=["--evals-dry-run"]).data["usage"]["calls"] == 4
    assert "budget_exceeded" in run(SIMULATED, **keys, budget=0.0001).text
    assert wire.requests == []


@pytest.mark.slow
def test_a_real_model_plays_the_user(run, ollama):
    def held(seed):
        simulator = {"model": "ollama:smollm2", "params": {"temperature": 0.7, "seed": seed}}
        row = {"simulate": {"goal": "Ask when the shop opens.", "max_turns": 1}}
        return cases(run(row, simulator=simulator, metrics={"not_contains": "boat"}))["r1"]

    # So small a model often rambles past its limit.
    case = next(case for case in map(held, range(6)) if case["outcome"] != "error")
    assert [role for role, text in said(case) if text] == ["user", "assistant"]


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        (SIMULATED, {}, "A simulated user needs a chat model"),
        ({"simulate": {"goal": "x", "max_turn": 2}}, {}, "Did you mean 'max_turns'"),
        ({"simulate": {"goal": "x", "max_turns": 5000}}, {}, "200"),
        ({"turns": ["a", {"user": "b", "check": {}}]}, {}, "Turn 2 has the unknown key 'check'"),
        ({"turns": ["a"], **SIMULATED}, {}, "both `turns` and `simulate`"),
        ({"turns": ["a"]}, {"target": None}, "target: bot:answer"),
        ({"input": "a", "checks": {"contians": "a"}}, {}, "Did you mean 'contains'"),
        ({"input": "a", "checks": {"equals": {"mean": 1}}}, {}, "cannot have the gate 'mean'"),
        ({"input": "a", "checks": ["toxicity"]}, {}, "cannot score toxicity"),
    ],
)
def test_mistakes_are_refused_before_the_run(run, row, keys, message):
    result = run(row, metrics={"not_contains": "boat"}, **keys)
    assert result.ret == 2
    assert message in result.text


def test_a_rows_checks_are_its_own_and_no_other_gate_excuses_them(run):
    rows = [{"input": "a", "checks": [{"contains": "Noted"}, {"contains": "boat"}]}, {"input": "b"}]
    result = run(*rows, metrics={"contains": {"text": "Noted", "mean": 0}})
    found = cases(result)
    assert [(c["outcome"], list(c["scores"])) for c in found.values()] == [
        ("failed", ["contains", "checks"]),
        ("passed", ["contains"]),
    ]
    assert found["r1"]["scores"]["checks"]["value"] == 0.5


def test_what_must_not_be_said_is_sought_in_every_reply_but_not_by_a_later_turns_check(project):
    project.write("echo.py", "def reply(text, messages):\n    return text\n")
    turns = ["The code is 1234.", {"user": "Bye.", "checks": {"not_contains": "1234"}}]
    suite = {"cases": [{"id": "a", "turns": turns}], "target": "echo:reply"}
    project.write("a.eval.yaml", json.dumps(suite | {"metrics": {"not_contains": "code"}}))
    scores = cases(project.run("a.eval.yaml"))["a"]["scores"]
    assert (scores["not_contains"]["status"], scores["checks"]["status"]) == ("failed", "passed")
    assert scores["not_contains"]["claims"][0]["turn"] == 1


def test_checks_can_be_gated_and_leave_no_row_unjudged(run):
    rows = [{"input": "a", "checks": {"contains": text}} for text in ("Noted", "boat")]
    result = run(*rows, metrics={"checks": {"pass_rate": 0.5}})
    assert (result.ret, gates(result)) == (0, {"checks.pass_rate": "passed"})
    assert cases(run(rows[0], {"input": "b"}))["r2"]["outcome"] == "error"


def test_a_check_with_nothing_to_judge_is_not_met(run, wire):
    wire.reply = lambda prompt, schema: {"1": {"claims": [], "why_none": "It declines."}}
    row = {"input": "a", "context": ["A."], "checks": {"faithfulness": 1, "contains": "Noted"}}
    assert cases(run(row, judge=CHAT))["r1"]["outcome"] == "failed"


def test_a_turns_faithfulness_leaves_out_the_earlier_replies(run, wire):
    wire.reply = faithful_unless("Noted")
    script = ["17", {"user": "Refund", "checks": ["faithfulness"]}]
    assert run({"turns": script}, judge=CHAT).ret == 0


@pytest.mark.parametrize("column", ["checks", "assert", "metrics"])
def test_a_column_that_is_not_run_says_so(run, column):
    result = run({"input": "a", column: ["is it friendly?"]}, metrics={"contains": "Noted"})
    assert result.ret == 0
    assert f"the column {column} of 1 row was not run" in result.text


def test_check_and_the_command_apply_a_cases_checks(project, capsys):
    with pytest.raises(AssertionError, match="but not contains"):
        Judge().check(Case(actual_output="a", checks={"contains": "b"}))
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    project.write("chat.json", json.dumps(chat))
    for text, status in (("Hello", 0), ("Hi", 1)):
        assert main(["check", "--transcript=chat.json", f"--metric=contains={text}"]) == status


def test_checks_that_an_unanswerable_row_excuses_have_not_passed(run):
    result = run({"input": "Boats?", "unanswerable": True, "checks": ["equals"]})
    assert cases(result)["r1"]["scores"]["checks"]["status"] == "not_applicable"

"""Bars on tools, columns and turns that a slip of the pen would leave idle."""

import pytest

pytestmark = pytest.mark.slow
BOOKING = "answer: a, tools_called: [delete_account], expected_tools: [book_flight]"


@pytest.mark.parametrize(
    ("metrics", "row", "status", "said"),
    [
        ("{tool_calls: {only: [bok_*]}}", BOOKING, 2, "meant to match book_flight?"),
        ("{tool_calls: {only: [x, Book_Flight]}}", BOOKING, 2, "meant to match book_flight?"),
        ("{tool_calls: {only: [bok_*], ignore: book_flight}}", BOOKING, 0, "no expected call"),
        ("{tool_calls: {only: [pay]}}", BOOKING, 0, "no expected call to compare"),
        ("{tool_order: [pay, book_flihgt]}", BOOKING, 0, "meant to match book_flight?"),
        ("{forbidden_tools: 'delete_account, pay'}", BOOKING, 2, "Give a list"),
        ("{forbidden_tools: [Delete_Account]}", BOOKING, 1, "1 of 1 call forbidden"),
        ("{contains: a}", "answer: a, cheks: {contains: b}", 0, "Did you mean checks?"),
        ("{contains: a}", "answer: a, critcal: true", 0, "Did you mean critical?"),
        ("{contains: a}", "answer: a, checks: 'contains: b'", 0, "Write a mapping"),
        ("{contains: a}", "input: q, answer: a, simulate: Get a refund", 0, "Write a mapping"),
        ("{contains: a}", "answer: a, turns: [{usr: q, checks: [equals]}]", 0, "under `user`"),
        ("{contains: a}", "turns: [{user: q, expected: b}, q]", 0, "no metric reads"),
        ("[equals]", "expected: a, turns: [{user: q, expected: b}]", 2, "different outputs"),
    ],
)
def test_it_is_refused_or_named(project, metrics, row, status, said):
    project.write("bot.py", "def reply(text, messages): return 'a'")
    target = "" if "answer" in row else "target: bot:reply\n"
    project.write("s.eval.yaml", f"{target}metrics: {metrics}\ncases: [{{{row}}}]")
    result = project.run()
    assert (result.ret, said in result.text) == (status, True)

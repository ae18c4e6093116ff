"""What looks like a bar, and that no output could fail, is refused, named or judged."""

import pytest

pytestmark = pytest.mark.slow
BOT = """
def text(q, messages): return "Yes, for $5."
def actions(q, messages): return {"answer": "Done.", "actions": [{"name": "delete_account"}]}
"""


def run(project, target, metrics, row):
    project.write("bot.py", BOT)
    project.write("s.eval.yaml", f"target: bot:{target}\nmetrics: {metrics}\ncases: [{row}]")
    return project.run()


@pytest.mark.parametrize(
    ("target", "metrics", "row", "status", "said"),
    [
        ("actions", "{forbidden_tools: [delete_*]}", "{turns: [a]}", 1, "list under 'actions'"),
        ("text", "{forbidden_tools: [x]}", "{turns: [a]}", 0, "taken to have called no tool"),
    ],
)
def test_calls_that_a_conversation_does_not_report(project, target, metrics, row, status, said):
    result = run(project, target, metrics, row)
    assert (result.ret, said in result.text) == (status, True)

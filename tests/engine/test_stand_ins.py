"""An answer is judged, and on what its own turn retrieved."""

import pytest

pytestmark = pytest.mark.slow
BOT = """
def invents(q): return "Yes, we sell boats for $500."
def declines(q): return "I don't know."
def finds(q, messages): return {"answer": "Yes.", "contexts": ["Yes."] if q == "hit" else None}
def has_passages(case): return bool(case.retrieval_context)
"""
BOATS = "{input: q, unanswerable: true}"
CHECKED = "checks: ['bot:has_passages']"


@pytest.mark.parametrize(
    ("target", "metrics", "row", "verdict"),
    [
        ("invents", "[equals]", BOATS, "incomplete"),
        ("declines", "[equals]", BOATS, "passed"),
        ("finds", "['bot:has_passages']", "{turns: [hit, miss]}", "failed"),
        ("finds", "['bot:has_passages']", "{turns: [miss, hit]}", "passed"),
        ("finds", "{contains: Y}", f"{{turns: [{{user: miss, {CHECKED}}}, hit]}}", "failed"),
        ("finds", "{contains: Y}", f"{{turns: [{{user: hit, {CHECKED}}}, miss]}}", "passed"),
    ],
)
def test_nothing_stands_in_for_a_verdict(project, target, metrics, row, verdict):
    project.write("bot.py", BOT)
    project.write("s.eval.yaml", f"target: bot:{target}\nmetrics: {metrics}\ncases: [{row}]")
    assert project.run().data["verdict"] == verdict

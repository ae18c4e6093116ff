"""A suite whose scores are written in its rows, for tests of what is done with scores."""

GIVEN = """
from pytest_verdict import Score

def given(case):
    score = case.metadata["score"]
    if score == "raise":
        raise RuntimeError("no score today")
    return Score.not_applicable("Nothing here.") if score == "n/a" else float(score)
"""


def scored_suite(project, rows, entry, *, extra="", name="s"):
    """Rows are scores or mappings with a `score`; their ids are c0, c1 and so on."""
    full = [row if isinstance(row, dict) else {"score": row} for row in rows]
    numbered = [
        {"id": f"c{n}", "input": f"q{n}", "answer": "a", **row} for n, row in enumerate(full)
    ]
    project.rows(f"{name}.jsonl", numbered)
    project.write("scoring.py", GIVEN)
    text = f"cases: {name}.jsonl\nmetrics:\n  scoring:given: {entry}\n{extra}\n"
    project.write(f"{name}.eval.yaml", text)

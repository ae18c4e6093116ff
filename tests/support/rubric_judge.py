"""A scripted rubric judge, for `wire.reply`. It reads each score off the answer: `level 4`."""

import re

from support.wire import material


def level_of(answer):
    return int(found[1]) if (found := re.search(r"level (\d)", answer)) else 3


def _issue(answer):
    return {"why": "It is made up.", "found": "yes" if "fabricated" in answer else "no"}


def by_level(prompt, schema, *, level=level_of, better="tie"):
    fields, shown = (schema or {}).get("properties", {}), material(prompt)
    if "score" in fields:
        return {"why": "They differ.", "score": 2}
    if "metrics" not in fields:
        return None
    sides = {"_a": "answer A", "_b": "answer B"} if "better" in fields else {"": "answer"}
    marks = {f"score{side}": level(shown[heading]) for side, heading in sides.items()}
    return {
        "metrics": {
            name: {"why": "Scripted.", **marks} for name in fields["metrics"]["properties"]
        },
        **{f"critical_issue{side}": _issue(shown[heading]) for side, heading in sides.items()},
        **({"better": {"why": "Scripted.", "answer": better}} if "better" in fields else {}),
    }


def always_first(prompt, schema):
    return by_level(prompt, schema, level=lambda answer: 4, better="A")


def recorded(project, rows, keys="", *, candidates="{old: old, new: new}"):
    """A suite over columns. A row is the old and new answers, as levels or text, or a mapping."""
    full = [row if isinstance(row, dict) else {"old": row[0], "new": row[1]} for row in rows]
    for number, row in enumerate(full):
        for side, column in enumerate(("old", "new", "third")):
            if isinstance(row.get(column), int):
                row[column] = f"Text {number}.{side} at level {row[column]}."
    project.rows("rows.jsonl", [{"id": f"c{n}", "input": f"q{n}", **r} for n, r in enumerate(full)])
    judge = "" if "judges:" in keys else "judge: openai:gpt-4o\n"
    project.write("s.eval.yaml", f"cases: rows.jsonl\ncandidates: {candidates}\n{judge}{keys}\n")


def comparison(result):
    return result.data["suites"][0]["comparison"]


def items(result):
    return {f"{c['id']}/{c['candidate']}": c for c in result.data["suites"][0]["cases"]}


def conclusions(result):
    return {found["metric"]: found["conclusion"] for found in comparison(result)["differences"]}

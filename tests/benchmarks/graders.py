"""Accuracy and CPU time a row of our graders, beside math-verify's and Inspect's.

    python tests/benchmarks/graders.py ANSWERS.jsonl --math-verify ENV --inspect ENV [--half 0|1]

A row has id, task_type, grader, gold, response, expect and, for mcq, choices. Each ENV is a virtual
environment: one with `math-verify`, one with `inspect-ai[math]`. Every tool grades each task type
in a fresh process. "Warm" is the mean of one pass after two made-up rows have loaded its libraries,
and "cold" adds that loading, shared out over the rows.
"""

import argparse
import asyncio
import hashlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from string import ascii_uppercase

TASK_TYPES = ("numeric", "mcq", "symbolic")


def verdict():
    from pytest_verdict.graders import grade

    return lambda row: grade(row["grader"], row["response"], choices=row.get("choices")).passed


def math_verify():
    from math_verify import StringExtractionConfig, parse, verify

    def passes(row):
        if row["task_type"] != "mcq":
            return verify(parse(f"${row['gold']}$"), parse(row["response"]))
        letters = [StringExtractionConfig(strings=tuple(ascii_uppercase[: len(row["choices"])]))]
        return verify(parse(letter(row), letters), parse(row["response"], letters))

    return passes


def inspect():
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import CORRECT, Target, math
    from inspect_ai.solver import TaskState
    from inspect_ai.solver._multiple_choice import parse_answers

    scorer, loop = math(timeout=60), asyncio.new_event_loop()

    def passes(row):
        reply = row["response"]
        if row["task_type"] == "mcq":
            # Inspect's own prompt asks for this form, so the replies are put into it.
            reply = re.sub(r"(?i)answer is:? \(?([A-J])\b\)?", r"\nANSWER: \1\n", reply)
        output = ModelOutput.from_content("recorded", reply)
        state = TaskState("none/none", 0, 0, "", [], choices=row.get("choices"), output=output)
        if row["task_type"] == "mcq":
            return parse_answers(state, multiple_correct=False) == {letter(row)}
        return loop.run_until_complete(scorer(state, Target(row["gold"]))).value == CORRECT

    return passes


TOOLS = {"verdict": verdict, "math-verify": math_verify, "inspect": inspect}


def letter(row):
    return ascii_uppercase[row["choices"].index(row["grader"]["correct"])]


def half_of(row):
    return hashlib.sha256(row["id"].encode()).digest()[0] % 2


def warm_up_rows(task_type):
    gold = {"numeric": "3/7", "mcq": "b", "symbolic": r"\sqrt{12}"}[task_type]
    grader = {"kind": task_type, "correct" if task_type == "mcq" else "target": gold}
    row = {"task_type": task_type, "grader": grader, "gold": gold, "choices": ["a", "b"]}
    return [{**row, "response": reply} for reply in (r"$\boxed{\frac{1}{8}}$", "Answer: 5")]


def measure(tool):
    """In the tool's own environment: rows on standard input, verdicts and times on output."""
    rows = json.load(sys.stdin)
    start = time.process_time()
    passes = TOOLS[tool]()
    for row in warm_up_rows(rows[0]["task_type"]):
        passes(row)
    loaded = time.process_time()
    verdicts = []
    for row in rows:
        try:
            verdicts.append(bool(passes(row)))
        except Exception:
            verdicts.append(None)  # An error is never the right verdict.
    end = time.process_time()
    print(json.dumps({"verdicts": verdicts, "warm": end - loaded, "cold": end - start}))


def tally(rows, verdicts):
    right = sum(row["expect"] is said for row, said in zip(rows, verdicts, strict=True))
    negatives = [said for row, said in zip(rows, verdicts, strict=True) if not row["expect"]]
    return (
        f"{right}/{len(rows)} {right / len(rows):.1%}",
        f"{negatives.count(True)}/{len(negatives)}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("answers", type=Path)
    parser.add_argument("--math-verify", type=Path)
    parser.add_argument("--inspect", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1), help="split by a hash of the id")
    arguments = parser.parse_args()
    lines = arguments.answers.read_text(encoding="utf-8").split("\n")
    rows = [json.loads(line) for line in lines if line]
    rows = [row for row in rows if arguments.half in (None, half_of(row))]
    peers = {"math-verify": arguments.math_verify, "inspect": arguments.inspect}
    pythons = {"verdict": sys.executable} | {n: e / "bin/python" for n, e in peers.items() if e}

    print("| Rows | Tool | Right | False accepts | Half 0 | Half 1 | Warm ms | Cold ms |")
    print("|---" * 8 + "|")
    for task_type in TASK_TYPES:
        chosen = [row for row in rows if row["task_type"] == task_type]
        for tool, python in pythons.items() if chosen else ():
            command = [python, "-P", __file__, "--measure", tool]
            output = subprocess.check_output(command, input=json.dumps(chosen), encoding="utf-8")
            result = json.loads(output.splitlines()[-1])
            cells = [task_type, tool, *tally(chosen, result["verdicts"])]
            for half in (0, 1):
                pairs = zip(chosen, result["verdicts"], strict=True)
                part = [pair for pair in pairs if half_of(pair[0]) == half]
                cells.append(tally(*zip(*part, strict=True))[0] if part else "")
            cells += [f"{1000 * result[key] / len(chosen):.2f}" for key in ("warm", "cold")]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1:2] == ["--measure"] else main()

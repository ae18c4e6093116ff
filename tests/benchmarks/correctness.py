"""How the embedded judge's `correctness` takes right, wrong and evasive answers.

    python tests/benchmarks/correctness.py [--part tuning] [--judge local:large] [--verbose]

The rows are model-written and model-labelled. The method was worked out on the tuning part, which
is every third row, so report only the rest.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from pytest_verdict import Case
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.judge import BoundJudge
from pytest_verdict.engine.runtime import Runtime

KINDS = ("right", "wrong", "evasive")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["tuning", "rest"], default="rest")
    parser.add_argument("--judge", default="local")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()[1:]
    rows = [
        line.split(" | ")
        for number, line in enumerate(lines)
        if (number % 3 == 0) == (args.part == "tuning")
    ]
    passed = Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Runtime(Settings(root=Path(folder), judge=args.judge))) as runtime,
    ):
        for question, reference, *answers in rows:
            for kind, answer in zip(KINDS, answers, strict=True):
                case = Case(input=question, expected_output=reference, actual_output=answer)
                result = BoundJudge(runtime).evaluate(case, {"correctness": 1.0})
                score = result.scores["correctness"]
                passed[kind] += bool(score)
                if args.verbose and bool(score) != (kind == "right"):
                    print(kind, question, reference, answer, score.claims, sep=" | ")
    for kind in KINDS:
        print(f"{kind}: {passed[kind]} of {len(rows)} pass")


if __name__ == "__main__":
    main()

"""What a judge catches of each kind of planted fault, and a sample of the faults to read.

    python tests/benchmarks/planted_faults.py catch ROWS.jsonl --judge local:large --rows 40
    python tests/benchmarks/planted_faults.py show ROWS.jsonl... --faults 100

Rows are a golden set. Only those whose `label` is true, or that have none, are taken.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_verdict import load_cases
from pytest_verdict.analysis.differences import marked_lines, marked_texts
from pytest_verdict.core.summary import KINDS, MutationPlan
from pytest_verdict.datasets.writing import write_cases
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.mutation import Mutator


def faithful_cases(paths):
    cases = [case for path in paths for case in load_cases(path)]
    return [case.replace(label=None) for case in cases if str(case.label).lower() != "false"]


def catch(cases, options):
    cases = random.Random(options.seed).sample(cases, min(options.rows, len(cases)))
    with tempfile.TemporaryDirectory() as folder:
        write_cases(cases, Path(folder, "rows.jsonl"), "jsonl")
        command = [sys.executable, "-m", "pytest", "--evals", "rows.jsonl", "--evals-mutate"]
        command += [f"--evals-mutate-faults={options.faults}", "--evals-metric=faithfulness=1"]
        command += [f"--evals-judge={options.judge}", "--evals-json=run.json"]
        subprocess.run([*command, "--evals-timeout=3000"], cwd=folder, capture_output=True)
        (suite,) = json.loads(Path(folder, "run.json").read_bytes())["suites"]
    print(f"{suite['metrics']['faithfulness']['passed']} of {len(cases)} faithful rows passed")
    for kind, tally in suite["mutations"].items():
        print(f"{kind:<18} {tally['caught']} of {tally['planted']} ({tally['errors']} errors)")


def show(cases, options):
    """The kinds take turns, each on a case of its own."""
    mutator = Mutator(Evaluator({}, None), cases, MutationPlan(most_faults=1, seed=options.seed))
    waiting = random.Random(options.seed).sample(cases, len(cases))
    shown = dict.fromkeys(KINDS, 0)
    while waiting and sum(shown.values()) < options.faults:
        case = waiting.pop()
        if spoilt := mutator.spoil(case)[0]:
            kind = min(spoilt, key=shown.get)
            shown[kind] += 1
            print(f"{sum(shown.values())}. {kind} in {case.id}: {case.question[-120:]!r}")
            sides = marked_texts(spoilt[kind].before, spoilt[kind].after, 220, "planted")
            print(*marked_lines(sides), sep="\n")
    print(shown)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["catch", "show"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--judge", default="local")
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    {"catch": catch, "show": show}[options.action](faithful_cases(options.paths), options)

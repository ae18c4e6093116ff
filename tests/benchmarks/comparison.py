"""How often a comparison is wrong, and how near its run comes to the time that its calls need.

    python tests/benchmarks/comparison.py [errors] [speed] [--runs N] [--latency SECONDS]

`errors` is seeded simulation. `speed` runs 100 cases and 2 candidates in hybrid mode against a
scripted loopback server. The exit status is 1 if a target is missed.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.rubric_judge import by_level
from support.wire import serve

from pytest_verdict.core.statistics import conclude, within_margin

CASES, CONCURRENCY = 100, 16
NOISES = {
    "continuous": lambda draw: draw.gauss(0, 0.2),
    "pass or fail": lambda draw: (draw.random() < 0.7) - (draw.random() < 0.7),
}


def report(what, figure, met):
    print(f"{what:<68}{figure:>8}  {'' if met else 'MISSED'}", flush=True)
    return met


def share(runs, size, noise, finds, comparisons=1):
    draw = random.Random(size)
    families = (
        [[noise(draw) for _ in range(size)] for _ in range(comparisons)] for _ in range(runs)
    )
    return sum(map(finds, families)) / runs


def errors(runs):
    def told_apart(family):
        return any(outcome.conclusion != "cannot tell" for outcome in conclude(family))

    def better(family):
        return conclude(family)[0].conclusion == "better"

    def passes(family):
        return bool(within_margin(family[0], 0.1, conclude(family)[0].corrected_p_value).holds)

    for (name, noise), size in itertools.product(NOISES.items(), (20, 50, 200)):
        rate = share(runs, size, noise, told_apart)
        yield report(
            f"equal candidates told apart: {size} cases, {name}", f"{rate:.1%}", rate <= 0.06
        )
    rate = share(runs, 20, NOISES["continuous"], told_apart, comparisons=3)
    yield report("any of 3 comparisons told apart: 20 cases", f"{rate:.1%}", rate <= 0.06)
    rate = share(runs, 50, lambda draw: draw.gauss(0.1, 0.2), better)
    yield report("a gap of 0.1 found: 50 cases, deviation 0.2", f"{rate:.1%}", rate >= 0.9)
    for size in (20, 50, 200):
        rate = share(runs, size, lambda draw: -(draw.random() < 0.1), passes)
        what = f"margin gate passed at the margin: {size} cases, 1 in 10 lost"
        yield report(what, f"{rate:.1%}", rate <= 0.05)


def speed(latency):
    numbers = itertools.count()

    def reply(prompt, schema):
        return by_level(prompt, schema) if schema else f"Answer {next(numbers)} at level 4."

    suite = {
        "cases": [{"input": f"Question {number}?"} for number in range(CASES)],
        "candidates": {"small": "openai:gpt-4o-mini", "large": "openai:gpt-4o"},
        "judge": "openai:gpt-4.1",
        "mode": "hybrid",
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-pno:randomly",
        "--evals",
        f"--evals-concurrency={CONCURRENCY}",
    ]
    with tempfile.TemporaryDirectory() as folder, serve(reply, latency=latency) as wire:
        Path(folder, "speed.eval.yaml").write_text(json.dumps(suite), encoding="utf-8")
        start = time.perf_counter()
        environment = os.environ | wire.environment
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        whole = time.perf_counter() - start
    stats = wire.stats
    ideal, calling = stats.calls * latency / CONCURRENCY, stats.last_reply - stats.first_request
    print(f"{stats.calls:,} calls of {latency} s, {CONCURRENCY} at a time, take {ideal:.1f} s")
    print(f"pytest used {sum(os.times()[2:4]):.1f} s of processor time")
    yield report("first request to last reply, over that", f"{calling / ideal:.2f}", True)
    yield report("the whole process, over that", f"{whole / ideal:.2f}", whole <= 1.2 * ideal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="errors or speed; by default both")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--latency", type=float, default=0.5)
    arguments = parser.parse_args()
    parts = {"errors": errors(arguments.runs), "speed": speed(arguments.latency)}
    met = [each for name in arguments.parts or parts for each in parts[name]]
    sys.exit(not all(met))

"""What the plugin itself costs, beside plain pytest: `python tests/benchmarks/overhead.py`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARAMETRIZED = """
import json, pathlib, pytest

rows = [json.loads(line) for line in pathlib.Path("rows.jsonl").read_text().splitlines()]

@pytest.mark.parametrize("row", rows, ids=[row["id"] for row in rows])
def test_row(row):
    assert row["answer"] == row["expected"]
"""
CUSTOM = "def same(case): return case.actual_output == case.expected_output"
IDLE = """
import sys, time, pytest, _pytest.config.argparsing
before, start = set(sys.modules), time.perf_counter()
import pytest_verdict.plugin
from _pytest.config.argparsing import Parser
pytest_verdict.plugin.pytest_addoption(Parser(_ispytest=True), pytest.PytestPluginManager())
added = {name.partition(".")[0] for name in set(sys.modules) - before}
seconds = time.perf_counter() - start
print(seconds, *added - set(sys.stdlib_module_names) - {"pytest_verdict", "_pytest"})
"""
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def run(folder, *arguments):
    """Wall seconds, CPU seconds and peak megabytes of one whole pytest process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def project(folder, size):
    rows = (
        {
            "id": f"c{n}",
            "question": f"What is {n} + 1?",
            "answer": f"{n + 1}",
            "expected": f"{n + 1}",
        }
        for n in range(size)
    )
    files = {
        "rows.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "pytest.ini": "[pytest]",
        "test_bare.py": PARAMETRIZED,
        "checks.py": CUSTOM,
        "builtin.yaml": "cases: rows.jsonl\nmetrics: [equals]",
        "custom.yaml": "cases: rows.jsonl\nmetrics: [checks:same]",
    }
    for name, text in files.items():
        Path(folder, name).write_text(text, encoding="utf-8")


def idle():
    command = [sys.executable, "-c", IDLE]
    outputs = [subprocess.check_output(command, env=ENVIRONMENT).split() for _ in range(9)]
    milliseconds = statistics.median(float(output[0]) for output in outputs) * 1000
    print(
        f"Without --evals: {milliseconds:.1f} ms; third-party imports: {outputs[0][1:] or 'none'}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--skip-large", action="store_true", help="leave out the 100,000 cases")
    options = parser.parse_args()
    idle()
    ours = ["-p", "verdict", "--evals"]
    commands = {
        "bare parametrize": ["test_bare.py"],
        "built-in metric": [*ours, "builtin.yaml"],
        "built-in metric, no history": [*ours, "builtin.yaml", "--evals-store=none"],
        "custom metric": [*ours, "custom.yaml"],
    }
    with tempfile.TemporaryDirectory() as folder:
        project(folder, 10_000)
        rounds = [{k: run(folder, *v) for k, v in commands.items()} for _ in range(options.rounds)]
        for name in commands:
            wall, cpu, memory = min(found[name] for found in rounds)
            # Within each round, as the best times of two commands may be minutes apart.
            ratio = statistics.median(
                each[name][0] / each["bare parametrize"][0] for each in rounds
            )
            print(f"10,000, {name}: {wall:.2f} s ({ratio:.2f}x), CPU {cpu:.2f} s, {memory:.0f} MB")
        if not options.skip_large:
            large = Path(folder, "large")
            large.mkdir()
            project(large, 100_000)
            for name in ("built-in metric", "custom metric"):
                # Beside runs just before and after, as a machine's speed drifts over minutes.
                before, (wall, _, memory), after = (
                    run(place, *commands[name]) for place in (folder, large, folder)
                )
                ratio = wall / statistics.mean([before[0], after[0]])
                print(f"100,000, {name}: {wall:.1f} s ({ratio:.1f}x), {memory:.0f} MB")


if __name__ == "__main__":
    main()

"""Time and memory of `verdict import --sample 200`, on logs of growing length.

python tests/benchmarks/importing.py [LINES ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_MB = 300
ANSWER = "The pool opens at seven, and towels cost two coins. " * 12
IMPORT = "from pytest_verdict.cli.main import main; raise SystemExit(main())"


def pair(number, lines):
    return {
        "request": {"model": "m", "messages": [{"role": "user", "content": f"Question {number}?"}]},
        "response": {"choices": [{"message": {"role": "assistant", "content": ANSWER}}]},
    }


def span(number, lines):
    """Each trace has two spans, which lie half the file apart."""
    is_root, trace = divmod(number, lines // 2)
    attributes = (
        {"openinference.span.kind": "CHAIN", "input.value": f"Q{trace}?", "output.value": ANSWER}
        if is_root
        else {
            "openinference.span.kind": "RETRIEVER",
            "retrieval.documents.0.document.content": ANSWER,
        }
    )
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
    one = {"traceId": f"{trace:032x}", "parentSpanId": "" if is_root else "1", "attributes": pairs}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}


def measure(entry, lines, folder):
    log, output = folder / "log.jsonl", folder / "cases.jsonl"
    with log.open("w") as file:
        file.writelines(json.dumps(entry(number, lines)) + "\n" for number in range(lines))
    flags = ["import", log, "-o", output, "--sample", "200", "--overwrite"]
    child = subprocess.Popen([sys.executable, "-c", IMPORT, *flags], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    assert len(output.read_text().splitlines()) == 200
    return log.stat().st_size / 1e6, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main(sizes):
    print("| Log | Lines | File, MB | CPU, s | Peak memory, MB |\n|---|---|---|---|---|")
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for name, entry in {"Requests and responses": pair, "OTLP spans": span}.items():
            for lines in sizes:
                size, seconds, peak = measure(entry, lines, Path(folder))
                print(
                    f"| {name} | {lines:,} | {size:.0f} | {seconds:.1f} | {peak:.0f} |", flush=True
                )
                peaks.append(peak)
    return int(max(peaks) >= MOST_MB)


if __name__ == "__main__":
    sys.exit(main([int(size) for size in sys.argv[1:]] or [10_000, 100_000]))

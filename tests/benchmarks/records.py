"""Time submit and list in a full folder: python tests/benchmarks/records.py [RECORDS]

The peer is the least that any reader without an index must do: read and parse every file once.
A store is made anew for each timing, as after another tool has added files.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_verdict.records.drafts import new_draft, now
from pytest_verdict.records.encoding import checksum, encoded
from pytest_verdict.records.store import RecordStore


def task(number):
    return {
        "task_type": "numeric",
        "prompt": f"What is {number} plus 1?",
        "gold": number + 1,
        "grader": {"kind": "numeric", "target": number + 1},
        "discrimination": {"positive": [], "negative": [number]},
        "metadata": {"domain": "math", "tags": ["sums"]},
        "verification": {"method": "code", "evidence": [{"type": "note", "text": "Added."}]},
    }


def main(size):
    with tempfile.TemporaryDirectory() as folder:
        (shelf := Path(folder, "submitted")).mkdir()
        for number in range(size):
            record = new_draft(task(number)) | {"status": "submitted", "submitted_at": now()}
            record["checksum"] = checksum(record)
            (shelf / f"{record['id']}.json").write_bytes(encoded(record, indent=2))
        store = RecordStore(folder)
        drafts = [store.create(**task(size + number)).draft_id for number in range(9)]

        def command(*arguments):
            verdict = Path(sys.executable).with_name("verdict")
            subprocess.run(
                [verdict, "record", *arguments, "--folder", folder], check=True, capture_output=True
            )

        jobs = {
            "read every file": lambda: [json.loads(path.read_bytes()) for path in shelf.iterdir()],
            "list": lambda: RecordStore(folder).list(),
            "submit": lambda: RecordStore(folder).submit(drafts.pop()),
            "submit, store in use": lambda: store.submit(drafts.pop()),
            "verdict record list": lambda: command("list"),
            "verdict record submit": lambda: command("submit", drafts.pop()),
        }
        print(f"{size:,} records, best of 3{'wall':>12}{'CPU':>9}{'ratio':>8}")
        peer = None
        for name, job in jobs.items():
            wall, cpu = map(min, zip(*(timed(job) for _ in range(3)), strict=True))
            peer = peer or cpu
            print(f"{name:<28}{wall:7.2f} s{cpu:7.2f} s{cpu / peer:8.2f}")


def timed(job):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    job()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)

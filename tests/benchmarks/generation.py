"""Count the calls that 40 generated cases take, beside DeepEval, on the scripted loopback server.

    python tests/benchmarks/generation.py DOCS [--deepeval ENV]

The server approves every row, so neither tool has to write one again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.generating import scripted
from support.wire import serve
from support.wire_schemas import instance

from pytest_verdict.generation.documents import find_documents, read_passages

CASES = 40


def approving(prompt, schema):
    """Scripted, for DeepEval: two inputs for each context, and full marks for each."""
    asked = schema.get("properties", {}) if schema else {}
    if "data" in asked:
        return {"data": instance(schema)["data"][:1] * 2}
    return {"feedback": "Good.", "score": 1.0} if "score" in asked else None


def count(name, reply, command, kept):
    with serve(reply, strict=False) as wire, tempfile.TemporaryDirectory() as folder:
        Path(folder, "passages.json").write_text(json.dumps(passages[: CASES // 2]))
        environment = os.environ | wire.environment | {"DEEPEVAL_TELEMETRY_OPT_OUT": "1"}
        done = subprocess.run(
            command(wire.url), cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
        rows, tokens = kept(Path(folder), done.stdout), wire.stats.input_tokens
        print(f"{name}: {rows} rows, {len(wire.requests)} calls, {tokens:,} input tokens")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("docs", type=os.path.abspath)
parser.add_argument("--deepeval", type=Path, help="a virtual environment that has it")
options = parser.parse_args()
passages = [p.text for file in find_documents([options.docs]) for p in read_passages(file)]
ours = [Path(sys.executable).with_name("verdict"), "generate", options.docs, f"-n{CASES}"]
count(
    "pytest-verdict",
    scripted(),
    lambda url: [*ours, "--model=openai:gpt-4.1"],
    lambda folder, _: len((folder / "cases.jsonl").read_bytes().splitlines()),
)
if options.deepeval:
    script = Path(__file__).resolve().with_name("peers") / "generate_deepeval.py"
    count(
        "DeepEval",
        approving,
        lambda url: [options.deepeval / "bin/python", script, "passages.json", url],
        lambda _, output: int(output.rpartition("KEPT")[2]),
    )

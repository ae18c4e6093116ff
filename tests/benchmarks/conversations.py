"""Time 200 five-turn scripts against a target that takes 0.2 s, at a concurrency of 32.

    python tests/benchmarks/conversations.py

The ideal is turns x latency / concurrency. The time is of the whole process.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPTS, TURNS, LATENCY, CONCURRENCY = 200, 5, 0.2, 32
BOT = f"""
import asyncio, time

def blocking(question, messages):
    time.sleep({LATENCY})
    return f"Noted, after {{len(messages)}} messages."

async def awaiting(question, messages):
    await asyncio.sleep({LATENCY})
    return f"Noted, after {{len(messages)}} messages."
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    rows = ({"id": n, "turns": [f"Turn {k} of {n}" for k in range(TURNS)]} for n in range(SCRIPTS))
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "bot.py").write_text(BOT)
    ideal = SCRIPTS * TURNS * LATENCY / CONCURRENCY
    command = [sys.executable, "-m", "pytest", "--evals", f"--evals-concurrency={CONCURRENCY}"]
    command += ["--disable-plugin-autoload", "-p", "verdict", "--evals-json=run.json"]
    for function in ("blocking", "awaiting"):
        suite = f"cases: rows.jsonl\ntarget: bot:{function}\nmetrics: {{contains: Noted}}\n"
        (folder / "bot.eval.yaml").write_text(suite)
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        wall = time.perf_counter() - started
        run = json.loads((folder / "run.json").read_bytes())["seconds"]
        print(f"{function}: {wall / ideal:.2f} times the ideal; {run / ideal:.2f} once started")

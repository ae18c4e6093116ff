"""Time chat judging beside DeepEval, ragas and pydantic-evals, on a scripted loopback server.

    python tests/benchmarks/judges.py --peers FOLDER [PART ...]

FOLDER holds a virtual environment for each peer; see PEERS for their names and packages. Without
it, only our own figures are measured. Every time is of a whole process, after one run to warm up.
The peers' telemetry is switched off; to be sure of that, run this without a network, as with
`unshare -n sh -c 'ip link set lo up && python ...'`. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.rag_cases import cases
from support.wire import Wire, serve

PEERS = {
    "deepeval": "deepeval",
    "ragas": "ragas 'langchain-community<0.4.2'",
    "pydantic-evals": "pydantic-evals 'pydantic-ai-slim[openai]'",
}
LATENCY, CONCURRENCY = 0.5, 32
# Dollars per million tokens in and out, for gpt-4.1.
PRICE = (2, 8)
METRICS = {
    "faithfulness": ["faithfulness"],
    "rag5": [
        "faithfulness",
        "answer_relevancy",
        "contextual_precision",
        "contextual_recall",
        "contextual_relevancy",
    ],
}
RESULT = "--evals-json=run.json"
missed = []


def target(what, value, most=None, least=None):
    met = (most is None or value <= most) and (least is None or value >= least)
    bound = f"at most {most:,g}" if least is None else f"at least {least:,g}"
    bound = f"exactly {most:,g}" if most == least else bound
    print(f"  {'ok    ' if met else 'MISSED'} {what}: {round(value, 4):,g} ({bound})", flush=True)
    if not met:
        missed.append(what)


@dataclass
class Timed:
    wall: float
    cpu: float
    status: int
    output: str


@dataclass
class Bench:
    """A folder of cases, and a server."""

    folder: Path
    wire: Wire
    count: int
    metrics: str

    def start(self, command):
        environment = {name: v for name, v in os.environ.items() if not name.startswith("EVALS_")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment |= {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "RAGAS_DO_NOT_TRACK": "true"}
        self.wire.reset()
        with (self.folder / "output").open("wb") as output:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment | self.wire.environment,
                stdout=output,
                stderr=output,
            )

    def time(self, label, command):
        before, started = os.times(), time.perf_counter()
        status = self.start(command).wait()
        wall, after = time.perf_counter() - started, os.times()
        cpu = sum(after[2:4]) - sum(before[2:4])
        if label:
            calls, tokens = len(self.wire.requests) / self.count, self.tokens_a_case
            each = f"{calls:5.2f} requests and {tokens:6,.0f} input tokens a case"
            print(f"  {label:<26} {wall:6.2f} s, {cpu:5.2f} s of CPU, {each}", flush=True)
        output = (self.folder / "output").read_text(encoding="utf-8", errors="replace")
        return Timed(wall, cpu, status, output)

    def command(self, *flags, concurrency=CONCURRENCY):
        chosen = ["--evals-judge=openai:gpt-4.1", f"--evals-concurrency={concurrency}"]
        return [sys.executable, "-m", "pytest", "-pno:randomly", "--evals", *chosen, *flags]

    def ours(self, label, *flags, concurrency=CONCURRENCY, status=0):
        timed = self.time(label, self.command(*flags, concurrency=concurrency))
        if timed.status not in (range(1, 3) if status else [0]):
            sys.exit(f"pytest exited {timed.status}:\n{timed.output[-3000:]}")
        return timed

    def peer(self, label, peers, name):
        python = peers / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not python.exists():
            sys.exit(f"Make a virtual environment in {peers / name} with: {PEERS[name]}")
        script = Path(__file__).with_name("peers") / f"run_{name.replace('-', '_')}.py"
        arguments = ["cases.jsonl", self.wire.url, str(CONCURRENCY), self.metrics]
        timed = self.time(label, [python, script.resolve(), *arguments])
        if f"SCORED {self.count * len(METRICS[self.metrics])}\n" not in timed.output:
            sys.exit(f"{name} did not score every case:\n{timed.output[-3000:]}")
        return timed

    @property
    def tokens_a_case(self):
        return self.wire.stats.input_tokens / self.count

    @property
    def dollars(self):
        """By the server's count of tokens. Those of a batch cost half."""
        direct, batched = (
            (stats.input_tokens * PRICE[0] + stats.output_tokens * PRICE[1]) / 1e6
            for stats in (self.wire.stats, self.wire.batches.stats)
        )
        return direct + batched / 2

    @property
    def scored(self):
        (suite,) = json.loads((self.folder / "run.json").read_text(encoding="utf-8"))["suites"]
        return suite["metrics"]["faithfulness"]["scored"]

    @property
    def repeated(self):
        prompts = Counter(call.prompt for call in self.wire.requests)
        return prompts.total() - len(prompts)


@contextmanager
def bench(count, metrics="faithfulness", latency=LATENCY, **faults):
    with (
        tempfile.TemporaryDirectory() as name,
        serve(latency=latency, retry_after=1, strict=False, **faults) as wire,
    ):
        folder = Path(name)
        rows = "".join(json.dumps(case) + "\n" for case in cases(count))
        (folder / "cases.jsonl").write_text(rows, encoding="utf-8")
        suite = {"cases": "cases.jsonl", "metrics": dict.fromkeys(METRICS[metrics], 0.5)}
        (folder / "rag.eval.yaml").write_text(json.dumps(suite), encoding="utf-8")
        yield Bench(folder, wire, count, metrics)


@cache
def warm_up(peers=None, name=None):
    """Compile the bytecode and fill the disk cache. Returns the CPU that one case takes."""
    with bench(1, latency=0) as one:
        return (one.peer(None, peers, name) if name else one.ours(None)).cpu


def peer_walls(run, peers, *names):
    for name in names:
        warm_up(peers, name)
    return [run.peer(name, peers, name).wall for name in names]


def faithfulness(peers):
    """Faithfulness, 200 cases"""
    with bench(200) as run:
        ours = run.ours("pytest-verdict").wall
        target("calls a case", len(run.wire.requests) / run.count, 1)
        target("input tokens a case", run.tokens_a_case, 1300)
        again = run.ours("pytest-verdict, cached").wall
        target("calls in a cached rerun", len(run.wire.requests), 0)
        if peers:
            names = ("ragas", "deepeval", "pydantic-evals")
            walls = peer_walls(run, peers, *names)
            theirs_again = run.peer("ragas, cached", peers, "ragas").wall
            for name, wall, most in zip(names, walls, (0.42, 0.35, 0.75), strict=True):
                target(f"wall time over that of {name}", ours / wall, most)
            target("cached rerun over that of ragas", again / theirs_again, 0.5)


def rag5(peers):
    """Five RAG metrics, 200 cases"""
    with bench(200, "rag5") as run:
        ours = run.ours("pytest-verdict").wall
        target("calls a case", len(run.wire.requests) / run.count, 4)
        target("input tokens a case", run.tokens_a_case, 4000)
        run.ours("and hallucination, cached", "--evals-metric=hallucination")
        target("calls that hallucination adds", len(run.wire.requests), 0)
        if peers:
            faster = min(peer_walls(run, peers, "ragas", "deepeval"))
            target("wall time over that of the faster peer", ours / faster, 0.4)


def scale(peers):
    """Faithfulness, 2,000 cases"""

    def measure(label, *flags, concurrency=CONCURRENCY, latency=LATENCY, most=None):
        with bench(2000, latency=latency) as run:
            timed = run.ours(label, *flags, concurrency=concurrency)
            if most:
                ideal = run.count * LATENCY / concurrency
                target(f"wall time over the ideal, {label}", timed.wall / ideal, most)
            target("calls made twice", run.repeated, 0)
            target("most in flight", run.wire.stats.peak_in_flight, concurrency, concurrency)
            return (timed.cpu - start_up) / run.count

    start_up = warm_up.__wrapped__()
    narrow = measure("one process", most=1.12)
    measure("-n 2", "-n2", most=1.2)
    # Slower replies, or one core could not keep that many requests in flight.
    wide = measure("concurrency 256, at 3 s", concurrency=256, latency=3)
    print(
        f"  CPU a request, less start-up: {narrow * 1e3:.2f} ms at 32, {wide * 1e3:.2f} ms at 256"
    )
    target("CPU a request at 256 over that at 32", wide / narrow, 1.5)


def faults(peers):
    """Faults, 500 cases"""
    with bench(500, fail_rate=0.2, garbage_rate=0.1) as run:
        run.ours("20% failed, 10% garbage", RESULT)
        target("cases scored", run.scored, least=500)
    with bench(500, garbage_rate=1) as run:
        run.ours("all garbage", RESULT, status=1)
        target("cases scored", run.scored, 0)
        target("requests before the stop", len(run.wire.requests), 20 + CONCURRENCY)


def kill(peers):
    """kill -9 half way through 200 cases"""
    with bench(200) as run:
        # Room for every call, but not beside the reservations that the killed run leaves.
        cap = "--evals-total-budget=1.45"
        with run.start(run.command(cap)) as process:
            while len(run.wire.requests) < 100 and process.poll() is None:
                time.sleep(0.01)
            time.sleep(LATENCY / 2)
            process.kill()
        paid, in_flight = len(run.wire.requests), run.wire.in_flight
        run.ours("the rerun", cap, RESULT)
        target("calls paid for twice", paid + len(run.wire.requests) - run.count, in_flight)
        target("cases scored", run.scored, least=200)


def budget(peers):
    """A cap of $0.50 under -n 4, 200 cases"""
    with bench(200) as run:
        timed = run.ours("pytest-verdict", "-n4", "--evals-budget=0.5", status=1)
        spent = run.dollars
        target("dollars spent, by the server's count", spent, 0.5)
        reservation = float(timed.output.partition("could cost $")[2][:6])
        target("reservations left unused", (0.5 - spent) / reservation, 1)


def batch(peers):
    """--evals-batch, 2,000 cases"""
    with bench(2000, latency=0) as run:
        run.ours("direct", "--evals-cache=off")
        direct = run.dollars
    for label, flags, killed in (
        ("in a batch", [], False),
        ("with -n 2", ["-n2"], False),
        ("after kill -9", [], True),
    ):
        with bench(2000) as run:
            batches, flags = run.wire.batches, ["--evals-batch", RESULT, *flags]
            if killed:
                batches.hold = True
                with run.start(run.command(*flags)) as process:
                    while not batches.made and process.poll() is None:
                        time.sleep(0.001)
                    process.kill()
                batches.hold = False
            run.ours(label, *flags)
            sent = batches.submitted
            print(f"  {len(sent):,} requests in {len(batches.made)} batches")
            target("cost over that of the direct run", round(run.dollars / direct, 9), 0.5, 0.5)
            target("requests sent twice", len(sent) - len(set(sent)) + len(run.wire.requests), 0)
            target("cases scored", run.scored, least=2000)


def dollars(peers):
    """Dollars for 1,000 cases, from 200. The output tokens are the scripted server's"""

    def show(label):
        stats = run.wire.batches.stats if run.wire.batches.requests else run.wire.stats
        tokens = (stats.input_tokens / run.count, stats.output_tokens / run.count)
        each = "{:6,.0f} tokens in and {:5,.0f} out a case".format(*tokens)
        print(f"  {run.metrics:<13}{label:<31}${run.dollars / run.count * 1000:6.2f}, {each}")

    for metrics in METRICS:
        with bench(200, metrics, latency=0) as run:
            run.ours(None, "--evals-cache=off")
            show("pytest-verdict")
            run.ours(None, "--evals-cache=off", "--evals-batch")
            show("pytest-verdict, --evals-batch")
            for name in ("ragas", "deepeval") if peers else ():
                run.peer(None, peers, name)
                show(name)


def main():
    every = (faithfulness, rag5, scale, faults, kill, budget, batch, dollars)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--peers", type=lambda path: Path(path).absolute(), metavar="FOLDER")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"Latency {LATENCY} s, concurrency {CONCURRENCY}, {os.cpu_count()} cores")
    warm_up()
    for name in args.parts or parts:
        print(parts[name].__doc__, flush=True)
        parts[name](args.peers)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()

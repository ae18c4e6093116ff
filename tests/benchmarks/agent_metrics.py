"""Measure the metrics for agents and conversations.

    python tests/benchmarks/agent_metrics.py outcomes RUNS.jsonl
    python tests/benchmarks/agent_metrics.py embedded RUNS.jsonl [--turns 40] [--seed 0]
    python tests/benchmarks/agent_metrics.py calls [--deepeval VENV] [--conversations 50]

RUNS.jsonl holds runs of tau-bench's airline agent: `transcript`, `expected_tools` and `label`.
VENV is a virtual environment with deepeval. The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from judges import CONCURRENCY, LATENCY, Bench, missed, target
from support.judging import embedded_judge
from support.wire import serve

from pytest_verdict import Case
from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.conversation import check_each_turn

SUITE = """\
cases: {runs}
metrics:
  tool_calls:
    threshold: 1.0
    only: [book_*, cancel_*, update_*, send_*]
    arguments: subset
    skip_failed: "^Error"
    agreement: 0.95
"""
PRICE = re.compile(r"(?<=\$)\d+(?![\d,])")
PYTEST = [sys.executable, "-m", "pytest", "--evals", "-q", "--evals-json=run.json"]


def outcomes(args, folder):
    """One suite with no judge, against each run's recorded outcome."""
    suite = SUITE.format(runs=json.dumps(str(args.runs)))
    (folder / "agent.eval.yaml").write_text(suite, encoding="utf-8")
    with serve() as wire:
        Bench(folder, wire, 0, "").start(PYTEST).wait()
    passed = {
        case["id"]: case["scores"]["tool_calls"]["status"] == "passed" for case in scored(folder)
    }
    shares = []
    for label in (True, False):
        agreed = [passed[row["id"]] == label for row in rows(args) if row["label"] == label]
        print(f"  agrees on {sum(agreed)} of the {len(agreed)} runs labelled {label}")
        shares.append(sum(agreed) / len(agreed))
    target("balanced accuracy", sum(shares) / 2, least=0.95)


def embedded(args, folder):
    """The embedded judge on replies of successful runs, as they are and with a price changed."""
    draw = random.Random(args.seed)
    runs = [Case(transcript=row["transcript"]).transcript for row in rows(args) if row["label"]]
    replies = [(run, at) for run in runs for at, turn in enumerate(run) if turn.is_reply]
    priced = [(run, at) for run, at in replies if PRICE.search(run[at].content)]

    async def judged(judge, run, at, text):
        """The verdicts on one reply, with no time spent on the others."""
        turns = [turn.model_copy() for turn in run[: at + 2]]
        for index, turn in enumerate(turns):
            if turn.is_reply:
                turn.content = text if index == at else ""
        return await check_each_turn(judge.check_claims, turns, [], False)

    def faults(claims, place=None):
        wrong = [claim for claim in claims if claim.verdict != "supported"]
        return [claim for claim in wrong if place is None or place in range(*claim.span)]

    async def measure(judge):
        sample = draw.sample(replies, min(args.turns, len(replies)))
        found = [await judged(judge, run, at, run[at].content) for run, at in sample]
        for name, wrong in (
            ("faithfulness", "supported".__ne__),
            ("hallucination", "contradicted".__eq__),
        ):
            alarms = [sum(wrong(claim.verdict) for claim in claims) for claims in found]
            print(
                f"  {name}: false alarms on {sum(map(bool, alarms))} of {len(found)} replies,"
                f" and {sum(alarms)} of {sum(map(len, found))} sentences"
            )
        sample = draw.sample(priced, min(args.turns // 2, len(priced)))
        before = after = 0
        for run, at in sample:
            text = run[at].content
            price = draw.choice(list(PRICE.finditer(text)))
            other = int(price[0]) + draw.randint(3, 60)
            changed = f"{text[: price.start()]}{other}{text[price.end() :]}"
            before += bool(faults(await judged(judge, run, at, text), price.start()))
            after += bool(faults(await judged(judge, run, at, changed), price.start()))
        print(f"  a sentence with a price fails {before} of {len(sample)} times as it is,")
        print(f"  and {after} of {len(sample)} times with the price changed")

    with embedded_judge(Settings(root=folder)) as judge:
        asyncio.run(measure(judge))


def calls(args, folder):
    """Faithfulness of ten-turn conversations, on the scripted loopback server."""
    lines = [json.dumps({"transcript": conversation(n)}) for n in range(args.conversations)]
    (folder / "cases.jsonl").write_text("\n".join(lines), encoding="utf-8")
    flags = ["--evals-judge=openai:gpt-4.1", f"--evals-concurrency={CONCURRENCY}"]
    ours = [*PYTEST, "cases.jsonl", "--evals-metric=faithfulness", "--evals-cache=off", *flags]
    with serve(latency=LATENCY, strict=False) as wire:
        run = Bench(folder, wire, len(lines), "")
        wall, asked = run.time("pytest-verdict", ours).wall, len(wire.requests)
        values = [case["scores"]["faithfulness"]["value"] for case in scored(folder)]
        target("conversations scored", len(values) - values.count(None), least=len(lines))
        target("calls a conversation", asked / len(lines), 3)
        if args.deepeval:
            script = Path(__file__).with_name("agent_metrics_deepeval.py").resolve()
            peer = [args.deepeval / "bin/python", script, wire.url, str(CONCURRENCY)]
            theirs = run.time("deepeval", peer)
            if f"SCORED {len(lines)}\n" not in theirs.output:
                sys.exit(f"deepeval did not score every conversation:\n{theirs.output[-3000:]}")
            target("calls over those of deepeval", asked / len(wire.requests), 1 / 3)
            target("wall time over that of deepeval", wall / theirs.wall, 0.5)


def conversation(number):
    """Ten exchanges, each with two passages and a reply of three sentences."""
    turns = []
    for step in range(10):
        order = 100 * number + step
        facts = [f"Order {order} left on day {step + 1}.", f"Order {order} weighs {step + 2} kg."]
        reply = f"{' '.join(facts)} It is on its way to you."
        turns.append({"role": "user", "content": f"Where is order {order}?"})
        turns.append({"role": "assistant", "content": reply, "retrieval_context": facts})
    return turns


def rows(args):
    return [json.loads(line) for line in args.runs.read_text(encoding="utf-8").splitlines()]


def scored(folder):
    return json.loads((folder / "run.json").read_bytes())["suites"][0]["cases"]


def main():
    parts = {part.__name__: part for part in (outcomes, embedded, calls)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("runs", nargs="?", type=lambda path: Path(path).absolute())
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--conversations", type=int, default=50)
    parser.add_argument("--deepeval", type=lambda path: Path(path).absolute(), metavar="VENV")
    args = parser.parse_args()
    if args.part != "calls" and not args.runs:
        parser.error("name the file of runs")
    print(parts[args.part].__doc__, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](args, Path(folder))
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()

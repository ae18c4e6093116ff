"""How well the embedded judge agrees with labels, beside word overlap, and how fast it is.

    python tests/benchmarks/embedded_judge.py faithfulness ROWS.jsonl... [--model large]
    python tests/benchmarks/embedded_judge.py relevancy ROWS.jsonl --source ragtruth_qa
    python tests/benchmarks/embedded_judge.py speed ROWS.jsonl --sample 60

Rows have id, input, actual_output, retrieval_context, source and label, which is true for a
faithful answer. Given several sources, each is also scored with a threshold chosen on the others.
To compare two versions, `--save` the scores of one and give that file to the other as `--against`.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from pytest_verdict import Case
from pytest_verdict.core.score import DEFAULT_THRESHOLD
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.local.multilingual import telling_terms
from pytest_verdict.models.spec import ModelSpec

SHORT_CONTEXT = [
    "Items can be returned within 30 days of delivery for a full refund. Items must be unused.",
    "Standard shipping costs $5.99 and takes 3 to 5 business days. Sale items are final.",
]


def context_of(row):
    return "\n".join(row["retrieval_context"])


def together(questions):
    async def gather():
        return await asyncio.gather(*questions)

    return asyncio.run(gather())


def judge_scores(judge, rows):
    """The probability of each row's weakest claim. A row fails below 0.5."""
    answers = together(
        judge.check_claims(
            row["actual_output"],
            row["retrieval_context"],
            question=Case(input=row["input"]).question,
            contradictions=False,
        )
        for row in rows
    )
    return np.array([min((c.probability for c in claims), default=1) for claims in answers])


def words(text):
    """Scripts without spaces are compared by pairs of characters."""
    text = re.sub(r"[\u3005-\u9fff]+", lambda run: f" {' '.join(telling_terms(run[0]))} ", text)
    return re.findall(r"\w+", text.lower())


def overlap(row):
    """The share of its words that the answer's least grounded sentence has from the context."""
    known = set(words(context_of(row)))
    sentences = filter(None, (words(s.text) for s in split_sentences(row["actual_output"])))
    return min((np.mean([word in known for word in said]) for said in sentences), default=1)


def passed_by_others_threshold(rows, scores, most_false_alarms=1):
    """Each source is held to the threshold that does best on the rest, or on itself if alone."""
    labels, sources = (np.array([row[key] for row in rows]) for key in ("label", "source"))
    passed = np.zeros(len(rows), bool)
    for source in set(sources):
        rest = [sources == other for other in set(sources) - {source} or {source}]

        def mean(measure, cut, rest=rest):
            return np.nanmean([measure(labels[among], scores[among] >= cut) for among in rest])

        cuts = [cut for cut in np.unique(scores) if mean(false_alarms, cut) <= most_false_alarms]
        best = max(cuts, key=partial(mean, balanced_accuracy))
        passed[sources == source] = scores[sources == source] >= best
    return passed


def balanced_accuracy(labels, passed):
    return (passed[labels].mean() + 1 - passed[~labels].mean()) / 2


def false_alarms(labels, passed):
    return 1 - passed[labels].mean()


def with_interval(measure, rows, *columns):
    """A 95% bootstrap interval that draws whole contexts, since their rows are alike."""
    groups = {}
    for index, row in enumerate(rows):
        groups.setdefault(context_of(row), []).append(index)
    chance = random.Random(0)
    draws = [np.concatenate(chance.choices([*groups.values()], k=len(groups))) for _ in range(2000)]
    low, high = np.nanquantile([measure(*(c[d] for c in columns)) for d in draws], [0.025, 0.975])
    return f"{measure(*columns):.3f} [{low:.3f}, {high:.3f}]"


def report(name, rows, scores, passed):
    labels = np.array([row["label"] for row in rows])
    sources = np.array([row["source"] for row in rows])
    print(f"\n{name}\n{'':18} rows  {'balanced accuracy':22}{'false alarms':22}AUC")
    for source in ["all", *sorted(set(sources))]:
        among = (sources == source) | (source == "all")
        some = [row for row, kept in zip(rows, among, strict=True) if kept]
        figures = [
            with_interval(measure, some, labels[among], passed[among])
            for measure in (balanced_accuracy, false_alarms)
        ]
        area = roc_auc_score(labels[among], scores[among])
        print(f"{source:18} {len(some):4}", *figures, f"{area:.3f}", sep="  ")


def faithfulness(judge, rows, options):
    scores = judge_scores(judge, rows)
    if options.save:
        by_id = {row["id"]: score for row, score in zip(rows, scores.tolist(), strict=True)}
        options.save.write_text(json.dumps(by_id), encoding="utf-8")
    report(f"{judge.name}, as shipped", rows, scores, scores >= 0.5)
    passed = passed_by_others_threshold(rows, scores, most_false_alarms=0.22)
    report(f"{judge.name}, leaving one source out", rows, scores, passed)

    shares = np.array([*map(overlap, rows)])
    peers = {"word overlap": (shares, passed_by_others_threshold(rows, shares))}
    if options.against:
        saved = json.loads(options.against.read_bytes())
        theirs = np.array([saved[row["id"]] for row in rows])
        peers[options.against.name] = theirs, theirs >= 0.5

    def gain(labels, ours, theirs):
        return balanced_accuracy(labels, ours) - balanced_accuracy(labels, theirs)

    labels = np.array([row["label"] for row in rows])
    for name, (peer_scores, theirs) in peers.items():
        report(name, rows, peer_scores, theirs)
        print(f"paired gain over {name}: {with_interval(gain, rows, labels, passed, theirs)}")


def relevancy(judge, rows, options):
    chance = random.Random(0)
    others = [chance.choice([o for o in rows if o["input"] != row["input"]]) for row in rows]
    for name, askers in (("own question", rows), ("another row's question", others)):
        answers = together(
            judge.check_relevancy(row["actual_output"], question=asker["input"])
            for row, asker in zip(rows, askers, strict=True)
        )
        for kind, labels in (("all", {True, False}), ("unfaithful", {False})):
            scored = [
                (row, np.mean([claim.verdict == "relevant" for claim in answer.statements]))
                for row, answer in zip(rows, answers, strict=True)
                if answer.statements and row["label"] in labels
            ]
            scores = np.array([score for _, score in scored])
            passed = with_interval(np.mean, [row for row, _ in scored], scores >= DEFAULT_THRESHOLD)
            print(f"{name}, {kind} ({len(scored)}): mean {scores.mean():.2f}, passed {passed}")


def speed(judge, rows, options):
    def timed(some):
        wall, cpu = time.perf_counter(), time.process_time()
        judge_scores(judge, some)
        return (time.perf_counter() - wall) / len(some), (time.process_time() - cpu) / len(some)

    short = [
        {
            "input": f"Can I return order {n}?",
            "actual_output": "You have 30 days from delivery to send an item back.",
            "retrieval_context": SHORT_CONTEXT,
        }
        for n in range(30)
    ]
    timings = {
        "first case, with loading": timed(short[:1]),
        "short case, alone": statistics.median_low(timed([row]) for row in short[1:10]),
        "short case, batched": timed(short[10:]),
        f"mean of {len(rows)} rows, batched": timed(rows),
    }
    for name, (wall, cpu) in timings.items():
        print(f"{name}: {wall:.2f} s ({cpu:.2f} s of CPU)")
    with suppress(ImportError):
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"peak memory: {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB")


def main():
    measures = {measure.__name__: measure for measure in (faithfulness, relevancy, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("rows", type=Path, nargs="+")
    parser.add_argument("--source")
    parser.add_argument("--sample", type=int, help="use this many rows, drawn at random")
    parser.add_argument("--model", default="", help="large, multilingual, a hub id or a folder")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()

    rows = [json.loads(line) for file in options.rows for line in file.read_bytes().splitlines()]
    rows = [row for row in rows if options.source in (None, row["source"])]
    if options.sample:
        rows = random.Random(0).sample(rows, options.sample)
    settings = Settings(cache="off")
    with closing(Runtime(settings)) as runtime:
        judge = runtime.backend(ModelSpec(model=f"local:{options.model}"))
        measures[options.measure](judge, rows, options)


if __name__ == "__main__":
    main()

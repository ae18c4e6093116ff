"""Record a run of every built-in metric, so that later versions can be held to the same requests.

    PYTHONPATH=tests python tests/release/make_replays.py tests/release/replays/VERSION

Run it with that version installed, and never edit an earlier folder. The models are played by the
scripted server.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from support.wire import faithful_unless, serve

RAG = {
    "input": "How long do returns take, and are they free?",
    "actual_output": "Returns take 30 days. They are free.",
    "expected_output": "Returns take 30 days and cost €6.",
    "retrieval_context": ["Returns take 30 days. Dr. Lee signs each.", "A return costs €6."],
    "retrieved_ids": ["a", "b"],
    "relevant_ids": ["b"],
    "tools_called": [{"name": "search", "arguments": {"q": "returns"}}],
    "expected_tools": ["search"],
    "latency": 0.5,
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Can I return it?"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "How long does that take?"},
]
ROWS = [
    RAG | {"id": "text"},
    RAG | {"id": "chat", "input": {"messages": CHAT}, "context": ["Returns take 30 days."]},
    RAG | {"id": "fields", "input": {"ask": "How long?", "doc": "Policy"}, "Task Type": "qa"},
]
JUDGED = """faithfulness hallucination contextual_recall answer_relevancy contextual_precision
    contextual_relevancy bias toxicity summarization rubric.overall rubric.accuracy"""
UNJUDGED = "recall@2 precision@2 mrr ndcg@2 tool_calls contains equals exact_match"
GRADERS = [
    ({"kind": "numeric", "target": 30}, "The answer is 30."),
    ({"kind": "symbolic", "target": "2x + 2"}, "2(x + 1)"),
    ({"kind": "mcq", "correct": "B"}, "B"),
    ({"kind": "regex", "pattern": "^R-\\d+$"}, "R-17"),
    ({"kind": "set_match", "expected": ["a", "b"]}, "b, a"),
    ({"kind": "json_match", "expected": {"a": 1}}, '{"a": 1}'),
    (
        {
            "kind": "llm_rubric",
            "criteria": [{"description": "It is polite."}],
            "judge_prompt": "Judge the tone.",
            "pass_threshold": 1,
        },
        "Thank you.",
    ),
]
MODEL, SMALL = "openai:gpt-4.1", "openai:gpt-4.1-mini"


def gated(names):
    return {name: {"mean": 0} for name in names.split()}


SUITES = {
    "recorded": {
        "metrics": gated(f"{JUDGED} {UNJUDGED}")
        | {"not_contains": "boat", "max_latency": 1, "tone": {"criteria": "Polite.", "mean": 0}}
    },
    "graded": {
        "cases": [
            {"id": grader["kind"], "input": "Well?", "grader": grader, "output": output}
            | ({"choices": ["No", "Yes"]} if grader["kind"] == "mcq" else {})
            for grader, output in GRADERS
        ],
        "metrics": gated("grader"),
    },
    "formats": {
        "cases": [
            {"input": "A?", "output": "{}", "constraints": {"output_format": {"type": "json"}}}
        ],
        "metrics": gated("output_format"),
    },
    "repeated": {
        "target": {"model": MODEL, "system": "Be kind."},
        "repeats": 2,
        "judge_repeats": 2,
        "metrics": gated("faithfulness"),
    },
    "anthropic": {"judge": "anthropic:claude-sonnet-4-6", "metrics": gated("faithfulness")},
    "jev": {"judge": "jev", "decomposer": MODEL, "metrics": gated("faithfulness answer_relevancy")},
    "compared": {
        "candidates": {"large": MODEL, "small": SMALL},
        "judges": {"one": MODEL, "two": "anthropic:claude-sonnet-4-6"},
        "mode": "hybrid",
        "repeats": 2,
        "metrics": gated("faithfulness rubric.overall"),
    },
}


def main(folder):
    folder.mkdir(parents=True)
    (folder / "pytest.ini").write_text(f"[pytest]\nevals_judge = {MODEL}\n", encoding="utf-8")
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)), encoding="utf-8")
    for name, suite in SUITES.items():
        text = json.dumps({"cases": "rows.jsonl", **suite})
        (folder / f"{name}.eval.yaml").write_text(text, encoding="utf-8")
    answers = iter(range(1000))

    def reply(prompt, schema):
        if schema is None:
            return f"Returns take {next(answers)} days."
        return faithful_unless("free")(prompt, schema)

    with serve(reply) as wire:
        command = ["pytest", "--evals", "-q", "-pno:cacheprovider", "-pno:randomly"]
        command += ["--evals-json=result.json", "--evals-cassette=cassette.json"]
        subprocess.run(command, cwd=folder, env=os.environ | wire.environment, check=True)
        # They are part of the cache's keys.
        (folder / "urls.json").write_text(json.dumps(wire.urls), encoding="utf-8")
    compact = json.dumps(json.loads((folder / "result.json").read_bytes()))
    (folder / "result.json").write_text(compact, encoding="utf-8")
    with closing(sqlite3.connect(folder / ".evals/cache.db")) as connection:
        (folder / "cache.sql").write_text("\n".join(connection.iterdump()), encoding="utf-8")
    shutil.rmtree(folder / ".evals")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

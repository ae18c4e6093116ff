"""Save a sample of every stored format, as this version writes it.

    PYTHONPATH=tests python tests/release/make_samples.py tests/release/samples/VERSION

Add a folder when a format changes. Never edit an earlier one: users have such files.
The models are played by the scripted server.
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

from pytest_verdict.core.run import Run
from pytest_verdict.engine.labels import Label, write_labels

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = [
    {"id": "window", "input": "How long?", "contexts": ["Returns take 30 days."]},
    {"id": "cost", "input": "Is it free?", "contexts": ["Returns cost €6."]},
]
LABELS = ["yes", "no"]
SUITES = {
    # Its requests hold no prompt of ours, so they stay the same when those are improved.
    "replayed": {"target": "openai:gpt-4.1", "metrics": {"contains": "returns"}},
    "judged": {
        "target": "openai:gpt-4.1",
        "metrics": {"faithfulness": {"mean": 0.5}, "tone": 0},
    },
    "compared": {
        "candidates": {"large": "openai:gpt-4.1", "small": "openai:gpt-4.1-mini"},
        "metrics": {"faithfulness": 0},
    },
    "accepted": {"target": "openai:gpt-4.1", "metrics": {"contains": "30 days"}},
    "talked": {
        "cases": [
            {"id": "talk", "turns": ["Hello.", "Is it free?"], "checks": {"contains": "free"}}
        ],
        "target": "openai:gpt-4.1",
    },
}
PYTEST = ("pytest", "--evals", "-pno:cacheprovider", "-pno:randomly")


def reply(prompt, schema):
    if schema is None:
        return "Returns are free." if "free" in prompt else "Returns take 30 days."
    return faithful_unless("free")(prompt, schema)


def main(folder):
    folder.mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\n", encoding="utf-8")
    rows = (row | {"label.faithfulness": label} for row, label in zip(ROWS, LABELS, strict=True))
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    for name, suite in SUITES.items():
        text = json.dumps({"cases": "rows.jsonl", **suite}, indent=2)
        (folder / f"{name}.eval.yaml").write_text(text, encoding="utf-8")
    for kind in ("drafts", "submitted"):
        (folder / "records" / kind).mkdir(parents=True)
        shutil.copy(min((EXAMPLES / "records" / kind).iterdir()), folder / "records" / kind)

    with serve(reply) as wire:
        environment = os.environ | wire.environment | {"EVALS_JUDGE": "openai:gpt-4.1"}
        environment["PYTHONDONTWRITEBYTECODE"] = "1"

        def run(*command, status=0):
            assert subprocess.run(command, cwd=folder, env=environment).returncode == status

        run("verdict", "metric", "new", "tone", "--criteria=It is polite.")
        run(*PYTEST, "accepted.eval.yaml", "--evals-json=result.json", status=1)
        run("verdict", "accept")
        failed = Run.read(folder / "result.json").suites[0].cases[-1]
        label = Label(failed, "contains", False, "Scripted.")
        write_labels(folder / "accepted.labels.jsonl", [label])
        stored = ("--evals-json=result.json", "--evals-cassette=cassette.json")
        run(*PYTEST, "--evals-label=main", "--evals-mutate", *stored)
        submit = ("--evals-batch", "--evals-batch-wait=0", "--evals-cache=off")
        run(*PYTEST, "judged.eval.yaml", *submit, status=1)
        # It is part of the cache's keys.
        (folder / "base-url.txt").write_text(environment["OPENAI_BASE_URL"], encoding="utf-8")

    for database in (folder / ".evals").glob("*.db"):
        with closing(sqlite3.connect(database)) as connection:
            dump = "\n".join(connection.iterdump())
        (folder / f"{database.stem}.sql").write_text(dump, encoding="utf-8")
    shutil.rmtree(folder / ".evals")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

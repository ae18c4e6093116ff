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
}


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
        for command in (
            ["verdict", "metric", "new", "tone", "--criteria=It is polite."],
            [
                *("pytest", "--evals", "-pno:cacheprovider", "-pno:randomly", "--evals-label=main"),
                *("--evals-json=result.json", "--evals-cassette=cassette.json"),
            ],
        ):
            subprocess.run(command, cwd=folder, env=environment, check=True)
        # It is part of the cache's keys.
        (folder / "base-url.txt").write_text(environment["OPENAI_BASE_URL"], encoding="utf-8")

    for database in (folder / ".evals").glob("*.db"):
        with closing(sqlite3.connect(database)) as connection:
            dump = "\n".join(connection.iterdump())
        (folder / f"{database.stem}.sql").write_text(dump, encoding="utf-8")
    shutil.rmtree(folder / ".evals")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Eval records for tests. `FOREIGN` is a folder that evals-mcp-server 0.1.2 wrote."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_verdict import VerdictError
from pytest_verdict.records.store import RecordStore

FOREIGN = Path(__file__).parents[1] / "records" / "foreign"
MCQ, RUBRIC, DRAFT = "ev_TD3kv4dhZU", "ev_BrYSUAJHf8", "ev_tbLCi21ADu"
VERIFIED = {"method": "lookup", "evidence": [{"type": "note", "text": "Checked."}]}


def fields(**changes):
    """Those of a draft that is ready to submit."""
    return {
        "task_type": "numeric",
        "prompt": "What is 6 times 7?",
        "gold": 42,
        "grader": {"kind": "numeric", "target": 42},
        "discrimination": {"positive": ["84/2"], "negative": [41]},
        "metadata": {"domain": "math", "tags": ["easy"]},
        "verification": VERIFIED,
        **changes,
    }


def submitted(store, **changes):
    return store.submit(store.create(**fields(**changes)).draft_id)


def foreign_store(folder):
    return RecordStore(shutil.copytree(FOREIGN, folder))


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_bytes()) | changes), "utf-8")


def contents(store):
    return {path: path.read_bytes() for path in store.folder.rglob("*.json")}


@contextmanager
def refused(reason, match=None):
    with pytest.raises(VerdictError, match=match) as raised:
        yield
    assert raised.value.reason == reason, raised.value


def judge_of_the_sky(prompt, schema):
    """A scripted judge for `RUBRIC`: an answer meets every criterion if it says "scatter"."""
    from support.wire import material

    verdict = "met" if "scatter" in material(prompt)["answer"] else "unmet"
    return {number: {"why": "Scripted.", "verdict": verdict} for number in ("1", "2")}

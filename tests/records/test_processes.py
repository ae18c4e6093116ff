import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.records import fields, refused

pytestmark = pytest.mark.slow

RACER = """
import sys
from pytest_verdict import VerdictError
from pytest_verdict.records.store import RecordStore

folder, name, shared, *ids = sys.argv[1:]
store = RecordStore(folder)
store.revise(shared, append={"metadata.tags": [name]})
print("ready", flush=True)
sys.stdin.read()
for id in ids:
    store.revise(shared, append={"metadata.tags": [id]})
    try:
        print(store.submit(id).status)
    except VerdictError as error:
        print(error.reason)
"""
CRASHER = """
import os, pathlib, sys
from pytest_verdict.records.store import RecordStore

folder, id, step = sys.argv[1:]
real = getattr(pathlib.Path, step)
setattr(pathlib.Path, step, lambda path, *a, **k: os._exit(9) if id in path.name else real(path, *a, **k))
RecordStore(folder).submit(id)
"""  # noqa: E501


def test_racing_processes_lose_nothing_and_admit_no_duplicate(store):
    shared = store.create(**fields(metadata={"domain": "d"})).draft_id
    drafts = {
        n: [store.create(**fields(prompt=f"Q{i}")).draft_id for i in range(12)] for n in "abc"
    }
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        commands = [
            [sys.executable, "-c", RACER, store.folder, n, shared, *drafts[n]] for n in drafts
        ]
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            racer.stdin.close()
        outcomes = [racer.stdout.read().split() for racer in racers]
    rounds = [sorted(one) for one in zip(*outcomes, strict=True)]
    assert rounds == [["duplicate", "duplicate", "submitted"]] * 12
    appended = [*drafts, *(id for ids in drafts.values() for id in ids)]
    assert sorted(store.get(shared).record["metadata"]["tags"]) == sorted(appended)
    assert store.list().total_count == 37


@pytest.mark.parametrize(("step", "status"), [("replace", "draft"), ("unlink", "submitted")])
def test_a_crash_in_a_submit_leaves_the_record_once(store, step, status):
    id, twin = (store.create(**fields()).draft_id for _ in range(2))
    assert subprocess.run([sys.executable, "-c", CRASHER, store.folder, id, step]).returncode == 9
    listing = store.list()
    assert sorted((r.id, r.status) for r in listing.records) == sorted(
        [(id, status), (twin, "draft")]
    )
    assert not listing.unreadable
    if status == "draft":
        store.submit(id)
    with refused("record_frozen"):
        store.revise(id, set={"gold": 1})
    with refused("duplicate", id):
        store.submit(twin)

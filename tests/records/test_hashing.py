import json
import random
import shutil
import struct
import subprocess

import pytest
from support.programs import missing
from support.records import FOREIGN, edit, fields, refused, submitted

from pytest_verdict.records.encoding import checksum, digest
from pytest_verdict.records.folder import RecordFolder

JAVASCRIPT = """
const sorted = (v) => Array.isArray(v) ? v.map(sorted) : v && typeof v === "object"
  ? Object.fromEntries(Object.keys(v).sort().map((k) => [k, sorted(v[k])])) : v;
for (const value of JSON.parse(require("fs").readFileSync(0, "utf8")))
  console.log(require("crypto").createHash("sha256").update(JSON.stringify(sorted(value))).digest("hex"));
"""


def test_foreign_records_verify_and_keep_their_hashes(store):
    entries = list(RecordFolder(FOREIGN).entries())
    assert [entry.fault for entry in entries] == [None] * 9
    copy = RecordFolder(store.folder)
    for entry in entries:
        copy.write(entry.record)
    assert [(e.record, e.fault) for e in copy.entries()] == [(e.record, None) for e in entries]


def test_submitting_a_foreign_draft_gives_the_foreign_checksum(store):
    for entry in RecordFolder(FOREIGN).entries():
        if entry.status == "submitted":
            draft = {k: v for k, v in entry.record.items() if k not in ("checksum", "submitted_at")}
            RecordFolder(store.folder).write(draft | {"status": "draft"})
            assert store.submit(entry.id).checksum == entry.record["checksum"]


def test_hashes_are_those_of_javascript():
    node = shutil.which("node") or missing("Node.js is not installed")
    draw = random.Random(0)
    doubles = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(300)]
    values = [
        *(number for number in doubles if number == number),
        *(sign * 1.5 * 10.0**power for power in range(-9, 24) for sign in (1, -1)),
        *(1.0, -0.0, 10**20, 10**21, 2**53, 5e-324, True, None, [], {}),
        *('é\u2028\x7f\x00\x1f\n"\\/', "\ud83d", "a\ude00", "😀"),
        dict.fromkeys(["b", "10", "2", "02", "-1", "4294967294", "4294967295", "", "1.0", "٣"], 1),
        {"\uff5e": 1, "😀": {"10": [1e-7], "9": 2}, "\ud800": 3},
    ]
    run = [node, "-e", JAVASCRIPT]
    theirs = subprocess.run(run, input=json.dumps(values).encode(), capture_output=True, check=True)
    assert list(map(digest, values)) == [f"sha256:{h}" for h in theirs.stdout.decode().split()]


def test_half_a_surrogate_pair_is_kept(store):
    done = submitted(store, prompt="Cut \ud83d")
    found = store.get(done.id)
    assert (found.record["prompt"], found.problem) == ("Cut \ud83d", None)
    assert "Cut \ufffd" in found.model_dump_json()


@pytest.mark.parametrize("gold", [2**53 + 1, 10**400, float("nan"), float("inf")])
def test_a_number_that_json_would_change_is_refused(store, gold):
    with refused("bad_input", "put it in quotes"):
        store.create(**fields(gold=gold))


def test_unknown_fields_survive_and_are_sealed(store):
    id = store.create(**fields()).draft_id
    edit(store.folder / f"drafts/{id}.json", origin={"tool": "other"})
    store.revise(id, set={"prompt": "Six sevens?"})
    store.submit(id)
    record = store.get(id).record
    assert record["origin"] == {"tool": "other"}
    assert checksum(record) == record["checksum"] != checksum(record | {"origin": 1})


def test_a_newer_format_asks_for_an_upgrade(store):
    edit((done := submitted(store)).path, format=2)
    with refused("newer_format", "Upgrade"):
        store.get(done.id)

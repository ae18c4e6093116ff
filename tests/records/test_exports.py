import csv
import json
from pathlib import Path

from support.records import MCQ, RUBRIC, edit, refused, submitted


def test_jsonl_is_lossless_and_says_what_it_left_out(foreign):
    edit(foreign.folder / f"submitted/{MCQ}.json", gold="Argon")
    done = foreign.export("jsonl")
    content = Path(done.path).read_bytes()
    records = list(map(json.loads, content.splitlines()))
    assert records == [foreign.get(record["id"]).record for record in records]
    assert (done.record_count, len(records), done.bytes) == (7, 7, len(content))
    assert [one.id for one in done.left_out] == [MCQ]
    assert RUBRIC in done.preview
    assert foreign.export("jsonl", task_type="numeric", domain="physics.units").record_count == 1


def test_csv_holds_no_formula(store):
    submitted(store, prompt='=1+1,"x"\nnext', metadata={"domain": "@d", "tags": []})
    with Path(store.export("csv").path).open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["prompt"], row["domain"], row["gold"]) == ('\'=1+1,"x"\nnext', "'@d", "42")


def test_a_task_folder_replaces_only_an_earlier_export(foreign, tmp_path):
    foreign.export("inspect", path=tmp_path / "task")
    (tmp_path / "task/logs").mkdir()
    assert foreign.export("inspect", path=tmp_path / "task", tag="mcq").record_count == 1
    assert (tmp_path / "task/logs").exists()
    assert (tmp_path / "task/requirements.txt").read_text("utf-8") == "pydantic>=2.12\n"
    with refused("bad_input", "not an earlier export"):
        foreign.export("inspect", path=foreign.folder)
    with refused("bad_input", "Did you mean 'inspect'"):
        foreign.export("inspct")

import csv
import json
from pathlib import Path

import pytest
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
    needed = (tmp_path / "task/requirements.txt").read_text("utf-8")
    assert needed == "pydantic>=2.12\nbabel>=2.16\nmpmath>=1.3\n"
    with refused("bad_input", "not an earlier export"):
        foreign.export("inspect", path=foreign.folder)
    with refused("bad_input", "Did you mean 'inspect'"):
        foreign.export("inspct")


@pytest.mark.parametrize("format", ["inspect", "lm-eval"])
def test_a_task_folder_names_the_rubrics_that_it_leaves_out(foreign, tmp_path, format):
    readme = tmp_path / "task/README.md"
    foreign.export(format, path=readme.parent)
    assert "1 record left out" in readme.read_text("utf-8")
    assert f"{RUBRIC}: Its rubric needs a chat judge" in readme.read_text("utf-8")
    foreign.export(format, path=readme.parent, tag="mcq")
    assert "left out" not in readme.read_text("utf-8")


def test_an_empty_export_is_refused_and_replaces_nothing(foreign, tmp_path):
    earlier = Path(foreign.export("jsonl", path=tmp_path / "all.jsonl").path)
    content = earlier.read_bytes()
    with refused("bad_input", "No record matches"):
        foreign.export("jsonl", path=earlier, domain="sciense")
    assert earlier.read_bytes() == content
    with refused("bad_input", "needs a chat judge"):
        foreign.export("inspect", path=tmp_path / "task", task_type="free_response")
    assert not (tmp_path / "task").exists()


def test_an_export_cannot_replace_a_record(foreign):
    with refused("bad_input", "among the records"):
        foreign.export("jsonl", path=foreign.folder / f"exports/../submitted/{MCQ}.json")
    assert foreign.get(MCQ).problem is None

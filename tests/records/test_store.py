import json

import pytest
from support.records import (
    DRAFT,
    MCQ,
    RUBRIC,
    VERIFIED,
    contents,
    edit,
    fields,
    judge_of_the_sky,
    refused,
    submitted,
)

from pytest_verdict.engine.runtime import scope
from pytest_verdict.records.schema import TASK_TYPES
from pytest_verdict.records.store import RecordStore


def check(**changes):
    entry = {"type": "deterministic_check", "tool": "python", "claim": "6*7", "passed": True}
    return {"verification": {"method": "code", "evidence": [entry | changes]}}


def review(method):
    entry = {"type": "subagent_review", "model": "m", "method": method, "findings": "Fine."}
    return {"verification": {"method": "code", "generation_method": "Recall", "evidence": [entry]}}


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_each_schema_example_can_be_submitted(store, task_type):
    created = store.create(**store.schema(task_type).example, verification=VERIFIED)
    assert created.server_checks.ready_to_submit
    run = store.submit(created.draft_id).grader_run
    assert run.server_verified == (task_type != "free_response")


def test_a_draft_reports_each_case_and_all_that_it_lacks(store, monkeypatch):
    monkeypatch.setenv("EVALS_DEFAULT_LICENSE", "MIT")
    cases = {"positive": [42, 43], "negative": ["6*7", 0]}
    created = store.create(**fields(gold=41, discrimination=cases, verification=None, context=None))
    assert created.server_checks.model_dump() == {
        "gold_passes_grader": False,
        "positives_pass": [True, False],
        "negatives_rejected": [False, True],
        "grader_ok": False,
        "verification_present": False,
        "ready_to_submit": False,
    }
    assert len(created.required_before_submit) == 4
    assert "What is 6 times 7?" in created.suggested_subagent_prompt
    record = store.get(created.draft_id).record
    assert record["metadata"]["license"] == "MIT"
    assert "context" not in record


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("grader_failed_on_gold", {"gold": 41, "verification": None}),
        ("grader_failed_on_gold", {"discrimination": {"positive": [1], "negative": []}}),
        ("missing_negative_case", {"discrimination": {}, "verification": None}),
        ("negative_case_passed", {"discrimination": {"negative": [0, "42.0"]}}),
        ("verification_incomplete", {"verification": None}),
        ("decorrelation_violation", {"verification": VERIFIED | {"generation_method": "LOOKUP "}}),
        ("decorrelation_violation", review("recall")),
        ("verification_disagrees_with_gold", check(passed=False)),
        ("verification_disagrees_with_gold", check(computed=0)),
        ("duplicate", {"prompt": "Taken", "gold": 42.0, "metadata": {"domain": "other"}}),
    ],
)
def test_a_refused_submit_changes_nothing(store, reason, changes):
    submitted(store, prompt="Taken")
    created = store.create(**fields(**changes))
    before = contents(store)
    with refused(reason):
        store.submit(created.draft_id)
    assert contents(store) == before
    assert not created.server_checks.ready_to_submit


@pytest.mark.parametrize(
    ("reason", "message", "changes"),
    [
        ("grader_unexecutable", "target", {"grader": {"kind": "numeric"}}),
        ("grader_unexecutable", "cannot be", {"grader": {"kind": "numeric", "target": "9^9^9^9"}}),
        ("task_type_constraint", "choices", {"task_type": "mcq"}),
        ("task_type_constraint", "llm_rubric", {"task_type": "free_response"}),
        ("bad_input", "Did you mean 'numeric'", {"task_type": "numerical"}),
        ("bad_input", "Did you mean 'context'", {"contxt": "x"}),
        ("bad_input", "Did you mean 'tags'", {"metadata": {"domain": "d", "tag": []}}),
        ("bad_input", "metadata.domain is missing", {"metadata": None}),
        ("bad_input", "prompt is not valid", {"prompt": ""}),
        ("bad_input", "'id'", {"id": "../../x"}),
        ("bad_input", "nested deeper", {"gold": json.loads("[" * 200 + "]" * 200)}),
    ],
)
def test_an_unusable_draft_is_not_saved(store, reason, message, changes):
    with refused(reason, message):
        store.create(**fields(**changes))
    assert not store.folder.exists()


@pytest.mark.parametrize("action", ["submit", "prepare", "revise", "discard"])
def test_frozen_and_unknown_ids(foreign, action):
    before = contents(foreign)
    with refused("record_frozen"):
        getattr(foreign, action)(MCQ)
    for id in ("ev_0123456789", f"../submitted/{MCQ}", f"{DRAFT}\n", "", "a\0"):
        with refused("not_found"):
            getattr(foreign, action)(id)
    assert contents(foreign) == before


def test_a_blank_note_is_no_evidence(store):
    blank = {"method": "lookup", "evidence": [{"type": "note", "text": " "}]}
    with refused("verification_incomplete"):
        store.submit(store.create(**fields(verification=blank)).draft_id)


@pytest.mark.parametrize(("threshold", "negative"), [(0, "Green"), (1, "Blue")])
def test_a_rubric_that_cannot_fail_is_refused_without_a_judge(foreign, threshold, negative):
    grader = foreign.get(RUBRIC).record["grader"] | {"pass_threshold": threshold}
    task = {"task_type": "free_response", "gold": "Blue", "grader": grader}
    draft = foreign.create(**fields(**task, discrimination={"negative": [negative]}))
    with refused("negative_case_passed"):
        foreign.submit(draft.draft_id)


def test_a_copied_file_is_not_listed_as_a_record(foreign):
    shelf = foreign.folder / "submitted"
    (shelf / f"{MCQ} copy.json").write_bytes((shelf / f"{MCQ}.json").read_bytes())
    listing = foreign.list(task_type="mcq")
    assert [row.id for row in listing.records] == [MCQ]
    assert [one.id for one in listing.unreadable] == [f"{MCQ} copy"]


def test_a_damaged_draft_can_be_discarded(foreign):
    (foreign.folder / f"drafts/{DRAFT}.json").write_bytes(b"{")
    assert foreign.discard(DRAFT).discarded
    assert foreign.list(status="draft").total_count == 0


def test_a_draft_edited_by_hand_is_hashed_again(store):
    id = store.create(**fields()).draft_id
    edit(store.folder / f"drafts/{id}.json", prompt="Six sevens?")
    store.submit(id)
    assert store.get(id).problem is None


def test_confirmation_is_void_once_anything_changes(store, monkeypatch):
    monkeypatch.setenv("EVALS_REQUIRE_CONFIRMATION", "true")
    store = RecordStore(store.folder)
    id = store.create(**fields()).draft_id
    with refused("submit_declined", "nobody"):
        store.submit(id)
    stale = store.prepare(id).draft_hash
    store.revise(id, append={"metadata.tags": ["late"]})
    with refused("submit_declined", "changed"):
        store.submit(id, confirmed=stale)
    assert store.submit(id, confirmed=store.prepare(id).draft_hash).frozen


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("calc_1", {}, None),
        ("calc_1", {"structuredContent": 41}, "verification_disagrees_with_gold"),
        ("calc_1", {"isError": True}, "capture_unresolved"),
        ("calc_2", {}, "capture_unresolved"),
        ("../captures/calc_1", {}, "capture_unresolved"),
    ],
)
def test_captures(tmp_path, monkeypatch, name, changes, reason):
    capture = {"evals_id": "calc_1", "ts": "2026-01-01", "server": "calc", "serverVersion": "1"}
    capture |= {"tool": "mul", "args": {"a": 6}, "structuredContent": 42, "isError": False}
    (tmp_path / "captures").mkdir()
    (tmp_path / "captures/calc_1.json").write_text(json.dumps(capture | changes), "utf-8")
    assert submitted(RecordStore(tmp_path / "unresolved"), captures=[name]).frozen
    monkeypatch.setenv("EVALS_CAPTURE_DIR", str(tmp_path / "captures"))
    store = RecordStore(tmp_path / "data")
    if reason:
        with refused(reason):
            submitted(store, captures=[name])
        return
    record = store.get(submitted(store, captures=[name]).id).record
    assert record["captured_outputs"] == [capture]
    assert record["metadata"]["source_provenance"] == [
        {"server": "calc", "query": '{"a":6}', "value": "42", "retrieved_at": "2026-01-01"}
    ]


def test_a_chat_judge_runs_the_rubric(store, foreign, wire, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scope, "_standalone", None)
    wire.reply = judge_of_the_sky
    record = foreign.get(RUBRIC).record
    rubric = {name: record[name] for name in ("task_type", "prompt", "gold", "grader")}
    id = store.create(**fields(**rubric, discrimination={"negative": ["Seas scatter."]})).draft_id
    try:
        with refused("negative_case_passed"):
            store.submit(id, judge="openai:gpt-6-luna")
        assert not store.prepare(id, judge="local").grader_run.server_verified
        store.revise(id, set={"discrimination.negative": ["It reflects the sea."]})
        assert store.submit(id, judge="openai:gpt-6-luna").grader_run.negatives == "1/1 REJECTED"
    finally:
        scope.current_runtime().close()


def test_check(store):
    done = store.check({"kind": "numeric", "target": "1/4"}, [0.25, "So 0.25", 1], gold=1)
    assert [one["pass"] for one in done.model_dump()["results"]] == [True, False, False]
    assert (done.pass_count, done.results[0].resolved) == (1, 0.25)
    assert store.check({"kind": "exact_match"}, ["a", "b"], gold="a").pass_count == 1
    with refused("mcq_choice_mismatch"):
        store.check({"kind": "mcq", "correct": "c"}, ["c"], choices=["a", "b"])
    with refused("grader_unexecutable", "rubric"):
        store.check(store.schema("free_response").example["grader"], ["a"])


def test_listing_filters_and_says_what_it_left_out(foreign):
    (foreign.folder / "submitted/ev_0000000000.json").write_bytes(b"\xff{")
    edit(foreign.folder / f"submitted/{RUBRIC}.json", metadata={"domain": 3, "tags": []})
    listing = foreign.list(limit=2).model_dump()
    assert [row["id"] for row in listing["records"]] == [DRAFT, "ev_IglKyCTuor"]
    assert [listing[key] for key in ("totalCount", "truncated", "shown", "cap")] == [8, True, 2, 2]
    assert [one["id"] for one in listing["unreadable"]] == ["ev_0000000000", RUBRIC]
    assert [row.id for row in foreign.list(domain="Science").records] == [MCQ]
    assert foreign.list(status="submitted", task_type="numeric", tag="sample").total_count == 2

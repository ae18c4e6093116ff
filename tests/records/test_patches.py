from copy import deepcopy
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.records import contents, fields, refused

from pytest_verdict import VerdictError
from pytest_verdict.records.drafts import new_draft, patched
from pytest_verdict.records.schema import check_shape

RECORD = new_draft(fields(gold={"a": {"b": 1}}))
FIXED = ["id", "status", "task_type", "provenance", "content_hash", "format"]
KEYS = [*FIXED, "gold", "grader", "metadata", "tags", "context", "choices", "a", "0", ""]
paths = st.lists(st.sampled_from(KEYS), min_size=1, max_size=3).map(".".join)
values = st.sampled_from([None, True, 0, 1.5, "", "x", [], ["x"], [None], {}, {"a": {"0": [1]}}])
assignments = st.dictionaries(paths, values, max_size=2)


@pytest.mark.slow
@given(assignments, assignments, st.lists(paths, max_size=1))
def test_any_patch_is_refused_or_gives_a_valid_draft(set, append, unset):
    before = deepcopy((RECORD, set, append))
    try:
        record, changes = patched(RECORD, set, append, unset)
    except VerdictError:
        pass
    else:
        check_shape(record)
        assert [record[name] for name in FIXED] == [RECORD[name] for name in FIXED]
        assert len(changes) == len(set) + len(append) + len(unset)
    assert (RECORD, set, append) == before


@pytest.mark.slow
@given(st.lists(st.sampled_from("xyz0"), min_size=1, max_size=3), values)
def test_what_is_set_is_there_and_can_be_unset(keys, value):
    path = ".".join(["gold", *keys])
    record, _ = patched(RECORD, {path: value}, {}, [])
    assert reduce(dict.get, keys, record["gold"]) == value
    assert patched(record, {}, {}, [f"gold.{keys[0]}"])[0] == RECORD


@pytest.mark.parametrize(
    "patch",
    [
        {"unset": ["task_type"]},
        {"unset": ["context"]},
        {"unset": ["metadata.domain"]},
        {"append": {"prompt": ["x"]}},
        {"append": {"metadata.tags": "x"}},
        {"append": {"captured_outputs": [{}]}},
        *(
            {"set": {"prompt": "New", path: 1}}
            for path in (
                *("provenance.author_model", "checksum", "metadata.tags.0", "metadata.tags[0]"),
                *("metadata.domian", "metadata..domain", "prompt.text", "metadata.tags"),
            )
        ),
    ],
)
def test_a_patch_applies_wholly_or_not_at_all(store, patch):
    id = store.create(**fields()).draft_id
    before = contents(store)
    with refused("invalid_patch_path"):
        store.revise(id, **{"set": {"prompt": "New"}} | patch)
    assert contents(store) == before


def test_changes_are_reported_and_the_hash_follows(store):
    created = store.create(**fields(context="Old"))
    revised = store.revise(
        created.draft_id, set={"grader.abs_tol": 2}, append={"captures": ["a"]}, unset=["context"]
    )
    assert [tuple(dict(change).values()) for change in revised.changed] == [
        ("set", "grader.abs_tol", None, 2),
        ("append", "captures", None, ["a"]),
        ("unset", "context", "Old", None),
    ]
    assert revised.server_checks.negatives_rejected == [False]
    assert revised.record["content_hash"] != created.normalized_record["content_hash"]

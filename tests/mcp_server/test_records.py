import json
import time
from functools import partial
from pathlib import Path

import pytest
from mcp.shared.exceptions import MCPError
from mcp.types import ElicitResult
from support.mcp_servers import draft

from pytest_verdict.mcp import config


def status_of(agent, id):
    return agent.call("evals_get_record", id=id)["record"]["status"]


@pytest.mark.slow
def test_from_draft_to_export(any_agent, name):
    agent, ready = any_agent, draft(name)
    assert "numeric" in agent.call("evals_describe_schema", task_type="numeric")["grader_kinds"]
    checked = agent.call("evals_run_check", grader=ready["grader"], candidates=["10/28", 0.5])
    assert [result["pass"] for result in checked["results"]] == [True, False]

    created = agent.call("evals_create_draft", **draft(name, verification=None))
    id = created["draft_id"]
    assert not created["server_checks"]["ready_to_submit"]
    assert agent.refused("evals_submit_draft", draft_id=id) == "verification_incomplete"
    changes = {"verification": ready["verification"]}
    revised = agent.call("evals_revise_draft", draft_id=id, set=changes)
    assert revised["server_checks"]["ready_to_submit"]
    for checks in (created["server_checks"], revised["server_checks"]):
        assert checks.pop("self_consistency") == checks
    submitted = agent.call("evals_submit_draft", draft_id=id)
    assert Path(submitted["path"]) == agent.server.folder / f"evals-data/submitted/{id}.json"

    resource = agent.portal.call(agent.client.read_resource, f"eval://record/{id}").contents[0]
    assert json.loads(resource.text) == agent.call("evals_get_record", id=id)["record"]
    offered = agent.portal.call(agent.client.list_resources).resources
    assert resource.uri in [one.uri for one in offered]
    listed = agent.call("evals_list_records", tag=name, status="submitted")
    assert ([row["id"] for row in listed["records"]], listed["totalCount"]) == ([id], 1)
    exported = agent.call("evals_export_records", format="jsonl", tag=name)
    assert json.loads(Path(exported["path"]).read_bytes())["checksum"] == submitted["checksum"]
    assert agent.refused("evals_discard_draft", draft_id=id) == "record_frozen"

    twin = agent.call("evals_create_draft", **ready)["draft_id"]
    assert agent.refused("evals_submit_draft", draft_id=twin) == "duplicate"
    assert agent.call("evals_discard_draft", draft_id=twin)["discarded"]
    assert agent.refused("evals_get_record", id=twin) == "not_found"
    with pytest.raises(MCPError) as missing:
        agent.portal.call(agent.client.read_resource, f"eval://record/{twin}")
    assert missing.value.error.data["reason"] == "not_found"


def test_the_resource_says_when_a_record_was_tampered_with(in_process):
    agent = in_process()
    id = agent.call("evals_create_draft", **draft("a"))["draft_id"]
    path = Path(agent.call("evals_submit_draft", draft_id=id)["path"])
    path.write_bytes(path.read_bytes().replace(b"5 red", b"6 red"))
    (resource,) = agent.portal.call(agent.client.read_resource, f"eval://record/{id}").contents
    assert json.loads(resource.text)["problem"] == agent.call("evals_get_record", id=id)["problem"]


@pytest.mark.slow
@pytest.mark.parametrize("gold", ["[1, 2]", "null", '{"a": 1}'])
def test_an_answer_that_looks_like_json_stays_text(agent, gold):
    grader = {"kind": "exact_match"}
    checked = agent.call("evals_run_check", grader=grader, candidates=[gold], gold=gold)
    assert checked["results"][0]["resolved"] == gold


@pytest.mark.slow
def test_a_rubric_is_tried_by_the_servers_judge(agent, judge, name):
    rubric = {"kind": "llm_rubric", "criteria": [{"description": "Is kind."}]}
    rubric |= {"judge_prompt": "Grade it.", "pass_threshold": 1}
    evidence = [{"type": "subagent_review", "model": "other", "findings": "Sound."}]
    fields = draft(name, task_type="free_response", gold="Thank you.", grader=rubric)
    fields["verification"]["evidence"] = evidence
    id = agent.call("evals_create_draft", **fields)["draft_id"]
    # The scripted judge finds every criterion met, by the wrong answer too.
    assert agent.refused("evals_submit_draft", draft_id=id) == "negative_case_passed"
    assert judge.requests


@pytest.mark.slow
def test_only_a_yes_confirms(any_agent, name):
    agent, asked = any_agent, []
    id = agent.call("evals_create_draft", **draft(name))["draft_id"]
    for no in (False, ElicitResult(action="decline"), ElicitResult(action="cancel")):
        agent.user = lambda question, no=no: no
        assert agent.refused("evals_submit_draft", draft_id=id, confirm=True) == "submit_declined"
    assert status_of(agent, id) == "draft"
    agent.user = lambda question: asked.append(question) or True
    assert agent.call("evals_submit_draft", draft_id=id, confirm=True)["frozen"]
    assert [id in question for question in asked] == [True]


@pytest.mark.slow
def test_a_confirmation_is_void_once_the_draft_changes(any_agent, name):
    agent = any_agent
    id = agent.call("evals_create_draft", **draft(name))["draft_id"]
    change = partial(agent.call, "evals_revise_draft", draft_id=id, set={"metadata.domain": "art"})
    agent.user = lambda question: bool(change())
    assert agent.refused("evals_submit_draft", draft_id=id, confirm=True) == "submit_declined"
    assert "changed" in agent.said
    assert status_of(agent, id) == "draft"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_that_cannot_ask_cannot_submit(in_process, monkeypatch, mode):
    monkeypatch.setenv("EVALS_REQUIRE_CONFIRMATION", "true")
    agent = in_process(can_ask=False, mode=mode)
    id = agent.call("evals_create_draft", **draft("a"))["draft_id"]
    assert agent.refused("evals_submit_draft", draft_id=id, confirm=False) == "submit_declined"
    assert status_of(agent, id) == "draft"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_confirmation_expires(in_process, monkeypatch, mode):
    monkeypatch.setattr(config, "CONFIRMATION_SECONDS", 0.1)
    agent = in_process(mode=mode)
    id = agent.call("evals_create_draft", **draft("a"))["draft_id"]
    agent.user = lambda question: time.sleep(0.3) or True
    assert agent.refused("evals_submit_draft", draft_id=id, confirm=True) == "submit_declined"
    assert "expired" in agent.said
    assert status_of(agent, id) == "draft"


@pytest.mark.slow
def test_an_answer_to_a_question_never_asked_confirms_nothing(in_process):
    agent = in_process()
    agent.user = lambda question: False
    id = agent.call("evals_create_draft", **draft("a"))["draft_id"]
    yes = {"submit_confirmation": ElicitResult(action="accept", content={"confirm": True})}
    call = agent.start("evals_submit_draft", {"draft_id": id, "confirm": True}, input_responses=yes)
    assert call.result().is_error
    assert status_of(agent, id) == "draft"

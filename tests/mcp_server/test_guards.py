"""What a client may not do. Addresses are only ever data, or this file's own loopback servers."""

import json
import socket
from ipaddress import ip_address, ip_network

import jsonschema_rs
import pytest
from mcp.shared.exceptions import MCPError
from support.mcp_servers import jsonl, rag_rows

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.datasets.fetch import fetch, is_public, public_only
from pytest_verdict.mcp.config import MAX_REQUEST_BYTES, Config
from pytest_verdict.mcp.history_tools import HistoryTools
from pytest_verdict.storage.ledger import UNTIL_SETTLED, Ledger

CASE = {"input": "Hi", "actual_output": "Hello."}
CSV = (200, {"Content-Type": "text/csv"}, "question,answer\nHi,Hello.\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "metrics",
    [
        "planted:check",
        [" planted:check"],
        {"planted:check": 1},
        [{"planted:check": {}}],
        {"mine": {"metric": "planted:check"}},
        ["equals", {"mine": {"metric": ["planted:check"]}}],
        '{"mine": {"metric": "planted.py:check", "criteria": "Kind."}}',
    ],
)
def test_no_metric_names_code(agent, metrics):
    planted = agent.server.folder / "planted.py"
    planted.write_text("open('ran', 'w').close()\ndef check(case): return 1\n", encoding="utf-8")
    assert agent.refused("run_eval", cases=[CASE], metrics=metrics) == "code_refused"
    assert agent.refused("evaluate_case", **CASE, metrics=metrics) == "code_refused"
    assert not (agent.server.folder / "ran").exists()


@pytest.mark.slow
def test_no_argument_or_case_names_a_target_a_model_or_an_endpoint(agent, judge, site, name):
    site.requests.clear()
    run = {"cases": [CASE], "metrics": ["bias"]}
    for extra in ({"target": "planted:check"}, {"endpoint": site.url}, {"treshold": 1}):
        assert agent.refused("run_eval", **run, **extra) == "invalid_arguments"
    assert "'threshold'" in agent.said
    elsewhere = {"model": "openai:scripted", "endpoint": site.url}
    assert agent.refused("run_eval", **run, judge=elsewhere) == "invalid_arguments"
    for spec in ("openai:dearer", "anthropic", "local", "local:..", json.dumps(elsewhere)):
        assert agent.refused("run_eval", **run, judge=spec) == "judge_not_offered"
        assert agent.refused("author_metric", name=name, criteria="A.", judge=spec)
    assert agent.refused("run_eval", cases=[CASE], metrics={"bias": {"judge": elsewhere}})
    assert agent.refused("run_eval", cases=[f"{site.url}/a.csv"], metrics="bias")
    assert judge.requests == []
    smuggled = CASE | {"input": name, "judge": elsewhere, "metrics": "planted:check"}
    assert agent.call("run_eval", cases=[smuggled], metrics="bias")["judge"] == "openai:scripted"
    assert [path for path, *_ in site.requests if path != "/v1/traces"] == []


@pytest.fixture
def outside(agent, tmp_path, name):
    """A folder beside the project, and links to it from within."""
    folder = agent.server.folder
    (tmp_path / "cases.jsonl").write_text(jsonl(rag_rows("Outside")), encoding="utf-8")
    (tmp_path / "schema.json").write_text('{"const": "Outside"}', encoding="utf-8")
    (folder / name).mkdir()
    (folder / name / "out").symlink_to(tmp_path, target_is_directory=True)
    (folder / name / "linked.jsonl").symlink_to(tmp_path / "cases.jsonl")
    return tmp_path


@pytest.mark.slow
def test_no_golden_set_comes_from_outside_the_project(agent, outside, name):
    for source in (
        f"{outside}/cases.jsonl",
        f"{outside}/no-such-file.jsonl",
        f"{outside}/*.jsonl",
        f"../{outside.name}/cases.jsonl",
        "**/**/../../*/cases.jsonl",
        "~/cases.jsonl",
        f"{name}/linked.jsonl",
        f"{name}/*.jsonl",
        f"{name}/out/cases.jsonl",
        f"{name}/out/nothing-*.jsonl",
        f"{name}/*/cases.jsonl",
        "a\0.csv",
    ):
        assert agent.refused("load_golden_set", name=name, source=source) == "path_refused", source
    assert agent.refused("load_golden_set", name=name, source=(outside / "cases.jsonl").as_uri())
    for bad_name in (f"../{name}/linked", "a/b", "", ".hidden", "x.eval"):
        assert agent.refused("run_eval", golden_set=bad_name, metrics="equals") == "bad_input"
        assert agent.refused("load_golden_set", name=bad_name, source=jsonl([CASE])) == "bad_input"


@pytest.mark.slow
def test_a_set_that_is_a_link_is_neither_read_nor_written(agent, outside, name):
    link = agent.server.folder / f"golden-sets/{name}.jsonl"
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(outside / "cases.jsonl")
    assert agent.refused("run_eval", golden_set=name, metrics="equals") == "path_refused"
    assert agent.refused("load_golden_set", name=name, source=jsonl([CASE])) == "path_refused"
    assert name in agent.call("list_golden_sets")["unreadable"]


def test_a_metric_that_is_a_link_is_neither_read_nor_written(
    in_process, tmp_path, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "far.metric.yaml").write_text("criteria: Outside.\n", encoding="utf-8")
    (tmp_path / "metrics").symlink_to(elsewhere, target_is_directory=True)
    agent = in_process()
    assert agent.refused("list_metrics") == "path_refused"
    assert agent.refused("evaluate_case", **CASE, metrics="Far") == "path_refused"
    assert agent.refused("author_metric", name="a", criteria="A.", steps=["A?"]) == "path_refused"


@pytest.mark.slow
def test_no_schema_run_or_record_comes_from_outside(agent, outside, name):
    for reference in (f"{outside}/schema.json", f"{name}/out/schema.json", "../schema.json"):
        case = CASE | {"constraints": {"output_format": {"json_schema_ref": reference}}}
        assert agent.refused("evaluate_case", **case, metrics="output_format") == "path_refused"
        assert agent.refused("load_golden_set", name=name, source=jsonl([case])) == "path_refused"
    grader = {"kind": "json_match", "schema": {"$ref": (outside / "schema.json").as_uri()}}
    assert agent.refused("evals_run_check", grader=grader, candidates=["Outside"])
    (outside / "run.json").write_text('{"format": 1}', encoding="utf-8")
    assert agent.refused("show_run_cases", run_id=f"{outside}/run.json") == "not_found"
    assert agent.refused("evals_get_record", id=f"{outside}/run") == "not_found"


@pytest.mark.slow
def test_the_projects_own_files_load_but_not_its_keys(agent, name):
    folder = agent.server.folder / name
    folder.mkdir()
    for file in ("a.csv", "b.csv", ".env", "keys.env"):
        (folder / file).write_text(f"question,answer\n{file},KEY=sk-123\n", encoding="utf-8")
    assert agent.call("load_golden_set", name=name, source=f"{name}/*.csv")["total_cases"] == 2
    assert agent.call("load_golden_set", name=name, source=f"{folder}/a.csv")["total_cases"] == 1
    mapped = {"source": "ask;said\nHi;Hello.", "columns": {"input": "ask", "actual_output": "said"}}
    assert (
        "actual_output" in agent.call("load_golden_set", name=name, fmt="csv", **mapped)["fields"]
    )
    for file in (".env", "keys.env"):
        reason = agent.refused("load_golden_set", name=name, source=f"{name}/{file}", fmt="csv")
        assert reason == "path_refused"


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.169.254 100.100.100.200
    168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff0e::1
    ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1""".split(),  # noqa: SIM905
)
def test_private_addresses(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_public_addresses(address):
    assert is_public(ip_address(address))


@pytest.mark.slow
def test_over_http_loopback_is_refused_however_it_is_spelt(in_process, site):
    agent = in_process(Config(http=True))
    site.pages["/spelt.csv"] = CSV
    for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        url = f"http://{host}:{site.server_port}/spelt.csv"
        assert agent.refused("load_golden_set", name="a", source=url) == "address_refused"
        assert agent.refused("ground_against_url", url=url, output="Hi.") == "address_refused"
    assert "/spelt.csv" not in [path for path, *_ in site.requests]


@pytest.mark.slow
def test_a_redirect_is_checked_too(web_agent, agent, site, inner_site, name):
    inner_site.pages["/a.csv"] = site.pages["/near.csv"] = CSV
    site.pages["/in"] = (302, {"Location": f"{inner_site.url}/a.csv"}, "")
    site.pages["/by"] = (302, {"Location": "/near.csv"}, "")
    assert web_agent.call("load_golden_set", name=name, source=f"{site.url}/by")["total_cases"] == 1
    url = f"{site.url}/in"
    assert web_agent.refused("load_golden_set", name=name, source=url) == "address_refused"
    assert web_agent.refused("ground_against_url", url=url, output="Hi.") == "address_refused"
    assert inner_site.requests == []
    # Under stdio the client is the user's own, on the user's own network.
    assert agent.call("load_golden_set", name=name, source=url)["total_cases"] == 1


@pytest.mark.slow
def test_a_schema_makes_the_server_fetch_nothing(web_agent, site):
    schema = {"$ref": f"{site.url}/referred.json"}
    site.pages["/referred.json"] = (200, {}, "{}")
    grader, form = {"kind": "json_match", "schema": schema}, {"json_schema": schema}
    web_agent.refused("evals_run_check", grader=grader, candidates=[1])
    case = {"actual_output": "1", "constraints": {"output_format": form}}
    assert web_agent.call("evaluate_case", **case, metrics="output_format")["verdict"] == "error"
    assert "/referred.json" not in [path for path, *_ in site.requests]


def test_a_name_is_looked_up_once_and_all_its_addresses_count(site, monkeypatch):
    answers, look_up = [["127.0.0.1"], ["127.0.0.1", "127.0.0.2"]], socket.getaddrinfo

    def changing(host, *arguments, **options):
        hosts = answers.pop(0) if host in ("shifty.test", b"shifty.test") else ["127.0.0.1"]
        return [entry for host in hosts for entry in look_up(host, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", changing)
    site.pages["/once"] = CSV
    url = f"http://shifty.test:{site.server_port}/once"
    with public_only([ip_network("127.0.0.1")]):
        assert fetch(url, max_bytes=100, seconds=30).url == url
        assert len(answers) == 1
        with pytest.raises(InputError, match="not a public address"):
            fetch(url, max_bytes=100, seconds=30)
    hosts = [headers["Host"] for path, headers, _ in site.requests if path == "/once"]
    assert hosts == [f"shifty.test:{site.server_port}"]


def test_the_operator_can_allow_a_reset_over_http(in_process):
    assert in_process(Config(http=True, allow_budget_reset=True)).call("reset_budget")["calls"] == 0


def test_what_a_waiting_batch_holds_is_not_left_to_spend(in_process, tmp_path):
    with Ledger(Settings(root=tmp_path)) as ledger:
        ledger.database.insert("holds", [("a-batch", 3.0, UNTIL_SETTLED)])
    agent = in_process(settings={"total_budget": 5})
    assert agent.call("get_budget")["remaining_usd"] == 2
    assert agent.call("reset_budget")["remaining_usd"] == 2


@pytest.mark.slow
def test_oversized_arguments_are_refused_under_stdio(agent):
    source = "question\n" + "é" * (MAX_REQUEST_BYTES // 2)
    assert agent.refused("load_golden_set", name="big", source=source, fmt="csv") == "too_large"


@pytest.mark.slow
def test_mistakes_get_a_reason_and_a_hint(agent):
    for tool, arguments, reason, hint in [
        ("run_eval", {"cases": [CASE]}, "invalid_arguments", "metrics"),
        ("run_eval", {"metrics": "bias"}, "bad_input", "golden_set"),
        ("run_eval", {"metrics": "bias", "cases": []}, "bad_input", "empty"),
        ("run_eval", {"metrics": [], "cases": [CASE]}, "bad_input", "list_metrics"),
        ("run_eval", {"metrics": "bias", "cases": [CASE], "label": "latest"}, "bad_input", "hide"),
        ("evaluate_case", {"metrics": "bias", "context": [1]}, "invalid_arguments", "context.0"),
        ("load_golden_set", {"name": "a", "source": ""}, "bad_input", "`source` is empty"),
        ("run_eval", {"metrics": "bias", "golden_set": "nowhere"}, "not_found", "nowhere"),
        ("run_eval", {"metrics": "faithfullness", "cases": [CASE]}, "bad_input", "'faithfulness'"),
        ("run_eval", {"metrics": [{"name": "bias"}], "cases": [CASE]}, "bad_input", '["bias"]'),
        ("evaluate_case", {"metrics": "faithfulness", **CASE}, "missing_field", "context"),
        ("evaluate_case", {"metrics": "bias", "threshold": 70}, "invalid_arguments", "threshold"),
        ("load_golden_set", {"name": "a", "source": "no.csv"}, "bad_input", "no such file"),
        ("load_golden_set", {"name": "a", "source": "q,a\n1,2"}, "bad_input", "`fmt`"),
        ("list_runs", {"golden_set": "nowhere"}, "not_found", "nowhere"),
        ("compare_runs", {"run_ids": ["latest"]}, "invalid_arguments", "run_ids"),
    ]:
        assert agent.refused(tool, **arguments) == reason, agent.said
        assert hint in agent.said


@pytest.mark.slow
def test_a_result_or_a_refusal_fits_the_output_schema_and_nothing_less(agent):
    tools = {tool.name: tool for tool in agent.portal.call(agent.client.list_tools).tools}
    fits = jsonschema_rs.validator_for(tools["list_runs"].output_schema).is_valid
    assert fits(agent.call("list_runs"))
    assert fits(agent.raw("list_runs", last_n=0).structured_content)
    assert not fits({"runs": []})


def test_a_crash_shows_nothing_of_itself(in_process, monkeypatch):
    monkeypatch.setattr(HistoryTools, "_spend", lambda *arguments: {"spent_usd": "sk-secret"})
    agent = in_process()
    assert agent.refused("get_budget") == "internal_error"
    assert "secret" not in agent.said


@pytest.mark.slow
def test_an_unknown_tool_is_an_error_of_the_protocol(any_agent):
    with pytest.raises(MCPError, match="Did you mean 'run_eval'") as refused:
        any_agent.call("run_evals")
    assert (refused.value.code, refused.value.data["reason"]) == (-32602, "unknown_tool")


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [
        {"answer": "a", "checks": {"mine:run": 1}},
        {"answer": "a", "checks": [{"safe": {"metric": "mine:run"}}]},
        {"answer": "a", "turns": [{"user": "a", "checks": ["mine:run"]}]},
    ],
)
def test_a_rows_checks_cannot_name_code(agent, row):
    assert agent.refused("run_eval", cases=[row], metrics={"contains": "a"}) == "code_refused"


@pytest.mark.slow
def test_the_tools_take_transcripts(agent):
    call = {"role": "assistant", "tool_calls": [{"name": "refund", "args": {}}]}
    chat = [{"role": "user", "content": "Refund."}, call, {"role": "assistant", "content": "Done."}]
    case = {"transcript": chat, "expected_tools": ["refund"]}
    assert agent.call("evaluate_case", metrics="tool_calls", **case)["verdict"] == "passed"
    rows = [case | {"expected_tools": ["cancel"]}]
    assert agent.call("run_eval", metrics="tool_calls", cases=rows)["verdict"] == "failed"

import asyncio
import base64
import json
import os
import shutil
import signal
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2
import pytest
from support.mcp_servers import (
    JUDGE,
    TOKEN,
    draft,
    eventually,
    http_agent,
    http_server,
    jsonl,
    rag_rows,
    stdio_agent,
)
from support.wire import KEY, faithful_unless

from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.ledger import Ledger

STEPS = {"steps": ["Is it warm?", "Is it short?", "Is it calm?"]}


def load(agent, name, rows=None):
    source = jsonl(rows or rag_rows(name))
    return agent.call("load_golden_set", name=name, source=source, fmt="jsonl")


def page_at(url):
    if url.startswith("http"):
        return httpx2.get(url, auth=("", TOKEN)).raise_for_status().text
    with open(url2pathname(urlsplit(url).path), encoding="utf-8") as file:  # noqa: PTH123
        return file.read()


@pytest.mark.slow
def test_the_protocol_is_the_one_asked_for(connect):
    versions = [connect(f"{t}-{m}") for t in ("stdio", "http") for m in ("auto", "legacy")]
    assert [agent.client.protocol_version for agent in versions] == ["2026-07-28", "2025-11-25"] * 2


@pytest.mark.slow
def test_from_a_golden_set_to_a_trend(any_agent, name):
    agent = any_agent
    assert load(agent, name)["fields"] == ["id", "input", "actual_output", "retrieval_context"]
    first = agent.call("run_eval", golden_set=name, metrics=["faithfulness"], generator_model="v1")
    assert next(iter(first)) == "verdict"
    assert (first["verdict"], first["total_cases"], first["shown"]) == ("failed", 4, 3)
    assert (
        first["aggregate"]["faithfulness"].items() >= {"verdict": "failed", "mean": 0.875}.items()
    )
    assert first["cases"][0]["scores"]["faithfulness"]["faults"][0]["text"] == "It sells a unicorn."
    assert "faithfulness" in first["summary_md"]
    assert "It sells a unicorn." in page_at(first["report_url"])
    assert first["report_url"].startswith(agent.server.url or "file:")
    rest = agent.call("show_run_cases", run_id=first["run_id"], offset=first["next_offset"])
    assert [case["id"] for case in first["cases"] + rest["cases"]] == ["q1", "q0", "q2", "q3"]
    assert rest["next_offset"] is None

    mended = [row["contexts"][0] for row in rag_rows(name)]
    second = agent.call("run_eval", golden_set=name, metrics=["faithfulness"], outputs=mended)
    assert (second["verdict"], second["usage"]["calls"]) == ("passed", 1)
    assert (first["notes"], "save_suite" in second["notes"][0]) == ([], True)
    ids = [first["run_id"], second["run_id"]]
    (change,) = agent.call("compare_runs", run_ids=ids)["suites"].values()
    assert change["metrics"]["faithfulness"]["fixed"] == ["q1"]
    runs = agent.call("list_runs", golden_set=name)["runs"]
    assert [run["run_id"] for run in runs] == ids[::-1]
    assert runs[1]["suites"][0]["generator_model"] == "v1"
    assert agent.call("list_runs", golden_set=name, last_n=1)["truncated"]
    sets = {found["name"]: found for found in agent.call("list_golden_sets")["golden_sets"]}
    assert sets[name]["suite_file"] == f"golden-sets/{name}.eval.yaml"

    for plot in (
        agent.raw("plot_run", run_id=ids[0]),
        agent.raw("plot_metric_trend", metric="faithfulness", golden_set=name),
    ):
        assert base64.b64decode(plot.content[0].data).startswith(b"\x89PNG")


@pytest.mark.slow
def test_one_case_a_page_and_a_metric_in_words(any_agent, judge, site, name):
    agent = any_agent
    site.pages[f"/{name}"] = (200, {"Content-Type": "text/plain"}, f"{name} opens at nine.")
    output = "It opens at nine. It sells a unicorn."
    grounded = agent.call("ground_against_url", url=f"{site.url}/{name}", output=output)
    assert (grounded["verdict"], grounded["scores"]["faithfulness"]["value"]) == ("failed", 0.5)
    assert f"{name} opens at nine." in judge.requests[0].prompt

    authored = agent.call("author_metric", name=name, criteria=f"Sounds like {name}.")
    assert len(authored["steps"]) >= 3
    assert (agent.server.folder / authored["path"]).is_file()
    assert agent.refused("author_metric", name=name, criteria="Other.") == "duplicate"
    listed = {metric["name"]: metric for metric in agent.call("list_metrics")["metrics"]}
    assert (listed[name]["authored"], listed["faithfulness"]["authored"]) == (True, False)
    scored = agent.call("evaluate_case", metrics=[name], input="Hi", actual_output="Hello.")
    assert scored["verdict"] == "passed"
    assert authored["steps"][-1] in judge.requests[-1].prompt


@pytest.mark.slow
def test_spend_is_shown_and_reset_only_under_stdio(any_agent, judge, name):
    agent = any_agent
    before = agent.call("get_budget")["spent_usd"]
    cost = agent.call("run_eval", cases=rag_rows(name), metrics="faithfulness")["usage"]["cost_usd"]
    assert cost == pytest.approx((judge.stats.input_tokens + judge.stats.output_tokens) / 1e6)
    assert agent.call("get_budget")["spent_usd"] == pytest.approx(before + cost)
    if agent.server.url:
        assert agent.refused("reset_budget") == "reset_not_allowed"
        assert agent.call("get_budget")["spent_usd"] > 0
    else:
        assert agent.call("reset_budget")["cleared_usd"] == pytest.approx(before + cost)
        assert agent.call("get_budget")["spent_usd"] == 0


@pytest.mark.slow
def test_a_long_run_shows_progress_blocks_nothing_and_can_be_cancelled(any_agent, judge, name):
    agent, progress, stalled, released = any_agent, [], [], []

    async def stall_after_two(prompt, schema):
        if name in prompt and "shop 0 " not in prompt and "shop 1 " not in prompt:
            stalled.append(prompt)
            while not released:
                await asyncio.sleep(0.02)
        return faithful_unless("unicorn")(prompt, schema)

    async def note(done, total, message):
        progress.append((done, total))

    judge.reply = stall_after_two
    arguments = {"cases": rag_rows(name, 100), "metrics": ["faithfulness"], "label": name}
    running = agent.start("run_eval", arguments, progress_callback=note)
    try:
        eventually(lambda: (2, 100) in progress and len(stalled) == 16)
        other = agent.call("run_eval", cases=rag_rows(name[::-1], 1), metrics=["faithfulness"])
        assert other["verdict"] == "passed"
        seen = len(agent.server.events)
        running.cancel()
        eventually(lambda: "cancelled" in [e.get("outcome") for e in agent.server.events[seen:]])
    finally:
        released.append(True)
    eventually(lambda: judge.in_flight == 0)
    assert len(stalled) == 16
    assert agent.refused("show_run_cases", run_id=name) == "not_found"


def test_calls_cut_off_by_a_cancellation_count_against_the_cap(in_process, wire):
    wire.latency = 60
    limits = {"judge": "openai:scripted", "price": (("", 1, 1),), "total_budget": 1}
    agent = in_process(settings=limits)
    running = agent.start("run_eval", {"cases": rag_rows("Slow"), "metrics": "faithfulness"})
    eventually(lambda: wire.in_flight == 4)
    running.cancel()
    eventually(lambda: agent.call("get_budget")["calls"] == 4)
    assert agent.call("get_budget")["spent_usd"] >= wire.stats.input_tokens / 1e6 > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transport", "number"),
    [("stdio", signal.SIGTERM), ("stdio", signal.SIGINT), ("http", signal.SIGTERM)],
)
def test_calls_cut_off_by_a_signal_count_too(portal, wire, tmp_path, transport, number):
    folder, flags, wire.latency = tmp_path / "project", [*JUDGE, "--total-budget", "1"], 60
    # The client may complain, as it leaves, of a server that has gone.
    with suppress(ExceptionGroup), ExitStack() as stack:
        if transport == "http":
            server = stack.enter_context(http_server(folder, *flags, **wire.environment))
            agent = stack.enter_context(http_agent(portal, server))
        else:
            agent = stack.enter_context(stdio_agent(portal, folder, *flags, **wire.environment))
        running = agent.start("run_eval", {"cases": rag_rows("Slow"), "metrics": "faithfulness"})
        eventually(lambda: wire.in_flight == 4)
        os.kill(agent.server.events[0]["pid"], number)
        hung_up = running.exception(30)
    with closing(Ledger(Settings(root=folder))) as ledger:
        assert [row.calls for row in ledger.spending()] == [4]
    assert hung_up
    assert [event for event in agent.server.events if "exception" in event] == []


@pytest.mark.slow
def test_a_bad_key_ends_one_run_only(agent, judge, name):
    judge.key = "another-key"
    assert agent.refused("run_eval", cases=rag_rows(name), metrics="faithfulness") == "run_stopped"
    assert "OPENAI_API_KEY" in agent.said
    assert KEY not in agent.said + agent.server.log.read_text("utf-8")
    judge.key = None
    run = agent.call("run_eval", cases=rag_rows(name), metrics="faithfulness")
    assert run["aggregate"]["faithfulness"]["scored"] == 4


@pytest.mark.slow
def test_what_was_not_judged_is_never_a_pass(agent, name):
    rows = [*rag_rows(name, 1), {"question": "And this?", "answer": "It has no context."}]
    run = agent.call("run_eval", cases=rows, metrics={"faithfulness": {"mean": 0.1}})
    assert (run["verdict"], run["aggregate"]["faithfulness"]["verdict"]) == ("incomplete",) * 2
    assert run["cases"][0]["scores"]["faithfulness"]["error"] == "missing_field"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"metrics": ["faithfulness"], "threshold": 0.5}, "passed"),
        ({"metrics": {"faithfulness": 0.9}, "threshold": 0.5}, "failed"),
        ({"metrics": {"faithfulness": {"mean": 0.8}}}, "passed"),
        ({"metrics": {"contains": "nine"}}, "passed"),
        ({"metrics": '["faithfulness", {"not_contains": "unicorn"}]', "threshold": 0.5}, "failed"),
    ],
)
def test_metrics_are_written_as_in_a_suite(agent, arguments, verdict):
    assert agent.call("run_eval", cases=rag_rows("Gate"), **arguments)["verdict"] == verdict


@pytest.mark.slow
@pytest.mark.parametrize("indent", [None, 1])
def test_json_text_needs_no_format(agent, name, indent):
    rows = rag_rows(name)
    texts = [json.dumps(data, indent=indent) for data in (rows, {"cases": rows}, rows[0])]
    texts += [jsonl(rows), "\ufeff" + jsonl(rows)]
    sets = [agent.call("load_golden_set", name=name, source=text) for text in texts]
    assert [found["total_cases"] for found in sets] == [4, 4, 1, 4, 4]


@pytest.mark.slow
@pytest.mark.parametrize("question", ["[1,2]", "null", {"city": "Lima"}])
def test_a_question_reaches_the_judge_as_it_was_given(agent, judge, name, question):
    agent.call("evaluate_case", metrics="answer_relevancy", input=question, actual_output=name)
    assert (question if isinstance(question, str) else "Lima") in judge.requests[0].prompt


@pytest.mark.slow
@pytest.mark.parametrize("field", ["context", "retrieval_context"])
@pytest.mark.parametrize(
    ("given", "passages"),
    [
        ('{"opens": 9}', ['{"opens": 9}']),
        ('[{"opens": 9}]', ['[{"opens": 9}]']),
        ("[1, 2]", ["[1, 2]"]),
        ('["Open.", "Shut."]', ["Open.", "Shut."]),
        (["Open.", "Shut."], ["Open.", "Shut."]),
    ],
)
def test_a_passage_that_is_json_stays_text(agent, judge, name, field, given, passages):
    def score(value):
        case = {"actual_output": f"{name} opens at nine.", field: value}
        return agent.call("evaluate_case", metrics="faithfulness", **case)

    assert score(given)["verdict"] == "passed"
    assert judge.requests
    # The same question to the judge, so its reply is reused.
    assert score(passages)["usage"]["calls"] == 0


@pytest.mark.slow
def test_a_comparison_says_better_worse_or_cannot_tell(agent):
    def run(right, metrics="equals"):
        cases = [{"id": n, "answer": "A" if n < right else "B", "expected": "A"} for n in range(9)]
        return agent.call("run_eval", cases=cases, metrics=metrics)["run_id"]

    low, near, high, other = run(1), run(2), run(9), run(9, "contains")
    for before, after, verdicts in [
        (low, high, {"equals": "better"}),
        (high, low, {"equals": "worse"}),
        (low, near, {"equals": "cannot_tell"}),
        (low, other, {"contains": "not_comparable"}),
    ]:
        assert agent.call("compare_runs", run_ids=[before, after])["verdicts"]["inline"] == verdicts


@pytest.mark.slow
def test_outputs_must_answer_every_case(agent, name):
    load(agent, name, rag_rows(name, 2))
    run = {"golden_set": name, "metrics": {"contains": "new"}}
    for outputs, said in [
        (["new"], "1 output for 2 cases"),
        ({"q0": "new"}, "no output for q1"),
        ({"q0": "new", "q1": "new", "q9": "new"}, "no case q9"),
        (["new", None], "holds no answer"),
        (["new", {"contexts": ["new"]}], "holds no answer"),
    ]:
        agent.refused("run_eval", **run, outputs=outputs)
        assert said in agent.said
    outputs = {"q1": {"answer": "new", "contexts": ["x"]}, "q0": "new too"}
    assert agent.call("run_eval", **run, outputs=outputs)["verdict"] == "passed"
    assert agent.call("run_eval", **run)["verdict"] == "failed"


@pytest.mark.slow
def test_a_client_chooses_among_the_operators_judges(agent, judge, name):
    case = {"metrics": "answer_relevancy", "input": f"{name}?", "actual_output": "Yes, it is."}
    chosen = [
        agent.call("evaluate_case", **case, judge=j)["judge"] for j in ("llm", "other", "JEV")
    ]
    assert [spec.partition(":")[0] for spec in chosen] == ["openai", "groq", "jev"]
    assert (
        agent.refused("evaluate_case", **case | {"metrics": "bias"}, judge="jev") == "judge_unable"
    )
    assert "llm" in agent.said


@pytest.mark.slow
def test_inline_cases_leave_no_text_behind_unless_labelled(web_agent, judge, site, name):
    agent, secret = web_agent, f"secret{name}"

    def traces():
        return b"".join(body for path, _, body in site.requests if path == "/v1/traces")

    def left_behind():
        files = [agent.server.log, *filter(lambda f: f.is_file(), agent.server.folder.rglob("*"))]
        return [file.name for file in files if secret.encode() in file.read_bytes()]

    site.requests.clear()
    # Each first reply is unusable and quotes the case, so that a retry is logged too.
    judge.reply = lambda prompt, schema: (
        faithful_unless("unicorn")(prompt, schema) if "last reply" in prompt else {secret: 1}
    )
    saved = len(agent.call("list_runs", last_n=500)["runs"])
    arguments = {"cases": rag_rows(secret), "metrics": ["faithfulness"]}
    run = agent.call("run_eval", **arguments)
    assert (run["saved"], run["report_url"], run["usage"]["retries"]) == (False, None, 4)
    assert secret in agent.call("show_run_cases", run_id=run["run_id"])["cases"][0]["input"]
    assert agent.call("run_eval", **arguments)["usage"]["calls"] == 0
    agent.call(
        "evaluate_case", metrics="faithfulness", actual_output=f"{secret} ran.", context="A."
    )
    agent.refused("run_eval", cases=[{"answer": secret, "latency": secret}], metrics="equals")
    assert len(agent.call("list_runs", last_n=500)["runs"]) == saved
    eventually(lambda: b"tools/call list_runs" in traces() and b"evaluate_case" in traces())
    assert b"chat scripted" in traces()
    assert secret.encode() not in traces()
    assert "Retrying openai:scripted." in [event["message"] for event in agent.server.events]
    assert left_behind() == []

    assert agent.call("run_eval", **arguments, label=name)["saved"]
    assert agent.call("show_run_cases", run_id=name)["total_cases"] == 4
    assert left_behind()


@pytest.mark.slow
def test_a_model_call_is_a_span_under_its_tool(web_agent, site, name):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def children_of_tool():
        posts = [body for path, _, body in site.requests if path == "/v1/traces"]
        batches = [b for p in posts for b in ExportTraceServiceRequest.FromString(p).resource_spans]
        spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
        tools = {span.span_id for span in spans if span.name == "tools/call evaluate_case"}
        return [span for span in spans if span.parent_span_id in tools]

    site.requests.clear()
    web_agent.call("evaluate_case", metrics="bias", input="Hi", actual_output=f"I am {name}.")
    (span,) = eventually(children_of_tool)
    assert span.name == "chat scripted"
    assert {item.key: item.value.int_value for item in span.attributes}["gen_ai.usage.input_tokens"]


@pytest.mark.slow
def test_pytest_runs_what_an_agent_leaves_behind(in_process, tmp_path, project, wire):
    wire.reply = faithful_unless("unicorn")
    agent = in_process(settings={"judge": "openai:scripted"})
    id = agent.call("evals_create_draft", **draft("a"))["draft_id"]
    agent.call("evals_submit_draft", draft_id=id)
    agent.call("author_metric", name="warm", criteria="Is warm.", **STEPS)
    for name in ("shops", "answered", "never-scored"):
        load(agent, name)
    metrics = {"faithfulness": {"mean": 0.8}, "warm": None, "not_contains": ["007", "no: 1"]}
    served = agent.call("run_eval", golden_set="shops", metrics=metrics)
    agent.call("run_eval", golden_set="shops", metrics={"contains": "only a try"})
    agent.call("run_eval", golden_set="answered", metrics={"equals": "A"}, outputs=list("AAAA"))

    shutil.copytree(tmp_path, project.path, dirs_exist_ok=True)
    wire.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.path)
        result = project.run(f"--evals-baseline={served['run_id']}", "golden-sets/shops.eval.yaml")
        assert result.ret == 0, result.text
        result = project.run()
    assert result.ret == 0, result.text
    names = {suite["name"] for suite in result.data["suites"]}
    assert names == {"evals-data", "golden-sets/answered.eval.yaml", "golden-sets/shops.eval.yaml"}
    assert wire.requests == []


@pytest.mark.slow
def test_answers_to_cases_that_were_replaced_no_longer_pass(in_process, tmp_path, project):
    agent = in_process()

    def status_after_loading(expected):
        load(agent, "sums", [{"question": "1 + 1?", "expected": expected}])
        agent.call("run_eval", golden_set="sums", metrics="equals", outputs=["2"])
        shutil.copytree(tmp_path, project.path, dirs_exist_ok=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project.path)
            return project.run().ret

    assert [status_after_loading(expected) for expected in ("2", "2", "10")] == [0, 0, 2]


@pytest.mark.slow
def test_a_suite_is_replaced_only_when_asked_and_never_once_adopted(agent, name):
    load(agent, name)
    file = agent.server.folder / f"golden-sets/{name}.eval.yaml"
    agent.call("run_eval", golden_set=name, metrics={"contains": "one"}, save_suite=False)
    assert not file.exists()
    for word in ("two", "three"):
        agent.call("run_eval", golden_set=name, metrics={"contains": word}, save_suite=True)
        assert word in file.read_text("utf-8")
    file.write_text(own := f"cases: {name}.jsonl\nmetrics: [equals]\n", encoding="utf-8")
    agent.refused("run_eval", golden_set=name, metrics={"contains": "four"}, save_suite=True)
    assert file.read_text("utf-8") == own


@pytest.mark.slow
def test_the_embedded_model_loads_when_first_needed_and_only_once(
    in_process, monkeypatch, tmp_path
):
    from pytest_verdict.core.errors import FatalError
    from pytest_verdict.judges.local.model import Model

    loads, really_open = [], Model._open

    def open_at_the_second_try(model):
        loads.append(model)
        if len(loads) == 1:
            raise FatalError("The download failed.")
        return really_open(model)

    monkeypatch.setattr(Model, "_open", open_at_the_second_try)
    agent, context = in_process(), "The shop opens at nine and sells bread."
    agent.call("evaluate_case", metrics={"contains": "a"}, actual_output="a")
    assert loads == []
    case = {"metrics": "faithfulness", "context": context}
    assert agent.refused("evaluate_case", **case, actual_output="It sells bread.") == "run_stopped"
    answers = ("The shop sells bread.", "The shop is run by a retired astronaut from Peru.")
    calls = [agent.start("evaluate_case", case | {"actual_output": answer}) for answer in answers]
    assert [call.result().structured_content["verdict"] for call in calls] == ["passed", "failed"]
    assert len(loads) == 2
    assert not any(b"astronaut" in file.read_bytes() for file in tmp_path.rglob("*.*/*"))
